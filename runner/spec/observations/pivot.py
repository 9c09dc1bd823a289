"""Grids with one axis across the top and an outcome in every cell, turned into one row for each cell."""

import re
from dataclasses import replace

from runner.axes.kinds import kind_of
from runner.axes.spellings import derived
from runner.spec.observations.outcomes import is_outcome
from runner.spec.observations.table import STAND_INS, UNKNOWN, Row, Table, fold, make_table

_NAME_AND_VALUE = re.compile(r"(\D[^=:]*?) ?[ =:] ?(\S+)")
_JOINED = re.compile(r"(?i)([a-z]{2,}?)-?(v?\d+(?:\.\w+)+)")  # py3.8, torch-2.1
_CORNER = re.compile(r"(.+?) ?[\\/] ?(.+)")
_UNNAMED = "column 1"


def transposed(table: Table) -> Table | None:
    """A table with a column for each machine, and the outcome in one of its rows."""
    names = [row.texts.get(column, "") for row in table.rows for column in table.columns[:1]]
    is_outcomes = sum(fold(name) in ("outcome", "result", *STAND_INS) for name in names) == 1
    if not is_outcomes or sum(map(is_outcome, filter(None, names))) > 1 or len(table.columns) < 3:
        return None
    machines, line = list(table.columns[1:]), table.line or 1
    axis, values = _axis_of(machines) or ("source", machines)
    records = [
        (line, [*(row.texts.get(machine, "") for row in table.rows), value])
        for machine, value in zip(machines, values, strict=True)
    ]
    header = [*names, "source" if axis.lower() in map(str.lower, names) else axis]
    return make_table(table.source, (line, header), records)


def unpivot(table: Table) -> Table | None:
    """None unless the headers tell the axis: `cuda 11.7 | cuda 11.8`, or `gpu \\ cuda | 11.7 | 11.8`."""
    across = [column for column in table.columns[1:] if _holds_outcomes(table, column)]
    if len(across) < 2:
        return None
    first = table.columns[0]
    down = {column: column for column in table.columns if column not in across}
    labels = [row.texts.get(first, "") for row in table.rows]
    if corner := _CORNER.fullmatch(first):
        down[first], axis = corner.groups()
        values = across
    elif top := _axis_of(across):
        axis, values = top
    else:
        return None
    if first == _UNNAMED and (side := _axis_of(labels)):
        down[first], labels = side
    if axis.lower() in (name.lower() for name in down.values()):
        return None
    rows = []
    for row, label in zip(table.rows, labels, strict=True):
        shared = {name: row.texts.get(column, "") for column, name in down.items()} | {down[first]: label}
        for column, value in zip(across, values, strict=True):
            rows.append(Row(row.line, {**shared, axis: value, "outcome": row.texts.get(column, "")}))
    return replace(table, columns=(*down.values(), axis, "outcome"), rows=tuple(rows))


def _axis_of(headers: list[str]) -> tuple[str, list[str]] | None:
    """The axis that the headers are values of, and those values."""
    for axis in ("gpu", "os"):
        if all(derived(axis, header) for header in headers):
            return axis, headers
    if all(re.fullmatch(r"cpu|cu\d{2,3}", header) for header in headers):
        return "cuda", headers
    for pattern in (_NAME_AND_VALUE, _JOINED):
        pairs = [pair for header in headers if (pair := pattern.fullmatch(header))]
        if len(pairs) == len(headers) and len({pair[1].lower() for pair in pairs}) == 1:
            name, kind = pairs[0][1], kind_of(pairs[0][1])
            return kind.name if name.lower() in kind.aliases else name, [pair[2] for pair in pairs]
    return None


def _holds_outcomes(table: Table, column: str) -> bool:
    texts = {row.texts.get(column, "") for row in table.rows}
    return all(text.lower() in UNKNOWN or is_outcome(text) for text in texts)
