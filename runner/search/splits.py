"""Scores the ways to split one line into passing and failing stretches, with the model of the finding.

`fit` lists conditions on values. This lists the gaps between tried values in which the side changes, so it
is exact about where a boundary lies, takes any number of them, and costs the same on a line of any length.
"""

from collections.abc import Sequence
from math import log

import numpy as np

from runner.analysis.inference.information import entropy
from runner.analysis.inference.likelihood import Floats, Likelihood, Priors, outcomes, tallies
from runner.analysis.inference.rates import log_choose
from runner.analysis.inference.rows import EvidenceRow
from runner.analysis.inference.table import Bools, Ints
from runner.analysis.inference.timeline import Timeline

_ONE_MORE_BOUNDARY = 0.1  # the prior, given the boundaries so far
_MOST_GAPS = 32  # those nearest to a change of outcome; bounds the time
_MOST_ROUNDS = 8
_NEGLIGIBLE = 1e-9


class Splits:
    """The posterior for a line of `length` values. `rows` are the tried ones, at ascending `positions`."""

    def __init__(
        self, length: int, positions: Sequence[int], rows: Sequence[EvidenceRow], priors: Priors
    ) -> None:
        self.positions = positions
        self.timeline = Timeline(rows)
        self._length = length
        self._tallies = tallies(rows)
        self._likelihood = likelihood = Likelihood(self._tallies, priors)
        by_count = [
            log((1 - _ONE_MORE_BOUNDARY) / 2)
            + (count - 1) * log(_ONE_MORE_BOUNDARY)
            - log_choose(length - 1, count)
            for count in range(1, len(rows))
        ]
        self._log_priors = log(1 - priors.chance) + np.array([-np.inf, *by_count])
        sides, scores = self._explore()
        rivals = [
            log(priors.chance) + likelihood.of_chance(),
            log(priors.order) + likelihood.of_order(self.timeline),
        ]
        weights = np.exp(np.append(scores, rivals) - max(scores.max(), *rivals))
        weights /= weights.sum()
        best = int(np.argmax(scores.round(9)))
        self.failing: Bools = sides[best]  # the rows on a failing side of the likeliest split
        self.probability = float(weights[best])
        self.chance = float(weights[-2:].sum())  # that the axis does not matter
        self.order = float(weights[-1])  # the part of `chance` in which the order of the runs decides
        kept = weights[:-2] > _NEGLIGIBLE
        self._sides, self._weights = sides[kept], weights[:-2][kept]

    @property
    def boundaries(self) -> list[int]:
        """Each row after which the likeliest split changes sides."""
        return np.flatnonzero(np.diff(self.failing)).tolist()

    def confidence(self, row: int) -> float:
        """The probability that this row and the next lie on the sides that the likeliest split gives them."""
        pair = slice(row, row + 2)
        return float(self._weights @ (self._sides[:, pair] == self.failing[pair]).all(axis=1))

    def stretches(self) -> Ints:
        """For each row, the number of its stretch in the likeliest split."""
        return np.append(0, np.diff(self.failing).cumsum())

    def on_failing_side(self) -> Floats:
        """For each value of the line, the probability that it lies on a failing side."""
        return self._along(self._weights @ self._sides)

    def gains(self) -> Floats:
        """For each value of the line, the bits that one run is expected to tell."""
        inside = self._sides @ self._tallies
        total = self._tallies.sum(axis=0)
        within, beyond = self._likelihood.rates(inside, total - inside)
        failures, passes = outcomes(total)
        rates = np.array([(failures + 1) / (failures + passes + 2), self.timeline.next_failure()])
        rivals = np.array([self.chance - self.order, self.order])

        def expected(inner: Floats, outer: Floats, anywhere: Floats) -> Floats:
            by_row = (self._weights * (inner - outer)) @ self._sides
            return self._along(by_row + self._weights @ outer + rivals @ anywhere)

        noise = expected(entropy(within), entropy(beyond), entropy(rates))
        return entropy(expected(within, beyond, rates)) - noise

    def _along(self, by_row: Floats) -> Floats:
        """A boundary is as likely at one place in its gap as at another."""
        return np.interp(np.arange(self._length), self.positions, by_row)

    def _explore(self) -> tuple[Bools, Floats]:
        """Split × row, with scores: those of one or two boundaries, and those two changes from the best."""
        failed = outcomes(self._tallies)[0] > 0
        has_passed = outcomes(self._tallies)[1] > 0
        rows = np.arange(len(failed))
        changes = np.flatnonzero((failed[:-1] & has_passed[1:]) | (has_passed[:-1] & failed[1:]))
        distances = np.abs(rows[:-1, None] - changes).min(axis=1)
        cuts = np.concatenate(
            [[0], np.sort(np.argsort(distances, kind="stable")[:_MOST_GAPS]) + 1, [len(rows)]]
        )
        low, high = np.triu_indices(len(cuts), 1)
        flips = (rows >= cuts[low, None]) & (rows < cuts[high, None])
        sides = _distinct(np.vstack([flips, ~flips, failed, ~has_passed]))
        scores = self._scores(sides)
        for _ in range(_MOST_ROUNDS):
            highest = scores.max()
            sides = _distinct(np.vstack([sides, flips ^ sides[np.argmax(scores)]]))
            scores = self._scores(sides)
            if scores.max() <= highest + 1e-9:
                break
        return sides, scores

    def _scores(self, sides: Bools) -> Floats:
        changes = np.diff(sides, axis=1)
        inside = sides @ self._tallies
        fit = self._likelihood.of_conditions(inside, self._tallies.sum(axis=0) - inside)
        scores: Floats = (
            self._log_priors[changes.sum(axis=1)] + changes @ np.log(np.diff(self.positions)) + fit
        )
        return scores


def _distinct(sides: Bools) -> Bools:
    packed = np.packbits(sides, axis=1)
    return sides[np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True)[1]]
