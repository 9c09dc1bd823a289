"""Pass compiled modules on between environments, since compiling is most of a first run's time.

Only a source that is the very same file in both, hard-linked from uv's cache, shares its bytecode.
Python still checks that against the source, and corrects the file name in it.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from .environments import Built
from .files import walk

_COMPILED = re.compile(r"(.+)__pycache__[/\\]([^./\\]+)\.cpython-\d+\.pyc")


class SharedBytecode:
    def __init__(self) -> None:
        # Python's version and the source's inode → the bytecode's path
        self._by_source: dict[tuple[str, int], str] = {}

    def offer(self, built: Built) -> None:
        """Link known bytecode into an environment, before its first run."""
        for source in walk(built.folder / built.site_packages, skip="__pycache__"):
            with suppress(OSError):
                compiled = self._by_source.get((built.facts["python"], source.inode()))
                if compiled is not None and Path(compiled).name.startswith(source.name[:-2]):
                    folder = Path(source.path).with_name("__pycache__")
                    folder.mkdir(exist_ok=True)
                    os.link(compiled, folder / Path(compiled).name)

    def collect(self, built: Built) -> None:
        """Note the bytecode that an environment has after its first run."""
        for entry in walk(built.folder / built.site_packages):
            match = _COMPILED.fullmatch(entry.path)
            if match:
                with suppress(OSError):
                    source = os.lstat("{}{}.py".format(*match.groups()))
                    self._by_source[built.facts["python"], source.st_ino] = entry.path
