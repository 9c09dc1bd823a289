"""Reads environments from a pasted bug report: the machine, and with `packages` what is installed."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from packaging.utils import canonicalize_name

from runner.axes.parsing import parse_axis_value
from runner.axes.syntax import wheel_cuda
from runner.catalog.gpus import capability
from runner.catalog.numbers import minor
from runner.catalog.systems import canonical_os, family, split_os
from runner.draft.packages import Packages, is_conda_row, read_packages
from runner.errors import InputError
from runner.files import MIB, read_paste, source_name
from runner.wording import series

MAX_BYTES = 4 * MIB

_KEYS = (
    "PyTorch version", "Is debug build", "CUDA used to build PyTorch", "ROCM used to build PyTorch", "OS",
    "GCC version", "Clang version", "CMake version", "Libc version", "Python version", "Python platform",
    "Is CUDA available", "CUDA runtime version", "CUDA_MODULE_LOADING set to", "GPU models and configuration",
    "Nvidia driver version", "cuDNN version", "CUDA/cuDNN version", "Is XPU available", "HIP runtime version",
    "MIOpen runtime version", "Is XNNPACK available", "Caching allocator config", "CPU",
    "Versions of relevant libraries",
)  # fmt: skip
# Keys are found anywhere, since forums and mail join lines. Issue forms add a remark to them.
_KEY = re.compile(rf"(?<![\w/])({'|'.join(_KEYS)})(?: \([^)\n]{{0,80}}\))?\** *:\**", re.IGNORECASE)
_START = re.compile(r"PyTorch version *:[^:]{0,100}Is debug build", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"(?i)could not collect|no cuda|none$|n/a|probably one of|$")
_GPU = re.compile(r"GPU \d+: *(\w[\w .+-]{0,80}?) ?(?=GPU \d+:|[(\n]|$)")
_TRACEBACK_PACKAGE = re.compile(r"(?:site|dist)-packages[/\\](\w+)")
_OTHER_FACTS = ("GCC version", "Clang version", "Libc version", "cuDNN version", "ROCM used to build PyTorch")
# Outside collect_env, each tool has its own label for these.
_SYSTEM_LINE = re.compile(
    r"(?mi)^\W{0,8}(?:os|operating system|platform|system|machine)\b[^:\n]{0,30}(?::|\n)\W{0,8}(.*)"
    r"|^\W{0,8}(windows \d+)\W*$"
)
_GPU_LINE = re.compile(
    r"(?mi)^\W{0,8}(?:gpu|accelerator|device)[^:\n]{0,30}(?::|\n)\W{0,8}(\w[\w .+-]*)"
    r"|^\| \d+ (\w[\w .+-]*?) (?:On|Off|WDDM|TCC) \|"
)
_DRIVER = re.compile(r"(?i)\bdriver(?: version)?\W{1,6}(\d{3}\.[\d.]*\d)")
_DRIVERS_CUDA = re.compile(r"NVIDIA-SMI .*CUDA Version: ([\d.]+)")
_BUILDS = {"rocm": "ROCm", "xpu": "Intel XPU", "hpu": "Intel Gaudi"}
_VERSION_LIKE = re.compile(
    r"(?i)(?<![\w./\\-])(?<!\[GCC )(?<!\[Clang )v?(\d+\.\d+\.\d+)|version\W{1,6}(\d+\.\d+)"
)


@dataclass(frozen=True)
class Paste:
    """One environment. A fact that the paste does not give is left out."""

    source: str
    facts: dict[str, str]  # by axis: gpu, driver, os, python, torch, cuda, toolkit, env.NAME
    packages: Packages
    others: dict[str, str] = field(default_factory=dict)  # facts that no axis sets, such as the compiler
    suspects: tuple[str, ...] = ()  # the packages in a traceback, innermost first
    build: str | None = None  # of a torch that is neither for CUDA nor for the CPU: "ROCm"
    machine: str | None = None  # one that is no x86: "an Arm machine"
    drivers_cuda: str | None = None  # what nvidia-smi shows
    unread: tuple[str, ...] = field(default=(), compare=False)  # lines with a version that was not taken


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
        whole = text if len(starts) == 1 else text[start:end]
        paste = _read_paste(source, whole, _read_keys(text[start:end]), suspects)
        if paste not in pastes:
            pastes.append(paste)
    packages = pastes[0].packages
    if packages.twice and not (packages.complete or _START.search(text)):
        problem = f"it gives several versions of {series(packages.twice, most=3)}"
        raise InputError(f"{problem}; give each environment a file of its own, the working one first", source)
    if not (pastes[0].facts or packages.versions):
        advice = "paste `python -m torch.utils.collect_env`, `pip freeze`, or lines like `numpy: 2.0.2`"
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


def _read_paste(source: str, text: str, values: dict[str, str], suspects: tuple[str, ...]) -> Paste:
    def first(pattern: str, key: str) -> str | None:
        found = re.match(pattern, values.get(key.lower(), ""), re.ASCII)
        return found[0].strip() if found else None

    packages = read_packages(text)
    listed_torch = packages.versions.pop("torch", "")
    torch = first(r"\d+\.\d+[\w.+]*\w|\d+\.\d+", "PyTorch version") or listed_torch
    build = _build(torch, values)
    toolkit = first(r"\d+\.\d+", "CUDA runtime version")
    systems = [
        values.get("os", ""),
        *map("".join, _SYSTEM_LINE.findall(text)),
        *map(" ".join, packages.system.items()),
    ]
    facts = {
        "gpu": None if build else first(r"\w[\w .+-]*", "GPU models and configuration") or _gpu(text),
        "driver": first(r"\d{3}\.[\d.]*\d", "Nvidia driver version")
        or next(iter(_DRIVER.findall(text)), None),
        "os": next(filter(None, map(_system, systems)), None),
        "python": first(r"[23]\.\d+(\.\d+)?", "Python version") or packages.system.get("python"),
        "torch": torch if torch[:1].isdigit() else None,
        "cuda": None if build else _cuda(values, torch, packages),
        "toolkit": toolkit,
        "env.CUDA_MODULE_LOADING": first(r"\w+", "CUDA_MODULE_LOADING set to"),
    }
    if values.get("is cuda available", "").lower() in ("no", "false") and not build:
        facts["gpu"] = "none"  # whatever GPUs the machine has, torch did not use them
    others = {key: values[key.lower()] for key in _OTHER_FACTS if key.lower() in values}
    usable = {axis: fact for axis, fact in facts.items() if fact and _is_value(axis, fact)}
    taken = " ".join(
        [*usable.values(), *values.values(), *packages.versions.values(), *packages.system.values()]
    )
    drivers_cuda = next(iter(_DRIVERS_CUDA.findall(text)), None)
    machine = _machine(" ".join([*systems, values.get("python platform", "")]), usable.get("os"))
    unread = _unread(text, f"{taken} {drivers_cuda}")
    return Paste(source, usable, packages, others, suspects, build, machine, drivers_cuda, unread)


def _build(torch: str, values: dict[str, str]) -> str | None:
    signs = torch.partition("+")[2] + " rocm" * ("rocm used to build pytorch" in values)
    signs += " xpu" * (values.get("is xpu available") == "True")
    return next((name for sign, name in _BUILDS.items() if sign in signs), None)


def _gpu(text: str) -> str | None:
    """The first that the catalog knows, since nvidia-smi cuts long names and people write anything."""
    names = (named.strip() or row for named, row in _GPU_LINE.findall(text))
    return next((name for name in names if capability(name) and re.search("[A-Za-z]", name)), None)


def _machine(platform: str, os: str | None) -> str | None:
    if "tegra" in platform.lower():
        return "a Jetson, an Arm board (aarch64, Tegra)"
    other = re.search(r"aarch64|arm64|ppc64le|s390x|riscv64", platform)
    return f"a machine of another architecture ({other[0]})" if other and os != "macos" else None


def _unread(text: str, taken: str) -> tuple[str, ...]:
    """Conda's C libraries are passed over on purpose, and a lock's addresses repeat its versions."""
    known = set(re.findall(r"(?=(\d+\.\d+))(\d+\.\d+(?:\.\d+)?)", taken))
    versions = {version for pair in known for version in pair}
    lines = (line.strip() for line in text.split("\n") if not is_conda_row(line))
    return tuple(
        dict.fromkeys(
            line[:100]
            for line in lines
            if any((full or short) not in versions for full, short in _VERSION_LIKE.findall(line[:300]))
        )
    )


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
    listed = (packages.system.get(name) for name in ("cuda", "pytorch-cuda", "cuda-version", "cudatoolkit"))
    return stated or (minor(next(runtimes, "")) if torch else None) or minor(next(filter(None, listed), ""))


def _system(text: str) -> str | None:
    """An `os` value: a Linux distribution with its version, or else just the family."""
    if not (platform := family(text)):
        return None
    name, version = split_os(canonical_os(re.sub(r"\(.*", "", text)).partition(" ")[0])
    if platform != "linux" or not version or name == "linux":
        return platform
    return name + (version if name == "ubuntu" else version.partition(".")[0])
