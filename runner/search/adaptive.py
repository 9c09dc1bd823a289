"""`search`: find a failure, narrow it by expected information, then try to refute the answer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from runner.analysis.inference.explanations import conclude
from runner.analysis.inference.likelihood import PASSES, Priors
from runner.analysis.inference.posterior import Posterior, fit
from runner.analysis.inference.rows import EvidenceRow, group_of, signature_groups
from runner.analysis.inference.table import EvidenceTable
from runner.axes.kinds import title
from runner.axes.space import Space
from runner.model import Cell, Observation, SearchSummary
from runner.search.acquisition import CellPicker, CellSampler
from runner.search.state import SearchState, Stop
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
_MOST_REFUTATIONS, _EXPLORATIONS = 16, 2  # for each cause found; one more exploration comes on top
_MOST_SIGNATURES = 4  # more than this are one failure in changing words


@dataclass
class _Fits:
    """The fits to the results so far."""

    state: SearchState
    sampler: CellSampler

    @cached_property
    def pooled(self) -> Posterior:
        """The fit of all failures as one, however they are worded."""
        return self._fit(list(self.state.rows.values()))

    @cached_property
    def by_signature(self) -> list[Posterior]:
        observed = {cell: row.observations for cell, row in self.state.rows.items()}
        groups = signature_groups(observed)
        if not 1 < len(groups) <= _MOST_SIGNATURES:
            return []
        rows = (group_of(observed, signatures).rows for signatures in groups)
        return [self._fit([replace(row, values=row.cell) for row in group]) for group in rows]

    def _fit(self, rows: Sequence[EvidenceRow]) -> Posterior:
        return fit(EvidenceTable(self.sampler.dimensions, rows), self.state.priors)


class AdaptiveSearch:
    """The strategy of `search`. It decides from the results alone, so it resumes where it was."""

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
        self._state = SearchState(space, _PRIORS, budget, confidence or DEFAULT_CONFIDENCE, steady, repeat)
        self._sampler = CellSampler(space)
        self._start = Cell(start or {})
        self._quiet_runs = _QUIET_RUNS if budget is None else budget
        self._refutations = self._explorations = 0
        self._fits = _Fits(self._state, self._sampler)

    def observe(self, observation: Observation) -> None:
        self._state.observe(observation)
        self._fits = _Fits(self._state, self._sampler)

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        state = self._state
        if pending and not state.has_budget(pending):
            return []
        picker = CellPicker(state, self._sampler, costs, pending)
        return state.answer(self._narrow(picker) if state.has_failure else self._cover(picker), pending)

    def runs_left(self) -> None:
        return None

    def summary(self) -> SearchSummary:
        return self._state.summary(self._state.space.size, list(self._notes()))

    def _cover(self, picker: CellPicker) -> Cell | Stop:
        """Until something fails: the known failing cell, then the values and pairs that were tried least."""
        state = self._state
        if state.runs + len(picker.pending) >= self._quiet_runs:
            return "no-failure"
        if not state.rows and state.observations >= _FRUITLESS_TRIES:
            return "exhausted"
        from_start = sum(row.runs for cell, row in state.rows.items() if self._start.items() <= cell.items())
        if self._start and from_start < _START_RUNS:
            cell = picker.covering(self._start, 1 if state.steady or picker.pending else _START_RUNS)
            if cell is not None:
                return cell
        # Every untried cell, however likely to give no evidence, comes before any repeat.
        repeats = 1 if state.steady else max(state.repeat, _QUIET_REPEATS)
        return picker.covering(Cell(), 1) or picker.covering(Cell(), repeats) or "no-failure"

    def _narrow(self, picker: CellPicker) -> Cell | Stop | None:
        """Follow the failures as one while a condition fits them all, and one by one where none does."""
        pooled, separate = self._fits.pooled, self._fits.by_signature
        if separate and not _fits_exactly(pooled):
            return self._narrow_each(picker, separate) or self._narrow_all(picker, pooled)
        step = self._narrow_all(picker, pooled)
        if separate and step in ("confidence", "exhausted"):
            return self._narrow_each(picker, separate) or step
        return step

    def _narrow_all(self, picker: CellPicker, posterior: Posterior) -> Cell | Stop | None:
        state = self._state
        has_passes = posterior.table.passes.any()
        if posterior.chance >= state.confidence and has_passes:
            if state.runs >= _RUNS_TO_BLAME_CHANCE:
                return "confidence"
            return picker.covering(Cell(), state.repeat) or "confidence"
        leader = max(posterior.chance, posterior.probabilities.max(initial=0))
        if leader >= self._needed(posterior, picker) and self._is_settled(posterior):
            return self._refute(picker, posterior) or "confidence"
        if not self._has_done_a_full_run(posterior) and (cell := picker.most_informative(posterior)):
            return cell
        if picker.pending:
            return None
        # No cell that can run tells the remaining conditions apart. That may be answer enough.
        return (
            (self._refute(picker, posterior) or "confidence") if self._is_settled(posterior) else "exhausted"
        )

    def _narrow_each(self, picker: CellPicker, posteriors: Sequence[Posterior]) -> Cell | Stop | None:
        """The next step for the failures one by one; None where that does not settle them all."""
        unsettled = [one for one in posteriors if not self._is_settled(one)]
        for posterior in unsettled:
            others = [other for other in posteriors if other is not posterior]
            if not self._has_done_a_full_run(posterior) and (
                cell := picker.most_informative(posterior, others)
            ):
                return cell
        return None if unsettled else "confidence"

    def _refute(self, picker: CellPicker, posterior: Posterior) -> Cell | None:
        """A cell that may overturn the answer, or else one that may show a further cause."""
        if not self._state.has_budget(picker.pending):
            return None
        causes = max((len(one.causes) for one in conclude(posterior).candidates), default=1)
        if self._refutations < causes * _MOST_REFUTATIONS and (cell := picker.refuting(posterior)):
            self._refutations += 1
            return cell
        if self._explorations <= causes * _EXPLORATIONS and (cell := picker.exploring(posterior)):
            self._explorations += 1
            return cell
        return None

    def _needed(self, posterior: Posterior, picker: CellPicker) -> float:
        """The confidence to reach: higher for a flaky failure, on which refutation runs tell little."""
        confidence = self._state.confidence
        is_flaky = posterior.inside[:1, PASSES].any()
        return (1 + confidence) / 2 if is_flaky and self._state.has_budget(picker.pending) else confidence

    def _is_settled(self, posterior: Posterior) -> bool:
        """Whether the report on these runs would be as sure as was asked."""
        conclusion, confidence = conclude(posterior), self._state.confidence
        if conclusion.status == "everywhere":
            return posterior.chance >= confidence
        return conclusion.status == "tracks" and conclusion.candidates[0].probability >= confidence

    def _has_done_a_full_run(self, posterior: Posterior) -> bool:
        """Whether every cell was tried with a clean answer, which is all that `run` would have given."""
        state = self._state
        if len(state.rows) + len(state.refused) < state.space.size:
            return False
        conclusion = conclude(posterior)
        return conclusion.status == "tracks" and conclusion.candidates[0].is_exact

    def _notes(self) -> Iterator[str]:
        state, rows = self._state, self._state.rows
        if not rows:
            return
        passed = [cell for cell, row in rows.items() if not row.failed]
        seen, pairs = self._sampler.pairs_covered(self._sampler.encode(passed))
        extent = f"{seen:,} of the {pairs:,} pairs of values"
        if not state.has_failure:
            yield f"Nothing failed in {counted(len(rows), 'combination')}" + (
                f", which cover {extent}." if pairs else "."
            )
            if self._start:
                yield "The combination given as failing did not fail here."
        elif passed and len(rows) + len(state.refused) < state.space.size:
            covering = f", which cover {extent}" if pairs else ""
            yield f"{counted(len(passed), 'combination')} passed{covering}."
            yield "A further cause that none of them meets, such as a rare combination, would be missed."
        if missing := list(self._untried_values()):
            yield f"Nothing passed or failed with {'; '.join(missing)}."

    def _untried_values(self) -> Iterator[str]:
        for axis, values in self._state.space.axes.items():
            seen = {cell[axis] for cell in self._state.rows}
            if unseen := [value for value in values if value not in seen]:
                yield f"{title(axis)} {series(unseen, most=4)}"


def _fits_exactly(posterior: Posterior) -> bool:
    return any(candidate.is_exact for candidate in conclude(posterior).candidates)
