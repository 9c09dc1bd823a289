"""torch's nightlies: their dates, the releases they lead to, and the CUDA versions they came in."""

from __future__ import annotations

import re
from datetime import date
from functools import cache
from typing import Any

from runner.catalog.loader import section
from runner.catalog.numbers import dotted

_DAY = re.compile(
    r"(?:v?[\d.]+\.dev|(?:nightly|dev)[ -]?)?(20\d\d)-?(\d\d)-?(\d\d)(?: nightly)?(?:\+.*)?", re.IGNORECASE
)


def nightly_day(value: str) -> date | None:
    """The day that 2023-11-30, 20231130 or 2.2.0.dev20231130+cu118 names."""
    found = _DAY.fullmatch(value.strip())
    try:
        return date(*map(int, found.groups())) if found else None
    except ValueError:
        return None


def likely_bases(day: date) -> tuple[str, ...]:
    """The releases that a nightly of that day may be numbered after, the likeliest first."""
    starts = sorted((start, base) for base, start in _bases().items())
    at = max(sum(start <= day for start, _ in starts) - 1, 0)
    neighbours = [starts[index][1] for index in (at - 1, at + 1) if 0 <= index < len(starts)]
    return (starts[at][1], *neighbours)


def nightly_variants(day: date) -> tuple[str, ...]:
    """The CUDA versions that nightlies were built for on that day, as far as the catalog knows."""
    return tuple(cuda for cuda, (first, last) in _variants().items() if first <= day <= last)


def variant_days(cuda: str) -> tuple[date, date] | None:
    return _variants().get(cuda)


@cache
def _bases() -> dict[str, date]:
    return dict(section("nightly_bases", lambda base, day: (dotted(base), date.fromisoformat(day))).values())


@cache
def _variants() -> dict[str, tuple[date, date]]:
    def parse(_: str, entry: dict[str, Any]) -> tuple[date, date]:
        first, last = entry.get("from", str(date.min)), entry.get("until", str(date.max))
        return date.fromisoformat(first), date.fromisoformat(last)

    return section("nightly_variants", parse)
