"""Locks on the runs that this invocation serves, by which `clean` tells them from abandoned ones."""

from __future__ import annotations

import contextlib
from threading import Lock

from filelock import FileLock, Timeout

from runner.paths import cache_folder


class Claims:
    def __init__(self, host: str) -> None:
        self._folder = cache_folder() / "kubernetes" / host
        self._held: dict[str, FileLock] = {}
        self._guard = Lock()

    def hold(self, run: str) -> None:
        with self._guard, contextlib.suppress(Timeout):
            if run not in self._held:
                lock = self._lock(run)
                lock.acquire()
                self._held[run] = lock

    def is_held(self, run: str) -> bool:
        with contextlib.suppress(Timeout), self._lock(run):
            return False
        return True

    def release(self) -> None:
        while self._held:
            self._held.popitem()[1].release()

    def _lock(self, run: str) -> FileLock:
        self._folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self._folder / f"{run}.lock", timeout=0, thread_local=False)
