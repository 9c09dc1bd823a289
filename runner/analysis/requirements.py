"""What an environment's packages require of each other."""

import contextlib
from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from runner.catalog.numbers import minor
from runner.model import Environment

_SYSTEMS = {"windows": ("win32", "Windows"), "macos": ("darwin", "Darwin")}


def requirements_of(environment: Environment) -> Iterator[tuple[str, str, Requirement]]:
    """Each package, with the name of one that it needs there and what it asks of that."""
    for owner, lines in environment.requirements.items():
        for line in lines:
            with contextlib.suppress(ValueError):  # old metadata may not parse
                if applies(wanted := Requirement(line), environment):
                    yield owner, canonicalize_name(wanted.name), wanted


def meets(environment: Environment, wanted: Requirement) -> bool:
    version = environment.packages.get(canonicalize_name(wanted.name))
    return version is not None and wanted.specifier.contains(version, prereleases=True)


def unmet(environment: Environment) -> list[str]:
    """A phrase for each requirement that an installed version contradicts."""
    versions = environment.packages
    return [
        f"{owner} {versions[owner]} asks for {name}{wanted.specifier}, but has {versions[name]}"
        for owner, name, wanted in contradicted(environment)
    ]


def contradicted(environment: Environment) -> Iterator[tuple[str, str, Requirement]]:
    return (
        (owner, name, wanted)
        for owner, name, wanted in requirements_of(environment)
        if name in environment.packages and not meets(environment, wanted)
    )


def applies(wanted: Requirement, environment: Environment) -> bool:
    """The probe lists an extra's requirement only where that extra is asked for."""
    if wanted.marker is None or "extra" in str(wanted.marker) or not environment.python:
        return True
    platform, system = _SYSTEMS.get(environment.os or "", ("linux", "Linux"))
    return wanted.marker.evaluate(
        {
            "python_version": minor(environment.python) or "",
            "python_full_version": environment.python.removesuffix("t"),
            "sys_platform": platform,
            "platform_system": system,
        }
    )
