"""What the nodes offer: GPU types with the selectors that ask for them, and room for a pod."""

from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal

from kubernetes.utils import parse_quantity

from runner.backends import nvidia
from runner.backends.kubernetes.api import Object
from runner.catalog.gpus import capability
from runner.errors import InputError
from runner.model import Gpu, Host

OS_LABEL, ARCH_LABEL = "kubernetes.io/os", "kubernetes.io/arch"
UNNAMED_GPU = "NVIDIA GPU"

_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
)
_INSTANCE_LABEL = "node.kubernetes.io/instance-type"
_EC2_FAMILIES = {
    "g4dn": "T4", "g5": "A10G", "g5g": "T4G", "g6": "L4", "gr6": "L4", "g6e": "L40S",
    "p3": "V100", "p3dn": "V100", "p4d": "A100 40GB", "p4de": "A100 80GB",
    "p5": "H100", "p5e": "H200", "p5en": "H200", "p6-b200": "B200",
}  # fmt: skip
_DRIVER_LABELS = (
    ("nvidia.com/cuda.driver-version.full",),
    ("nvidia.com/cuda.driver.major", "nvidia.com/cuda.driver.minor", "nvidia.com/cuda.driver.rev"),
)
_CAPABILITY_LABELS = ("nvidia.com/gpu.compute.major", "nvidia.com/gpu.compute.minor")
# Set while a node is cordoned, starting or unhealthy.
_TEMPORARY_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")


def parse_selector(text: str) -> dict[str, str]:
    pairs = (term.partition("=") for term in text.split(","))
    return {label: value for label, _, value in pairs}


def common_arch(nodes: Sequence[Object]) -> str:
    """The architecture of most GPU nodes. All pods use it, since one image serves them all."""
    deciding = [node for node in nodes if _has_gpus(node)] or nodes
    counts = Counter(_labels(node).get(ARCH_LABEL, "amd64") for node in deciding)
    return counts.most_common(1)[0][0] if counts else "amd64"


def selected(nodes: Sequence[Object], selector: Mapping[str, str]) -> list[Object]:
    return [node for node in nodes if selector.items() <= _labels(node).items()]


def cpu_count(nodes: Sequence[Object]) -> int:
    return int(sum(_allocatable(node, "cpu") for node in nodes))


def gpu_types(host: Host, nodes: Sequence[Object]) -> tuple[Gpu, ...]:
    """The cluster's GPU types, each with its node selector as id. Another driver makes another type."""
    gpu_nodes = [node for node in nodes if _has_gpus(node)]
    found: list[Gpu] = []
    for name, text in host.gpus.items():
        selector = parse_selector(text)
        if not all(selector.values()):
            raise InputError(f"host {host.name}: {text} is no node selector; write {name}: LABEL=VALUE")
        pool = [_labels(node) for node in selected(gpu_nodes, selector)]
        found += [_gpu(name, selector, labels) for labels in pool or [{}]]
    if not host.gpus:
        found = [_gpu(*_model(_labels(node)), _labels(node)) for node in gpu_nodes]
    return tuple({(gpu.name, gpu.id): gpu for gpu in found}.values())


def could_hold(node: Object, pod: Object) -> bool:
    """Whether the pod would fit the node if that were healthy and empty."""
    spec = pod["spec"]
    requests = spec["containers"][0].get("resources", {}).get("requests", {})
    return (
        bool(selected([node], spec.get("nodeSelector", {})))
        and all(parse_quantity(amount) <= _allocatable(node, name) for name, amount in requests.items())
        and all(key.startswith(_TEMPORARY_TAINTS) for key in untolerated_taints(node, pod))
    )


def untolerated_taints(node: Object, pod: Object) -> list[str]:
    tolerations = pod["spec"].get("tolerations", ())
    return [
        taint["key"]
        for taint in node["spec"].get("taints", ())
        if taint["effect"] != "PreferNoSchedule" and not any(_tolerates(each, taint) for each in tolerations)
    ]


def _tolerates(toleration: Object, taint: Object) -> bool:
    return all(toleration.get(field, taint[field]) == taint[field] for field in ("key", "effect")) and (
        toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value")
    )


def _model(labels: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The name of a node's GPU, and the selector for nodes like it."""
    for label in _MODEL_LABELS:
        if name := labels.get(label):
            return name, {label: name}
    instance = labels.get(_INSTANCE_LABEL, "")
    if name := _EC2_FAMILIES.get(instance.partition(".")[0]):
        return name, {_INSTANCE_LABEL: instance}
    return UNNAMED_GPU, {OS_LABEL: "linux"}


def _gpu(name: str, selector: Mapping[str, str], labels: Mapping[str, str]) -> Gpu:
    driver_labels = next((group for group in _DRIVER_LABELS if group[0] in labels), ())
    driver = {label: labels[label] for label in driver_labels if labels.get(label)}
    stated = ".".join(labels[label] for label in _CAPABILITY_LABELS if label in labels)
    memory = labels.get("nvidia.com/gpu.memory", "")
    return Gpu(
        id=",".join(f"{label}={value}" for label, value in {**selector, **driver}.items()),
        name=name,
        capability=stated or capability(name),
        driver=".".join(driver.values()) or None,
        memory_mib=int(memory) if memory.isdecimal() else None,
    )


def _labels(node: Object) -> dict[str, str]:
    return dict(node["metadata"].get("labels", {}))


def _has_gpus(node: Object) -> bool:
    return _allocatable(node, nvidia.RESOURCE) > 0


def _allocatable(node: Object, resource: str) -> Decimal:
    return Decimal(parse_quantity(node["status"].get("allocatable", {}).get(resource, "0")))
