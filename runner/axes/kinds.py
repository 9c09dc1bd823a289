"""The table of axis kinds. Parsing, order, neighbours, ranges, help and the schema all derive from it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cache, partial
from typing import Literal

from packaging.utils import canonicalize_name
from packaging.version import Version

from runner.axes import conda, syntax
from runner.axes.values import matching, one_of, parse_count, parse_size
from runner.catalog.components import COMPONENTS
from runner.catalog.gpus import canonical_gpu, capability
from runner.catalog.systems import canonical_os, family

FLAVORS = ("base", "runtime", "devel", "cudnn-runtime", "cudnn-devel")


class Stage(Enum):
    """When a value takes effect."""

    HOST = "host"  # picks the host and its GPU
    BASE = "base"  # picks the base image or the interpreter
    INSTALL = "install"  # picks packages
    SETUP = "setup"  # reaches the `setup` script
    RUN = "run"  # cells that differ only here share their environment and their placement


@dataclass(frozen=True)
class AxisKind:
    name: str  # one that ends in a dot is a prefix, which `parse_name` completes
    stage: Stage = Stage.BASE
    help: str = ""
    examples: tuple[str, ...] = ()
    title: str | None = None  # what sentences call it, if not by its name
    aliases: tuple[str, ...] = ()  # columns gathered by hand that mean this axis
    near_names: tuple[str, ...] = ()  # other names for which an error suggests it

    parse: Callable[[str], str] | None = None  # None: only reports have this axis, never a matrix
    parse_name: Callable[[str], str] = str
    keywords: tuple[str, ...] = ()  # values taken in any letter case, whatever `parse` says
    has_days: bool = False
    canonical: Callable[[str], str] = syntax.canonical_version  # one text for all spellings of a value
    derives: Mapping[str, Callable[[str], str | None]] = field(default_factory=dict)

    # "guessed": values that look like numbers are ordered. "listed": also, but `bisect` goes by the list.
    order: Literal["version", "guessed", "listed"] | None = None
    version: Callable[[str], Version | None] | None = None  # where the canonical text is no version
    step: Literal["release", "minor", "commit"] | None = None  # the values that can be listed between two

    sets: Literal["package", "conda", "component", "variable"] | None = (
        None  # the one that has the axis's name
    )
    unset: str | None = None  # the value that removes the variable
    brings_packages: bool = False  # another value changes packages that no label names

    @property
    def is_prefix(self) -> bool:
        return self.name.endswith(".")

    @property
    def usage(self) -> str:
        return f"{self.name}NAME" if self.is_prefix else self.name

    @property
    def has_ranges(self) -> bool:
        """Whether a matrix may say `A..B`."""
        return self.step in ("release", "commit")

    @property
    def limits_hosts(self) -> bool:
        """Whether a value can rule a host out. Without containers, a system does."""
        return self.stage is Stage.HOST or self.name.partition(".")[0] == "os"

    @property
    def is_bisectable(self) -> bool:
        return self.step is not None or self.order == "listed"


def _canonical_cuda(value: str) -> str:
    return syntax.canonical_version(syntax.cuda_version(syntax.plain(value)))


def _component(
    name: str, example: str, canonical: Callable[[str], str] = syntax.canonical_version
) -> AxisKind:
    # The order is guessed, since a column gathered by hand under such a name may say on and off.
    return AxisKind(
        name, Stage.INSTALL, f"The {COMPONENTS[name]} under torch, in place of its own pin.",
        (example, "default"),
        parse=syntax.parse_component, keywords=("default", "latest"), canonical=canonical,
        order="guessed", step="release", sets="component", brings_packages=True,
    )  # fmt: skip


# fmt: off
_TABLE = (
    AxisKind(
        "gpu", Stage.HOST, "Picks a host and a GPU.", ("A100", "H100", "RTX 4090", "sm86", "any", "none"),
        aliases=("card",), near_names=("device", "sm", "gpu.sm"),
        parse=matching(r"(?!.* --)\w[\w .,()+/-]*", "a GPU such as A100, RTX 4090, sm86, any or none"),
        canonical=canonical_gpu, derives={"gpu.sm": capability},
    ),
    AxisKind(
        "driver", Stage.HOST, "Picks a host with this NVIDIA driver.", ("535",),
        aliases=("nvidia driver", "gpu driver"),
        parse=matching(r"[vr]?[0-9]{3,4}(\.[0-9]{1,4}){0,2}", "a driver version such as 535 or 535.104.05"),
        canonical=lambda value: syntax.canonical_version(re.sub(r"^r(?=\d)", "", syntax.plain(value))),
        order="version",
    ),
    AxisKind(
        "host", Stage.HOST, "A name from the hosts file.", near_names=("machine",),
        parse=matching(r"\w[\w.-]{0,62}", "a host's name: up to 63 letters, digits and . _ -"), canonical=str,
    ),
    AxisKind(
        "cuda", Stage.BASE, "The CUDA that the code runs: torch's variant, and the base image's.",
        ("11.8", "cu121", "cpu"),
        parse=syntax.parse_cuda, canonical=_canonical_cuda, order="version", step="minor",
    ),
    AxisKind(
        "toolkit", Stage.BASE, "The base image's CUDA alone.", ("11.8", "12.1"),
        aliases=("cuda toolkit",), near_names=("nvcc",),
        parse=syntax.parse_cuda, canonical=_canonical_cuda, order="version", step="minor",
    ),
    AxisKind(
        "os", Stage.BASE, "The base image, or a native host that has it.",
        ("ubuntu22.04", "debian12", "windows", "linux"),
        aliases=("operating system", "platform"), near_names=("distro", "os.family"),
        parse=matching(
            r"(?!.* --)[a-z][\w .:-]*",
            "a system such as ubuntu22.04, debian12, rockylinux9, windows or linux",
        ),
        canonical=canonical_os, derives={"os.family": family},
    ),
    AxisKind(
        "image", Stage.BASE, "An image with its own Python and packages.", ("default",),
        parse=syntax.parse_image, keywords=("default",), canonical=str, brings_packages=True,
    ),
    AxisKind(
        "python", Stage.BASE, "The interpreter. Two parts mean the newest patch.", ("3.11", "3.12.4"),
        aliases=("py",),
        parse=matching(
            r"[23]\.[0-9]{1,2}(\.[0-9]{1,2}((a|b|rc)[0-9])?)?t?", "a Python version such as 3.10 or 3.12.4"
        ),
        canonical=syntax.canonical_python, order="version", step="minor",
    ),
    AxisKind(
        "torch", Stage.INSTALL, "A release, a nightly's day, or a range A..B.",
        ("2.0.1", "2023-11-30", "nightly", "rc", "installed"),
        aliases=("pytorch", "pip.torch"), near_names=("nightly",),
        parse=syntax.parse_torch, keywords=("nightly", "rc", "installed", "latest"), has_days=True,
        canonical=syntax.canonical_build, derives={"cuda": syntax.wheel_cuda},
        order="version", version=syntax.torch_version, step="release", sets="package", brings_packages=True,
    ),
    _component("cudnn", "9.1", canonical=syntax.canonical_cudnn),
    _component("cublas", "12.4"),
    _component("nccl", "2.21"),
    _component("triton", "3.1"),
    AxisKind(
        "date", Stage.INSTALL, "Unpinned packages resolve as of the end of this day, UTC.", ("2022-03-28",),
        parse=syntax.parse_day, has_days=True, canonical=syntax.canonical_build,
        order="version", step="release", brings_packages=True,
    ),
    AxisKind(
        "gpus", Stage.HOST, "How many GPUs a cell needs.", ("1", "2"),
        parse=syntax.kept_as_typed(partial(parse_count, least=0)), order="guessed",
    ),
    AxisKind(
        "shm", Stage.RUN, "The size of /dev/shm.", ("64m", "8g"),
        parse=syntax.kept_as_typed(parse_size), order="guessed",
    ),
    AxisKind(
        "extra", Stage.INSTALL, "Installed last, in its own step.", ("none",),
        parse=str, keywords=("none",), canonical=str, brings_packages=True,
    ),
    AxisKind(
        "commit", Stage.INSTALL, "A tag, branch or SHA of `repo`, or a range A..B.", ("main", "v1.0..v2.0"),
        parse=syntax.parse_ref, canonical=str, order="listed", version=lambda _: None, step="commit",
        brings_packages=True,
    ),
    AxisKind("flavor", Stage.BASE, "Which nvidia/cuda image to start from.", FLAVORS, parse=one_of(*FLAVORS)),
    AxisKind(
        "pip.", Stage.INSTALL, "A version, a specifier or a range A..B.", ("latest", "none", "<2"),
        parse=syntax.parse_package_version, parse_name=syntax.parse_package_name, keywords=("latest", "none"),
        order="version", step="release", sets="package",
    ),
    AxisKind(
        "conda.", Stage.INSTALL, "A conda package's version, with a build if need be, or a range A..B.",
        ("1.26", "*=*mkl", "latest", "none"),
        parse=conda.parse_conda_value, parse_name=conda.parse_conda_name, keywords=("latest", "none"),
        order="version", step="release", sets="conda",
    ),
    AxisKind(
        "env.", Stage.RUN, "A variable at run time. Such cells share one environment.", ("unset",),
        parse=str, parse_name=syntax.parse_variable_name, canonical=str, order="guessed",
        sets="variable", unset="unset",
    ),
    AxisKind(
        "arg.", Stage.SETUP, "A variable for setup and the run, such as a git ref.",
        parse=str, parse_name=syntax.parse_variable_name, canonical=str, order="listed", sets="variable",
    ),
    AxisKind(
        "gpu.sm", Stage.HOST, title="GPU compute capability",
        canonical=lambda value: capability(value) or value, order="version",
    ),
    AxisKind("os.family", Stage.BASE, title="OS family"),
)
# fmt: on

KINDS = {kind.name: kind for kind in _TABLE}
MATRIX_KINDS = tuple(kind for kind in _TABLE if kind.parse)
_BY_ANY_NAME = {name: kind for kind in _TABLE for name in (kind.name, *kind.aliases)}
_UNKNOWN = AxisKind("", order="guessed")  # a column gathered by hand can be anything


@cache
def kind_of(axis: str) -> AxisKind:
    """The kind of an axis, or of a column gathered by hand under any of its usual names."""
    prefix, dot, _ = axis.partition(".")
    return KINDS.get(prefix + dot) or named_kind(axis) or _UNKNOWN


@cache
def named_kind(name: str) -> AxisKind | None:
    """The kind that a name such as `CUDA version` or `PyTorch (nightly)` stands for."""
    bare = re.sub(r"\s*\(.*\)$", "", name.strip().lower())
    return _BY_ANY_NAME.get(re.sub(r"[ _-]+(version|model|name)$", "", bare).replace("_", " "))


def bare_name(axis: str) -> str:
    """The name without its prefix."""
    kind = kind_of(axis)
    return axis.removeprefix(kind.name) if kind.is_prefix else axis


def title(axis: str) -> str:
    """The axis as a sentence names it."""
    return kind_of(axis).title or label(axis)


def label(axis: str) -> str:
    """The axis as reports name it. A prefix stays where it alone tells `arg.X` from `env.X`."""
    return axis if kind_of(axis).stage is Stage.SETUP else bare_name(axis)


@cache
def package_of(axis: str) -> str | None:
    """The normalised name of the package whose version the axis gives."""
    kind = kind_of(axis)
    if kind.sets != "package":
        return None
    return canonicalize_name(bare_name(axis) if kind.is_prefix else kind.name)


def conda_package_of(axis: str) -> str | None:
    return bare_name(axis) if kind_of(axis).sets == "conda" else None


def is_plain_package(axis: str) -> bool:
    """Whether the axis pins a package that is installed like any other. `torch` is planned by itself."""
    return kind_of(axis).name != "torch" and package_of(axis) is not None


def is_component(axis: str) -> bool:
    """Whether the axis swaps a library that torch pins. Its package's name depends on the cell."""
    return kind_of(axis).sets == "component"


def variable_of(axis: str) -> str | None:
    """The name of the variable that the axis sets."""
    return bare_name(axis) if kind_of(axis).sets == "variable" else None


def is_ordered(axis: str) -> bool:
    return kind_of(axis).order == "version"


def is_run_time(axis: str) -> bool:
    return kind_of(axis).stage is Stage.RUN
