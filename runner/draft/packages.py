"""Finds packages in pasted text: in installers' lists and locks, and in any report of names and versions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from runner.analysis.packages import MODULES
from runner.axes.parsing import parse_axis_value
from runner.axes.requirements import is_package_name
from runner.catalog.systems import family
from runner.errors import InputError

_NAME = r"[A-Za-z0-9][\w.-]{0,100}"
_VERSION = r"\d[\w.+!-]{0,100}"
_DOTTED = r"\d+\.\d(?:[\w.+!-]{0,100}\w)?"
_RELEVANT = re.compile(rf"\[(?:pip\d?|uv)\] +({_NAME})(?:==| \(| +)({_VERSION})")
_FROZEN = re.compile(
    rf"(?m)^({_NAME})(?:\[[\w,-]*\])? ?(?:==(?=\S*\.|\d{{2}}) ?({_VERSION})| @ (\S+))(?: *[;#\\].*)? *$"
)
_EDITABLE = re.compile(rf"(?m)^-e \S*#egg=({_NAME})")
_LIST_HEADER = re.compile(r"(?m)^(?:Package +Version.*\n[- ]+|# Name +Version +Build.*)\n")
_LISTED = re.compile(rf"({_NAME}) +({_VERSION})(?: +(\S+).*)? *(?:\n|$)")
# A record has its name on one line and its version on the next, as in a lock or from `pip show`.
_RECORD = re.compile(rf'(?mi)^name ?[=:] "?({_NAME})"? ?\nversion ?[=:] "?({_VERSION})"? ?$(\nsource = .*)?')
_CONDA_BUILD = r"(?:\w*py|\w*h[0-9a-f]{7}|\w*_\d|\d+\b(?![.,]))[\w.]*"
_CONDA = re.compile(rf"(?m)(?:^(?:- )?|\[conda\] )({_NAME})([ =])({_VERSION})\2({_CONDA_BUILD})")
_WHOLE = re.compile(r"(?m)^(?:dependencies:|# platform: |\[\[packages?\]\])")
_INSTALLED = re.compile(r"(?m)^Successfully installed (.*)")
# The rule for all reports: a label, perhaps "version" and a remark, then a version and at most a remark.
_LABELLED = re.compile(
    rf"(?mi)^[^\w\n]{{0,8}}(?P<name>[a-z][\w.-]{{0,100}}?)(?P<word>(?:[ _]|\.__)version(?:__)?)?"
    rf"(?: \([^()\n]{{0,60}}\))?(?P<between>[ *:=|]+|\n\n?)v?(?P<version>{_DOTTED})"
    r"(?:[ *|,.]*$| [(\[|#/])"
)
_PACKAGES = {module.lower(): name for name, module in reversed(MODULES.items())} | {
    "pytorch": "torch", "dateutil": "python-dateutil", "yaml": "pyyaml", "tf": "tensorflow",
    "lxml.etree": "lxml",
}  # fmt: skip
# These have versions too, but do not come from pip.
_SYSTEM = re.compile(
    r"c?python([-_](bits|abi))?|cuda(toolkit|-version|-toolkit)?|pytorch-cuda|cudnn|nvcc|nccl|rocm|hip|miopen|nvidia(-smi)?"
    r"|driver|os(-.*)?|kernel|platform|system|release|v|gcc|clang|llvm|msvc|cmake|bazel|g?libc|docker"
    r"|node(js)?|java|git|bogomips|(ana|mini)?conda|(micro)?mamba|uv|poetry"
)


@dataclass
class Packages:
    versions: dict[str, str] = field(default_factory=dict)  # normalised name → version or URL
    local: list[str] = field(default_factory=list)  # installed from the reporter's own disk
    complete: bool = False  # everything that was installed, not just what a tool finds relevant
    labelled: list[str] = field(default_factory=list)  # those that a report names. Its own tool comes first
    system: dict[str, str] = field(default_factory=dict)  # python, cuda, gcc and their kin
    twice: list[str] = field(default_factory=list)  # labelled with two versions, and so left out

    def add(self, name: str, version: str) -> None:
        if not is_package_name(name):
            return
        name = canonicalize_name(name)
        try:
            self.versions.setdefault(name, parse_axis_value(f"pip.{name}", version))
        except InputError:
            self.local.append(name)

    def add_from_conda(self, name: str, version: str, build: str) -> None:
        if _SYSTEM.fullmatch(name):
            self.system.setdefault(name, version)
        elif re.search(r"(?:^|_)py", build):  # conda's other builds are C libraries
            self.add(_PACKAGES.get(name, name), version)
        if name == "pytorch" and (cuda := re.search(r"cuda(\d+\.\d)", build)):
            self.system["cuda"] = cuda[1]


def read_packages(text: str) -> Packages:
    """The text has single spaces only. Of two versions of a package, that of the surer source counts."""
    packages = Packages()
    for name, version, url in _FROZEN.findall(text):
        packages.add(name, version or url)
    for is_conda, name, version, third in _listed(text):
        if is_conda:
            packages.add_from_conda(name, version, third)
        else:  # pip gives the folder of an editable package
            packages.add(name, "." if re.search(r"[/\\]", third) and "-packages" not in third else version)
    packages.local += map(canonicalize_name, _EDITABLE.findall(text))
    is_list = bool(packages.versions)
    for name, version in _RELEVANT.findall(text):
        packages.add(name, version)
    for name, _, version, build in _CONDA.findall(text):
        packages.add_from_conda(name, version, build)
    for name, version, source in _RECORD.findall(text):
        packages.add(name, "." if re.search("editable|virtual|directory|path", source) else version)
    packages.complete = is_list or bool(packages.versions and _WHOLE.search(text))
    for word in " ".join(_INSTALLED.findall(text)).split():
        if installed := re.fullmatch(rf"({_NAME}?)-({_DOTTED})", word):
            packages.add(*installed.groups())
    _add_labelled(packages, text)
    packages.local = [name for name in dict.fromkeys(packages.local) if name not in packages.versions]
    return packages


def is_conda_row(line: str) -> bool:
    return bool(_CONDA.match(line))


def _listed(text: str) -> Iterator[tuple[bool, str, str, str]]:
    for header in _LIST_HEADER.finditer(text):
        position = header.end()
        while line := _LISTED.match(text, position) or re.compile(r"_.*\n").match(text, position):
            position = line.end()
            if line.re is _LISTED:
                yield header[0].startswith("#"), line[1], line[2], line[3] or ""


def _add_labelled(packages: Packages, text: str) -> None:
    found: dict[str, dict[str, None]] = {}
    pinned = set()
    for line in _labelled(text):
        module = line["name"].lower()
        name = _PACKAGES.get(module) or canonicalize_name(module)
        found.setdefault(name, {})[re.sub(r"\.final\.0$", "", line["version"])] = None
        pinned |= {name} if "=" in line["between"] else set()
    for name, (version, *others) in found.items():
        if name in packages.versions or name in packages.local or name == "version":
            continue
        if any(not (other.startswith(version) or version.startswith(other)) for other in others):
            packages.twice.append(f"{name} ({', '.join([version, *others])})")
        elif _SYSTEM.fullmatch(name) or family(name):
            packages.system.setdefault(name, version)
        elif name in pinned or not packages.complete:  # what a whole list lacks was not installed
            packages.add(name, version)
            packages.labelled += [] if name in pinned else [name]


def _is_label(line: re.Match[str]) -> bool:
    """A heading must say "version". One equals sign is code or a variable, unless conda listed it."""
    if "\n" in line["between"]:
        return bool(line["word"])
    return line["between"].count("=") != 1 or line[0].startswith("- ")


def _labelled(text: str) -> Iterator[re.Match[str]]:
    """`loss: 0.25` has the same shape, so two bare numbers count only beside a line that is a version."""
    lines = [line for line in _LABELLED.finditer(text) if _is_label(line)]
    groups: list[list[re.Match[str]]] = []
    for line in lines:
        if not groups or text.count("\n", groups[-1][-1].end(), line.start()) > 1:
            groups.append([])
        groups[-1].append(line)
    for group in groups:
        is_report = any(line["word"] or re.match(r"\d+\.\d+\.\d", line["version"]) for line in group)
        for line in group:
            name = line["name"].lower()
            if is_report or "==" in line["between"] or name in ("torch", "pytorch", "python", "cuda"):
                yield line
