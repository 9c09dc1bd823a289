"""`search`: find a failure, narrow it by expected information, then try to refute the answer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from runner.analysis.inference.explanations import read
from runner.analysis.inference.likelihood import PASSES, Priors
from runner.analysis.inference.posterior import Posterior, fit
from runner.analysis.inference.rows import Row, group_of, signature_groups
from runner.analysis.inference.table import Table
from runner.analysis.wording import axis_name
from runner.axes.space import Space
from runner.model import Cell, Observation, SearchSummary
from runner.search.acquisition import CellPicker, Grid
from runner.search.state import Progress, Stop
from runner.search.strategy import CostModel
from runner.wording import counted, series

DEFAULT_CONFIDENCE = 0.99

# A search stops at the first moment that it is sure, so it is slower than a report to presume steadiness.
_PRIORS = Priors(flaky=0.12)
_QUIET_RUNS = 80  # without a budget, how long to look for a first failure
_QUIET_REPEATS = 4  # and how often to try each cell of a small grid, in case it is flaky
_FRUITLESS_TRIES = 24  # if so many varied cells gave no evidence, the matrix itself is at fault
_START_RUNS = 6  # how often a cell that is known to fail may pass before others are tried
_RUNS_TO_BLAME_CHANCE = 60  # fewer could miss a cause that stray failures blur
_MOST_REFUTATIONS = 16
_MOST_SIGNATURES = 4  # more than this are one failure in changing words


@dataclass
class _Beliefs:
    """The fits to the results so far."""

    progress: Progress
    grid: Grid

    @cached_property
    def pooled(self) -> Posterior:
        """Every failure as one, however it is worded."""
        return self._fit(list(self.progress.rows.values()))

    @cached_property
    def by_signature(self) -> list[Posterior]:
        observed = {cell: row.observations for cell, row in self.progress.rows.items()}
        groups = signature_groups(observed)
        if not 1 < len(groups) <= _MOST_SIGNATURES:
            return []
        rows = (group_of(observed, signatures).rows for signatures in groups)
        return [self._fit([replace(row, values=row.cell) for row in group]) for group in rows]

    def _fit(self, rows: Sequence[Row]) -> Posterior:
        return fit(Table(self.grid.dimensions, rows), self.progress.priors)


class AdaptiveSearch:
    """Decisions follow from the results so far, so a resumed search carries on where it was."""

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
        self._progress = Progress(space, _PRIORS, budget, confidence or DEFAULT_CONFIDENCE, steady, repeat)
        self._grid = Grid(space)
        self._start = Cell(start or {})
        self._quiet_runs = _QUIET_RUNS if budget is None else budget
        self._refutations = 0
        self._beliefs = _Beliefs(self._progress, self._grid)

    def observe(self, observation: Observation) -> None:
        self._progress.observe(observation)
        self._beliefs = _Beliefs(self._progress, self._grid)

    def propose(self, outlook: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        progress = self._progress
        if pending and not progress.has_budget(pending):
            return []
        turn = CellPicker(progress, self._grid, outlook, pending)
        return progress.answer(self._narrow(turn) if progress.has_failure else self._cover(turn), pending)

    def summary(self) -> SearchSummary:
        return self._progress.summary(self._progress.space.size, list(self._notes()))

    def _cover(self, turn: CellPicker) -> Cell | Stop:
        """Until something fails: the known failing cell, then the values and pairs that were tried least."""
        progress = self._progress
        if progress.runs + len(turn.pending) >= self._quiet_runs:
            return "no-failure"
        if not progress.rows and progress.observations >= _FRUITLESS_TRIES:
            return "exhausted"
        from_start = sum(
            row.runs for cell, row in progress.rows.items() if self._start.items() <= cell.items()
        )
        if self._start and from_start < _START_RUNS:
            cell = turn.covering(self._start, 1 if progress.steady or turn.pending else _START_RUNS)
            if cell is not None:
                return cell
        # Every untried cell, however likely to give no evidence, comes before any repeat.
        repeats = 1 if progress.steady else max(progress.repeat, _QUIET_REPEATS)
        return turn.covering(Cell(), 1) or turn.covering(Cell(), repeats) or "no-failure"

    def _narrow(self, turn: CellPicker) -> Cell | Stop | None:
        """Follow the failures as one while a condition fits them all, and one by one where none does."""
        pooled, separate = self._beliefs.pooled, self._beliefs.by_signature
        if separate and not _fits_exactly(pooled):
            return self._narrow_each(turn, separate) or self._narrow_all(turn, pooled)
        step = self._narrow_all(turn, pooled)
        if separate and step in ("confidence", "exhausted"):
            return self._narrow_each(turn, separate) or step
        return step

    def _narrow_all(self, turn: CellPicker, posterior: Posterior) -> Cell | Stop | None:
        progress = self._progress
        has_passes = posterior.table.passes.any()
        if posterior.chance >= progress.confidence and has_passes:
            if progress.runs >= _RUNS_TO_BLAME_CHANCE:
                return "confidence"
            return turn.covering(Cell(), progress.repeat) or "confidence"
        leader = max(posterior.chance, posterior.probabilities.max(initial=0))
        if leader >= self._needed(posterior, turn) and self._is_settled(posterior):
            return self._refute(turn, posterior) or "confidence"
        if not self._has_done_a_full_run(posterior) and (cell := turn.most_informative(posterior)):
            return cell
        if turn.pending:
            return None
        # No cell that can run tells the remaining conditions apart. That may be answer enough.
        return (self._refute(turn, posterior) or "confidence") if self._is_settled(posterior) else "exhausted"

    def _narrow_each(self, turn: CellPicker, posteriors: Sequence[Posterior]) -> Cell | Stop | None:
        """None where this does not settle every failure."""
        unsettled = [one for one in posteriors if not self._is_settled(one)]
        for posterior in unsettled:
            others = [other for other in posteriors if other is not posterior]
            if not self._has_done_a_full_run(posterior) and (
                cell := turn.most_informative(posterior, others)
            ):
                return cell
        return None if unsettled else "confidence"

    def _refute(self, turn: CellPicker, posterior: Posterior) -> Cell | None:
        if self._refutations >= _MOST_REFUTATIONS or not self._progress.has_budget(turn.pending):
            return None
        cell = turn.refuting(posterior)
        self._refutations += cell is not None
        return cell

    def _needed(self, posterior: Posterior, turn: CellPicker) -> float:
        """Refutation runs tell little about a flaky failure, so spare budget goes to a margin instead."""
        confidence = self._progress.confidence
        is_flaky = posterior.inside[:1, PASSES].any()
        return (1 + confidence) / 2 if is_flaky and self._progress.has_budget(turn.pending) else confidence

    def _is_settled(self, posterior: Posterior) -> bool:
        """Whether the report on these runs would be as sure as was asked."""
        reading, confidence = read(posterior), self._progress.confidence
        if reading.status == "everywhere":
            return posterior.chance >= confidence
        return reading.status == "tracks" and reading.candidates[0].probability >= confidence

    def _has_done_a_full_run(self, posterior: Posterior) -> bool:
        """A clean answer on every cell of a small grid is all that `run` would have given."""
        progress = self._progress
        if len(progress.rows) + len(progress.refused) < progress.space.size:
            return False
        reading = read(posterior)
        return reading.status == "tracks" and reading.candidates[0].is_exact

    def _notes(self) -> Iterator[str]:
        progress, rows = self._progress, self._progress.rows
        if not rows:
            return
        seen, pairs = self._grid.pairs_covered(self._grid.encode(list(rows)))
        extent = f"{seen:,} of the {pairs:,} pairs of values"
        if not progress.has_failure:
            yield f"Nothing failed in {counted(len(rows), 'cell')}" + (
                f", which cover {extent}." if pairs else "."
            )
            if self._start:
                yield "The cell given as failing did not fail here."
        elif seen < pairs and len(rows) + len(progress.refused) < progress.space.size:
            yield f"The tried cells cover {extent}; a further failure confined to the rest would be missed."
        if missing := list(self._untried_values()):
            yield f"No evidence for {'; '.join(missing)}."

    def _untried_values(self) -> Iterator[str]:
        for axis, values in self._progress.space.axes.items():
            seen = {cell[axis] for cell in self._progress.rows}
            if unseen := [value for value in values if value not in seen]:
                yield f"{axis_name(axis)} {series(unseen, most=4)}"


def _fits_exactly(posterior: Posterior) -> bool:
    return any(candidate.is_exact for candidate in read(posterior).candidates)
