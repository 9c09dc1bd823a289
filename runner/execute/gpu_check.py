"""Seeing for ourselves that a GPU cell had its GPU, and which CUDA libraries it loaded."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from runner.backends.base import Job
from runner.backends.probe import probe_source
from runner.catalog.gpus import capability, matches
from runner.model import Gpu, Labels, Platform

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
