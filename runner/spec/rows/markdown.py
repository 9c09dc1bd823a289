"""Markdown tables as they are cut from an issue: amid prose, quoted, and often not quite well-formed."""

from __future__ import annotations

import html
import re
from itertools import groupby

from runner.spec.rows.table import Table, make_table, names_outcome

_RULE = re.compile(r":?[-–—=]+:?")
_BORDER = re.compile(r"(?m)^[> \t]*(?:\+[-=+:]+\+|[┌┏╒╭├┡┣╞└┗╘╰][─-╿]+)[ \t]*$")
_BARS = str.maketrans("│┃", "||")
_CELL_PIECE = re.compile(r"\\.|`[^`]*`|[^\\`|]+|.")
_CODE = re.compile(r"(`[^`]*`)")
_MARKUP = (
    (re.compile(r"<br ?/?>", re.IGNORECASE), " "),
    (re.compile(r"</?(b|i|em|strong|code|tt|sub|sup|kbd|span)( [^<>]*)?>", re.IGNORECASE), ""),
    (re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)"), r"\1"),
    (re.compile(r"\[\^\w+\]"), ""),
    (re.compile(r"\*\*([^*]+)\*\*"), r"\1"),
    (re.compile(r"^(\*|_)([^*_]+)\1$"), r"\2"),
    (re.compile(r"\\([!-/:-@\[-`{-~])"), r"\1"),
)

Record = tuple[int, list[str]]


def read_markdown(text: str, source: str) -> list[Table]:
    """Every table in the text."""
    # A template's comment may show an example table. Its line breaks stay, to keep the numbers right.
    visible = re.sub(r"(?s)<!--.*?(-->|\Z)", lambda comment: "\n" * comment[0].count("\n"), text)
    # A table copied from a terminal has drawn borders. One of the product's own marks its tracked axes.
    visible = _BORDER.sub("", visible).translate(_BARS).replace(" ←", "")
    lines = [(number, line.lstrip("> \t").rstrip()) for number, line in enumerate(visible.split("\n"), 1)]
    blocks = groupby((each for each in lines if each[1]), lambda each: "|" in each[1])
    tables = [table for has_pipes, block in blocks if has_pipes for table in _tables(list(block))]
    return [make_table(source, header, records) for header, *records in tables]


def _tables(lines: list[tuple[int, str]]) -> list[list[Record]]:
    """The tables among lines that all hold a pipe, with nothing but empty lines between them."""
    records = [(number, _split(line)) for number, line in lines]
    is_rule = [any(cells) and all(_RULE.fullmatch(cell) for cell in cells if cell) for _, cells in records]
    tables: list[list[Record]] = []
    is_open = False
    for index, (number, cells) in enumerate(records):
        if is_rule[index]:
            continue
        follows_row = is_open and number == records[index - 1][0] + 1
        # A header has two of these three signs. Any one of them can also be true of a row.
        if names_outcome(cells) + (is_rule[index + 1 : index + 2] == [True]) + (not follows_row) >= 2:
            tables.append([])
            is_open = True
        elif not follows_row and not lines[index][1].startswith("|"):
            is_open = False  # prose that happens to hold a pipe
        if is_open:
            tables[-1].append((number, cells))
    return tables


def _split(line: str) -> list[str]:
    if not re.search(r"[\\`<\[*_&]", line):
        return [cell.strip() for cell in line.removeprefix("|").removesuffix("|").split("|")]
    cells = [""]
    for piece in _CELL_PIECE.findall(line.removeprefix("|")):
        if piece == "|":
            cells.append("")
        else:
            cells[-1] += piece
    return [_plain(cell.strip()) for cell in (cells if cells[-1] else cells[:-1])]


def _plain(cell: str) -> str:
    """The cell's text as a reader sees it."""
    cell = re.sub(r"^\*\*(`[^`]*`)\*\*$", r"\1", cell)
    parts = _CODE.split(cell)
    parts[1::2] = [code[1:-1].replace("\\|", "|") for code in parts[1::2]]
    parts[0::2] = map(_without_markup, parts[0::2])
    return "".join(parts).strip()


def _without_markup(text: str) -> str:
    if re.search(r"[<\[*_\\]", text):
        for pattern, replacement in _MARKUP:
            text = pattern.sub(replacement, text)
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)
