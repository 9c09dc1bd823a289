"""Draw cells from a grid that is never listed. A cell is a row of value positions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations, islice
from math import prod

import numpy as np

from runner.analysis.likelihood import Floats
from runner.analysis.table import Bools, Ints, encode
from runner.analysis.terms import Dimension, dimension
from runner.axes import is_run_time
from runner.model import Cell
from runner.plan.space import Space

_LISTED = 400
_DRAWN = 192
_STEPS_PER_AXIS = 48
_LONG = 6  # levels


class Grid:
    def __init__(self, space: Space) -> None:
        self._space = space
        self.dimensions = [
            dimension(axis, values, space.axes) for axis, values in space.axes.items() if len(values) > 1
        ]
        self._sizes = np.array([len(one.values) for one in self.dimensions], dtype=np.intp)
        self._bands = [_bands(one) for one in self.dimensions]
        self._is_run_time = np.array([is_run_time(one.axis) for one in self.dimensions], dtype=bool)
        self.is_listed = space.size <= _LISTED

    def cell(self, codes: Ints) -> Cell:
        chosen = {
            one.axis: one.values[code] for one, code in zip(self.dimensions, codes.tolist(), strict=True)
        }
        return Cell((axis, chosen.get(axis, values[0])) for axis, values in self._space.axes.items())

    def encode(self, cells: Sequence[Mapping[str, str]]) -> Ints:
        return encode(self.dimensions, cells)

    def anywhere(self, random: np.random.Generator, tried: Ints) -> Ints:
        """Cells from all over the grid, and some that need no new environment. All of a small grid."""
        if self.is_listed:
            return random.permutation(self._members)
        drawn = self._draw(random, _DRAWN)
        return np.concatenate([drawn, self._in_built(random, tried, drawn), self._members])

    def around(self, random: np.random.Generator, failing: Ints, tried: Ints) -> Ints:
        """Failing cells with a few or many of their values changed, and the tried cells themselves."""
        if self.is_listed:
            return random.permutation(self._members)
        seeds = failing[random.integers(len(failing), size=_DRAWN)]
        changes = random.random(seeds.shape) < random.uniform(0.15, 0.85, (_DRAWN, 1))
        mutants = np.where(changes, self._draw(random, _DRAWN), seeds)
        return np.concatenate([mutants, self._in_built(random, tried, mutants), tried, self._members])

    def neighbours(self, random: np.random.Generator, cells: Ints, failing: Ints) -> Ints:
        """Cells one change away."""
        found = [cells[:0]]
        for column in range(0 if self.is_listed else len(self.dimensions)):
            steps = self._steps(random, column, failing[:, column])
            moved = np.repeat(cells, len(steps), axis=0)
            moved[:, column] = np.tile(steps, len(cells))
            found.append(moved)
        return np.concatenate(found)

    def is_built(self, cells: Ints, tried: Ints) -> Bools:
        fixed = ~self._is_run_time
        return np.asarray((cells[:, None, fixed] == tried[:, fixed]).all(axis=2).any(axis=1))

    def novelty(self, cells: Ints, tried: Ints) -> tuple[Ints, Floats]:
        """How many of each cell's values were never tried, and from 0 to 1 how little its pairs were."""
        same = (self._banded(cells)[:, None] == self._banded(tried)).astype(np.float32)
        together = same.transpose(0, 2, 1) @ same
        freshness = (1 / (1 + 3 * together)).sum(axis=(1, 2)) / max(len(self.dimensions), 1) ** 2
        return (np.diagonal(together, axis1=1, axis2=2) == 0).sum(axis=1), freshness

    def at_ends(self, cells: Ints) -> Floats:
        """How many of each cell's ordered values are the oldest or newest, where most thresholds hold."""
        count = np.zeros(len(cells))
        for column, one in enumerate(self.dimensions):
            form = one.forms[0]
            count += np.array([rank in (0, form.levels - 1) for rank in form.ranks])[cells[:, column]]
        return count

    def pairs_covered(self, tried: Ints) -> tuple[int, int]:
        """How many of the pairs of values from two axes were tried, and how many there are."""
        pairs = list(combinations(range(len(self.dimensions)), 2))
        seen = sum(len(set(map(tuple, tried[:, pair].tolist()))) for pair in pairs)
        return seen, sum(prod(self._sizes[list(pair)].tolist()) for pair in pairs)

    @cached_property
    def _members(self) -> Ints:
        """The cells that drawing would miss: those of a small grid, or of one that is mostly excluded."""
        space = self._space
        is_sparse = space.size * 16 < prod(self._sizes.tolist())
        cells = space.cells() if self.is_listed or is_sparse else space.included
        return self.encode(list(islice(cells, _LISTED)))

    def _draw(self, random: np.random.Generator, count: int) -> Ints:
        drawn = np.empty((count, len(self.dimensions)), dtype=np.intp)
        for column, bands in enumerate(self._bands):
            # Every band is equally likely, which favours the two ends of a long axis.
            shares = (1 / np.bincount(bands)[bands]).cumsum()
            drawn[:, column] = np.searchsorted(shares, random.random(count) * shares[-1])
        return drawn

    def _in_built(self, random: np.random.Generator, tried: Ints, donors: Ints) -> Ints:
        if not len(tried) or self._is_run_time.all() or not self._is_run_time.any():
            return tried[:0]
        count = len(donors) // 2
        return np.where(self._is_run_time, donors[:count], tried[random.integers(len(tried), size=count)])

    def _steps(self, random: np.random.Generator, column: int, failing: Ints) -> Ints:
        """Every value, or on a long axis those at doubling distances from the outermost failures."""
        one = self.dimensions[column]
        if len(one.values) <= _STEPS_PER_AXIS:
            return np.arange(len(one.values))
        ranks = np.array([-1 if rank is None else rank for rank in one.forms[0].ranks])
        distances = 2 ** np.arange(len(ranks).bit_length())
        wanted = np.concatenate([ranks[failing].min() - distances, ranks[failing].max() + distances])
        near = np.flatnonzero(np.isin(ranks, wanted[wanted >= 0]))
        return np.union1d(near, random.integers(len(ranks), size=_STEPS_PER_AXIS // 2))

    def _banded(self, cells: Ints) -> Ints:
        banded = cells.copy()
        for column, bands in enumerate(self._bands):
            banded[:, column] = bands[cells[:, column]]
        return banded


def _bands(one: Dimension) -> Ints:
    """For covering, a long ordered axis has four values: its two ends, and the halves between them."""
    form = one.forms[0]
    if form.levels <= _LONG:
        return np.arange(len(one.values))
    top = form.levels - 1
    return np.array(
        [
            4 + position if rank is None else (rank > 0) + (rank > top // 2) + (rank == top)
            for position, rank in enumerate(form.ranks)
        ]
    )
