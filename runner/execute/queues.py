"""Which waiting run or build starts next, and on which host.

Runs that are waiting, grouped by where they can go.

What each host is doing now, how healthy it has been, and what it has room for.
"""

from __future__ import annotations

import time
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from runner.errors import HostFault
from runner.execute.checks import false_label
from runner.execute.hosts import ConnectedHost, Route
from runner.execute.worker import Refusal
from runner.model import Cell, Environment, Gpu, Outcome, Placement, Recipe, Verdict

_STRIKES = 3
_CARD_RETRY_SECONDS = 1.0
_MOST_DEFAULT_JOBS = 8  # reproducers use many threads each, and a crowded host invents time-outs
_LOOK_AHEAD = 16


@dataclass(eq=False)
class HostState:
    station: ConnectedHost
    slots: int
    environments: dict[str, Environment | Refusal] = field(default_factory=dict)  # by recipe key
    building: set[str] = field(default_factory=set)
    cpu_runs: int = 0
    gpu_runs: int = 0
    strikes: int = 0  # faults since its last good run
    reconnecting: bool = False
    lost: str | None = None  # why
    _held: set[str] = field(default_factory=set)
    _busy_until: dict[str, float] = field(default_factory=dict)
    _cached: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def of(cls, station: ConnectedHost, jobs: int | None) -> HostState:
        info = station.info
        default = info.cpus if info.queues else max(min(info.cpus, _MOST_DEFAULT_JOBS), len(info.gpus))
        return cls(station, station.host.site.jobs or jobs or default)

    @property
    def runs(self) -> int:
        return self.cpu_runs + self.gpu_runs

    @property
    def cpu_work(self) -> int:
        """A GPU run is left out, so that the next environment is built while the card works."""
        return self.cpu_runs + len(self.building)

    @property
    def is_quarantined(self) -> bool:
        return self.strikes >= _STRIKES

    @property
    def is_up(self) -> bool:
        return not self.reconnecting and not self.lost

    def holds(self, recipe: Recipe) -> bool:
        """Whether the environment is here, or on its way."""
        key = recipe.key
        if key in self.building or key in self.environments:
            return not isinstance(self.environments.get(key), Refusal)
        if key not in self._cached:
            try:
                self._cached[key] = self.is_up and self.station.backend.has(recipe)
            except HostFault:
                self._cached[key] = False  # the first real work sent there will tell of it
        return self._cached[key]

    def capacity(self, placement: Placement) -> int:
        """How many such cells can run here at once."""
        if not placement.gpu_count or self.station.info.queues:
            return self.slots
        return min(self.slots, len(placement.gpus) // placement.gpu_count)

    def spare_capacity(self, placement: Placement) -> int:
        slots = self.slots - self.runs if self.is_up else 0
        if not placement.gpu_count or self.station.info.queues:
            return slots
        return min(slots, len(self._free(placement)) // placement.gpu_count)

    def free_cards(self, placement: Placement) -> tuple[Gpu, ...] | None:
        if self.station.info.queues:
            return placement.gpus[:1] * placement.gpu_count
        free = self._free(placement)
        return tuple(free[: placement.gpu_count]) if len(free) >= placement.gpu_count else None

    def _free(self, placement: Placement) -> list[Gpu]:
        now = time.monotonic()
        return [
            gpu
            for gpu in placement.gpus
            if gpu.id not in self._held and self._busy_until.get(gpu.id, 0) <= now
        ]

    def take(self, gpus: tuple[Gpu, ...]) -> None:
        self.gpu_runs += bool(gpus)
        self.cpu_runs += not gpus
        self._held.update(gpu.id for gpu in gpus)

    def give_back(self, gpus: tuple[Gpu, ...]) -> None:
        self.gpu_runs -= bool(gpus)
        self.cpu_runs -= not gpus
        self._held.difference_update(gpu.id for gpu in gpus)

    def wait_for(self, ids: Iterable[str]) -> None:
        self._busy_until.update(dict.fromkeys(ids, time.monotonic() + _CARD_RETRY_SECONDS))


@dataclass
class PendingRun:
    """One run that a strategy asked for."""

    cell: Cell
    faulted_on: tuple[ConnectedHost, ...] = ()
    displaced: int = 0


@dataclass(eq=False)
class RunQueue:
    route: Route
    avoid: frozenset[ConnectedHost]
    loads: Mapping[ConnectedHost, HostState]
    tickets: deque[PendingRun] = field(default_factory=deque)
    _label_problems: dict[ConnectedHost, str | None] = field(default_factory=dict)
    _had: defaultdict[object, Counter[object]] = field(default_factory=lambda: defaultdict(Counter))

    def placement(self, load: HostState) -> Placement:
        return self.route.placements[load.station]

    def environment(self, load: HostState) -> Environment | None:
        built = load.environments.get(self.placement(load).recipe.key)
        return built if isinstance(built, Environment) else None

    def take(self, load: HostState, gpus: tuple[Gpu, ...]) -> PendingRun:
        """The waiting run least like those that this host and card have had.

        Taken in order, runs would alternate between two hosts in step with an axis, which then gets the
        blame for what one host does.
        """
        placements = self.route.placements.values()
        if len(placements) == 1 and len({gpu.name for each in placements for gpu in each.gpus}) < 2:
            return self.tickets.popleft()
        had = self._had[load.station, gpus[0].name if gpus else None]
        near = islice(self.tickets, _LOOK_AHEAD)
        ticket = min(near, key=lambda each: (had[each.cell], sum(had[item] for item in each.cell.items())))
        self.tickets.remove(ticket)
        had.update([ticket.cell, *ticket.cell.items()])
        return ticket

    def hosts(self) -> list[HostState]:
        """The best class of hosts left: one that has faulted is used only when there is no other."""
        loads = [self.loads[station] for station in self.route.placements]
        refusals = [self._refusal(load) for load in loads]
        # Packages that cannot be installed are the cell's own doing: no other host is tried.
        if any(each and each.verdict.outcome is Outcome.UNBUILDABLE for each in refusals):
            loads = [load for load in loads if self.environment(load)]
        willing = [load for load in loads if not self._refusal(load)]
        ranks = [(load.is_quarantined, load.station in self.avoid) for load in willing]
        return [load for load, rank in zip(willing, ranks, strict=True) if rank == min(ranks)]

    def dead_end(self) -> tuple[Refusal, HostState]:
        """Why no host is left, in the words of the one that came closest."""
        order = (Outcome.UNBUILDABLE, Outcome.ERROR, Outcome.UNSUPPORTED, Outcome.NO_HOST)
        loads = (self.loads[station] for station in self.route.placements)
        refusals = [(refusal, load) for load in loads if (refusal := self._refusal(load))]
        return min(refusals, key=lambda pair: order.index(pair[0].verdict.outcome))

    def _refusal(self, load: HostState) -> Refusal | None:
        placement = self.placement(load)
        built = load.environments.get(placement.recipe.key)
        if isinstance(built, Refusal):
            return built
        if built and load.station not in self._label_problems:
            self._label_problems[load.station] = false_label(placement.labels, built)
        reason = self._label_problems.get(load.station) or load.lost
        return Refusal(Verdict(Outcome.ERROR, reason=reason)) if reason else None


class Dispatcher:
    """Its generators look at the loads afresh at each step: the caller starts one thing at a time."""

    def __init__(self, stations: Sequence[ConnectedHost], jobs: int | None) -> None:
        self.loads = {station: HostState.of(station, jobs) for station in stations if station.info.usable}
        self.jobs = jobs or max(sum(load.slots for load in self.loads.values()), 1)

    def runs(self, lanes: Collection[RunQueue]) -> Iterator[tuple[RunQueue, HostState, tuple[Gpu, ...]]]:
        for lane in lanes:
            if not any(self._may_run(load, bool(load.station.info.gpus)) for load in self.loads.values()):
                return
            while lane.tickets and (room := self._room_for(lane)):
                yield lane, *room

    def builds(self, lanes: Collection[RunQueue]) -> Iterator[tuple[RunQueue, HostState]]:
        for choose in (self._first_builder, self._idle_builder):
            for lane in lanes:
                if not any(map(self._may_build, self.loads.values())):
                    return
                if load := choose(lane):
                    yield lane, load

    def _room_for(self, lane: RunQueue) -> tuple[HostState, tuple[Gpu, ...]] | None:
        for load in sorted(lane.hosts(), key=lambda load: load.runs / load.slots):
            placement = lane.placement(load)
            ready = lane.environment(load) and self._may_run(load, bool(placement.gpu_count))
            if ready and (gpus := load.free_cards(placement)) is not None:
                return load, gpus
        return None

    def _may_run(self, load: HostState, on_gpu: bool) -> bool:
        runs = sum(each.runs for each in self.loads.values())
        has_slot = load.is_up and load.runs < load.slots and runs < self.jobs
        return has_slot and (on_gpu or self._may_build(load))

    def _may_build(self, load: HostState) -> bool:
        work = sum(each.cpu_work for each in self.loads.values())
        return load.is_up and load.cpu_work < load.slots and work < self.jobs

    def _first_builder(self, lane: RunQueue) -> HostState | None:
        """A host that has the environment from an earlier run; if nobody has it, the least busy."""
        hosts = lane.hosts()
        holders = _holders(lane) if len(hosts) > 1 else hosts
        able = (load for load in holders or hosts if self._may_build(load) and _lacks(load, lane))
        return min(able, key=lambda load: (load.runs + len(load.building)) / load.slots, default=None)

    def _idle_builder(self, lane: RunQueue) -> HostState | None:
        """A host with nothing to do makes its own copy, if the hosts that have one cannot keep up."""
        idle = (load for load in lane.hosts() if not load.runs and not load.building and _lacks(load, lane))
        able = next(filter(self._may_build, idle), None)
        if able is None:
            return None
        room = sum(load.spare_capacity(lane.placement(load)) for load in _holders(lane))
        return able if len(lane.tickets) > room else None


def _holders(lane: RunQueue) -> list[HostState]:
    return [load for load in lane.hosts() if load.holds(lane.placement(load).recipe)]


def _lacks(load: HostState, lane: RunQueue) -> bool:
    key = lane.placement(load).recipe.key
    return key not in load.environments and key not in load.building
