"""What a search has spent and seen so far, and why it stopped."""

from collections.abc import Sequence
from typing import Literal

from runner.analysis.inference.blocked import BlockedValues
from runner.analysis.inference.likelihood import STEADY, Priors
from runner.analysis.inference.rows import EvidenceRow
from runner.axes.space import Space
from runner.model import COMMIT, Boundary, Cell, Observation, Outcome, SearchSummary
from runner.search.strategy import COMMIT_BUDGET, DEFAULT_BUDGET, CostModel

Stop = Literal["confidence", "budget", "exhausted", "no-failure", "interrupted"]

_MOST_REASONS = 24
_NOT_STARTED = (Outcome.UNSUPPORTED, Outcome.NO_HOST, Outcome.NOT_RUN, Outcome.UNBUILDABLE)


class SearchState:
    def __init__(
        self,
        space: Space,
        priors: Priors,
        budget: int | None,
        confidence: float,
        steady: bool,
        repeat: int,
    ) -> None:
        self.space = space
        self.budget = (
            (COMMIT_BUDGET if COMMIT in space.axes else DEFAULT_BUDGET) if budget is None else budget
        )
        self.confidence = confidence
        self.steady = steady
        self.priors = STEADY if steady else priors
        self.repeat = repeat
        self.rows: dict[Cell, EvidenceRow] = {}
        self.blocked_values = BlockedValues()
        self.refused: set[Cell] = set()  # gave no evidence, or the scheduler said that they cannot
        self.stopped: Stop = "interrupted"
        self.observations = 0
        self.runs = 0
        self._failed_builds = 0
        self._never_proposed: dict[
            Cell, None
        ] = {}  # refused without being proposed, so the report lacks the reason
        self._values_seen: set[tuple[str, str]] = set()
        self._reasons_wanted = _MOST_REASONS

    def observe(self, observation: Observation) -> None:
        cell = observation.cell
        self.stopped = "interrupted"
        self.observations += 1
        self.runs += max(observation.runs, observation.outcome not in _NOT_STARTED)
        self._failed_builds += observation.outcome is Outcome.UNBUILDABLE
        self._values_seen.update(cell.items())
        if cell not in self.space:
            return
        if observation.runs:
            self.rows.setdefault(cell, EvidenceRow(cell)).add(observation)
            self.blocked_values.clear(cell)
            self.refused.discard(cell)
        elif cell not in self.rows:
            self.blocked_values.block(cell, observation.outcome)
            self.refused.add(cell)
        elif observation.outcome in _NOT_STARTED:
            self.refused.add(cell)  # it ran once, but its host or its environment has gone

    @property
    def has_failure(self) -> bool:
        return any(row.failed for row in self.rows.values())

    def runs_of(self, cell: Cell) -> int:
        return self.rows[cell].runs if cell in self.rows else 0

    def has_budget(self, pending: Sequence[Cell]) -> bool:
        """Whether one more run fits the budget. A failed build is no run, but it costs as much."""
        return self.runs + self._failed_builds + len(pending) < self.budget

    def cost(self, cell: Cell, costs: CostModel) -> float | None:
        """What a run of the cell costs; None if it cannot give evidence."""
        if cell in self.refused or cell not in self.space:
            return None
        cost = None if self.blocked_values.is_blocked(cell) else costs.cost(cell)
        if cost is None:
            self.refused.add(cell)
            if not self.blocked_values.is_blocked(cell):
                self._never_proposed[cell] = None
        return cost

    def answer(self, step: Cell | Stop | None, pending: Sequence[Cell]) -> Sequence[Cell]:
        """Turn a decision into a proposal. None waits; so does a stop, while results may overturn it."""
        if isinstance(step, Cell):
            if self.has_budget(pending):
                return [step]
            step = "budget" if self.has_failure else "no-failure"
        if step is None or pending:
            return []
        # Proposing a cell that cannot run costs nothing, and records why one of its values was never tried.
        unseen = (cell for cell in self._never_proposed if not self._values_seen.issuperset(cell.items()))
        if self._reasons_wanted and (cell := next(unseen, None)):
            self._reasons_wanted -= 1
            return [cell]
        if step == "no-failure" and not self.rows:
            step = "exhausted" if self.has_budget(pending) else "budget"
        self.stopped = step
        return []

    def summary(self, cells: int, notes: Sequence[str], boundary: Boundary | None = None) -> SearchSummary:
        return SearchSummary(self.stopped, self.runs, cells, cells * self.repeat, tuple(notes), boundary)
