"""What happened in the cells, whether the product ran them or people reported them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Literal

from runner.model.diagnosis import Diagnosis
from runner.model.hosts import HostInfo
from runner.model.instructions import Instructions
from runner.model.matrix import Axes, Cell, Compare, Metric
from runner.model.recipe import Environment
from runner.model.repo import Commit
from runner.model.shrinking import Culprit, Shrinking


class Outcome(str, Enum):
    PASS = "pass"
    FAIL = "fail"
    FLAKY = "flaky"
    SKIP = "skip"
    OTHER = "other"
    ERROR = "error"
    UNBUILDABLE = "unbuildable"
    UNSUPPORTED = "unsupported"
    NO_HOST = "no-host"
    NOT_RUN = "not-run"

    @classmethod
    def of(cls, runs: int, failures: int) -> Outcome:
        if not runs:
            return cls.NOT_RUN
        return cls.PASS if not failures else cls.FAIL if failures == runs else cls.FLAKY

    @cached_property
    def is_evidence(self) -> bool:
        return self in (Outcome.PASS, Outcome.FAIL, Outcome.FLAKY)


@dataclass(frozen=True)
class Blocked:
    """Why a cell gives no evidence without its command having run."""

    outcome: Outcome
    reason: str


@dataclass(frozen=True)
class Completion:
    """How a command ended, before anyone has judged it."""

    exit_code: int  # signal N is 128 + N; Windows codes are unsigned 32-bit
    seconds: float = 0.0
    timed_out: bool = False
    out_of_memory: bool = False
    node: str | None = None  # on a cluster


@dataclass(frozen=True)
class Output:
    """A command's output, with what a scan of all of it found: `text` may lack the middle."""

    text: str
    expected: str | None = None  # the first line that matched `expect`
    metric: float | None = None
    metric_text: str | None = None  # in place of the number: a digest or a version


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    signature: str | None = None  # for `fail` and `other`
    reason: str | None = None  # one line, for everything but `pass` and `fail`
    excerpt: str | None = None  # the few lines that show what went wrong
    host_fault: bool = False  # worth another try, on another host if there is one
    log: str | None = None  # of a failed build, in the run's folder
    is_expected: bool = False  # an `unbuildable` whose output matched `expect`


@dataclass(frozen=True)
class Content:
    """What one run gave to be compared. In a run's folder, `returned/DIGEST` holds all of it."""

    digest: str | None = None  # equal for equal values, however they were saved; None with a `problem`
    sample: str = ""
    problem: str | None = None  # "out.npy was not written"
    like: str | None = None  # the digest of its group, for a reader of results.json who lacks the files
    file: Path | None = field(default=None, compare=False)  # where all of it is; never stored


@dataclass(frozen=True)
class Observation:
    """One run of a cell, the reason it could not run, or one row gathered by hand."""

    cell: Cell
    outcome: Outcome
    runs: int = 0  # evidence only
    failures: int = 0
    reported: bool = False  # somebody's word without counts: it counts as one run
    signature: str | None = None
    reason: str | None = None
    excerpt: str | None = None
    metric: float | None = None
    host: str | None = None
    # What the cell really had, by axis name where one exists: python, torch, cuda, os, gpu, gpu.sm,
    # driver, glibc, pip.NAME.
    resolved: Mapping[str, str] = field(default_factory=dict)
    environment: Environment | None = None
    libraries: tuple[str, ...] = ()  # paths of the CUDA libraries that the run loaded
    seconds: float | None = None
    log: str | None = None  # relative to the run's folder
    log_tail: str | None = None  # the last few kilobytes
    source: str | None = None  # the stored run or the file that it came from
    note: str | None = None
    started: str | None = None  # when the run began: ISO 8601, UTC, to the microsecond, so that it sorts
    measured: Mapping[str, float] = field(default_factory=dict)  # by the names, and in the units, of MEASURES
    files: Mapping[str, str] = field(
        default_factory=dict
    )  # of `Matrix.collect` → its copy in the run's folder
    content: Content | None = None
    instructions: Instructions | None = None  # only in the first run of each environment
    is_expected: bool = False  # as in `Verdict`
    built_with: Mapping[str, str] = field(
        default_factory=dict
    )  # what a tested install gave its source builds

    @property
    def is_incremental(self) -> bool:
        return bool(self.environment and self.environment.is_incremental)


@dataclass(frozen=True)
class SourceRange:
    """Where to read what changed at a boundary."""

    text: str  # a sentence that leads to `url`, or says why there is none
    good: str | None = None  # a commit or a tag; None where it could not be checked
    bad: str | None = None
    url: str | None = None
    other_url: str | None = None  # a second guess, where `url` is one


@dataclass(frozen=True)
class Boundary:
    axis: str
    good: str | None
    bad: str | None
    direction: Literal["broke", "fixed", "changed", "rose", "fell"] | None
    untestable: tuple[str, ...] = ()
    confidence: float | None = None
    held: Cell = field(default_factory=Cell)  # the other axes' values
    further: tuple[Boundary, ...] = ()  # the other confirmed ones, all later on the axis
    widest_missed: int | None = None  # the widest window, in values, that the runs could have missed
    source: SourceRange | None = None
    commit: Commit | None = None  # the one that made the change
    # Of a number, where `good` is the earlier value. The step that matters most comes first.
    metric: str | None = None
    ratio: float | None = None  # later ÷ earlier
    interval: tuple[float, float] | None = None  # of the ratio, at 95%


@dataclass(frozen=True)
class Neighbours:
    """Two releases between which the index listed none."""

    axis: str
    low: str
    high: str


@dataclass(frozen=True)
class Triage:
    """What the steps of a triage concluded. Those with axes of their own have their runs elsewhere."""

    boundaries: tuple[Boundary, ...] = ()  # the confirmed ones, in the order in which they were found
    culprits: tuple[Culprit, ...] = ()
    on_culprits: tuple[str, ...] = ()  # the headline of its `shrink`, and the sentences beside that
    notes: tuple[str, ...] = ()  # doubts, and the steps that gave no answer


@dataclass(frozen=True)
class SearchSummary:
    stopped: Literal["confidence", "budget", "exhausted", "no-failure", "interrupted"]
    runs: int
    grid_cells: int
    grid_runs: int  # what `run` would have spent
    notes: tuple[str, ...] = ()  # such as what was covered, when nothing failed
    boundary: Boundary | None = None
    shrinking: Shrinking | None = None
    triage: Triage | None = None


@dataclass(frozen=True)
class Mode:
    """How a command gathers its evidence. Code tests these properties, never the command's name."""

    noun: str  # what a report calls it
    is_plan: bool = False  # nothing was run
    is_sample: bool = False  # cells of the matrix are left out on purpose
    is_hand_made: bool = False  # people reported the rows
    pools_failures: bool = False  # every failure counts alike, whatever its error
    finds_boundary: bool = False  # the result is a boundary on one axis
    finds_culprits: bool = False  # each axis has a good value and a bad one, and the result names some axes


Command = Literal["run", "plan", "search", "bisect", "shrink", "triage", "explain"]
MODES: Mapping[Command, Mode] = {
    "run": Mode("run"),
    "plan": Mode("plan", is_plan=True),
    "search": Mode("search", is_sample=True),
    "bisect": Mode("bisection", is_sample=True, pools_failures=True, finds_boundary=True),
    "shrink": Mode("search", is_sample=True, finds_culprits=True),
    "triage": Mode("triage", is_sample=True),
    "explain": Mode("table", is_sample=True, is_hand_made=True),
}


@dataclass(frozen=True)
class Evidence:
    """Everything a report is made from."""

    name: str
    axes: Axes
    observations: tuple[Observation, ...] = ()
    cells: tuple[Cell, ...] = ()  # planned cells, in order; one with no observation is `not-run`
    exclude: tuple[Axes, ...] = ()  # never proposed; matters where `cells` does not list the whole grid
    command: Command = "run"
    matrix: str | None = None  # the MATRIX argument that reruns it; None for rows gathered by hand
    flags: tuple[str, ...] = ()  # further arguments that a rerun needs, such as --set
    expect: str | None = None
    metric: Metric | None = None
    measure: tuple[str, ...] = ()
    compare: Compare | None = None
    repeat: int = 1
    steady: bool = False  # the user declared that the failure is not flaky
    hosts: tuple[HostInfo, ...] = ()
    notes: tuple[str, ...] = ()  # sentences for the reader: what was chosen, unchecked or disputed
    interrupted: bool = False
    search: SearchSummary | None = None
    started: str | None = None  # ISO 8601, UTC
    version: str | None = None  # of repromatrix
    gapless: tuple[str, ...] = ()  # axes that list every release between their ends, as a range does
    neighbours: tuple[Neighbours, ...] = ()  # looked up only for the bounds of findings
    reproducer: str | None = None  # a digest of all in the matrix that results depend on, but its cells
    timeout: float | None = None
    matrix_text: str | None = None  # the matrix that repeats the run, as YAML without secrets
    files: Mapping[str, str] = field(default_factory=dict)  # the text of the reproducer's small files
    files_not_shown: int = 0  # its other files
    diagnosis: Diagnosis | None = None
    folder: str | None = None  # where the run can be added to; never stored

    @property
    def mode(self) -> Mode:
        return MODES[self.command]

    @property
    def boundary(self) -> Boundary | None:
        return self.search.boundary if self.search else None

    @property
    def triage(self) -> Triage | None:
        return self.search.triage if self.search else None

    @property
    def shrinking(self) -> Shrinking | None:
        """A run that was killed stored none, but its axes still tell the two ends."""
        if not self.mode.finds_culprits:
            return None
        return (self.search and self.search.shrinking) or Shrinking.between(self.axes)
