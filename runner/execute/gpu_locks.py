"""Locks on GPUs, across all invocations on this machine. The system frees a killed process's locks.

A run that has a GPU alone holds its main lock. One that shares it holds a numbered lock, which it can take
only while the main lock is free.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from runner.model import Gpu

SHARE_ADVICE = "add `--share-gpu 1` to run beside other processes"

_HANDOVER_SECONDS = 0.5  # each run that starts to share holds the main lock for a moment


class GpuUse(Enum):
    EXCLUSIVE = auto()  # with nothing else on the GPU
    ONLY_CELL = auto()  # with no other cell, but beside other people's processes
    SHARED = auto()


class GpusBusy(Exception):
    """Somebody else is using these GPUs now."""

    def __init__(self, users: Mapping[str, str | None]) -> None:
        self.users = users  # GPU id → its processes in words, or None for another invocation

    def notice(self, host: str) -> str:
        if processes := next(filter(None, self.users.values()), None):
            return f"waiting for a GPU on {host} that is in use by {processes}; {SHARE_ADVICE}"
        return f"waiting for a GPU on {host} that another repromatrix is using"


@contextlib.contextmanager
def lease(gpus: Sequence[Gpu], busy: Callable[[], Mapping[str, str]], use: GpuUse) -> Iterator[None]:
    """Holds the GPUs, or raises `GpusBusy` without waiting for them."""
    with contextlib.ExitStack() as locks:
        for gpu in gpus:
            stem = _lock_folder() / re.sub(r"[^\w-]", "_", gpu.id)
            try:
                (_lock_shared if use is GpuUse.SHARED else _lock_alone)(stem, locks)
            except Timeout:
                raise GpusBusy({gpu.id: None}) from None
        in_use = busy() if gpus and use is GpuUse.EXCLUSIVE else {}
        if users := {gpu.id: in_use[gpu.id] for gpu in gpus if gpu.id in in_use}:
            raise GpusBusy(users)
        yield


def _lock_alone(stem: Path, locks: contextlib.ExitStack) -> None:
    locks.enter_context(_lock(f"{stem}.lock").acquire(blocking=False))
    for path in stem.parent.glob(f"{stem.name}.*.lock"):
        with _lock(str(path)).acquire(blocking=False):
            pass


def _lock_shared(stem: Path, locks: contextlib.ExitStack) -> None:
    with _lock(f"{stem}.lock").acquire(timeout=_HANDOVER_SECONDS, poll_interval=0.005):
        for number in count():
            with contextlib.suppress(Timeout):
                locks.enter_context(_lock(f"{stem}.{number}.lock").acquire(blocking=False))
                return


def _lock(path: str) -> FileLock:
    return FileLock(path, mode=0o666)


def _lock_folder() -> Path:
    """The folder that all users of the machine share. It follows neither the cache nor TMPDIR."""
    folder = Path("/tmp" if os.name == "posix" else tempfile.gettempdir(), "repromatrix-gpu-locks")
    with contextlib.suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o777)
    return folder
