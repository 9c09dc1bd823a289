"""One report from whatever the workflow's jobs sent back."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from runner.analysis.analyse import analyse
from runner.analysis.merge import boundary_note, merge
from runner.errors import InputError
from runner.github.plan import Plan
from runner.github.runners import Shard
from runner.model import Evidence, Observation, Outcome, Report
from runner.store.open import open_run


def merge_shards(plan: Plan, folder: Path) -> Report:
    runs = {shard: run for shard in plan.shards if (run := _open_shard(shard, folder, len(plan.shards) > 1))}
    unreported = tuple(_unreported(plan, runs))
    rest = replace(
        plan.evidence,
        cells=tuple(each.cell for each in unreported)
        if plan.evidence.mode.is_sample
        else plan.evidence.cells,
        observations=unreported,
        notes=tuple(_notes(plan, runs)),
        steady=all(run.steady for run in runs.values()) and bool(runs),
        started=None,
    )
    merged = merge([rest, *runs.values()])
    if len(runs) == 1:
        (only,) = runs.values()
        search = only.search and replace(only.search, grid_cells=max(only.search.grid_cells, plan.grid_cells))
        merged = replace(merged, command=only.command, search=search, flags=only.flags)
    return analyse(merged)


def _open_shard(shard: Shard, folder: Path, one_of_several: bool) -> Evidence | None:
    try:
        run = open_run(folder / shard.id)
    except InputError:
        return None
    # Every runner calls itself `local`, which would hide that each GPU sat in a machine of its own.
    names = {"local": f"{shard.name} runner"} if one_of_several and "host" not in run.axes else {}
    observations = tuple(
        replace(
            seen,
            host=seen.host and names.get(seen.host, seen.host),
            log=seen.log and f"{shard.id}/{seen.log}",
            source=shard.id,
        )
        for seen in run.observations
    )
    hosts = tuple(replace(host, name=names.get(host.name, host.name)) for host in run.hosts)
    return replace(run, observations=observations, hosts=hosts)


def _unreported(plan: Plan, runs: dict[Shard, Evidence]) -> Iterator[Observation]:
    """An observation for each planned cell that no job reported on."""
    reported = {seen.cell for run in runs.values() for seen in run.observations}
    blocked = {seen.cell: seen for seen in plan.evidence.observations}
    for cell in plan.evidence.cells:
        shard = next((shard for shard in plan.shards if shard.holds(cell)), None)
        searched = shard in runs and plan.evidence.mode.is_sample
        if cell in reported or searched:
            continue
        if cell in blocked:
            yield blocked[cell]
        elif shard:
            what = "ended before this cell ran" if shard in runs else "died or never started"
            yield Observation(cell, Outcome.ERROR, reason=f"the job for {shard.name} {what}")


def _notes(plan: Plan, runs: dict[Shard, Evidence]) -> Iterator[str]:
    for shard in plan.shards:
        run = runs.get(shard)
        if run is None:
            yield f"The job for {shard.name} ({', '.join(shard.labels)}) sent no results: see its log."
        elif len(runs) > 1 and (boundary := run.boundary):
            yield boundary_note(shard.name, boundary)
