"""Keeps every host busy with the runs that a strategy asks for.

All decisions are made on the calling thread. Planning, builds and runs happen on others, and report back
as events.
"""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

from runner.errors import Displaced, HostFault
from runner.execute.allowance import Allowance
from runner.execute.checks import resolved_values
from runner.execute.gpu_locks import GpusBusy, GpuUse
from runner.execute.hosts import ConnectedHost, Route, Router, route_key
from runner.execute.progress import Progress
from runner.execute.queues import Dispatcher, HostState, PendingRun, RunQueue
from runner.execute.worker import Assignment, Result, Worker, observation_of
from runner.model import Cell, Environment, Gpu, Observation, Outcome, Recipe, Verdict
from runner.search.strategy import Strategy
from runner.store.folder import Store
from runner.store.records import Attempt

T = TypeVar("T")

_POLL_SECONDS = 0.5  # no event tells when somebody else has finished with a GPU
_TRIES_PER_HOST = 2
_MOST_DISPLACEMENTS = 5
_RECONNECT_PAUSES = (0.5, 1, 2, 4, 4, 4, 4)  # long enough for an engine to restart
_BUILD_COST = {"torch": 30.0, "other": 5.0}  # in runs


class Scheduler:
    """Runs one strategy on the hosts, and serves it as its `CostModel`."""

    def __init__(
        self,
        hosts: Sequence[ConnectedHost],
        router: Router,
        worker: Worker,
        store: Store,
        progress: Progress,
        cancel: threading.Event,
        jobs: int | None,
        share_gpu: int | None = None,
    ) -> None:
        self._router, self._worker, self._store = router, worker, store
        self._progress, self._cancel = progress, cancel
        runs_per_gpu = 1 if worker.needs_own_gpus else share_gpu or 1
        self._dispatcher = Dispatcher(hosts, jobs, runs_per_gpu, worker.is_timed)
        self._shares_gpus = bool(share_gpu)
        self._alone: set[Cell] = set()  # cells whose results sharing has spoiled
        self._states, self._jobs = self._dispatcher.states, self._dispatcher.jobs
        self._queues: dict[Hashable, RunQueue] = {}
        self._planning: dict[Cell, list[Cell]] = {}  # by route key
        self._pending: Counter[Cell] = Counter()
        self._unfinished = 0
        self._recorded_without_run: set[Cell] = set()
        self._build_faults: Counter[tuple[ConnectedHost, str]] = Counter()
        self._events: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._notified: set[str] = set()

    def run(self, strategy: Strategy, allowance: Allowance | None = None) -> None:
        """Runs what the strategy proposes until it is done. However this ends, all work has stopped."""
        self._strategy, self._allowance = strategy, allowance or Allowance()
        # One thread plans, so that cells are queued in the order in which they were proposed.
        self._planning_pool = ThreadPoolExecutor(1)
        with ThreadPoolExecutor(2 * self._jobs + len(self._states)) as self._pool:
            try:
                while self._take_proposals():
                    self._dispatch()
                    self._handle_events()
            finally:
                self._cancel.set()
                self._planning_pool.shutdown(cancel_futures=True)

    def cost(self, cell: Cell) -> float | None:
        queue = RunQueue(self._router.route(cell), frozenset(), self._states)
        recipes = {state: queue.placement(state).recipe for state in queue.hosts()}
        if not recipes:
            return None
        # Not `has_environment`: asking each engine about every candidate would cost more than it saves.
        if any(
            each.key in state.environments or each.key in state.building for state, each in recipes.items()
        ):
            return 1.0
        heavy = any(step.name == "torch" for recipe in recipes.values() for step in recipe.steps)
        return _BUILD_COST["torch" if heavy else "other"]

    def can_start(self, cell: Cell) -> bool:
        queue = RunQueue(self._router.route(cell), frozenset(), self._states)
        wanted = _resources(queue.route)
        rivals = sum(
            runs for other, runs in self._pending.items() if wanted & _resources(self._router.route(other))
        )
        return rivals < sum(state.capacity(queue.placement(state)) for state in queue.hosts()) or not rivals

    def build_clean(self, commits: Collection[str]) -> None:
        self._router.build_clean(commits)

    def _handle_events(self) -> None:
        with contextlib.suppress(Empty):
            self._events.get(timeout=_POLL_SECONDS)()
        for _ in range(self._events.qsize()):
            self._events.get()()

    def _take_proposals(self) -> bool:
        """Takes proposals while there are slots for them. False when the strategy is done."""
        while self._unfinished < (self._dispatcher.most_runs if self._worker.is_timed else self._jobs):
            cells = self._strategy.propose(self, list(self._pending.elements()))
            cells = cells[: self._allowance.room(len(cells), self._unfinished)]
            if not cells:
                break
            self._pending.update(cells)
            self._unfinished += len(cells)
            for cell in cells:
                self._plan(cell)
            self._drop_unrunnable(self._queues.values())
            self._dispatch()
        self._allowance.check(is_busy=self._unfinished > 0)
        return self._unfinished > 0

    def _plan(self, cell: Cell) -> None:
        """Queues the cell once it has a route. That may take index look-ups, which must hold up no host."""
        key = route_key(cell)
        if key in self._planning:
            self._planning[key].append(cell)
        elif self._router.is_planned(cell):
            self._enqueue(PendingRun(cell))
        else:
            self._planning[key] = [cell]
            self._when_done(self._planning_pool.submit(self._router.route, cell), partial(self._planned, key))

    def _planned(self, key: Cell, future: Future[Route]) -> None:
        route = future.result()
        for cell in self._planning.pop(key):
            self._enqueue(PendingRun(cell))
        if queue := self._queues.get(RunQueue(route, frozenset(), self._states).key):
            self._drop_unrunnable([queue])

    def _enqueue(self, run: PendingRun, *, first: bool = False) -> None:
        route = self._router.route(run.cell)
        if route.blocked:
            self._finish_without_run(
                Observation(run.cell, route.blocked.outcome, reason=route.blocked.reason)
            )
            return
        queue = RunQueue(route, frozenset(run.faulted_on), self._states, alone=run.cell in self._alone)
        waiting = self._queues.setdefault(queue.key, queue).waiting
        (waiting.appendleft if first else waiting.append)(run)

    def _drop_unrunnable(self, queues: Iterable[RunQueue]) -> None:
        """Finishes the runs of each queue that has no host left, with the reason."""
        for queue in [queue for queue in queues if not queue.hosts()]:
            del self._queues[queue.key]
            verdict, state = queue.why_no_host()
            environment = queue.environment(state)
            for run in queue.waiting:
                resolved = resolved_values(run.cell, environment) if environment else {}
                observation = observation_of(run.cell, verdict, state.host.name)
                self._finish_without_run(replace(observation, environment=environment, resolved=resolved))

    def _drop_overdue(self) -> None:
        """Finishes the runs whose GPUs other processes have held for too long."""
        for queue in list(self._queues.values()):
            if verdict := queue.why_stop_waiting(self._worker.timeout):
                del self._queues[queue.key]
                for run in queue.waiting:
                    self._finish_without_run(observation_of(run.cell, verdict))

    def _finish_without_run(self, observation: Observation) -> None:
        """Stores why a cell cannot run, once however many repeats were asked for."""
        if observation.cell not in self._recorded_without_run:
            self._recorded_without_run.add(observation.cell)
            self._store.record(Attempt(observation))
        self._finish(observation)

    def _finish(self, observation: Observation) -> None:
        """Gives the strategy the final result of one of its proposals."""
        self._unfinished -= 1
        self._pending[observation.cell] -= 1
        if not self._pending[observation.cell]:
            del self._pending[observation.cell]
        self._allowance.spend([observation])
        self._progress.result(observation)
        self._strategy.observe(observation)

    def _dispatch(self) -> None:
        used = set()
        for queue, state, gpus in self._dispatcher.runs(self._queues.values()):
            self._start_run(queue, state, gpus)
            used.add(queue)
        for queue in used:
            if not queue.waiting:
                del self._queues[queue.key]
        # A cell that is still being planned is a better use of an idle host than a second copy.
        for queue, state in self._dispatcher.builds(self._queues.values(), copies=not self._planning):
            self._start_build(queue, state)

    def _start_build(self, queue: RunQueue, state: HostState) -> None:
        recipe = queue.placement(state).recipe
        state.building.add(recipe.key)
        task, name = (
            (state, recipe.key),
            self._progress.name(route_key(queue.waiting[0].cell)) or "the environment",
        )
        self._progress.began(task, f"{name} on {state.host.name}", building=True)
        future = self._pool.submit(
            self._worker.build, state.host, recipe, partial(self._progress.reached, task)
        )
        self._when_done(future, partial(self._built, state, recipe))

    def _built(self, state: HostState, recipe: Recipe, future: Future[Environment | Verdict]) -> None:
        self._progress.ended((state, recipe.key))
        state.building.remove(recipe.key)
        try:
            built = future.result()
        except HostFault as fault:
            built = _fault_verdict(state, fault)
            self._reconnect(state, fault)
        if isinstance(built, Verdict) and built.host_fault:
            self._count_fault(state)
            self._build_faults[state.host, recipe.key] += 1
            if self._build_faults[state.host, recipe.key] < _TRIES_PER_HOST:
                return
        state.environments[recipe.key] = built
        self._drop_unrunnable(self._queues.values())

    def _start_run(self, queue: RunQueue, state: HostState, gpus: tuple[Gpu, ...]) -> None:
        run, environment = queue.take(state, gpus), queue.environment(state)
        assert environment is not None
        use = GpuUse.EXCLUSIVE
        if self._shares_gpus and gpus and not state.host.info.queues:
            use = GpuUse.ONLY_CELL if queue.alone or self._worker.needs_own_gpus else GpuUse.SHARED
        work = Assignment(run.cell, state.host, queue.placement(state), environment, gpus, use)
        state.take(gpus, alone=use is not GpuUse.SHARED)
        future = self._pool.submit(self._worker.run, work)
        self._when_done(future, partial(self._ran, run, work))
        self._progress.began(future, f"{self._progress.name(run.cell)} on {state.host.name}", building=False)

    def _ran(self, run: PendingRun, work: Assignment, future: Future[Result]) -> None:
        self._progress.ended(future)
        state = self._states[work.host]
        state.release(work.gpus, alone=work.use is not GpuUse.SHARED)
        try:
            result = future.result()
        except GpusBusy as busy:
            state.mark_busy(busy.users)
            self._notify_once(busy.notice(work.host.name))
            self._retry(run)
            self._drop_overdue()
            return
        except HostFault as fault:
            result = Result(observation_of(run.cell, _fault_verdict(state, fault), work.host.name), True)
            self._store.record(Attempt(result.observation))
            if isinstance(fault, Displaced) and run.displaced < _MOST_DISPLACEMENTS:
                self._retry(replace(run, displaced=run.displaced + 1))
                return
            self._reconnect(state, fault)
        state.mark_free(work.gpus)
        if result.spoiled_by_sharing and work.use is GpuUse.SHARED:
            self._alone.add(run.cell)
            self._notify_once(f"{self._progress.name(run.cell)}: {result.observation.reason}")
            self._retry(run)
            return
        if not result.host_fault:
            state.faults = 0
            self._finish(result.observation)
            return
        self._count_fault(state)
        faulted_on = (*run.faulted_on, work.host)
        if faulted_on.count(work.host) < _TRIES_PER_HOST:
            self._retry(replace(run, faulted_on=faulted_on))
        else:
            self._finish(result.observation)

    def _retry(self, run: PendingRun) -> None:
        self._enqueue(run, first=True)
        self._drop_unrunnable(self._queues.values())

    def _count_fault(self, state: HostState) -> None:
        state.faults += 1
        if state.is_quarantined and len(self._states) > 1:
            self._notify_once(
                f"host {state.host.name} keeps failing; it now gets only cells that no other can run"
            )

    def _reconnect(self, state: HostState, fault: HostFault) -> None:
        if state.is_up:
            state.reconnecting = True
            future = self._pool.submit(self._wait_for_host, state.host)
            self._when_done(future, partial(self._reconnected, state, fault))

    def _wait_for_host(self, host: ConnectedHost) -> bool:
        """Tries to reach the host again, and says whether it answered."""
        for pause in _RECONNECT_PAUSES:
            if self._cancel.wait(pause):
                break
            with contextlib.suppress(HostFault):
                host.backend.discover()
                return True
        return False

    def _reconnected(self, state: HostState, fault: HostFault, future: Future[bool]) -> None:
        state.reconnecting = False
        if not future.result():
            state.lost = f"host {state.host.name} was lost: {fault}"
            self._notify_once(state.lost)
            self._drop_unrunnable(self._queues.values())

    def _when_done(self, future: Future[T], then: Callable[[Future[T]], None]) -> None:
        """Has `then` called on the scheduler's thread once the future is done."""
        future.add_done_callback(lambda done: self._events.put(partial(then, done)))

    def _notify_once(self, text: str) -> None:
        if text not in self._notified:
            self._notified.add(text)
            self._progress.notice(text)


def _resources(route: Route) -> set[tuple[ConnectedHost, str]]:
    """The GPUs, or the CPU slots, that the route's runs compete for."""
    return {
        (host, gpu)
        for host, placement in route.placements.items()
        for gpu in [gpu.id for gpu in placement.gpus if placement.gpu_count] or ["cpu"]
    }


def _fault_verdict(state: HostState, fault: HostFault) -> Verdict:
    return Verdict(Outcome.ERROR, reason=f"host {state.host.name}: {fault}", host_fault=True)
