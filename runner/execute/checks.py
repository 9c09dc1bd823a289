"""Checks that a cell's label is true: of its environment, of what its script left there, and of its GPUs.

Checks that run on the host print `repromatrix-fact KIND TEXT` lines, which `Capture` takes out of the log.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from runner.axes.conda import meets
from runner.axes.kinds import conda_package_of, is_component, package_of
from runner.backends.base import Job
from runner.backends.probe import parse_environment, probe_source
from runner.catalog.components import component_of
from runner.catalog.gpus import capability, matches
from runner.catalog.systems import satisfies
from runner.errors import BuildFailed
from runner.execute.components import false_components
from runner.judge import faults
from runner.model import Cell, Environment, Gpu, Labels, Outcome, Platform, Verdict

_GPU_CHECK_SECONDS = 300  # the first import of torch from a cold disk is slow
_GPU_PROBE = "python -c \"import os; exec(os.environ['REPROMATRIX_GPU_PROBE'])\""
_GPU_CHECK = f"""if command -v python >/dev/null; then {_GPU_PROBE} || true; else
  nvidia-smi --query-gpu=uuid,name --format=csv,noheader | sed 's/^/repromatrix-fact nvidia_smi /' || true
fi
unset REPROMATRIX_GPU_PROBE
"""


def false_label(labels: Labels, environment: Environment) -> str | None:
    """Says which of the labels the environment does not match, if any."""
    return next(_false_labels(labels, environment), None)


def resolved_values(cell: Cell, environment: Environment) -> dict[str, str]:
    """The versions that the environment really has, by axis."""
    found = {
        "python": environment.python,
        "os": environment.os,
        "glibc": environment.glibc,
        "torch": environment.packages.get("torch"),
        "cuda": environment.torch_cuda,
        "toolkit": environment.toolkit,
    }
    for axis in cell:
        if package := package_of(axis):
            found[axis] = environment.packages.get(package)
        elif name := conda_package_of(axis):
            found[axis] = environment.conda.get(name, "").partition(" ")[0]
        elif is_component(axis):
            held = (version for name, version in environment.packages.items() if component_of(name) == axis)
            found[axis] = next(held, None)
    return {axis: value for axis, value in found.items() if value}


def _false_labels(labels: Labels, environment: Environment) -> Iterator[str]:
    for name, specifier in labels.packages.items():
        installed = environment.packages.get(name)
        if installed is None and (name, specifier) == ("torch", ""):
            yield "no torch is installed; name an `image` with one, or use `--backend native` beside one"
        elif installed is None:
            yield f"the label says {name}{specifier}, but it is not installed"
        elif not _allows(installed, specifier):
            yield f"the label says {name}{specifier}, but {installed} is installed"
    yield from false_components(labels, environment)
    yield from _false_conda(labels, environment)
    for name in labels.absent:
        if name in environment.packages:
            yield f"the label says no {name}, but {environment.packages[name]} is installed"
    if labels.python and not _same_python(labels.python, environment.python or ""):
        yield f"the label says Python {labels.python}, but the environment has {environment.python or 'none'}"
    for what, promised, found in (
        ("torch with CUDA", labels.torch_cuda, environment.torch_cuda),
        ("CUDA", labels.cuda, environment.torch_cuda or environment.toolkit),
        ("CUDA toolkit", labels.toolkit, environment.toolkit),
    ):
        if promised and not _same_release(promised, found):
            yield f"the label says {what} {promised}, but the environment has {found or 'none'}"
    if labels.os and environment.os and not satisfies(environment.os, labels.os):
        yield f"the label says {labels.os}, but the environment is {environment.os}"


def _false_conda(labels: Labels, environment: Environment) -> Iterator[str]:
    for name, value in labels.conda.items():
        installed = environment.conda.get(name)
        if installed is None and value != "none":
            yield f"the label says conda's {name} {value}, but pip replaced or removed it"
        elif installed and (value == "none" or not meets(value, installed)):
            yield f"the label says conda's {name} {value}, but {installed} is installed"


def _allows(installed: str, specifier: str) -> bool:
    try:
        return not specifier or SpecifierSet(specifier).contains(Version(installed), prereleases=True)
    except InvalidVersion:
        return specifier.lstrip("=") == installed


def _same_python(promised: str, found: str) -> bool:
    """Whether the Python is the promised one: 3.14 takes in 3.14.0rc1, but not 3.14.0t."""
    same_variant = promised.endswith("t") == found.endswith("t")
    return same_variant and _same_release(promised.removesuffix("t"), found.removesuffix("t"))


def _same_release(promised: str, found: str | None) -> bool:
    """Equal in as many parts as both give: 11.8 and 11.8.0, but not 12.1 and 12.10."""
    return bool(found) and all(
        a == b for a, b in zip(promised.split("."), str(found).split("."), strict=False)
    )


def environment_after(built: Environment, facts: Sequence[str]) -> Environment:
    """The environment as the run left it, under a new key if its packages changed."""
    with contextlib.suppress(BuildFailed):
        found = parse_environment(built.key, built.handle, "\n".join(facts))
        if found.packages != built.packages:
            digest = hashlib.sha256(ascii(sorted(found.packages.items())).encode()).hexdigest()[:8]
            changed = {name: getattr(found, name) for name in ("packages", "requires", "torch_cuda", "conda")}
            return replace(built, key=f"{built.key}-{digest}", **changed)
    return built


@dataclass(frozen=True)
class GpuCheck:
    """What a job's environment could see of its GPUs."""

    problem: str | None = None
    host_fault: bool = False  # another host might do better
    resolved: Mapping[str, str] = field(default_factory=dict)
    saw_cuda_driver: bool = False
    outcome: Outcome = Outcome.ERROR  # of a cell with this problem

    @property
    def verdict(self) -> Verdict:
        return Verdict(self.outcome, reason=self.problem, host_fault=self.host_fault)


def gpu_check_job(job: Job, platform: Platform) -> Job:
    """A job that only checks the GPUs, with the same GPUs and variables as `job`."""
    script = _GPU_PROBE if platform == "windows" else _GPU_CHECK
    variables = {**job.variables, "REPROMATRIX_GPU_PROBE": probe_source("gpu_probe.py")}
    return replace(job, script=script, variables=variables, timeout=_GPU_CHECK_SECONDS)


def with_gpu_check(job: Job, platform: Platform) -> Job:
    """Puts the GPU check before the script: on a cluster, only the job knows which GPU it got."""
    check = gpu_check_job(job, platform)
    return replace(check, script=f"{check.script}\n{job.script}", timeout=job.timeout + 30)


def read_check(
    facts: Mapping[str, Sequence[str]],
    job: Job,
    asked: str | None,
    labels: Labels,
    *,
    by_uuid: bool,
    expect: str | None = None,
) -> GpuCheck:
    """Compares what the GPU check printed with the GPUs that the job was given and the cell's labels."""
    reported: dict[str, Any] = {}
    for line in reversed(facts.get("gpu", ())):
        with contextlib.suppress(ValueError):
            reported |= json.loads(line)
    listed = [dict(zip(("id", "name"), row.split(", "), strict=False)) for row in facts.get("nvidia_smi", ())]
    gpus = [_reported_gpu(gpu, job.gpus) for gpu in reported.get("gpus", listed) if "name" in gpu]
    if problem := _gpu_problem(gpus, job.gpus, asked, by_uuid):
        return GpuCheck(
            f"{problem}: {reported['problem']}" if "problem" in reported else problem, host_fault=True
        )
    torch_cuda = reported.get("torch_cuda")
    if torch_cuda and labels.torch_cuda and not f"{torch_cuda}.".startswith(f"{labels.torch_cuda}."):
        return GpuCheck(f"the label says CUDA {labels.torch_cuda}, but torch has {torch_cuda}")
    if "problem" in reported:
        return GpuCheck(" ".join(reported["problem"].split())[:300], host_fault=torch_cuda != "cpu")
    if refusal := _kernel_problem(reported.get("kernel_error", ""), gpus[0], expect):
        return refusal
    found = {"gpu": gpus[0].name, "gpu.sm": gpus[0].capability, "driver": gpus[0].driver}
    resolved = {name: value for name, value in found.items() if value}
    return GpuCheck(resolved=resolved, saw_cuda_driver=bool(reported.get("cuda_driver")))


def _kernel_problem(error: str, gpu: Gpu, expect: str | None) -> GpuCheck | None:
    """Why torch could launch no kernel, unless that may be the very bug."""
    if not error or (expect and re.search(expect, error, re.MULTILINE)):
        return None
    if "no kernel image" in error:
        return GpuCheck(f"this build of torch has no kernels for the {gpu.name}", outcome=Outcome.UNSUPPORTED)
    sighting = faults.find_fault(error.splitlines())
    return GpuCheck(sighting.reason, host_fault=sighting.fault.retry) if sighting else None


def _reported_gpu(reported: Mapping[str, str], given: Sequence[Gpu]) -> Gpu:
    known = next((gpu for gpu in given if gpu.id == reported["id"]), None)
    return known or Gpu(
        reported["id"], reported["name"], capability(reported["name"]), reported.get("driver")
    )


def _gpu_problem(gpus: Sequence[Gpu], given: Sequence[Gpu], asked: str | None, by_uuid: bool) -> str | None:
    if not gpus:
        return "the GPU is not visible in the environment"
    if len(gpus) < len(given):
        return f"the environment sees {len(gpus)} of its {len(given)} GPUs"
    for gpu in gpus:
        if by_uuid and gpu not in given:
            return f"the environment sees a GPU that it was not given ({gpu.name})"
        # A GPU known by its UUID was matched when it was chosen; a cluster's word is only a label.
        if not by_uuid and asked and asked.lower() != "any" and not matches(asked, gpu):
            return f"the label says {asked}, but the GPU is {gpu.name}"
    return None
