"""Divides a matrix's GPU types and platforms among jobs, each on a runner that its labels choose."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from runner.catalog.gpus import canonical_gpu, matches, means_no_gpu
from runner.catalog.systems import family
from runner.errors import InputError
from runner.model import Axes, Cell, Gpu, Matrix, Platform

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
    systems: tuple[str, ...] = ()  # values of `os`; empty where the job takes them all

    @property
    def name(self) -> str:
        gpus = ", ".join("CPU" if means_no_gpu(gpu) else gpu for gpu in self.gpus)
        return " with ".join(filter(None, [gpus, ", ".join(self.systems)])) or "all cells"

    @property
    def only(self) -> Axes:
        return {axis: values for axis, values in (("gpu", self.gpus), ("os", self.systems)) if values}

    def holds(self, cell: Cell) -> bool:
        return all(cell.get(axis) in values for axis, values in self.only.items())

    def narrowed(self, matrix: Matrix) -> Matrix:
        return replace(matrix, only={**matrix.only, **self.only})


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
        if gpu.partition("/")[2] not in ("", *get_args(Platform)):
            raise InputError(f"{gpu!r} must end in /linux, /windows or /macos, or name no system", "runners")
        runners[gpu] = tuple(labels)
    return runners


def make_shards(
    gpus: Sequence[str], runners: Mapping[str, RunnerLabels], *, together: bool, systems: Sequence[str] = ()
) -> tuple[Shard, ...]:
    """One job for each GPU type and runner. With `together`, types on one runner share a job."""
    placed = []
    for gpu in gpus or [""]:
        by_runner: dict[RunnerLabels | None, list[str]] = {}
        for os in systems or ["linux"]:
            by_runner.setdefault(_runner_for(gpu, os, runners), []).append(os)
        placed += [
            (gpu, labels, tuple(own) if len(by_runner) > 1 else ())
            for labels, own in by_runner.items()
            if labels
        ]
    jobs: dict[object, Shard] = {}
    for gpu, labels, own in placed:
        key = (labels, own, None if together or len(placed) > MOST_JOBS else gpu)
        job = jobs.get(key) or Shard(f"shard-{len(jobs) + 1}", labels, systems=own)
        jobs[key] = replace(job, gpus=(*job.gpus, gpu) if gpu else ())
    if len(jobs) > MOST_JOBS:
        raise InputError(
            f"these are {len(jobs)} different runners, and GitHub starts at most {MOST_JOBS} jobs; "
            "narrow the gpu axis",
            "runners",
        )
    return tuple(jobs.values())


def _runner_for(gpu: str, os: str, runners: Mapping[str, RunnerLabels]) -> RunnerLabels | None:
    """An entry for the system's platform, such as `T4/windows`, wins over one that names none."""
    for platform in (family(os) or "linux", ""):
        entries = {
            key.partition("/")[0]: labels
            for key, labels in runners.items()
            if key.partition("/")[2] == platform
        }
        if not gpu:
            labels = entries.get(DEFAULT) or entries.get("any") or _labels_for("none", entries)
        else:
            labels = _labels_for(gpu, entries)
        if labels:
            return labels
    return _HOSTED if means_no_gpu(gpu or "none") else None


def _labels_for(gpu: str, runners: Mapping[str, RunnerLabels]) -> RunnerLabels | None:
    """The labels of the GPU's runner, or None: a job without a runner would wait in the queue for a day."""
    named = {key: labels for key, labels in runners.items() if key != DEFAULT}
    same = (labels for key, labels in named.items() if canonical_gpu(key) == canonical_gpu(gpu))
    fitting = (
        labels for key, labels in named.items() if not means_no_gpu(key) and matches(gpu, Gpu("", key))
    )
    return next(same, None) or next(fitting, None) or runners.get(DEFAULT)
