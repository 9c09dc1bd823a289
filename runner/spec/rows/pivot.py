"""Grids with one axis across the top and an outcome in every cell, turned into one row for each cell."""

from __future__ import annotations

import re
from dataclasses import replace

from runner.spec.rows.table import UNKNOWN, Row, Table
from runner.spec.rows.words import is_outcome

_NAME_AND_VALUE = re.compile(r"(\D[^=:]*?) ?[ =:] ?(\S+)")
_CORNER = re.compile(r"(.+?) ?[\\/] ?(.+)")


def unpivot(table: Table) -> Table | None:
    """None unless the headers name the axis: `cuda 11.7 | cuda 11.8`, or `gpu \\ cuda | 11.7 | 11.8`."""
    across = [column for column in table.columns[1:] if _holds_outcomes(table, column)]
    down = {column: column for column in table.columns if column not in across}
    pairs = [pair for column in across if (pair := _NAME_AND_VALUE.fullmatch(column))]
    if len(across) < 2:
        return None
    if corner := _CORNER.fullmatch(table.columns[0]):
        down[table.columns[0]], axis = corner.groups()
        values = across
    elif len(pairs) == len(across) and len({pair[1].lower() for pair in pairs}) == 1:
        axis, values = pairs[0][1], [pair[2] for pair in pairs]
    else:
        return None
    rows = []
    for row in table.rows:
        shared = {name: row.texts.get(column, "") for column, name in down.items()}
        for column, value in zip(across, values, strict=True):
            rows.append(Row(row.line, {**shared, axis: value, "outcome": row.texts.get(column, "")}))
    return replace(table, columns=(*down.values(), axis, "outcome"), rows=tuple(rows))


def _holds_outcomes(table: Table, column: str) -> bool:
    texts = {row.texts.get(column, "") for row in table.rows}
    return all(text.lower() in UNKNOWN or is_outcome(text) for text in texts)
