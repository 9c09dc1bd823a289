"""Environments with a commit: built in one kept folder, and copied from there.

The folder keeps its path, since build tools rebuild everything that has moved.
"""

from __future__ import annotations

import mmap
import os
import re
from pathlib import Path
from threading import Event
from typing import Any, Callable, Container

from . import probe
from .checkout import RETRYING, REUSED
from .environments import Built, digest, repoint
from .errors import BuildFailed
from .files import copy_tree, link_or_copy, locked, read_json, remove, walk, write_json
from .processes import Write
from .session import Session

_PARTS = ("venv", "work", "home")
_SMALLEST_LINKED = 1 << 20

Install = Callable[[Path, Write], None]  # puts the commit into the environment in that folder


def build_commit(
    base: Built,
    checkout: dict[str, Any],
    target: Path,
    install: Install,
    session: Session,
    log: Write,
    cancel: Event,
) -> None:
    """Makes `target` of `base` and the commit. A build that fails on earlier files is tried without them."""
    if checkout["clean"]:
        _copy_environment(base.folder, target, base)
        install(target, log)
        return
    key = digest(base.path, checkout["name"], checkout["install"], checkout["repository"])
    folder = base.folder.with_name(f"{key}-00000000")  # as long as any environment's name
    record, state = folder.with_suffix(".json"), {"dependencies": checkout["dependencies"]}
    is_reused = False

    def watch(chunk: bytes) -> None:
        nonlocal is_reused
        is_reused |= REUSED.encode() in chunk
        log(chunk)

    def attempt(stale: Path | None) -> None:
        remove(record)  # an install that is cut short may leave broken packages
        if stale:
            remove(stale)
        _copy_environment(base.folder, folder, base)
        try:
            install(folder, watch)
        except BuildFailed:
            write_json(record, state)
            raise
        write_json(record, state)

    session.use(folder.name)
    with locked(folder.with_name(f"{key}.lock"), cancel):
        try:
            attempt(None if read_json(record) == state else folder / "venv")
        except BuildFailed:
            if not is_reused:
                raise
            log(f"{RETRYING}\n".encode())
            attempt(folder)
        _copy_environment(folder, target, base, () if checkout["keeps_pip"] else _unneeded_pip(folder, base))


def _unneeded_pip(folder: Path, base: Built) -> set[str]:
    """pip's paths, unless a package requires it. It has more files than most environments' other packages."""
    packages = folder / base.site_packages
    needs = (text for _, texts in probe.installed([str(packages)]).values() for text in texts)
    if any(re.match(r"pip(?![\w.-])(?!.*extra)", text) for text in needs):
        return set()
    return {str(path) for path in (packages / "pip", *packages.glob("pip-[0-9]*.dist-info"))}


def _copy_environment(source: Path, target: Path, base: Built, without: Container[str] = ()) -> None:
    """Copies the parts that `target` lacks, and points at it whatever names `source`."""
    old, new = source.name.encode(), target.name.encode()
    packages, made = str(source / base.site_packages), base.folder.with_suffix(".json").stat().st_mtime_ns

    def copy(path: str, destination: str) -> None:
        status = os.lstat(path)
        # Installers replace a package's files, while a compiler may write into those of the build tree.
        may_link = status.st_size >= _SMALLEST_LINKED and path.startswith(packages)
        if may_link and (status.st_mtime_ns < made or not _holds(path, old)):
            link_or_copy(path, destination)
            return
        with open(path, "rb") as original, open(destination, "wb") as file:  # noqa: PTH123 - thousands of files
            file.write(original.read().replace(old, new))
        os.chmod(destination, status.st_mode)  # noqa: PTH101
        os.utime(destination, ns=(status.st_atime_ns, status.st_mtime_ns))

    target.mkdir(exist_ok=True)
    for part in _PARTS:
        if not (target / part).exists():
            remove(target / "partial")
            copy_tree(source / part, target / "partial", copy, without)
            for link in (Path(entry) for entry in walk(target / "partial") if entry.is_symlink()):
                repoint(link, old, new)
            (target / "partial").replace(target / part)


def _holds(path: str, text: bytes) -> bool:
    with Path(path).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(text) >= 0
