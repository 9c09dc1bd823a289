"""Files and folders: locks, atomic records, copies, sizes and removal."""

from __future__ import annotations

import json
import os
import shutil
import stat
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import IO, Any, Callable, Container, Iterator

from .errors import Cancelled

if sys.platform == "win32":
    import msvcrt

    def _lock(file: IO[bytes]) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(file: IO[bytes]) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def try_lock(path: Path) -> IO[bytes] | None:
    """The locked file, or None when another holds it. Closing it, or dying, releases the lock."""
    file = path.open("wb")
    try:
        _lock(file)
    except OSError as error:
        file.close()
        if isinstance(error, (BlockingIOError, PermissionError)):
            return None
        raise
    return file


@contextmanager
def locked(path: Path, cancel: Event) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = try_lock(path)
    while file is None:
        if cancel.wait(0.05):
            raise Cancelled
        file = try_lock(path)
    with file:
        yield


def read_json(path: Path) -> Any:
    """The file's value, or None if it is missing or incomplete."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def write_json(path: Path, value: object) -> None:
    partial = path.with_name(f"{path.name}.{os.urandom(4).hex()}.partial")
    try:
        partial.write_text(json.dumps(value))
        partial.replace(path)
    except OSError:
        remove(partial)
        raise


def children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def walk(folder: str | Path, skip: str = "") -> Iterator[os.DirEntry[str]]:
    """Everything under `folder` that is no folder itself, without following links."""
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        if not entry.is_dir(follow_symlinks=False):
            yield entry
        elif entry.name != skip:
            yield from walk(entry.path, skip)


def size_of(path: Path) -> int:
    """Bytes, with a file that has several hard links counted by its share."""
    total = 0
    for entry in [path] if path.is_file() else walk(path):
        with suppress(OSError):
            status = os.lstat(entry)
            total += status.st_size // max(status.st_nlink, 1)
    return total


def link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def copy_tree(
    source: str | Path,
    target: str | Path,
    copy: Callable[[str, str], Any] = shutil.copy2,
    without: Container[str] = (),
) -> None:
    """Copy with links and times kept, so that `make` finds nothing to do. Sockets and pipes are left out."""
    os.mkdir(target)  # noqa: PTH102 - this runs for every job, and pathlib is slow
    for entry in list(os.scandir(source)):
        destination = f"{target}{os.sep}{entry.name}"
        if entry.path in without:
            continue
        if entry.is_symlink():
            shutil.copy2(entry.path, destination, follow_symlinks=False)
        elif entry.is_dir():
            copy_tree(entry.path, destination, copy, without)
        elif entry.is_file():
            copy(entry.path, destination)


def remove(path: Path) -> None:
    """Remove a file or a tree if it is there, even one that a job made read-only."""
    with suppress(OSError):
        path.rmdir()
        return
    if path.is_symlink() or not path.is_dir():
        with suppress(OSError):
            path.unlink()
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        _make_removable(path)
        shutil.rmtree(path, ignore_errors=True)


def _make_removable(path: Path) -> None:
    # Only Windows minds a file's own mode; elsewhere it may be shared with the cache by a hard link.
    if not path.is_symlink() and (path.is_dir() or sys.platform == "win32"):
        with suppress(OSError):
            path.chmod(stat.S_IRWXU)
        for child in children(path):
            _make_removable(child)
