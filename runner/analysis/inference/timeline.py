"""The order in which runs were made, as a rival to every axis: a warm-up, an outage, or bursts."""

from collections.abc import Sequence
from math import lgamma, log

import numpy as np
from numpy.typing import NDArray

from runner.analysis.inference.rows import EvidenceRow

# Where order decides, a run ends unlike the one before it with a probability drawn from Beta(1, _STAYS).
_STAYS = 3
# Fail, pass, fail, pass. One stretch of failures, wherever it lies, gives at most two changes.
_CHANGES_TO_RULE_OUT = 3


class Timeline:
    """The runs that have a start time, oldest first."""

    def __init__(self, rows: Sequence[EvidenceRow]) -> None:
        timed = sorted(
            (seen.started, index, bool(seen.failures))
            for index, row in enumerate(rows)
            for seen in row.observations
            if seen.started
        )
        self._rows = np.array([index for _, index, _ in timed], dtype=np.intp)
        self._is_whole = len(timed) == sum(len(row.observations) for row in rows)
        self.failed = np.array([failed for _, _, failed in timed], dtype=bool)
        # By how a run ended and how the next one did.
        self._steps = np.bincount(2 * self.failed[:-1] + self.failed[1:], minlength=4).reshape(2, 2)

    def log_likelihood(self) -> float:
        """Of the outcomes, if each depends on the one before it and on no axis."""
        stays, changes = self._steps.diagonal().tolist(), np.fliplr(self._steps).diagonal().tolist()
        return log(0.5) + sum(
            log(_STAYS)
            + lgamma(changed + 1)
            + lgamma(stayed + _STAYS)
            - lgamma(changed + stayed + _STAYS + 1)
            for stayed, changed in zip(stays, changes, strict=True)
        )

    def next_failure(self) -> float:
        """The probability that the next run fails, on that assumption."""
        last = int(self.failed[-1:].any())
        change = float((self._steps[last, 1 - last] + 1) / (self._steps[last].sum() + _STAYS + 1))
        return 1 - change if last else change

    def alternates(self, failing: NDArray[np.bool_], passing: NDArray[np.bool_]) -> bool:
        """Whether failures of these rows and passes of those took turns, so that no stretch of time fits."""
        outcomes = self.failed[np.where(self.failed, failing[self._rows], passing[self._rows])]
        return not self._is_whole or int(np.diff(outcomes).sum()) >= _CHANGES_TO_RULE_OUT

    def stretches(self) -> list[tuple[int, int]]:
        """The first and last run of each stretch of failures, counted from 1."""
        edges = np.flatnonzero(np.diff(self.failed, prepend=False, append=False))
        return list(zip((edges[::2] + 1).tolist(), edges[1::2].tolist(), strict=True))
