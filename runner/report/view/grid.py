"""The table of results: pivoted on the tracked axes, or row by row where that would be mostly holes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import prod

from runner.axes.kinds import is_ordered
from runner.model import CellResult, Outcome
from runner.report.text import distinct, number, one_line
from runner.report.view.blocks import Block, Limits, Line, Span, code, say, strong, table
from runner.report.view.index import UNKNOWN, ReportIndex, annotated, shown
from runner.report.view.layout import Band, Layout, lay_out
from runner.report.view.marks import ABSENT, MIXED, UNTRIED, entry
from runner.wording import counted, series

TRACKED = " ←"
_LISTED_ROWS = 30
_COUNTS = re.compile(r" [\d,]+/[\d,]+")

Place = tuple[int, ...]  # a band's index for each axis


def grid(subject: ReportIndex, room: Limits) -> list[Block]:
    if not subject.cells:
        return []
    folded: Sequence[str]
    if _reads_best_as_rows(subject):
        header, rows = _listed(subject, room)
        total, folded, on_show = len(subject.cells), (), subject.varied
    else:
        layout = lay_out(subject, room)
        header, rows, total = _pivoted(subject, layout, room)
        folded, on_show = layout.folded, list(layout.bands)
    key = [*_context(subject, folded, on_show), *_key(subject, rows, on_show)]
    return [*table(header, rows, total), *([say(" ".join(key))] if key else [])]


def _reads_best_as_rows(subject: ReportIndex) -> bool:
    if not subject.columns:
        return True
    if not subject.mode.is_hand_made or len(subject.cells) > _LISTED_ROWS:
        return False
    sizes = [len(subject.values[axis]) for axis in subject.varied]
    has_unknowns = any(None in values for values in subject.values.values())
    has_remarks = any(seen.note for result in subject.cells for seen in result.observations)
    return has_unknowns or has_remarks or len(subject.cells) <= prod(sizes) / 2


def _heading(subject: ReportIndex, axis: str, value: str = "") -> Line:
    name = subject.label(axis)
    subtitle: Line = [" ", Span(value, "subtitle")] if value else []
    return [strong(name), *subtitle, TRACKED] if axis in subject.tracked else [name, *subtitle]


def _listed(subject: ReportIndex, room: Limits) -> tuple[list[Line], list[list[Line]]]:
    rare = _given_once(subject)
    axes = sorted((a for a in subject.varied if a not in rare), key=lambda axis: axis not in subject.tracked)
    header = [*(_heading(subject, a) for a in axes), ["result"], ["error"], ["also"], ["source"], ["note"]]
    # A stable sort on the tracked axis brings the failures together.
    by = subject.tracked[:1]
    results = sorted(subject.cells, key=lambda r: [subject.values[a].index(r.cell.get(a)) for a in by])
    several_errors = (
        not subject.letters_of and len(distinct(result.signature for result in subject.cells)) > 1
    )
    several_sources = len(distinct(seen.source for r in subject.cells for seen in r.observations)) > 1
    rows = []
    for result in results[: room.rows]:
        sources = distinct(seen.source for seen in result.observations) if several_sources else []
        notes = distinct(seen.note for seen in result.observations)
        row: list[Line] = [[annotated(axis, result.cell.get(axis))] for axis in axes]
        row.append(entry(subject, [result]))
        row.append([code(one_line(result.signature, 60))] if several_errors and result.signature else [])
        row.append([subject.describe({axis: result.cell[axis] for axis in rare if axis in result.cell})])
        rows.append(
            [*row, [one_line(series(sources, most=3), 80)], [one_line("; ".join(notes), room.width // 2)]]
        )
    return header, rows


def _given_once(subject: ReportIndex) -> list[str]:
    """Axes that only one row gives. Where there are several, they share a column instead of filling many."""
    rows = len(subject.cells)
    axes = [
        a for a in subject.varied if a not in subject.tracked and subject.columns[a].count(None) == rows - 1
    ]
    return axes if len(axes) > 2 else []


def _pivoted(subject: ReportIndex, layout: Layout, room: Limits) -> tuple[list[Line], list[list[Line]], int]:
    places = _places(subject, layout)
    keys = {place[: len(layout.rows)] for place in places}
    if len(layout.rows) == 1:
        keys |= {(index,) for index in range(len(layout.bands[layout.rows[0]]))}
    header = [_heading(subject, axis) for axis in layout.rows]
    if layout.column is None:
        header.append(["result"])
        ends: list[Place] = [()]
    else:
        bands = layout.bands[layout.column]
        header += [_heading(subject, layout.column, _band_name(layout.column, band)) for band in bands]
        ends = [(index,) for index in range(len(bands))]
    rows = []
    for key in _rows_to_show(keys, places, len(layout.rows), room):
        groups = [places.get(key + end, []) for end in ends]
        outcomes = {result.outcome for group in groups for result in group if result.outcome.is_evidence}
        fails = bool(outcomes) and Outcome.PASS not in outcomes
        row: list[Line] = []
        for axis, index in zip(layout.rows, key, strict=True):
            name = _band_name(axis, layout.bands[axis][index])
            row.append([strong(name) if fails and axis in subject.tracked else name])
        for end, group in zip(ends, groups, strict=True):
            row.append(entry(subject, group) if group else [_vacancy(subject, layout, key + end)])
        rows.append(row)
    return header, rows, len(keys)


def _rows_to_show(
    keys: set[Place], places: Mapping[Place, list[CellResult]], depth: int, room: Limits
) -> list[Place]:
    """Where not all fit, rows that only passed are the first to go, and rows with a failure the last."""
    if len(keys) <= room.rows:
        return sorted(keys)
    ranks = dict.fromkeys(keys, 3)
    for place, results in places.items():
        rank = min(0 if result.failures else 2 if result.runs else 1 for result in results)
        ranks[place[:depth]] = min(ranks[place[:depth]], rank)
    return sorted(sorted(keys, key=lambda key: (ranks[key], key))[: room.rows])


def _axes(layout: Layout) -> list[str]:
    return [*layout.rows, *([] if layout.column is None else [layout.column])]


def _places(subject: ReportIndex, layout: Layout) -> Mapping[Place, list[CellResult]]:
    indexes = []
    for axis in _axes(layout):
        index_of = {value: index for index, band in enumerate(layout.bands[axis]) for value in band}
        indexes.append([index_of[value] for value in subject.columns[axis]])
    places = defaultdict(list)
    for place, result in zip(zip(*indexes, strict=True), subject.cells, strict=True):
        places[place].append(result)
    return places


def _vacancy(subject: ReportIndex, layout: Layout, place: Place) -> Span:
    bands = {axis: layout.bands[axis][index] for axis, index in zip(_axes(layout), place, strict=True)}
    excluded = any(
        all(set(bands.get(axis) or subject.values.get(axis, [None])) <= set(rule[axis]) for axis in rule)
        for rule in subject.evidence.exclude
    )
    return UNTRIED if subject.mode.is_sample and not excluded else ABSENT


def _band_name(axis: str, band: Band) -> str:
    if len(band) == 1:
        return annotated(axis, band[0])
    if is_ordered(axis):
        return f"{shown(band[0])} … {shown(band[-1])} ({len(band)} values)"
    return series([shown(value) for value in band], most=5)


def _context(subject: ReportIndex, folded: Sequence[str], on_show: Sequence[str]) -> list[str]:
    """What the table leaves out: the axes that it pools, and those with a single value."""
    sentences = []
    if folded:
        as_tried = ", as far as they were tried" if subject.mode.is_sample else ""
        axes = [f"{subject.label(axis)} ({_tried(subject, axis)})" for axis in folded]
        sentences.append(f"Folded into each entry{as_tried}: {series(axes, most=12)}.")
    fixed = [
        f"{subject.label(axis)} {annotated(axis, values[0])}"
        for axis, values in subject.values.items()
        if len(values) == 1 and axis not in on_show
    ]
    if fixed:
        sentences.append(f"In every cell: {series(fixed, most=12)}.")
    return sentences


def _tried(subject: ReportIndex, axis: str) -> str:
    seen = set(subject.columns[axis])
    names = [shown(value) for value in subject.values[axis] if value in seen]
    return ", ".join(names) if len(names) <= 4 else counted(len(names), "value")


def _key(subject: ReportIndex, rows: Sequence[Sequence[Line]], on_show: Sequence[str]) -> list[str]:
    """A sentence for each sign that the table uses."""
    parts = {part for row in rows for line in row for part in line}
    has_counts = any(isinstance(part, str) and _COUNTS.fullmatch(part) for part in parts)
    signs = {
        "← marks what the failure may track." if _is_open(subject) else "← marks what the failure tracks.": (
            any(axis in subject.tracked for axis in on_show)
        ),
        "k/n is k failures in n runs.": has_counts,
        "A mixed entry pools cells with different outcomes.": MIXED in parts,
        f"{ABSENT.text} is not in the matrix.": ABSENT in parts,
        f"{UNKNOWN} is unknown.": UNKNOWN in parts,
        _metric_key(subject): any(result.metric is not None for result in subject.cells),
    }
    return [sentence for sentence, is_used in signs.items() if is_used]


def _is_open(subject: ReportIndex) -> bool:
    return any(finding.status in ("tentative", "ambiguous") for finding in subject.findings)


def _metric_key(subject: ReportIndex) -> str:
    metric = subject.evidence.metric
    bounds = {"at least": metric.min, "at most": metric.max} if metric else {}
    limits = [f"{word} {number(bound)}" for word, bound in bounds.items() if bound is not None]
    median = ", as a cell's median" if any(result.runs > 1 for result in subject.cells) else ""
    return f"The last number is the metric{median}" + (f"; a pass needs {series(limits)}." if limits else ".")
