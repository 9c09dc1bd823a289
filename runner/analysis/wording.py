"""Small pieces of English."""

from __future__ import annotations

from collections.abc import Iterable

from runner.axes import label

_NAMES = {"gpu.sm": "GPU compute capability", "os.family": "OS family"}


def axis_name(axis: str) -> str:
    return _NAMES.get(axis, label(axis))


def listing(items: Iterable[str], word: str = "and", most: int = 6) -> str:
    listed = list(items)
    if len(listed) > most:
        listed[most - 1 :] = [f"{len(listed) - most + 1:,} more"]
    return "".join(listed) if len(listed) < 2 else f"{', '.join(listed[:-1])} {word} {listed[-1]}"


def axis_names(axes: Iterable[str], word: str = "and") -> str:
    return listing(map(axis_name, axes), word, most=10)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
