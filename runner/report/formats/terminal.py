"""The report on a terminal. Everything reaches rich as `Text`, so nothing in it is read as markup."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from runner.model import Report
from runner.report.view import build_view
from runner.report.view.blocks import (
    Block,
    Bullets,
    Limits,
    Line,
    Listing,
    Paragraph,
    Span,
    TableBlock,
    spans,
)
from runner.report.view.commands import wrapped
from runner.report.view.index import ReportIndex

_COLOURS = {"pass": "green", "fail": "red", "mixed": "yellow", "trouble": "magenta", "quiet": "dim"}
_SYMBOLS = {"pass": "✓ ", "fail": "✗ ", "mixed": "~ ", "trouble": "! "}
_STYLES = {"plain": "", "strong": "bold", "code": "cyan", "link": "underline", "subtitle": ""}
_COLUMN_WIDTH = 14


def renderable(report: Report) -> RenderableType:
    return _Screen(ReportIndex(report, is_local=True))


@dataclass(frozen=True)
class _Screen:
    index: ReportIndex

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = options.max_width
        columns = min(8, width // _COLUMN_WIDTH - 1)
        limits = Limits(rows=40, columns=columns, items=8, log_lines=12, headlines=20, can_fold=False)
        view = build_view(self.index, limits)
        yield from _blocks([*view.summary, *view.grid, *view.legend, *view.reproduce], width)
        for section in (*view.sections, view.advice):
            if section.blocks:
                yield Text(section.title, "bold")
                yield from _blocks(section.blocks, width)
        yield _text(view.footer, "dim")


def _blocks(blocks: Sequence[Block], width: int) -> Iterator[RenderableType]:
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        yield _block(block, width)
        if not (isinstance(block, Paragraph) and isinstance(following, Listing)):
            yield Text()


def _block(block: Block, width: int) -> RenderableType:
    match block:
        case Paragraph((Span(url, "link"),)):
            return Text(url, _STYLES["link"], no_wrap=True, overflow="ignore")  # a cut link does not open
        case Paragraph(line):
            return _text(line)
        case Bullets(items):
            return _bullets(items)
        case Listing(text, "sh"):
            return Text(wrapped(text, width), "cyan")
        case Listing(text, _):
            return Padding(Text(text, overflow="fold"), (0, 0, 0, 2), expand=False)
        case TableBlock():
            return _table(block, width)


def _bullets(items: Sequence[Line]) -> Table:
    hanging = Table.grid(padding=(0, 1))
    hanging.add_column(no_wrap=True)
    hanging.add_column(overflow="fold")
    for item in items:
        hanging.add_row(Text("•", "dim"), _text(item))
    return hanging


def _table(block: TableBlock, width: int) -> RenderableType:
    header = [_heading(line) for line in block.header]
    rows = [[_text(line) for line in row] for row in block.rows]
    columns = list(zip(header, *rows, strict=True))
    longest_words = [
        max((cell_len(word) for text in column for word in text.plain.split()), default=0)
        for column in columns
    ]
    spare = width - sum(longest_words) - 3 * len(header) - 1
    if spare < 0:
        return _bullets([_record(block.header, row) for row in block.rows])
    drawn = Table(box=box.ROUNDED, border_style="dim", header_style="")
    # rich would share the width out first and honour minimums afterwards, and so draw too wide.
    wanted = [
        max(cell_len(line) for text in column for line in text.plain.split("\n")) - longest
        for column, longest in zip(columns, longest_words, strict=True)
    ]
    for heading, longest, more in zip(header, longest_words, wanted, strict=True):
        drawn.add_column(
            heading, overflow="fold", width=longest + min(more, more * spare // max(sum(wanted), 1))
        )
    for row in rows:
        drawn.add_row(*row)
    return drawn


def _heading(line: Line) -> Text:
    subtitle = [part for part in line if isinstance(part, Span) and part.style == "subtitle"]
    title = [part for part in line if part not in (*subtitle, " ")]
    return Text("\n").join(_text(parts) for parts in (title, subtitle) if parts)


def _record(header: Sequence[Line], row: Sequence[Line]) -> Line:
    """A row as a sentence, for a table that the terminal is too narrow for."""
    fields = [[*name, ": ", *value] for name, value in zip(header, row, strict=True) if any(value)]
    return [part for field in fields for part in ("; ", *field)][1:]


def _text(line: Line, style: str = "") -> Text:
    text = Text(style=style)
    for span in spans(line):
        tone = span.tone or ""
        text.append(
            _SYMBOLS.get(tone, "") + span.text, f"{_STYLES[span.style]} {_COLOURS.get(tone, '')}".strip()
        )
    return text
