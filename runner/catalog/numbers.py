"""Dotted numbers, as drivers, CUDA, Python and compute capabilities are written."""

import re
from functools import cache


@cache
def numbers(text: str) -> tuple[int, ...]:
    """The leading dotted numbers: (3, 13) for "3.13t", and () where there are none."""
    found = re.match(r"\d+(\.\d+)*", text)
    return tuple(int(part) for part in found[0].split(".")) if found else ()


def dotted(text: str) -> str:
    """The text itself, which must be dotted numbers."""
    if not re.fullmatch(r"\d+(\.\d+)*", text):
        raise ValueError(f"{text!r} is no version number")
    return text


def minor(text: str) -> str:
    """The first two numbers: 3.10 for 3.10.13."""
    return ".".join(map(str, numbers(text)[:2]))


def is_within(version: str, series: str) -> bool:
    """Whether 535.54.03 belongs to 535, or 3.10.13 to 3.10."""
    wanted = numbers(series)
    return bool(wanted) and numbers(version)[: len(wanted)] == wanted
