"""A number as the symptom that `shrink` follows."""

from collections import defaultdict
from collections.abc import Sequence
from math import log, pi, sqrt
from statistics import median
from typing import NamedTuple

import numpy as np

from runner.analysis.inference.likelihood import Floats
from runner.analysis.numbers.noise import OUTLIERS, Scale, noise_levels, normal, step_density
from runner.analysis.numbers.readings import reading, readings, smallest_change
from runner.model import Cell, Observation

Runs = Sequence[Observation]

_RUNS_AT_ENDS = 12
_RUNS_FOR_A_LEVEL = 3
_OFFSETS = (0.0, 0.01, 0.02)  # deviations between environments that have the same causes
_NEAR = 0.25  # of the way from one end to the other
_OWN_LEVEL = 1e-3  # the prior of a cell that is like no other, however often it ran


class _Summary(NamedTuple):
    level: float  # the median; beyond an end is like that end
    runs: int
    spread: Floats  # for each level of noise, the log likelihood of the differences between the runs


class MovedNumber:
    """Each cell counts by its median, so that many runs cannot make a cause of one environment's offset."""

    def __init__(self, name: str, bad: Runs, good: Runs) -> None:
        self.name = name
        ends = [readings(runs, name) or [1.0] for runs in (good, bad)]
        self._scale = Scale.of(ends)
        lows, highs = map(self._scale.forward, ends)
        self._good, self._bad = float(np.median(lows)), float(np.median(highs))
        self._step = abs(self._bad - self._good)
        self._broad = 0.25 / max(1.0, self._step)
        deviations, log_priors = noise_levels(np.concatenate([lows, highs]))
        # The further causes that are too small to matter grow with the step.
        offsets = (*_OFFSETS, self._step * _NEAR / 3)
        self._noise, self._offset = (grid.reshape(-1, 1) for grid in np.meshgrid(deviations, offsets))
        self._log_priors = np.tile(log_priors, len(offsets))
        self._known: dict[tuple[Cell, int], _Summary] = {}

    def counts(self, seen: Observation) -> bool:
        return reading(seen, self.name) is not None

    def score(self, bad: Runs, good: Runs) -> float:
        if self._step <= smallest_change(self.name):
            return 0.0
        sides = [self._by_cell(runs) for runs in (bad, good)]
        within = self._log_priors + sum(cell.spread for side in sides for cell in side)
        step = np.log(step_density(np.array(self._step), self._noise[:, 0]))
        apart = self._one_level(sides[0]) + self._one_level(sides[1]) + step
        together = self._one_level(sides[0] + sides[1])
        return float(np.logaddexp.reduce(within + apart) - np.logaddexp.reduce(within + together))

    def most_odds(self, runs: Runs) -> float:
        """An outlier can land at the other end, so runs count only as far as they outvote the rest."""
        votes = np.sign(self._values(runs) - (self._good + self._bad) / 2).sum()
        return abs(float(votes)) * -log(OUTLIERS)

    def is_between(self, runs: Runs, bad: Runs, good: Runs) -> bool:
        if len(runs) < _RUNS_FOR_A_LEVEL:
            return False
        level = self._by_cell(runs)[0].level
        if min(abs(level - self._good), abs(level - self._bad)) <= _NEAR * self._step:
            return False
        own, *ends = (self._values(some) for some in (runs, bad, good))
        noise = 1.5 * median(gap for one in (own, *ends) for gap in np.abs(np.diff(one)))
        return all(abs(level - median(end)) > 3 * noise * sqrt(1 / len(own) + 1 / len(end)) for end in ends)

    def runs_at_ends(self, bad: Runs, good: Runs) -> tuple[int, int]:
        is_exact = len(set(readings([*bad, *good], self.name))) == 1
        return (_RUNS_FOR_A_LEVEL if is_exact else _RUNS_AT_ENDS,) * 2

    def _values(self, runs: Runs) -> Floats:
        values = readings(runs, self.name)
        # A logarithm that suits both ends may still meet a zero in between.
        return self._scale.forward(values if self._scale.knee else [max(one, 1e-300) for one in values])

    def _by_cell(self, runs: Runs) -> list[_Summary]:
        cells: dict[Cell, list[Observation]] = defaultdict(list)
        for seen in runs:
            cells[seen.cell].append(seen)
        for cell, some in cells.items():
            if (cell, len(some)) not in self._known:
                self._known[cell, len(some)] = self._summary(self._values(some))
        return [self._known[cell, len(some)] for cell, some in cells.items()]

    def _summary(self, values: Floats) -> _Summary:
        low, high = sorted((self._good, self._bad))
        near = normal(np.diff(values), self._noise * sqrt(2))
        spread = np.log((1 - 2 * OUTLIERS) * near + 2 * OUTLIERS * self._broad).sum(axis=1)
        return _Summary(min(max(median(values), low), high), len(values), spread)

    def _one_level(self, cells: Sequence[_Summary]) -> Floats:
        """The log likelihood that the cells share a level, by Laplace's approximation at the best one."""
        levels, runs = np.array([one.level for one in cells]), np.array([one.runs for one in cells])
        variances = self._offset**2 + self._noise**2 * np.where(runs > 2, pi / 2, 1) / runs
        stray = np.maximum(OUTLIERS ** ((runs + 1) // 2), _OWN_LEVEL)
        centres = np.array([self._good, self._bad, levels.mean(), median(levels)])[:, None, None]
        fits = np.log((1 - stray) * normal(levels - centres, np.sqrt(variances)) + stray * self._broad)
        width = 0.5 * (log(2 * pi) - np.log((1 / variances).sum(axis=1)))
        return np.asarray(fits.sum(axis=2).max(axis=0) + width)
