"""How much one more run of a cell is expected to tell. Both `next` and the search choose by it."""

import numpy as np

from runner.analysis.inference.likelihood import Floats, outcomes
from runner.analysis.inference.posterior import Posterior
from runner.analysis.inference.table import UNKNOWN, Ints, covered

_SAMPLE = 384


class Forecast:
    """A posterior thinned to a few hundred conditions, with chance as one more."""

    def __init__(self, posterior: Posterior) -> None:
        self._table = posterior.table
        kept, weights = _thinned(posterior.probabilities)
        self._conditions = posterior.conditions[kept]
        self._weights = np.append(weights, posterior.chance)
        self._weights /= self._weights.sum()
        inside, outside = posterior.inside[kept], posterior.outside[kept]
        within, beyond = posterior.likelihood.rates(inside, outside)
        failures, passes = self._table.failures.sum(), self._table.passes.sum()
        anywhere = (failures + 1) / (failures + passes + 2)
        by_order = posterior.order / max(posterior.chance, 1e-300)
        anywhere += by_order * (self._table.timeline.next_failure() - anywhere)
        self._within, self._beyond = np.append(within, anywhere), np.append(beyond, anywhere)
        # A repeat tests only the rivals that blame a run's luck. The others expect what the cell did before.
        is_noisy = (outcomes(inside)[1] > 0) | (outcomes(outside)[0] > 0)
        noisy = self._weights * np.append(is_noisy, True) + 1e-300
        self._repeat_worth = noisy @ posterior.likelihood.per_run_shares(inside, outside) / noisy.sum()

    @property
    def is_steady(self) -> bool:
        """Whether one run is expected to show which side of the condition a cell is on."""
        return bool(self._weights @ entropy(self._within) < 0.5)

    def least_gain(self, confidence: float) -> float:
        """The gain below which runs would hardly bring the answer nearer to that confidence."""
        rate = self._weights @ self._within
        return (1 - confidence) * (0.5 if rate > 0.97 else 0.005)

    def gains(self, cells: Ints, pending: Ints) -> Floats:
        """Bits about the condition, beyond what the pending cells will tell."""
        inside, unplaced = self._membership(cells)
        # Conditions that disagree about a pending cell will be told apart anyway.
        groups = np.zeros(len(self._weights), dtype=np.intp)
        if len(pending):
            will_fail = self._membership(pending)[0] > 0
            groups = np.unique(will_fail, axis=0, return_inverse=True)[1].ravel()
        weights = (groups == np.arange(groups.max() + 1)[:, None]) * self._weights
        mass = np.maximum(weights.sum(axis=1), 1e-300)
        rise = self._within - self._beyond
        chances = ((weights * rise) @ inside + (weights @ self._beyond)[:, None]) / mass[:, None]
        noise_within, noise_beyond = entropy(self._within), entropy(self._beyond)
        noise = (self._weights * (noise_within - noise_beyond)) @ inside + self._weights @ noise_beyond
        if unplaced is not None:
            extra = entropy(self._beyond + rise / 2) - (noise_within + noise_beyond) / 2
            noise += (self._weights * extra) @ unplaced
        tried = {row.tobytes() for row in self._table.codes}
        worth = np.where([cell.tobytes() in tried for cell in cells], self._repeat_worth, 1.0)
        gains: Floats = (mass @ entropy(chances) - noise) * worth
        return gains

    def _membership(self, cells: Ints) -> tuple[Floats, Floats | None]:
        """Condition × cell: 1 inside, 0 outside, a half where an unknown value decides; and where that is."""
        inside = np.zeros((len(self._weights), len(cells)))
        inside[:-1] = covered(self._table.holds(cells), self._conditions)
        if not (cells == UNKNOWN).any():
            return inside, None
        unplaced = np.zeros_like(inside)
        unplaced[:-1] = covered(self._table.holds(cells, if_unknown=True), self._conditions) - inside[:-1]
        return inside + unplaced / 2, unplaced


def _thinned(probabilities: Floats) -> tuple[Ints, Floats]:
    """The leading conditions as they are, and a systematic sample of the rest."""
    head = _SAMPLE // 2
    if len(probabilities) <= _SAMPLE:
        return np.arange(len(probabilities)), probabilities
    tail = probabilities[head:].cumsum()
    picks = np.searchsorted(tail, (np.arange(head) + 0.5) / head * tail[-1])
    drawn, times = np.unique(picks, return_counts=True)
    kept = np.concatenate([np.arange(head), head + drawn])
    return kept, np.concatenate([probabilities[:head], times * tail[-1] / head])


def entropy(chances: Floats) -> Floats:
    safe = np.clip(chances, 1e-12, 1 - 1e-12)
    bits: Floats = -safe * np.log2(safe) - (1 - safe) * np.log2(1 - safe)
    return bits
