"""What a report says of each number: the shifts, how sure they are, and which runs would settle a doubt."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import exp, expm1, isfinite
from statistics import median

import numpy as np

from runner.analysis.conditions import example_rows
from runner.analysis.confounding import named, pin
from runner.analysis.difference import difference
from runner.analysis.failure import FailureAnalysis
from runner.analysis.inference.rows import EvidenceRow, Group
from runner.analysis.inference.table import Bools
from runner.analysis.inference.terms import Dimension
from runner.analysis.numbers.effects import Effect, Fit
from runner.analysis.numbers.readings import (
    amounts,
    factor,
    number_in,
    percent,
    readings,
    smallest_change,
    title_of,
    watched,
)
from runner.analysis.numbers.sample import Sample
from runner.analysis.sentences import IN_HEADLINE, rival
from runner.axes.kinds import is_ordered, is_plain_package, label
from runner.model import (
    Boundary,
    Cell,
    CellResult,
    Evidence,
    Explanation,
    Outcome,
    Report,
    Shift,
    Status,
    Unmoved,
)
from runner.wording import counted, series, short_shas

# Probabilities: that an effect is worth a mention, that it is real, and that its condition is the right one.
# benchmarks/shifts.py measures what these let through.
_PLAUSIBLE, _REAL, _RIGHT = 0.8, 0.93, 0.85
_BY_LOAD = 0.1  # and at most, that load made it
_FEWEST_RUNS = 3  # on each side of a shift, and of each cell in a small grid
_LARGE_GRID = 48
_RUNS_IF_UNMOVED, _MOST_RUNS = 6, 10  # of one cell
_PRECISE, _VAGUE = 0.06, 0.5  # shares that "no change" is to be within, and beyond which it is no answer


def with_numbers(report: Report) -> Report:
    numbers = numbers_of(report.evidence, report.cells)
    return replace(
        report,
        shifts=tuple(shift for one in numbers for shift in one.shifts),
        unmoved=tuple(one.unmoved for one in numbers if not one.shifts),
    )


def numbers_of(evidence: Evidence, results: Sequence[CellResult]) -> "list[NumberAnalysis]":
    by_cell = {result.cell: result for result in results}
    numbers = (NumberAnalysis(evidence, name, by_cell) for name in watched(evidence))
    return [one for one in numbers if one.has_cells_to_compare]


class NumberAnalysis:
    def __init__(self, evidence: Evidence, name: str, results: Mapping[Cell, CellResult]) -> None:
        self._evidence, self._name, self._results = evidence, name, results
        self._subject = f"The {title_of(name)}"
        boundary = evidence.boundary
        self._boundaries = [boundary, *boundary.further] if boundary and boundary.metric == name else []
        held = self._boundaries[0].held.items() if self._boundaries else Cell().items()
        self._runs = [seen for seen in evidence.observations if held <= seen.cell.items()]
        self._unit = "row" if evidence.mode.is_hand_made else "combination"

    @property
    def has_cells_to_compare(self) -> bool:
        return len({seen.cell for seen in self._runs if readings([seen], self._name)}) > 1

    @cached_property
    def sample(self) -> Sample:
        return Sample(self._name, self._runs)

    @cached_property
    def fit(self) -> Fit:
        return Fit(self.sample, self._dimensions)

    @cached_property
    def _dimensions(self) -> Sequence[Dimension]:
        return self._as_failure(np.zeros(len(self.sample.rows), dtype=bool)).table.dimensions

    @cached_property
    def effects(self) -> list[Effect]:
        least = smallest_change(self._name)
        return [one for one in self.fit.effects if one.exists >= _PLAUSIBLE and one.size >= least]

    @cached_property
    def shifts(self) -> list[Shift]:
        if self._boundaries:  # the bisection chose its runs for its own model, and has answered
            found = [self._of_boundary(one) for one in self._boundaries]
        else:
            found = [self._of_effect(one) for one in self.effects] or list(self._unexplained())
        if not found:
            return []
        first = found[0]
        doubts = (*first.doubts, *self._doubts())
        notes, to_repeat = (*first.notes, *self._notes()), (*first.to_repeat, *self._owed())
        return [replace(first, doubts=doubts, notes=notes, to_repeat=to_repeat), *found[1:]]

    @cached_property
    def unmoved(self) -> Unmoved:
        fit, sample = self.fit, self.sample
        within: float | None
        within = expm1(min(50.0, max([fit.within, *(one.interval[1] for one in fit.effects)])))
        values = readings(self._runs, self._name)
        low, high = amounts(self._name, [min(values), max(values)])
        is_known = sample.scale.knee is None and within < _VAGUE
        if low == high:
            text, within = f"{self._subject} is {low} in every run.", 0.0
        elif is_known and (sample.has_repeats or len(sample.rows) > 3):
            text = f"{self._subject} shows no change beyond ±{percent(within)} along any axis."
        else:
            text = f"{self._subject} ranges from {low} to {high}, and the runs cannot tell that from noise."
            within = None
        is_rough = within is None or within > _PRECISE
        more = self._cells(np.full(len(sample.rows), is_rough), _RUNS_IF_UNMOVED)
        doubts, notes = tuple(self._doubts()), tuple(self._notes())
        return Unmoved(self._name, text, within, doubts, notes, (*self._owed(), *more))

    def _of_boundary(self, boundary: Boundary) -> Shift:
        rows = [row.cell[boundary.axis] for row in self.sample.rows]
        along = next(one for one in self._dimensions if one.axis == boundary.axis)
        order = {value: rank or 0 for value, rank in zip(along.values, along.forms[0].ranks, strict=True)}
        is_rise = boundary.direction == "rose"
        higher = np.array([(order[value] >= order[boundary.bad or ""]) == is_rise for value in rows])
        ratio, interval = boundary.ratio, boundary.interval
        if ratio and interval and not is_rise:
            ratio, interval = 1 / ratio, (1 / interval[1], 1 / interval[0])
        return self._shift(higher, "tracks", ratio, interval, boundary.confidence, len(self._boundaries) == 1)

    def _of_effect(self, effect: Effect) -> Shift:
        sample, higher = self.sample, effect.higher
        fewer = min(higher, ~higher, key=lambda side: sample.support[side].sum())
        needed = 2 if sample.is_exact or self._evidence.mode.is_hand_made else _FEWEST_RUNS
        doubt, rows = None, fewer & (sample.runs <= np.sort(sample.runs[fewer])[:6].max())
        if sample.support[fewer].sum() < needed:
            doubt = "It rests on too few runs, which may be outliers."
        elif effect.exists < _REAL:
            doubt = "That could be noise, or the few per cent by which any two environments differ."
        elif effect.by_load > _BY_LOAD:
            doubt = "The machine was busy, and may have slowed every run on one side of it."
        elif effect.probability < _RIGHT:
            doubt, rows = "The runs leave open where exactly it holds.", effect.disputed
        elif not sample.takes_turns(higher):
            doubt = "The two sides ran at different times, so a change in the machine's load fits as well."
        elif self._evidence.mode.finds_boundary:
            doubt = "The bisection confirmed no boundary for it."
        is_ratio = sample.scale.knee is None
        ratio = exp(min(effect.size, 700)) if is_ratio else None
        low, high = np.exp(np.clip(effect.interval, -700, 700)).tolist()
        status: Status = "tentative" if doubt else "tracks"
        is_alone = len(self.effects) == 1
        shift = self._shift(
            higher, status, ratio, (low, high) if is_ratio else None, effect.probability, is_alone
        )
        if doubt:
            pair = (shift.difference.passing, shift.difference.failing) if shift.difference else ()
            rows = rows | np.array([row.cell in pair for row in sample.rows])
            return replace(shift, doubts=(doubt, *shift.doubts), to_repeat=self._cells(rows, _MOST_RUNS))
        return replace(
            shift, to_repeat=self._cells(effect.disputed & (effect.probability < 0.98), _MOST_RUNS)
        )

    def _shift(
        self,
        higher: Bools,
        status: Status,
        ratio: float | None,
        interval: tuple[float, float] | None,
        confidence: float | None,
        is_alone: bool,
    ) -> Shift:
        failure, rows = self._as_failure(higher), self.sample.rows
        exact = _exact(failure)
        explanations = tuple(
            replace(one, confidence=round((confidence or 0) / len(exact), 3)) for one in exact
        )
        boundary = self._evidence.boundary
        low_row, high_row = example_rows(failure.conclusion, boundary.axis if boundary else None)
        pair = [int(np.argmin(higher)) if low_row is None else low_row, high_row]
        sides = [np.flatnonzero(side) for side in (~higher, higher)] if is_alone else [[at] for at in pair]
        low, high = map(self.sample.typical, sides)
        if ratio is None and low > 0 and high > 0:
            ratio = high / low
        size = factor(ratio, None if self.sample.is_exact else interval) if ratio else "higher"
        where = ", or ".join(_where(one) for one in explanations[:IN_HEADLINE])
        where = where or f"in {higher.sum():,} of {counted(len(rows), self._unit)}"
        if len(explanations) == 1 and (length := _length(explanations[0])) > 1:
            lower = _exact(self._as_failure(~higher))
            where = f"except {_where(lower[0])}" if len(lower) == 1 and _length(lower[0]) < length else where
        text = f"{self._subject} {'is' if status == 'tracks' else 'may be'} {size} {where}"
        if len(explanations) > 1:
            status, text = "ambiguous", f"{text}; the results cannot tell these apart"
        elif len({rows[at].machine for side in sides for at in side}) == 1 or not ratio:
            cells = [rows[at].cell for at in pair]
            axes = [] if is_alone else [axis for axis in cells[1] if cells[0].get(axis) != cells[1][axis]]
            below, above = (
                amount + (f" at {short_shas(cell.get(axes[0], '?'))}" if len(axes) == 1 else "")
                for amount, cell in zip(amounts(self._name, [low, high]), cells, strict=True)
            )
            text += f": {above} against {below}"
        text += "".join(f", but {clause}" for clause in rival(failure))
        found = named(failure.confounders) if explanations else []
        doubts = [
            f"The {one.fact} differs too, and may be the cause: it was {series(one.failing)} where the "
            f"{title_of(self._name)} is higher, and {series(one.passing)} where it is lower."
            for one in found
            if not is_plain_package(one.fact)
        ]
        moved = series(label(one.fact) for one in found if is_plain_package(one.fact) and one.axis)
        notes = [f"The version of {moved} changed along with it."] if moved else []
        return Shift(
            self._name,
            status if explanations else "unexplained",
            f"{text}.",
            low,
            high,
            ratio,
            interval,
            explanations,
            tuple(doubts),
            tuple(notes),
            tuple(one.fact for one in found),
            difference(
                *(replace(self._results[rows[at].cell], observations=(*rows[at].runs,)) for at in pair)
            ),
            pin(found),
            tuple(dict.fromkeys(row.cell for row, is_in in zip(rows, higher, strict=True) if is_in)),
            rival=next(rival(failure), None),
        )

    def _as_failure(self, higher: Bools) -> FailureAnalysis:
        """As a steady failure of the higher rows, which has its wording, ties, gaps and confounders."""
        rows = [EvidenceRow(row.values) for row in self.sample.rows]
        for row, own, is_higher in zip(rows, self.sample.rows, higher.tolist(), strict=True):
            outcome = Outcome.FAIL if is_higher else Outcome.PASS
            shown = replace(own.runs[-1], outcome=outcome, runs=3, failures=3 * is_higher, reported=False)
            row.add(replace(shown, started=None))
        search = self._evidence.search
        if search and search.boundary:
            search = replace(search, boundary=replace(search.boundary, further=()))
        return FailureAnalysis(replace(self._evidence, steady=True, search=search), Group((None,), rows))

    def _unexplained(self) -> Iterator[Shift]:
        if self.fit.unexplained:
            means, rows = self.sample.means, self.sample.rows
            pair = [rows[int(means.argmin())], rows[int(means.argmax())]]
            low, high = (median(readings(row.runs, self._name)) for row in pair)
            text = (
                f"{self._subject} differs between {self._unit}s, from "
                f"{' to '.join(amounts(self._name, [low, high]))}, but no simple condition fits."
            )
            changes = difference(*(self._results[row.cell] for row in pair))
            ratio = high / low if low > 0 and high > 0 else None
            yield Shift(self._name, "unexplained", text, low, high, ratio, difference=changes)

    def _doubts(self) -> Iterator[str]:
        sample, name = self.sample, title_of(self._name)
        if not self._boundaries:
            fit = self.fit
            if len(self.effects) > 1:
                yield f"The {name} has several shifts. Where their conditions meet, the factors multiply."
            if self.effects and fit.unexplained:
                yield f"Beyond that, {self._unit}s differ by ±{percent(fit.unexplained)} in no clear way."
            if strays := self._cells(fit.strays):
                which = series((cell.describe() for cell in strays), most=3)
                yield f"Left out as outliers, for want of more runs: the {name} of {which}."
        machines = list(filter(None, dict.fromkeys(row.machine for row in sample.rows)))
        if len(machines) > 1 and not sample.is_exact:
            yield f"The runs were made on different machines ({series(machines, most=4)}){self._machines()}."
        if (
            self._evidence.mode.is_hand_made
            and len({seen.source for seen in self._runs if not seen.host}) > 1
        ):
            yield "The numbers come from several sources, whose machines may differ."
        odd = [seen for seen in self._runs if seen.runs and not isfinite(number_in(seen, self._name) or 0)]
        if odd:
            yield (
                f"The {name} was {number_in(odd[0], self._name)} in {counted(len(odd), 'run')}, such as with "
                f"{odd[0].cell.describe()}. Such runs are left out."
            )

    def _machines(self) -> str:
        levels, machines = self.fit.machine_levels, self.fit.machines
        if np.ptp(levels) < _PRECISE or self.sample.scale.knee is not None:
            return ""
        return (
            f". On {machines[int(levels.argmax())]} the {title_of(self._name)} is about "
            f"{factor(exp(np.ptp(levels)))} that on {machines[int(levels.argmin())]}, which is allowed for"
        )

    def _notes(self) -> Iterator[str]:
        sample, name = self.sample, title_of(self._name)
        cells = counted(len(self._cells(sample.runs > 0)), self._unit)
        runs = f"{counted(len(sample.levels), 'run')} of {cells}"
        if sample.is_exact:
            yield f"In {runs}, every repeat gave the same {name}."
        elif not sample.has_repeats:
            yield f"No {self._unit} was repeated, so the noise of the {name} is a guess."
        elif sample.load:
            yield f"In {runs}, the {name} strayed as on a busy machine, so the best runs count most."
        elif sample.scale.knee is None:
            yield f"In {runs}, the {name} varies by about ±{percent(sample.noise)} from run to run."
        if outliers := int((~sample.kept).sum()):
            yield f"{counted(outliers, 'outlier')} did not count."
        if np.ptp(sample.drift) > max(0.03, sample.noise) and sample.scale.knee is None:
            yield f"It drifted by {percent(expm1(np.ptp(sample.drift)))} over the runs, which is allowed for."

    def _owed(self) -> tuple[Cell, ...]:
        """The cells that have not had the runs which any claim needs."""
        sample = self.sample
        fewest = 2 if sample.is_exact or len(sample.rows) >= _LARGE_GRID else _FEWEST_RUNS
        fewest *= not self._evidence.mode.is_sample
        strays = () if self._boundaries else self._cells(self.fit.strays, _MOST_RUNS)
        return (*self._cells(sample.runs > 0, fewest), *strays)

    def _cells(self, which: Bools, below: int | None = None) -> tuple[Cell, ...]:
        """The cells of these rows; with `below`, only those that have had fewer runs."""
        runs = Counter(seen.cell for seen in self._runs)
        cells: Sequence[Cell] = [
            row.cell for row, is_in in zip(self.sample.rows, which, strict=True) if is_in
        ]
        return tuple(dict.fromkeys(cell for cell in cells if below is None or runs[cell] < below))


def _exact(failure: FailureAnalysis) -> list[Explanation]:
    candidates = zip(failure.conclusion.candidates, failure.explanations, strict=True)
    return [one for candidate, one in candidates if candidate.is_exact]


def _where(explanation: Explanation) -> str:
    return f"{'when' if ' is ' in explanation.text else 'with'} {explanation.text}"


def _length(explanation: Explanation) -> int:
    """How many alternatives a reader must keep in mind. A list of versions counts as that many."""
    lists = (term.values or () for terms in explanation.when for term in terms if is_ordered(term.axis))
    return len(explanation.when) + sum(max(len(values) - 1, 0) for values in lists)
