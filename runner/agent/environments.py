"""Built environments, shared between runs and between invocations.

`KEY.json` is written last and names the folder `KEY-RANDOM`, so a half-built folder is never found, and
a rebuild never pulls a folder from under a running job.
"""

from __future__ import annotations

import hashlib
import math
import os
import shutil
import zlib
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any, Callable, Iterator

from .errors import StaleEnvironment
from .files import children, copy_tree, link_or_copy, locked, read_json, remove, walk, write_json
from .session import Session
from .variables import SCRIPTS

_CHANGED = "changed"
_SMALLEST_LINKED = 1 << 20
_LARGEST_REWRITTEN = 8 << 20


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:16]


@dataclass
class Built:
    path: str
    facts: dict[str, Any]  # the probe's
    site_packages: str = ""  # relative to `path`
    inherit: bool = False
    container: list[str] | None = None  # the command line that enters its image, if it is one
    listing: str = ""
    contents: str = ""
    linked: dict[str, int] = field(default_factory=dict)  # files shared with uv's cache, and their times

    @property
    def folder(self) -> Path:
        return Path(self.path)

    def separate_from_cache(self) -> None:
        """Replace hard links to uv's cache with copies. Large files stay linked: they fill gigabytes."""
        for entry in walk(self.folder / "venv", skip="__pycache__"):
            status = os.lstat(entry)
            if status.st_nlink > 1 and status.st_size >= _SMALLEST_LINKED:
                self.linked[entry.path] = status.st_mtime_ns
            elif status.st_nlink > 1:
                Path(shutil.copy2(entry.path, f"{self.path}/partial")).replace(entry.path)

    def edited_inodes(self) -> set[int]:
        """The files that uv's cache shares and that were written to."""
        found = set()
        for path, modified in self.linked.items():
            with suppress(OSError):
                status = os.lstat(path)
                if status.st_mtime_ns > modified:
                    found.add(status.st_ino)
        return found

    def record_state(self) -> None:
        self.listing, self.contents = self.current_listing(), self.current_contents()

    def current_listing(self) -> str:
        """A fingerprint that changes when a package is added or removed. It takes microseconds."""
        try:
            names = [os.listdir(f"{self.path}/{part}") for part in ("", self.site_packages)]  # noqa: PTH208
        except OSError:
            return "gone"
        return digest([sorted(set(listed) - {"__pycache__"}) for listed in names])

    def current_contents(self, since: float = math.inf, is_linked_to: bool = False) -> str:
        """A fingerprint that changes when any file does, other than compiled bytecode.

        A file that was touched after `since`, in nanoseconds, changes it even if it was put back.
        """
        total = 0
        for entry in walk(self.path, skip="__pycache__") if self.container is None else ():
            with suppress(OSError):
                status = entry.stat(follow_symlinks=False)
                # A new hard link moves a file's ctime too.
                is_own = status.st_nlink == 1 and not is_linked_to and entry.path not in self.linked
                touched = status.st_ctime_ns > since and (is_own or status.st_mtime_ns > since)
                seconds = int(status.st_mtime)  # network file systems round the rest
                state = (entry.path, status.st_size, status.st_mode, seconds, touched)
                total += zlib.crc32(ascii(state).encode())
        return str(total)

    def path_files(self) -> list[Path]:
        """The files through which an editable install names its source folder."""
        return [
            path
            for path in children(self.folder / self.site_packages)
            if path.suffix in (".pth", ".egg-link")
            or (path.name.startswith("__editable__") and path.is_file())
        ]


class Environments:
    def __init__(self, folder: Path, session: Session) -> None:
        self._folder = folder
        self._session = session
        self._opened: dict[str, Built] = {}
        self._new: dict[str, bool] = {}

    def find(self, key: str) -> Built | None:
        built = self._recorded(key)
        if built is None:
            return None
        self._session.use(built.folder.name)
        return built if built.current_listing() == built.listing else None

    def open(self, path: str) -> Built:
        """The environment that a build returned, even if another invocation has rebuilt it since."""
        if path not in self._opened:
            record = read_json(Path(path + ".json"))
            if record is None:
                raise StaleEnvironment("the environment was removed")
            self._session.use(Path(path).name)
            self._opened[path] = Built(**record)
        built = self._opened[path]
        if built.current_listing() != built.listing:
            raise StaleEnvironment("the environment was changed")
        return built

    def obtain(self, key: str, make: Callable[[Path], Built], rebuild: bool, cancel: Event) -> Built:
        with locked(self._folder / f"{key}.lock", cancel):
            built = None if rebuild else self.find(key)
            if built is not None:
                return built
            folder = self._new_folder(key)
            try:
                built = make(folder)
                built.separate_from_cache()
                built.record_state()
                write_json(folder.with_suffix(".json"), vars(built))
                write_json(self._folder / f"{key}.json", folder.name)
            except BaseException:
                remove_environment(folder)
                raise
            for older in self.unused(key):
                remove_environment(older)
            self._new[built.path] = True
            return built

    def take_if_new(self, built: Built) -> bool:
        """True once, for an environment that this agent built."""
        return self._new.pop(built.path, False)

    def unused(self, key: str = "") -> list[Path]:
        folders = [path for path in children(self._folder) if path.name.startswith(key) and path.is_dir()]
        in_use = self._session.in_use()
        return [folder for folder in folders if folder.name not in in_use]

    def that_changed_the_cache(self) -> list[Built]:
        """The environments in which a file that uv's cache shares was written to."""
        records = (read_json(path) for path in children(self._folder) if path.match("*-*.json"))
        return [
            built
            for built in (Built(**record) for record in records if record and record.get("linked"))
            if built.edited_inodes()
        ]

    def invalidate(self, built: Built) -> None:
        """Keep every invocation from using it again, and from sharing its replacement between runs."""
        with suppress(OSError):
            (built.folder / _CHANGED).touch()
        self._unshared_flag(built).touch()

    def is_unshared(self, built: Built) -> bool:
        return self._unshared_flag(built).exists()

    @contextmanager
    def private_copy(self, built: Built) -> Iterator[Path]:
        """A copy for one run. Its path keeps its length, so even binaries can be pointed at it."""
        target = self._new_folder(_key_of(built.folder))
        try:
            target.mkdir()
            # Installers replace files, so links will do until a run has been seen to edit one.
            copy_tree(
                built.folder / "venv",
                target / "venv",
                shutil.copy2 if self.is_unshared(built) else link_or_copy,
            )
            for name in ("work", "home"):
                copy_tree(built.folder / name, target / name)
            files = [
                Path(entry) for part in ("work", "home", f"venv/{SCRIPTS}") for entry in walk(target / part)
            ]
            for file in files + [target / path.relative_to(built.folder) for path in built.path_files()]:
                repoint(file, built.folder.name.encode(), target.name.encode())
            yield target
        finally:
            remove(target)

    def _recorded(self, key: str) -> Built | None:
        name = read_json(self._folder / f"{key}.json")
        record = name and read_json(self._folder / f"{name}.json")
        # A cache that was moved or restored elsewhere holds scripts that name the old place.
        return Built(**record) if record and record["path"] == str(self._folder / name) else None

    def _new_folder(self, key: str) -> Path:
        folder = self._folder / f"{key}-{os.urandom(4).hex()}"
        self._session.use(folder.name)
        return folder

    def _unshared_flag(self, built: Built) -> Path:
        return self._folder / f"{_key_of(built.folder)}.unshared"


def remove_environment(folder: Path) -> None:
    remove(folder.with_suffix(".json"))
    remove(folder)


def forget_environment(folder: Path) -> None:
    """Remove it together with the notes about its key, unless they now describe another folder."""
    current = folder.with_name(f"{_key_of(folder)}.json")
    if read_json(current) == folder.name:
        remove(current)
        remove(current.with_suffix(".unshared"))
    remove_environment(folder)


def _key_of(folder: Path) -> str:
    return folder.name.partition("-")[0]


def repoint(file: Path, old: bytes, new: bytes) -> None:
    status = file.lstat()
    if file.is_symlink():
        target = os.readlink(os.fsencode(file))
        if old in target:
            file.unlink()
            file.symlink_to(os.fsdecode(target.replace(old, new)))
    elif status.st_size <= _LARGEST_REWRITTEN:
        data = file.read_bytes()
        if old in data:
            file.unlink()  # it may be a link to the original
            file.write_bytes(data.replace(old, new))
            file.chmod(status.st_mode)
            os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
