"""`diagnose`: runs a few cells again until each has shown what it is known for."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from runner.model import Cell, Observation, SearchSummary
from runner.search.strategy import CostModel

_MOST_OTHER_FAILURES = 2


@dataclass(frozen=True)
class Wanted:
    runs: int
    tries: int
    counts: Callable[[Observation], bool]


class Reruns:
    def __init__(self, wanted: Mapping[Cell, Wanted]) -> None:
        self._wanted = wanted
        self.seen: defaultdict[Cell, list[Observation]] = defaultdict(list)

    def observe(self, observation: Observation) -> None:
        self.seen[observation.cell].append(observation)

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        # The cell with the fewest runs goes next, so that a drift in a host's speed falls on all alike.
        due = [cell for cell in self._wanted if self._missing(cell) > pending.count(cell)]
        return sorted(due, key=lambda cell: len(self.seen[cell]) + pending.count(cell))[:1]

    def runs_left(self) -> int | None:
        return None

    def summary(self) -> SearchSummary | None:
        return None

    def _missing(self, cell: Cell) -> int:
        wanted, seen = self._wanted[cell], self.seen[cell]
        if not all(each.runs or each.signature for each in seen):  # it could not run, and will not now
            return 0
        if sum(bool(each.signature) and not wanted.counts(each) for each in seen) >= _MOST_OTHER_FAILURES:
            return 0
        return min(wanted.runs - sum(map(wanted.counts, seen)), wanted.tries - len(seen))
