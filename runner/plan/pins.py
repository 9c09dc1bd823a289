"""Turning a floating version into the one that an installer would take."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from runner.plan.listings import Distribution, Target, Unreachable


def available(files: Iterable[Distribution], before: datetime | None) -> list[Distribution]:
    """The files that are not yanked and were there by that moment."""
    kept = [file for file in files if not file.yanked]
    if before is None:
        return kept
    if kept and not any(file.uploaded for file in kept):
        raise Unreachable("the index gives no upload times")
    return [file for file in kept if file.uploaded and file.uploaded <= before]


def newest(
    files: Iterable[Distribution], specifier: str, python: str | None, target: Target
) -> Version | None:
    """A pre-release counts only where the specifier names one, or nothing else fits."""
    versions = {file.version for file in files if file.suits(python, target)}
    wanted = SpecifierSet(specifier)
    fitting = [version for version in versions if wanted.contains(version, prereleases=True)]
    final = [version for version in fitting if wanted.prereleases or not version.is_prerelease]
    return max(final or fitting, default=None)
