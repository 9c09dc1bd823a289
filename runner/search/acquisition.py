"""Picks the next cell of a search: draws candidates, scores them, and takes the best for its cost."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations, islice
from math import prod

import numpy as np

from runner.analysis.inference.information import Forecast
from runner.analysis.inference.likelihood import Floats
from runner.analysis.inference.posterior import Posterior
from runner.analysis.inference.table import UNKNOWN, Bools, Ints, covered, encode
from runner.analysis.inference.terms import Dimension, dimension
from runner.axes.kinds import is_run_time
from runner.axes.space import Space
from runner.model import Cell
from runner.search.state import SearchState
from runner.search.strategy import CostModel

_LISTED = 400
_DRAWN = 192
_STEPS_PER_AXIS = 48
_LONG = 6  # levels
_SHORTLIST, _SHORTLIST_BUILT = 8, 2
_LOCAL_STARTS = 3
_MOST_REFUSED = 200
_GOOD_ENOUGH = 0.75  # a cheaper cell may be taken if it tells this share of what the best one does
_PER_BLOCKED_CELL = 0.4  # the chance that a cell runs, for each blocked cell that it resembles
# The fewest cells that must have passed as the answer predicts, or else failed: a warm-up fails them too.
_FEWEST_PASSING, _FEWEST_IF_ALL_FAIL = 10, 16


class CellSampler:
    """Draws cells from a grid that may be too large to list. A cell is a row of value positions."""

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
    """Each value's band for covering. A long ordered axis has four: its ends, and the halves between."""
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


class CellPicker:
    """Picks one cell, given the results so far and the runs that are pending."""

    def __init__(
        self, state: SearchState, sampler: CellSampler, costs: CostModel, pending: Sequence[Cell]
    ) -> None:
        self._state = state
        self._sampler = sampler
        self._costs = costs
        self.pending = pending
        self._random = np.random.default_rng([state.observations, len(pending)])
        self._taken = sampler.encode([*state.rows, *pending])
        self._tried, self._running = np.split(self._taken, [len(state.rows)])

    def covering(self, fixed: Cell, most_runs: int) -> Cell | None:
        """The next row of a covering design, among the cells that have the fixed values."""
        sampler = self._sampler
        cells = sampler.anywhere(self._random, self._tried)
        if fixed:
            known = sampler.encode([fixed])
            cells = np.unique(np.where(known == UNKNOWN, cells, known), axis=0)
        times = np.array([row.runs for row in self._state.rows.values()] + [1] * len(self.pending))
        runs = _same(cells, self._taken) @ times
        new_values, freshness = sampler.novelty(cells, self._taken)
        if refused := sorted(self._state.refused, key=Cell.describe)[:_MOST_REFUSED]:
            # A value that gave no evidence is tried next in other company.
            freshness = (freshness + sampler.novelty(cells, sampler.encode(refused))[1]) / 2
        score = 4 * freshness + 0.1 * new_values + 0.05 * sampler.at_ends(cells) + 0.01
        # A second run of one cell is worth less than a first run of any other.
        return self._best(cells, score / (1 + 20 * runs) * (runs < most_runs))

    def most_informative(self, posterior: Posterior, others: Sequence[Posterior] = ()) -> Cell | None:
        """The cell expected to tell most, avoiding those where `others` expect a failure to hide this one."""
        table, sampler = posterior.table, self._sampler
        forecast = Forecast(posterior)
        # One result of a flaky cell settles little, so it is no reason to hold back a like one.
        running = self._running if forecast.is_steady else self._running[:0]
        hidden = self._tried[~_same(self._tried, table.codes).any(axis=1)] if others else self._tried[:0]

        if self._state.steady:
            hidden = self._taken  # a second run would tell nothing

        def score(cells: Ints) -> Floats:
            gains = forecast.gains(cells, running) * ~_same(cells, hidden).any(axis=1)
            for other in others:
                gains *= ~_expects_failure(other, cells)
            return gains

        failing = table.codes[table.failures > 0]
        cells = sampler.around(self._random, failing, self._tried)
        gains = score(cells)
        starts = np.concatenate([cells[np.argsort(-gains)[:_LOCAL_STARTS]], failing[-1:]])
        if len(nearby := sampler.neighbours(self._random, starts, failing)):
            cells, gains = np.concatenate([cells, nearby]), np.concatenate([gains, score(nearby)])
        # Among equals, a cell unlike the tried ones may turn up a second cause.
        leaders = np.argsort(-gains)[:64]
        gains[leaders] *= 1 + 0.1 * sampler.novelty(cells[leaders], self._taken)[1]
        return self._best(cells, gains, forecast.least_gain(self._state.confidence))

    def refuting(self, posterior: Posterior) -> Cell | None:
        """An untried cell with a value that has not yet been seen on its side of the answer.

        The model gives no weight to a second cause of which nothing has been seen, so this looks for one. A
        surprise is a row like any other, and the next fit takes it in.
        """
        sampler, table = self._sampler, posterior.table
        near = sampler.around(self._random, table.codes[table.failures > 0], self._tried)
        cells = np.concatenate([sampler.anywhere(self._random, self._tried), near])
        inside, was_inside = _expects_failure(posterior, cells), _expects_failure(posterior, self._taken)
        scores = np.zeros(len(cells))
        for side in (True, False):
            seen, here = self._taken[was_inside == side], inside == side
            new_values, freshness = sampler.novelty(cells[here], seen)
            # The inside has been tested by the search itself, unless nothing is outside.
            is_thin = len(seen) < (_FEWEST_IF_ALL_FAIL * was_inside.all() if side else _FEWEST_PASSING)
            is_wanted = (new_values > 0) | is_thin
            scores[here] = (new_values + freshness) * is_wanted
        return self._best(cells, scores * ~_same(cells, self._taken).any(axis=1), floor=0.1)

    def exploring(self, posterior: Posterior) -> Cell | None:
        """The untried cell outside the answer that has most pairs of values which no pass has had."""
        cells = self._sampler.anywhere(self._random, self._tried)
        passed = self._taken[~_expects_failure(posterior, self._taken)]
        is_new = ~_expects_failure(posterior, cells) & ~_same(cells, self._taken).any(axis=1)
        return self._best(cells, self._sampler.novelty(cells, passed)[1] * is_new)

    def _best(self, cells: Ints, scores: Floats, floor: float = 0.0) -> Cell | None:
        """The cell with most score per cost. Few are priced, because pricing one may mean asking an index."""
        ranked = np.argsort(-scores, kind="stable")
        ranked = ranked[scores[ranked] > floor]
        options = list(islice(self._options(cells[ranked], scores[ranked], floor), _SHORTLIST))
        if not options:
            return None
        good_enough = _GOOD_ENOUGH * max(score for _, score, _ in options)
        if any(cost > 1 for _, _, cost in options):
            ranked = ranked[scores[ranked] >= good_enough]
            built = ranked[self._sampler.is_built(cells[ranked], self._taken)]
            options += islice(self._options(cells[built], scores[built], floor), _SHORTLIST_BUILT)
        return max((one for one in options if one[1] >= good_enough), key=lambda one: one[1] / one[2])[0]

    def _options(self, cells: Ints, scores: Floats, floor: float) -> Iterator[tuple[Cell, float, float]]:
        """Cells that can start, with their score and cost. Likely dead ends come last."""
        doubtful = []
        for codes, score in zip(cells, scores.tolist(), strict=True):
            cell = self._sampler.cell(codes)
            times_blocked = self._state.blocked_values.times_blocked(cell)
            if times_blocked > 1:
                doubtful.append((score * _PER_BLOCKED_CELL**times_blocked, cell))
            elif (cost := self._cost(cell)) is not None:
                yield cell, score * (0.8 if times_blocked else 1), cost
        for score, cell in sorted(doubtful, key=lambda one: -one[0]):
            if score > floor and (cost := self._cost(cell)) is not None:
                yield cell, score, cost

    def _cost(self, cell: Cell) -> float | None:
        cost = self._state.cost(cell, self._costs)
        return None if cost is None or (self.pending and not self._costs.can_start(cell)) else cost


def _same(cells: Ints, others: Ints) -> Bools:
    """Cell × other cell: whether they are equal."""
    return np.asarray((cells[:, None] == others).all(axis=2))


def _expects_failure(posterior: Posterior, cells: Ints) -> Bools:
    if posterior.chance > 0.5:
        return np.full(len(cells), not posterior.table.passes.any())
    inside: Bools = covered(posterior.table.holds(cells), posterior.conditions[:1])[0]
    return inside
