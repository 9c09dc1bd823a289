"""What each cached environment takes and when it was last used, to keep the cache under a size."""

from __future__ import annotations

import os
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Callable, Iterator

from .files import children, read_json, remove, write_json
from .session import Session


def wheel_parts(described: dict[str, Any]) -> dict[str, int]:
    """The parts that `wheels.describe` found in uv's cache."""
    return {f"wheel {name} {each['checksum']}": each["size"] for name, each in described["wheels"].items()}


class Usage:
    """One file for each environment, which maps its parts to their bytes. A shared part counts once."""

    def __init__(self, folder: Path, session: Session) -> None:
        self._folder = folder
        self._session = session
        self._guard = threading.RLock()
        self._users: Counter[str] = Counter()

    @contextmanager
    def using(self, name: str) -> Iterator[None]:
        """Keep the environment until the block ends. Other invocations keep it as long as this one lives."""
        with self._guard:
            self._session.use(name)
            self._users[name] += 1
        try:
            yield
        finally:
            with suppress(OSError):
                os.utime(self._folder / name)
            with self._guard:
                self._users[name] -= 1

    def add(self, name: str, parts: dict[str, int]) -> None:
        with self._guard:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_json(self._folder / name, {**(read_json(self._folder / name) or {}), **parts})

    def track(self, existing: Callable[[], list[str]], measure: Callable[[str], dict[str, int]]) -> None:
        """Measure the environments that are new, and forget those that have gone."""
        with self._guard:
            known, names = set(self._oldest_first()), set(existing())
            for name in names - known:
                with suppress(FileNotFoundError):
                    self.add(name, measure(name))
            for name in known - names:
                self.forget(name)

    def forget(self, name: str) -> None:
        remove(self._folder / name)

    def trim(self, limit: int, discard: Callable[[str, list[str]], bool]) -> bool:
        """Discard idle environments, the least recently used first, until the rest fit. True if any went.

        `discard` gets a name and the parts that no other environment has, and may refuse.
        """
        with self._guard:
            cached = self._oldest_first()
            count = len(cached)
            for name in list(cached):
                if sum(_merged(cached).values()) <= limit:
                    break
                if self._users[name] or name in self._session.in_use(by_others=True):
                    continue
                others = _merged({other: parts for other, parts in cached.items() if other != name})
                if discard(name, [part for part in cached[name] if part not in others]):
                    self.forget(name)
                    del cached[name]
            return len(cached) < count

    def _oldest_first(self) -> dict[str, dict[str, int]]:
        found = []
        for path in children(self._folder):
            with suppress(OSError):
                if not path.suffix:
                    found.append((path.stat().st_mtime_ns, path.name, read_json(path) or {}))
        return {name: parts for _, name, parts in sorted(found)}


def _merged(cached: dict[str, dict[str, int]]) -> dict[str, int]:
    return {part: size for parts in cached.values() for part, size in parts.items()}
