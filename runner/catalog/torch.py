"""torch's releases, with their builds, Pythons and companions, and its nightlies by date."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any

from runner.catalog.loader import section, words
from runner.catalog.numbers import dotted, numbers
from runner.model import Platform

COMPANIONS = ("torchvision", "torchaudio")
# Each build of torch names the versions of these that it needs, so a pin would rule out its neighbours.
_BROUGHT_BY_TORCH = re.compile(
    r"nvidia-(cu|nccl|nv).*|(pytorch-|torch)?triton(-.*)?|sympy|cuda-(bindings|toolkit|pathfinder)"
)
_DAY = re.compile(
    r"(?:v?[\d.]+\.dev|(?:nightly|dev)[ -]?)?(20\d\d)-?(\d\d)-?(\d\d)(?: nightly)?(?:\+.*)?", re.IGNORECASE
)


@dataclass(frozen=True)
class Release:
    """The fields are explained in data/torch.yaml."""

    version: str
    day: date
    pythons: tuple[str, ...]
    pythons_alone: tuple[str, ...]
    cudas: tuple[str, ...]
    default: str | None
    bare: str | None
    glibc: str | None
    oldest_gpu: Mapping[str, str]
    open: bool
    companions: Mapping[str, str]


@cache
def releases() -> dict[str, Release]:
    """By version, oldest first."""
    return dict(sorted(section("torch", _parse).items(), key=lambda item: numbers(item[0])))


@cache
def nearest_release(version: str) -> Release:
    """The newest that is not above the version's series: the best guide to a build the catalog lacks."""
    known = list(releases().values())
    older = [release for release in known if numbers(release.version)[:2] <= numbers(version)[:2]]
    return releases().get(version) or (older[-1] if older else known[0])


def needs_old_numpy(version: str, platform: Platform) -> bool:
    """These wheels were built against NumPy 1, and do not say so."""
    return (*numbers(version), 0)[:3] < ((2, 4, 1) if platform == "windows" else (2, 3, 0))


def has_suffix(companion: str, release: Release) -> bool:
    """Whether the companion is known to name its build as torch does. torchaudio began to with torch 1.10."""
    return not release.open and (companion != "torchaudio" or numbers(release.version) >= (1, 10))


def _parse(version: str, entry: dict[str, Any]) -> Release:
    (major, oldest), (_, newest) = (numbers(python) for python in entry["python"])
    return Release(
        version=dotted(version),
        day=date.fromisoformat(entry.get("date", str(date.min))),
        pythons=tuple(f"{major}.{each}" for each in range(oldest, newest + 1)),
        pythons_alone=words(entry.get("python_alone", [])),
        cudas=tuple(map(dotted, words(entry["cuda"]))),
        default=entry.get("default"),
        bare=entry.get("bare"),
        glibc=entry.get("glibc"),
        oldest_gpu=dict(entry.get("oldest_gpu", {})),
        open=entry.get("open") == "true",
        companions=dict(entry.get("companions", {})),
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


def follows_torch(name: str) -> bool:
    return name in COMPANIONS or _BROUGHT_BY_TORCH.fullmatch(name) is not None
