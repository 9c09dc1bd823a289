"""Operating systems: their spellings, base images and own Pythons."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from runner.catalog.loader import section, words
from runner.catalog.numbers import is_within
from runner.model import Platform

DEFAULT_OS = "debian12"

_DISTRIBUTIONS = (
    "ubuntu", "debian", "mint", "pop", "rockylinux", "almalinux", "ubi", "rhel", "centos", "fedora",
    "amazonlinux", "oraclelinux", "arch", "manjaro", "alpine", "opensuse", "sles", "suse", "gentoo", "nixos",
)  # fmt: skip
_RESPELLINGS = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\b(x86[_-]64|amd64|x64|64[ -]?bit|gnu/linux|microsoft|lts|release)\b", " "),
        (r"(?<=[a-z])(?=\d)(?<!\dh)|[^a-z0-9.]+", " "),
        (r"\bwin (32|64)\b|\bwin\b", "windows"),
        (r"\bwindows server\b", "windowsserver"),
        (r"\b(mac ?os( x)?|os ?x|darwin|mac)\b", "macos"),
        (r"\b(rocky|alma|amazon|oracle)( linux)?\b", r"\1linux"),
        (r"\bamzn\b", "amazonlinux"),
        (r"\bred ?hat( enterprise linux)?\b", "rhel"),
        (r"\b(server|desktop|pro|professional|home|enterprise|slim|core)\b", " "),
    )
)


@dataclass(frozen=True)
class System:
    image: str | None = None
    python: str | None = None
    glibc: str | None = None
    names: tuple[str, ...] = ()


@cache
def canonical_os(value: str) -> str:
    """As the `os` axis spells it: ubuntu22.04 for "Ubuntu Server 22.04.1 LTS", then any further words."""
    text = value.lower()
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    tokens = text.split()
    named = next((os for os, entry in systems().items() if set(entry.names) & set(tokens)), None)
    if named:
        return f"{named} wsl" if "wsl" in tokens else named
    if set(tokens) & set(_DISTRIBUTIONS):
        tokens = [token for token in tokens if token != "linux"]
    if len(tokens) < 2 or not re.fullmatch(r"[\d.]+", tokens[1]):
        return " ".join(tokens) or value.strip().lower()
    name, version, *rest = tokens
    parts = {"ubuntu": 2, "debian": 1}.get(name)  # their point releases are one system
    return " ".join([name + ".".join(version.split(".")[:parts]), *rest])


@cache
def family(value: str) -> Platform | None:
    names = set(re.findall(r"[a-z]+", canonical_os(value)))
    # WSL runs Linux wheels on a Linux kernel, so a result there is no Windows result.
    if names & {"linux", "wsl", *_DISTRIBUTIONS} or canonical_os(value) in systems():
        return "linux"
    if names & {"windows", "windowsserver"}:
        return "windows"
    return "macos" if "macos" in names else None


def satisfies(actual: str | None, asked: str) -> bool:
    """Whether a system is what an `os` value asks for: debian12 is `debian12`, `debian` and `linux`."""
    if actual is None:
        return False
    if canonical_os(asked) in (canonical_os(actual), family(actual)):
        return True
    (name, version), (asked_name, asked_version) = split_os(actual), split_os(asked)
    name = "ubi" if (name, asked_name) == ("rhel", "ubi") else name  # a UBI image calls itself RHEL
    return name == asked_name and (not asked_version or is_within(version, asked_version))


def split_os(value: str) -> tuple[str, str]:
    """The name and the version, which may be empty."""
    text = canonical_os(value)
    found = re.fullmatch(r"([a-z]+)([\d.]+)", text)
    return (found[1], found[2]) if found else (text, "")


def system(os: str | None) -> System:
    """What is known of a system, which for one that the catalog lacks is a guess from its name."""
    if os is None:
        return System()
    if known := systems().get(canonical_os(os)):
        return known
    name, version = split_os(os)
    image = f"{name}:{version or 'latest'}" if name.isalpha() else None
    return System(image)


def is_catalogued(os: str) -> bool:
    return canonical_os(os) in systems()


def system_python(os: str | None) -> str | None:
    return system(os).python


@cache
def systems() -> dict[str, System]:
    return section("systems", _parse)


def _parse(_: str, entry: dict[str, Any]) -> System:
    return System(
        image=entry["image"],
        python=entry.get("python"),
        glibc=entry.get("glibc"),
        names=words(entry.get("names", [])),
    )
