"""A busy machine: a large share of the runs is slowed, by anything up to a limit, and often by just that.

Such noise goes one way, so the best runs of a cell say far more than their mean does.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from runner.analysis.inference.likelihood import Floats
from runner.analysis.inference.table import Bools, Ints
from runner.analysis.numbers.noise import normal

BUSY = 0.2  # the prior that a machine is

_STEP, _REACH = 0.01, 250  # of the tables, in steps on each side of a cell's level
_SPAN = 110  # how far from its best run a cell's level is looked for, in steps
_DIRECTIONS = {1: 0.9, -1: 0.1}  # load raises a time, and lowers a throughput
_FAR_OFF = 0.004  # the density of runs that not even load explains; eight times that upward


@dataclass(frozen=True)
class Loads:
    """Ways to be busy."""

    noises: Floats
    log_priors: Floats
    directions: Ints
    table: Floats  # way × distance: the log density

    def log_densities(self, distances: Floats, ways: Bools | slice = slice(None)) -> Floats:
        """Way × the shape of `distances`, each of a run from its cell's level."""
        return self.table[ways][:, np.clip((distances / _STEP).round(), -_REACH, _REACH).astype(int) + _REACH]


@cache
def loads(*, is_fine: bool) -> Loads:
    noises, shares = ((0.012, 0.025, 0.05), (0.2, 0.45, 0.7)) if is_fine else ((0.02, 0.045), (0.25, 0.55))
    limits = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.9) if is_fine else (0.25, 0.42, 0.62, 0.9)
    ways = np.array(list(product(noises, shares, limits, (0.35, 0.9) if is_fine else (0.6,), _DIRECTIONS)))
    noise, share, limit, at_limit, direction = ways.T[:, :, None]
    worse = direction * np.arange(-_REACH, _REACH + 1) * _STEP
    below_limit = (np.tanh(worse / noise) - np.tanh((worse - limit) / 0.06)).clip(0) / (2 * limit)
    slowed = at_limit * normal(worse - limit, np.hypot(noise, 0.04)) + (1 - at_limit) * below_limit
    table = np.log(
        (1 - share) * normal(worse, noise) + share * slowed + _FAR_OFF * (1 + 7 * (direction * worse > 0))
    )
    priors = np.array([_DIRECTIONS[int(one)] for one in ways[:, -1]])
    return Loads(ways[:, 0], np.log(priors / priors.sum()), ways[:, -1].astype(np.intp), table)


@dataclass(frozen=True)
class Undisturbed:
    """The rows' levels on a quiet machine."""

    log_evidence: float  # with a flat prior on each level
    means: Floats
    variances: Floats
    direction: int
    tails: Floats  # row × step: the probability that even its best run was off by that much or more

    def all_disturbed(self, size: float) -> Floats:
        """By row, the probability that load alone has moved all its runs by most of `size`."""
        return self.tails[:, min(round(0.7 * size / _STEP), _SPAN)]


def undisturbed(levels: Floats, row_of: Ints) -> Undisturbed:
    """From the levels of runs, which are in the order of their rows."""
    ways, starts = loads(is_fine=True), np.flatnonzero(np.diff(row_of, prepend=-1))
    found = []
    for direction, best in ((1, np.minimum), (-1, np.maximum)):
        own = ways.directions == direction
        tried = best.reduceat(levels, starts)[:, None] + direction * np.arange(-_SPAN, _SPAN) * _STEP
        # Way × row × level.
        fits = np.exp(
            np.add.reduceat(ways.log_densities(levels[:, None] - tried[row_of], own), starts, axis=1)
        )
        totals = fits.sum(axis=2) + 1e-300
        scores = ways.log_priors[own] + np.log(totals * _STEP).sum(axis=1)
        evidence = float(np.logaddexp.reduce(scores))
        shares = np.tensordot(np.exp(scores - evidence), fits / totals[:, :, None], 1)
        means = (shares * tried).sum(axis=1)
        variances = (shares * (tried - means[:, None]) ** 2).sum(axis=1) + _STEP**2
        found.append(Undisturbed(evidence, means, variances, direction, shares.cumsum(axis=1)[:, _SPAN::-1]))
    return max(found, key=lambda one: one.log_evidence)
