"""Where a number steps up or down along a line of values: a hidden Markov model of its level.

It knows positions only, so the line may hold versions, days or commits. Any number of steps may lie on it.
"""

from collections.abc import Sequence

import numpy as np

from runner.analysis.inference.likelihood import Floats
from runner.analysis.numbers.load import BUSY, loads
from runner.analysis.numbers.noise import OUTLIERS, noise_levels, normal, step_density

_EXPECTED_STEPS = 1.0  # on the whole line
_OFFSETS = {0.0: 0.7, 0.013: 0.3, 0.04: 2e-3}  # the spread of the values' own levels → its prior
_MOST_LEVELS = 40
_MINOR = 3  # a step counts if it is no more than so many times smaller than the largest
_TINY = 1e-300


class Steps:
    """The posterior for a line of `length` values. `groups` are the levels of the runs at `positions`.

    Gap `n` lies between `positions[n]` and the next.
    """

    def __init__(self, length: int, positions: Sequence[int], groups: Sequence[Floats], least: float) -> None:
        self.positions, self._length = positions, length
        values = np.concatenate(groups)
        levels = _levels(values)
        hazards = -np.expm1(-_EXPECTED_STEPS * np.diff(positions) / (length - 1))
        self._sizes = levels - levels[:, None]  # from × to
        # Case × position × level, where a case is a noise with a spread of offsets, or a way to be busy.
        seen, widths, spreads, log_priors = _cases(groups, levels)
        jumps = step_density(self._sizes, 2 * spreads[:, None, None]) * widths[:, None]
        forward, backward, totals = np.empty_like(seen), np.ones_like(seen), np.empty(seen.shape[:2])
        reached = widths
        for at, hazard in enumerate([*hazards, 0]):
            totals[:, at] = (reached * seen[:, at]).sum(axis=1) + _TINY
            forward[:, at] = reached * seen[:, at] / totals[:, at, None]
            reached = (1 - hazard) * forward[:, at] + hazard * (forward[:, at, None] @ jumps)[:, 0]
        onward = np.empty_like(seen)
        for at in range(len(hazards), 0, -1):
            onward[:, at], hazard = seen[:, at] * backward[:, at] / totals[:, at, None], hazards[at - 1]
            backward[:, at - 1] = (1 - hazard) * onward[:, at] + hazard * (jumps @ onward[:, at, :, None])[
                ..., 0
            ]
        scores = log_priors + np.log(totals).sum(axis=1)
        weights = np.exp(scores - np.logaddexp.reduce(scores))
        self.noise = float(weights @ spreads)
        self._joint = (
            hazards[:, None, None]
            * sum(  # gap × from × to
                weights[case] * forward[case, :-1, :, None] * jumps[case] * onward[case, 1:, None]
                for case in np.flatnonzero(weights > 1e-5)
            )
        )
        largest = max(_size_reached(sign * self._sizes, self._joint.sum(axis=0)) for sign in (1, -1))
        self.largest = max(largest, _TINY)
        self._marginals = np.tensordot(weights, forward * backward, 1)  # position × level
        self.levels: Floats = levels[(self._marginals.cumsum(axis=1) >= 0.5).argmax(axis=1)]  # by position
        self.has_step = largest > max(least, 0)
        self._counts = np.abs(self._sizes) > max(least, largest / _MINOR, 0)
        self.rises, self.falls = (self._weights(sign).sum(axis=(1, 2)) for sign in (1, -1))  # by gap

    def confidence(self, gap: int) -> float:
        return min(1.0, float(max(self.rises[gap], self.falls[gap])))

    def size(self, gap: int) -> tuple[float, float, float]:
        """The step in this gap, if there is one, and the ends of its 95% interval. Negative for a fall."""
        weights = self._weights(1 if self.rises[gap] > self.falls[gap] else -1)[gap].ravel()
        sizes = self._sizes.ravel()
        order = np.argsort(sizes)
        low, high = sizes[order[np.searchsorted(weights[order].cumsum() / weights.sum(), [0.025, 0.975])]]
        return float(np.clip(weights @ sizes / weights.sum(), low, high)), float(low), float(high)

    def doubts(self, size: float) -> Floats:
        """For each value of the line, the probability that two guesses at its level lie `size` apart."""
        apart = np.clip(2 * np.abs(self._sizes) / size - 0.5, 0, 1)
        pairs = self._marginals @ apart @ self._marginals.T
        place = np.interp(np.arange(self._length), self.positions, np.arange(len(self.positions)))
        left = np.minimum(place.astype(int), len(self.positions) - 2)
        share, right = place - left, left + 1
        mixed = 2 * share * (1 - share) * pairs[left, right]
        return np.asarray((1 - share) ** 2 * pairs[left, left] + mixed + share**2 * pairs[right, right])

    def _weights(self, sign: int) -> Floats:
        weights: Floats = self._joint * (self._counts & (sign * self._sizes > 0))
        return weights


def _levels(values: Floats) -> Floats:
    """The levels to sum over: the runs' own, and those halfway between them."""
    own = np.unique(values)
    levels = np.union1d(own, (own[1:] + own[:-1]) / 2)
    spacing = float(np.ptp(own)) / 4000
    while len(levels) > _MOST_LEVELS:
        spacing *= 1.5
        levels = levels[np.unique((levels / spacing).round(), return_index=True)[1]]
    return levels


def _cases(groups: Sequence[Floats], levels: Floats) -> tuple[Floats, ...]:
    """By case: the likelihood of each position's runs at each level, the stretch that each level stands for,
    how far a run lies from its stretch's level, and the log prior."""
    values, apart = np.concatenate(groups), levels[:, None] - levels
    (quiet, quiet_priors), busy = noise_levels(values), loads(is_fine=False)
    distances, broad = values[:, None] - levels, 0.5 / max(1.0, float(np.ptp(values)))
    runs = np.log((1 - OUTLIERS) * normal(distances, quiet[:, None, None]) + OUTLIERS * broad)
    runs = np.concatenate([runs, busy.log_densities(distances)])
    sums = np.add.reduceat(runs, np.cumsum([0, *map(len, groups[:-1])]), axis=1)
    own = np.exp(sums - sums.max(axis=(0, 2), keepdims=True))
    fine = 1 / normal(apart, quiet[:, None, None]).sum(axis=1)
    seen, spreads, priors = [own[len(quiet) :]], [busy.noises], [busy.log_priors + np.log(BUSY)]
    for offset, prior in _OFFSETS.items():
        blur = normal(apart, np.array(offset)) * fine[:, :, None] if offset else np.eye(len(levels))[None]
        seen.append(own[: len(quiet)] @ (blur / np.maximum(1, blur.sum(axis=1, keepdims=True))))
        spreads.append(np.hypot(quiet, offset))
        priors.append(quiet_priors + np.log(prior * (1 - BUSY)))
    distinct, places = np.unique(np.concatenate(spreads), return_inverse=True)
    widths = 1 / normal(apart, distinct[:, None, None]).sum(axis=1)
    return np.concatenate(seen), widths[places], distinct[places], np.concatenate(priors)


def _size_reached(sizes: Floats, weights: Floats) -> float:
    """The size that some step more likely than not has."""
    order = np.argsort(-sizes.ravel())
    at = int(np.searchsorted(weights.ravel()[order].cumsum(), 0.5))
    return float(sizes.ravel()[order[at]]) if at < len(order) else 0.0
