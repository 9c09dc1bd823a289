"""What the workflow's first job decides, and hands to the others as a file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from runner.app.context import Options, RunContext
from runner.axes.space import Space
from runner.errors import InputError
from runner.github.runners import RunnerLabels, Shard, make_shards
from runner.model import Blocked, Cell, Command, Evidence, Observation, Outcome
from runner.store.format import from_plain, to_plain

_FILE = "plan.json"


@dataclass(frozen=True)
class Plan:
    evidence: Evidence  # the cells that must show in the grid, with an observation for those that cannot run
    shards: tuple[Shard, ...] = ()
    check: bool = False
    grid_cells: int = 0


def make_plan(
    context: RunContext,
    options: Options,
    command: Command,
    runners: Mapping[str, RunnerLabels],
    *,
    check: bool,
) -> Plan:
    evidence = replace(context.evidence((), options), command=command)
    by_gpu = _cells_by_gpu(context, command)
    # A search learns from each run where to look next, so it gains from having all its cells in one job.
    gpus, systems = [gpu for gpu in by_gpu if gpu], evidence.axes.get("os", ())
    shards = make_shards(gpus, runners, together=evidence.mode.is_sample, systems=systems)
    shards = tuple(shard for shard in shards if Space(shard.narrowed(context.matrix)).size)
    cells = tuple(by_gpu.values()) if evidence.mode.is_sample else context.cells()
    planner = context.planner()
    observations = tuple(
        Observation(cell, blocked.outcome, reason=blocked.reason)
        for cell in cells
        if (blocked := planner.check(cell) or _without_runner(cell, shards))
    )
    evidence = replace(evidence, cells=cells, observations=observations)
    return Plan(evidence, shards, check, Space(context.matrix).size)


def write_plan(plan: Plan, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _FILE).write_text(json.dumps(to_plain(plan)), encoding="utf-8")


def read_plan(folder: Path) -> Plan:
    path = folder / _FILE
    try:
        return from_plain(Plan, json.loads(path.read_bytes()), path)
    except (OSError, ValueError):
        raise InputError("there is no plan here; `repromatrix ci plan` writes it", path) from None


def _cells_by_gpu(context: RunContext, command: Command) -> dict[str | None, Cell]:
    """One cell for each GPU type that has any. A search's grid may be too large to list."""
    matrix = context.matrix
    found: dict[str | None, Cell] = {}
    for gpu in Space(matrix).axes.get("gpu", [None]):
        only = {**matrix.only, "gpu": (gpu,)} if gpu else matrix.only
        if (cell := next(Space(replace(matrix, only=only)).cells(), None)) is not None:
            found[gpu] = cell
    if not found:
        raise InputError(f"no cell is left to {command} after `exclude` and --only", matrix.path)
    return found


def _without_runner(cell: Cell, shards: tuple[Shard, ...]) -> Blocked | None:
    if any(shard.holds(cell) for shard in shards):
        return None
    axes = ("gpu", "os") if any(shard.systems for shard in shards) else ("gpu",)
    wanted = " with ".join(cell[axis] for axis in axes if axis in cell) or "this cell"
    return Blocked(Outcome.NO_HOST, f"the workflow's `runners` input names no runner for {wanted}")
