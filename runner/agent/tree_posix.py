"""A process and everything it starts, on Linux and macOS.

A daemon leaves its session, and may clear or overwrite its variables. So on Linux a script also carries
its mark as the limit on file locks: every descendant inherits that, and the kernel stopped using it in 2.4.
"""

from __future__ import annotations

import os
import re
import resource
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Callable, Iterable

MARK_VARIABLE = "REPROMATRIX_MARK"
_RLIMIT_LOCKS = 10
_FEW = 200
_LINUX = sys.platform == "linux"


def marked_script(script: str, mark: int) -> str:
    # On the script's own first line, so that line numbers in its errors stay true.
    return f"ulimit -x {mark} 2>/dev/null || :; {script}" if _LINUX else script


class Tree:
    def __init__(self, argv: list[str], folder: Path, variables: dict[str, str], mark: int) -> None:
        self._mark = mark
        self._started = time.monotonic()
        self._output, child_output = os.pipe()
        try:
            self.process = subprocess.Popen(
                argv,
                cwd=folder,
                env={**variables, MARK_VARIABLE: str(mark)},
                stdin=subprocess.DEVNULL,
                stdout=child_output,
                stderr=child_output,
                start_new_session=True,
            )
        except BaseException:
            os.close(self._output)
            raise
        finally:
            os.close(child_output)
        self._poll = select.poll()
        self._poll.register(self._output, select.POLLIN)

    def read(self, seconds: float) -> bytes | None:
        """The next output: empty at its end, None when there was none in time."""
        return os.read(self._output, 1 << 16) if self._poll.poll(seconds * 1000) else None

    def terminate(self) -> None:
        _send(signal.SIGTERM, self._members())

    def abort(self) -> None:
        """Send SIGABRT, on which Python's fault handler shows where the hang is."""
        members = self._members()
        for pid in members if _LINUX else ():
            with suppress(OSError):
                resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
        _send(signal.SIGABRT, members)

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        _kill_all(self._members)

    def close(self) -> None:
        os.close(self._output)

    def is_stopped(self) -> bool:
        """Whether the first process is held by SIGSTOP, as when its whole group is."""
        return b"\nState:\tT" in _read(f"{self.process.pid}/status")

    def uses_more_than(self, limit: int) -> bool:
        members = self._members()
        if sum(_kibibytes(pid, "status", b"VmRSS") for pid in members) * 1024 <= limit:
            return False
        # That counts libraries, and the pages that forked workers share. The exact count is slow.
        shares = sum(
            _kibibytes(pid, "smaps_rollup", b"Pss_Anon|Pss_Shmem") or _kibibytes(pid, "smaps", b"Pss")
            for pid in members
        )
        return shares * 1024 > limit

    def _members(self) -> list[int]:
        leader = self.process.pid
        if not _LINUX:
            return _marked(self._mark)
        # After a short run, only the few ids handed out since its start need a look.
        newest = _newest_process()
        recent = time.monotonic() - self._started < 0.5 and 0 <= newest - leader < _FEW
        candidates = range(leader, newest + 1) if recent else _all_processes()
        members = [pid for pid in candidates if _belongs(pid, self._mark, leader)]
        # A daemon may have forked and left during that look.
        born = range(newest + 1, _newest_process() + 1)[:_FEW]
        return members + [pid for pid in born if _belongs(pid, self._mark, leader)]


def end_marked(mark: int) -> None:
    """End a tree that another process started."""
    _kill_all(lambda: _marked(mark))


def _kill_all(members: Callable[[], list[int]]) -> None:
    # Killed processes may have forked meanwhile, and take a moment to let go of a GPU.
    deadline = time.monotonic() + 10
    while _send(signal.SIGKILL, members()) and time.monotonic() < deadline:
        time.sleep(0.005)


def _send(number: int, pids: Iterable[int]) -> int:
    reached = 0
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
            reached += 1
    return reached


def _marked(mark: int) -> list[int]:
    if _LINUX:
        return [pid for pid in _all_processes() if _belongs(pid, mark, None)]
    listing = subprocess.run(["ps", "-axEww", "-o", "pid=,command="], capture_output=True).stdout
    return [int(line.split()[0]) for line in listing.splitlines() if _entry(mark) in line]


def _newest_process() -> int:
    return int(_read("loadavg").rpartition(b" ")[2] or 0)


def _all_processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]  # noqa: PTH208


def _entry(mark: int) -> bytes:
    return f"{MARK_VARIABLE}={mark}".encode()


def _belongs(pid: int, mark: int, session: int | None) -> bool:
    try:
        found = os.getsid(pid) == session or resource.prlimit(pid, _RLIMIT_LOCKS)[1] == mark
    except ProcessLookupError:
        return False
    except OSError:
        found = False
    if not found and _entry(mark) not in _read(f"{pid}/environ"):
        return False
    # Threads have ids from the same sequence, and nothing can end a zombie.
    status = _read(f"{pid}/status")
    return b"\nTgid:\t%d\n" % pid in status and (
        b"\nState:\tZ" not in status or b"\nThreads:\t1\n" not in status
    )


def _kibibytes(pid: int, name: str, fields: bytes) -> int:
    return sum(map(int, re.findall(rb"\n(?:%b):\s*(\d+)" % fields, _read(f"{pid}/{name}"))))


def _read(name: str) -> bytes:
    try:
        with open(f"/proc/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except OSError:
        return b""
