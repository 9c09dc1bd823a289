"""CSV: a row for each cell, safe to open in a spreadsheet."""

import csv
import io
import math
import re

from runner.model import CellResult, Report
from runner.report.text import one_line

# The names that `explain` reads, so that the file can be added to by hand and read back.
_COLUMNS = ("outcome", "runs", "failures", "error", "metric", "note", "source")
# Where the list separator is a semicolon, a spreadsheet starts a new cell there too.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])")


def to_csv(report: Report) -> str:
    axes = list(dict.fromkeys([*report.evidence.axes, *(axis for row in report.cells for axis in row.cell)]))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    groups = report.comparison.groups if report.comparison else ()
    outputs = {cell: group.digest for group in groups for cell in group.cells}
    writer.writerow([*map(_text, axes), *_COLUMNS, *["output"] * bool(outputs)])
    for result in report.cells:
        writer.writerow(
            [
                *(_text(result.cell.get(axis)) for axis in axes),
                *_facts(result),
                *[outputs.get(result.cell)] * bool(outputs),
            ]
        )
    return text.getvalue()


def _facts(result: CellResult) -> list[str | int | float | None]:
    metric = result.metric if result.metric is not None and math.isfinite(result.metric) else None
    is_somebodys_word = len(result.observations) == 1 and result.observations[0].reported
    counts = [None, None] if is_somebodys_word else [result.runs, result.failures]
    return [
        result.outcome.value,
        *counts,
        _text(result.signature),
        metric,
        _text(result.reason),
        _text(result.host),
    ]


def _text(value: str | None) -> str:
    """The value on one line, with an apostrophe where a spreadsheet would take it for a formula."""
    return _FORMULA.sub(r"\1'", one_line(value)) if value else ""
