"""The hosts of one invocation: connecting to them, and finding those that can run a cell."""

import contextlib
import sysconfig
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from runner.axes.kinds import is_run_time
from runner.backends import open_backend
from runner.backends.base import Backend
from runner.errors import HostFault
from runner.index.sources import site_sources
from runner.model import (
    COMMIT,
    Blocked,
    Cell,
    Fleet,
    Host,
    HostInfo,
    Matrix,
    Observation,
    Outcome,
    Placement,
    Problem,
    Sources,
)
from runner.plan.commits import built_clean
from runner.plan.planner import Planner, ResolvedVersions, decides_recipe
from runner.plan.request import needs_gpu

_FIXES = {
    "docker": "start the engine or mend its address in the hosts file; `--backend native` needs no engine",
    "native": "check that ssh logs in there without asking anything, and that Python is installed",
    "slurm": "check that `sinfo` works on the login node",
    "kubernetes": "check that `kubectl get nodes` works with this context",
}


@dataclass(frozen=True, eq=False)
class ConnectedHost:
    """A host with its back end open."""

    config: Host  # as the hosts file gives it
    backend: Backend
    info: HostInfo
    sources: Sources

    @property
    def name(self) -> str:
        return self.config.name


@dataclass(frozen=True, eq=False)
class Route:
    """Where cells can run that differ only in run-time axes, or why they cannot."""

    placements: Mapping[ConnectedHost, Placement] = field(default_factory=dict)
    blocked: Blocked | None = None


@contextlib.contextmanager
def open_hosts(
    fleet: Fleet, backend: str | None, allow_native: Callable[[], None]
) -> Iterator[list[ConnectedHost]]:
    """Connects to the fleet's hosts of that kind, or else to this machine.

    `allow_native` is called before falling back to this machine without containers. It may raise.
    """
    chosen = [config for config in fleet.hosts if backend in (None, config.kind)]
    hosts = _open(chosen) if chosen else [_this_machine(fleet, backend, allow_native)]
    try:
        yield hosts
    finally:
        for host in hosts:
            host.backend.close()


@contextlib.contextmanager
def open_hosts_to_clean(fleet: Fleet, backend: str | None) -> Iterator[list[ConnectedHost]]:
    """Connects to the fleet and to this machine, which `--backend native` uses under any hosts file."""
    with open_hosts(fleet, backend, allow_native=lambda: None) as hosts:
        if backend or any((each.config.kind, each.config.address) == ("native", "local") for each in hosts):
            yield hosts
            return
        with open_hosts(Fleet(site=fleet.site), "native", allow_native=lambda: None) as here:
            yield hosts + here


def _this_machine(fleet: Fleet, backend: str | None, allow_native: Callable[[], None]) -> ConnectedHost:
    if backend != "native":
        (host,) = _open([Host("local", "docker", "local", fleet.site)])
        if host.info.usable or backend == "docker":
            return host
        host.backend.close()
        allow_native()
    return _open([Host("local", "native", "local", fleet.site)])[0]


def _open(configs: Sequence[Host]) -> list[ConnectedHost]:
    sysconfig.get_config_vars()  # finding uv needs these, and before Python 3.12 threads race to load them
    sources = [site_sources(config.site) for config in configs]
    backends = list(map(open_backend, configs, sources))
    with ThreadPoolExecutor(len(configs)) as pool:
        return list(pool.map(_discover, configs, backends, sources))


def _discover(config: Host, backend: Backend, sources: Sources) -> ConnectedHost:
    try:
        info = backend.discover()
    except HostFault as fault:
        problem = Problem(str(fault), _FIXES[config.kind])
        info = HostInfo(config.name, config.kind, config.kind != "native", problems=(problem,), usable=False)
    return ConnectedHost(config, backend, info, sources)


class Router:
    """Plans cells on all hosts, and remembers their routes. Safe to call from several threads."""

    def __init__(
        self,
        matrix: Matrix,
        planner: Planner,
        hosts: Sequence[ConnectedHost],
        earlier: Iterable[Observation] = (),
    ) -> None:
        self._matrix, self._planner, self._hosts = matrix, planner, hosts
        self._versions = ResolvedVersions(earlier)
        self._routes: dict[frozenset[tuple[str, str]], Route] = {}
        self._clean: set[str] = set()
        self._same_recipe = {axis for axis in matrix.axes if not decides_recipe(matrix, axis)}

    def build_clean(self, commits: Collection[str]) -> None:
        """From now on, the cells of these commits get environments that owe nothing to another commit."""
        self._clean.update(commits)
        self._routes = {key: route for key, route in self._routes.items() if dict(key)[COMMIT] not in commits}

    def is_planned(self, cell: Cell) -> bool:
        return self._key(cell) in self._routes

    def route(self, cell: Cell) -> Route:
        """Finds the hosts for a cell. The first call for a `route_key` may wait for a package index."""
        key = self._key(cell)
        return self._routes.get(key) or self._routes.setdefault(key, self._find(self._versions.pinned(cell)))

    def _key(self, cell: Cell) -> frozenset[tuple[str, str]]:
        return frozenset([item for item in cell.items() if item[0] not in self._same_recipe])

    def _find(self, cell: Cell) -> Route:
        if blocked := self._planner.check(cell):
            return Route(blocked=blocked)
        placements, reasons = {}, []
        for host in self._hosts:
            if not host.info.usable:
                reasons += _host_errors(host, cell)
                continue
            placed = self._planner.place(cell, host.info, host.config.site)
            if isinstance(placed, Placement):
                placements[host] = built_clean(placed) if cell.get(COMMIT) in self._clean else placed
                continue
            # With a broken driver the host shows no GPUs, which is not the same as having none.
            if not host.info.gpus and needs_gpu(self._matrix, cell):
                reasons += _host_errors(host, cell)
            reasons.append(placed)
        # A script that was written for bash is not sent to PowerShell unless it must be.
        posix = {each: placed for each, placed in placements.items() if each.info.platform != "windows"}
        if placements:
            return Route(posix or placements)
        unknown = Blocked(Outcome.NO_HOST, f"no host is named {cell.get('host')}")
        return Route(blocked=min(reasons, key=lambda each: rank(each.outcome), default=unknown))


def rank(outcome: Outcome) -> int:
    """Orders the hosts' reasons for not running a cell. The lowest is reported."""
    # What is wrong with the cell comes before a broken host, and that before one that does not fit.
    return (Outcome.UNBUILDABLE, Outcome.UNSUPPORTED, Outcome.ERROR, Outcome.NO_HOST).index(outcome)


def route_key(cell: Cell) -> Cell:
    """The values that decide where a cell runs, and in which environment."""
    return Cell(item for item in cell.items() if not is_run_time(item[0]))


def _host_errors(host: ConnectedHost, cell: Cell) -> list[Blocked]:
    if cell.get("host", host.name) != host.name:
        return []
    return [Blocked(Outcome.ERROR, f"host {host.name}: {each.what}") for each in host.info.problems[:1]]
