"""Writes the report as GitHub's Markdown, for an issue thread, a job summary or a CI log.

Users' text stays text, and is escaped no more than needed, so that it can be read raw as well.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from tabulate import tabulate

from runner.model import Report
from runner.report.view import build_view
from runner.report.view.blocks import (
    Block,
    Bullets,
    Limits,
    Line,
    Listing,
    Paragraph,
    Section,
    Span,
    TableBlock,
    View,
    spans,
)
from runner.report.view.index import ReportIndex

# GitHub looks for mentions, references, emoji and mathematics after it has parsed the Markdown, so a
# backslash does not stop them. It leaves code alone, and a code span reads better raw than backslashes.
_NEEDS_CODE = re.compile(
    r"""
      [*~$\\] | (?<![^\W_])_ | _(?![^\W_])       # emphasis, mathematics, escapes
    | <[A-Za-z/!?] | &\#?\w+;                    # HTML
    | \][(\[] |  \[[\^!]                         # links, footnotes, alerts
    | :// | www\. | mailto: | xmpp:              # automatic links
    | @\S | \#\d | \bGH-\d | :[\w+-]+:           # mentions, references, emoji
    | \b(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,40}\b # commits
    """,
    re.VERBOSE | re.IGNORECASE,
)
_WORD = re.compile(r"\S+")
_SURROUNDED = re.compile(r"(\(?)(.+?)([.,:;)]*)")
_BLOCK_START = re.compile(r"^(?:[#>+=:\[-]|\d+(?=[.)](?:\s|$)))")
# GitHub takes 65,536 characters. Counting bytes, with some to spare, leaves room for what `post` adds.
MAX_BYTES = 64_000

_LIMITS = (
    Limits(),
    Limits(rows=30, items=6, log_lines=16, findings=4, width=200),
    Limits(rows=12, columns=4, items=3, log_lines=8, findings=2, headlines=40, width=120),
)
_SYMBOLS = {"pass": "✅ ", "fail": "❌ ", "mixed": "🟠 ", "trouble": "🚧 "}
_CUT = "The rest is too long for one comment: see results.json."


def to_markdown(report: Report) -> str:
    index = ReportIndex(report)
    for limits in _LIMITS:
        parts = list(_parts(build_view(index, limits)))
        text = "\n\n".join(parts) + "\n"
        if len(text.encode()) <= MAX_BYTES:
            return text
    return "\n\n".join([*_fitting(parts), _CUT]) + "\n"


def _fitting(parts: list[str]) -> Iterator[str]:
    """The parts that fit one comment, each whole so that no fence stays open. The finding is first."""
    left = MAX_BYTES - len(_CUT) - 1
    for part in parts:
        size = len(part.encode()) + 2
        if size <= left:
            left -= size
            yield part


def _parts(view: View) -> Iterator[str]:
    yield from map(_block, [*view.summary, *view.grid, *view.legend, *view.reproduce])
    yield from (_section(section) for section in (*view.sections, view.advice) if section.blocks)
    yield _block(Paragraph(view.footer))


def _section(section: Section) -> str:
    opening = "<details>" if section.folded else "<details open>"
    return "\n\n".join(
        [f"{opening}<summary>{section.title}</summary>", *map(_block, section.blocks), "</details>"]
    )


def _block(block: Block) -> str:
    match block:
        case Paragraph(line):
            return at_line_start(_line(line))
        case Bullets(items):
            return "\n".join(f"- {at_line_start(_line(item))}" for item in items)
        case Listing(text, language):
            return fenced(text, language)
        case TableBlock(header, rows):
            cells = [[in_table(_line(line)) for line in row] for row in [header, *rows]]
            return tabulate(cells[1:], cells[0], tablefmt="github", disable_numparse=True)


def _line(line: Line) -> str:
    # Plain neighbours are escaped as one, since a hazard may start in one and end in the next.
    parts: list[str] = []
    for is_plain, group in groupby(spans(line), key=lambda span: span == Span(span.text)):
        neighbours = list(group)
        parts += [prose("".join(span.text for span in neighbours))] if is_plain else map(_span, neighbours)
    return "".join(parts)


def _span(span: Span) -> str:
    if span.style == "code":
        return code_span(span.text)
    if span.style == "link":
        return f"<{span.text}>"
    text = prose(span.text.strip())
    return _SYMBOLS.get(span.tone or "", "") + (f"**{text}**" if span.style == "strong" else text)


def prose(text: str) -> str:
    return _WORD.sub(lambda match: _word(match[0]), text)


def _word(word: str) -> str:
    if not _NEEDS_CODE.search(word):
        return word.replace("`", "\\`")
    before, core, after = _SURROUNDED.fullmatch(word).groups()  # type: ignore[union-attr]
    return before + code_span(core) + after


def code_span(text: str) -> str:
    ticks = "`" * (_longest_run(text) + 1)
    padding = " " if text.strip("` ") != text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def fenced(text: str, language: str) -> str:
    fence = "`" * max(3, _longest_run(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def at_line_start(markdown: str) -> str:
    """Keeps a line from opening a heading, a quote or a list."""
    return _BLOCK_START.sub(
        lambda match: match[0] + "\\" if match[0].isdigit() else "\\" + match[0], markdown.lstrip()
    )


def in_table(markdown: str) -> str:
    """Escapes pipes, which end a table's cell even inside a code span."""
    return markdown.replace("|", "\\|")


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
