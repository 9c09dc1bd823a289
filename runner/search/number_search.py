"""`search` on a number: cover the grid, then run the cells on which the likely conditions disagree."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from runner.analysis.cells import cell_results
from runner.analysis.inference.likelihood import USUAL, Floats
from runner.analysis.inference.table import all_hold, encode
from runner.analysis.numbers.effects import Effect
from runner.analysis.numbers.readings import readings
from runner.analysis.numbers.shifts import NumberAnalysis, numbers_of
from runner.axes.space import Space
from runner.model import Cell, Evidence, Observation, Outcome, SearchSummary
from runner.search.acquisition import CellPicker, CellSampler
from runner.search.state import SearchState, Stop
from runner.search.strategy import CostModel, Strategy
from runner.wording import counted

DEFAULT_CONFIDENCE = 0.98

_COVER, _COVER_PER_AXIS = 4, 3  # cells before the first fit
_CHECKS_PER_AXIS = 2  # further cells, in which an answer may prove wrong or a second one may show
_QUIET_CELLS, _QUIET_RUNS = 32, 60  # without a budget, how long to look for a first shift
_NOISE_RUNS = 4  # repeats, from which the noise is known
_BATCH = 6
_FRUITLESS_TRIES = 24


class NumberSearch:
    def __init__(
        self,
        space: Space,
        evidence: Evidence,
        names: Sequence[str],
        *,
        start: Mapping[str, str] | None = None,
        budget: int | None = None,
        confidence: float | None = None,
        steady: bool = False,
        repeat: int = 1,
    ) -> None:
        """`evidence` is the run's, without observations."""
        self._state = SearchState(space, USUAL, budget, confidence or DEFAULT_CONFIDENCE, steady, repeat)
        self._sampler, self._evidence, self._names = CellSampler(space), evidence, names
        self._start, self._quiet_runs = Cell(start or {}), budget or _QUIET_RUNS
        self._runs: list[Observation] = []
        self._queue: list[Cell] = []
        self._checks = 0

    def observe(self, observation: Observation) -> None:
        self._runs.append(observation)
        if observation.runs and not any(readings([observation], name) for name in self._names):
            observation = replace(observation, outcome=Outcome.OTHER, runs=0, failures=0)
        self._state.observe(observation)

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        state, picker = self._state, CellPicker(self._state, self._sampler, costs, pending)
        step: Cell | Stop | None = None
        if not state.rows and state.observations >= _FRUITLESS_TRIES:
            step = "exhausted"
        elif len({*state.rows, *pending}) < _COVER + _COVER_PER_AXIS * len(self._sampler.dimensions):
            is_first = not state.observations and not pending
            step = (picker.covering(self._start, 1) if is_first else None) or picker.covering(Cell(), 1)
        if step is None and not pending:
            step = self._queue.pop() if self._queue else self._next(picker, costs)
        if isinstance(step, Cell) and not state.has_budget(pending):
            step = "budget"
        return state.answer(step, pending)

    def runs_left(self) -> None:
        return None

    def summary(self) -> SearchSummary:
        state = self._state
        notes = [
            f"A shift that none of the {counted(len(state.rows), 'combination')} meets, such as in a rare "
            "combination, would be missed."
        ]
        is_partial = 0 < len(state.rows) < state.space.size - len(state.refused)
        return state.summary(state.space.size, notes * is_partial)

    def _next(self, picker: CellPicker, costs: CostModel) -> Cell | Stop:
        state, evidence = self._state, replace(self._evidence, observations=tuple(self._runs))
        numbers = numbers_of(evidence, cell_results(evidence))
        if not numbers:
            return "exhausted"
        if sum(row.runs - 1 for row in state.rows.values()) < _NOISE_RUNS:
            return self._repeat(list(state.rows), costs, _NOISE_RUNS) or "exhausted"
        shifts = [shift for one in numbers for shift in one.shifts]
        if not shifts:
            wanted = [cell for one in numbers for cell in one.unmoved.to_repeat]
            is_new_due = len(state.rows) < _QUIET_CELLS * self._quiet_runs / _QUIET_RUNS
            step = (picker.covering(Cell(), 1) if is_new_due else None) or self._repeat(wanted, costs)
            return step if step and state.runs < self._quiet_runs else "exhausted"
        step = self._repeat([cell for shift in shifts for cell in shift.to_repeat], costs)
        if step := step or next(
            (c for c in self._disputed(numbers) if state.cost(c, costs) is not None), None
        ):
            return step
        is_sure = all(shift.status == "tracks" for shift in shifts)
        most = _CHECKS_PER_AXIS * len(self._sampler.dimensions) * (1 if is_sure else 3)
        if self._checks < most and state.has_budget(()) and (step := picker.covering(Cell(), 1)):
            self._checks += 1
            return step
        return "confidence" if is_sure else "exhausted"

    def _repeat(self, cells: Sequence[Cell], costs: CostModel, most: int = _BATCH) -> Cell | None:
        """Queues those that ran least, in a random order, and returns the first."""
        tries = Counter(seen.cell for seen in self._runs)
        able = [cell for cell in dict.fromkeys(cells) if self._state.cost(cell, costs) is not None]
        chosen = sorted(able, key=tries.__getitem__)[:most]
        self._queue = [chosen[at] for at in np.random.default_rng(len(self._runs)).permutation(len(chosen))]
        return self._queue.pop() if self._queue else None

    def _disputed(self, numbers: Sequence[NumberAnalysis]) -> Iterator[Cell]:
        """Untried cells that the conditions which fit put on different sides, the most disputed first."""
        sampler, random = self._sampler, np.random.default_rng(len(self._runs))
        tried = sampler.encode(list(self._state.rows))
        for number in numbers:
            for effect in number.effects:
                rows = number.sample.rows
                higher = sampler.encode([rows[at].cell for at in np.flatnonzero(effect.higher)])
                seeds = np.concatenate([higher[:2], higher[-2:], tried[-2:]])
                codes = np.concatenate(
                    [sampler.around(random, higher, tried), sampler.neighbours(random, seeds, higher)]
                )
                cells = [
                    cell for cell in dict.fromkeys(map(sampler.cell, codes)) if cell not in self._state.rows
                ]
                doubts = _doubts(effect, cells)
                ranked = np.argsort(-doubts, kind="stable")
                yield from (cells[at] for at in ranked if doubts[at] > 1 - self._state.confidence)


def _doubts(effect: Effect, cells: Sequence[Cell]) -> Floats:
    terms, is_up, shares = effect.alike
    holds = effect.table.holds(encode(effect.table.dimensions, cells))
    higher = shares @ (all_hold(holds, terms) == is_up[:, None]) / max(shares.sum(), 1e-300)
    return np.asarray(np.minimum(higher, 1 - higher))


class FailuresFirst:
    """Follows a number until a cell that `is_the_bug` fails, and from then on the failure."""

    def __init__(self, numbers: Strategy, failures: Strategy, is_the_bug: Callable[[Cell], bool]) -> None:
        self._leader, self._failures, self._is_the_bug = numbers, failures, is_the_bug

    def observe(self, observation: Observation) -> None:
        if observation.failures and self._is_the_bug(observation.cell):
            self._leader = self._failures
        for strategy in dict.fromkeys((self._leader, self._failures)):
            strategy.observe(observation)

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        return self._leader.propose(costs, pending)

    def runs_left(self) -> None:
        return None

    def summary(self) -> SearchSummary | None:
        return self._leader.summary()
