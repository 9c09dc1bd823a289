"""`bisect`: the boundaries between neighbouring values of one axis, though the failure may be flaky."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from runner.analysis.inference.likelihood import BISECTING, Floats
from runner.axes.kinds import title
from runner.axes.space import Space
from runner.model import COMMIT, Boundary, Cell, Observation, SearchSummary
from runner.search.lines import CellLine, ends_of, gaps_between, lines_of
from runner.search.splits import Splits
from runner.search.state import SearchState, Stop
from runner.search.strategy import CostModel
from runner.wording import counted

DEFAULT_CONFIDENCE = 0.995

# Where the ends agree: the values to try in any case, and at most while two neighbours are untried.
_FEWEST_VALUES, _MOST_VALUES = 17, 33
_MOST_COMMITS = 5  # each is a build
# A failure that fires half the time hides from ten runs once in a thousand. On a long line, the values near
# an end make up for some of them.
_END_RUNS, _END_RUNS_IF_LONG, _END_RUNS_IF_FAILING = 10, 6, 2
_VALUES_PER_REPEAT = 6
# The share of the line that may stay untried in one piece, beside one boundary and beside several.
_UNTRIED_BESIDE_ONE, _UNTRIED_BESIDE_SEVERAL = 1 / 4, 1 / 8
_WHOLE_SPLIT = 0.9  # below this, a failure that looks stray may be a window
_GIVE_UP = 0.98  # the probability that the axis does not matter
_LIKELY = 0.5


@dataclass(frozen=True)
class _Estimate:
    line: CellLine
    splits: Splits


class Bisection:
    def __init__(
        self,
        space: Space,
        axis: str,
        *,
        start: Mapping[str, str] | None = None,
        budget: int | None = None,
        confidence: float | None = None,
        steady: bool = False,
        repeat: int = 1,
        places: Mapping[str, int] = {},
    ) -> None:
        """`places` count the commits up to each value, so that a merge weighs as much as its branch."""
        self._places = places
        self._state = SearchState(space, BISECTING, budget, confidence or DEFAULT_CONFIDENCE, steady, repeat)
        self._axis = axis
        self._known_bad = (start or {}).get(axis)
        self._lines = lines_of(space, axis, start or {})
        self._has_own_budget = budget is not None
        self._last_failed = False

    def observe(self, observation: Observation) -> None:
        self._state.observe(observation)
        if observation.runs:
            self._last_failed = bool(observation.failures)

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        estimate = self._estimate()
        if estimate and estimate.splits.chance < _GIVE_UP:
            step = self._narrow(estimate, costs, pending)
        else:
            step = self._probe(costs, pending)
        if pending and isinstance(step, Cell) and not costs.can_start(step):
            return []
        return self._state.answer(step, pending)

    def runs_left(self) -> None:
        return None

    def summary(self) -> SearchSummary:
        estimate = self._estimate()
        line = estimate.line if estimate else self._lines[0]
        found = (
            [self._boundary(estimate, row) for row in self._confirmed(estimate.splits)] if estimate else []
        )
        if found:
            boundary = replace(found[0], further=tuple(found[1:]))
        else:
            untestable = tuple(cell[self._axis] for cell in line if cell in self._state.refused)
            boundary = Boundary(self._axis, None, None, None, untestable, held=self._held(line))
        boundary = replace(boundary, widest_missed=self._widest_missed(estimate if found else None))
        notes = self._doubts(estimate) if estimate else self._nothing_found()
        return self._state.summary(len(self._lines[0]), [*notes, *self._missed(boundary)], boundary)

    @property
    def _is_steady(self) -> bool:
        """The user's word holds until a cell has both passed and failed."""
        return self._state.steady and not any(row.failed and row.passed for row in self._state.rows.values())

    def _tried(self, line: CellLine) -> list[int]:
        return [position for position, cell in enumerate(line) if cell in self._state.rows]

    def _estimate(self) -> _Estimate | None:
        """Of the lines with passes and failures, the first where the axis may matter, or else the last."""
        estimate = None
        priors = replace(self._state.priors, per_cell=BISECTING.per_cell) if self._is_steady else BISECTING
        for line in self._lines:
            tried = self._tried(line)
            rows = [self._state.rows[line[position]] for position in tried]
            if len(rows) > 1 and any(row.failed for row in rows) and any(row.passed for row in rows):
                estimate = _Estimate(line, Splits(len(line), tried, rows, priors))
                if estimate.splits.chance < _GIVE_UP:
                    break
        return estimate

    def _probe(self, costs: CostModel, pending: Sequence[Cell]) -> Cell | Stop | None:
        """Looks for two values that behave differently."""
        state = self._state
        ends = [cell for line in self._lines for cell in self._ends(line, costs)]
        ends += [
            cell
            for line in self._lines
            for cell in line
            if cell[self._axis] == self._known_bad and state.cost(cell, costs) is not None
        ]
        if untried := [cell for cell in ends if cell not in state.rows]:
            return next((cell for cell in untried if cell not in pending), None)
        most = _END_RUNS if len(self._lines[0]) <= _FEWEST_VALUES else _END_RUNS_IF_LONG
        repeats = [
            cell
            for cell in sorted(ends, key=state.runs_of)
            if state.runs_of(cell) + pending.count(cell)
            < (_END_RUNS_IF_FAILING if state.rows[cell].failed else most)
        ]
        repeats = [] if self._is_steady else repeats
        # A flaky failure at an end grows likelier than a window as the values between come out alike.
        due = 1 + len(state.rows) / len(self._lines) // _VALUES_PER_REPEAT
        early = [cell for cell in repeats if state.runs_of(cell) + pending.count(cell) < due]
        step = next(iter([cell for cell in repeats if cell[self._axis] == self._known_bad] + early), None)
        step = step or self._inside_agreeing_ends(costs, pending) or next(iter(repeats), None)
        if step is None and self._has_own_budget:
            step = next(filter(None, (self._between(line, 0, costs, pending) for line in self._lines)), None)
        return step or ("exhausted" if state.has_failure else "no-failure")

    def _inside_agreeing_ends(self, costs: CostModel, pending: Sequence[Cell]) -> Cell | None:
        """The next value at which to look for a window. The lines share the runs."""
        is_settled = self._is_steady or self._state.has_failure
        most = _MOST_COMMITS if self._axis == COMMIT and is_settled else _MOST_VALUES
        taken = [(len(self._taken(line, pending)), line) for line in self._lines]
        for count, line in sorted(taken, key=lambda one: one[0]):
            in_all = 2 + (count - 2) * len(self._lines)
            widest = 0 if in_all < _FEWEST_VALUES else 1
            if in_all < most and (cell := self._between(line, widest, costs, pending)):
                return cell
        return None

    def _ends(self, line: CellLine, costs: CostModel) -> Iterator[Cell]:
        return ends_of(line, lambda cell: self._state.cost(cell, costs) is not None)

    def _taken(self, line: CellLine, pending: Sequence[Cell]) -> list[int]:
        taken = {*self._state.rows, *self._state.refused, *pending}
        return [position for position, cell in enumerate(line) if cell in taken]

    def _between(
        self, line: CellLine, widest: float, costs: CostModel, pending: Sequence[Cell]
    ) -> Cell | None:
        """A value in the middle of the widest untried stretch, if that is wider than `widest`."""
        tried = self._tried(line)
        inner = [at for at in self._taken(line, pending) if tried and tried[0] <= at <= tried[-1]]
        for gap in gaps_between(inner):
            if len(gap) <= widest:
                break
            for position in sorted(gap, key=lambda at: abs(2 * at - gap[0] - gap[-1])):
                if self._state.cost(line[position], costs) is not None:
                    return line[position]
        return None

    def _narrow(self, estimate: _Estimate, costs: CostModel, pending: Sequence[Cell]) -> Cell | Stop | None:
        state, line, splits = self._state, estimate.line, estimate.splits
        for end in self._ends(line, costs):
            if end not in state.rows and end not in pending:
                return end
        is_sure = splits.probability >= min(_WHOLE_SPLIT, state.confidence) and all(
            splits.confidence(row) >= state.confidence for row in splits.boundaries
        )
        gains = self._gains(estimate, pending)
        if is_sure:
            worthwhile = np.zeros(len(line), dtype=bool)
            for row in splits.boundaries:
                worthwhile[splits.positions[row] + 1 : splits.positions[row + 1]] = True
        else:
            worthwhile = gains > (1 - state.confidence) * 0.005
        if self._axis == COMMIT and self._is_steady:  # a new value is a build, so only halving is worth one
            gaps = gaps_between(self._taken(line, ()))
            gaps = [gap for gap in gaps if bisect_left(splits.positions, gap.start) - 1 in splits.boundaries]
            worthwhile &= np.isin(np.arange(len(line)), splits.positions)
            place = [self._places.get(cell[COMMIT], at) for at, cell in enumerate(line)]
            for gap in gaps:
                sides = ((place[at] - place[gap.start - 1], place[gap.stop] - place[at]) for at in gap)
                worthwhile[gap], gains[gap] = True, [1 + min(map(abs, each)) for each in sides]
        order = np.argsort(-gains.round(6), kind="stable")
        ranked: list[int] = order[worthwhile[order]].tolist()
        for position in ranked:
            cell = line[position]
            if cell in pending and (is_sure or self._is_steady):
                return None
            if state.cost(cell, costs) is not None:
                return cell
        if not is_sure:
            return "exhausted"
        return self._check(estimate, costs, pending)

    def _gains(self, estimate: _Estimate, pending: Sequence[Cell]) -> Floats:
        line, gains = estimate.line, estimate.splits.gains()
        # Untestable versions come in stretches, so the neighbours of one are tried last.
        blocked = np.array([position for position, cell in enumerate(line) if cell in self._state.refused])
        if len(blocked):
            gains *= 1 - 0.5 / (1 + np.abs(np.arange(len(line))[:, None] - blocked).min(axis=1) / 4)
        # A running cell will tell much of what those on its side would.
        sides = estimate.splits.on_failing_side()
        for position in (line.index(cell) for cell in pending if cell in line):
            gains *= np.minimum(1, 0.4 + 2 * np.abs(sides - sides[position]))
        return gains

    def _check(self, estimate: _Estimate, costs: CostModel, pending: Sequence[Cell]) -> Cell | Stop | None:
        """With the boundaries placed, looks for further ones, and lets the sides of each take turns."""
        state, line, splits = self._state, estimate.line, estimate.splits
        unconfirmed = [row for row in splits.boundaries if row not in self._confirmed(splits)]
        share = _UNTRIED_BESIDE_ONE if len(splits.boundaries) == 1 else _UNTRIED_BESIDE_SEVERAL
        untried = self._between(line, max(1, share * len(line)), costs, pending)
        if self._axis == COMMIT and not self._has_own_budget:  # each is a build, which may take an hour
            untried = None
        if not unconfirmed:
            return untried if untried and state.has_budget(pending) else "confidence"
        if pending:
            return None
        if untried and (splits.on_failing_side()[line.index(untried)] > _LIKELY) != self._last_failed:
            return untried
        stretches, row = splits.stretches(), unconfirmed[0]
        row += bool(splits.failing[row]) == self._last_failed
        alike = sorted(np.flatnonzero(stretches == stretches[row]).tolist(), key=lambda at: abs(at - row))
        cells = (line[splits.positions[at]] for at in alike)
        return next((cell for cell in cells if state.cost(cell, costs) is not None), "exhausted")

    def _confirmed(self, splits: Splits) -> list[int]:
        """The boundaries that reach the confidence, and whose sides took turns, so that time is ruled out."""
        stretches = splits.stretches()
        confirmed = []
        for row in splits.boundaries:
            beside = (stretches == stretches[row]) | (stretches == stretches[row + 1])
            took_turns = splits.timeline.alternates(beside & splits.failing, beside & ~splits.failing)
            if took_turns and splits.confidence(row) >= self._state.confidence:
                confirmed.append(row)
        return confirmed

    def _boundary(self, estimate: _Estimate, row: int) -> Boundary:
        line, splits = estimate.line, estimate.splits
        low, high = splits.positions[row : row + 2]
        broke = bool(splits.failing[row + 1])
        good, bad = (line[position][self._axis] for position in ((low, high) if broke else (high, low)))
        return Boundary(
            self._axis,
            good,
            bad,
            "broke" if broke else "fixed",
            tuple(cell[self._axis] for cell in line[low + 1 : high] if self._is_untestable(cell)),
            round(splits.confidence(row), 4),
            self._held(line),
        )

    def _is_untestable(self, cell: Cell) -> bool:
        state = self._state
        return cell in state.refused or cell not in state.space or state.blocked_values.is_blocked(cell)

    def _held(self, line: CellLine) -> Cell:
        return Cell(pair for pair in line[0].items() if pair[0] != self._axis)

    def _widest_missed(self, found: _Estimate | None) -> int | None:
        """The most neighbours without evidence, apart from those within a boundary."""
        tried = [self._tried(line) for line in ([found.line] if found else self._lines)]
        within = {found.splits.positions[row] + 1 for row in found.splits.boundaries} if found else set()
        widths = [len(gap) for some in tried for gap in gaps_between(some) if gap[0] not in within]
        return max(widths, default=0) if any(len(some) > 1 for some in tried) else None

    def _missed(self, boundary: Boundary) -> Iterator[str]:
        if widest := boundary.widest_missed:
            window = "A further window" if boundary.direction else "A window"
            width = "one value" if widest == 1 else f"up to {widest:,} values"
            yield f"{window} of {width} could have been missed."
            is_done = self._state.stopped in ("no-failure", "exhausted")
            if is_done and not boundary.direction and not self._has_own_budget:
                yield "To try more values, add `--resume` and a `--budget`."

    def _doubts(self, estimate: _Estimate) -> Iterator[str]:
        splits, name = estimate.splits, title(self._axis)
        unconfirmed = [row for row in splits.boundaries if row not in self._confirmed(splits)]
        if splits.chance < _LIKELY:
            for boundary in (self._boundary(estimate, row) for row in unconfirmed[:3]):
                yield f"Not confirmed: {name} {boundary.good} may pass and {boundary.bad} may fail."
        elif splits.chance >= _GIVE_UP:
            cause = "the order of the runs" if splits.order > _LIKELY else "chance"
            yield f"The failure comes and goes, and {cause} explains that better than any boundary on {name}."
        else:
            yield f"The runs do not tell a boundary on {name} from chance, or from their own order."

    def _nothing_found(self) -> Iterator[str]:
        rows, name = self._state.rows, title(self._axis)
        tried = {cell[self._axis] for cell in rows}
        values = [cell[self._axis] for cell in self._lines[0] if cell[self._axis] in tried]
        if len(values) < 2:
            yield f"Fewer than two values of {name} could be tested, so there was nothing to bisect."
            return
        failing = sum(row.failed for row in rows.values())
        outcome = "passed" if not failing else "failed" if failing == len(rows) else "behaved alike"
        is_cut_off = (values[0], values[-1]) != (
            self._lines[0][0][self._axis],
            self._lines[0][-1][self._axis],
        )
        advice = (
            "An end of the range could not be tested"
            if is_cut_off
            else "Widen the range, or let `search` vary the other axes"
        )
        yield (
            f"No boundary found: all {counted(len(values), 'value')} of {name} that were tried {outcome}, "
            f"from {values[0]} to {values[-1]}. {advice}."
        )
