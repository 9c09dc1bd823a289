"""CSV and its kin, with whatever separator the spreadsheet chose and whatever stands above the header."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator

from runner.errors import InputError
from runner.spec.rows.table import Table, make_table, names_outcome

_SEPARATORS = ",;\t|"
_MOST_LINES_ABOVE_HEADER = 100
_GUARD = re.compile(r"""(^|;)'(?=[\s"]*[-=+@＝＋－＠\d])""")


def read_delimited(text: str, source: str) -> list[Table]:
    """The one table, or none where no line looks like a header."""
    lines = text.split("\n")
    if (found := _find_header(lines)) is None:
        return []
    start, separator = found
    header, *records = _records(lines, start, separator, source)
    rows = [(line, cells) for line, cells in records if not _is_remark(cells, len(header[1]))]
    return [make_table(source, header, rows, decimal_comma=separator == ";")]


def _find_header(lines: list[str]) -> tuple[int, str] | None:
    """The first line that is about as wide as any, or as any that names the outcome. A title is narrower."""
    candidates = [
        (index, separator, [cell for cell in _split(line, separator) if cell])
        for index, line in enumerate(lines[:_MOST_LINES_ABOVE_HEADER])
        for separator in _SEPARATORS
        if separator in line
    ]
    candidates = [each for each in candidates if len(each[2]) > 1]
    candidates = [each for each in candidates if names_outcome(each[2])] or candidates
    candidates.sort(key=lambda each: (each[0], -len(each[2])))
    widest = max((len(cells) for _, _, cells in candidates), default=0)
    return next(
        ((index, separator) for index, separator, cells in candidates if len(cells) > widest / 2), None
    )


def _split(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def _records(lines: list[str], start: int, separator: str, source: str) -> Iterator[tuple[int, list[str]]]:
    # Spaces after a closing quote are harmless, though a strict reader stops at them.
    padding = re.compile(rf'(?<=[^{separator}" ]") +(?=[{separator}]|$)')
    rest = (padding.sub("", line) + "\n" for line in lines[start:])
    reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield line, [_unguarded(cell.strip()) for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        advice = 'close each quoted cell, double any " inside it, and keep it under 128 KiB'
        raise InputError(f"not valid CSV ({error}); {advice}", source, line) from None


def _unguarded(cell: str) -> str:
    """Without what keeps a spreadsheet from reading the cell as a number or a formula."""
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell if re.fullmatch(r"'[^']*'", cell) else _GUARD.sub(r"\1", cell)


def _is_remark(cells: list[str], width: int) -> bool:
    """A comment, a rule, a code fence or a sentence, rather than a row."""
    return len(cells) == 1 < width or bool(cells and re.match(r"# |[-=]{3,}$", cells[0]))
