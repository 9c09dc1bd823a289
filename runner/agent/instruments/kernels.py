"""Records the name and time of each GPU kernel; without a GPU, of the operators that do the work."""

import atexit
import contextlib
import ctypes
import os
import threading
import time
from collections import defaultdict
from typing import Any

_SECONDS = 5  # the profiler keeps every event, so it is emptied this often


class _Profiler:
    def __init__(self, torch: Any, journal: Any, on_gpu: bool) -> None:
        self._torch, self._journal, self._on_gpu = torch, journal, on_gpu
        self._pid = os.getpid()
        self._running: Any = None
        self._emptied = threading.Event()
        self._callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(self._empty)

    def start(self) -> None:
        kinds = self._torch.profiler.ProfilerActivity
        self._running = self._torch.profiler.profile(activities=[kinds.CUDA if self._on_gpu else kinds.CPU])
        self._running.start()

    def stop(self) -> None:
        profile, self._running = self._running, None
        if profile is None or self._pid != os.getpid():
            return
        try:
            profile.stop()
            self._journal.write({"kernels": self._totals(profile.profiler.kineto_results.events())})
        except Exception as error:
            self._journal.write({"problem": f"torch's profiler stopped with {error!r}"})

    def empty_regularly(self) -> None:
        """Has the main thread do it, since the profiler belongs to the thread that started it."""
        while self._running:
            time.sleep(_SECONDS)
            self._emptied.clear()
            ctypes.pythonapi.Py_AddPendingCall(self._callback, None)
            self._emptied.wait()

    def _empty(self, _: object) -> int:
        cuda = self._torch.cuda
        with contextlib.suppress(Exception):
            if self._running and not (cuda.is_initialized() and cuda.is_current_stream_capturing()):
                self.stop()
                self.start()
        self._emptied.set()
        return 0

    def _totals(self, events: Any) -> "dict[str, float]":
        """Each name's seconds, without those of the operators that it called."""
        spans = sorted(
            (0 if self._on_gpu else each.start_thread_id(), *_span(each), each.name())
            for each in events
            if str(each.device_type()).endswith("CUDA" if self._on_gpu else "CPU")
        )
        totals: defaultdict[str, float] = defaultdict(float)
        callers: list[tuple[object, int, str]] = []
        for thread, start, negative_length, name in spans:
            while callers and (self._on_gpu or callers[-1][0] != thread or callers[-1][1] <= start):
                callers.pop()
            totals[name] -= negative_length / 1e9
            if callers:
                totals[callers[-1][2]] += negative_length / 1e9
            callers.append((thread, start - negative_length, name))
        return {_demangled(name): seconds for name, seconds in totals.items()}


def _span(event: Any) -> "tuple[int, int]":
    """The start, and the negated length, so that a caller sorts before what it calls."""
    if hasattr(event, "start_ns"):
        return event.start_ns(), -event.duration_ns()
    return event.start_us() * 1000, -event.duration_us() * 1000


def _demangled(name: str) -> str:
    if name.startswith("_Z"):
        with contextlib.suppress(OSError):
            demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
            demangle.restype = ctypes.c_char_p
            return str((demangle(name.encode(), None, None, None) or name.encode()).decode())
    return name


def start(torch: Any, journal: Any, order: "dict[str, Any]") -> None:
    profiler = _Profiler(torch, journal, order["on_gpu"])
    profiler.start()
    atexit.register(profiler.stop)
    threading.Thread(target=profiler.empty_regularly, daemon=True).start()
