"""One failure with all that was worked out about it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from runner.analysis.confounding import Confounder
from runner.analysis.inference.explanations import Reading
from runner.analysis.inference.rows import Group, Row
from runner.analysis.inference.table import Bools
from runner.model import Evidence, Explanation


@dataclass(frozen=True)
class FailureAnalysis:
    """Everything that the sentences about one failure draw on."""

    evidence: Evidence
    group: Group
    reading: Reading
    explanations: Sequence[Explanation]
    irrelevant: Mapping[str, Sequence[str]]
    confounders: Sequence[Confounder]

    @property
    def unit(self) -> str:
        if self.evidence.mode.is_hand_made:
            return "row"
        return "cell-and-card pair" if self._splits_cells else "cell"

    @cached_property
    def _splits_cells(self) -> bool:
        return len({row.cell for row in self.group.rows}) < len(self.group.rows)

    def rows(self, which: Bools) -> list[Row]:
        return self.reading.table.rows_where(which)
