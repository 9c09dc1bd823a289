"""Reads results.json back into the evidence that it was made from. Findings are never read, but made anew."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from runner.errors import InputError
from runner.model import Boundary, Cell, Environment, Evidence, Observation, Outcome
from runner.store.format import FORMAT, KEYS, from_plain

T = TypeVar("T")

# The keys of the evidence that stand at the top of the document, after `search`. The others have their own
# places there, but for `timeout`, which only resuming needs.
RUN_KEYS = tuple(
    key for key in KEYS[Evidence] if key not in ("name", "axes", "observations", "cells", "search", "timeout")
)
OUTPUT_KEYS = ("excerpt", "log_tail")  # an observation's indexes into `outputs`


@dataclass(frozen=True)
class _CellRecord:
    values: Cell
    outcome: Outcome
    runs: int | None = None
    failures: int | None = None
    signature: str | None = None
    reason: str | None = None
    host: str | None = None
    metric: float | None = None
    resolved: Mapping[str, str] | None = None
    planned: bool = True


@dataclass(frozen=True)
class _Tables:
    cells: tuple[_CellRecord, ...]
    environments: tuple[Environment, ...] = ()
    outputs: tuple[str, ...] = ()
    boundary: Boundary | None = None


def from_document(document: Mapping[str, Any], source: object = None) -> Evidence:
    """`source` names the file in errors. A document with only a summary of each cell is enough."""
    _check_format(document, source)
    try:
        return _evidence(document)
    except InputError as error:
        raise InputError(f"damaged results: {error}", source) from None


def _check_format(document: object, source: object) -> None:
    version = document.get("format") if isinstance(document, Mapping) else None
    if type(version) is not int or version < 1:
        raise InputError(f'not a results.json, which is an object with "format": {FORMAT}', source)
    if version > FORMAT:
        problem = f"these results have format {version}, and this repromatrix reads format {FORMAT}"
        raise InputError(f"{problem}; upgrade repromatrix", source)


def _evidence(document: Mapping[str, Any]) -> Evidence:
    run = {
        key: document[key] for key in ("name", "axes", "search", *RUN_KEYS) if document.get(key) is not None
    }
    evidence = from_plain(Evidence, run)
    tables = from_plain(_Tables, document)
    observations: list[Observation] = []
    for index, (record, plain) in enumerate(zip(tables.cells, document["cells"], strict=True)):
        try:
            observations += map(_checked, _observations(record, plain, tables))
        except InputError as error:
            raise InputError(f"cells[{index}]: {error}") from None
    return replace(
        evidence,
        observations=tuple(observations),
        cells=tuple(record.values for record in tables.cells if record.planned),
        search=evidence.search and replace(evidence.search, boundary=tables.boundary),
    )


def _observations(record: _CellRecord, cell: Mapping[str, Any], tables: _Tables) -> list[Observation]:
    if (listed := cell.get("observations")) is None:
        return _from_summary(record)
    if not isinstance(listed, list) or not all(isinstance(plain, Mapping) for plain in listed):
        raise InputError("observations should be a list of objects")
    # An observation leaves out what it shares with its cell.
    shared = {"values": cell["values"], "host": record.host, "resolved": record.resolved or {}}
    return [_observation(shared | plain, tables) for plain in listed]


def _observation(plain: dict[str, Any], tables: _Tables) -> Observation:
    outputs = {key: _look_up(tables.outputs, plain.get(key), key) for key in OUTPUT_KEYS}
    environment = _look_up(tables.environments, plain.pop("environment", None), "environment")
    seen = from_plain(Observation, {**plain, **outputs, "cell": plain["values"]})
    return replace(seen, environment=environment) if environment else seen


def _look_up(table: Sequence[T], index: object, key: str) -> T | None:
    if index is None:
        return None
    if type(index) is not int or not 0 <= index < len(table):
        raise InputError(f"{key} refers to entry {index!r} of a list that has {len(table)}")
    return table[index]


def _from_summary(record: _CellRecord) -> list[Observation]:
    outcome = record.outcome
    if outcome is Outcome.NOT_RUN and not (record.host or record.reason or record.runs):
        return []
    runs = int(outcome.is_evidence) if record.runs is None else record.runs
    failures = (runs if outcome is Outcome.FAIL else 0) if record.failures is None else record.failures
    return [
        Observation(
            record.values,
            outcome,
            runs,
            failures,
            signature=record.signature,
            reason=record.reason,
            metric=record.metric,
            host=record.host,
            resolved=record.resolved or {},
        )
    ]


def _checked(seen: Observation) -> Observation:
    """Refuses counts that contradict their outcome, which would lead to a finding that no run supports."""
    agrees = {
        Outcome.PASS: 0 == seen.failures < seen.runs,
        Outcome.FAIL: 0 < seen.failures == seen.runs,
        Outcome.FLAKY: 0 < seen.failures < seen.runs,
    }
    if not agrees.get(seen.outcome, seen.failures == seen.runs == 0):
        counts = f"runs {seen.runs} and failures {seen.failures}"
        raise InputError(f'outcome "{seen.outcome.value}" does not go with {counts}')
    return seen
