"""Reads environments from a pasted bug report: collect_env, `pip freeze`, `pip list` or `conda list`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from packaging.utils import canonicalize_name

from runner.axes.parsing import parse_axis_value
from runner.axes.requirements import is_package_name
from runner.axes.syntax import wheel_cuda
from runner.catalog.numbers import minor
from runner.catalog.systems import canonical_os, family, split_os
from runner.errors import InputError
from runner.files import MIB, read_paste, source_name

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
MAX_BYTES = 4 * MIB

_KEYS = (
    "PyTorch version", "Is debug build", "CUDA used to build PyTorch", "ROCM used to build PyTorch", "OS",
    "GCC version", "Clang version", "CMake version", "Libc version", "Python version", "Python platform",
    "Is CUDA available", "CUDA runtime version", "CUDA_MODULE_LOADING set to", "GPU models and configuration",
    "Nvidia driver version", "cuDNN version", "CUDA/cuDNN version", "Is XPU available", "HIP runtime version",
    "MIOpen runtime version", "Is XNNPACK available", "Caching allocator config", "CPU",
    "Versions of relevant libraries",
)  # fmt: skip
# Keys are found anywhere, since forums and mail join lines. The remark is the one in PyTorch's issue form.
_KEY = re.compile(rf"(?<![\w/])({'|'.join(_KEYS)})(?: \(e\.g\.[^)\n]*\))?\** *:\**", re.IGNORECASE)
_START = re.compile(r"PyTorch version *:[^:]{0,100}Is debug build", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"(?i)could not collect|no cuda|none$|n/a|probably one of|$")
_GPU = re.compile(r"GPU \d+: *(\w[\w .+-]{0,80}?) ?(?=GPU \d+:|[(\n]|$)")
_TRACEBACK_PACKAGE = re.compile(r"(?:site|dist)-packages[/\\](\w+)")
_OTHER_FACTS = ("GCC version", "Clang version", "Libc version", "cuDNN version", "ROCM used to build PyTorch")


@dataclass
class Packages:
    versions: dict[str, str] = field(default_factory=dict)  # normalised name → version or URL
    local: list[str] = field(default_factory=list)  # installed from the reporter's own disk
    complete: bool = False  # everything that was installed, not just what collect_env finds relevant
    python: str | None = None  # conda lists it as a package

    def add(self, name: str, version: str) -> None:
        if not is_package_name(name):
            return
        name = canonicalize_name(name)
        try:
            self.versions.setdefault(name, parse_axis_value(f"pip.{name}", version))
        except InputError:
            self.local.append(name)


@dataclass(frozen=True)
class Paste:
    """One environment. A fact that the paste does not give is left out."""

    source: str
    facts: dict[str, str]  # by axis: gpu, driver, os, python, torch, cuda, toolkit, env.NAME
    packages: Packages
    others: dict[str, str] = field(default_factory=dict)  # facts that no axis sets, such as the compiler
    suspects: tuple[str, ...] = ()  # the packages in a traceback, innermost first


def read_pastes(path: Path) -> list[Paste]:
    """The file's environments: more than one if it holds several different outputs of collect_env."""
    text = re.sub(r"(?m)^[> \t]+|`", "", read_paste(path, MAX_BYTES))
    text = re.sub(r"\\([\[\]_])", r"\1", text)  # Markdown's escapes
    text = re.sub(r"[ \t]+", " ", text)
    source = source_name(path)
    suspects = tuple(dict.fromkeys(map(canonicalize_name, reversed(_TRACEBACK_PACKAGE.findall(text)))))
    starts = [start.start() for start in _START.finditer(text)] or [0]
    pastes: list[Paste] = []
    for start, end in pairwise([*starts, len(text)]):
        packages = read_packages(text if len(starts) == 1 else text[start:end])
        paste = _read_paste(source, _read_keys(text[start:end]), packages, suspects)
        if paste not in pastes:
            pastes.append(paste)
    if not (pastes[0].facts or pastes[0].packages.versions):
        advice = "paste the output of `python -m torch.utils.collect_env` or of `pip freeze`"
        raise InputError(f"found no versions in it; {advice}", source)
    return pastes


def _read_keys(text: str) -> dict[str, str]:
    """Each key's first real value, by the key in lower case."""
    values: dict[str, str] = {}
    keys = list(_KEY.finditer(text))
    for key, end in zip(keys, [*(key.start() for key in keys[1:]), len(text)], strict=False):
        name, rest = key[1].lower(), text[key.end() : end]
        first_line = rest.partition("\n")[0].strip()
        value = next(iter(_GPU.findall(rest)), first_line) if name.startswith("gpu") else first_line
        if not _PLACEHOLDER.match(value) or (name.startswith("cuda used") and value == "None"):
            values.setdefault(name, value[:200])
    return values


def _read_paste(source: str, values: dict[str, str], packages: Packages, suspects: tuple[str, ...]) -> Paste:
    def first(pattern: str, key: str) -> str | None:
        found = re.match(pattern, values.get(key.lower(), ""), re.ASCII)
        return found[0].strip() if found else None

    listed_torch = packages.versions.pop("torch", "")
    torch = first(r"\d+\.\d+[\w.+]*\w|\d+\.\d+", "PyTorch version") or listed_torch
    is_rocm = "rocm used to build pytorch" in values or "+rocm" in torch
    toolkit = first(r"\d+\.\d+", "CUDA runtime version")
    facts = {
        "gpu": None if is_rocm else first(r"\w[\w .+-]*", "GPU models and configuration"),
        "driver": first(r"\d{3}\.[\d.]*\d", "Nvidia driver version"),
        "os": _system(values.get("os", "")),
        "python": first(r"[23]\.\d+(\.\d+)?", "Python version") or packages.python,
        "torch": torch if torch[:1].isdigit() else None,
        "cuda": None if is_rocm else _cuda(values, torch, packages),
        "toolkit": toolkit,
        "env.CUDA_MODULE_LOADING": first(r"\w+", "CUDA_MODULE_LOADING set to"),
    }
    if values.get("is cuda available", "").lower() in ("no", "false") and not is_rocm:
        facts["gpu"] = "none"  # whatever GPUs the machine has, torch did not use them
    others = {key: values[key.lower()] for key in _OTHER_FACTS if key.lower() in values}
    usable = {axis: fact for axis, fact in facts.items() if fact and _is_value(axis, fact)}
    return Paste(source, usable, packages, others, suspects)


def _is_value(axis: str, text: str) -> bool:
    """Whether a matrix accepts the text, which may come from a line that was cut or edited."""
    try:
        parse_axis_value(axis, text)
    except InputError:
        return False
    return ".." not in text


def _cuda(values: dict[str, str], torch: str, packages: Packages) -> str | None:
    """What torch was built with. The "runtime version" is the local nvcc's, which torch does not use."""
    built_with = values.get("cuda used to build pytorch", "")
    if built_with == "None":
        return "cpu"
    runtimes = (
        version for name, version in packages.versions.items() if name.startswith("nvidia-cuda-runtime")
    )
    stated = minor(built_with) or wheel_cuda(torch) or minor(values.get("cuda/cudnn version", ""))
    return stated or (minor(next(runtimes, "")) if torch else None)


def _system(text: str) -> str | None:
    """An `os` value: a Linux distribution with its version, or else just the family."""
    if not (platform := family(text)):
        return None
    name, version = split_os(canonical_os(re.sub(r"\(.*", "", text)).partition(" ")[0])
    if platform != "linux" or not version:
        return platform
    return name + (version if name == "ubuntu" else version.partition(".")[0])


def read_packages(text: str) -> Packages:
    packages = Packages()
    for name, version, url in _FROZEN.findall(text):
        packages.add(name, version or url)
    for name, version, build in _listed(text):
        if name == "python":
            packages.python = version
        elif not build or build.startswith("py"):  # conda's other builds are C libraries
            packages.add(_CONDA_NAMES.get(name, name), version)
    packages.local += map(canonicalize_name, _EDITABLE.findall(text))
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
