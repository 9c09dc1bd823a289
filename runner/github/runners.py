"""Divides a matrix's GPU types among jobs, each on a runner that its labels choose."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from runner.catalog.gpus import canonical_gpu, matches, means_no_gpu
from runner.errors import InputError
from runner.model import Cell, Gpu

MOST_JOBS = 256  # GitHub's limit for one job matrix
DEFAULT = "default"

RunnerLabels = tuple[str, ...]

_HOSTED: RunnerLabels = ("ubuntu-latest",)
_EXAMPLE = '{"A100": ["self-hosted", "a100"], "T4": "gpu-t4"}'


@dataclass(frozen=True)
class Shard:
    id: str  # safe in a folder's and an artifact's name
    labels: RunnerLabels
    gpus: tuple[str, ...] = ()  # empty where the matrix has no gpu axis

    @property
    def name(self) -> str:
        return ", ".join("CPU" if means_no_gpu(gpu) else gpu for gpu in self.gpus) or "all cells"

    def holds(self, cell: Cell) -> bool:
        return not self.gpus or cell.get("gpu") in self.gpus


def parse_runners(text: str) -> dict[str, RunnerLabels]:
    try:
        given = json.loads(text.strip() or "{}")
    except ValueError as error:
        raise InputError(f"this is not JSON ({error}); write it like {_EXAMPLE}", "runners") from None
    if not isinstance(given, dict):
        raise InputError(f"this must map GPU types to labels, like {_EXAMPLE}", "runners")
    runners = {}
    for gpu, value in given.items():
        labels = value if isinstance(value, list) else [value]
        if not labels or not all(isinstance(label, str) and label.strip() for label in labels):
            raise InputError(f"{gpu!r} needs a label or a list of labels, like {_EXAMPLE}", "runners")
        runners[gpu] = tuple(labels)
    return runners


def make_shards(
    gpus: Sequence[str], runners: Mapping[str, RunnerLabels], *, together: bool
) -> tuple[Shard, ...]:
    """One job for each GPU type that has a runner. With `together`, types on one runner share a job."""
    if not gpus:
        labels = runners.get(DEFAULT) or runners.get("any") or _labels_for("none", runners)
        return (Shard("shard-1", labels or _HOSTED),)
    placed = {gpu: labels for gpu in gpus if (labels := _labels_for(gpu, runners))}
    groups: dict[object, list[str]] = {}
    for gpu, labels in placed.items():
        groups.setdefault(labels if together or len(placed) > MOST_JOBS else gpu, []).append(gpu)
    if len(groups) > MOST_JOBS:
        raise InputError(
            f"these are {len(groups)} different runners, and GitHub starts at most {MOST_JOBS} jobs; "
            "narrow the gpu axis",
            "runners",
        )
    return tuple(
        Shard(f"shard-{number}", placed[group[0]], tuple(group))
        for number, group in enumerate(groups.values(), 1)
    )


def _labels_for(gpu: str, runners: Mapping[str, RunnerLabels]) -> RunnerLabels | None:
    """The labels of the GPU's runner, or None: a job without a runner would wait in the queue for a day."""
    named = {key: labels for key, labels in runners.items() if key != DEFAULT}
    same = (labels for key, labels in named.items() if canonical_gpu(key) == canonical_gpu(gpu))
    fitting = (
        labels for key, labels in named.items() if not means_no_gpu(key) and matches(gpu, Gpu("", key))
    )
    fallback = runners.get(DEFAULT, _HOSTED if means_no_gpu(gpu) else None)
    return next(same, None) or next(fitting, None) or fallback
