"""Cells that the catalog alone rules out, for reports made where there is no planner to ask."""

from __future__ import annotations

from collections.abc import Mapping

from runner.axes.spellings import canonical, derived
from runner.catalog.compatibility import driver_problem, gpu_problem
from runner.catalog.gpus import is_other_vendors
from runner.catalog.numbers import minor, numbers
from runner.catalog.releases import releases


def is_feasible(cell: Mapping[str, str]) -> bool:
    facts = {axis.lower(): canonical(axis, value) for axis, value in cell.items()}
    for axis, value in cell.items():
        for name, implied in derived(axis, value).items():
            # A wheel's name settles its CUDA, whatever a column beside it says.
            if facts.setdefault(name, implied) != implied:
                return False
    cuda, torch, python, driver, capability = (
        text if numbers(text := facts.get(name, "")) else None
        for name in ("cuda", "torch", "python", "driver", "gpu.sm")
    )
    named = {axis.lower(): value for axis, value in cell.items()}
    has_no_cuda = facts.get("os.family") == "macos" or is_other_vendors(named.get("gpu", ""))
    if has_no_cuda and (cuda or capability):
        return False
    release = releases().get(torch.partition("+")[0]) if torch else None
    if release and cuda and not release.open and minor(cuda) not in release.cudas:
        return False
    if release and python and minor(python) not in (*release.pythons, *release.pythons_alone):
        return False
    wheel = release.version if release else None
    return not gpu_problem(cuda, capability, wheel) and not driver_problem(cuda, driver, "linux")
