"""torch's releases: their builds, Pythons and companions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any

from runner.catalog.loader import section, words
from runner.catalog.numbers import dotted, numbers
from runner.model import Platform

COMPANIONS = ("torchvision", "torchaudio")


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
