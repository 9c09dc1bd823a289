"""A process and everything it starts, on Windows: a job object, which also ends them if the agent dies."""

from __future__ import annotations

import ctypes
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress
from ctypes import wintypes
from pathlib import Path

from .console import ConsoleText

assert sys.platform == "win32"

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenJobObjectW.restype = wintypes.HANDLE
_kernel.OpenProcess.restype = wintypes.HANDLE

_CREATE_SUSPENDED = 0x4
_PROCESS_ALL_ACCESS = 0x1FFFFF
_JOB_OBJECT_TERMINATE = 0x8
_BASIC_ACCOUNTING, _EXTENDED_LIMITS = 1, 9
_DIE_ON_UNHANDLED_EXCEPTION, _KILL_ON_JOB_CLOSE = 0x400, 0x2000  # the first: no crash dialog to wait on
_KILLED = 137


class _Limits(ctypes.Structure):
    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class _Accounting(ctypes.Structure):
    _fields_ = (
        ("times", ctypes.c_int64 * 4),
        ("page_faults", wintypes.DWORD),
        ("total", wintypes.DWORD),
        ("active", wintypes.DWORD),
        ("terminated", wintypes.DWORD),
    )


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def _job_name(mark: int) -> str:
    return f"repromatrix-{mark}"


class Tree:
    def __init__(self, argv: list[str], folder: Path, variables: dict[str, str], mark: int) -> None:
        self._job = wintypes.HANDLE(_checked(_kernel.CreateJobObjectW(None, _job_name(mark))))
        self._chunks: queue.Queue[bytes] = queue.Queue(maxsize=64)
        self._closed = False
        try:
            self._start(argv, folder, variables)
        except BaseException:
            self.close()
            raise
        threading.Thread(target=self._pump, daemon=True).start()

    def _start(self, argv: list[str], folder: Path, variables: dict[str, str]) -> None:
        limits = _Limits(flags=_DIE_ON_UNHANDLED_EXCEPTION | _KILL_ON_JOB_CLOSE)
        _checked(
            _kernel.SetInformationJobObject(
                self._job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits)
            )
        )
        # Suspended, so that it can start nothing before it is in the job. With a hidden console of its
        # own, so that neither the user's Ctrl-C reaches it nor its code page the user's console.
        self.process = subprocess.Popen(
            argv,
            bufsize=0,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            creationflags=_CREATE_SUSPENDED | subprocess.CREATE_NO_WINDOW,
        )
        handle = wintypes.HANDLE(_kernel.OpenProcess(_PROCESS_ALL_ACCESS, False, self.process.pid))
        try:
            _checked(_kernel.AssignProcessToJobObject(self._job, handle))
            _checked(ctypes.WinDLL("ntdll").NtResumeProcess(handle) == 0)
        except OSError:
            self.process.kill()
            raise
        finally:
            _kernel.CloseHandle(handle)

    def _pump(self) -> None:
        text = ConsoleText(f"cp{_kernel.GetOEMCP()}")
        with self.process.stdout as pipe:
            for chunk in iter(lambda: pipe.read(1 << 16), b""):
                self._put(text.convert(chunk))
        self._put(text.convert(b"", final=True))
        self._put(b"", end=True)

    def _put(self, chunk: bytes, end: bool = False) -> None:
        while (chunk or end) and not self._closed:
            with suppress(queue.Full):
                self._chunks.put(chunk, timeout=0.1)
                return

    def read(self, seconds: float) -> bytes | None:
        """The next output: empty at its end, None when there was none in time."""
        try:
            return self._chunks.get(timeout=seconds)
        except queue.Empty:
            return None

    def kill(self) -> None:
        _kernel.TerminateJobObject(self._job, _KILLED)
        # A folder cannot be removed until the last process in it has gone.
        deadline = time.monotonic() + 10
        while self._active() and time.monotonic() < deadline:
            time.sleep(0.01)

    terminate = abort = kill  # Windows has no gentle way that every program obeys

    def _active(self) -> int:
        accounting = _Accounting()
        _kernel.QueryInformationJobObject(
            self._job, _BASIC_ACCOUNTING, ctypes.byref(accounting), ctypes.sizeof(accounting), None
        )
        return accounting.active

    def is_stopped(self) -> bool:
        return False  # Windows has no signal that stops a process

    def close(self) -> None:
        self._closed = True
        _kernel.CloseHandle(self._job)


def end_marked(mark: int) -> None:
    """End a tree that another process started."""
    job = wintypes.HANDLE(_kernel.OpenJobObjectW(_JOB_OBJECT_TERMINATE, False, _job_name(mark)))
    if job:
        _kernel.TerminateJobObject(job, _KILLED)
        _kernel.CloseHandle(job)
