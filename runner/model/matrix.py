"""A matrix file as data. Axis names and values stay exactly as the user typed them."""

import hashlib
import json
from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from runner.model.project import Conda, Project
from runner.model.repo import Repo

Platform = Literal["linux", "windows", "macos"]
Axes = Mapping[str, tuple[str, ...]]
MEASURES = ("time", "memory", "gpu-memory")  # in seconds, MiB and MiB


class Cell(Mapping[str, str]):
    """One value per axis. In rows gathered by hand, an axis that is missing is unknown."""

    __slots__ = ("_hash", "_values")

    def __init__(self, values: Mapping[str, str] | Iterable[tuple[str, str]] = ()) -> None:
        self._values = dict(values)
        self._hash = hash(frozenset(self._values.items()))

    def __getitem__(self, axis: str) -> str:
        return self._values[axis]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    # Mapping's own versions of these go through __getitem__, which shows on 10,000 cells.
    def __contains__(self, axis: object) -> bool:
        return axis in self._values

    def get(self, axis: str, default: Any = None) -> Any:
        return self._values.get(axis, default)

    def items(self) -> ItemsView[str, str]:
        return self._values.items()

    def values(self) -> ValuesView[str]:
        return self._values.values()

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self._values == (other._values if isinstance(other, Cell) else other)

    def __repr__(self) -> str:
        return f"Cell({self._values!r})"

    @property
    def key(self) -> str:
        """A stable name that is safe in paths and job names, whatever the values hold."""
        return hashlib.sha256(json.dumps(self._values, sort_keys=True).encode()).hexdigest()[:12]

    def describe(self) -> str:
        return " ".join(f"{axis}={value}" for axis, value in self._values.items())


@dataclass(frozen=True)
class Script:
    """`run` or `setup`. A plain string in the file fills both fields."""

    linux: str | None = None
    windows: str | None = None

    def on(self, platform: Platform) -> str | None:
        return self.windows if platform == "windows" else self.linux


@dataclass(frozen=True)
class Extra:
    name: str
    packages: tuple[str, ...]
    index: str | None = None
    no_deps: bool = False
    no_build_isolation: bool = False


@dataclass(frozen=True)
class Metric:
    """The last match of `pattern` in the output: its first group, or the whole match."""

    pattern: str
    min: float | None = None
    max: float | None = None
    timed: bool = True  # it may be a time, so nothing runs beside it


@dataclass(frozen=True)
class Compare:
    """What cells are grouped by. Two numbers agree within `atol` plus `rtol` times the larger."""

    file: str | None = None  # a POSIX path in the working folder; None: what the run prints
    rtol: float = 0.0
    atol: float = 0.0


@dataclass(frozen=True)
class Matrix:
    name: str
    run: Script
    axes: Axes
    path: Path | None = None
    extras: Mapping[str, Extra] = field(default_factory=dict)  # every `extra` value but `none`, by label
    exclude: tuple[Axes, ...] = ()
    include: tuple[Axes, ...] = ()
    only: Axes = field(default_factory=dict)  # from --only; applies last, to included cells too
    expect: str | None = None
    override: tuple[str, ...] = ()  # packages whose version here wins over what others require
    bug_in: str = "run"  # or "install": a failed install is the failure
    metric: Metric | None = None
    measure: tuple[str, ...] = ()  # of MEASURES
    compare: Compare | None = None
    collect: tuple[str, ...] = ()  # files to bring back from each run's working folder; no key sets this
    files: Mapping[str, Path] = field(default_factory=dict)  # POSIX path in the working folder → file
    packages: tuple[str, ...] = ()
    project: Project | None = None  # from `requirements`, `project`, and the pip part of `conda`
    conda: Conda | None = None
    requires_python: str = ""  # a specifier, for cells that name no Python
    apt: tuple[str, ...] = ()
    setup: Script | None = None
    repo: Repo | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    flavor: str | None = None
    gpus: int | None = None
    memory: int | None = None  # bytes
    shm: int | None = None  # bytes
    offline: bool = False  # `network: none`
    repeat: int = 1
    is_repeat_given: bool = False  # then `run` makes exactly that many runs
    timeout: float = 600.0  # seconds
    notes: tuple[str, ...] = ()  # on what may be a slip in the file, a sentence each
    unchecked: tuple[str, ...] = ()  # ranges that could not be listed, a sentence each
    # The file's keys as text, lists and dicts, from which the matrix is written again. Its paths are those
    # of the working folder, or absolute.
    document: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    argument: str | None = None  # MATRIX as the user gave it, for the commands that reports print
    flags: tuple[str, ...] = ()  # the further arguments that make this matrix from the file

    @property
    def is_timed(self) -> bool:
        """Whether other work on a host may change the numbers of a run."""
        return "time" in self.measure or bool(self.metric and self.metric.timed)
