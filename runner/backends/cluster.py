"""What Slurm and Kubernetes share: watching many jobs with one query, and getting an image built."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Generator, Mapping
from typing import TYPE_CHECKING, Generic, TypeVar

from runner.errors import Cancelled, HostFault
from runner.model import Host, Sources

if TYPE_CHECKING:
    from runner.backends.docker import DockerBackend

State = TypeVar("State")

_CANCEL_CHECK_SECONDS = 0.1
# The pause between queries is this share of the time since a job last came or went, so a result is
# late by at most that share of its wait.
_PAUSE_SHARE = 0.1


class Poller(Generic[State]):
    """Asks about all watched jobs at once, at growing intervals, and only while some are watched.

    `query` maps job names to their states, leaving out jobs that the cluster does not know. Its
    `HostFault`s are ignored for `fault_timeout` seconds, since jobs outlive a controller's restart.
    """

    def __init__(
        self,
        query: Callable[[frozenset[str]], Mapping[str, State]],
        *,
        shortest: float = 0.5,
        longest: float = 15.0,
        fault_timeout: float = 120.0,
    ) -> None:
        self._query = query
        self._shortest, self._longest, self._fault_timeout = shortest, longest, fault_timeout
        self._changed = threading.Condition()
        self._watches: set[_Watch[State]] = set()
        self._last_change = 0.0
        self._polling = False

    def watch(self, name: str, cancel: threading.Event) -> Generator[State | None, None, None]:
        """Yield the job's state after each query, or None where the cluster does not know the job.

        No answer is older than the call, so a job that was just submitted is never taken for lost.
        Raises `Cancelled` or `HostFault`. Close the generator when done (`contextlib.closing`).
        """
        watch: _Watch[State] = _Watch(name)
        with self._changed:
            self._watches.add(watch)
            self._note_change()
            if not self._polling:
                self._polling = True
                threading.Thread(target=self._poll, name="cluster-poller", daemon=True).start()
        try:
            while True:
                yield watch.next_answer(cancel)
        finally:
            with self._changed:
                self._watches.discard(watch)
                self._note_change()

    def _note_change(self) -> None:
        self._last_change = time.monotonic()
        self._changed.notify()

    def _poll(self) -> None:
        failing_since: float | None = None
        while watches := self._await_next_query():
            try:
                states = self._query(frozenset(watch.name for watch in watches))
            except Exception as error:  # raised again in the watchers' threads, which would otherwise hang
                failing_since = failing_since or time.monotonic()
                if (
                    not isinstance(error, HostFault)
                    or time.monotonic() - failing_since >= self._fault_timeout
                ):
                    for watch in watches:
                        watch.fail(error)
            else:
                failing_since = None
                for watch in watches:
                    watch.answer(states.get(watch.name))

    def _await_next_query(self) -> list[_Watch[State]]:
        """Pause, then return the watches to serve. With none left, polling ends."""
        paused = time.monotonic()
        with self._changed:
            while self._watches:
                pause = min(max((paused - self._last_change) * _PAUSE_SHARE, self._shortest), self._longest)
                remaining = paused + pause - time.monotonic()
                if remaining <= 0:
                    return list(self._watches)
                self._changed.wait(remaining)
            self._polling = False
            return []


class _Watch(Generic[State]):
    """Hands the newest answer about one job to the thread that waits for it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._state: State | None = None
        self._error: Exception | None = None
        self._fresh = threading.Event()

    def answer(self, state: State | None) -> None:
        self._state = state
        self._fresh.set()

    def fail(self, error: Exception) -> None:
        self._error = error
        self._fresh.set()

    def next_answer(self, cancel: threading.Event) -> State | None:
        while not cancel.is_set():
            if self._fresh.wait(_CANCEL_CHECK_SECONDS):
                self._fresh.clear()
                if self._error:
                    raise self._error
                return self._state
        raise Cancelled


def open_builder(host: Host, sources: Sources, arch: str) -> DockerBackend | None:
    """The Docker engine that builds a cluster's images, ready for `build`, `push` and `save`.

    That is the host's `builder`, which must work, or else this machine's engine if one answers and
    makes images for `arch`. None means that there is none.
    """
    if host.builder == "none":
        return None
    from runner.backends.docker import DockerBackend

    builder = DockerBackend(Host(host.name, "docker", host.builder or "local", host.site), sources)
    try:
        _check_builder(builder, arch)
    except HostFault as fault:
        builder.close()
        if host.builder:
            raise HostFault(f"the builder {host.builder} cannot be used: {fault}") from fault
        return None
    return builder


def _check_builder(builder: DockerBackend, arch: str) -> None:
    info = builder.discover()
    if not info.usable:
        raise HostFault("; ".join(problem.what for problem in info.problems))
    if info.arch != arch:
        raise HostFault(f"it makes {info.arch} images, and the cluster runs {arch}")
