"""What every format of rows is read into, and what each column is for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from runner.errors import InputError
from runner.wording import quote

MAX_COLUMNS = 200

ROLES = {
    "outcome": "outcome", "result": "result", "runs": "runs", "failures": "failures", "error": "error",
    "error message": "error", "metric": "metric", "note": "note", "notes": "note", "source": "source",
}  # fmt: skip
# Headers that stand in for `outcome` in a table without one, with what "yes" means under each.
STAND_INS: dict[str, str | None] = {
    **dict.fromkeys(("outcomes", "results", "status", "verdict", "pass/fail", "test result")),
    **dict.fromkeys(("works", "working", "pass", "passes", "passed", "ok", "success"), "pass"),
    **dict.fromkeys(("tests pass", "tests passed", "test passed", "passing", "pass rate"), "pass"),
    **dict.fromkeys(("bug present", "affected", "tests failed", "test failed", "failing"), "fail"),
    **dict.fromkeys(
        ("fail", "fails", "failed", "failures", "fail rate", "failure rate", "crash", "crashes", "broken"),
        "fail",
    ),
    **dict.fromkeys(("repro", "reproduces", "reproduced", "reproducible"), "fail"),
}
UNKNOWN = frozenset(
    {"", "?", "??", "???", "-", "--", "–", "—", "n/a", "na", "n.a.", "#n/a", "unknown", "tbd"}
)


class Row(NamedTuple):
    line: int | None
    texts: dict[str, str]  # by column


@dataclass(frozen=True)
class Table:
    source: str
    line: int | None
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    title: str | None = None
    decimal_comma: bool = False  # saved by a spreadsheet that separates cells with semicolons
    unread: tuple[int, ...] = ()  # lines that look like rows, and were not understood


@cache
def fold(column: str) -> str:
    """A header without its case, its remark or its closing mark: `Metric (largest error):` is `metric`."""
    name = " ".join(column.lower().replace("_", " ").split())
    return re.sub(r"(?<=.) ?[(\[].*|[?:]$", "", name).rstrip("?: ") or name


def names_outcome(columns: Iterable[str]) -> bool:
    folded = set(map(fold, columns))
    return not folded.isdisjoint(("outcome", "result")) or folded >= {"runs", "failures"}


def make_table(
    source: str,
    header: tuple[int, list[str]],
    records: list[tuple[int, list[str]]],
    *,
    decimal_comma: bool = False,
) -> Table:
    """A table from its lines' cells. Empty rows, totals, repeated headers and row numbers are dropped."""
    line, names = header
    records = [(number, cells) for number, cells in records if _is_row(cells) and cells != names]
    kept = {
        index: name or f"column {index + 1}"
        for index, name in enumerate(names)
        if name not in ("", "#") or _holds_data([cells[index] for _, cells in records if index < len(cells)])
    }
    _check_names(list(kept.values()), source, line)
    rows = []
    for number, cells in records:
        if any(cells[len(names) :]):
            advice = "quote a value that holds the separator, or write \\| in Markdown"
            raise InputError(
                f"this row has {len(cells)} cells for {len(names)} columns; {advice}", source, number
            )
        rows.append(Row(number, {name: cells[index] for index, name in kept.items() if index < len(cells)}))
    return Table(source, line, tuple(kept.values()), tuple(rows), decimal_comma=decimal_comma)


def _is_row(cells: list[str]) -> bool:
    first = next((cell for cell in cells if cell), None)
    return first is not None and first.lower().rstrip(":") not in ("total", "totals", "grand total", "sum")


def _holds_data(texts: list[str]) -> bool:
    numberings = ([str(number) for number in range(first, first + len(texts))] for first in (0, 1))
    return any(texts) and texts not in numberings


def _check_names(names: list[str], source: str, line: int) -> None:
    places: dict[str, int] = {}
    for place, name in enumerate(names, 1):
        if (first := places.setdefault(name.lower(), place)) != place:
            raise InputError(f"columns {first} and {place} are both {quote(name)}; rename one", source, line)
