"""The view model: what a report says, with nothing about how a format writes it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from runner.report.text import one_line, without_folders

_QUOTED = re.compile(r"(?<!\S)`([^`\s](?:[^`]*[^`\s])?)`(?=[.,;:)]?(?!\S))")
_LINK = re.compile(r"https://(github\.com|gitlab\.com|codeberg\.org)/[\w./@+-]+", re.ASCII)

Tone = Literal["pass", "fail", "mixed", "trouble", "quiet"]


@dataclass(frozen=True)
class Span:
    text: str
    style: Literal["plain", "strong", "code", "link", "subtitle"] = "plain"  # a subtitle may get its own line
    tone: Tone | None = None  # set on the word for an outcome, which formats give a symbol and a colour


Line = Sequence[Span | str]


def strong(text: str) -> Span:
    return Span(text, "strong")


def code(text: str) -> Span:
    return Span(text, "code")


def link(url: str) -> Span:
    """A stored run may be a stranger's, so an address on any but the well-known sites stays text."""
    return Span(url, "link" if _LINK.fullmatch(url) else "code")


def sentence(text: str, limit: int) -> Line:
    """A reason or a note as a line, with what it quotes in backticks set as code."""
    parts = _QUOTED.split(one_line(without_folders(text), limit))
    return [code(part) if index % 2 else part for index, part in enumerate(parts)]


def spans(line: Line) -> Iterator[Span]:
    """The line's parts, cleaned. Every format reads a line through here."""
    for part in line:
        span = Span(part) if isinstance(part, str) else part
        if text := one_line(span.text):
            yield Span(text, span.style, span.tone)


@dataclass(frozen=True)
class Paragraph:
    line: Line


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Line]


@dataclass(frozen=True)
class TableBlock:
    header: Sequence[Line]
    rows: Sequence[Sequence[Line]]


@dataclass(frozen=True)
class Listing:
    text: str  # already clean
    language: str = "text"


Block = Paragraph | Bullets | TableBlock | Listing


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    folded: bool = True


@dataclass(frozen=True)
class View:
    summary: Sequence[Block]  # the findings
    grid: Sequence[Block]  # the table, and how to read it
    legend: Sequence[Block]  # the errors, and what could not be tested
    reproduce: Sequence[Block]  # without repromatrix
    sections: Sequence[Section]
    advice: Section  # what to do next
    footer: Line


@dataclass(frozen=True)
class Limits:
    """How much a view may hold. What does not fit is counted, never silently dropped."""

    rows: int = 60
    columns: int = 8
    items: int = 12  # in one list
    log_lines: int = 40
    findings: int = 6  # told in full
    headlines: int = 100  # further findings, a line each
    width: int = 400  # of one reason, signature or line of a log
    can_fold: bool = True  # where nothing folds, side issues would push the finding out of sight


def say(*parts: Span | str) -> Paragraph:
    return Paragraph(parts)


def said(sentences: Sequence[str], limits: Limits) -> list[Block]:
    """Notes as one paragraph."""
    text = " ".join(sentences[: 2 * limits.items])
    return [Paragraph(sentence(text, 5 * limits.width))] if text else []


def bullets(items: Sequence[Line], limit: int) -> list[Block]:
    if len(items) > limit:
        items = [*items[:limit], [f"… and {len(items) - limit:,} more, in results.json"]]
    return [Bullets(items)] if items else []


def table(header: Sequence[Line], rows: Sequence[Sequence[Line]], total: int) -> list[Block]:
    """A table of `rows` out of `total`, without the columns that are empty throughout."""
    kept = [index for index in range(len(header)) if any(any(row[index]) for row in rows)]
    blocks: list[Block] = []
    if kept:
        blocks.append(TableBlock([header[i] for i in kept], [[row[i] for i in kept] for row in rows]))
    if total > len(rows):
        blocks.append(say(f"{len(rows):,} of {total:,} rows are shown; results.json has them all."))
    return blocks
