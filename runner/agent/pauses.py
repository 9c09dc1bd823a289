"""Notices that this process stood still: after Ctrl-Z, or while the machine was paused or asleep."""

from __future__ import annotations

import time
from functools import lru_cache
from threading import Lock, Thread

from .errors import Displaced

_TICK = 0.25
_SHORTEST_PAUSE = 1.5  # a busy machine makes shorter gaps
_HARMLESS_SHARE = 0.05  # of a run's time


class _Clock:
    def __init__(self) -> None:
        self._lock = Lock()
        self._last = time.monotonic(), time.time()
        self._paused = 0.0
        Thread(target=self._tick, name="pauses", daemon=True).start()

    def paused(self) -> float:
        """The seconds that this process has stood still so far."""
        with self._lock:
            now = time.monotonic(), time.time()  # the first does not count a laptop's sleep
            gap = max(now[0] - self._last[0], now[1] - self._last[1])
            self._last = now
            self._paused += gap if gap > _SHORTEST_PAUSE else 0
            return self._paused

    def _tick(self) -> None:
        while True:
            time.sleep(_TICK)
            self.paused()


@lru_cache(maxsize=None)
def _clock() -> _Clock:
    return _Clock()


class Pauses:
    """The pauses since it was made."""

    def __init__(self) -> None:
        self._clock = _clock()
        self._before = self._clock.paused()

    def check(self, seconds: float, stopped: float = 0.0) -> None:
        """Raise if a pause may be why a run of that length failed. `stopped` is the command's own pause."""
        paused = max(self._clock.paused() - self._before, stopped)
        if paused > max(_SHORTEST_PAUSE, seconds * _HARMLESS_SHARE):
            raise Displaced(f"the run or its machine was paused for {paused:.0f} s")
