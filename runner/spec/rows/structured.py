"""Rows in YAML or JSON: a list of mappings, alone or under a key, or one JSON object on each line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from runner.spec.node import Node, duplicate
from runner.spec.rows.table import ROLES, Row, Table, fold, make_table, names_outcome
from runner.spec.yaml_tree import parse_documents

_ROW_KEYS = ("observations", "rows", "cells", "results", "data")
_CELL_ROLES = {
    "outcome": "outcome", "runs": "runs", "failures": "failures", "signature": "error", "metric": "metric",
    "reason": "note", "host": "source",
}  # fmt: skip
_EXAMPLE = "{gpu: A100, cuda: 11.8, outcome: fail}"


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
