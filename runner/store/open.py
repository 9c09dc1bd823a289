"""Opens stored runs: a run's folder, or the `results.json` that somebody sent."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.errors import InputError
from runner.files import read_text
from runner.judge.revision import revision
from runner.judge.run import judge
from runner.model import Environment, Evidence, Neighbours, Observation, Outcome, Output
from runner.model.diagnosis import Diagnosis
from runner.paths import RETURNED
from runner.store.document import from_document
from runner.store.format import FORMAT, from_plain
from runner.store.records import Attempt, End, Start, StoredRun

RECORDS = "records.jsonl"  # one JSON object a line, only ever appended


def is_stored_run(path: Path) -> bool:
    if path.is_dir() or path.name == RECORDS:
        return True
    try:
        return path.suffix.lower() == ".json" and _is_document(_read_json(path))
    except InputError:
        return False  # the reader of hand-made rows will say what is wrong with it


def open_run(path: Path) -> Evidence:
    if path.name == RECORDS or (path.name == "report.md" and path.is_file()):
        path = path.parent
    if path.is_dir():
        path = _run_inside(path)
    evidence = read_run(path).evidence() if path.is_dir() else _open_document(path)
    observations = tuple(
        each if each.source else replace(each, source=str(path)) for each in evidence.observations
    )
    return replace(evidence, observations=observations, folder=str(path) if path.is_dir() else None)


def _run_inside(folder: Path) -> Path:
    """The folder's own run, or the latest below it, as in `results/NAME`."""
    if (folder / RECORDS).is_file():
        return folder
    if (folder / "results.json").is_file():
        return folder / "results.json"
    latest = latest_run(folder)
    if latest is None:
        raise InputError(
            "there is no run here; a run's folder is results/NAME/TIME, or what --out named", folder
        )
    return latest


def _open_document(path: Path) -> Evidence:
    document = _read_json(path)
    if not _is_document(document):
        raise InputError(
            "this is no results.json; for rows gathered by hand, use `repromatrix explain`", path
        )
    try:
        evidence = from_document(document)
    except InputError as error:
        raise InputError(str(error), path) from error
    return replace(
        evidence, observations=tuple(_with_file(seen, path.parent) for seen in evidence.observations)
    )


def _with_file(seen: Observation, folder: Path) -> Observation:
    """The run with the place of its compared result, which no digest may put outside the folder."""
    if not (seen.content and re.fullmatch(r"\w+-\w+", digest := seen.content.digest or "")):
        return seen
    return replace(seen, content=replace(seen.content, file=folder / RETURNED / digest))


def _is_document(content: object) -> bool:
    return isinstance(content, dict) and {"format", "cells"} <= content.keys()


def _read_json(path: Path) -> Any:
    if not path.exists():
        raise InputError("No such file or directory; name a run's folder or its results.json", path)
    text = read_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            "this is not whole JSON; name a run's folder or its results.json, "
            "or use `repromatrix explain` for rows gathered by hand",
            path,
            getattr(error, "lineno", None),
        ) from error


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
            start = from_plain(Start, record, path)
            run = run.continued(start) if run else StoredRun(start)
        elif kind == "environment":
            environments[record.get("id")] = from_plain(Environment, record, path)
        elif run and kind == "attempt":
            attempt = from_plain(Attempt, record, path)
            is_current = run.start.judge == revision()
            observation = (
                attempt.observation if is_current else _judged_again(attempt, run.start.evidence, folder)
            )
            observation = replace(observation, environment=environments.get(attempt.environment))
            observation = _with_file(observation, folder)
            run.attempts.append(replace(attempt, observation=observation))
        elif run and kind == "neighbours":
            run.neighbours.append(from_plain(Neighbours, record, path))
        elif run and kind == "diagnosis":
            run.diagnosis = from_plain(Diagnosis, record, path)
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
    """Judges a failed command again from its log, so that better signatures apply to old runs."""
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
