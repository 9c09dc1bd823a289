"""One invocation's scratch space. Its lock tells other invocations that it is alive, and what it uses."""

from __future__ import annotations

import hashlib
import os
import tempfile
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Iterator

from .files import children, remove, try_lock
from .processes import end_marked


@dataclass(frozen=True)
class Scratch:
    folder: Path
    temporary: Path
    mark: int


class Session:
    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self._folder = parent / os.urandom(4).hex()
        self._guard = threading.RLock()
        self._lock: IO[bytes] | None = None
        self._used: set[str] = set()

    @property
    def folder(self) -> Path:
        with self._guard:
            if self._lock is None:
                self._parent.mkdir(parents=True, exist_ok=True)
                # Locked before the folder exists, so that nobody ever takes the folder for abandoned.
                self._lock = try_lock(self._folder.with_suffix(".lock"))
                self._folder.mkdir(mode=0o700)
        return self._folder

    @contextmanager
    def scratch(self, run_id: str = "") -> Iterator[Scratch]:
        """Folders for one command. Their names are all it takes to clean up after a crash."""
        mark = int.from_bytes(os.urandom(5), "big") | 1 << 40
        scratch = Scratch(self.folder / f"{_tag(run_id)}-{mark}", _temporary(mark), mark)
        try:
            scratch.folder.mkdir()
            scratch.temporary.mkdir(mode=0o700)
            yield scratch
        finally:
            remove(scratch.temporary)
            remove(scratch.folder)

    def file_time(self) -> int:
        """The time in nanoseconds by the clock that stamps files, which may be a file server's."""
        os.utime(self.folder)
        return self.folder.stat().st_ctime_ns

    def use(self, name: str) -> None:
        """Keep other invocations from removing the environment of that name while this one lives."""
        with self._guard:
            if name not in self._used:
                with (self.folder / "uses").open("a") as file:
                    file.write(name + "\n")
                self._used.add(name)

    def in_use(self, by_others: bool = False) -> set[str]:
        names: set[str] = set()
        for folder in self._sessions():
            if not (by_others and folder == self._folder) and _is_alive(folder):
                with suppress(OSError):
                    names.update((folder / "uses").read_text().split())
        return names

    def abandoned(self) -> list[Path]:
        return [folder for folder in self._sessions() if not _is_alive(folder)]

    def recover(self, run_id: str) -> None:
        for folder in self.abandoned():
            clear(folder)
        # An agent whose link went silent lives on for a while, and so do its jobs.
        for folder in self._sessions():
            if folder != self._folder:
                _end_commands(folder, _tag(run_id))

    def close(self) -> None:
        with self._guard:
            if self._lock is not None:
                self._lock.close()
                self._lock = None
                self._used.clear()
                clear(self._folder)

    def _sessions(self) -> list[Path]:
        return [path for path in children(self._parent) if path.is_dir()]


def clear(session: Path) -> None:
    _end_commands(session, "")
    remove(session)
    remove(session.with_suffix(".lock"))


def _end_commands(session: Path, prefix: str) -> None:
    for folder in children(session):
        mark = folder.name.partition("-")[2]
        if mark.isdigit() and folder.name.startswith(prefix):
            end_marked(int(mark))
            remove(_temporary(int(mark)))
            remove(folder)


def _is_alive(session: Path) -> bool:
    try:
        lock = try_lock(session.with_suffix(".lock"))
    except OSError:
        return True
    if lock is not None:
        lock.close()
    return lock is None


def _tag(run_id: str) -> str:
    return hashlib.sha256(run_id.encode()).hexdigest()[:8]


def _temporary(mark: int) -> Path:
    # Not beside the rest: programs put sockets here, and a socket's path ends at about 100 bytes.
    return Path(tempfile.gettempdir(), f"repro-{mark:x}")
