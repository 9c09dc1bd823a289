"""The table of results and its entries: pivoted on the tracked axes, or row by row if mostly holes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import prod

from runner.model import Cell, CellResult, Outcome
from runner.report.text import distinct, one_line
from runner.report.view.blocks import Block, Limits, Line, Span, Tone, code, say, strong, table
from runner.report.view.index import UNKNOWN, ReportIndex, annotated, shown
from runner.report.view.layout import Band, Layout, is_in_sequence, lay_out
from runner.report.view.numbers import number_entries, number_key
from runner.wording import counted, series

TRACKED = " ←"
_LISTED_ROWS = 30

Place = tuple[int, ...]  # a band's index for each axis

_MARKS: dict[Outcome, tuple[str, Tone]] = {
    Outcome.PASS: ("pass", "pass"),
    Outcome.FAIL: ("fail", "fail"),
    Outcome.FLAKY: ("flaky", "mixed"),
    Outcome.SKIP: ("skip", "quiet"),
    Outcome.OTHER: ("other", "trouble"),
    Outcome.ERROR: ("error", "trouble"),
    Outcome.UNBUILDABLE: ("unbuildable", "trouble"),
    Outcome.UNSUPPORTED: ("n/a", "quiet"),
    Outcome.NO_HOST: ("no-host", "quiet"),
    Outcome.NOT_RUN: ("not run", "quiet"),
}
UNTRIED = Span("untried", tone="quiet")
ABSENT = Span("–", tone="quiet")
MIXED = Span("mixed", "strong", "mixed")
DISPUTED = Span("disputed", "strong", "mixed")


def grid(index: ReportIndex, limits: Limits) -> list[Block]:
    if not index.cells:
        return []
    folded: Sequence[str]
    if _reads_best_as_rows(index):
        header, rows = _listed(index, limits)
        total, folded, on_show = len(index.cells), (), index.varied
    else:
        layout = lay_out(index, limits)
        header, rows, total = _pivoted(index, layout, limits)
        folded, on_show = layout.folded, list(layout.bands)
    if set(on_show) <= set(index.tracked):  # the mark would tell no axis from another
        header = [[part for part in line if part != TRACKED] for line in header]
    key = [*_context(index, folded, on_show), *_key(index, [header, *rows])]
    return [*table(header, rows, total), *([say(" ".join(key))] if key else [])]


def mark(index: ReportIndex, outcome: Outcome, cell: Cell | None = None) -> Span:
    """The word for an outcome: in that cell, or else one that is true of all."""
    if outcome is Outcome.NOT_RUN and index.mode.is_plan:
        is_unchecked = bool(index.unchecked) if cell is None else cell in index.unchecked
        return Span("may run" if is_unchecked else "can run")
    if outcome is Outcome.NOT_RUN and index.mode.is_sample:
        return UNTRIED
    word, tone = _MARKS[outcome]
    return Span(word, "strong" if tone in ("fail", "mixed") else "plain", tone)


def marks(index: ReportIndex, results: Iterable[CellResult]) -> Counter[Span]:
    """How many of the cells have each word."""
    unchecked, counts = index.unchecked, Counter[Span]()
    kinds = Counter((each.outcome, each.cell if unchecked else None) for each in results)
    for (outcome, cell), cells in kinds.items():
        counts[mark(index, outcome, cell)] += cells
    return counts


def entry(index: ReportIndex, results: Sequence[CellResult]) -> Line:
    """The evidence as one word with its counts, then every cell that gave none, then the numbers."""
    evidence = [result for result in results if result.outcome.is_evidence]
    line = _evidence(index, evidence) if evidence else []
    others = marks(index, (each for each in results if not each.outcome.is_evidence))
    for word, cells in others.items():
        line += [", " if line else "", word, f" ×{cells:,}" if len(results) > 1 else ""]
    return [*line, *number_entries(index, results)]


def _evidence(index: ReportIndex, results: Sequence[CellResult]) -> list[Span | str]:
    outcomes = {result.outcome for result in results}
    if any(result.disputed for result in results):
        word = DISPUTED
    else:
        word = mark(index, results[0].outcome) if len(outcomes) == 1 else MIXED
    line: list[Span | str] = [word]
    if names := distinct(index.result_of.get(result.cell) for result in results):
        named = Span(series(names, most=3), "plain" if names == ["result 1"] else "strong")
        line = [named] if outcomes == {Outcome.PASS} else [word, ", ", named]
    letters = distinct(letter for result in results for letter in index.letters_of.get(result.cell, ()))
    if letters:
        line.append(" " + "+".join(sorted(letters)[:3]) + ("+…" if len(letters) > 3 else ""))
    runs, failures = sum(result.runs for result in results), sum(result.failures for result in results)
    if runs > 1:
        line.append(f" ({failures:,} of {runs:,} failed)" if 0 < failures < runs else f" ({runs:,} runs)")
    return line


def _reads_best_as_rows(index: ReportIndex) -> bool:
    if not index.columns:
        return True
    if not index.mode.is_hand_made or len(index.cells) > _LISTED_ROWS:
        return False
    sizes = [len(index.values[axis]) for axis in index.varied]
    has_unknowns = any(None in values for values in index.values.values())
    has_remarks = any(seen.note for result in index.cells for seen in result.observations)
    return has_unknowns or has_remarks or len(index.cells) <= prod(sizes) / 2


def _heading(index: ReportIndex, axis: str, value: str = "") -> Line:
    name = index.label(axis)
    subtitle: Line = [" ", Span(value, "subtitle")] if value else []
    return [strong(name), *subtitle, TRACKED] if axis in index.tracked else [name, *subtitle]


def _listed(index: ReportIndex, limits: Limits) -> tuple[list[Line], list[list[Line]]]:
    rare = _given_once(index)
    axes = sorted((a for a in index.varied if a not in rare), key=lambda axis: axis not in index.tracked)
    header = [*(_heading(index, a) for a in axes), ["result"], ["error"], ["also"], ["source"], ["note"]]
    # A stable sort on the tracked axis brings the failures together.
    by = index.tracked[:1]
    results = sorted(index.cells, key=lambda r: [index.values[a].index(r.cell.get(a)) for a in by])
    several_errors = not index.letters_of and len(distinct(result.signature for result in index.cells)) > 1
    several_sources = len(distinct(seen.source for r in index.cells for seen in r.observations)) > 1
    rows = []
    for result in results[: limits.rows]:
        sources = distinct(seen.source for seen in result.observations) if several_sources else []
        notes = distinct(seen.note for seen in result.observations)
        row: list[Line] = [[annotated(axis, result.cell.get(axis))] for axis in axes]
        row.append(entry(index, [result]))
        row.append(
            [code(one_line(index.error(result.signature), 60))] if several_errors and result.signature else []
        )
        row.append([index.describe({axis: result.cell[axis] for axis in rare if axis in result.cell})])
        named = index.without_sources(series(sources, most=3))
        rows.append([*row, [one_line(named, 80)], [one_line("; ".join(notes), limits.width // 2)]])
    return header, rows


def _given_once(index: ReportIndex) -> list[str]:
    """Axes that only one row gives. Where there are several, they share a column instead of filling many."""
    rows = len(index.cells)
    axes = [a for a in index.varied if a not in index.tracked and index.columns[a].count(None) == rows - 1]
    return axes if len(axes) > 2 else []


def _pivoted(index: ReportIndex, layout: Layout, limits: Limits) -> tuple[list[Line], list[list[Line]], int]:
    places = _places(index, layout)
    keys = {place[: len(layout.rows)] for place in places}
    if len(layout.rows) == 1:
        keys |= {(position,) for position in range(len(layout.bands[layout.rows[0]]))}
    header = [_heading(index, axis) for axis in layout.rows]
    if layout.column is None:
        header.append(["result"])
        ends: list[Place] = [()]
    else:
        bands = layout.bands[layout.column]
        header += [_heading(index, layout.column, _band_name(index, layout.column, band)) for band in bands]
        ends = [(position,) for position in range(len(bands))]
    rows = []
    for key in _rows_to_show(keys, places, len(layout.rows), limits):
        groups = [places.get(key + end, []) for end in ends]
        outcomes = {result.outcome for group in groups for result in group if result.outcome.is_evidence}
        fails = bool(outcomes) and Outcome.PASS not in outcomes
        row: list[Line] = []
        for axis, position in zip(layout.rows, key, strict=True):
            name = _band_name(index, axis, layout.bands[axis][position])
            row.append([strong(name) if fails and axis in index.tracked else name])
        for end, group in zip(ends, groups, strict=True):
            row.append(entry(index, group) if group else [_empty_entry(index, layout, key + end)])
        rows.append(row)
    return header, rows, len(keys)


def _rows_to_show(
    keys: set[Place], places: Mapping[Place, list[CellResult]], depth: int, limits: Limits
) -> list[Place]:
    """The rows that fit. Those that only passed are dropped first, and those with a failure last."""
    if len(keys) <= limits.rows:
        return sorted(keys)
    ranks = dict.fromkeys(keys, 3)
    for place, results in places.items():
        rank = min(0 if result.failures else 2 if result.runs else 1 for result in results)
        ranks[place[:depth]] = min(ranks[place[:depth]], rank)
    return sorted(sorted(keys, key=lambda key: (ranks[key], key))[: limits.rows])


def _axes(layout: Layout) -> list[str]:
    return [*layout.rows, *([] if layout.column is None else [layout.column])]


def _places(index: ReportIndex, layout: Layout) -> Mapping[Place, list[CellResult]]:
    indexes = []
    for axis in _axes(layout):
        index_of = {value: position for position, band in enumerate(layout.bands[axis]) for value in band}
        indexes.append([index_of[value] for value in index.columns[axis]])
    places = defaultdict(list)
    for place, result in zip(zip(*indexes, strict=True), index.cells, strict=True):
        places[place].append(result)
    return places


def _empty_entry(index: ReportIndex, layout: Layout, place: Place) -> Span:
    bands = {axis: layout.bands[axis][position] for axis, position in zip(_axes(layout), place, strict=True)}
    excluded = any(
        all(set(bands.get(axis) or index.values.get(axis, [None])) <= set(rule[axis]) for axis in rule)
        for rule in index.evidence.exclude
    )
    return UNTRIED if index.mode.is_sample and not excluded else ABSENT


def _band_name(index: ReportIndex, axis: str, band: Band) -> str:
    if len(band) == 1:
        return annotated(axis, band[0])
    if is_in_sequence(index, axis):
        return f"{shown(band[0])} … {shown(band[-1])} ({len(band)} values)"
    return series([shown(value) for value in band], most=5)


def _context(index: ReportIndex, folded: Sequence[str], on_show: Sequence[str]) -> list[str]:
    """What the table leaves out: the axes that it pools, and those with a single value."""
    sentences = []
    if folded:
        as_tried = ", as far as they were tried," if index.mode.is_sample else ""
        axes = [f"{index.label(axis)} ({_tried(index, axis)})" for axis in folded]
        sentences.append(f"Each entry covers{as_tried} {series(axes, most=12)}.")
    fixed = [
        f"{index.label(axis)} {annotated(axis, values[0])}"
        for axis, values in index.values.items()
        if len(values) == 1 and axis not in on_show
    ]
    if fixed:
        sentences.append(f"Always with {series(fixed, most=12)}.")
    return sentences


def _tried(index: ReportIndex, axis: str) -> str:
    seen = set(index.columns[axis])
    names = [shown(value) for value in index.values[axis] if value in seen]
    return ", ".join(names) if len(names) <= 4 else counted(len(names), "value")


def _key(index: ReportIndex, rows: Sequence[Sequence[Line]]) -> list[str]:
    """A sentence for each sign that the table uses."""
    parts = {part for row in rows for line in row for part in line}
    signs = {
        f"← marks what {'may matter' if _is_open(index) else 'matters'}.": TRACKED in parts,
        "A mixed entry covers combinations with different results.": MIXED in parts,
        f"{ABSENT.text} was left out on purpose.": ABSENT in parts,
        f"{UNKNOWN} is unknown.": UNKNOWN in parts,
        number_key(index): bool(index.digits),
    }
    return [sentence for sentence, is_used in signs.items() if is_used]


def _is_open(index: ReportIndex) -> bool:
    statuses = [*(one.status for one in index.findings), *(one.status for one in index.report.shifts)]
    has_rival = any(finding.rival for finding in index.findings)
    return has_rival or any(status in ("tentative", "ambiguous") for status in statuses)
