"""`plan` and `render`: what a run would do, with nothing built."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field, replace
from itertools import cycle
from pathlib import Path

from runner.analysis.analyse import analyse
from runner.app.context import Options, RunContext
from runner.execute.hosts import ConnectedHost, Route, Router, open_hosts
from runner.execute.worker import variables_of
from runner.index.sources import site_sources
from runner.model import Blocked, Cell, Environment, Matrix, Observation, Outcome, Placement, Recipe, Report
from runner.plan.request import needs_gpu


@dataclass
class Rendered:
    contexts: dict[Path, list[Cell]] = field(default_factory=dict)
    blocked: dict[Cell, Blocked] = field(default_factory=dict)
    unchecked: dict[str, None] = field(default_factory=dict)


def plan(context: RunContext, options: Options) -> Report:
    cells, planner = context.cells(), context.planner()
    with open_hosts(context.fleet, options.backend, allow_native=lambda: None) as hosts:
        router = Router(context.matrix, planner, hosts)
        turns: dict[Route, cycle[tuple[ConnectedHost, Placement]]] = {}
        observations = []
        for cell in cells:
            route = router.route(cell)
            if route.blocked:
                observations.append(Observation(cell, route.blocked.outcome, reason=route.blocked.reason))
                continue
            if route not in turns:
                turns[route] = cycle(route.placements.items())
            observations.append(_planned(cell, *next(turns[route])))
        evidence = context.evidence(hosts, options)
    return analyse(
        replace(
            evidence, command="plan", cells=cells, observations=tuple(observations), notes=planner.notes()
        )
    )


def write_contexts(context: RunContext, folder: Path) -> Rendered:
    """One build context for each distinct environment, whatever hosts there are."""
    from runner.build.context import build_context, write_context  # `plan` can do without Jinja

    planner, sources = context.planner(), site_sources(context.fleet.site)
    rendered = Rendered()
    recipes: dict[Path, Recipe] = {}
    for cell in context.cells():
        placed = planner.check(cell) or planner.portable(cell)
        if isinstance(placed, Blocked):
            rendered.blocked[cell] = placed
            continue
        target = folder / placed.recipe.key
        recipes[target] = placed.recipe
        rendered.contexts.setdefault(target, []).append(cell)
        rendered.unchecked |= dict.fromkeys(placed.unchecked)
    for target, recipe in recipes.items():
        listing = "".join(f"{cell.describe()}\n" for cell in rendered.contexts[target])
        commands = "".join(_docker_run(context.matrix, cell, recipe) for cell in rendered.contexts[target])
        notes = {"cells.txt": listing.encode(), "run.txt": commands.encode()}
        write_context({**build_context(recipe, sources), **notes}, target)
    return rendered


def _docker_run(matrix: Matrix, cell: Cell, recipe: Recipe) -> str:
    """The image holds no command and no run-time variable, since many cells and matrices share it."""
    words = ["docker", "run", "--rm", "--init", *(["--gpus=all"] if needs_gpu(matrix, cell) else [])]
    words += [
        f"--env={name}={value}" for name, value in variables_of(matrix, cell).items() if value is not None
    ]
    return shlex.join([*words, recipe.key, "bash", "-eo", "pipefail", "-c", matrix.run.linux or ""]) + "\n"


def _planned(cell: Cell, host: ConnectedHost, placement: Placement) -> Observation:
    return Observation(
        cell,
        Outcome.NOT_RUN,
        host=host.name,
        resolved=placement.resolved,
        environment=Environment(placement.recipe.key),
        note=" ".join(placement.unchecked) or None,
    )
