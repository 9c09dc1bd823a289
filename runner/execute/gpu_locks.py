"""Locks that give a run its GPUs alone, across all invocations on this machine."""

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from runner.model import Gpu


class GpusBusy(Exception):
    """Somebody else is using these GPUs now."""

    def __init__(self, ids: frozenset[str]) -> None:
        self.ids = ids


@contextlib.contextmanager
def lease(gpus: Sequence[Gpu], busy: Callable[[], frozenset[str]]) -> Iterator[None]:
    """Holds the GPUs, or raises `GpusBusy` at once. The system frees a killed process's locks."""
    with contextlib.ExitStack() as locks:
        for gpu in gpus:
            path = _lock_folder() / (re.sub(r"[^\w-]", "_", gpu.id) + ".lock")
            try:
                locks.enter_context(FileLock(path, mode=0o666).acquire(blocking=False))
            except Timeout:
                raise GpusBusy(frozenset([gpu.id])) from None
        if gpus and (in_use := busy()) & {gpu.id for gpu in gpus}:
            raise GpusBusy(in_use)
        yield


def _lock_folder() -> Path:
    """The folder that all users of the machine share. It follows neither the cache nor TMPDIR."""
    folder = Path("/tmp" if os.name == "posix" else tempfile.gettempdir(), "repromatrix-gpu-locks")
    with contextlib.suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o777)
    return folder
