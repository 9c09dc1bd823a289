"""Numbers in a report: the sentences on their shifts, their entries in the grid, and their plots."""

from collections.abc import Iterator, Sequence
from math import isclose, isfinite, isnan
from statistics import median_low

from runner.analysis.cells import median_of, sorted_metrics, values_of
from runner.analysis.numbers.readings import METRIC, amounts, factor, number_in, percent, title_of, unit_of
from runner.model import Boundary, Cell, CellResult, Shift
from runner.report.plot import Plot, Point, Series
from runner.report.text import distinct, measure, number, one_line
from runner.report.view.blocks import Block, Limits, Span, said, say, strong
from runner.report.view.index import ReportIndex, shown
from runner.wording import series

_MAD_TO_DEVIATION = 1.48
_SAME_RATIO = 0.08


def number_summary(index: ReportIndex, limits: Limits) -> list[Block]:
    report, blocks = index.report, list[Block]()
    for shift in report.shifts[: 2 * limits.findings]:
        doubts = (f" {one_line(doubt, 2 * limits.width)}" for doubt in shift.doubts)
        if is_told_by_boundary(index, shift):
            blocks += said(shift.doubts, limits)
        else:
            blocks.append(say(strong(one_line(shift.text, 2 * limits.width)), *doubts))
    is_the_answer = not (report.shifts or report.findings or report.comparison)
    for one in report.unmoved:
        doubts = (f" {one_line(doubt, 2 * limits.width)}" for doubt in one.doubts)
        blocks.append(say(strong(one.text) if is_the_answer else one.text, *doubts))
    return blocks


def is_told_by_boundary(index: ReportIndex, shift: Shift) -> bool:
    return bool(index.boundary and index.boundary.metric == shift.metric)


def number_boundary(index: ReportIndex, boundary: Boundary, between: str) -> str:
    """Such as `The time rose 2.0× (1.9 to 2.1) between …: from 0.1 s to 0.2 s.`"""
    name = boundary.metric or METRIC
    size = f" {factor(boundary.ratio, boundary.interval)}" if boundary.ratio else ""
    verb = "fell to" if boundary.direction == "fell" and size else boundary.direction
    sides = [
        median_of(result, name)
        for value in (boundary.good, boundary.bad)
        for result in index.cells
        if result.cell == {**boundary.held, boundary.axis: value}
    ]
    known = [side for side in sides if side is not None]
    # The ratio rests on the values beyond these two as well, so one slow run can set them apart from it.
    agree = len(known) == 2 and (
        not boundary.ratio or isclose(known[0] * boundary.ratio, known[1], rel_tol=_SAME_RATIO)
    )
    levels = ": from {} to {}".format(*amounts(name, known)) if agree else ""
    rival = next(
        (f", but {one.rival}" for one in index.report.shifts if one.rival and one.metric == name), ""
    )
    return f"The {title_of(name)} {verb}{size} {between}{levels}{rival}."


def number_certainty(index: ReportIndex) -> Iterator[list[str]]:
    for shift in index.report.shifts:
        yield [shift.text] * is_told_by_boundary(index, shift) + list(shift.notes)
    yield from (list(one.notes) for one in index.report.unmoved)


def number_entries(index: ReportIndex, results: Sequence[CellResult]) -> Iterator[Span | str]:
    """For each number, one cell's median and spread, or the range of several cells' medians."""
    for name, digits in index.digits.items():
        levels = sorted_metrics(median_of(result, name) for result in results)
        if not levels:
            continue
        metric = index.evidence.metric if name == METRIC else None
        text = " to ".join(distinct(measure(levels[end], metric, digits) for end in (0, -1))) + unit_of(name)
        if not isnan(levels[0]) and any(isnan(median_of(result, name) or 0) for result in results):
            text += " and nan"
        higher = _first_shift(index, name)[1]
        is_higher = all(result.cell in higher for result in results)
        yield from (" · ", strong(text) if is_higher else text)
        if len(levels) == 1:
            yield _spread([value for result in results for value in values_of(result, name)], levels[0])


def number_key(index: ReportIndex) -> str:
    names, metric = [f"the {title_of(name)}" for name in index.digits], index.evidence.metric
    bounds = {"at least": metric.min, "at most": metric.max} if metric else {}
    needs = [f"{word} {number(bound)}" for word, bound in bounds.items() if bound is not None]
    text = f"The last number is {names[0]}" if len(names) == 1 else f"The numbers are {series(names)}"
    text += ", as a median ± its spread" if any(r.runs > 1 for r in index.cells) else ""
    return text + (f"; a pass needs {series(needs)}." if needs else ".")


def plots(index: ReportIndex) -> Iterator[Plot]:
    """Each number along the axis that it tracks, or else the longest, with every run as a point."""
    for name in index.digits if index.varied else ():
        shift, higher = _first_shift(index, name)
        terms = shift.explanations[0].when[0] if shift and shift.explanations else ()
        named = [axis for term in terms if (axis := index.source_axis(term.axis)) in index.varied]
        axis = max(named or index.tracked or index.varied, key=lambda each: len(index.values[each]))
        tried = set(index.columns[axis])
        values = [value for value in index.values[axis] if value in tried]
        points: dict[str, list[Point]] = {"quiet": [], "accent": [], "fail": []}
        for result, value in zip(index.cells, index.columns[axis], strict=True):
            place, hint = values.index(value), index.name(result.cell)
            is_higher = result.cell in higher
            for seen in result.observations:
                if seen.runs and (level := number_in(seen, name)) is not None:
                    colour = "fail" if seen.failures else "accent" if is_higher else "quiet"
                    points[colour].append(Point(place, level, f"{level:.10g}{unit_of(name)}: {hint}"))
        found = index.boundary
        sides = [one.bad for one in (found, *found.further)] if found and found.metric == name else []
        yield Plot(
            f"The {title_of(name)} of every run, by {index.label(axis)}.",
            index.label(axis),
            title_of(name) + (f" in{unit_of(name)}" if unit_of(name) else ""),
            [shown(value) for value in values],
            [
                Series("", points["quiet"]),
                Series(shift.explanations[0].text if shift and terms else "", points["accent"], "accent"),
                Series("failed", points["fail"], "fail"),
            ],
            [values.index(side) - 0.5 for side in sides if side in values],
        )


def _first_shift(index: ReportIndex, name: str) -> tuple[Shift | None, frozenset[Cell]]:
    """The number's largest shift, and the cells in which it is higher."""
    pairs = zip(index.report.shifts, index.higher, strict=True)
    return next((pair for pair in pairs if pair[0].metric == name), (None, frozenset()))


def _spread(values: Sequence[float], middle: float) -> str:
    """The standard deviation, as an outlier would not change it."""
    distances = sorted(abs(value - middle) for value in values if isfinite(value - middle))
    if not any(distances):
        return ""
    # The middle run is at no distance from itself.
    spread = _MAD_TO_DEVIATION * (
        median_low(distances[len(distances) % 2 :]) or distances[-1] / len(distances)
    )
    return f" ±{percent(spread / abs(middle))}" if spread < abs(middle) else f" ±{spread:.2g}"
