"""`search`: find a failure, narrow it by expected information, then try to refute the answer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from runner.analysis.information import Forecast
from runner.analysis.likelihood import Floats
from runner.analysis.posterior import Posterior, fit
from runner.analysis.reading import read
from runner.analysis.table import Ints, Table, covered
from runner.analysis.wording import axis_name, counted, listing
from runner.errors import InputError
from runner.model import Cell, Observation, SearchSummary
from runner.plan.space import Space
from runner.search.grid import Grid
from runner.search.progress import Progress, Stop
from runner.search.strategy import Outlook

_QUIET_RUNS = 80  # without a budget, how long to look for a first failure
_START_RUNS = 6  # how often a cell that is known to fail may pass before others are tried
_SHORTLIST = 8
_CLIMBERS = 3
_GOOD_ENOUGH = 0.6  # a cheaper cell may be taken if it tells this share of what the best one does
_PER_STRIKE = 0.4  # the chance that a cell runs, for each blocked cell that it resembles
_PASSING_CELLS = 8  # the fewest cells that must have passed as predicted
_MOST_REFUTATIONS = 16


class AdaptiveSearch:
    """Each decision follows from the results so far and nothing else, so a resumed search carries on."""

    def __init__(
        self,
        space: Space,
        *,
        start: Mapping[str, str] | None = None,
        budget: int | None = None,
        confidence: float | None = None,
        steady: bool = False,
        repeat: int = 1,
    ) -> None:
        self._progress = Progress(space, budget, confidence, steady, repeat)
        self._grid = Grid(space)
        self._start = dict(start or {})
        if self._start.keys() == space.axes.keys() and self._start not in space:
            raise InputError(f"--from names {Cell(self._start).describe()}, which the matrix excludes")
        self._quiet_runs = _QUIET_RUNS if budget is None else budget
        self._refutations = 0
        self._fitted: tuple[int, Posterior] | None = None

    def observe(self, observation: Observation) -> None:
        self._progress.observe(observation)

    def propose(self, outlook: Outlook, pending: Sequence[Cell]) -> Sequence[Cell]:
        """As many cells as can start now: the scheduler's room is known only through `outlook`."""
        progress = self._progress
        if pending and not progress.has_budget(pending):
            return []
        turn = _Turn(progress, self._grid, outlook, pending)
        return progress.answer(self._narrow(turn) if progress.has_failure else self._cover(turn), pending)

    def summary(self) -> SearchSummary:
        return self._progress.summary(self._progress.space.size, list(self._notes()))

    def _cover(self, turn: _Turn) -> Cell | Stop | None:
        """Until something fails: the known failing cell, then the values and pairs that were tried least."""
        progress, grid = self._progress, self._grid
        if progress.runs + len(turn.pending) >= self._quiet_runs:
            return "no-failure"
        cells = grid.anywhere(turn.random, turn.tried)
        if self._start and (cell := self._from_start(turn, cells)):
            return cell
        runs = np.zeros(len(cells))
        for tried, times in zip(turn.taken, turn.times, strict=True):
            runs += times * (cells == tried).all(axis=1)
        # A second run of one cell is worth less than a first run of any other.
        scores = turn.appeal(cells) * 0.05**runs * (runs < (1 if progress.steady else progress.repeat))
        return turn.best(cells, scores) or "no-failure"

    def _from_start(self, turn: _Turn, cells: Ints) -> Cell | None:
        grid, rows = self._grid, self._progress.rows
        runs = sum(row.runs for cell, row in rows.items() if self._start.items() <= cell.items())
        if runs + len(turn.pending) >= (
            1 if self._progress.steady and len(grid.dimensions) <= len(self._start) else _START_RUNS
        ):
            return None
        known = grid.encode([self._start])[0]
        cells = np.unique(np.where(known < 0, cells, known), axis=0)
        cell = turn.best(cells, turn.appeal(cells))
        return None if cell in turn.pending else cell

    def _narrow(self, turn: _Turn) -> Cell | Stop | None:
        progress = self._progress
        posterior = self._posterior()
        if posterior.chance >= progress.confidence and posterior.table.passes.any():
            return "confidence"
        leader = float(posterior.probabilities[0]) if len(posterior.probabilities) else 0.0
        if max(leader, posterior.chance) >= progress.confidence and _is_settled(
            posterior, progress.confidence
        ):
            return self._refute(turn, posterior) or "confidence"
        if cell := turn.most_informative(posterior):
            return cell
        if turn.pending:
            return None
        # No cell that can run tells the remaining conditions apart. That may be answer enough.
        if _is_settled(posterior, progress.confidence):
            return self._refute(turn, posterior) or "confidence"
        return "exhausted"

    def _posterior(self) -> Posterior:
        progress = self._progress
        if self._fitted is None or self._fitted[0] != progress.observations:
            table = Table(self._grid.dimensions, list(progress.rows.values()))
            self._fitted = progress.observations, fit(table, progress.priors)
        return self._fitted[1]

    def _refute(self, turn: _Turn, posterior: Posterior) -> Cell | None:
        """Try each value on both sides of the answer.

        The model gives no weight to a second cause of which nothing has been seen, so this looks for one. A
        surprise is a row like any other, and the next fit takes it in.
        """
        grid, table = self._grid, posterior.table
        if self._refutations >= _MOST_REFUTATIONS or not self._progress.has_budget(turn.pending):
            return None
        cells = np.concatenate([grid.anywhere(turn.random, turn.tried), turn.near_failures(table)])
        is_everywhere = not table.passes.any()
        inside, was_inside = (
            np.ones(len(some), dtype=bool)
            if is_everywhere
            else covered(table.holds(some), posterior.conditions[:1])[0]
            for some in (cells, turn.taken)
        )
        scores = np.zeros(len(cells))
        for side in (True, False):
            seen, here = turn.taken[was_inside == side], inside == side
            new_values, freshness = grid.novelty(cells[here], seen)
            is_untried = ~(cells[here][:, None] == seen).all(axis=2).any(axis=1)
            is_wanted = (new_values > 0) | (not side and len(seen) < _PASSING_CELLS)
            scores[here] = (new_values + freshness) * (is_wanted & is_untried)
        cell = turn.best(cells, scores, floor=0.1)
        self._refutations += cell is not None
        return cell

    def _notes(self) -> Iterator[str]:
        progress, grid = self._progress, self._grid
        rows = progress.rows
        missing = [
            f"{axis_name(axis)} {listing(unseen, most=4)}"
            for axis, values in progress.space.axes.items()
            if (unseen := _without(values, {cell[axis] for cell in rows}))
        ]
        covered_pairs, pairs = grid.pairs_covered(grid.encode(list(rows)))
        extent = (
            f"{covered_pairs:,} of the {pairs:,} pairs of values" if pairs else counted(len(rows), "value")
        )
        if rows and not progress.has_failure:
            yield f"Nothing failed in {counted(len(rows), 'cell')}, which cover {extent}."
            if self._start:
                yield "The cell given as failing did not fail here."
        elif rows and len(rows) + len(progress.refused) < progress.space.size and covered_pairs < pairs:
            yield f"The tried cells cover {extent}; a further failure confined to the rest would be missed."
        if rows and missing:
            yield f"No evidence for {'; '.join(missing)}."


class _Turn:
    """The choice of one cell."""

    def __init__(self, progress: Progress, grid: Grid, outlook: Outlook, pending: Sequence[Cell]) -> None:
        self._progress = progress
        self._grid = grid
        self._outlook = outlook
        self.pending = pending
        self.random = np.random.default_rng([progress.observations, len(pending)])
        self.taken = grid.encode([*progress.rows, *pending])
        self.tried = self.taken[: len(progress.rows)]
        self.times = [row.runs for row in progress.rows.values()] + [1] * len(pending)

    def appeal(self, cells: Ints) -> Floats:
        """How good each cell is as the next row of a covering design."""
        new_values, freshness = self._grid.novelty(cells, self.taken)
        return 4 * freshness + 0.1 * new_values + 0.05 * self._grid.at_ends(cells) + 0.01

    def near_failures(self, table: Table) -> Ints:
        return self._grid.around(self.random, table.codes[table.failures > 0], self.tried)

    def most_informative(self, posterior: Posterior) -> Cell | None:
        table, grid = posterior.table, self._grid
        forecast = Forecast(posterior)
        failing = table.codes[table.failures > 0]
        # One result of a flaky cell settles little, so it is no reason to hold back a like one.
        running = self.taken[len(self.tried) :] if forecast.is_steady else self.taken[:0]
        cells = self.near_failures(table)
        gains = forecast.gains(cells, running)
        climbers = np.concatenate([cells[np.argsort(-gains)[:_CLIMBERS]], failing[-1:]])
        if len(nearby := grid.neighbours(self.random, climbers, failing)):
            cells, gains = (
                np.concatenate([cells, nearby]),
                np.concatenate([gains, forecast.gains(nearby, running)]),
            )
        # Among equals, a cell unlike the tried ones may turn up a second cause.
        leaders = np.argsort(-gains)[:64]
        gains[leaders] *= 1 + 0.1 * grid.novelty(cells[leaders], self.taken)[1]
        return self.best(cells, gains, forecast.least_gain(self._progress.confidence))

    def best(self, cells: Ints, scores: Floats, floor: float = 0.0) -> Cell | None:
        """The most score per cost. Few cells are priced, because pricing one may mean asking an index."""
        ranked = np.argsort(-scores, kind="stable")
        ranked = ranked[scores[ranked] > floor]
        options = list(islice(self._options(cells[ranked], scores[ranked], floor), _SHORTLIST))
        if not options:
            return None
        good_enough = _GOOD_ENOUGH * max(score for _, score, _ in options)
        if any(cost > 1 for _, _, cost in options):
            ranked = ranked[scores[ranked] >= good_enough]
            built = ranked[self._grid.is_built(cells[ranked], self.taken)]
            options += islice(self._options(cells[built], scores[built], floor), 2)
        return max((one for one in options if one[1] >= good_enough), key=lambda one: one[1] / one[2])[0]

    def _options(self, cells: Ints, scores: Floats, floor: float) -> Iterator[tuple[Cell, float, float]]:
        """Cells that can start, with their score and cost. Likely dead ends come last."""
        progress = self._progress
        doubtful = []
        for codes, score in zip(cells, scores.tolist(), strict=True):
            cell = self._grid.cell(codes)
            strikes = progress.obstacles.strikes(cell)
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


def _is_settled(posterior: Posterior, confidence: float) -> bool:
    """Whether the report on these runs would be as sure as was asked."""
    reading = read(posterior)
    if reading.status == "everywhere":
        return posterior.chance >= confidence
    return reading.status == "tracks" and reading.candidates[0].probability >= confidence


def _without(values: Sequence[str], seen: set[str]) -> list[str]:
    return [value for value in values if value not in seen]
