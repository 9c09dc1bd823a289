"""Keeps every host busy with the runs that a strategy asks for.

All decisions are made on the calling thread. Builds and runs happen on others, and come back as events.
"""

from __future__ import annotations

import contextlib
import os
import queue
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from runner.axes.kinds import is_run_time
from runner.errors import Displaced, HostFault
from runner.execute.checks import resolved_values
from runner.execute.gpu_locks import GpusBusy
from runner.execute.hosts import ConnectedHost, Route, Router
from runner.execute.progress import Progress
from runner.execute.queues import Dispatcher, HostState, PendingRun, RunQueue
from runner.execute.worker import Assignment, Refusal, Result, Worker, observation_of
from runner.model import Cell, Environment, Gpu, Observation, Outcome, Recipe, Verdict
from runner.search.strategy import Strategy
from runner.store.folder import Store
from runner.store.records import Attempt

T = TypeVar("T")

_CORES = os.cpu_count() or 1
_TRIES_PER_HOST = 2
_MOST_DISPLACEMENTS = 5
_RECONNECT_PAUSES = (0.5, 1, 2, 4, 4, 4, 4)  # long enough for an engine to restart
_BUILD_COST = {"torch": 30.0, "other": 5.0}  # in runs


class Scheduler:
    def __init__(
        self,
        stations: Sequence[ConnectedHost],
        router: Router,
        worker: Worker,
        store: Store,
        progress: Progress,
        cancel: threading.Event,
        jobs: int | None,
    ) -> None:
        self._router, self._worker, self._store = router, worker, store
        self._progress, self._cancel = progress, cancel
        self._dispatcher = Dispatcher(stations, jobs)
        self._loads, self._jobs = self._dispatcher.loads, self._dispatcher.jobs
        self._lanes: dict[tuple[Route, frozenset[ConnectedHost]], RunQueue] = {}
        self._pending: Counter[Cell] = Counter()
        self._unanswered = 0
        self._settled: set[Cell] = set()
        self._build_faults: Counter[tuple[ConnectedHost, str]] = Counter()
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._told: set[str] = set()

    def run(self, strategy: Strategy, spare_work: Callable[[], object] | None = None) -> None:
        """However it ends, every build and run has stopped and cleaned up by then.

        `spare_work` starts once there are too few runs left to fill this machine's cores, if ever.
        """
        self._strategy = strategy
        with ThreadPoolExecutor(2 * self._jobs + len(self._loads)) as self._pool:
            try:
                while self._ask():
                    self._dispatch()
                    if spare_work and self._unanswered < _CORES:
                        self._pool.submit(spare_work)
                        spare_work = None
                    # The time limit is for cards that others are using: nothing tells when they are free.
                    with contextlib.suppress(queue.Empty):
                        self._events.get(timeout=0.5)()
            finally:
                self._cancel.set()

    def cost(self, cell: Cell) -> float | None:
        lane = RunQueue(self._router.route(cell), frozenset(), self._loads)
        recipes = {load: lane.placement(load).recipe for load in lane.hosts()}
        if not recipes:
            return None
        # Not `holds`: asking each engine about every candidate would cost more than it saves.
        if any(each.key in load.environments or each.key in load.building for load, each in recipes.items()):
            return 1.0
        heavy = any(step.name == "torch" for recipe in recipes.values() for step in recipe.steps)
        return _BUILD_COST["torch" if heavy else "other"]

    def can_start(self, cell: Cell) -> bool:
        lane = RunQueue(self._router.route(cell), frozenset(), self._loads)
        wanted = _resources(lane.route)
        rivals = sum(
            runs for other, runs in self._pending.items() if wanted & _resources(self._router.route(other))
        )
        return rivals < sum(load.capacity(lane.placement(load)) for load in lane.hosts()) or not rivals

    def _ask(self) -> bool:
        """Takes proposals while there is room for them. False when the strategy is done."""
        while self._unanswered < self._jobs:
            cells = self._strategy.propose(self, list(self._pending.elements()))
            if not cells:
                break
            self._pending.update(cells)
            self._unanswered += len(cells)
            for cell in cells:
                self._enqueue(PendingRun(cell))
            self._close_dead_ends()
            self._dispatch()
        return self._unanswered > 0

    def _enqueue(self, ticket: PendingRun, *, first: bool = False) -> None:
        route = self._router.route(ticket.cell)
        if route.blocked:
            self._settle(
                observation_of(ticket.cell, Verdict(route.blocked.outcome, reason=route.blocked.reason))
            )
            return
        key = (route, frozenset(ticket.faulted_on))
        if key not in self._lanes:
            self._lanes[key] = RunQueue(*key, self._loads)
        tickets = self._lanes[key].tickets
        (tickets.appendleft if first else tickets.append)(ticket)

    def _close_dead_ends(self) -> None:
        for key, lane in list(self._lanes.items()):
            if not lane.hosts():
                del self._lanes[key]
                refusal, load = lane.dead_end()
                environment = lane.environment(load)
                for cell in (ticket.cell for ticket in lane.tickets):
                    resolved = resolved_values(cell, environment) if environment else {}
                    observation = observation_of(cell, refusal.verdict, load.station.name)
                    self._settle(
                        replace(observation, log=refusal.log, environment=environment, resolved=resolved)
                    )

    def _settle(self, observation: Observation) -> None:
        """An outcome without a run. One record tells it, however many repeats were asked for."""
        if observation.cell not in self._settled:
            self._settled.add(observation.cell)
            self._store.record(Attempt(observation))
        self._answer(observation)

    def _answer(self, observation: Observation) -> None:
        self._unanswered -= 1
        self._pending[observation.cell] -= 1
        if not self._pending[observation.cell]:
            del self._pending[observation.cell]
        self._progress.result(observation)
        self._strategy.observe(observation)

    def _dispatch(self) -> None:
        used = set()
        for lane, load, gpus in self._dispatcher.runs(self._lanes.values()):
            self._start_run(lane, load, gpus)
            used.add(lane)
        for lane in used:
            if not lane.tickets:
                del self._lanes[lane.route, lane.avoid]
        for lane, load in self._dispatcher.builds(self._lanes.values()):
            self._start_build(lane, load)

    def _start_build(self, lane: RunQueue, load: HostState) -> None:
        recipe = lane.placement(load).recipe
        load.building.add(recipe.key)
        values = Cell(item for item in lane.tickets[0].cell.items() if not is_run_time(item[0]))
        future = self._submit(
            partial(self._worker.build, load.station, recipe), partial(self._built, load, recipe)
        )
        self._progress.began(
            future, f"{values.describe() or 'the environment'} on {load.station.name}", building=True
        )

    def _built(self, load: HostState, recipe: Recipe, future: Future[Environment | Refusal]) -> None:
        load.building.remove(recipe.key)
        try:
            built = future.result()
        except HostFault as fault:
            built = Refusal(_fault_verdict(load, fault))
            self._reconnect(load, fault)
        if isinstance(built, Refusal) and built.verdict.host_fault:
            self._strike(load)
            self._build_faults[load.station, recipe.key] += 1
            if self._build_faults[load.station, recipe.key] < _TRIES_PER_HOST:
                return
        load.environments[recipe.key] = built
        self._close_dead_ends()

    def _start_run(self, lane: RunQueue, load: HostState, gpus: tuple[Gpu, ...]) -> None:
        ticket, environment = lane.take(load, gpus), lane.environment(load)
        assert environment is not None
        work = Assignment(ticket.cell, load.station, lane.placement(load), environment, gpus)
        load.take(gpus)
        future = self._submit(partial(self._worker.run, work), partial(self._ran, ticket, work))
        self._progress.began(future, f"{ticket.cell.describe()} on {load.station.name}", building=False)

    def _ran(self, ticket: PendingRun, work: Assignment, future: Future[Result]) -> None:
        load = self._loads[work.station]
        load.give_back(work.gpus)
        try:
            result = future.result()
        except GpusBusy as busy:
            load.wait_for(busy.ids)
            self._tell(f"waiting for a GPU on {work.station.name} that something else is using")
            self._retry(ticket)
            return
        except HostFault as fault:
            result = Result(observation_of(ticket.cell, _fault_verdict(load, fault), work.station.name), True)
            self._store.record(Attempt(result.observation))
            if isinstance(fault, Displaced) and ticket.displaced < _MOST_DISPLACEMENTS:
                self._retry(replace(ticket, displaced=ticket.displaced + 1))
                return
            self._reconnect(load, fault)
        if not result.host_fault:
            load.strikes = 0
            self._answer(result.observation)
            return
        self._strike(load)
        faulted_on = (*ticket.faulted_on, work.station)
        if faulted_on.count(work.station) < _TRIES_PER_HOST:
            self._retry(replace(ticket, faulted_on=faulted_on))
        else:
            self._answer(result.observation)

    def _retry(self, ticket: PendingRun) -> None:
        self._enqueue(ticket, first=True)
        self._close_dead_ends()

    def _strike(self, load: HostState) -> None:
        load.strikes += 1
        if load.is_quarantined and len(self._loads) > 1:
            self._tell(
                f"host {load.station.name} keeps failing; it now gets only cells that no other can run"
            )

    def _reconnect(self, load: HostState, fault: HostFault) -> None:
        if load.is_up:
            load.reconnecting = True
            self._submit(partial(self._answers, load.station), partial(self._reconnected, load, fault))

    def _answers(self, station: ConnectedHost) -> bool:
        for pause in _RECONNECT_PAUSES:
            if self._cancel.wait(pause):
                break
            with contextlib.suppress(HostFault):
                station.backend.discover()
                return True
        return False

    def _reconnected(self, load: HostState, fault: HostFault, future: Future[bool]) -> None:
        load.reconnecting = False
        if not future.result():
            load.lost = f"host {load.station.name} was lost: {fault}"
            self._tell(load.lost)
            self._close_dead_ends()

    def _submit(self, task: Callable[[], T], then: Callable[[Future[T]], None]) -> Future[T]:
        def handle(future: Future[Any]) -> None:
            self._progress.ended(future)
            then(future)

        future = self._pool.submit(task)
        future.add_done_callback(lambda done: self._events.put(partial(handle, done)))
        return future

    def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._progress.notice(text)


def _resources(route: Route) -> set[tuple[ConnectedHost, str]]:
    return {
        (station, card)
        for station, placement in route.placements.items()
        for card in [gpu.id for gpu in placement.gpus if placement.gpu_count] or ["cpu"]
    }


def _fault_verdict(load: HostState, fault: HostFault) -> Verdict:
    return Verdict(Outcome.ERROR, reason=f"host {load.station.name}: {fault}", host_fault=True)
