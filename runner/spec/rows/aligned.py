"""Columns lined up with spaces, as in a code block."""

from __future__ import annotations

import re
from itertools import dropwhile, takewhile

from runner.errors import InputError
from runner.spec.rows.table import Table, make_table, names_outcome

_GAP = re.compile(r" {2,}")
_RULE = re.compile(r"[-= ]+")


def read_aligned(text: str, source: str) -> list[Table]:
    """The table under the first header that names the outcome, or none."""
    lines = dropwhile(lambda each: not _is_header(each[1]), enumerate(map(str.strip, text.split("\n")), 1))
    block = takewhile(lambda each: each[1] and not each[1].startswith("```"), lines)
    records = [(number, _GAP.split(line)) for number, line in block if not _RULE.fullmatch(line)]
    if not records:
        return []
    header, *rows = records
    for number, cells in rows:
        if len(cells) != len(header[1]):  # nothing says which column is the empty one
            advice = "put two spaces between cells, and ? in an empty one"
            raise InputError(
                f"this row has {len(cells)} cells for {len(header[1])} columns; {advice}", source, number
            )
    return [make_table(source, header, rows)]


def _is_header(line: str) -> bool:
    return "  " in line and not re.search(r"[,;\t|]", line) and names_outcome(_GAP.split(line))
