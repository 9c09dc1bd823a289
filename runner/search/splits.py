"""Scores the ways to split one line into passing and failing stretches, with the model of the finding.

`fit` lists conditions on values. This lists the gaps between tried values in which the side changes, so it
is exact about where a boundary lies, takes any number of them, and costs the same on a line of any length.
"""

from collections.abc import Sequence
from functools import cache
from math import log

import numpy as np

from runner.analysis.inference.information import entropy
from runner.analysis.inference.likelihood import Floats, Likelihood, Priors, outcomes, tallies
from runner.analysis.inference.rates import log_choose
from runner.analysis.inference.rows import EvidenceRow
from runner.analysis.inference.table import Bools, Ints
from runner.analysis.inference.timeline import Timeline

_ONE_MORE_BOUNDARY = 0.1  # the prior, given the boundaries so far
_MOST_GAPS = 16  # for the ends of a window: those nearest to a change of outcome. Bounds the time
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
        failed, passed = (counts > 0 for counts in outcomes(self._tallies))
        rows = np.arange(len(failed))
        changes = np.flatnonzero((failed[:-1] & passed[1:]) | (passed[:-1] & failed[1:]))
        nearest = np.argsort(np.abs(rows[:-1, None] - changes).min(axis=1), kind="stable")[:_MOST_GAPS]
        thresholds = rows > rows[:-1, None]
        near = thresholds[nearest]
        first, second = _pairs(len(near))
        flips = np.vstack([thresholds, ~thresholds, near[first] ^ near[second]])
        sides = np.vstack([flips, ~flips[2 * len(thresholds) :]])
        scores = self._scores(sides)
        best, more = int(np.argmax(scores)), np.vstack([failed, ~passed])
        known: set[bytes] = set()
        for _ in range(_MOST_ROUNDS):
            more = np.vstack([more, flips ^ sides[best]])
            # Splits with fewer boundaries were listed above, and no split may count twice.
            more = more[np.diff(more, axis=1).sum(axis=1) > 2]
            new = {key: at for at, split in enumerate(more) if (key := split.tobytes()) not in known}
            known.update(new)
            more = more[list(new.values())]
            sides, scores = np.vstack([sides, more]), np.append(scores, self._scores(more))
            if scores.max() <= scores[best]:
                break
            best = int(np.argmax(scores))
        return sides, scores

    def _scores(self, sides: Bools) -> Floats:
        changes = np.diff(sides, axis=1)
        inside = sides @ self._tallies
        fit = self._likelihood.of_conditions(inside, self._tallies.sum(axis=0) - inside)
        scores: Floats = (
            self._log_priors[changes.sum(axis=1)] + changes @ np.log(np.diff(self.positions)) + fit
        )
        return scores


@cache
def _pairs(count: int) -> tuple[Ints, ...]:
    return np.triu_indices(count, 1)
