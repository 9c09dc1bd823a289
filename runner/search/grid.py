"""`run`: every cell of the grid, then the few repeats that settle a doubtful finding."""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import pairwise, zip_longest
from typing import Protocol

from runner.axes.kinds import is_run_time
from runner.model import Cell, Observation, SearchSummary
from runner.search.strategy import CostModel
from runner.wording import counted

MOST_CONFIRMING_RUNS = 24
_SHUFFLES, _SMALL = 16, 200  # in a larger grid, no shuffle lines up with an axis by luck


class Doubtful(Protocol):
    @property
    def to_repeat(self) -> Sequence[Cell]: ...


class FullGrid:
    """Runs every cell `repeat` times, round by round, each round in another order.

    With `findings_of`, it goes on to repeat the cells that a finding rests on, until none is in doubt.
    `numbers_of` names cells to repeat too, and sets its own limit, since a number needs repeats in any case.
    """

    def __init__(
        self,
        cells: Sequence[Cell],
        repeat: int,
        findings_of: Callable[[Sequence[Observation]], Sequence[Doubtful]] | None = None,
        seed: int = 0,
        numbers_of: Callable[[Sequence[Observation]], Sequence[Doubtful]] | None = None,
    ) -> None:
        self._cells, self._repeat, self._findings_of = cells, repeat, findings_of
        self._numbers_of, self._number_runs = numbers_of, 0
        self._random = random.Random(seed)
        self._observations: list[Observation] = []
        self._batches: deque[list[Cell]] | None = None
        self._confirming_runs = 0
        self._answered: set[Cell] = set()
        self._spent: set[Cell] = set()  # gave no evidence at some time, so another run may not either

    def observe(self, observation: Observation) -> None:
        self._observations.append(observation)
        self._answered.add(observation.cell)
        if not observation.runs:
            self._spent.add(observation.cell)

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        batches = self._planned()
        if not batches and not pending and self._numbers_of:
            cells = self._doubted(self._numbers_of(self._observations))
            self._number_runs += len(cells)
            batches.extend(self._shuffled(cells))
        if batches:
            return [] if self._would_bunch(batches[0], costs, pending) else batches.popleft()
        room = MOST_CONFIRMING_RUNS + len(self._cells) + self._number_runs - len(self._observations)
        if pending or self._findings_of is None or room <= 0:
            return []
        cells = self._doubted(self._findings_of(self._observations))[:room]
        self._confirming_runs += len(cells)
        return cells

    def runs_left(self) -> int:
        return sum(map(len, self._planned()))

    def summary(self) -> SearchSummary | None:
        return None

    def notes(self) -> tuple[str, ...]:
        if not self._confirming_runs + self._number_runs:
            return ()
        runs = counted(self._confirming_runs + self._number_runs, "more run")
        return (f"The grid left doubt, so some of it was repeated: {runs} (--no-confirm makes none).",)

    def _doubted(self, results: Sequence[Doubtful]) -> list[Cell]:
        cells = dict.fromkeys(cell for result in results for cell in result.to_repeat)
        return [cell for cell in cells if cell not in self._spent]

    def _would_bunch(self, batch: Sequence[Cell], costs: CostModel, pending: Sequence[Cell]) -> bool:
        """Whether one cell's repeats could run in a row, while another waits for its build or its turn."""
        again = set(pending).intersection(batch) if len(self._cells) > 1 else ()
        return any(cell not in self._answered or not costs.can_start(cell) for cell in again)

    def _planned(self) -> deque[list[Cell]]:
        """Made at first use, when the results of a resumed run are in."""
        if self._batches is None:
            done = Counter(observation.cell for observation in self._observations)
            rounds = ([cell for cell in self._cells if done[cell] <= at] for at in range(self._repeat))
            self._batches = deque(batch for cells in rounds for batch in self._shuffled(cells))
        return self._batches

    def _shuffled(self, cells: list[Cell]) -> list[list[Cell]]:
        """Of a few random orders, the one in which no value's runs bunch up or take strict turns."""
        tries = _SHUFFLES if len(cells) <= _SMALL else 1
        orders = [_batches(cells, self._random) for _ in range(tries)]
        return min(orders, key=_regularity) if tries > 1 else orders[0]


def _batches(cells: Sequence[Cell], rng: random.Random) -> list[list[Cell]]:
    """Takes the environments in turn, since the scheduler runs all that waits for one of them in a row."""
    by_environment = defaultdict(list)
    for cell in rng.sample(cells, len(cells)):
        by_environment[tuple(item for item in cell.items() if not is_run_time(item[0]))].append(cell)
    batches = zip_longest(*by_environment.values()) if len(by_environment) > 1 else by_environment.values()
    return [[cell for cell in rng.sample(batch, len(batch)) if cell is not None] for batch in batches]


def _regularity(batches: Sequence[Sequence[Cell]]) -> float:
    """How far from chance the most regular value is, by how often it begins or ends (the runs test)."""
    order = [cell for batch in batches for cell in batch]
    counts = Counter(item for cell in order for item in cell.items())
    changes = Counter(item for first, then in pairwise(order) for item in first.items() ^ then.items())
    expected = {item: 2 * count * (len(order) - count) / len(order) for item, count in counts.items()}
    return max((abs(changes[item] - mean) / mean**0.5 for item, mean in expected.items() if mean), default=0)
