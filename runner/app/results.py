"""The files that a run leaves for people to read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import runner.analysis.findings
import runner.report.formats.markdown  # noqa: F401  (both load on first use elsewhere; a run loads them ahead)
from runner.analysis.analyse import analyse
from runner.build.dockerfile import render_dockerfile
from runner.execute.hosts import Router
from runner.model import Cell, Placement, Report
from runner.plan.planner import Planner
from runner.report.formats import render
from runner.store.folder import Store


def write_results(
    store: Store, planner: Planner, router: Router, runnable: Callable[[Cell], bool] | None
) -> Report:
    report = analyse(replace(store.run.evidence(), folder=str(store.folder)), runnable)
    store.replace("results.json", render(report, "json"))
    store.replace("report.md", render(report, "md"))
    _keep_dockerfiles(store, planner, router)
    return report


def _keep_dockerfiles(store: Store, planner: Planner, router: Router) -> None:
    """For a cell that ran without a container, the Dockerfile that would make its like."""
    seen = set()
    for observation in (attempt.observation for attempt in store.run.attempts):
        route = router.route(observation.cell)
        host = next((each for each in route.placements if each.name == observation.host), None)
        if host is None or (route, host) in seen:
            continue
        seen.add((route, host))
        placed = route.placements[host]
        portable = placed if placed.recipe.base_image else planner.portable(observation.cell)
        if isinstance(portable, Placement):
            dockerfile = render_dockerfile(portable.recipe, host.sources)
            store.write(f"dockerfiles/{placed.recipe.key}/Dockerfile", dockerfile.encode())
