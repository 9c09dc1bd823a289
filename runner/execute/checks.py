"""Seeing for ourselves that a GPU cell had its GPU, and which CUDA libraries it loaded.

A script that installs packages may make its cell's label false, so its environment is probed again.

A label is true: what a cell promises, held against what its environment really has.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from runner.agent.orders import calls_an_installer
from runner.backends.base import Job
from runner.backends.probe import parse_environment, probe_source
from runner.catalog.gpus import capability, matches
from runner.catalog.systems import satisfies
from runner.errors import BuildFailed
from runner.model import Cell, Environment, Gpu, Labels, Platform

_PROBED = """script=$REPROMATRIX_SCRIPT probe=$REPROMATRIX_PROBE status=0
unset REPROMATRIX_SCRIPT REPROMATRIX_PROBE
{ bash -eo pipefail -c "$script" 2>&1; } 2>/dev/null || status=$?
set +e
echo
echo "repromatrix-fact environment $(cd / && python -c "$probe" 2>/dev/null)"
exit $status
"""
CHECK_SECONDS = 300  # the first import of torch from a cold disk is slow

_PROBE = "python -c \"import os; exec(os.environ['REPROMATRIX_GPU_PROBE'])\""
_CHECK = f"""if command -v python >/dev/null; then {_PROBE} || true; else
  nvidia-smi --query-gpu=uuid,name --format=csv,noheader | sed 's/^/repromatrix-fact card /' || true
fi
unset REPROMATRIX_GPU_PROBE
"""
# The loader's own log names every library, dlopen's too, and survives a crash.
_TRACED = """trace=$(mktemp -d) script=$REPROMATRIX_RUN status=0
unset REPROMATRIX_RUN
{ LD_DEBUG=files LD_DEBUG_OUTPUT=$trace/ld bash -eo pipefail -c "$script" 2>&1; } 2>/dev/null || status=$?
set +e
echo
cat "$trace"/* 2>/dev/null | sed -n 's/.*calling init: /repromatrix-fact library /p' | sort -u |
  grep -E '/lib(cu(da|blas|dnn|fft|rand|solver|sparse|pti|file|tensor)|nccl|nv(rtc|Jit|infer|shmem))[^/]*$'
rm -rf "$trace"
exit $status
"""


def false_label(labels: Labels, environment: Environment) -> str | None:
    return next(_false_labels(labels, environment), None)


def resolved_values(cell: Cell, environment: Environment) -> dict[str, str]:
    found = {
        "python": environment.python,
        "os": environment.os,
        "glibc": environment.glibc,
        "torch": environment.packages.get("torch"),
        "cuda": environment.torch_cuda,
        "toolkit": environment.toolkit,
    }
    for axis in cell:
        if axis.startswith("pip."):
            found[axis] = environment.packages.get(canonicalize_name(axis.removeprefix("pip.")))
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


def _allows(installed: str, specifier: str) -> bool:
    try:
        return not specifier or SpecifierSet(specifier).contains(Version(installed), prereleases=True)
    except InvalidVersion:
        return specifier.lstrip("=") == installed


def _same_python(promised: str, found: str) -> bool:
    """3.14 takes in 3.14.0rc1, but not 3.14.0t."""
    same_variant = promised.endswith("t") == found.endswith("t")
    return same_variant and _same_release(promised.removesuffix("t"), found.removesuffix("t"))


def _same_release(promised: str, found: str | None) -> bool:
    """Equal in as many parts as both give: 11.8 and 11.8.0, but not 12.1 and 12.10."""
    return bool(found) and all(
        a == b for a, b in zip(promised.split("."), str(found).split("."), strict=False)
    )


def probed_afterwards(job: Job, platform: Platform) -> Job:
    if platform == "windows" or not calls_an_installer(job.script):
        return job
    source = probe_source("probe.py")
    variables = {**job.variables, "REPROMATRIX_SCRIPT": job.script, "REPROMATRIX_PROBE": source}
    return replace(job, script=_PROBED, variables=variables)


def environment_after(built: Environment, facts: Sequence[str]) -> Environment:
    """As the run left it, under a key of its own if that is not as it was built."""
    with contextlib.suppress(BuildFailed):
        found = parse_environment(built.key, built.handle, "\n".join(facts))
        if found.packages != built.packages:
            digest = hashlib.sha256(ascii(sorted(found.packages.items())).encode()).hexdigest()[:8]
            changed = {name: getattr(found, name) for name in ("packages", "requires", "torch_cuda")}
            return replace(built, key=f"{built.key}-{digest}", **changed)
    return built


@dataclass(frozen=True)
class GpuCheck:
    problem: str | None = None
    host_fault: bool = False  # another host might do better
    resolved: Mapping[str, str] = field(default_factory=dict)
    saw_cuda_driver: bool = False


def check_job(job: Job, platform: Platform) -> Job:
    """The check alone, with the same cards and variables as `job`."""
    script = _PROBE if platform == "windows" else _CHECK
    variables = {**job.variables, "REPROMATRIX_GPU_PROBE": probe_source("gpu_probe.py")}
    return replace(job, script=script, variables=variables, timeout=CHECK_SECONDS)


def checked_first(job: Job, platform: Platform) -> Job:
    """For a cluster, where only the job itself knows which card it got."""
    check = check_job(job, platform)
    return replace(check, script=f"{check.script}\n{job.script}", timeout=job.timeout + 30)


def traced(job: Job) -> Job:
    return replace(job, script=_TRACED, variables={**job.variables, "REPROMATRIX_RUN": job.script})


def read_check(
    facts: Mapping[str, Sequence[str]], job: Job, asked: str | None, labels: Labels, *, by_uuid: bool
) -> GpuCheck:
    told: dict[str, Any] = {}
    for line in reversed(facts.get("gpu", ())):
        with contextlib.suppress(ValueError):
            told |= json.loads(line)
    listed = [dict(zip(("id", "name"), row.split(", "), strict=False)) for row in facts.get("card", ())]
    cards = [_card(card, job.gpus) for card in told.get("cards", listed) if "name" in card]
    if problem := _card_problem(cards, job.gpus, asked, by_uuid):
        return GpuCheck(f"{problem}: {told['problem']}" if "problem" in told else problem, host_fault=True)
    torch_cuda = told.get("torch_cuda")
    if torch_cuda and labels.torch_cuda and not f"{torch_cuda}.".startswith(f"{labels.torch_cuda}."):
        return GpuCheck(f"the label says CUDA {labels.torch_cuda}, but torch has {torch_cuda}")
    if "problem" in told:
        return GpuCheck(" ".join(told["problem"].split())[:300], host_fault=torch_cuda != "cpu")
    found = {"gpu": cards[0].name, "gpu.sm": cards[0].capability, "driver": cards[0].driver}
    resolved = {name: value for name, value in found.items() if value}
    return GpuCheck(resolved=resolved, saw_cuda_driver=bool(told.get("cuda_driver")))


def _card(told: Mapping[str, str], given: Sequence[Gpu]) -> Gpu:
    known = next((gpu for gpu in given if gpu.id == told["id"]), None)
    return known or Gpu(told["id"], told["name"], capability(told["name"]), told.get("driver"))


def _card_problem(cards: Sequence[Gpu], given: Sequence[Gpu], asked: str | None, by_uuid: bool) -> str | None:
    if not cards:
        return "the GPU is not visible in the environment"
    if len(cards) < len(given):
        return f"the environment sees {len(cards)} of its {len(given)} GPUs"
    for card in cards:
        if by_uuid and card not in given:
            return f"the environment sees a card that it was not given ({card.name})"
        # A card known by its UUID was matched when it was chosen; a cluster's word is only a label.
        if not by_uuid and asked and asked.lower() != "any" and not matches(asked, card):
            return f"the label says {asked}, but the card is {card.name}"
    return None
