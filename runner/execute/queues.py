"""Which waiting run or build starts next, and on which host."""

from __future__ import annotations

import time
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from urllib.parse import urlsplit

from runner.errors import HostFault
from runner.execute.checks import false_label
from runner.execute.gpu_locks import SHARE_ADVICE
from runner.execute.hosts import ConnectedHost, Route, rank
from runner.model import Cell, Environment, Gpu, Outcome, Placement, Recipe, Verdict

_FAULTS_TO_QUARANTINE = 3
_BUSY_GPU_SECONDS = 1.0
_SHORTEST_GPU_WAIT = 30.0
_MOST_DEFAULT_JOBS = 8  # reproducers use many threads each, and a crowded host causes false time-outs
_LOOK_AHEAD = 16


@dataclass(eq=False)
class HostState:
    """What a host is doing now, how healthy it has been, and how much more it can take."""

    host: ConnectedHost
    slots: int
    cpu_slots: int  # for builds and CPU runs, which gain nothing from shared GPUs
    runs_per_gpu: int = 1
    is_timed: bool = False  # a run here has the machine to itself
    environments: dict[str, Environment | Verdict] = field(default_factory=dict)  # by recipe key
    building: set[str] = field(default_factory=set)
    cpu_runs: int = 0
    gpu_runs: int = 0
    faults: int = 0  # since its last good run
    reconnecting: bool = False
    lost: str | None = None  # why
    _load: Counter[str] = field(default_factory=Counter)  # by GPU id; a run alone counts as a full GPU
    _others: dict[str, tuple[float, str]] = field(default_factory=dict)  # since when, and whose processes
    _busy_until: dict[str, float] = field(default_factory=dict)
    _cached: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def of(
        cls, host: ConnectedHost, jobs: int | None, runs_per_gpu: int = 1, timed: bool = False
    ) -> HostState:
        info = host.info
        default = info.cpus if info.queues else max(min(info.cpus, _MOST_DEFAULT_JOBS), len(info.gpus))
        given, runs_per_gpu = host.config.site.jobs or jobs, 1 if info.queues else runs_per_gpu
        shared = 0 if info.queues else len(info.gpus) * runs_per_gpu
        if timed and not info.queues:  # a cluster places its jobs itself
            return cls(host, 1, given or default, is_timed=True)
        return cls(host, given or max(default, shared), given or default, runs_per_gpu)

    @cached_property
    def machine(self) -> str:
        """Equal for two hosts on one machine, such as its Docker engine and `native: local`."""
        config = self.host.config
        is_local = config.address == "local" or config.address.startswith(("unix:", "npipe:"))
        return (
            "" if is_local and not self.host.info.queues else urlsplit(config.address).hostname or config.name
        )

    @property
    def runs(self) -> int:
        return self.cpu_runs + self.gpu_runs

    @property
    def cpu_work(self) -> int:
        """Builds and CPU runs. GPU runs are left out, so that the next build overlaps them."""
        return self.cpu_runs + len(self.building)

    @property
    def is_quarantined(self) -> bool:
        return self.faults >= _FAULTS_TO_QUARANTINE

    @property
    def is_up(self) -> bool:
        return not self.reconnecting and not self.lost

    def has_environment(self, recipe: Recipe) -> bool:
        """Whether the environment is here, or on its way."""
        key = recipe.key
        if key in self.building or key in self.environments:
            return not isinstance(self.environments.get(key), Verdict)
        if key not in self._cached:
            try:
                self._cached[key] = self.is_up and self.host.backend.has(recipe)
            except HostFault:
                self._cached[key] = False  # the first real work sent there will report it
        return self._cached[key]

    def capacity(self, placement: Placement) -> int:
        """How many such cells can run here at once."""
        if not placement.gpu_count or self.host.info.queues:
            return min(self.slots, self.cpu_slots)
        return min(self.slots, len(placement.gpus) * self.runs_per_gpu // placement.gpu_count)

    def spare_capacity(self, placement: Placement) -> int:
        slots = self.slots - self.runs if self.is_up else 0
        if not placement.gpu_count or self.host.info.queues:
            return min(slots, self.cpu_slots - self.runs)
        free = sum(self.runs_per_gpu - self._load[gpu.id] for gpu in self.by_load(placement))
        return min(slots, free // placement.gpu_count)

    def free_gpus(
        self, placement: Placement, *, alone: bool = False, reserved: Collection[Gpu] = ()
    ) -> tuple[Gpu, ...] | None:
        """The least loaded GPUs that can take one more run, if there are enough of them."""
        if self.host.info.queues:
            return placement.gpus[:1] * placement.gpu_count
        most = self.runs_per_gpu - self._weight(alone)
        free = [gpu for gpu in self.by_load(placement) if self._load[gpu.id] <= most and gpu not in reserved]
        return tuple(free[: placement.gpu_count]) if len(free) >= placement.gpu_count else None

    def by_load(self, placement: Placement) -> list[Gpu]:
        """The fitting GPUs, without those that somebody else was just found on."""
        now = time.monotonic()
        available = (gpu for gpu in placement.gpus if self._busy_until.get(gpu.id, 0) <= now)
        return sorted(available, key=lambda gpu: self._load[gpu.id])

    def take(self, gpus: tuple[Gpu, ...], *, alone: bool) -> None:
        self.gpu_runs += bool(gpus)
        self.cpu_runs += not gpus
        self._load.update({gpu.id: self._weight(alone) for gpu in gpus})

    def release(self, gpus: tuple[Gpu, ...], *, alone: bool) -> None:
        self.gpu_runs -= bool(gpus)
        self.cpu_runs -= not gpus
        self._load.subtract({gpu.id: self._weight(alone) for gpu in gpus})

    def _weight(self, alone: bool) -> int:
        return self.runs_per_gpu if alone else 1

    def mark_busy(self, users: Mapping[str, str | None]) -> None:
        now = time.monotonic()
        self._busy_until.update(dict.fromkeys(users, now + _BUSY_GPU_SECONDS))
        for gpu, processes in users.items():
            since, _ = self._others.pop(gpu, (now, ""))
            if processes:  # another invocation is waited for without limit, since its runs end
                self._others[gpu] = since, processes

    def mark_free(self, gpus: tuple[Gpu, ...]) -> None:
        for gpu in gpus:
            self._others.pop(gpu.id, None)

    def why_stop_waiting(self, placement: Placement, timeout: float) -> Verdict | None:
        """The verdict once other processes have held the GPUs for as long as one run may take."""
        deadline = time.monotonic() - max(timeout, _SHORTEST_GPU_WAIT)
        held = [self._others[gpu.id] for gpu in placement.gpus if gpu.id in self._others]
        overdue = [processes for since, processes in held if since <= deadline]
        if len(placement.gpus) - len(overdue) >= placement.gpu_count:
            return None
        reason = f"the GPU on {self.host.name} stayed in use by {overdue[0]}; {SHARE_ADVICE}"
        return Verdict(Outcome.NO_HOST, reason=reason)


@dataclass
class PendingRun:
    """One run that a strategy asked for."""

    cell: Cell
    faulted_on: tuple[ConnectedHost, ...] = ()
    displaced: int = 0


@dataclass(eq=False)
class RunQueue:
    """Waiting runs that share a route, and the same hosts to avoid."""

    route: Route
    avoid: frozenset[ConnectedHost]
    states: Mapping[ConnectedHost, HostState]
    alone: bool = False  # these runs share their GPUs with no other cell, even under --share-gpu
    waiting: deque[PendingRun] = field(default_factory=deque)
    _label_problems: dict[ConnectedHost, str | None] = field(default_factory=dict)
    _seen: defaultdict[object, Counter[object]] = field(default_factory=lambda: defaultdict(Counter))

    @property
    def key(self) -> Hashable:
        return self.route, self.avoid, self.alone

    def placement(self, state: HostState) -> Placement:
        return self.route.placements[state.host]

    def environment(self, state: HostState) -> Environment | None:
        built = state.environments.get(self.placement(state).recipe.key)
        return built if isinstance(built, Environment) else None

    def take(self, state: HostState, gpus: tuple[Gpu, ...]) -> PendingRun:
        """Removes and returns the waiting run least like those that this host and GPU have had.

        Taken in order, runs would alternate between two hosts in step with an axis, which then gets the
        blame for what one host does.
        """
        placements = self.route.placements.values()
        if len(placements) == 1 and len({gpu.name for each in placements for gpu in each.gpus}) < 2:
            return self.waiting.popleft()
        seen = self._seen[state.host, gpus[0].name if gpus else None]
        near = islice(self.waiting, _LOOK_AHEAD)
        run = min(near, key=lambda each: (seen[each.cell], sum(seen[item] for item in each.cell.items())))
        self.waiting.remove(run)
        seen.update([run.cell, *run.cell.items()])
        return run

    def hosts(self) -> list[HostState]:
        """The hosts that may take these runs. One that has faulted counts only if there is no other."""
        states = [self.states[host] for host in self.route.placements]
        reasons = [self._why_not(state) for state in states]
        # Packages that cannot be installed are the cell's own doing: no other host is tried.
        if any(each and each.outcome is Outcome.UNBUILDABLE for each in reasons):
            states = [state for state in states if self.environment(state)]
        able = [state for state in states if not self._why_not(state)]
        faults = {state: (state.is_quarantined, state.host in self.avoid) for state in able}
        return [state for state in able if faults[state] == min(faults.values())]

    def why_no_host(self) -> tuple[Verdict, HostState]:
        """The reason to report once `hosts` is empty, and the host that gave it."""
        states = (self.states[host] for host in self.route.placements)
        reasons = [(verdict, state) for state in states if (verdict := self._why_not(state))]
        return min(reasons, key=lambda pair: rank(pair[0].outcome))

    def why_stop_waiting(self, timeout: float) -> Verdict | None:
        """The reason to report if other processes have held the GPUs of every host for too long."""
        verdicts = [state.why_stop_waiting(self.placement(state), timeout) for state in self.hosts()]
        return verdicts[0] if verdicts and all(verdicts) else None

    def _why_not(self, state: HostState) -> Verdict | None:
        """Why the host cannot take these runs: a failed build, a false label or a lost connection."""
        placement = self.placement(state)
        built = state.environments.get(placement.recipe.key)
        if isinstance(built, Verdict):
            return built
        # An install that is under test comes with each run, and is checked there.
        if built and not placement.recipe.is_tested and state.host not in self._label_problems:
            self._label_problems[state.host] = false_label(placement.labels, built)
        reason = self._label_problems.get(state.host) or state.lost
        return Verdict(Outcome.ERROR, reason=reason) if reason else None


class Dispatcher:
    """Chooses what to start. Its generators read the hosts' states at each step: start each item at once."""

    def __init__(
        self, hosts: Sequence[ConnectedHost], jobs: int | None, runs_per_gpu: int, timed: bool
    ) -> None:
        self.states = {
            host: HostState.of(host, jobs, runs_per_gpu, timed) for host in hosts if host.info.usable
        }
        self.jobs = jobs or max(sum(max(each.slots, each.cpu_slots) for each in self.states.values()), 1)
        self.most_runs = min(self.jobs, max(sum(state.slots for state in self.states.values()), 1))

    def runs(self, queues: Collection[RunQueue]) -> Iterator[tuple[RunQueue, HostState, tuple[Gpu, ...]]]:
        reserved: set[Gpu] = set()
        for queue in sorted(queues, key=lambda queue: not queue.alone):
            if not any(self._may_run(state, bool(state.host.info.gpus)) for state in self.states.values()):
                return
            while queue.waiting and (free := self._free_slot(queue, reserved)):
                yield queue, *free
            if queue.alone and queue.waiting:
                reserved.update(_gpus_to_empty(queue))

    def builds(self, queues: Collection[RunQueue], *, copies: bool) -> Iterator[tuple[RunQueue, HostState]]:
        """The builds to start. With `copies`, idle hosts also build what another host has."""
        for choose in (self._first_builder, self._idle_builder) if copies else (self._first_builder,):
            for queue in queues:
                if not any(map(self._may_build, self.states.values())):
                    return
                if state := choose(queue):
                    yield queue, state

    def _free_slot(self, queue: RunQueue, reserved: set[Gpu]) -> tuple[HostState, tuple[Gpu, ...]] | None:
        for state in sorted(queue.hosts(), key=lambda state: state.runs / state.slots):
            placement = queue.placement(state)
            ready = queue.environment(state) and self._may_run(state, bool(placement.gpu_count))
            gpus = state.free_gpus(placement, alone=queue.alone, reserved=reserved) if ready else None
            if gpus is not None:
                return state, gpus
        return None

    def _may_run(self, state: HostState, on_gpu: bool) -> bool:
        runs = sum(each.runs for each in self.states.values())
        has_slot = state.is_up and state.runs < state.slots and runs < self.jobs
        is_disturbed = any(each.runs or each.building for each in self._timed_beside(state))
        return has_slot and not is_disturbed and (on_gpu or self._may_build(state))

    def _may_build(self, state: HostState) -> bool:
        work = sum(each.cpu_work for each in self.states.values())
        would_disturb = any(each.runs for each in self._timed_beside(state))
        return state.is_up and state.cpu_work < state.cpu_slots and work < self.jobs and not would_disturb

    def _timed_beside(self, state: HostState) -> list[HostState]:
        """The hosts with timed runs that are on this host's machine, itself included."""
        return [each for each in self.states.values() if each.is_timed and each.machine == state.machine]

    def _first_builder(self, queue: RunQueue) -> HostState | None:
        """A host that has the environment from an earlier run; if nobody has it, the least busy."""
        candidates = queue.hosts()
        holders = _hosts_with_environment(queue) if len(candidates) > 1 else candidates
        able = (state for state in holders or candidates if self._may_build(state) and _lacks(state, queue))
        return min(able, key=lambda state: (state.runs + len(state.building)) / state.slots, default=None)

    def _idle_builder(self, queue: RunQueue) -> HostState | None:
        """An idle host that should build its own copy, since the hosts that have one cannot keep up."""
        idle = (
            state for state in queue.hosts() if not state.runs and not state.building and _lacks(state, queue)
        )
        able = next(filter(self._may_build, idle), None)
        if able is None:
            return None
        free = sum(state.spare_capacity(queue.placement(state)) for state in _hosts_with_environment(queue))
        return able if len(queue.waiting) > free else None


def _gpus_to_empty(queue: RunQueue) -> list[Gpu]:
    """The GPUs that get no further runs, so that one that must be alone has its turn."""
    for state in filter(queue.environment, queue.hosts()):
        placement = queue.placement(state)
        return state.by_load(placement)[: placement.gpu_count]
    return []


def _hosts_with_environment(queue: RunQueue) -> list[HostState]:
    return [state for state in queue.hosts() if state.has_environment(queue.placement(state).recipe)]


def _lacks(state: HostState, queue: RunQueue) -> bool:
    key = queue.placement(state).recipe.key
    return key not in state.environments and key not in state.building
