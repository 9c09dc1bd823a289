"""Which waiting run or build starts next, and on which host."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from runner.execute.lanes import Lane
from runner.execute.load import Load
from runner.execute.stations import Station
from runner.model import Gpu


class Dispatcher:
    """Its generators look at the loads afresh at each step: the caller starts one thing at a time."""

    def __init__(self, stations: Sequence[Station], jobs: int | None) -> None:
        self.loads = {station: Load.of(station, jobs) for station in stations if station.info.usable}
        self.jobs = jobs or max(sum(load.slots for load in self.loads.values()), 1)

    def runs(self, lanes: Collection[Lane]) -> Iterator[tuple[Lane, Load, tuple[Gpu, ...]]]:
        for lane in lanes:
            if not any(self._may_run(load, bool(load.station.info.gpus)) for load in self.loads.values()):
                return
            while lane.tickets and (room := self._room_for(lane)):
                yield lane, *room

    def builds(self, lanes: Collection[Lane]) -> Iterator[tuple[Lane, Load]]:
        for choose in (self._first_builder, self._idle_builder):
            for lane in lanes:
                if not any(map(self._may_build, self.loads.values())):
                    return
                if load := choose(lane):
                    yield lane, load

    def _room_for(self, lane: Lane) -> tuple[Load, tuple[Gpu, ...]] | None:
        for load in sorted(lane.hosts(), key=lambda load: load.runs / load.slots):
            placement = lane.placement(load)
            ready = lane.environment(load) and self._may_run(load, bool(placement.gpu_count))
            if ready and (gpus := load.free_cards(placement)) is not None:
                return load, gpus
        return None

    def _may_run(self, load: Load, on_gpu: bool) -> bool:
        runs = sum(each.runs for each in self.loads.values())
        has_slot = load.is_up and load.runs < load.slots and runs < self.jobs
        return has_slot and (on_gpu or self._may_build(load))

    def _may_build(self, load: Load) -> bool:
        work = sum(each.cpu_work for each in self.loads.values())
        return load.is_up and load.cpu_work < load.slots and work < self.jobs

    def _first_builder(self, lane: Lane) -> Load | None:
        """A host that has the environment from an earlier run; if nobody has it, the least busy."""
        hosts = lane.hosts()
        holders = _holders(lane) if len(hosts) > 1 else hosts
        able = (load for load in holders or hosts if self._may_build(load) and _lacks(load, lane))
        return min(able, key=lambda load: (load.runs + len(load.building)) / load.slots, default=None)

    def _idle_builder(self, lane: Lane) -> Load | None:
        """A host with nothing to do makes its own copy, if the hosts that have one cannot keep up."""
        idle = (load for load in lane.hosts() if not load.runs and not load.building and _lacks(load, lane))
        able = next(filter(self._may_build, idle), None)
        if able is None:
            return None
        room = sum(load.spare_capacity(lane.placement(load)) for load in _holders(lane))
        return able if len(lane.tickets) > room else None


def _holders(lane: Lane) -> list[Load]:
    return [load for load in lane.hosts() if load.holds(lane.placement(load).recipe)]


def _lacks(load: Load, lane: Lane) -> bool:
    key = lane.placement(load).recipe.key
    return key not in load.environments and key not in load.building
