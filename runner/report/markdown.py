"""The report for an issue thread, a job summary or a CI log."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from tabulate import tabulate

from runner.model import Report
from runner.report import gfm
from runner.report.blocks import (
    Block,
    Bullets,
    Line,
    Listing,
    Paragraph,
    Room,
    Section,
    Span,
    Table,
    View,
    spans,
)
from runner.report.subject import Subject
from runner.report.view import build_view

# GitHub takes 65,536 characters. Counting bytes, with some to spare, leaves room for what `post` adds.
MAX_BYTES = 64_000

_ROOMS = (
    Room(),
    Room(rows=30, items=6, log_lines=16, findings=4, width=200),
    Room(rows=12, columns=4, items=3, log_lines=8, findings=2, headlines=40, width=120),
)
_SYMBOLS = {"pass": "✅ ", "fail": "❌ ", "mixed": "🟠 ", "trouble": "🚧 "}
_CUT = "The rest is too long for one comment: see results.json."


def to_markdown(report: Report) -> str:
    subject = Subject(report)
    for room in _ROOMS:
        parts = list(_parts(build_view(subject, room)))
        text = "\n\n".join(parts) + "\n"
        if len(text.encode()) <= MAX_BYTES:
            return text
    return "\n\n".join([*_fitting(parts), _CUT]) + "\n"


def _fitting(parts: list[str]) -> Iterator[str]:
    """Whole parts, so that no fence stays open. The finding comes first, so it always has its place."""
    left = MAX_BYTES - len(_CUT) - 1
    for part in parts:
        size = len(part.encode()) + 2
        if size <= left:
            left -= size
            yield part


def _parts(view: View) -> Iterator[str]:
    yield from map(_block, [*view.summary, *view.grid, *view.legend, *view.advice])
    yield from map(_section, view.sections)
    yield _block(Paragraph(view.footer))


def _section(section: Section) -> str:
    opening = "<details>" if section.folded else "<details open>"
    return "\n\n".join(
        [f"{opening}<summary>{section.title}</summary>", *map(_block, section.blocks), "</details>"]
    )


def _block(block: Block) -> str:
    match block:
        case Paragraph(line):
            return gfm.at_line_start(_line(line))
        case Bullets(items):
            return "\n".join(f"- {gfm.at_line_start(_line(item))}" for item in items)
        case Listing(text, language):
            return gfm.fenced(text, language)
        case Table(header, rows):
            cells = [[gfm.in_table(_line(line)) for line in row] for row in [header, *rows]]
            return tabulate(cells[1:], cells[0], tablefmt="github", disable_numparse=True)


def _line(line: Line) -> str:
    # Plain neighbours are escaped as one, since a hazard may start in one and end in the next.
    parts: list[str] = []
    for is_plain, group in groupby(spans(line), key=lambda span: span == Span(span.text)):
        neighbours = list(group)
        parts += (
            [gfm.prose("".join(span.text for span in neighbours))] if is_plain else map(_span, neighbours)
        )
    return "".join(parts)


def _span(span: Span) -> str:
    if span.style == "code":
        return gfm.code_span(span.text)
    text = gfm.prose(span.text.strip())
    return _SYMBOLS.get(span.tone or "", "") + (f"**{text}**" if span.style == "strong" else text)
