"""The ways in which a bad cell can differ from a good one: it fails, a number moved, the output differs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from math import inf
from typing import Protocol

import numpy as np

from runner.analysis.contents import agree, content_of
from runner.analysis.errors import read_alike
from runner.analysis.inference.likelihood import BISECTING, STEADY, Likelihood
from runner.analysis.numbers.readings import watched
from runner.model import FAILURE, OUTPUT, Compare, Content, Matrix, Observation
from runner.search.moved_number import MovedNumber

Runs = Sequence[Observation]

_IMPOSSIBLE = -50.0
_RUNS_TO_SEE_A_FAILURE = 20  # one that fires a third of the time hides from them once in 3,000
_RUNS_TO_SEE_A_RESULT = 2  # one could be nondeterministic
_RUNS_IF_BOTH_FAIL, _RUNS_IF_FLAKY = 3, 30


class Symptom(Protocol):
    name: str

    def counts(self, seen: Observation) -> bool:
        """Whether the run is evidence on this symptom."""

    def score(self, bad: Runs, good: Runs) -> float:
        """The log odds that these runs come from a bad side and a good one, rather than from one source."""

    def most_odds(self, runs: Runs) -> float:
        """A limit on the log odds that a cell with these runs is on either side."""

    def is_between(self, runs: Runs, bad: Runs, good: Runs) -> bool:
        """Whether a cell's runs show only a part of the difference between the two ends."""

    def runs_at_ends(self, bad: Runs, good: Runs) -> tuple[int, int]:
        """How often to run each end before saying that they do not differ."""


def symptoms_of(
    matrix: Matrix, steady: bool, bad: Runs, good: Runs, number: str | None = None
) -> list[Symptom]:
    """Those that the matrix asks to watch, or that one number, given the runs of the two ends."""
    if number:
        return [MovedNumber(number, bad, good)]
    numbers = (MovedNumber(name, bad, good) for name in watched(matrix))
    outputs = (
        [OtherOutput(matrix.compare or Compare(), bad, good, steady=steady)]
        if any(map(content_of, good))
        else []
    )
    return [Failure(bad, pools=matrix.expect is not None, steady=steady), *outputs, *numbers]


class Failure:
    """An error of the bad end. A run that ends in another may never have reached it, and is no evidence."""

    name = FAILURE

    def __init__(self, bad: Runs, *, pools: bool, steady: bool) -> None:
        self._examples = list({seen.signature: seen for seen in bad if seen.failures}.values())
        self._pools, self._steady = pools, steady

    def counts(self, seen: Observation) -> bool:
        if not seen.failures or self._pools:
            return bool(seen.runs)
        return any(seen.signature == one.signature or read_alike(seen, one) for one in self._examples)

    def score(self, bad: Runs, good: Runs) -> float:
        return _split_score(self._tally(bad), self._tally(good), self._steady)

    def most_odds(self, runs: Runs) -> float:
        return inf

    def is_between(self, runs: Runs, bad: Runs, good: Runs) -> bool:
        return False

    def runs_at_ends(self, bad: Runs, good: Runs) -> tuple[int, int]:
        if self._steady:
            return 1, 1
        if not self._tally(bad)[0]:
            return _RUNS_TO_SEE_A_FAILURE, 1
        return (_RUNS_IF_FLAKY,) * 2 if self._tally([*bad, *good])[1] else (_RUNS_IF_BOTH_FAIL,) * 2

    def _tally(self, runs: Runs) -> tuple[int, int]:
        failures = sum(seen.failures for seen in runs)
        return failures, len(runs) - failures


class OtherOutput:
    """The result of the bad end. A third result is like neither end."""

    name = OUTPUT

    def __init__(self, compare: Compare, bad: Runs, good: Runs, *, steady: bool) -> None:
        self._compare, self._steady = compare, steady
        self._bad, self._good = (list(filter(None, map(content_of, runs))) for runs in (bad, good))

    def counts(self, seen: Observation) -> bool:
        return content_of(seen) is not None

    def score(self, bad: Runs, good: Runs) -> float:
        ends = (self._bad, self._good)
        if not all(agree(end[0], other, self._compare) for end in ends for other in end):
            return _IMPOSSIBLE  # nondeterministic
        if not self._steady and min(map(len, ends)) < _RUNS_TO_SEE_A_RESULT:
            return 0.0
        return _split_score(self._tally(bad), self._tally(good), self._steady)

    def most_odds(self, runs: Runs) -> float:
        return inf

    def is_between(self, runs: Runs, bad: Runs, good: Runs) -> bool:
        return not all(self._is_like(self._bad, seen) or self._is_like(self._good, seen) for seen in runs)

    def runs_at_ends(self, bad: Runs, good: Runs) -> tuple[int, int]:
        if self._steady:
            return 1, 1
        is_open = self.score(bad, good) > _IMPOSSIBLE
        return (_RUNS_IF_FLAKY if is_open and self._tally(bad)[0] else _RUNS_TO_SEE_A_RESULT,) * 2

    def _is_like(self, end: Sequence[Content], seen: Observation) -> bool:
        return bool(end and seen.content and agree(end[0], seen.content, self._compare))

    def _tally(self, runs: Runs) -> tuple[int, int]:
        same = sum(self._is_like(self._good, seen) for seen in runs)
        return len(runs) - same, same


@cache
def _split_score(bad: tuple[int, int], good: tuple[int, int], steady: bool) -> float:
    """From each side's counts of failures and passes, by the model of the findings."""
    rows = np.array([(*counts, counts[0] > 0, not counts[0]) for counts in (bad, good)], dtype=float)
    likelihood = Likelihood(rows, replace(STEADY, per_cell=0) if steady else BISECTING)
    return max(float(likelihood.of_conditions(rows[:1], rows[1:])[0]) - likelihood.of_chance(), _IMPOSSIBLE)
