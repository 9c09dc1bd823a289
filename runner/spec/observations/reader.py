"""Results gathered by hand, as evidence."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeVar

from runner.axes.kinds import label
from runner.errors import InputError
from runner.files import STANDARD_INPUT
from runner.judge.run import judge_reported
from runner.judge.signatures.normalise import normalise
from runner.model import Cell, Evidence, Observation, Outcome
from runner.spec.observations.columns import Columns, read_columns
from runner.spec.observations.formats import read_tables
from runner.spec.observations.outcomes import Reading, parse_measure, parse_runs, read_outcome
from runner.spec.observations.table import UNKNOWN, Row, Table, fold
from runner.wording import quote, series, suggestion

T = TypeVar("T")

_LIKELY_REMARKS = frozenset(
    {"comment", "remark", "detail", "description", "reason", "link", "url", "log", "id"}
    | {"reporter", "reported by", "user", "author", "who", "tester", "time", "duration", "elapsed"}
)
_NO_TEXT = re.compile(
    r"(?i)none|null|no|no error"
    r"|(?:(?:the )?same(?: error| issue| problem)?(?: as above| here)?|as above|ditto)\.?"
)
_judge = lru_cache(maxsize=1024)(judge_reported)  # a big table repeats a few errors


def load_observations(
    paths: Sequence[Path], ignore: Sequence[str] = (), expect: str | None = None
) -> Evidence:
    """Read rows from YAML, JSON, CSV or Markdown. `-` is standard input; `ignore` names columns to drop."""
    tables = [table for path in dict.fromkeys(paths) for table in read_tables(path)]
    observations, symptoms = [], []
    notes: dict[str, None] = {}
    axes: dict[str, dict[str, None]] = {}
    for table in _with_shared_names(tables, _ignored_columns(tables, ignore)):
        if not table.rows:
            raise InputError("has no rows; add one for each result", table.source, table.line)
        columns = read_columns(table)
        axes.update({axis: {} for axis in columns.axes if axis not in axes})
        notes |= dict.fromkeys((*columns.notes, *_unread(table)))
        for row in table.rows:
            observation, reading = _RowReader(table, columns, row).read(expect)
            if observation.cell or observation.outcome is not Outcome.NOT_RUN:  # else a row of units, say
                observations.append(observation)
                symptoms.append(reading.symptom)
            notes.update({reading.assumption: None} if reading.assumption else {})
            for axis, value in observation.cell.items():
                axes[axis][value] = None
    return Evidence(
        name=_name(paths, tables),
        axes={axis: tuple(values) for axis, values in axes.items() if values},
        observations=tuple(observations if expect else _with_symptoms(observations, symptoms)),
        command="explain",
        expect=expect,
        notes=(*notes, *_doubts(axes)),
    )


def _unread(table: Table) -> list[str]:
    lines = ("lines " if table.unread[1:] else "line ") + series(map(str, table.unread), most=12)
    return [f"Not understood, and so left out: {lines} of {Path(table.source).name}."] if table.unread else []


def _with_symptoms(observations: list[Observation], symptoms: list[str | None]) -> list[Observation]:
    """Names a failure by its outcome, as "segfault", unless that would split rows that quote no error."""
    named = [
        replace(seen, signature=seen.signature or _judge(symptom).signature)
        if symptom and seen.failures
        else seen
        for seen, symptom in zip(observations, symptoms, strict=True)
    ]
    is_one = len({seen.signature for seen in named if seen.failures}) == 1
    return named if is_one or any(seen.signature for seen in observations if seen.failures) else observations


def _doubts(axes: Iterable[str]) -> list[str]:
    return [
        f'The column "{axis}" counts as an axis. If it is only a remark, add --ignore {shlex.quote(axis)}.'
        for axis in axes
        if fold(axis).removesuffix("s") in _LIKELY_REMARKS
    ]


def _name(paths: Sequence[Path], tables: list[Table]) -> str:
    stems = (path.stem for path in paths if path != STANDARD_INPUT)
    return next((table.title for table in tables if table.title), next(stems, "observations"))


def _ignored_columns(tables: list[Table], ignore: Sequence[str]) -> set[str]:
    columns = dict.fromkeys(column for table in tables for column in table.columns)

    def named(name: str) -> set[str]:
        exact = {column for column in columns if column.lower() == name.strip().lower()}
        return exact or {column for column in columns if fold(label(column)) == fold(name)}

    ignored: set[str] = set()
    for argument in ignore:
        for name in [argument] if named(argument) else argument.split(","):
            if not named(name):
                raise InputError(f"there is no column {quote(name)}; {suggestion(name, columns)}", "--ignore")
            ignored |= named(name)
    return ignored


def _with_shared_names(tables: list[Table], ignored: set[str]) -> list[Table]:
    """Without the ignored columns, and with `cuda` spelled `CUDA` if that is how it first came."""
    spellings: dict[str, str] = {}
    renamed = []
    for table in tables:
        kept = (column for column in table.columns if column not in ignored)
        names = {column: spellings.setdefault(column.lower(), " ".join(column.split())) for column in kept}
        rows = (
            Row(row.line, {names[column]: text for column, text in row.texts.items() if column in names})
            for row in table.rows
        )
        renamed.append(replace(table, columns=tuple(dict.fromkeys(names.values())), rows=tuple(rows)))
    return renamed


class _RowReader:
    def __init__(self, table: Table, columns: Columns, row: Row) -> None:
        self._table = table
        self._columns = columns
        self._row = row

    def read(self, expect: str | None) -> tuple[Observation, Reading]:
        reading = self._reading()
        values = ((axis, self._parse(axis, parser)) for axis, parser in self._columns.axes.items())
        observation = Observation(
            cell=Cell((axis, value) for axis, value in values if value is not None),
            outcome=reading.outcome,
            metric=self._field("metric", partial(parse_measure, decimal_comma=self._table.decimal_comma)),
            source=self._field("source", str) or self._table.source,
            note="; ".join(filter(None, (reading.remark, self._field("note", str)))) or None,
        )
        error = self._field("error", _error_text) or reading.error
        is_expected = bool(expect and error and re.search(expect, error))
        if is_expected and reading.outcome is Outcome.ERROR:
            reading = Reading(Outcome.FAIL)
        if not reading.outcome.is_evidence:
            said = " ".join((error or observation.note or "").split())[:200]
            is_clear = error and _judge(error).outcome is Outcome.ERROR
            reason = said or f"reported as {reading.outcome.value}"
            return replace(observation, reason=reason), Reading(reading.outcome) if is_clear else reading
        return _as_evidence(observation, reading, error, expect), reading

    def _reading(self) -> Reading:
        runs, failures = self._field("runs", parse_runs), self._field("failures", parse_runs)
        if runs is not None and failures is not None and (runs or failures):
            if failures > runs:
                raise self._mistake(f"{failures} failures in {runs} runs cannot be; are the two swapped?")
            return replace(
                self._words_beside_counts(), outcome=Outcome.of(runs, failures), runs=runs, failures=failures
            )
        reading = self._words()
        if reading is None:
            if runs or failures:
                raise self._mistake("this row needs an outcome, or both runs and failures")
            return Reading(Outcome.NOT_RUN)
        if runs == 0:
            return Reading(Outcome.NOT_RUN if reading.outcome.is_evidence else reading.outcome)
        if runs and reading.runs is None and reading.outcome in (Outcome.PASS, Outcome.FAIL):
            return replace(reading, runs=runs, failures=runs if reading.outcome is Outcome.FAIL else 0)
        return reading

    def _words(self) -> Reading | None:
        parse = partial(read_outcome, yes_means=self._columns.yes_means, counts=self._columns.counts)
        stated = [column for role in ("outcome", "result") if (column := self._columns.roles.get(role))]
        if not any(column in self._row.texts for column in (*stated, self._columns.roles.get("runs"))):
            raise self._mistake("this row has no outcome; add one, or write ? if it was not tried")
        return self._field("outcome", parse) or self._field("result", parse)

    def _words_beside_counts(self) -> Reading:
        """Counts win over the outcome, so all that it can add is an error text."""
        try:
            return replace(self._words() or Reading(Outcome.FAIL), assumption=None)
        except InputError:
            return Reading(Outcome.FAIL)

    def _field(self, role: str, parser: Callable[[str], T]) -> T | None:
        return self._parse(self._columns.roles[role], parser) if role in self._columns.roles else None

    def _parse(self, column: str, parser: Callable[[str], T]) -> T | None:
        text = self._row.texts.get(column, "")
        try:
            return None if text.lower() in UNKNOWN else parser(text)
        except InputError as error:
            raise self._mistake(f"{column}: {error}") from None

    def _mistake(self, message: str) -> InputError:
        return InputError(message, self._table.source, self._row.line)


def _error_text(text: str) -> str | None:
    return None if _NO_TEXT.fullmatch(text) else text


def _as_evidence(
    observation: Observation, reading: Reading, error: str | None, expect: str | None
) -> Observation:
    if reading.runs is not None and reading.failures is not None:
        observation = replace(observation, runs=reading.runs, failures=reading.failures)
    else:
        runs = 2 if reading.outcome is Outcome.FLAKY else 1
        failures = int(reading.outcome is not Outcome.PASS)
        observation = replace(observation, runs=runs, failures=failures, reported=True)
    said = error or reading.remark
    if reading.outcome is Outcome.PASS or not said:
        return observation
    verdict = _judge(said)
    if expect and re.search(expect, said):
        return replace(observation, signature=verdict.signature or normalise(said), excerpt=verdict.excerpt)
    uncounted = replace(observation, runs=0, failures=0, reported=False)
    if verdict.outcome is Outcome.ERROR:
        return replace(uncounted, outcome=Outcome.ERROR, reason=verdict.reason)
    if expect and error:
        return replace(
            uncounted, outcome=Outcome.OTHER, signature=verdict.signature, reason="not as expected"
        )
    # A remark such as "see the log above" is no signature, and must not split one bug in two.
    return (
        replace(observation, signature=verdict.signature, excerpt=verdict.excerpt) if error else observation
    )
