"""Pass compiled modules on between environments, since compiling is most of a first run's time.

Only a source that has the same time and bytes in both, as copies from uv's cache do, shares its bytecode.
Python still checks that against the source, and corrects the file name in it.
"""

from __future__ import annotations

import filecmp
import os
import re
from contextlib import suppress
from pathlib import Path

from .environments import Built
from .files import walk

_COMPILED = re.compile(r"(.+)__pycache__[/\\]([^./\\]+)\.cpython-\d+\.pyc")


class SharedBytecode:
    def __init__(self) -> None:
        # Python's version, the source's name and its time → the paths of the source and its bytecode
        self._by_source: dict[tuple[str, str, int], tuple[str, str]] = {}

    def offer(self, built: Built) -> None:
        """Link known bytecode into an environment, before its first run."""
        for source in walk(built.folder / built.site_packages, skip="__pycache__"):
            with suppress(OSError, KeyError):
                known, compiled = self._by_source[_key(built, source.path)]
                if filecmp.cmp(known, source.path, shallow=False):
                    folder = Path(source.path).with_name("__pycache__")
                    folder.mkdir(exist_ok=True)
                    os.link(compiled, folder / Path(compiled).name)

    def collect(self, built: Built) -> None:
        """Note the bytecode that an environment has after its first run."""
        for entry in walk(built.folder / built.site_packages):
            match = _COMPILED.fullmatch(entry.path)
            if match:
                source = "{}{}.py".format(*match.groups())
                with suppress(OSError):
                    self._by_source[_key(built, source)] = source, entry.path


def _key(built: Built, source: str) -> tuple[str, str, int]:
    return built.facts["python"], source[len(built.path) :], os.lstat(source).st_mtime_ns
