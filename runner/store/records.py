"""The stored form of a run, format 1: one JSON object a line, only ever appended.

`start` and `end` bracket each invocation, `environment` holds what a build installed, and `attempt`
holds one observation with the raw facts that it was judged from.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from runner.errors import InputError
from runner.judge.run import judge
from runner.model import Completion, Environment, Evidence, Observation, Outcome, Output, SearchSummary
from runner.store.serial import from_plain

FORMAT = 1
RECORDS = "records.jsonl"


@dataclass(frozen=True)
class Start:
    format: int
    run_id: str
    reproducer: str  # a digest of everything in the matrix but its cells
    evidence: Evidence  # with no observations
    extras: Mapping[str, str] = field(default_factory=dict)  # `extra` label → a digest of its definition


@dataclass(frozen=True)
class End:
    interrupted: bool = False
    search: SearchSummary | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Attempt:
    observation: Observation  # stored without its environment, which many attempts share
    number: int | None = None  # among the cell's jobs; None when no job was started
    environment: str | None = None
    completion: Completion | None = None  # where the outcome came from judging the command
    expected: str | None = None
    on_gpu: bool = False


@dataclass
class StoredRun:
    start: Start
    end: End = End(interrupted=True)
    attempts: list[Attempt] = field(default_factory=list)
    damaged_lines: list[int] = field(default_factory=list)

    def evidence(self) -> Evidence:
        lost = tuple(f"Record {line} of this run is damaged and was left out." for line in self.damaged_lines)
        return replace(
            self.start.evidence,
            observations=tuple(attempt.observation for attempt in self.attempts),
            reproducer=self.start.reproducer,
            interrupted=self.end.interrupted,
            search=self.end.search,
            notes=self.start.evidence.notes + self.end.notes + lost,
        )


def latest_run(parent: Path) -> Path | None:
    """The folder below `parent` whose run was written to last."""
    latest = max(parent.glob(f"*/{RECORDS}"), key=lambda records: records.stat().st_mtime_ns, default=None)
    return latest and latest.parent


def read_run(folder: Path) -> StoredRun:
    path = folder / RECORDS
    run: StoredRun | None = None
    environments: dict[str | None, Environment] = {}
    damaged: list[int] = []
    for kind, record in _records(path, damaged):
        if kind == "start":
            _check_format(record, path)
            run = StoredRun(from_plain(Start, record, path), attempts=run.attempts if run else [])
        elif kind == "environment":
            environments[record.get("id")] = from_plain(Environment, record, path)
        elif run and kind == "attempt":
            attempt = from_plain(Attempt, record, path)
            observation = _judged_again(attempt, run.start.evidence, folder)
            observation = replace(observation, environment=environments.get(attempt.environment))
            run.attempts.append(replace(attempt, observation=observation))
        elif run and kind == "end":
            run.end = from_plain(End, record, path)
    if run is None:
        raise InputError("this run stopped before it recorded anything; run the matrix again", path)
    run.damaged_lines = damaged
    return run


def _records(path: Path, damaged: list[int]) -> Iterator[tuple[str, dict[str, Any]]]:
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                record = json.loads(line)
                yield record["kind"], record
            except (ValueError, KeyError, TypeError):
                # A last line with no end is a write that was cut short: that run was never finished.
                if line.endswith(b"\n") and line.strip():
                    damaged.append(number)


def _check_format(record: dict[str, Any], path: Path) -> None:
    if record.get("format") != FORMAT:
        raise InputError(f"this run has format {record.get('format')}; upgrade repromatrix to open it", path)


def _judged_again(attempt: Attempt, run: Evidence, folder: Path) -> Observation:
    """Today's reading of a failed command, so that better signatures apply to old runs."""
    observation, completion = attempt.observation, attempt.completion
    if completion is None or completion.exit_code == 0 or observation.log is None:
        return observation
    log = (folder / observation.log).resolve()
    if not log.is_relative_to(folder.resolve()) or not log.is_file():
        return observation
    output = Output(log.read_bytes().decode(errors="replace"), attempt.expected, observation.metric)
    verdict = judge(completion, output, expect=run.expect, metric=run.metric, on_gpu=attempt.on_gpu)
    return replace(
        observation,
        outcome=verdict.outcome,
        runs=int(verdict.outcome.is_evidence),
        failures=int(verdict.outcome is Outcome.FAIL),
        signature=verdict.signature,
        reason=verdict.reason,
        excerpt=verdict.excerpt,
    )
