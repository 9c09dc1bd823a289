"""Small pieces of English."""

from __future__ import annotations

from collections.abc import Iterable

from runner.axes.kinds import label
from runner.wording import series

_NAMES = {"gpu.sm": "GPU compute capability", "os.family": "OS family"}


def axis_name(axis: str) -> str:
    return _NAMES.get(axis, label(axis))


def axis_names(axes: Iterable[str], word: str = "and") -> str:
    return series(map(axis_name, axes), word, most=10)
