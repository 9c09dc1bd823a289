"""What each host is doing now, how healthy it has been, and what it has room for."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from runner.errors import HostFault
from runner.execute.stations import Station
from runner.execute.worker import Refusal
from runner.model import Environment, Gpu, Placement, Recipe

_STRIKES = 3
_CARD_RETRY_SECONDS = 1.0
_MOST_DEFAULT_JOBS = 8  # reproducers use many threads each, and a crowded host invents time-outs


@dataclass(eq=False)
class Load:
    station: Station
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
    def of(cls, station: Station, jobs: int | None) -> Load:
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
    def is_benched(self) -> bool:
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
