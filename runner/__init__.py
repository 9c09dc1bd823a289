"""Run a reproducer across environments and learn what the failure tracks.

The names in `__all__` are the public API. Every module below this package is internal.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from runner.errors import RepromatrixError
from runner.version import __version__

if TYPE_CHECKING:
    from runner.api import explain, load, render, run

__all__ = ["RepromatrixError", "__version__", "explain", "load", "render", "run"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `repromatrix --help` starts at once.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from runner import api

    return getattr(api, name)
