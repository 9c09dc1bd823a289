"""The passing and failing rows that show a finding best, side by side."""

from __future__ import annotations

import numpy as np

from runner.analysis.conditions import contrasts, nearest_pair
from runner.analysis.reading import Reading
from runner.axes import PREFIXES

# A step along one of these changes packages that no label names, so its difference has most to tell.
_OPAQUE = ("date", "extra", "image", "torch")


def example_rows(reading: Reading, along: str | None = None) -> tuple[int | None, int]:
    """A passing row, if any, and a failing one: as near each other as any, on `along` if possible."""
    table = reading.table
    failing, passing = table.failures > 0, table.failures == 0
    sides = [(passing, failing)]
    if reading.candidates:
        best = reading.candidates[0]
        steps = [contrast for cause in best.causes for contrast in contrasts(table, best, cause)]
        steps.sort(key=lambda step: _preference(table.dimensions[step.column].axis, along))
        failing = failing & best.surely
        sides = [(passing & step.outside, failing & step.inside) for step in steps]
        sides.append((passing & ~best.possibly, failing))
    pairs = [nearest_pair(table, good, bad) for good, bad in sides if good.any() and bad.any()]
    if not pairs:
        return None, int(np.argmax(failing * table.failures / (table.failures + table.passes)))
    return min(pairs, key=lambda pair: int((table.codes[pair[0]] != table.codes[pair[1]]).sum()))


def _preference(axis: str, along: str | None) -> tuple[bool, int, bool]:
    return axis != along, _OPAQUE.index(axis) if axis in _OPAQUE else len(_OPAQUE), axis.startswith(PREFIXES)
