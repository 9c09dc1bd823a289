"""How a strategy tells the scheduler what to run next."""

from collections.abc import Sequence
from typing import Protocol

from runner.model import Cell, Observation, SearchSummary

DEFAULT_BUDGET = 150
COMMIT_BUDGET = 400  # a boundary is confirmed again in each merge, and with clean builds


class CostModel(Protocol):
    """What the scheduler knows about a cell. Cached per environment, but may ask an index once."""

    def cost(self, cell: Cell) -> float | None:
        """1.0 for a run in a built environment, more where one must be built; None if it cannot run."""

    def can_start(self, cell: Cell) -> bool:
        """Whether a host that fits the cell has room now."""


class Strategy(Protocol):
    def observe(self, observation: Observation) -> None:
        """Take in a final result. After --resume, the stored ones come first."""

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        """Cells to run once each, asked whenever a host has room.

        Each proposal is answered by one `observe`. Proposing nothing while nothing is pending ends
        the run.
        """

    def runs_left(self) -> int | None:
        """How many more runs it will propose, if it knows beforehand."""

    def summary(self) -> SearchSummary | None:
        """Why it stopped, or `interrupted` if it has not."""
