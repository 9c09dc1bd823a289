"""Finds the cached files that `clean` removes, and keeps it from removing what a run is using."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from functools import partial

from filelock import FileLock, Timeout

from runner.backends.base import Leftover
from runner.errors import InputError
from runner.paths import cache_folder

_CACHED = {
    "probes": "notes on built images",
    "conflicts": "notes on conflicting pins",
    "sources": "notes on what lies between releases",
    "files": "copies of files that a killed run left",
    "repositories": "fetched repositories",
    "permits": "notes on the repositories of runs",
    "tools": "uv for other machines",
}


@contextlib.contextmanager
def in_use() -> Iterator[None]:
    """Marks the cache as in use until the block ends, or the process does."""
    path = cache_folder() / "live" / f"{os.getpid()}-{secrets.token_hex(4)}.lock"
    lock = FileLock(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise InputError(
            f"cannot write to the cache {cache_folder()}: {error.strerror}; $REPROMATRIX_CACHE moves it"
        ) from error
    try:
        yield
    finally:
        lock.release()
        path.unlink(missing_ok=True)


def check_not_in_use() -> None:
    for path in (cache_folder() / "live").glob("*.lock"):
        try:
            with FileLock(path, blocking=False):
                pass
        except Timeout:
            process = path.name.partition("-")[0]
            raise InputError(
                f"repromatrix (process {process}) is using the cache; clean once it ends"
            ) from None
        path.unlink(missing_ok=True)


def cached_files() -> list[Leftover]:
    """The parts of the cache that belong to no back end."""
    found = []
    for name, description in _CACHED.items():
        if (folder := cache_folder() / name).is_dir() and any(folder.iterdir()):
            size = sum(path.stat().st_size for path in folder.rglob("*"))
            found.append(Leftover(description, size, partial(shutil.rmtree, folder)))
    return found
