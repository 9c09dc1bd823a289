"""Installed packages in a paste: from collect_env, `pip freeze`, `pip list` or `conda list`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from runner.errors import InputError
from runner.spec.axis_values import parse_axis_value
from runner.spec.requirements import is_package_name, normal_name

_NAME = r"[A-Za-z0-9][\w.-]{0,100}"
_VERSION = r"\d[\w.+!-]{0,100}"
_RELEVANT = re.compile(rf"\[(?:pip\d?|uv)\] +({_NAME})(?:==| \(| +)({_VERSION})")
_RELEVANT_CONDA = re.compile(rf"\[conda\] +({_NAME}) +({_VERSION}) +py")
_FROZEN = re.compile(
    rf"(?m)^({_NAME})(?:\[[\w,-]*\])? ?(?:==(?=\S*\.|\d{{2}}) ?({_VERSION})| @ (\S+))(?: *[;#\\].*)? *$"
)
_EDITABLE = re.compile(rf"(?m)^-e \S*#egg=({_NAME})")
_LIST_HEADER = re.compile(r"(?m)^(?:Package +Version.*\n[- ]+|# Name +Version +Build.*)\n")
_LISTED = re.compile(rf"({_NAME}) +({_VERSION})(?: +(\S+).*)? *(?:\n|$)")
_CONDA_NAMES = {"pytorch": "torch"}


@dataclass
class Packages:
    versions: dict[str, str] = field(default_factory=dict)  # normalised name → version or URL
    local: list[str] = field(default_factory=list)  # installed from the reporter's own disk
    complete: bool = False  # everything that was installed, not just what collect_env finds relevant
    python: str | None = None  # conda lists it as a package

    def add(self, name: str, version: str) -> None:
        if not is_package_name(name):
            return
        name = normal_name(name)
        try:
            self.versions.setdefault(name, parse_axis_value(f"pip.{name}", version))
        except InputError:
            self.local.append(name)


def read_packages(text: str) -> Packages:
    packages = Packages()
    for name, version, url in _FROZEN.findall(text):
        packages.add(name, version or url)
    for name, version, build in _listed(text):
        if name == "python":
            packages.python = version
        elif not build or build.startswith("py"):  # conda's other builds are C libraries
            packages.add(_CONDA_NAMES.get(name, name), version)
    packages.local += map(normal_name, _EDITABLE.findall(text))
    packages.complete = bool(packages.versions)
    for name, version in _RELEVANT.findall(text):
        packages.add(name, version)
    for name, version in _RELEVANT_CONDA.findall(text):
        packages.add(_CONDA_NAMES.get(name, name), version)
    packages.local = [name for name in dict.fromkeys(packages.local) if name not in packages.versions]
    return packages


def _listed(text: str) -> Iterator[tuple[str, str, str]]:
    for header in _LIST_HEADER.finditer(text):
        position = header.end()
        while line := _LISTED.match(text, position) or re.compile(r"_.*\n").match(text, position):
            position = line.end()
            if line.re is _LISTED:
                yield line[1], line[2], line[3] or ""
