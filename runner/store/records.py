"""The records of a run. `environment` records hold an `Environment`, which many attempts share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from runner.judge.bounds import within_bounds
from runner.model import Cell, Completion, Evidence, Neighbours, Observation, SearchSummary
from runner.model.diagnosis import Diagnosis

_STALE = (
    "A clean build of a commit behaved otherwise than its incremental build, so no incremental build counts. "
    "`clean: true` under `repo` makes none."
)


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
    diagnosis: Diagnosis | None = None
    damaged_lines: list[int] = field(default_factory=list)

    def continued(self, start: Start) -> "StoredRun":
        """The run at the start of its next invocation."""
        attempts, before, now = list(self.attempts), self.start.evidence.metric, start.evidence.metric
        if now and now != before:
            attempts = [
                replace(one, observation=within_bounds(one.observation, before, now)) for one in attempts
            ]
        return StoredRun(start, attempts=attempts, neighbours=list(self.neighbours), diagnosis=self.diagnosis)

    def evidence(self) -> Evidence:
        lost = tuple(f"Record {line} of this run is damaged and was left out." for line in self.damaged_lines)
        observations, is_stale = _without_stale([attempt.observation for attempt in self.attempts])
        return replace(
            self.start.evidence,
            observations=observations,
            reproducer=self.start.reproducer,
            neighbours=tuple(self.neighbours),
            diagnosis=self.diagnosis,
            interrupted=self.end.interrupted,
            search=self.end.search,
            notes=self.start.evidence.notes + self.end.notes + lost + (_STALE,) * is_stale,
        )


def _without_stale(observations: list[Observation]) -> tuple[tuple[Observation, ...], bool]:
    """A clean build's runs replace the incremental one's. If they disagree, no incremental run counts."""
    if not any(seen.is_incremental for seen in observations):
        return tuple(observations), False
    fails: dict[tuple[Cell, bool], bool] = {}
    for seen in (seen for seen in observations if seen.runs):
        key = seen.cell, seen.is_incremental
        fails[key] = fails.get(key, False) or bool(seen.failures)
    is_stale = any(fails.get((cell, not kind), failed) != failed for (cell, kind), failed in fails.items())
    clean = {cell for cell, is_incremental in fails if not is_incremental}
    kept = (seen for seen in observations if not (seen.is_incremental and (is_stale or seen.cell in clean)))
    return tuple(kept), is_stale
