"""What to run next to settle a finding."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations, islice, product

import numpy as np

from runner.analysis.conditions import nearest_pair
from runner.analysis.confounding import unexplained_passes
from runner.analysis.inference.blocked import BlockedValues
from runner.analysis.inference.explanations import Conclusion, contrasts, own_failures
from runner.analysis.inference.information import Forecast
from runner.analysis.inference.rates import runs_to_show
from runner.analysis.inference.table import Bools, EvidenceTable, encode
from runner.axes.space import is_feasible, matches
from runner.axes.spellings import order_key
from runner.catalog.gpus import representative_gpu
from runner.model import Cell, CellResult, Evidence, Gap, Outcome

_MOST = 3
_SEEDS, _VARIANTS, _CHECKS = 16, 3000, 200
_WORTHWHILE = 0.04  # bits
_PER_CHANGE = 0.8  # a cell that differs little from a tried one is easier to set up and to read
_CONFIRMING_RUNS, _STEADY_RUNS = 5, 3
_WORTH_A_TRY = (Outcome.NOT_RUN, Outcome.ERROR)


class Proposals:
    """Which cells may be proposed: none that is excluded, or is known or likely to give no evidence."""

    def __init__(
        self, evidence: Evidence, results: Sequence[CellResult], runnable: Callable[[Cell], bool] | None
    ) -> None:
        self.evidence = evidence
        self._results = results
        self._runnable = runnable
        self.tried = {result.cell for result in results if result.runs}
        self.waiting = [result.cell for result in results if result.outcome in _WORTH_A_TRY]

    def allows(self, cell: Cell) -> bool:
        if cell in self.tried:
            return True
        if any(matches(entry, cell) for entry in self.evidence.exclude) or self._blocked_values.is_blocked(
            cell
        ):
            return False
        if self._runnable is not None:
            return self._runnable(cell) and self._blocked_values.times_blocked(cell) < 2
        if len(cell) < len(self.evidence.axes) and any(cell.items() <= row.items() for row in self.tried):
            return False  # somebody has reported it, in more detail
        return not self._blocked_values.times_blocked(cell) and is_feasible(cell)

    @cached_property
    def _blocked_values(self) -> BlockedValues:
        blocked_values = BlockedValues()
        blocked = [one for one in self._results if not one.runs and one.outcome not in _WORTH_A_TRY]
        for result in blocked:
            blocked_values.block(result.cell, result.outcome)
        for cell in self.tried if blocked else ():
            blocked_values.clear(cell)
        return blocked_values


def suggest(
    conclusion: Conclusion, gaps: Sequence[Gap], proposals: Proposals
) -> tuple[tuple[Cell, ...], int | None]:
    """The cells to run next, the most informative first, and how often if once is not enough."""
    table, search = conclusion.table, proposals.evidence.search
    if search and search.stopped == "confidence" and conclusion.status == "tracks":
        return (), None
    # Repeats of a failing cell and its nearest passing one tell a difference from luck.
    doubted = _weakest(conclusion)[:2] if conclusion.status in ("tentative", "unexplained") else []
    # Where several people saw it, a new row tells as much about luck as a repeat, and more besides.
    is_widely_seen = proposals.evidence.mode.is_hand_made and np.count_nonzero(table.failures) > 1
    chosen = [] if is_widely_seen else doubted
    # Repeating a pass inside the condition tells flakiness from a missing term.
    spared = {row.cell for row in table.rows_where(unexplained_passes(conclusion))}
    chosen += sorted(spared.difference(chosen), key=Cell.describe)[:1]
    if proposals.evidence.mode.is_hand_made:
        chosen += [cell for cell in _gpus_in(gaps, table) if proposals.allows(cell)][:1]
    if conclusion.status == "everywhere":
        chosen += islice(filter(proposals.allows, proposals.waiting), _MOST)
    elif conclusion.status != "unexplained":
        chosen += _most_informative(conclusion, proposals, _MOST - len(chosen))
    if not (chosen := chosen or doubted or list(repeats(conclusion))):
        return (), None
    if conclusion.status == "ambiguous":
        chosen = _dividing(conclusion, chosen) or chosen
    inside = (
        conclusion.candidates[0].surely if conclusion.candidates else np.ones(len(table.rows), dtype=bool)
    )
    rows = table.rows_where(inside)
    failures, runs = sum(row.failures for row in rows), sum(row.runs for row in rows)
    repeat = runs_to_show(failures / runs) if failures else 1
    if chosen[0] in proposals.tried:
        repeat = max(repeat, _CONFIRMING_RUNS)
    return tuple(chosen), repeat if repeat > 1 else None


def repeats(conclusion: Conclusion) -> tuple[Cell, ...]:
    """The tried cells to run once more, a failing one first, while that may change the finding."""
    table = conclusion.table
    is_flaky = (table.failures > 0) & (table.passes > 0)
    is_single = table.failures + table.passes == 1
    cells = []
    if conclusion.status == "tentative":
        cells = _weakest(conclusion)
    elif conclusion.status == "unexplained" and not is_flaky.any():
        # Until a cell is seen to be flaky, these failures may be steady ones that need a longer condition.
        cells = _weakest(conclusion) if table.failures[table.failures > 0].min() < _STEADY_RUNS else []
    if conclusion.candidates:
        strays = (table.failures > 0) & ~conclusion.candidates[0].possibly
        for rows in (strays, unexplained_passes(conclusion)):
            cells += sorted((row.cell for row in table.rows_where(rows & is_single)), key=Cell.describe)[:1]
    return tuple(dict.fromkeys(cells))


def _weakest(conclusion: Conclusion) -> list[Cell]:
    """Of the cause with the fewest failures, a failing cell, and for each term the nearest passing one."""
    table = conclusion.table
    failing, sides = table.failures > 0, [table.failures == 0]
    if conclusion.candidates:
        best = conclusion.candidates[0]
        own = own_failures(table, best)
        weakest = int(np.argmin(own @ table.failures))
        failing = own[weakest] if own[weakest].any() else failing
        outside = (step.outside & sides[0] for step in contrasts(table, best, best.causes[weakest]))
        sides = sorted(filter(np.any, outside), key=lambda side: table.passes[side].sum()) or sides
    runs = table.failures + table.passes
    failing, *sides = (side & (runs == runs[side].min()) for side in (failing, *sides) if side.any())
    pairs = [nearest_pair(table, side, failing) for side in sides[:2]]
    return [table.rows[row].cell for row in [bad for _, bad in pairs[:1]] + [good for good, _ in pairs]]


def _dividing(conclusion: Conclusion, cells: Sequence[Cell]) -> list[Cell]:
    """The cells on which the explanations disagree."""
    holds = conclusion.table.holds(encode(conclusion.table.dimensions, cells))
    inside = np.array([one.covers(holds) for one in conclusion.candidates])
    return [cell for cell, sides in zip(cells, inside.T, strict=True) if sides.any() != sides.all()]


def capabilities_between(gap: Gap) -> list[str]:
    """The compute capabilities of real GPUs that lie in a gap, those that open a generation first."""
    low, high = sorted(order_key(gap.axis, bound) for bound in (gap.good, gap.bad))
    real = filter(representative_gpu, (f"{major}.{minor}" for minor in range(10) for major in range(1, 20)))
    return [capability for capability in real if low < order_key(gap.axis, capability) < high]


def _gpus_in(gaps: Sequence[Gap], table: EvidenceTable) -> Iterator[Cell]:
    for gap, one in product(gaps, table.dimensions):
        if gap.axis == "gpu.sm" and any(form.axis == gap.axis for form in one.forms[1:]):
            for capability in capabilities_between(gap):
                yield Cell({one.axis: str(representative_gpu(capability)), **gap.held})


def _most_informative(conclusion: Conclusion, proposals: Proposals, count: int) -> list[Cell]:
    table = conclusion.table
    variants = islice(_variants(conclusion, proposals.evidence), _VARIANTS)
    pool = dict.fromkeys([*variants, *proposals.waiting[:_VARIANTS]])
    # A tie is worth breaking by repeats only if no untried cell would break it.
    cells = [cell for cell in pool if cell not in proposals.tried]
    chosen = _greedy(conclusion, cells, proposals, count) if cells else []
    if not chosen and conclusion.status == "ambiguous" and not conclusion.candidates[0].is_exact:
        return _greedy(conclusion, [row.cell for row in table.rows[:_VARIANTS]], proposals, count)
    return chosen


def _greedy(conclusion: Conclusion, cells: Sequence[Cell], proposals: Proposals, count: int) -> list[Cell]:
    codes = encode(conclusion.table.dimensions, cells)
    forecast = Forecast(conclusion.posterior)
    seeds = conclusion.table.codes[:: 1 + len(conclusion.table.codes) // 200]
    ease = _PER_CHANGE ** (codes[:, None] != seeds).sum(axis=2).min(axis=1)
    chosen: list[int] = []
    while len(chosen) < count:
        gains = forecast.gains(codes, codes[chosen])
        ranked = np.argsort(-(gains * ease).round(2), kind="stable")[:_CHECKS].tolist()
        worthwhile = (index for index in ranked if gains[index] >= _WORTHWHILE and index not in chosen)
        pick = next((index for index in worthwhile if proposals.allows(cells[index])), None)
        if pick is None:
            break
        chosen.append(pick)
    return [cells[index] for index in chosen]


def _variants(conclusion: Conclusion, evidence: Evidence) -> Iterator[Cell]:
    """Cells one or two changes away from tried ones, the nearest first."""
    table = conclusion.table
    seeds = [*_spread(table, table.failures > 0), *_spread(table, table.failures == 0)]
    options = {
        one.axis: [value for value in evidence.axes[one.axis] if value in one.positions]
        for one in table.dimensions
    }
    for size in (1, 2):
        for seed, axes in product(seeds, combinations(options, size)):
            for values in product(*(options[axis][:: 1 + len(options[axis]) // 32] for axis in axes)):
                changed = {**seed, **dict(zip(axes, values, strict=True))}
                yield Cell((axis, changed[axis]) for axis in evidence.axes if axis in changed)


def _spread(table: EvidenceTable, which: Bools) -> list[Mapping[str, str]]:
    cells = sorted((row.cell for row in table.rows_where(which)), key=Cell.describe)
    return list(cells[:: 1 + len(cells) // _SEEDS])
