"""A shell in one cell's environment."""

import secrets
import threading
import time
from collections.abc import Callable
from functools import cache

from runner.app.context import Options, RunContext
from runner.app.run import passed_variables, working_hosts
from runner.errors import BuildFailed, HostFault, InputError
from runner.execute.capture import Capture
from runner.execute.checks import false_label
from runner.execute.gpu_locks import GpusBusy, GpuUse, lease
from runner.execute.hosts import ConnectedHost, Router
from runner.execute.job import job_for
from runner.execute.queues import HostState
from runner.judge.run import judge_build
from runner.model import Cell, Environment, Gpu, Placement


def open_shell(context: RunContext, options: Options) -> int:
    """Builds the one chosen cell, gives the terminal a shell in it, and returns the shell's exit code."""
    cell, passed, notice = _the_cell(context), passed_variables(options.env), options.progress.notice
    with working_hosts(context, options) as hosts:
        route = Router(context.matrix, context.planner(), hosts).route(cell)
        if route.blocked:
            raise HostFault(f"this cell cannot run ({route.blocked.outcome.value}): {route.blocked.reason}")
        host, placement = max(route.placements.items(), key=lambda each: each[0].backend.has(each[1].recipe))
        notice(f"preparing {cell.describe()} on {host.name}")
        environment = _build(host, placement, rebuild=options.rebuild)
        if problem := false_label(placement.labels, environment):
            notice(f"warning: {problem}")

        def enter(gpus: tuple[Gpu, ...]) -> int:
            job = job_for(
                context.matrix,
                cell,
                placement.recipe,
                environment,
                gpus,
                host.info.platform,
                secrets.token_hex(4),
                passed,
            )
            notice(f"the matrix runs: {job.script.strip()}")
            return host.backend.shell(job)

        return _with_gpus(host, placement, enter, options, context.matrix.timeout)


def _the_cell(context: RunContext) -> Cell:
    cells = context.cells()
    if len(cells) == 1:
        return cells[0]
    open_axes = [axis for axis in cells[0] if any(cell[axis] != cells[0][axis] for cell in cells)]
    example = " ".join(f"--only {axis}={cells[0][axis]}" for axis in open_axes)
    raise InputError(f"a shell needs one cell, and {len(cells)} match; choose one, such as with {example}")


def _build(host: ConnectedHost, placement: Placement, *, rebuild: bool) -> Environment:
    capture = Capture(host.sources.secrets)
    try:
        return host.backend.build(placement.recipe, capture.write, threading.Event(), rebuild=rebuild)
    except BuildFailed as failure:
        verdict = judge_build(failure.step, capture.redact(failure.output))
        raise HostFault(f"this cell's environment could not be built: {verdict.reason}") from failure


def _with_gpus(
    host: ConnectedHost,
    placement: Placement,
    enter: Callable[[tuple[Gpu, ...]], int],
    options: Options,
    timeout: float,
) -> int:
    """Waits for free GPUs, and calls `enter` while holding them."""
    state, notice = HostState.of(host, None), cache(options.progress.notice)
    use = GpuUse.SHARED if options.share_gpu else GpuUse.EXCLUSIVE
    while not (verdict := state.why_stop_waiting(placement, timeout)):
        if (gpus := state.free_gpus(placement)) is None:
            time.sleep(1)
            continue
        try:
            with lease(() if host.info.queues else gpus, host.backend.busy_gpus, use):
                return enter(gpus)
        except GpusBusy as busy:
            state.mark_busy(busy.users)
            notice(busy.notice(host.name))
    raise HostFault(str(verdict.reason))
