"""Pins that were seen to contradict each other, so that the next run need not try to build them."""

from __future__ import annotations

import contextlib
import hashlib
import json
import time
from dataclasses import dataclass
from pathlib import Path

from runner.errors import BuildFailed
from runner.execute.hosts import ConnectedHost
from runner.judge.build import is_conflict_of_pins
from runner.model import COMMIT, Recipe
from runner.paths import cache_folder

# A requirement may hold for some Pythons only, and an image's tag may come to mean another Python.
_LIFETIME = 24 * 3600


@dataclass(frozen=True)
class CachedConflict:
    """A recipe's conflict on one host, kept in a file. It only saves time, so file errors are ignored."""

    path: Path

    @classmethod
    def of(cls, recipe: Recipe, host: ConnectedHost) -> CachedConflict:
        info, sources = host.info, host.sources
        machine = (host.config.kind, host.config.address, info.os, info.arch, info.python)
        indexes = (sources.index_url, sources.extra_index_urls, sources.find_links)
        name = hashlib.sha256(ascii((recipe.key, machine, indexes)).encode()).hexdigest()[:16]
        return cls(cache_folder() / "conflicts" / name)

    def read(self) -> BuildFailed | None:
        with contextlib.suppress(OSError, ValueError):
            if time.time() - self.path.stat().st_mtime < _LIFETIME:
                return BuildFailed(*json.loads(self.path.read_bytes()))
        return None

    def write(self, step: str, output: str) -> None:
        """Keeps a failure if it is a conflict of pins. Any other may be gone by the next try."""
        if step not in ("setup", COMMIT) and is_conflict_of_pins(output):
            with contextlib.suppress(OSError):
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.write_text(json.dumps([step, output]), encoding="ascii")

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self.path.unlink()
