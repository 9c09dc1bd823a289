"""Reads a file into tables: Markdown, YAML, JSON, CSV and its kin, columns lined up, or a list.

The content decides the format, since a paste has no file name. A table may stand amid prose or below a title.
"""

import csv
import html
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile, groupby, takewhile
from pathlib import Path

from runner.errors import InputError
from runner.files import MIB, read_paste, source_name
from runner.spec.observations.columns import outcome_columns
from runner.spec.observations.lists import read_list
from runner.spec.observations.outcomes import is_outcome
from runner.spec.observations.pivot import transposed, unpivot
from runner.spec.observations.table import ROLES, Row, Table, fold, make_table, names_outcome
from runner.spec.yaml_tree import Node, duplicate, parse_documents
from runner.wording import quote

_GAP = re.compile(r" {2,}")
_ALIGNED_RULE = re.compile(r"[-= ]+")
_SEPARATORS = ",;\t|"
_MOST_LINES_ABOVE_HEADER = 100
_MOST_LIST_LINES = 5000
_GUARD = re.compile(r"""(^|;)'(?=[\s"]*[-=+@＝＋－＠\d])""")
_MARKDOWN_RULE = re.compile(r":?[-–—=]+:?")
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
_ROW_KEYS = ("observations", "rows", "cells", "results", "data")
_CELL_ROLES = {
    "outcome": "outcome", "runs": "runs", "failures": "failures", "signature": "error", "metric": "metric",
    "reason": "note", "host": "source",
}  # fmt: skip
_EXAMPLE = "{gpu: A100, cuda: 11.8, outcome: fail}"
MAX_BYTES = 16 * MIB

_STRUCTURED_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".ndjson")
# Past comments: JSON, a list of mappings, or a mapping that has a list under one of its keys.
_STRUCTURED_START = re.compile(r"""\[\s*[\[{\]]|\{\s*["'\w]|-\s+(\{|["']?[\w. ]+["']?:\s)|[\w-]+:\s""")
_MEASURED = re.compile(
    r"\b(metric|(run)?time|duration|latency|seconds|ms|throughput|speed|memory|rss)$|/s(ec)?$"
)
_FENCED = re.compile(r"(?ms)^```(?:ya?ml|json)\n(.*?)^```")


def read_aligned(text: str, source: str) -> list[Table]:
    """The table under the first header that names the outcome, or none."""
    lines = dropwhile(lambda each: not _is_header(each[1]), enumerate(map(str.strip, text.split("\n")), 1))
    block = takewhile(lambda each: each[1] and not each[1].startswith("```"), lines)
    records = [(number, _GAP.split(line)) for number, line in block if not _ALIGNED_RULE.fullmatch(line)]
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
    records = [(number, _markdown_cells(line)) for number, line in lines]
    is_rule = [
        any(cells) and all(_MARKDOWN_RULE.fullmatch(cell) for cell in cells if cell) for _, cells in records
    ]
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


def _markdown_cells(line: str) -> list[str]:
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


def read_structured(text: str, source: str) -> Table:
    if re.match(r"\s*\{.*\}[ \t]*\n\s*\{", text):
        text = "[" + re.sub(r"(?m)(?<=\})[ \t]*$", ",", text) + "]"
    documents = parse_documents(text, source)
    items = [item for document in documents for item in _rows_of(document) if not item.is_null]
    if items and all(isinstance(item.value, list) for item in items):
        header, *records = (
            (item.line or 1, [_text(cell, "a cell") for cell in item.items()]) for item in items
        )
        return make_table(source, header, records)
    rows = tuple(_read_row(item) for item in items if item.value)
    columns = tuple(dict.fromkeys(column for row in rows for column in row.texts))
    return Table(source, rows[0].line if rows else None, columns, rows, title=_title(documents))


def _rows_of(document: Node) -> list[Node]:
    if not isinstance(document.value, dict) or names_outcome(document.value):
        return document.items()
    entries = {name.lower(): value for name, (_, value) in document.value.items()}
    for key in _ROW_KEYS:
        if key in entries:
            return entries[key].items()
    if "axes" in entries and "run" in entries:
        raise document.error("this is a matrix, and holds no results; `repromatrix run` runs it")
    raise document.error(f"found no rows; write a list of them, each like {_EXAMPLE}")


def _title(documents: list[Node]) -> str | None:
    root = documents[0].value if len(documents) == 1 else None
    if isinstance(root, dict) and "name" in root and not names_outcome(root):
        return root["name"][1].text("name")
    return None


def _read_row(node: Node) -> Row:
    if isinstance(node.value, dict) and node.value.keys() >= {"values", "signature"}:
        return _read_cell(node.line, {name: value for name, (_, value) in node.value.items()})
    texts = {}
    keys: dict[str, Node] = {}
    for column, key, value in _flatten(node, ""):
        if (first := keys.setdefault(column.lower(), key)) is not key:
            raise duplicate("key", key, first)
        texts[column] = _text(value, column)
    return Row(node.line, texts)


def _read_cell(line: int | None, fields: dict[str, Node]) -> Row:
    """A cell of the product's own JSON, where only `values` holds axes."""
    facts = {role: _text(fields[key], key) for key, role in _CELL_ROLES.items() if key in fields}
    return Row(line, {**_read_row(fields["values"]).texts, **facts})


def _flatten(node: Node, prefix: str) -> Iterator[tuple[str, Node, Node]]:
    """`env: {X: 1}` is the column `env.X`. What stands under `values` are columns as they are."""
    for key, value in node.entries("a row", _EXAMPLE):
        column = prefix + key.text("a key").strip()
        if column.lower() in _ROW_KEYS and isinstance(value.value, list):
            raise key.error("this holds several sets of rows; give each investigation a file of its own")
        if not isinstance(value.value, dict) or fold(column) in ROLES:
            yield column, key, value
        else:
            yield from _flatten(value, "" if column.lower() == "values" else f"{column}.")


def _text(node: Node, what: str) -> str:
    if isinstance(node.value, list):
        raise node.error(f"{what} is a list; write one row for each value, or quote text that starts with [")
    return "" if node.is_null else node.text(what).strip()


def read_tables(path: Path) -> list[Table]:
    """The file's tables of results. There is at least one."""
    text, source = read_paste(path, MAX_BYTES), source_name(path)
    if not text.strip():
        raise InputError("is empty; it needs rows with an outcome each", source)
    if path.suffix.lower() in _STRUCTURED_SUFFIXES:
        return [_with_passes(read_structured(text, source))]
    listed = _list_in(text, source)
    try:
        tables = _tables_in(text, source)
    except InputError:
        if listed is None:
            raise
        return [listed]
    found = _with_outcomes(tables)
    # A list can pass for CSV or YAML, with its first line as the header.
    has_header = (
        listed and tables and tables[0].line not in (*(row.line for row in listed.rows), *listed.unread)
    )
    if listed and not (has_header and (found or tables[0].line == (listed.line or 0) - 1)):
        return [listed]
    return found or tables[:1]  # reading its columns will say what it lacks


def _list_in(text: str, source: str) -> Table | None:
    lines = text.split("\n")
    cells = (re.split(r" ?[,;\t|] ?| {2,}", line.strip()) for line in lines)
    if len(lines) > _MOST_LIST_LINES or any(each[1:] and names_outcome(each) for each in cells):
        return None
    return read_list([_plain(line.strip()) for line in lines], source)


def _tables_in(text: str, source: str) -> list[Table]:
    complaint = None
    if (structured := _structured_part(text)) is not None:
        try:
            return [read_structured(structured, source)]
        except InputError as error:
            complaint = error  # unless it was prose above a table, which can look much the same
    tables = read_markdown(text, source) if re.search("[|│]", text) else []
    if not tables:
        try:
            tables = read_aligned(text, source) or read_delimited(text, source)
        except InputError as error:
            raise complaint or error from None
    if tables and (not complaint or _with_outcomes(tables)):
        return tables
    advice = 'write a table with a column "outcome", or a list of lines like "cuda 11.8: works"'
    raise complaint or InputError(f"found no rows; {advice}", source)


def _structured_part(text: str) -> str | None:
    content = re.sub(r"(?m)^(#.*|---|%YAML.*)$", "", text[:100_000]).lstrip()
    if fenced := _FENCED.search(text):
        is_rows = re.search(r"(?i)\b(outcome|result|failures)\W?:", fenced[1])
        return "\n" * text.count("\n", 0, fenced.start(1)) + fenced[1] if is_rows else None
    has_table = re.search(r"(?m)^[>| :]*--+[ :]*\|", text)
    return text if _STRUCTURED_START.match(content) and not has_table else None


def _with_outcomes(tables: list[Table]) -> list[Table]:
    tables = [_with_passes(_with_metric(table)) for table in tables]
    plain = [
        table if names_outcome(table.columns) else transposed(table) or unpivot(table) for table in tables
    ]
    return [table for table in plain if table] or [
        table for table in tables if len(outcome_columns(table)) == 1
    ]


def _with_metric(table: Table) -> Table:
    """In a table without an outcome, a column such as `time (ms)` is the metric."""
    named = [column for column in table.columns if _MEASURED.search(fold(column))]
    if len(named) != 1 or names_outcome(table.columns) or outcome_columns(table):
        return table
    texts = [row.texts.get(named[0], "") for row in table.rows]
    units = {unit[1] for text in texts if (unit := re.search(r"\d ?([^\W\d]*)$", text))}
    if not units or all(map(is_outcome, texts)):
        return table
    if len(units) > 1:
        mixed = " and ".join(map(quote, sorted(units)))
        raise InputError(f"{quote(named[0])} mixes the units {mixed}; use one", table.source, table.line)
    rows = (
        Row(
            row.line, {"metric" if column == named[0] else column: text for column, text in row.texts.items()}
        )
        for row in table.rows
    )
    return replace(table, columns=(*(c for c in table.columns if c != named[0]), "metric"), rows=tuple(rows))


def _with_passes(table: Table) -> Table:
    """In a table that has an `output` or a `metric` and no outcome, each row ran through."""
    if (
        {"output", "metric"}.isdisjoint(map(str.lower, table.columns))
        or names_outcome(table.columns)
        or outcome_columns(table)
    ):
        return table
    rows = tuple(Row(row.line, {**row.texts, "outcome": "pass"}) for row in table.rows)
    return replace(table, columns=(*table.columns, "outcome"), rows=rows)
