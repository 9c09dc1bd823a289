"""Telling which format a file of rows is in. Its content decides, for pastes have no file name."""

from __future__ import annotations

import re
from pathlib import Path

from runner.errors import InputError
from runner.spec.rows.aligned import read_aligned
from runner.spec.rows.delimited import read_delimited
from runner.spec.rows.markdown import read_markdown
from runner.spec.rows.pivot import unpivot
from runner.spec.rows.structured import read_structured
from runner.spec.rows.table import Table, names_outcome, names_stand_in
from runner.spec.text import MIB, read_paste, source_name

MAX_BYTES = 16 * MIB

_STRUCTURED_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".ndjson")
# Past comments: JSON, a list of mappings, or a mapping that has a list under one of its keys.
_STRUCTURED_START = re.compile(r"""\[\s*[\[{\]]|\{\s*["'\w]|-\s+(\{|["']?[\w. ]+["']?:\s)|[\w-]+:\s""")
_FENCED = re.compile(r"(?ms)^```(?:ya?ml|json)\n(.*?)^```")


def read_tables(path: Path) -> list[Table]:
    """The file's tables of results. There is at least one."""
    text, source = read_paste(path, MAX_BYTES), source_name(path)
    if not text.strip():
        raise InputError("is empty; it needs rows with an outcome each", source)
    if path.suffix.lower() in _STRUCTURED_SUFFIXES:
        return [read_structured(text, source)]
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
    if found := _with_outcomes(tables):
        return found
    if tables and not complaint:
        return tables[:1]  # reading its columns will say what it lacks
    advice = 'write YAML, JSON, CSV or a Markdown table, with a column "outcome", or "runs" and "failures"'
    raise complaint or InputError(f"found no rows; {advice}", source)


def _structured_part(text: str) -> str | None:
    content = re.sub(r"(?m)^(#.*|---|%YAML.*)$", "", text[:100_000]).lstrip()
    if fenced := _FENCED.search(text):
        is_rows = re.search(r"(?i)\b(outcome|result|failures)\W?:", fenced[1])
        return "\n" * text.count("\n", 0, fenced.start(1)) + fenced[1] if is_rows else None
    has_table = re.search(r"(?m)^[>| :]*--+[ :]*\|", text)
    return text if _STRUCTURED_START.match(content) and not has_table else None


def _with_outcomes(tables: list[Table]) -> list[Table]:
    plain = [table if names_outcome(table.columns) else unpivot(table) for table in tables]
    return [table for table in plain if table] or [table for table in tables if names_stand_in(table.columns)]
