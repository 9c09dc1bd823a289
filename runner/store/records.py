"""The records of a run. `environment` records hold an `Environment`, which many attempts share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from runner.model import Completion, Evidence, Neighbours, Observation, SearchSummary


@dataclass(frozen=True)
class Start:
    """The record that begins each invocation."""

    format: int
    run_id: str
    reproducer: str  # a digest of everything in the matrix but its cells
    evidence: Evidence  # with no observations
    extras: Mapping[str, str]  # `extra` label → a digest of its definition
    judge: str | None = None  # the revision that judged this invocation's runs


@dataclass(frozen=True)
class Attempt:
    """The record of one observation, with the raw facts that it was judged from."""

    observation: Observation  # stored without its environment, which many attempts share
    number: int | None = None  # among the cell's jobs; None when no job was started
    environment: str | None = None
    completion: Completion | None = None  # where the outcome came from judging the command
    expected: str | None = None
    on_gpu: bool = False


@dataclass(frozen=True)
class End:
    """The record that ends each invocation."""

    interrupted: bool = False
    search: SearchSummary | None = None
    notes: tuple[str, ...] = ()


@dataclass
class StoredRun:
    """The latest invocation's start and end, and the attempts and neighbours of all invocations."""

    start: Start
    end: End = End(interrupted=True)
    attempts: list[Attempt] = field(default_factory=list)
    neighbours: list[Neighbours] = field(default_factory=list)
    damaged_lines: list[int] = field(default_factory=list)

    def continued(self, start: Start) -> "StoredRun":
        """The run at the start of its next invocation."""
        return StoredRun(start, attempts=list(self.attempts), neighbours=list(self.neighbours))

    def evidence(self) -> Evidence:
        lost = tuple(f"Record {line} of this run is damaged and was left out." for line in self.damaged_lines)
        return replace(
            self.start.evidence,
            observations=tuple(attempt.observation for attempt in self.attempts),
            reproducer=self.start.reproducer,
            neighbours=tuple(self.neighbours),
            interrupted=self.end.interrupted,
            search=self.end.search,
            notes=self.start.evidence.notes + self.end.notes + lost,
        )
