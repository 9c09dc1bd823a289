"""The strategy of `run`: every cell, `repeat` times."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from runner.model import Cell, Observation, SearchSummary
from runner.search.strategy import CostModel


class FullGrid:
    def __init__(self, cells: Sequence[Cell], repeat: int) -> None:
        self._cells, self._repeat = cells, repeat
        self._done: Counter[Cell] = Counter()
        self._proposed = False

    def observe(self, observation: Observation) -> None:
        self._done[observation.cell] += 1

    def remaining(self) -> list[Cell]:
        """Round by round, so that an interrupted run has seen every cell before it repeats any."""
        return [cell for round_ in range(self._repeat) for cell in self._cells if self._done[cell] <= round_]

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        cells = [] if self._proposed else self.remaining()
        self._proposed = True
        return cells

    def summary(self) -> SearchSummary | None:
        return None
