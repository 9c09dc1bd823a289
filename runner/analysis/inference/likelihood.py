"""How probable the outcomes are, given which rows a condition covers. docs/findings.md states the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import lgamma, log, pi

import numpy as np
from numpy.typing import NDArray

from runner.analysis.inference.rows import EvidenceRow
from runner.analysis.inference.timeline import Timeline

Floats = NDArray[np.float64]
# Scores the outcomes in a tally's column of failures and its column of passes.
_Score = Callable[[int, int], Floats]


# The columns of a tally. Reports have their own, since nobody knows how many runs lie behind one.
FAILURES, PASSES, FAILING_CELLS, PASSING_CELLS, FAILED_REPORTS, PASSED_REPORTS = range(6)

# Stray failures outside the condition come at a rate drawn from Beta(1, _STRAY_PASSES).
_STRAY_PASSES = 9
_LOG_FACTORIALS = np.array([lgamma(number + 1) for number in range(4096)])


@dataclass(frozen=True)
class Priors:
    chance: float = 0.14  # that no axis matters
    order: float = 0.05  # that the order of the runs decides, where it is known
    always: float = 0.2  # given that, that every run fails
    flaky: float = 0.08  # that a run which meets the condition may pass
    stray: float = 0.015  # that a run which does not meet it may fail
    per_cell: float = 0.2  # that luck is drawn once per cell, as by an axis nobody listed, not once per run


USUAL = Priors()
# In a grid that one host ran whole, no unlisted axis can have differed between the cells.
CONTROLLED = Priors(per_cell=1e-3)
# One lucky run sends a bisection the wrong way, so it expects more noise of every kind. And what one version
# does every time is a window, however narrow, and never that version's luck.
BISECTING = Priors(order=0.2, flaky=0.5, stray=0.1, per_cell=0)
# The user's word makes noise very unlikely. It cannot make it impossible, or one flake would leave no answer.
STEADY = Priors(chance=0.04, order=1e-5, always=0.999, flaky=1e-4, stray=1e-5)


def tallies(rows: Sequence[EvidenceRow]) -> Floats:
    """Row × column of counts. The likelihood needs only their sums over the rows of a condition."""
    table = np.array(
        [
            (
                row.failures,
                row.runs - row.failures,
                row.failures > 0,
                row.runs > 0 and not row.failures,
                row.failed_reports,
                row.reports - row.failed_reports,
            )
            for row in rows
        ],
        dtype=float,
    ).reshape(-1, 6)
    return table if table[:, FAILED_REPORTS:].any() else table[:, :FAILED_REPORTS]


def outcomes(tally: Floats) -> tuple[Floats, Floats]:
    """Failures and passes, with a report as one run."""
    if tally.shape[-1] <= FAILED_REPORTS:
        return tally[..., FAILURES], tally[..., PASSES]
    return (
        tally[..., FAILURES] + tally[..., FAILED_REPORTS],
        tally[..., PASSES] + tally[..., PASSED_REPORTS],
    )


class Likelihood:
    """Log probabilities of one table's outcomes, with every rate integrated out."""

    def __init__(self, rows: Floats, priors: Priors) -> None:
        self.priors = priors
        self._rows = rows
        self._has_reports = rows.shape[1] > FAILED_REPORTS
        self._has_repeats = bool((rows[:, FAILURES] + rows[:, PASSES] > 1).any())
        failing = rows[rows[:, FAILURES] > 0]
        # Where luck is per cell, the failing cells share one rate, whichever condition holds.
        self._within_cells = float(
            _one_rate(failing[:, FAILURES].sum(), failing[:, PASSES].sum(), priors.flaky)
        )

    def of_conditions(self, inside: Floats, outside: Floats) -> Floats:
        return self._total(partial(self._split, inside, outside))

    def of_chance(self) -> float:
        return float(self._total(self._unsplit))

    def of_order(self, timeline: Timeline) -> float:
        """If each timed run depends on the one before it, and the others on chance."""
        failures, passes = outcomes(self._rows.sum(axis=0))
        untimed = _log_beta(failures - timeline.failed.sum(), passes - (~timeline.failed).sum())
        return timeline.log_likelihood() + float(untimed) if len(timeline.failed) > 1 else -np.inf

    def per_run_shares(self, inside: Floats, outside: Floats) -> Floats:
        """For each condition and then for chance, the probability that luck is drawn anew in each run."""

        def share(score: _Score) -> Floats:
            by_run = log(1 - self.priors.per_cell) + np.maximum(score(FAILURES, PASSES), -1e9)
            return np.exp(by_run - np.maximum(self._counted(score), by_run))

        return np.append(share(partial(self._split, inside, outside)), share(self._unsplit))

    def of_unplaced_rows(self) -> Floats:
        """For each row, its probability where a missing value hides which side of the condition it is on."""
        failures, passes = outcomes(self._rows)
        share = ((failures > 0).sum() + 1) / (len(failures) + 2)
        if_inside = log(share) + _one_rate(failures, passes, self.priors.flaky)
        return np.logaddexp(if_inside, np.where(failures > 0, -np.inf, log(1 - share)))

    def rates(self, inside: Floats, outside: Floats) -> tuple[Floats, Floats]:
        """The probability that one more run fails, inside and outside each condition."""
        (failed, passed), (strays, clean) = outcomes(inside), outcomes(outside)
        flaky, stray = self.priors.flaky, self.priors.stray
        within = _one_rate(failed + 1, passed, flaky) - _one_rate(failed, passed, flaky)
        beyond = _stray_rate(strays + 1, clean, stray) - _stray_rate(strays, clean, stray)
        return np.exp(within), np.exp(beyond)

    def _total(self, score: _Score) -> Floats:
        if not self._has_reports:
            return self._counted(score)
        return self._counted(score) + score(FAILED_REPORTS, PASSED_REPORTS)

    def _counted(self, score: _Score) -> Floats:
        by_run = score(FAILURES, PASSES)
        if not self._has_repeats or not self.priors.per_cell:
            return by_run
        return self._either(by_run, score(FAILING_CELLS, PASSING_CELLS) + self._within_cells)

    def _split(self, inside: Floats, outside: Floats, failing: int, passing: int) -> Floats:
        failed, passed, strays, clean = (
            side[:, column] for side in (inside, outside) for column in (failing, passing)
        )
        score = _one_rate(failed, passed, self.priors.flaky) + _stray_rate(strays, clean, self.priors.stray)
        # A condition says where failures are more frequent, not where they are rarer.
        return np.where(strays * (failed + passed) > failed * (strays + clean), -np.inf, score)

    def _unsplit(self, failing: int, passing: int) -> Floats:
        sums = self._rows.sum(axis=0)
        return _one_rate(sums[failing], sums[passing], 1 - self.priors.always)

    def _either(self, by_run: Floats, by_cell: Floats) -> Floats:
        return np.logaddexp(log(1 - self.priors.per_cell) + by_run, log(self.priors.per_cell) + by_cell)


def as_part_of_more(inside: Floats, outside: Floats) -> Floats:
    """A score for a condition that need not explain every failure."""
    return _one_rate(*outcomes(inside), USUAL.flaky) + _log_beta(*outcomes(outside))


def _one_rate(failures: Floats, passes: Floats, flaky: float) -> Floats:
    """The rate is 1, or else anything from 0 to 1."""
    steady = np.log(1 - flaky + flaky / (failures + 1))
    return np.where(passes == 0, steady, log(flaky) + _log_beta(failures, passes))


def _stray_rate(failures: Floats, passes: Floats, stray: float) -> Floats:
    """The rate is 0, or else small."""
    none = np.log(1 - stray + stray * _STRAY_PASSES / (passes + _STRAY_PASSES))
    some = log(stray * _STRAY_PASSES) + _log_beta(failures, passes + _STRAY_PASSES - 1)
    return np.where(failures == 0, none, some)


def _log_beta(failures: Floats, passes: Floats) -> Floats:
    return _log_factorial(failures) + _log_factorial(passes) - _log_factorial(failures + passes + 1)


def _log_factorial(numbers: Floats) -> Floats:
    last = len(_LOG_FACTORIALS) - 1
    whole = np.asarray(numbers).astype(np.intp)
    if whole.max(initial=0) <= last:
        return _LOG_FACTORIALS[whole]
    large = np.maximum(numbers, last)
    stirling = large * np.log(large) - large + np.log(2 * pi * large) / 2 + 1 / (12 * large)
    return np.where(numbers > last, stirling, _LOG_FACTORIALS[np.minimum(whole, last)])
