"""The choice of one cell: score candidates, then take the best that can run, for its cost."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from runner.analysis.information import Forecast
from runner.analysis.likelihood import Floats
from runner.analysis.posterior import Posterior
from runner.analysis.table import UNKNOWN, Bools, Ints, covered
from runner.model import Cell
from runner.search.grid import Grid
from runner.search.progress import Progress
from runner.search.strategy import Outlook

_SHORTLIST, _SHORTLIST_BUILT = 8, 2
_CLIMBERS = 3
_MOST_REFUSED = 200
_GOOD_ENOUGH = 0.75  # a cheaper cell may be taken if it tells this share of what the best one does
_PER_STRIKE = 0.4  # the chance that a cell runs, for each blocked cell that it resembles
_WITNESSES = 10  # the fewest cells that must have passed, or where none does failed, as the answer predicts


class Turn:
    def __init__(self, progress: Progress, grid: Grid, outlook: Outlook, pending: Sequence[Cell]) -> None:
        self._progress = progress
        self._grid = grid
        self._outlook = outlook
        self.pending = pending
        self._random = np.random.default_rng([progress.observations, len(pending)])
        self._taken = grid.encode([*progress.rows, *pending])
        self._tried, self._running = np.split(self._taken, [len(progress.rows)])

    def covering(self, fixed: Cell, most_runs: int) -> Cell | None:
        """The next row of a covering design, among the cells that have the fixed values."""
        grid = self._grid
        cells = grid.anywhere(self._random, self._tried)
        if fixed:
            known = grid.encode([fixed])
            cells = np.unique(np.where(known == UNKNOWN, cells, known), axis=0)
        times = np.array([row.runs for row in self._progress.rows.values()] + [1] * len(self.pending))
        runs = _same(cells, self._taken) @ times
        new_values, freshness = grid.novelty(cells, self._taken)
        if refused := sorted(self._progress.refused, key=Cell.describe)[:_MOST_REFUSED]:
            # A value that gave no evidence is tried next in other company.
            freshness = (freshness + grid.novelty(cells, grid.encode(refused))[1]) / 2
        appeal = 4 * freshness + 0.1 * new_values + 0.05 * grid.at_ends(cells) + 0.01
        # A second run of one cell is worth less than a first run of any other.
        return self._best(cells, appeal / (1 + 20 * runs) * (runs < most_runs))

    def most_informative(self, posterior: Posterior, others: Sequence[Posterior] = ()) -> Cell | None:
        """Keeps clear of the cells where `others` expect another failure, which would hide this one."""
        table, grid = posterior.table, self._grid
        forecast = Forecast(posterior)
        # One result of a flaky cell settles little, so it is no reason to hold back a like one.
        running = self._running if forecast.is_steady else self._running[:0]
        hidden = self._tried[~_same(self._tried, table.codes).any(axis=1)] if others else self._tried[:0]

        if self._progress.steady:
            hidden = self._taken  # a second run would tell nothing

        def score(cells: Ints) -> Floats:
            gains = forecast.gains(cells, running) * ~_same(cells, hidden).any(axis=1)
            for other in others:
                gains *= ~_expects_failure(other, cells)
            return gains

        failing = table.codes[table.failures > 0]
        cells = grid.around(self._random, failing, self._tried)
        gains = score(cells)
        climbers = np.concatenate([cells[np.argsort(-gains)[:_CLIMBERS]], failing[-1:]])
        if len(nearby := grid.neighbours(self._random, climbers, failing)):
            cells, gains = np.concatenate([cells, nearby]), np.concatenate([gains, score(nearby)])
        # Among equals, a cell unlike the tried ones may turn up a second cause.
        leaders = np.argsort(-gains)[:64]
        gains[leaders] *= 1 + 0.1 * grid.novelty(cells[leaders], self._taken)[1]
        return self._best(cells, gains, forecast.least_gain(self._progress.confidence))

    def refuting(self, posterior: Posterior) -> Cell | None:
        """An untried cell with a value that has not yet been seen on its side of the answer.

        The model gives no weight to a second cause of which nothing has been seen, so this looks for one. A
        surprise is a row like any other, and the next fit takes it in.
        """
        grid, table = self._grid, posterior.table
        near = grid.around(self._random, table.codes[table.failures > 0], self._tried)
        cells = np.concatenate([grid.anywhere(self._random, self._tried), near])
        inside, was_inside = _expects_failure(posterior, cells), _expects_failure(posterior, self._taken)
        scores = np.zeros(len(cells))
        for side in (True, False):
            seen, here = self._taken[was_inside == side], inside == side
            new_values, freshness = grid.novelty(cells[here], seen)
            # The inside has been tested by the search itself, unless nothing is outside.
            is_thin = len(seen) < _WITNESSES and (not side or was_inside.all())
            is_wanted = (new_values > 0) | is_thin
            scores[here] = (new_values + freshness) * is_wanted
        return self._best(cells, scores * ~_same(cells, self._taken).any(axis=1), floor=0.1)

    def _best(self, cells: Ints, scores: Floats, floor: float = 0.0) -> Cell | None:
        """The most score per cost. Few cells are priced, because pricing one may mean asking an index."""
        ranked = np.argsort(-scores, kind="stable")
        ranked = ranked[scores[ranked] > floor]
        options = list(islice(self._options(cells[ranked], scores[ranked], floor), _SHORTLIST))
        if not options:
            return None
        good_enough = _GOOD_ENOUGH * max(score for _, score, _ in options)
        if any(cost > 1 for _, _, cost in options):
            ranked = ranked[scores[ranked] >= good_enough]
            built = ranked[self._grid.is_built(cells[ranked], self._taken)]
            options += islice(self._options(cells[built], scores[built], floor), _SHORTLIST_BUILT)
        return max((one for one in options if one[1] >= good_enough), key=lambda one: one[1] / one[2])[0]

    def _options(self, cells: Ints, scores: Floats, floor: float) -> Iterator[tuple[Cell, float, float]]:
        """Cells that can start, with their score and cost. Likely dead ends come last."""
        doubtful = []
        for codes, score in zip(cells, scores.tolist(), strict=True):
            cell = self._grid.cell(codes)
            strikes = self._progress.obstacles.strikes(cell)
            if strikes > 1:
                doubtful.append((score * _PER_STRIKE**strikes, cell))
            elif (cost := self._cost(cell)) is not None:
                yield cell, score * (0.8 if strikes else 1), cost
        for score, cell in sorted(doubtful, key=lambda one: -one[0]):
            if score > floor and (cost := self._cost(cell)) is not None:
                yield cell, score, cost

    def _cost(self, cell: Cell) -> float | None:
        cost = self._progress.cost(cell, self._outlook)
        return None if cost is None or (self.pending and not self._outlook.can_start(cell)) else cost


def _same(cells: Ints, others: Ints) -> Bools:
    """Cell × other cell."""
    return np.asarray((cells[:, None] == others).all(axis=2))


def _expects_failure(posterior: Posterior, cells: Ints) -> Bools:
    if posterior.chance > 0.5:
        return np.full(len(cells), not posterior.table.passes.any())
    inside: Bools = covered(posterior.table.holds(cells), posterior.conditions[:1])[0]
    return inside
