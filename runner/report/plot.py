"""A plot of points over named places, as inline SVG. Its colours are in the page's style sheet."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

from runner.report.text import one_line

_WIDTH, _HEIGHT = 760, 280
_LEFT, _RIGHT, _TOP, _BOTTOM = 72, 24, 30, 46
_CHARACTER = 7  # its width
_LONGEST_LABEL = 22
_MOST_POINTS = 5000
_WIDE = 8  # the ratio of the highest to the lowest value above which the scale is logarithmic


@dataclass(frozen=True)
class Point:
    place: int  # in the plot's `places`
    value: float
    hint: str = ""  # shown under the pointer


@dataclass(frozen=True)
class Series:
    name: str  # for the key; empty leaves it out
    points: Sequence[Point]
    colour: Literal["quiet", "accent", "fail"] = "quiet"
    is_line: bool = False


@dataclass(frozen=True)
class Plot:
    caption: str
    x_title: str
    y_title: str
    places: Sequence[str]  # the labels along x; those that do not fit are left out
    series: Sequence[Series]
    marked: Sequence[float] = ()  # places with a vertical line; 2.5 is between the third and the fourth


def to_figure(plot: Plot) -> str:
    """A `figure` element, with all text escaped. Empty where there is no finite value."""
    values = [point.value for one in plot.series for point in one.points if math.isfinite(point.value)]
    if not values:
        return ""
    frame, caption = _Frame(len(plot.places), values), escape(one_line(plot.caption))
    every = math.ceil(len(values) / _MOST_POINTS)
    parts = [*_axes(plot, frame), *(part for one in plot.series for part in _marks(one, frame, every))]
    notes = " The scale is logarithmic." * frame.is_log + f" One point in {every} is drawn." * (every > 1)
    return (
        f'<figure class="plot"><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{caption}">'
        f"{''.join(parts)}</svg><figcaption>{caption}{notes}</figcaption></figure>"
    )


class _Frame:
    """Where a place and a value are drawn."""

    def __init__(self, places: int, values: Sequence[float]) -> None:
        self.step = (_WIDTH - _LEFT - _RIGHT) / max(places, 1)
        low, high = min(values), max(values)
        least = min((value for value in values if value > 0), default=high)
        self.is_log = low >= 0 and high > _WIDE * least
        if self.is_log:
            first, last = math.floor(math.log10(least)), math.ceil(math.log10(high))
            stride = math.ceil((last - first) / 6)
            powers = range(first - stride * (low == 0), last + stride, stride)
            self._low, self._high = float(powers[0]), float(powers[-1])
            # Zero has no logarithm, so it gets the lowest line.
            self.ticks = [10.0**power if low or power >= first else 0.0 for power in powers]
        else:
            rough = (high / 4 - low / 4) or abs(high) / 10 or 1.0
            unit = 10.0 ** math.floor(math.log10(rough))
            unit *= next(factor for factor in (1, 2, 5, 10) if factor * unit >= rough)
            first, last = math.floor(low / unit - 0.05), math.ceil(high / unit + 0.05)
            self.ticks = [count * unit for count in range(max(first, 0) if low >= 0 else first, last + 1)]
            self._low, self._high = self.ticks[0], self.ticks[-1]

    def x(self, place: float) -> float:
        return round(_LEFT + (place + 0.5) * self.step, 1)

    def y(self, value: float) -> float:
        level = (math.log10(value) if value else self._low) if self.is_log else value
        share = (level - self._low) / ((self._high - self._low) or 1)
        return round(_HEIGHT - _BOTTOM - share * (_HEIGHT - _TOP - _BOTTOM), 1)


def _axes(plot: Plot, frame: _Frame) -> Iterator[str]:
    floor = _HEIGHT - _BOTTOM
    for tick in frame.ticks:
        yield f'<path class="rule" d="M{_LEFT} {frame.y(tick)}H{_WIDTH - _RIGHT}"/>'
        yield _text(_LEFT - 6, frame.y(tick) + 4, f"{tick:.10g}", "end")
    labels = [one_line(place, _LONGEST_LABEL) for place in plot.places]
    stride = math.ceil((max(map(len, labels), default=0) + 2) * _CHARACTER / frame.step)
    for place in range(0, len(labels), stride):
        yield _text(frame.x(place), floor + 18, labels[place], "middle")
    for mark in plot.marked:
        yield f'<path class="marked" d="M{frame.x(mark)} {_TOP}V{floor}"/>'
    yield _text((_LEFT + _WIDTH - _RIGHT) / 2, _HEIGHT - 6, one_line(plot.x_title, 90), "middle")
    yield _text(4, 14, one_line(plot.y_title, 30), "start")
    right = _WIDTH - _RIGHT
    for one in reversed([one for one in plot.series if one.name and one.points]):
        name = f"{'—' if one.is_line else '●'} {one_line(one.name, 48)}"
        yield _text(right, 14, name, "end", one.colour)
        right -= (len(name) + 2) * _CHARACTER


def _marks(series: Series, frame: _Frame, every: int) -> Iterator[str]:
    points = [point for point in series.points if math.isfinite(point.value)][::every]
    if series.is_line:
        corners = " ".join(f"{frame.x(point.place)},{frame.y(point.value)}" for point in points)
        yield f'<polyline class="{series.colour}" points="{corners}"/>'
        return
    for count, point in enumerate(points):
        # Multiples of the golden ratio spread the points of one place evenly.
        aside = (count * 0.618 % 1 - 0.5) * min(0.5, 40 / frame.step)
        hint = f"<title>{escape(one_line(point.hint, 300))}</title>" if point.hint else ""
        place = f'cx="{frame.x(point.place + aside)}" cy="{frame.y(point.value)}"'
        yield f'<circle class="{series.colour}" {place} r="{3.5 if len(points) < 300 else 2}">{hint}</circle>'


def _text(x: float, y: float, text: str, anchor: str, colour: str = "quiet") -> str:
    return f'<text class="{colour}" x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'
