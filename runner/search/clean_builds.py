"""Checks with clean builds the commits that a result rests on, where their builds reused another's files."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from typing import Protocol, cast

from runner.model import COMMIT, Cell, Observation, Outcome, SearchSummary
from runner.search.strategy import COMMIT_BUDGET, CostModel, Strategy


class Builds(Protocol):
    def build_clean(self, commits: Collection[str]) -> None:
        """From now on, these values of the axis are built clean."""


class CleanBuilds:
    """Runs a strategy to its end, and then again without the doubtful runs, which it so makes anew.

    If the result changes, no run of an incremental build counts any longer.
    """

    def __init__(self, make: Callable[[], Strategy], commits: Sequence[str], budget: int | None) -> None:
        self._budget = COMMIT_BUDGET if budget is None else budget
        self._is_rebuilding = False
        self._asked_for: set[str] = set()
        self._make, self._inner, self._commits = make, make(), commits
        self._observations: list[Observation] = []
        self._claim: dict[str, object] | None = None  # before the clean builds

    def observe(self, observation: Observation) -> None:
        # After --resume, a clean build's runs come behind those that they replaced.
        if not observation.is_incremental and observation.runs:
            commit = observation.cell[COMMIT]
            if any(seen.is_incremental and seen.cell == observation.cell for seen in self._observations):
                self._start_again({commit})
        self._take(observation)

    def _take(self, observation: Observation) -> None:
        self._observations.append(observation)
        self._inner.observe(observation)

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        if self._is_rebuilding and pending:
            return []
        self._is_rebuilding = False
        while not ((cells := self._inner.propose(costs, pending)) or pending):
            incremental = {seen.cell[COMMIT] for seen in self._observations if seen.is_incremental}
            summary = self._inner.summary()
            if not incremental or (summary and summary.stopped == "budget"):
                break
            claim = self._rests_on(summary)
            is_refuted = self._claim not in (None, claim)
            if not (doubtful := incremental if is_refuted else incremental & claim.keys()):
                break
            if doubtful <= self._asked_for:  # so no back end can keep this going
                break
            self._claim, self._asked_for = claim, self._asked_for | doubtful
            cast(Builds, costs).build_clean(self._commits if is_refuted else doubtful)
            again = [
                seen.cell for seen in self._observations if seen.is_incremental and seen.cell[COMMIT] in claim
            ]
            self._start_again(doubtful)
            # First of all, since a bisection would look for the boundary in the gap that they leave.
            if cells := list(dict.fromkeys(again))[: max(self._budget - len(self._observations), 0)]:
                self._is_rebuilding = True
                break
        return cells

    def runs_left(self) -> int | None:
        return self._inner.runs_left()

    def summary(self) -> SearchSummary | None:
        return self._inner.summary()

    def _start_again(self, doubtful: set[str]) -> None:
        has_budget = self._inner.summary() is not None
        earlier, self._observations, self._inner = self._observations, [], self._make()
        for seen in earlier:
            if not (seen.is_incremental and seen.cell[COMMIT] in doubtful):
                self._take(seen)
            elif has_budget:  # against which it still counts
                self._take(Observation(Cell({**seen.cell, COMMIT: ""}), Outcome.SKIP))

    def _rests_on(self, summary: SearchSummary | None) -> dict[str, object]:
        """What is said of each commit beside a change, or of the first and the last if there is none."""
        failing = defaultdict[str, set[object]](set)
        for seen in (seen for seen in self._observations if seen.runs):
            others = Cell(item for item in seen.cell.items() if item[0] != COMMIT)
            failing[seen.cell[COMMIT]].update([others] * bool(seen.failures))
            failing[seen.cell[COMMIT]].update([(others, seen.content.digest)] if seen.content else [])
        tried = [commit for commit in self._commits if commit in failing]
        if summary and (boundary := summary.boundary):
            if boundary.good and boundary.bad:
                return {boundary.good: "good", boundary.bad: "bad"}
            return dict.fromkeys(tried[:1] + tried[-1:])
        sides = [
            commit for pair in pairwise(tried) if failing[pair[0]] != failing[pair[1]] for commit in pair
        ]
        return {commit: bool(failing[commit]) for commit in sides or tried[:1] + tried[-1:]}
