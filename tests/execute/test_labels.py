import json

import pytest

from runner.backends.base import Job
from runner.execute.checks import false_label, read_check
from runner.model import Environment, Gpu, Labels, Outcome, Recipe

BUILT = Environment(
    "k", python="3.10.13", os="debian12", torch_cuda="11.8", packages={"torch": "2.0.1+cu118"}
)
A10G = Gpu("GPU-1", "NVIDIA A10G", "8.6", "535.1")
JOB = Job("run", "job", Recipe(), BUILT, "true", gpus=(A10G,))


def test_a_missing_installed_torch_says_where_to_get_one():
    assert "--backend native" in false_label(Labels({"torch": ""}), Environment("k"))


@pytest.mark.parametrize(
    ("label", "found", "is_true"),
    [("3.14", "3.14.0rc1", True), ("3.14t", "3.14.2t", True), ("3.14", "3.14.2t", False)],
)
def test_a_python_is_told_from_its_free_threaded_build(label, found, is_true):
    assert (false_label(Labels(python=label), Environment("k", python=found)) is None) == is_true


def test_true_labels():
    labels = Labels({"torch": "==2.0.1"}, ("six",), python="3.10", os="debian12", torch_cuda="11.8")
    assert false_label(labels, BUILT) is None


@pytest.mark.parametrize(
    ("labels", "told"),
    [
        (Labels({"torch": "==2.0.1+cu117"}), "2.0.1+cu118 is installed"),
        (Labels({"six": ""}), "not installed"),
        (Labels(absent=("torch",)), "no torch"),
        (Labels(python="3.1"), "has 3.10.13"),
        (Labels(python="3.10t"), "has 3.10.13"),
        (Labels(python="3.10.13rc1"), "has 3.10.13"),
        (Labels(torch_cuda="12.1"), "has 11.8"),
        (Labels(toolkit="11.8"), "has none"),
        (Labels(os="debian11"), "is debian12"),
    ],
)
def test_false_labels(labels, told):
    assert told in false_label(labels, BUILT)


@pytest.mark.parametrize(
    ("gpu", "torch", "by_uuid", "problem", "host_fault"),
    [
        (("GPU-1", "NVIDIA A10G"), {"torch_cuda": "11.8"}, True, None, False),
        (("GPU-2", "NVIDIA A10G"), {}, True, "not given", True),
        (("GPU-2", "NVIDIA A10G"), {}, False, None, False),
        (("GPU-2", "NVIDIA A100-SXM4-40GB"), {}, False, "the GPU is NVIDIA A100", True),
        (("GPU-1", "NVIDIA A10G"), {"torch_cuda": "12.1"}, True, "torch has 12.1", False),
        (("GPU-1", "NVIDIA A10G"), {"torch_cuda": "11.8", "problem": "too old"}, True, "too old", True),
    ],
)
def test_the_gpu_check(gpu, torch, by_uuid, problem, host_fault):
    facts = {"gpu": [json.dumps({"gpus": [{"id": gpu[0], "name": gpu[1]}]}), json.dumps(torch)]}
    check = read_check(facts, JOB, "A10G", Labels(torch_cuda="11.8"), by_uuid=by_uuid)
    assert (problem in check.problem) if problem else (check.resolved["gpu.sm"] == "8.6")
    assert check.host_fault == host_fault


@pytest.mark.parametrize(
    ("error", "expect", "outcome"),
    [
        ("no kernel image is available for execution on the device", None, Outcome.UNSUPPORTED),
        ("no kernel image is available for execution on the device", "kernel image", None),
        ("uncorrectable ECC error encountered", None, Outcome.ERROR),
        ("unspecified launch failure", None, None),
    ],
)
def test_a_kernel_that_fails_in_the_check_stops_the_cell_unless_it_may_be_the_bug(error, expect, outcome):
    reported = {"gpus": [{"id": A10G.id, "name": A10G.name}], "kernel_error": f"CUDA error: {error}"}
    check = read_check({"gpu": [json.dumps(reported)]}, JOB, "A10G", Labels(), by_uuid=True, expect=expect)
    assert (check.outcome if check.problem else None) is outcome
