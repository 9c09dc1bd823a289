"""What the analysis concludes. Every text here is plain: each report format escapes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from runner.model.evidence import Evidence, Observation, Outcome
from runner.model.matrix import Cell

Status = Literal["tracks", "tentative", "ambiguous", "everywhere", "unexplained"]


@dataclass(frozen=True)
class Term:
    """`values`, or inclusive bounds. The axis may be derived: `gpu.sm`, `os.family`."""

    axis: str
    values: tuple[str, ...] | None = None
    min: str | None = None
    max: str | None = None


@dataclass(frozen=True)
class Gap:
    """Neighbouring tested values on either side of a threshold. What lies between is untested."""

    axis: str
    good: str
    bad: str
    held: Cell  # the other axes' values, in a cell where the threshold shows


@dataclass(frozen=True)
class Explanation:
    text: str
    confidence: float
    when: tuple[tuple[Term, ...], ...]  # alternatives, each a set of terms that all hold
    gaps: tuple[Gap, ...] = ()
    causes: tuple[str, ...] = ()  # `text` in its parts, any of which is enough
    edges: tuple[Gap, ...] = ()  # `gaps`, and the thresholds with no value between their ends


@dataclass(frozen=True)
class Change:
    name: str
    passing: str | None  # None: absent
    failing: str | None
    kind: Literal["package", "build", "library", "system"] = "package"
    pulled_in_by: tuple[str, ...] = ()  # the requested packages that brought it


@dataclass(frozen=True)
class Difference:
    """What differs between the nearest passing and failing cells."""

    passing: Cell
    failing: Cell
    summary: str  # "the only change: click 8.0.4 → 8.1.0"
    changes: tuple[Change, ...] = ()


@dataclass(frozen=True)
class Pin:
    """A tried cell with a package held at another version, which tells the package from the tracked axis."""

    axis: str  # the package's
    cell: Cell
    unpinned: str  # the version that the cell had


@dataclass(frozen=True)
class Finding:
    signature: str | None
    status: Status
    headline: str  # one sentence: "Fails when werkzeug ≥ 3.0.0 and flask ≤ 2.2.2."
    explanations: tuple[Explanation, ...] = ()
    irrelevant: tuple[str, ...] = ()
    confounded_with: tuple[str, ...] = ()
    next: tuple[Cell, ...] = ()
    next_repeat: int | None = None  # how often to run `next`, where repeats are what is missing
    pin: Pin | None = None  # its cell is among `next`
    to_repeat: tuple[Cell, ...] = ()  # tried cells of which one more run, in this order, would lessen a doubt
    lead: str | None = None  # the headline without its causes, where they are better shown as a list
    # Sentences that follow the headline: support, rates, gaps, what made no difference, confounding.
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # those of the notes without which the headline would mislead
    rival: str | None = None  # the headline's clause on a package that may be the cause
    other_signatures: tuple[str, ...] = ()  # further errors that are counted as this failure
    failing: tuple[Cell, ...] = ()  # the cells that showed it, the best example first
    excerpt: str | None = None
    difference: Difference | None = None
    in_headline: int = 0  # how many of the explanations the headline states


@dataclass(frozen=True)
class Shift:
    """A number is higher in some cells. In `difference` and in gaps, low stands as passing."""

    metric: str  # `metric`, or one of MEASURES
    status: Status
    text: str  # one sentence: "The time is 2.0× (1.9 to 2.1) with jsonschema ≥ 4.18.0."
    low: float
    high: float
    ratio: float | None = None  # high ÷ low; None unless both are above zero
    interval: tuple[float, float] | None = None  # of the ratio, at 95%
    explanations: tuple[Explanation, ...] = ()  # of the higher cells; several where they tie
    doubts: tuple[str, ...] = ()  # sentences without which the text would mislead
    notes: tuple[str, ...] = ()  # further sentences: the evidence and the noise
    confounded_with: tuple[str, ...] = ()
    difference: Difference | None = None  # between the nearest low and high cells
    pin: Pin | None = None
    higher: tuple[Cell, ...] = ()  # the tried cells that meet the condition
    to_repeat: tuple[Cell, ...] = ()  # tried cells of which one more run each would lessen a doubt
    rival: str | None = None  # the text's clause on a package that may be the cause


@dataclass(frozen=True)
class Unmoved:
    """A number in which no shift was found."""

    metric: str
    text: str  # one sentence: "The time shows no change beyond ±4% along any axis."
    within: float | None = None  # that share; None where the runs give none
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    to_repeat: tuple[Cell, ...] = ()


@dataclass(frozen=True)
class ResultGroup:
    """The cells that gave one result."""

    cells: tuple[Cell, ...]
    digest: str
    sample: str
    explanation: Explanation | None = None  # the condition that picks these cells and no others
    first_difference: str | None = None  # from the first group


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. In `difference`, the earlier result stands as passing."""

    status: str  # a finding's, or `same`, `nondeterministic` or `missing`
    headline: str
    subject: str = "The output"
    groups: tuple[ResultGroup, ...] = ()
    nondeterministic: tuple[Cell, ...] = ()
    tracked: tuple[str, ...] = ()
    details: tuple[str, ...] = ()  # sentences that follow the headline
    notes: tuple[str, ...] = ()  # on the evidence
    rival: str | None = None
    difference: Difference | None = None  # between the nearest cells of the two main groups
    to_repeat: tuple[Cell, ...] = ()


@dataclass(frozen=True)
class CellResult:
    cell: Cell
    outcome: Outcome
    runs: int = 0
    failures: int = 0
    signature: str | None = None  # the most frequent one
    reason: str | None = None
    host: str | None = None
    metric: float | None = None  # the median
    resolved: Mapping[str, str] = field(default_factory=dict)
    disputed: bool = False  # its sources disagree
    observations: tuple[Observation, ...] = ()


@dataclass(frozen=True)
class Report:
    evidence: Evidence
    cells: tuple[CellResult, ...]
    findings: tuple[Finding, ...] = ()
    warnings: tuple[str, ...] = ()
    shifts: tuple[Shift, ...] = ()  # of each number, first the one that explains most
    unmoved: tuple[Unmoved, ...] = ()
    comparison: Comparison | None = None
