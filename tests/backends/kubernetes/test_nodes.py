import pytest

from runner.backends.kubernetes.nodes import common_arch, gpu_types
from runner.catalog.gpus import matches
from runner.errors import InputError
from runner.model import Host

PRODUCT, DRIVER = "nvidia.com/gpu.product", "nvidia.com/cuda.driver-version.full"


def node(labels, gpus=1):
    return {
        "metadata": {"labels": labels},
        "spec": {},
        "status": {"allocatable": {"nvidia.com/gpu": str(gpus)}},
    }


def types(*nodes, named=None):
    return gpu_types(Host("ci", "kubernetes", "context", gpus=named or {}), nodes)


@pytest.mark.parametrize(
    ("label", "value", "asked", "capability"),
    [
        (PRODUCT, "NVIDIA-A100-SXM4-80GB", "A100", "8.0"),
        (PRODUCT, "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb", "A100 MIG", "8.0"),
        (PRODUCT, "Tesla-T4-SHARED", "T4", "7.5"),
        ("cloud.google.com/gke-accelerator", "nvidia-l4", "L4", "8.9"),
        ("karpenter.k8s.aws/instance-gpu-name", "l40s", "L40S", "8.9"),
        ("eks.amazonaws.com/instance-gpu-name", "h100", "H100", "9.0"),
        ("k8s.amazonaws.com/accelerator", "nvidia-tesla-v100", "V100", "7.0"),
        ("node.kubernetes.io/instance-type", "g5.12xlarge", "A10G", "8.6"),
    ],
)
def test_each_kind_of_label_names_a_card_and_selects_its_nodes(label, value, asked, capability):
    (gpu,) = types(node({label: value}), node({label: value}))
    assert (gpu.id, gpu.capability) == (f"{label}={value}", capability)
    assert matches(asked, gpu)
    assert not matches("A10", gpu)


def test_nodes_with_different_drivers_are_selected_apart():
    found = types(*(node({PRODUCT: "Tesla-T4", DRIVER: driver}) for driver in ("535.1.2", "550.3.4")))
    assert {gpu.driver: gpu.id for gpu in found} == {
        "535.1.2": f"{PRODUCT}=Tesla-T4,{DRIVER}=535.1.2",
        "550.3.4": f"{PRODUCT}=Tesla-T4,{DRIVER}=550.3.4",
    }


def test_a_labelled_node_that_offers_no_gpu_is_left_out():
    assert types(node({PRODUCT: "Tesla-T4"}, gpus=0)) == ()


def test_an_unlabelled_gpu_serves_only_cells_that_take_any():
    (gpu,) = types(node({}))
    assert matches("any", gpu)
    assert not matches("T4", gpu)


def test_named_types_replace_found_ones_and_need_no_node():
    (gpu,) = types(node({PRODUCT: "Tesla-T4"}), named={"L4": "pool=inference,card=l4"})
    assert (gpu.name, gpu.id, gpu.capability) == ("L4", "pool=inference,card=l4", "8.9")


def test_a_slurm_request_is_no_selector():
    with pytest.raises(InputError, match="write A100: LABEL=VALUE"):
        types(named={"A100": "gpu:a100"})


def test_gpu_nodes_decide_the_architecture():
    arm, intel = {"kubernetes.io/arch": "arm64"}, {"kubernetes.io/arch": "amd64"}
    assert common_arch([node(intel, gpus=0), node(intel, gpus=0), node(arm)]) == "arm64"
