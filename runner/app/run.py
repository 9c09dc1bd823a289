"""Runs a strategy, from connecting to the hosts to the stored report."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from runner.analysis.analyse import analyse
from runner.analysis.numbers.readings import watched
from runner.app.clean import in_use
from runner.app.commits import checked_by_clean_builds
from runner.app.context import Options, RunContext
from runner.app.source import neighbours, with_sources
from runner.app.stored import keep_matrix, with_reproducer
from runner.axes.space import Space
from runner.errors import HostFault, InputError
from runner.execute.allowance import LimitReached
from runner.execute.hosts import ConnectedHost, Router, open_hosts
from runner.execute.scheduler import Scheduler
from runner.execute.worker import Worker
from runner.model import Cell, Command, Matrix, Observation, Placement, Report
from runner.paths import cache_folder
from runner.plan.planner import Planner
from runner.redact import Secrets
from runner.report.formats import render
from runner.search.grid import Doubtful, FullGrid
from runner.search.strategy import Strategy
from runner.spec.files import copy_files
from runner.spec.matrix import is_bundled
from runner.store.folder import Store, latest_folder, new_folder
from runner.store.records import End
from runner.store.resume import extra_digests, finished, reproducer_digest, what_changed


def run_grid(context: RunContext, options: Options, *, steady: bool = False, confirm: bool = True) -> Report:
    """Runs every cell. Unless told how often, it then repeats those that a doubtful finding rests on."""
    cells, matrix = context.cells(), context.matrix
    grid = replace(context.evidence([], options), cells=cells, steady=steady)

    def findings_of(observations: Sequence[Observation]) -> Sequence[Doubtful]:
        report = analyse(replace(grid, observations=tuple(observations)))
        return [*report.findings, *filter(None, [report.comparison])]

    def numbers_of(observations: Sequence[Observation]) -> Sequence[Doubtful]:
        report = analyse(replace(grid, observations=tuple(observations)))
        return [*report.shifts, *report.unmoved]

    grids: list[FullGrid] = []

    def make() -> FullGrid:
        if confirm and not matrix.is_repeat_given:
            grids.append(
                FullGrid(
                    cells, matrix.repeat, findings_of, numbers_of=numbers_of if watched(matrix) else None
                )
            )
        else:
            grids.append(FullGrid(cells, matrix.repeat))
        return grids[-1]

    strategy = checked_by_clean_builds(matrix, make) if confirm else make()
    return execute(
        context, options, strategy, "run", cells=cells, steady=steady, notes=lambda: grids[0].notes()
    )


def execute(
    context: RunContext,
    options: Options,
    strategy: Strategy,
    command: Command,
    *,
    cells: tuple[Cell, ...] = (),
    steady: bool = False,
    notes: Callable[[], tuple[str, ...]] = tuple,
) -> Report:
    """Runs the strategy and stores the report. On Ctrl-C, stops and returns one marked as interrupted."""
    passed, progress, cancel = passed_variables(options.env), options.progress, threading.Event()
    with (
        files_taken(context.matrix) as matrix,
        working_hosts(context, options) as hosts,
        contextlib.closing(_open_store(matrix, options)) as store,
    ):
        originals = context.matrix.files
        context, reproducer = replace(context, matrix=matrix), reproducer_digest(matrix)
        evidence = replace(context.evidence(hosts, options), command=command, cells=cells, steady=steady)
        secrets = [*passed.values(), *(secret for host in hosts for secret in host.sources.secrets)]
        store.start(with_reproducer(evidence, matrix, secrets), reproducer, extra_digests(matrix))
        keep_matrix(store, matrix, originals)
        planner = context.planner()
        router = Router(matrix, planner, hosts, store.run.evidence().observations)
        worker = Worker(matrix, store, passed, cancel, rebuild=options.rebuild)
        scheduler = Scheduler(hosts, router, worker, store, progress, cancel, options.jobs, options.share_gpu)
        interrupted, summary = False, None
        try:
            _recover(hosts, store.run_id)
            for observation in finished(store.run, Space(matrix), evidence, rebuild=options.rebuild):
                strategy.observe(observation)
            progress.planned(strategy.runs_left())
            scheduler.run(strategy, options.allowance)
            summary = with_sources(strategy.summary(), router, context.indexes(context.fleet.site))
        except KeyboardInterrupt:
            interrupted = True
        except LimitReached:
            summary = (partial := strategy.summary()) and replace(partial, stopped="budget")
        store.end(End(interrupted, summary or strategy.summary(), (*notes(), *planner.notes())))
        runnable = None if cells else cache(lambda cell: scheduler.cost(cell) is not None)
        report = analyse(replace(store.run.evidence(), folder=str(store.folder)), runnable)
        if not interrupted and (closed := neighbours(report, context)):
            for pair in closed:
                store.record_neighbours(pair)
            report = analyse(replace(report.evidence, neighbours=tuple(store.run.neighbours)), runnable)
        store.replace("results.json", render(report, "json"))
        store.replace("report.md", render(report, "md"))
        _write_dockerfiles(store, planner, router)
        tell_folder(store.folder, options)
        return report


def folder_for(matrix: Matrix, options: Options) -> Path:
    return options.out or (latest_folder(matrix.name) if options.resume else None) or new_folder(matrix.name)


def tell_folder(folder: Path, options: Options) -> None:
    if not options.is_step:
        options.progress.notice(f"the report, results and logs are in {folder}")


@contextlib.contextmanager
def files_taken(matrix: Matrix) -> Iterator[Matrix]:
    """The matrix with copies of its files, so that all cells share one reproducer."""
    with in_use():
        (parent := cache_folder() / "files").mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent) as folder:
            yield replace(matrix, files=copy_files(matrix.files, Path(folder)))


@contextlib.contextmanager
def working_hosts(context: RunContext, options: Options) -> Iterator[list[ConnectedHost]]:
    """Connects to the hosts to run on, reports their problems, and keeps `clean` away from the cache."""

    def allow_native() -> None:
        path = context.matrix.path
        if path and is_bundled(path):
            options.progress.notice(
                "no Docker engine answered, so this example runs natively, in uv environments"
            )
            return
        risk = f"No Docker engine answered, so {context.matrix.name} would run directly on this machine"
        if not (options.confirm and options.confirm(f"{risk}, as you. Go on?")):
            raise InputError(f"{risk}. If you trust it, add `--backend native`; otherwise start Docker")

    with in_use(), open_hosts(context.fleet, options.backend, allow_native) as hosts:
        for host in hosts:
            for problem in host.info.problems:
                options.progress.notice(f"host {host.name}: {problem.what}; {problem.fix}")
            if (options.share_gpu or 1) > 1 and host.info.queues:
                options.progress.notice(
                    f"host {host.name} hands out its GPUs itself, and ignores --share-gpu"
                )
        yield hosts


def passed_variables(names: Sequence[str]) -> dict[str, str]:
    """The values of the user's variables that --env names."""
    for name in names:
        if "=" in name:
            name = name.partition("=")[0]
            raise InputError(f"--env takes a name without a value: export {name}, then use --env {name}")
        if name not in os.environ:
            raise InputError(f"--env {name}: no such variable is set; export it first")
    return {name: os.environ[name] for name in names}


def _open_store(matrix: Matrix, options: Options) -> Store:
    store = Store(folder_for(matrix, options), resume=options.resume)
    if options.resume and store.earlier is None:
        options.progress.notice("there is no run to resume, so this is a new one")
    if store.earlier and (change := what_changed(store.earlier, matrix, options.env)):
        store.close()
        raise InputError(
            f"the run in {store.folder} had {change}, so its results do not hold for this one; "
            "go back to that, or leave out --resume"
        )
    return store


def _recover(hosts: Sequence[ConnectedHost], run_id: str) -> None:
    for host in hosts:
        if host.info.usable:
            with contextlib.suppress(HostFault):  # its first job will report it
                host.backend.recover(run_id)


def _write_dockerfiles(store: Store, planner: Planner, router: Router) -> None:
    """Stores a Dockerfile for each environment that was used. A native one gets its nearest equivalent."""
    from runner.build.dockerfile import render_dockerfile  # loading Jinja would delay the first cell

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
            dockerfile = Secrets(host.sources.secrets).mask(render_dockerfile(portable.recipe, host.sources))
            store.write(f"dockerfiles/{placed.recipe.key}/Dockerfile", dockerfile.encode())
