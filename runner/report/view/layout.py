"""Which axes the grid shows, and which of their values share a row or a column."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import prod

from runner.axes.kinds import is_ordered
from runner.axes.spellings import order_key
from runner.model import Outcome
from runner.report.view.blocks import Limits
from runner.report.view.index import ReportIndex

Band = tuple[str | None, ...]  # values of one axis that behave alike and are shown as one

_GLANCE_CELLS = 48  # a grid of this size is still read at a glance
_UNFOLDED_CELLS = 120  # axes that the findings do not name may grow the grid up to this
_GLANCE_ROWS = 24
_LONG_AXIS = 12


@dataclass(frozen=True)
class Layout:
    rows: tuple[str, ...]
    column: str | None
    folded: tuple[str, ...]
    bands: dict[str, list[Band]]


def lay_out(index: ReportIndex, limits: Limits) -> Layout:
    axes = _shown_axes(index)
    layout = _arrange(index, axes, limits, band_above=_LONG_AXIS)
    if prod(len(layout.bands[axis]) for axis in layout.rows) > _GLANCE_ROWS:
        return _arrange(index, axes, limits, band_above=2)
    return layout


def _arrange(index: ReportIndex, axes: Sequence[str], limits: Limits, band_above: int) -> Layout:
    bands = {axis: _bands(index, axis, axes, band_above) for axis in axes}
    narrow = [axis for axis in axes if len(bands[axis]) <= limits.columns] if len(axes) > 1 else []
    column = max(reversed(narrow), key=lambda axis: _suits_columns(index, axis, bands), default=None)
    return Layout(
        rows=tuple(axis for axis in axes if axis != column),
        column=column,
        folded=tuple(axis for axis in index.varied if axis not in axes),
        bands=bands,
    )


def _suits_columns(index: ReportIndex, axis: str, bands: dict[str, list[Band]]) -> tuple[int, ...]:
    """Ranks an axis for the columns: of two the untracked or shorter, of more the longest."""
    if len(bands) == 2:
        return axis not in index.tracked, -len(bands[axis])
    return len(bands[axis]), axis not in index.tracked


def _shown_axes(index: ReportIndex) -> list[str]:
    """The tracked axes, and the others as far as folding them would mix cells that differ."""
    if not index.varied:
        return list(index.columns)[:1]
    axes = [axis for axis in index.tracked if axis in index.varied]
    others = [axis for axis in index.varied if axis not in axes]
    if not index.findings and _size(index, index.varied) <= _GLANCE_CELLS:
        return axes + others
    kinds = _kinds(index)
    while axis := _worth_unfolding(index, axes, others, kinds):
        axes.append(axis)
        others.remove(axis)
    # A second axis costs no rows, and shows at once that it made no difference or where the holes are.
    outcomes = [result.outcome for result in index.cells]
    while len(axes) < 2 and (short := [a for a in others if not axes or len(index.values[a]) <= 6]):
        axes.append(min(short, key=lambda axis: _mixing(index, [*axes, axis], outcomes)))
        others.remove(axes[-1])
    return axes


def _kinds(index: ReportIndex) -> list[Hashable]:
    """For each cell, what one entry must not mix. Beside evidence, cells without any are counted."""
    by_metric = len(index.cells) <= _GLANCE_CELLS
    if not index.has_evidence:
        return [result.outcome for result in index.cells]
    return [
        (
            result.outcome,
            index.letters_of.get(result.cell),
            index.result_of.get(result.cell),
            index.sides_of(result.cell),
            f"{result.metric:.1e}" if by_metric and result.metric is not None else None,
        )
        if result.outcome.is_evidence
        else None
        for result in index.cells
    ]


def _worth_unfolding(
    index: ReportIndex, axes: list[str], others: list[str], kinds: Sequence[Hashable]
) -> str | None:
    mixing = _mixing(index, axes, kinds)
    if not mixing:
        return None
    size = _size(index, index.varied)
    may_be_noise = index.outcomes[Outcome.FLAKY] or size > _GLANCE_ROWS
    if index.findings and may_be_noise and all(result.metric is None for result in index.cells):
        # A flaky failure mixes passes and failures along every axis. Unfolding those shows only noise.
        others = [a for a in others if not all(a in finding.irrelevant for finding in index.findings)]
    left = {
        axis: _mixing(index, [*axes, axis], kinds)
        for axis in others
        if _size(index, [*axes, axis]) <= _UNFOLDED_CELLS
    }
    best = min(left, key=left.__getitem__, default=None)
    if best is None or left[best] <= mixing * 2 / 3 or size <= _GLANCE_CELLS:
        return best
    return None


def _size(index: ReportIndex, axes: Sequence[str]) -> int:
    return prod(len(index.values[axis]) for axis in axes)


def _mixing(index: ReportIndex, axes: Sequence[str], kinds: Sequence[Hashable]) -> int:
    """How many cells differ from the most common kind in their place of a grid on these axes."""
    counts = Counter(zip(kinds, *(index.columns[axis] for axis in axes), strict=True))
    places = defaultdict(list)
    for (kind, *place), size in counts.items():
        if kind is not None:
            places[tuple(place)].append(size)
    return sum(sum(sizes) - max(sizes) for sizes in places.values())


def is_in_sequence(index: ReportIndex, axis: str) -> bool:
    """Whether only neighbours may share a band. A bisection takes any list as ordered."""
    return is_ordered(axis) or bool(index.boundary and index.boundary.axis == axis)


def _bands(index: ReportIndex, axis: str, axes: Sequence[str], band_above: int) -> list[Band]:
    """Groups the values of a long axis that have the same outcomes in the same places."""
    values = index.values[axis]
    if len(values) <= band_above:
        return [(value,) for value in values]
    profiles: dict[str | None, set[Hashable]] = {value: set() for value in values}
    others = [index.columns[other] for other in axes if other != axis]
    for result, value, *place in zip(index.cells, index.columns[axis], *others, strict=True):
        told = (
            index.letters_of.get(result.cell),
            index.result_of.get(result.cell),
            index.sides_of(result.cell),
        )
        profiles[value].add((result.outcome, *told, *place))
    if is_in_sequence(index, axis):
        # "1.0 … none" would mean nothing, so a value that is no version stays apart.
        apart = {each for each in values if each is None or (is_ordered(axis) and not order_key(axis, each))}
        if (boundary := index.boundary) and boundary.axis == axis:
            apart |= {value for one in (boundary, *boundary.further) for value in (one.good, one.bad)}
        runs = groupby(values, key=lambda value: [value] if value in apart else profiles[value])
        groups = [list(group) for _, group in runs]
    else:
        alike = defaultdict(list)
        for value in values:
            alike[frozenset(profiles[value])].append(value)
        groups = list(alike.values())
    bands: list[Band] = []
    for group in groups:
        bands += [tuple(group)] if len(group) > 2 else [(value,) for value in group]
    return bands
