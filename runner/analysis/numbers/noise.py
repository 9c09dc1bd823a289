"""The scale on which numbers are compared, and how much one run of a number says."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import log, pi, sqrt

import numpy as np

from runner.analysis.inference.likelihood import Floats

OUTLIERS = 0.04  # the share of runs that are expected to be far off
_SMALLEST_GAP = 1e-13  # closer values differ only by the rounding of a logarithm


@dataclass(frozen=True)
class Scale:
    """The logarithm. With zero or negative numbers it is asinh, which is straight within `knee` of zero."""

    knee: float | None = None

    @classmethod
    def of(cls, groups: Iterable[Sequence[float]]) -> "Scale":
        """For these values, in groups that should be alike."""
        listed = [group for group in groups if len(group)]
        if all(value > 0 for group in listed for value in group):
            return cls()
        # Noise around zero must stay within the straight part.
        spreads = [max(group) - min(group) for group in listed if min(group) <= 0]
        smallest = min((abs(value) for group in listed for value in group if value), default=1.0)
        is_signed = any(value < 0 for group in listed for value in group) and any(
            value >= 0 for group in listed for value in group
        )
        return cls(max(smallest, 10 * float(np.median(spreads)) * is_signed))

    def forward(self, values: Sequence[float]) -> Floats:
        array = np.asarray(values, dtype=np.float64)
        return np.log(array) if self.knee is None else np.arcsinh(array / self.knee)

    def back(self, level: float) -> float:
        return float(np.exp(level) if self.knee is None else self.knee * np.sinh(level))


def smallest_gap(values: Floats) -> float:
    """Between two unequal values; 1 where all are equal."""
    gaps = np.diff(np.sort(values))
    return float(gaps[gaps > _SMALLEST_GAP].min(initial=1.0))


def step_density(size: Floats, small: float | Floats) -> Floats:
    """The prior of a change's size: above `small`, every order of magnitude is equally likely."""
    return 1 / (8 * (np.abs(size) + small))


def noise_levels(values: Floats) -> tuple[Floats, Floats]:
    """Standard deviations to average over, with their log priors. The first is for an exact number."""
    exact = min(smallest_gap(values) / 10, 1e-3)
    levels = np.array([exact, sqrt(exact * 0.005), *np.geomspace(0.005, 0.6, 10)])
    weights = np.array([1.5, 0.5, 1, 1.5, 2, 2, 2, 1.5, 1, 0.5, 0.2, 0.1])
    return levels, np.log(weights / weights.sum())


def normal(distance: Floats, deviation: Floats) -> Floats:
    density: Floats = np.exp(-0.5 * np.minimum((distance / deviation) ** 2, 1e3)) / (deviation * sqrt(2 * pi))
    return density


def log_odds_of_high(low: Sequence[float], high: Sequence[float], candidate: Sequence[float]) -> float:
    """The log odds that the candidate's runs are like those of the high end, and not of the low one.

    A level of its own counts for the nearer end. The noise comes from the values themselves, and any run may
    be an outlier, so one run gives at most about 4. It is 0 where the ends do not differ or a list is empty.
    """
    groups = [[value for value in group if np.isfinite(value)] for group in (low, high, candidate)]
    if not all(groups):
        return 0.0
    lows, highs, runs = map(Scale.of(groups).forward, groups)
    values = np.concatenate([lows, highs, runs])
    deviations, log_priors = noise_levels(values)
    # Noise × run × level. The runs' own values stand for the levels, each weighted by the stretch around it.
    near = normal(values[:, None] - values, deviations[:, None, None])
    log_widths, broad = -np.log(near.sum(axis=1)), 0.25 / max(1.0, float(np.ptp(values)))
    scores = np.log((1 - OUTLIERS) * near + OUTLIERS * (0.5 * near.mean(axis=2, keepdims=True) + broad))
    at_low, at_high, at_own = (
        part.sum(axis=1) for part in np.split(scores, [len(lows), len(lows) + len(highs)], axis=1)
    )
    toward_high = (values - (np.median(lows) + np.median(highs)) / 2) * (np.median(highs) - np.median(lows))

    def summed(at_level: Floats) -> Floats:
        return np.asarray(np.logaddexp.reduce(at_level + log_widths, axis=1))

    def evidence(joined: Floats, apart: Floats, nearness: Floats) -> float:
        own = summed(joined) + summed(np.where(nearness >= 0, at_own, -np.inf)) + log(broad)
        either = np.logaddexp(summed(joined + at_own), own)
        return float(np.logaddexp.reduce(log_priors + either + summed(apart)))

    most = len(runs) * -log(OUTLIERS / 2)
    odds = evidence(at_high, at_low, toward_high) - evidence(at_low, at_high, -toward_high)
    return float(np.clip(odds, -most, most))
