"""The passing and failing rows that show a finding best, side by side."""

from __future__ import annotations

import numpy as np

from runner.analysis.conditions import contrasts, nearest_pair
from runner.analysis.inference.explanations import Reading
from runner.analysis.inference.rows import Row
from runner.analysis.inference.table import Bools
from runner.axes.kinds import PREFIXES

# A step along one of these changes packages that no label names, so its difference has most to tell.
_OPAQUE = ("date", "extra", "image", "torch")


def example_rows(reading: Reading, along: str | None = None) -> tuple[int | None, int]:
    """A passing row, if any, and a failing one: as near each other as any, on `along` if possible."""
    table = reading.table
    failing, passing = table.failures > 0, table.failures == 0
    sides: list[tuple[str | None, Bools, Bools]] = [(None, passing, failing)]
    if reading.candidates:
        best = reading.candidates[0]
        failing = failing & best.surely
        sides = [
            (table.dimensions[step.column].axis, passing & step.outside, failing & step.inside)
            for cause in best.causes
            for step in contrasts(table, best, cause)
        ]
        sides.append((None, passing & ~best.possibly, failing))
    pairs = [(axis, *nearest_pair(table, good, bad)) for axis, good, bad in sides if good.any() and bad.any()]
    if not pairs:
        return None, int(np.argmax(failing * table.failures / (table.failures + table.passes)))

    def distance(pair: tuple[str | None, int, int]) -> tuple[int, ...]:
        axis, good, bad = pair
        return (
            int((table.codes[good] != table.codes[bad]).sum()),
            axis is None,
            axis != along,
            _OPAQUE.index(axis) if axis in _OPAQUE else len(_OPAQUE),
            (axis or "").startswith(PREFIXES),
            _changed_packages(table.rows[good], table.rows[bad]),
        )

    return min(pairs, key=distance)[1:]


def _changed_packages(first: Row, second: Row) -> int:
    """The fewer there are, the more each one tells."""
    before, after = (row.observations[-1].environment for row in (first, second))
    return len(dict(before.packages.items() ^ after.packages.items())) if before and after else 0
