"""`plan` and `render`: what a run would do, with nothing built."""

import shlex
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import cycle
from pathlib import Path

from runner.analysis.analyse import analyse
from runner.app.context import Options, RunContext
from runner.app.sizes import size_notes
from runner.backends.base import DEFAULT_SHM
from runner.backends.nvidia import container_variables
from runner.execute.hosts import ConnectedHost, Route, Router, open_hosts
from runner.execute.job import job_for
from runner.index.sources import site_sources
from runner.model import (
    Blocked,
    Cell,
    Environment,
    Gpu,
    Observation,
    Outcome,
    Placement,
    Recipe,
    Report,
)


@dataclass
class Rendered:
    """The folders that `render` wrote with their cells, and what it left out or could not check."""

    contexts: dict[Path, list[Cell]] = field(default_factory=dict)
    blocked: dict[Cell, Blocked] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def plan(context: RunContext, options: Options) -> Report:
    """A report of where each cell would run, or why it cannot."""
    cells, planner = context.cells(), context.planner()
    with open_hosts(context.fleet, options.backend, allow_native=lambda: None) as hosts:
        router = Router(context.matrix, planner, hosts)
        turns: dict[Route, cycle[tuple[ConnectedHost, Placement]]] = {}
        observations = []
        used: defaultdict[ConnectedHost, dict[str, Placement]] = defaultdict(dict)
        for cell in cells:
            route = router.route(cell)
            if route.blocked:
                observations.append(Observation(cell, route.blocked.outcome, reason=route.blocked.reason))
                continue
            if route not in turns:
                turns[route] = cycle(route.placements.items())
            host, placement = next(turns[route])
            used[host][placement.recipe.key] = placement
            observations.append(_planned(cell, host, placement))
        notes = (*planner.notes(), *size_notes(used))
        evidence = context.evidence(hosts, options)
    return analyse(
        replace(evidence, command="plan", cells=cells, observations=tuple(observations), notes=notes)
    )


def write_contexts(context: RunContext, folder: Path) -> Rendered:
    """Writes one build context for each distinct environment, whatever hosts there are."""
    from runner.build.context import build_context, write_context  # `plan` can do without Jinja

    planner, sources = context.planner(), site_sources(context.fleet.site)
    rendered = Rendered()
    recipes: dict[Path, Recipe] = {}
    commands: defaultdict[Path, list[str]] = defaultdict(list)
    for cell in context.cells():
        placed = planner.check(cell) or planner.portable(cell)
        if isinstance(placed, Blocked):
            rendered.blocked[cell] = placed
            continue
        target = folder / placed.recipe.key
        recipes[target] = placed.recipe
        commands[target].append(_docker_run(context, cell, placed))
        rendered.contexts.setdefault(target, []).append(cell)
    rendered.notes = planner.notes()
    for target, recipe in recipes.items():
        listing = "".join(f"{cell.describe()}\n" for cell in rendered.contexts[target])
        notes = {"cells.txt": listing.encode(), "run.txt": "".join(commands[target]).encode()}
        write_context({**build_context(recipe, sources), **notes}, target)
    return rendered


def _docker_run(context: RunContext, cell: Cell, placement: Placement) -> str:
    """The command that runs the cell's job in the rendered image, which holds no script or variable."""
    recipe, gpus = placement.recipe, (Gpu("", "any"),) * placement.gpu_count
    job = job_for(context.matrix, cell, recipe, Environment(recipe.key), gpus, "linux", "", {})
    flags = {
        "gpus": len(job.gpus),
        "network": "none" if job.offline else context.fleet.site.network,
        "memory": job.memory,
        "memory-swap": job.memory,
        "shm-size": job.shm or DEFAULT_SHM,
    }
    words = [
        "docker",
        "run",
        "--rm",
        "--init",
        *(f"--{flag}={value}" for flag, value in flags.items() if value),
    ]
    for mount in context.fleet.site.mounts:
        words.append(f"--volume={mount.source}:{mount.target}:{'ro' if mount.read_only else 'rw'}")
    variables = {**container_variables(job.gpus), **job.variables}
    words += [f"--env={name}={value}" for name, value in variables.items() if value is not None]
    # `--env=NAME` would pass on the user's own value.
    unset = [word for name, value in job.variables.items() if value is None for word in ("env", "-u", name)]
    return shlex.join([*words, recipe.key, *unset, "bash", "-eo", "pipefail", "-c", job.script]) + "\n"


def _planned(cell: Cell, host: ConnectedHost, placement: Placement) -> Observation:
    return Observation(
        cell,
        Outcome.NOT_RUN,
        host=host.name,
        resolved=placement.resolved,
        environment=Environment(placement.recipe.key),
        reason=" ".join(placement.unchecked) or None,
    )
