"""Lets a strategy that looks for failures look for a change of result: a run that differs counts as one."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from runner.analysis.contents import agree, as_failure, content_of
from runner.model import Boundary, Cell, Compare, Content, Observation, Outcome, SearchSummary
from runner.search.lines import CellLine
from runner.search.strategy import DEFAULT_BUDGET, CostModel, Strategy

Results = Mapping[Cell, int]  # a number for each distinct result, in the order in which they came

_MOST_CHANGES = 4  # along one line; where there are more, the first is enough
_OF_FAILURES = re.compile(r"fail|pass")


def unlike_most(results: Results) -> set[Cell]:
    """For `search`. The first result stays the usual one until another is clearly more common."""
    counts = Counter(results.values())
    usual = max(counts, key=lambda result: counts[result] * (2 if result == 0 else 1), default=0)
    return {cell for cell, result in results.items() if result != usual}


def past_a_change(lines: Sequence[CellLine], results: Results) -> set[Cell]:
    """For `bisect`: the cells after an odd number of changes, so that each change is a boundary."""
    marked: set[Cell] = set()
    for line in lines:
        changes, last = 0, None
        passed = {}
        for cell in (cell for cell in line if cell in results):
            changes += last not in (None, results[cell])
            passed[cell], last = changes, results[cell]
        is_few = changes <= _MOST_CHANGES
        marked.update(cell for cell, count in passed.items() if (count % 2 if is_few else count))
    return marked


class Differing:
    """Runs the strategy that `make` gives, showing it the cells that `mark` picks as failing.

    `otherwise` leads while there is no result to compare. It also takes over where none differs, if
    something failed or was measured.
    """

    def __init__(
        self,
        make: Callable[[], Strategy],
        mark: Callable[[Results], set[Cell]],
        compare: Compare,
        otherwise: Strategy,
        budget: int | None = None,
    ) -> None:
        self._make, self._mark, self._compare, self._otherwise = make, mark, compare, otherwise
        self._budget = DEFAULT_BUDGET if budget is None else budget
        self._inner = make()
        self._seen: list[Observation] = []
        self._distinct: list[Content] = []
        self._times: Counter[int] = Counter()
        self._results: dict[Cell, int] = {}
        self._first: dict[Cell, Content] = {}
        self._marked: set[Cell] = set()
        self._is_unsteady = False

    def observe(self, observation: Observation) -> None:
        self._otherwise.observe(observation)
        cell, known = observation.cell, set(self._results)
        if content := content_of(observation):
            self._is_unsteady |= not agree(self._first.setdefault(cell, content), content, self._compare)
            if cell not in known:
                self._results[cell] = self._number(content)
            self._times[self._results[cell]] += 1
        marked, shown = self._mark(self._results), [observation]
        if marked & known != self._marked:  # it was told otherwise of earlier runs
            self._inner, shown = self._make(), [*self._seen, observation]
        self._marked = marked
        self._seen.append(observation)
        for seen in shown:
            self._inner.observe(self._as_shown(seen))

    def _number(self, content: Content) -> int:
        if not any(agree(one, content, self._compare) for one in self._distinct):
            self._distinct.append(content)
        return next(at for at, one in enumerate(self._distinct) if agree(one, content, self._compare))

    def _as_shown(self, seen: Observation) -> Observation:
        if content_of(seen):
            return as_failure(seen, seen.cell in self._marked)
        return replace(seen, outcome=Outcome.SKIP, runs=0, failures=0) if seen.runs else seen

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        if not self._results:
            return self._otherwise.propose(costs, pending)
        if self._is_unsteady:
            return []
        if (cell := self._seen_once()) and len(self._seen) + len(pending) < self._budget:
            return [] if cell in pending else [cell]
        cells = self._inner.propose(costs, pending)
        return cells or (self._otherwise.propose(costs, pending) if self._has_other_work else [])

    def _seen_once(self) -> Cell | None:
        """A cell whose result no other run gave, which may be nondeterministic."""
        runs = Counter(seen.cell for seen in self._seen)
        single = (cell for cell, result in self._results.items() if self._times[result] == runs[cell] == 1)
        return next(single, None) if len(self._distinct) > 1 else None

    @property
    def _has_other_work(self) -> bool:
        has_other = any(seen.failures or seen.measured or seen.metric is not None for seen in self._seen)
        return has_other and len(self._distinct) == 1 and not self._is_unsteady

    def runs_left(self) -> int | None:
        return None

    def summary(self) -> SearchSummary | None:
        if not self._results or self._has_other_work:
            return self._otherwise.summary()
        if (summary := self._inner.summary()) is None:
            return None
        boundary = summary.boundary
        if self._is_unsteady:
            boundary = boundary and Boundary(boundary.axis, None, None, None, held=boundary.held)
            return replace(summary, stopped="exhausted", notes=(), boundary=boundary)
        # What the strategy says of passes and failures, the report's groups say of results.
        notes = tuple(note for note in summary.notes if not _OF_FAILURES.search(note))
        stopped = "exhausted" if summary.stopped == "no-failure" else summary.stopped
        return replace(summary, stopped=stopped, notes=notes, boundary=boundary and _changed(boundary))


def _changed(boundary: Boundary) -> Boundary:
    if boundary.direction == "fixed":  # `good` is always the earlier value
        boundary = replace(boundary, good=boundary.bad, bad=boundary.good)
    further = tuple(map(_changed, boundary.further))
    return replace(boundary, direction="changed" if boundary.direction else None, further=further)
