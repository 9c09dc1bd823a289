"""`bisect`: the boundary between neighbouring values of one axis, though the failure may be flaky."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np

from runner.analysis.inference.explanations import conclude
from runner.analysis.inference.information import Forecast
from runner.analysis.inference.likelihood import Priors
from runner.analysis.inference.posterior import Posterior, fit
from runner.analysis.inference.rows import EvidenceRow
from runner.analysis.inference.table import EvidenceTable, covered, encode
from runner.analysis.inference.terms import Dimension, dimension, in_listed_order
from runner.axes.kinds import kind_of, title
from runner.axes.space import Space
from runner.axes.spellings import order_key
from runner.errors import InputError
from runner.model import Boundary, Cell, Observation, SearchSummary
from runner.search.state import SearchState, Stop
from runner.search.strategy import CostModel
from runner.wording import counted

DEFAULT_CONFIDENCE = 0.995

# One lucky pass sends a bisection the wrong way, so flakiness gets even odds. And bisecting presumes one
# boundary, so a pass among failures is the run's luck and not the version's.
_PRIORS = Priors(flaky=0.5, per_cell=1e-3)
_MOST_LINES = 16
# A failure that fires half the time hides from ten runs once in a thousand.
_END_RUNS, _END_RUNS_BEFORE_INTERIOR = 10, 4
_ONE_BY_ONE = 3  # untestable values to step over singly, before the steps start to double

CellLine = Sequence[Cell]  # the axis's values in order, with the other axes held


@dataclass(frozen=True)
class _Estimate:
    line: CellLine
    posterior: Posterior
    boundary: Boundary | None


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
    ) -> None:
        self._state = SearchState(space, _PRIORS, budget, confidence or DEFAULT_CONFIDENCE, steady, repeat)
        self._axis = axis
        self._known_bad = (start or {}).get(axis)
        self._lines = _lines(space, axis, start or {})

    def observe(self, observation: Observation) -> None:
        self._state.observe(observation)

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        estimate = self._estimate()
        step = self._narrow(estimate, costs, pending) if estimate else self._probe(costs, pending)
        if pending and isinstance(step, Cell) and not costs.can_start(step):
            return []
        return self._state.answer(step, pending)

    def runs_left(self) -> None:
        return None

    def summary(self) -> SearchSummary:
        estimate = self._estimate()
        line = estimate.line if estimate else self._lines[0]
        boundary = estimate.boundary if estimate else None
        if boundary is None:
            untestable = tuple(cell[self._axis] for cell in line if cell in self._state.refused)
            boundary = Boundary(self._axis, None, None, None, untestable, held=self._held(line))
        return self._state.summary(len(self._lines[0]), list(self._notes(estimate)), boundary)

    def _probe(self, costs: CostModel, pending: Sequence[Cell]) -> Cell | Stop:
        """Look for two values that behave differently: the ends, then, if those agree, a few between."""
        state = self._state
        for cell, runs in self._probes(costs, pending):
            has_failed = cell in state.rows and state.rows[cell].failed
            if state.runs_of(cell) < runs and not has_failed:
                if cell not in pending:
                    return cell
                if runs > 1:
                    break
        return "exhausted" if state.has_failure else "no-failure"

    def _probes(self, costs: CostModel, pending: Sequence[Cell]) -> Iterator[tuple[Cell, int]]:
        """Cells in the order in which to try them, each with the number of runs that it should reach."""
        rounds = 1 if self._state.steady else _END_RUNS
        for runs in range(1, rounds + 1):
            for line in self._lines:
                yield from ((cell, runs) for cell in self._ends(line, costs))
            if pending:
                return
            for line in self._lines:
                inner = [cell for cell in line if cell[self._axis] == self._known_bad]
                if runs >= min(rounds, _END_RUNS_BEFORE_INTERIOR):
                    inner += [line[len(line) * quarter // 4] for quarter in (2, 1, 3)]
                for cell in inner:
                    if self._state.cost(cell, costs) is not None:
                        yield cell, runs if cell[self._axis] == self._known_bad else 1

    def _ends(self, line: CellLine, costs: CostModel) -> Iterator[Cell]:
        for inward in (line[::-1], line):
            position, skipped = 0, 0
            while position < len(line):
                if self._state.cost(inward[position], costs) is not None:
                    yield inward[position]
                    break
                skipped += 1
                remaining = (len(line) - position) // 4
                position += max(1, min(remaining, 2 ** max(0, skipped - _ONE_BY_ONE)))

    def _estimate(self) -> _Estimate | None:
        """The fit along the first stretch whose two ends behave differently."""
        rows = self._state.rows
        for whole in self._lines:
            tried = [position for position, cell in enumerate(whole) if cell in rows]
            differing = [
                position for position in tried if _differ(rows[whole[tried[0]]], rows[whole[position]])
            ]
            if not differing:
                continue
            line = whole if differing[-1] == tried[-1] else whole[: differing[-1] + 1]
            along = _along(self._axis, [cell[self._axis] for cell in line])
            posterior = fit(
                EvidenceTable([along], [rows[cell] for cell in line if cell in rows]), self._state.priors
            )
            return _Estimate(line, posterior, self._boundary(line, posterior))
        return None

    def _boundary(self, line: CellLine, posterior: Posterior) -> Boundary | None:
        """The likeliest boundary. Its confidence is that of all the thresholds between its two values."""
        rows, table = self._state.rows, posterior.table
        if not len(posterior.conditions) or posterior.chance > 0.5:
            return None
        tried = [position for position, cell in enumerate(line) if cell in rows]
        sides = covered(table.surely, posterior.conditions)
        changes = np.flatnonzero(sides[0, :-1] != sides[0, 1:])
        if not len(changes):
            return None
        low, high = tried[changes[0]], tried[changes[0] + 1]
        broke = bool(sides[0, -1])
        good, bad = (line[position][self._axis] for position in ((low, high) if broke else (high, low)))
        return Boundary(
            self._axis,
            good,
            bad,
            "broke" if broke else "fixed",
            tuple(cell[self._axis] for cell in line[low + 1 : high] if self._is_untestable(cell)),
            round(float(posterior.probabilities[(sides == sides[0]).all(axis=1)].sum()), 4),
            self._held(line),
        )

    def _narrow(self, estimate: _Estimate, costs: CostModel, pending: Sequence[Cell]) -> Cell | Stop | None:
        state, posterior, line = self._state, estimate.posterior, estimate.line
        if posterior.chance >= state.confidence:
            return "exhausted"
        boundary = estimate.boundary
        is_sure = boundary is not None and (boundary.confidence or 0) >= state.confidence
        is_sure = is_sure and conclude(posterior).status == "tracks"
        forecast = Forecast(posterior)
        dimensions = posterior.table.dimensions
        gains = forecast.gains(
            encode(dimensions, line), encode(dimensions, pending if forecast.is_steady else ())
        )
        # Untestable versions come in stretches, so the neighbours of one are tried last.
        blocked = np.array([position for position, cell in enumerate(line) if cell in state.refused])
        if len(blocked):
            gains *= 1 - 0.5 / (1 + np.abs(np.arange(len(line))[:, None] - blocked).min(axis=1) / 4)
        worthwhile = gains > forecast.least_gain(state.confidence)
        if boundary and is_sure:
            low, high = sorted(
                p for p, cell in enumerate(line) if cell[self._axis] in (boundary.good, boundary.bad)
            )
            worthwhile = np.array([low < p < high and cell not in pending for p, cell in enumerate(line)])
        ranked: list[int] = np.argsort(-gains.round(6), kind="stable").tolist()
        for position in ranked:
            if worthwhile[position] and state.cost(line[position], costs) is not None:
                return line[position]
        return "confidence" if is_sure else "exhausted"

    def _is_untestable(self, cell: Cell) -> bool:
        state = self._state
        return cell in state.refused or cell not in state.space or state.blocked_values.is_blocked(cell)

    def _held(self, line: CellLine) -> Cell:
        return Cell(pair for pair in line[0].items() if pair[0] != self._axis)

    def _notes(self, estimate: _Estimate | None) -> Iterator[str]:
        rows, name = self._state.rows, title(self._axis)
        if estimate is not None:
            if estimate.boundary is None:
                yield f"The failure comes and goes along {name} with no boundary that stands out from chance."
            elif len(estimate.line) < len(self._lines[0]):
                last = estimate.line[-1][self._axis]
                yield f"Both ends behave alike, so there is a further boundary above {last}."
            return
        tried = {cell[self._axis] for cell in rows}
        values = [cell[self._axis] for cell in self._lines[0] if cell[self._axis] in tried]
        if len(values) < 2:
            yield f"Fewer than two values of {name} gave evidence, so there was nothing to bisect."
            return
        failing = sum(row.failed for row in rows.values())
        outcome = "passed" if not failing else "failed" if failing == len(rows) else "behaved alike"
        yield (
            f"No boundary found: all {counted(len(values), 'value')} of {name} that were tried {outcome}, "
            f"from {values[0]} to {values[-1]}. Widen the range, or let `search` vary the other axes."
        )
        if untried := len(self._lines[0]) - len(values):
            yield f"A change confined to the other {counted(untried, 'value')} would be missed."


def _differ(first: EvidenceRow, second: EvidenceRow) -> bool:
    """Whether two cells behave differently. One stray failure among many passes does not count."""
    return (
        first.failed != second.failed
        or abs(first.failures / first.runs - second.failures / second.runs) > 0.75
    )


def _along(axis: str, values: Sequence[str]) -> Dimension:
    along = dimension(axis, values)
    along = in_listed_order(along, values) if kind_of(axis).order == "listed" else along
    return replace(along, forms=along.forms[:1], thresholds_only=True)


def _in_order(axis: str, values: Sequence[str]) -> Sequence[str]:
    """The values, oldest first. An `arg.` axis, such as a list of commits, keeps its listed order."""
    if kind_of(axis).order == "listed" and len(values) > 1:
        return values
    keys = {value: key for value in values if (key := order_key(axis, value))}
    if len(set(keys.values())) < 2 or not dimension(axis, keys).forms[0].levels:
        raise InputError(
            f"--axis {axis}: bisect needs an ordered axis with two or more versions or dates; use search"
        )
    return sorted(keys, key=keys.__getitem__)


def _lines(space: Space, axis: str, start: Mapping[str, str]) -> list[CellLine]:
    """One line for each way to hold the other axes."""
    if axis not in space.axes:
        raise InputError(f"--axis {axis}: the matrix has no such axis; it has {', '.join(space.axes)}")
    ordered = _in_order(axis, space.axes[axis])
    options = {
        name: (start[name],) if name in start else values
        for name, values in space.axes.items()
        if name != axis
    }
    if prod(map(len, options.values())) > _MOST_LINES:
        example = " ".join(
            f"--from {name}={values[-1]}" for name, values in options.items() if len(values) > 1
        )
        raise InputError(f"bisect holds the other axes still; say where the failure shows, as in {example}")
    lines: list[CellLine] = []
    for values in product(*options.values()):
        held = dict(zip(options, values, strict=True))
        line = [Cell((name, held.get(name, value)) for name in space.axes) for value in ordered]
        if sum(cell in space for cell in line) > 1:
            lines.append(line)
    if not lines:
        raise InputError(f"--axis {axis}: the matrix excludes all but one of the cells to bisect over")
    return lines
