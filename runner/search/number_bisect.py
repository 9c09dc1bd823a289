"""`bisect` on a number: the neighbouring values of one axis between which it steps up or down."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import exp

import numpy as np

from runner.analysis.inference.likelihood import BISECTING, Floats
from runner.analysis.numbers.readings import amounts, readings, smallest_change, title_of
from runner.analysis.numbers.sample import Sample, machine_of
from runner.analysis.numbers.steps import Steps
from runner.axes.kinds import title
from runner.axes.space import Space
from runner.model import Boundary, Cell, Observation, Outcome, SearchSummary
from runner.search.lines import CellLine, ends_of, gaps_between, lines_of
from runner.search.state import SearchState, Stop
from runner.search.strategy import CostModel
from runner.wording import counted

DEFAULT_CONFIDENCE = 0.985

_VALUES = 13  # to try before saying that nothing steps
_END_RUNS, _USUAL_NOISE = 5, 0.03  # and the runs of each end, which grow with the noise
_MOST_RUNS = 16  # of one value
_TURNS = 3  # how often the two sides of a step must follow each other, and differ as it says
_FOR_ONE_AGAINST = 1.5  # more than one, or going on for long enough would confirm any noise
_NEAR = 4  # in runs
_LIKELY = 0.7
_FURTHER_STEP, _FURTHER_DOUBT = 0.25, 0.06  # the smallest further step to look for, and down to what doubt
_RUNS_FOR_EACH = 40  # without a budget: for each step, and once more. A number that creeps has no step


@dataclass(frozen=True)
class _Estimate:
    """One number along one line."""

    line: CellLine
    sample: Sample

    @cached_property
    def groups(self) -> dict[int, Floats]:
        places = {cell: position for position, cell in enumerate(self.line)}
        by_run = np.array([places[row.cell] for row in self.sample.rows])[self.sample.row_of]
        return {
            at: (self.sample.levels - self.sample.drift)[by_run == at] for at in sorted(set(by_run.tolist()))
        }

    @cached_property
    def steps(self) -> Steps:
        least = smallest_change(self.sample.name)
        return Steps(len(self.line), list(self.groups), list(self.groups.values()), least)

    def sides(self, gap: int) -> tuple[Cell, Cell]:
        return self.line[self.steps.positions[gap]], self.line[self.steps.positions[gap + 1]]

    @cached_property
    def likely(self) -> list[int]:
        """The gaps that probably hold a step, the one that matters most first."""
        steps = self.steps
        gaps = [gap for gap in range(len(steps.positions) - 1) if steps.confidence(gap) > _LIKELY]
        return sorted(gaps, key=self._lasting, reverse=True) if steps.has_step else []

    def _lasting(self, gap: int) -> tuple[float, float]:
        """The part of a step that the last value still has, in the number's own unit; then its size."""
        values, size = np.array([*map(self.sample.scale.back, self.steps.levels)]), self.steps.size(gap)[0]
        values *= np.sign(size)
        return max(0.0, float(values[gap + 1 :].min() - max(values[0], values[gap]))), abs(size)


class NumberBisection:
    def __init__(
        self,
        space: Space,
        axis: str,
        names: Sequence[str],
        *,
        start: Mapping[str, str] | None = None,
        budget: int | None = None,
        confidence: float | None = None,
        steady: bool = False,
        repeat: int = 1,
    ) -> None:
        """Follows the first of the numbers in `names` that moves."""
        self._state = SearchState(space, BISECTING, budget, confidence or DEFAULT_CONFIDENCE, steady, repeat)
        self._axis, self._names, self._has_own_budget = axis, names, budget is not None
        self._lines = lines_of(space, axis, start or {})
        self._line_of = {cell: number for number, line in enumerate(self._lines) for cell in line}
        self._runs: list[Observation] = []
        self._tries: Counter[Cell] = Counter()
        self._estimates: dict[int, list[_Estimate]] = {}  # by line

    def is_end(self, cell: Cell) -> bool:
        """Whether no values on both sides of the cell have given a number."""
        if cell not in self._line_of:
            return False
        line = self._lines[self._line_of[cell]]
        tried = self._tried(line)
        return not tried or not tried[0] < line.index(cell) < tried[-1]

    def observe(self, observation: Observation) -> None:
        if any(readings([observation], name) for name in self._names):
            self._runs.append(observation)
            self._estimates.pop(self._line_of.get(observation.cell, -1), None)
        elif observation.runs:
            observation = replace(observation, outcome=Outcome.OTHER, runs=0, failures=0)
        self._tries[observation.cell] += 1
        self._state.observe(observation)

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        ends = (cell for line in self._lines for cell in self._ends(line, costs))
        if untried := [cell for cell in ends if cell not in self._state.rows]:
            return self._state.answer(next((cell for cell in untried if cell not in pending), None), pending)
        if pending:  # runs side by side would disturb each other
            return []
        estimate = self._leading()
        step = (estimate and self._narrow(estimate, costs)) or self._explore(costs)
        if isinstance(step, Cell) and not self._state.has_budget(pending):
            step = "confidence" if estimate and self._confirmed(estimate) else "budget"
        return self._state.answer(step, pending)

    def runs_left(self) -> None:
        return None

    def summary(self) -> SearchSummary:
        estimate = self._leading()
        line = estimate.line if estimate else self._lines[0]
        gaps = self._confirmed(estimate) if estimate else []
        if estimate and gaps:
            first, *further = (self._boundary(estimate, gap) for gap in (gaps[0], *sorted(gaps[1:])))
            boundary = replace(first, further=tuple(further))
        else:
            untestable = tuple(cell[self._axis] for cell in line if cell in self._state.refused)
            boundary = Boundary(self._axis, None, None, None, untestable, held=self._held(line))
        within = {estimate.steps.positions[gap] + 1 for gap in gaps if estimate}
        untried = [len(gap) for gap in gaps_between(self._tried(line)) if gap[0] not in within]
        boundary = replace(boundary, widest_missed=max(untried, default=0) if self._runs else None)
        return self._state.summary(len(line), list(self._notes(estimate, boundary)), boundary)

    def _all_estimates(self) -> Iterator[_Estimate]:
        for number, line in enumerate(self._lines):
            if number not in self._estimates:
                runs = [seen for seen in self._runs if self._line_of.get(seen.cell) == number]
                names = (n for n in self._names if len({s.cell for s in runs if readings([s], n)}) > 1)
                self._estimates[number] = [_Estimate(line, Sample(name, runs)) for name in names]
            yield from self._estimates[number]

    def _leading(self) -> _Estimate | None:
        ranked = sorted(self._all_estimates(), key=lambda one: self._names.index(one.sample.name))
        stepping = [one for one in ranked if one.steps.has_step]
        return next((one for one in stepping if self._confirmed(one)), stepping[0] if stepping else None)

    def _narrow(self, estimate: _Estimate, costs: CostModel) -> Cell | Stop | None:
        confirmed, steps = self._confirmed(estimate), estimate.steps
        if self._state.runs >= _RUNS_FOR_EACH * (2 + len(confirmed)) and not self._has_own_budget:
            return "confidence" if confirmed else "exhausted"
        for gap in estimate.likely:
            low, high = steps.positions[gap : gap + 2]
            inner = sorted(range(low + 1, high), key=lambda at: abs(2 * at - low - high))
            cell = self._first([estimate.line[at] for at in inner], costs)
            if not cell and not self._took_turns(estimate, gap):  # these runs are needed in any case
                last = next(seen.cell for seen in reversed(self._runs) if seen.cell in estimate.sides(gap))
                cell = self._first([side for side in estimate.sides(gap) if side != last], costs)
            elif steps.confidence(gap) < self._state.confidence:
                cell = self._most_doubted(estimate, abs(steps.size(gap)[0]), costs, 1e-6)
            if cell:
                return cell
        if confirmed:
            size = max(steps.largest / 2, _FURTHER_STEP)
            return self._most_doubted(estimate, size, costs, _FURTHER_DOUBT) or "confidence"
        return self._most_doubted(estimate, steps.largest, costs, 0.02)

    def _most_doubted(self, estimate: _Estimate, size: float, costs: CostModel, least: float) -> Cell | None:
        doubts = estimate.steps.doubts(size)
        # A value has an offset of its own, and load comes in bursts, so a repeat tells less than a new value.
        worth = doubts / [1 + 0.15 * self._tries[cell] for cell in estimate.line]
        worth *= [0.5 if cell == self._runs[-1].cell else 1 for cell in estimate.line]
        ranked = np.argsort(-worth, kind="stable")
        return self._first([estimate.line[at] for at in ranked if doubts[at] > least], costs)

    def _explore(self, costs: CostModel) -> Cell | Stop:
        """While no step shows: the ends again, and values between them. The lines take turns."""
        state = self._state
        noise = max(
            (one.steps.noise for one in self._all_estimates() if one.sample.name == self._names[0]), default=0
        )
        is_exact = all(one.sample.is_exact for one in self._all_estimates())
        most = 2 if is_exact else max(_END_RUNS, round(_END_RUNS * noise / _USUAL_NOISE))
        for line in sorted(self._lines, key=lambda line: sum(map(state.runs_of, line))):
            tried = self._tried(line)
            ends = sorted(self._ends(line, costs), key=state.runs_of)
            inner = [
                line[at]
                for gap in gaps_between(tried)
                for at in sorted(gap, key=lambda at: abs(2 * at - gap[0] - gap[-1]))
                if self._has_own_budget or (len(tried) - 2) * len(self._lines) < _VALUES - 2
            ]
            due = [cell for cell in ends if state.runs_of(cell) < min(most, 2 + len(tried) // 4)]
            again = [cell for cell in ends if state.runs_of(cell) < most]
            again += [line[at] for at in tried if state.runs_of(line[at]) < 2 and len(tried) < _VALUES / 2]
            if len(tried) > 1 and (cell := self._first([*due, *inner, *again], costs)):
                return cell
        return "exhausted"

    def _first(self, cells: Sequence[Cell], costs: CostModel) -> Cell | None:
        """The first that can run, and has not had all its runs."""
        state = self._state
        most = state.budget if self._has_own_budget else _MOST_RUNS
        fresh = (cell for cell in cells if self._tries[cell] < most)
        return next((cell for cell in fresh if state.cost(cell, costs) is not None), None)

    def _confirmed(self, estimate: _Estimate) -> list[int]:
        sure = (gap for gap in estimate.likely if estimate.steps.confidence(gap) >= self._state.confidence)
        return [gap for gap in sure if self._took_turns(estimate, gap)]

    def _took_turns(self, estimate: _Estimate, gap: int) -> bool:
        """Whether the step shows between successive runs on one machine, as no change of load would."""
        sample, sides, size = estimate.sample, estimate.sides(gap), estimate.steps.size(gap)[0]
        runs = [
            (turn, seen, float(sample.scale.forward([value])[0]))
            for turn, seen in enumerate(self._runs)
            for value in (readings([seen], sample.name) if seen.cell in sides else ())
        ]
        shares = [
            (after - before) * (1 if then.cell == sides[1] else -1) / size
            for (earlier, first, before), (later, then, after) in pairwise(runs)
            if first.cell != then.cell
            and (sample.is_exact or (later - earlier <= _NEAR and machine_of(first) == machine_of(then)))
        ]
        against = sum(share <= 0.25 for share in shares)
        return sum(0.25 < share < 2.5 for share in shares) >= _TURNS + _FOR_ONE_AGAINST * against

    def _boundary(self, estimate: _Estimate, gap: int) -> Boundary:
        low, high = estimate.steps.positions[gap : gap + 2]
        size, *ends = estimate.steps.size(gap)
        is_ratio, line = estimate.sample.scale.knee is None and max(map(abs, ends)) < 700, estimate.line
        return Boundary(
            self._axis,
            line[low][self._axis],
            line[high][self._axis],
            "rose" if size > 0 else "fell",
            tuple(cell[self._axis] for cell in line[low + 1 : high] if self._is_untestable(cell)),
            round(estimate.steps.confidence(gap), 4),
            self._held(line),
            metric=estimate.sample.name,
            ratio=exp(size) if is_ratio else None,
            interval=(exp(ends[0]), exp(ends[1])) if is_ratio and not estimate.sample.is_exact else None,
        )

    def _notes(self, estimate: _Estimate | None, boundary: Boundary) -> Iterator[str]:
        axis = title(self._axis)
        shown = estimate or next(self._all_estimates(), None)
        if shown is None:
            yield f"Fewer than two values of {axis} gave a number, so there was nothing to bisect."
            return
        name, ends = shown.sample.name, [min(shown.groups), max(shown.groups)]
        medians = [
            float(np.median(readings((s for s in self._runs if s.cell == shown.line[at]), name)))
            for at in ends
        ]
        first, last = (
            f"{amount} with {axis} {shown.line[at][self._axis]}"
            for amount, at in zip(amounts(name, medians), ends, strict=True)
        )
        yield f"At the ends, the {title_of(name)} is {first} and {last}."
        if estimate:
            for gap in [gap for gap in estimate.likely if gap not in self._confirmed(estimate)][:3]:
                good, bad = (cell[self._axis] for cell in estimate.sides(gap))
                yield f"Not confirmed: it may step between {axis} {good} and {bad}."
        if not boundary.direction:
            yield f"No single step was confirmed among {counted(len(shown.groups), 'tried value')}."
        if boundary.widest_missed:
            width = counted(boundary.widest_missed, "value")
            yield f"A change that comes and goes within {width} could have been missed."

    def _ends(self, line: CellLine, costs: CostModel) -> Iterator[Cell]:
        return ends_of(line, lambda cell: self._state.cost(cell, costs) is not None)

    def _tried(self, line: CellLine) -> list[int]:
        return [position for position, cell in enumerate(line) if cell in self._state.rows]

    def _is_untestable(self, cell: Cell) -> bool:
        state = self._state
        return cell in state.refused or cell not in state.space or state.blocked_values.is_blocked(cell)

    def _held(self, line: CellLine) -> Cell:
        return Cell(pair for pair in line[0].items() if pair[0] != self._axis)
