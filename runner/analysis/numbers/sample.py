"""One number's runs as the model reads them: a mean for each cell and machine, less outliers and drift."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from math import log, pi
from statistics import median

import numpy as np

from runner.analysis.inference.likelihood import Floats
from runner.analysis.inference.table import Bools, Ints
from runner.analysis.numbers.load import BUSY, Undisturbed, undisturbed
from runner.analysis.numbers.noise import OUTLIERS, Scale, normal, smallest_gap
from runner.analysis.numbers.readings import reading, readings
from runner.model import Cell, Observation

_FAR = 3.5  # standard deviations from the cell's level
_USUAL_NOISE = 0.035
# How far the machine's speed may wander over all the runs, with priors. It is a random walk, in a few waves.
_DRIFTS, _DRIFT_PRIORS = np.array([0.0, 0.01, 0.04, 0.15]), np.array([0.55, 0.2, 0.17, 0.08])
_MOST_WAVES = 16
_ROUGH, _MOST_IF_BUSY = 0.06, 500  # the noise from which load is suspected, and the runs up to which


@dataclass(frozen=True)
class Row:
    cell: Cell
    values: Cell  # with the real GPU where the cell asked for any
    machine: str
    source: str | None
    runs: list[Observation]


def machine_of(seen: Observation) -> str:
    parts = (seen.host, seen.resolved.get("node"), seen.resolved.get("gpu"))
    return " ".join(filter(None, parts)) if seen.host else ""


class Sample:
    """Arrays are by run, unless their name or comment says by row. Levels are on `scale`."""

    def __init__(self, name: str, observations: Iterable[Observation]) -> None:
        self.name = name
        self.rows = _rows(name, observations)
        groups = [readings(row.runs, name) for row in self.rows]
        self.scale = Scale.of(groups)
        self.levels = self.scale.forward([value for group in groups for value in group])
        self.row_of: Ints = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        started = [seen.started or "" for row in self.rows for seen in row.runs]
        self.turns: Ints | None = np.argsort(np.argsort(started)) if all(started) else None
        steps = self._steps(self.levels)
        self.is_exact = len(steps) > 1 and not steps.any() and name != "time"
        self.noises, self._log_priors = self._noise_grid(steps)
        self._broad = 0.5 / max(1.0, float(np.ptp(self.levels)))  # the density of outliers
        waves = self._waves()
        self.drift = np.zeros(len(self.levels))
        for _ in range(3):  # outliers hide a drift, and a drift hides outliers
            self.kept = self._without_outliers(self.levels - self.drift)
            self.counts = np.bincount(self.row_of[self.kept], minlength=len(groups))
            self._fit_drift(waves)
        self.means = self._by_row((self.levels - self.drift)[:, None])[:, 0]
        self.runs = np.bincount(self.row_of, minlength=len(groups))  # by row
        self.support = np.maximum(1, 2 * self.counts - self.runs)  # by row: the runs that agree, less others
        self.has_repeats = bool(len(steps))
        self.variances: Floats = self.noises[:, None] ** 2 / self.counts  # noise × row, of the means
        self.load: Undisturbed | None = None  # where the machine was busy
        low_outliers = int((self.levels - self.drift < self.means[self.row_of])[~self.kept].sum())
        is_rough = self.noise > _ROUGH or self.kept.mean() < 0.8 or low_outliers > len(self.levels) / 30
        if is_rough and self.has_repeats and self.scale.knee is None and len(self.levels) <= _MOST_IF_BUSY:
            self._allow_for_load()

    def _allow_for_load(self) -> None:
        """Takes the levels of a busy machine instead, if that explains the runs better."""
        found, outliers = undisturbed(self.levels, self.row_of), int((~self.kept).sum())
        quiet = self._log_evidence + outliers * log(OUTLIERS * self._broad) - OUTLIERS * self.kept.sum()
        if found.log_evidence + np.log(BUSY / (1 - BUSY)) > quiet:
            self.load, self.means, self.variances = found, found.means, found.variances[None]
            self.noises, self.log_weights = np.array([self.noise]), np.zeros(1)
            self.kept, self.counts, self.support = np.ones_like(self.kept), self.runs, self.runs
            self.drift, self.unknown_drift = 0 * self.drift, np.zeros((len(self.rows), 1))

    def may_be_load(self, higher: Bools, size: float) -> Floats:
        """By row, the probability that only load put it on its side of a shift; 1 on the better side."""
        if not self.load:
            return np.zeros(len(self.rows))
        return np.where(higher == (self.load.direction > 0), self.load.all_disturbed(size), 1)

    def typical(self, rows: Iterable[int]) -> float:
        """The number in these rows: their median, or on a busy machine that of their best runs."""
        groups = {at: readings(self.rows[at].runs, self.name) for at in rows}
        if not self.load:
            return median(value for group in groups.values() for value in group)
        return median(
            min(group, key=lambda value: abs(log(value) - self.means[at])) for at, group in groups.items()
        )

    @property
    def noise(self) -> float:
        """The standard deviation of one run."""
        return 0.0 if self.is_exact else float(self.noises[np.argmax(self.log_weights)])

    def takes_turns(self, rows: Bools) -> bool:
        """Whether these rows' runs alternate with the others', so that time does not part the two."""
        if self.turns is None or self.is_exact:
            return True
        order = np.argsort(self.turns)
        return bool(np.diff(rows[self.row_of[order[self.kept[order]]]]).sum() >= 3)

    def _steps(self, levels: Floats) -> Floats:
        """The differences between each row's successive runs."""
        steps: Floats = np.diff(levels)[np.diff(self.row_of) == 0]
        return steps

    def _noise_grid(self, steps: Floats) -> tuple[Floats, Floats]:
        if self.is_exact:
            return np.array([min(smallest_gap(self.levels) / 20, 1e-6)]), np.zeros(1)
        sizes = np.abs(steps[steps != 0])
        least = min(0.003, max(float(np.median(sizes)) / 4, 1e-13)) if len(sizes) else 0.003
        if len(sizes) < len(steps):  # ties come of rounding, which is noise too
            least = max(min(smallest_gap(self.levels) / 2, 0.1 if len(sizes) else 0.03), 1e-13)
        grid = least * 1.35 ** np.arange(np.log(3 / least) / np.log(1.35))
        return grid, -1.5 * np.log1p(np.log(grid / _USUAL_NOISE) ** 2 / 3)

    def _waves(self) -> Floats:
        """Run × wave, each as high as a random walk makes it."""
        if self.turns is None or self.is_exact:
            return np.zeros((len(self.levels), 1))
        numbers = np.arange(1, 1 + min(_MOST_WAVES, 1 + len(self.turns) // 4))
        waves: Floats = np.cos(np.pi * numbers * (self.turns[:, None] + 0.5) / len(self.turns)) / numbers
        return waves

    def _without_outliers(self, levels: Floats) -> Bools:
        kept, steps = np.ones(len(levels), dtype=bool), self._steps(levels)
        if not steps.any():
            return kept
        broad = self._broad
        fits = (1 - 2 * OUTLIERS) * normal(steps, self.noises[:, None] * 2**0.5) + 2 * OUTLIERS * broad
        noise = self.noises[np.argmax(np.log(fits).sum(axis=1) + self._log_priors), None]
        # Few runs may be close by luck.
        noise = noise * (1 + 2 / len(steps))
        for start, end in pairwise(np.searchsorted(self.row_of, np.arange(len(self.rows) + 1)).tolist()):
            own = levels[start:end]
            if own.max() - own.min() <= _FAR * noise[0]:
                continue
            # Where a row's runs disagree, the level that other rows have too is the likelier.
            others = np.delete(levels, slice(start, end))
            usual = normal(own[:, None] - others, 2 * noise).sum(axis=1) / max(len(others), 1) + broad / 2
            agreeing = np.log(normal(own[:, None] - own, 1.4 * noise) + OUTLIERS * broad).sum(axis=1)
            centre = own[np.argmax(agreeing + np.log(usual))]
            centre = np.median(own[np.abs(own - centre) <= _FAR * 1.2 * noise])
            kept[start:end] = np.abs(own - centre) <= _FAR * noise
        return kept

    def _by_row(self, columns: Floats) -> Floats:
        sums = np.zeros((len(self.rows), columns.shape[1]))
        np.add.at(sums, self.row_of[self.kept], columns[self.kept])
        means: Floats = sums / self.counts[:, None]
        return means

    def _fit_drift(self, waves: Floats) -> None:
        """From the differences within rows alone, which no axis can have made. The noise comes with it."""
        both = np.column_stack([waves, self.levels])
        by_row = self._by_row(both)
        within = (both - by_row[self.row_of])[self.kept]
        strengths, directions = np.linalg.eigh(within[:, :-1].T @ within[:, :-1])
        strengths, pulls = strengths.clip(0), directions.T @ within[:, :-1].T @ within[:, -1]
        # Noise × drift × direction.
        variance, prior = self.noises[:, None, None] ** 2, _DRIFTS[:, None] ** 2
        gain = prior / (variance + prior * strengths)
        left = (within[:, -1] @ within[:, -1] - (gain * pulls**2).sum(axis=2)).clip(0) * (not self.is_exact)
        scores = (
            (self._log_priors - (len(within) - len(self.rows)) * np.log(self.noises))[:, None]
            + np.log(_DRIFT_PRIORS)
            - 0.5 * (left / variance[:, :, 0] + np.log1p(prior * strengths / variance).sum(axis=2))
        )
        total = np.logaddexp.reduce(scores, axis=None)
        scores -= total
        constants = (len(within) - len(self.rows)) * log(2 * pi) + np.log(self.counts).sum()
        self._log_evidence = float(total - np.logaddexp.reduce(self._log_priors) - constants / 2)
        self.log_weights = np.logaddexp.reduce(scores, axis=1)  # of `noises`
        weights, heights = np.exp(scores)[:, :, None], gain * pulls
        mean = (weights * heights).sum(axis=(0, 1))
        doubt = np.sqrt((weights * (gain * variance + (heights - mean) ** 2)).sum(axis=(0, 1)))
        self.drift = waves @ directions @ mean
        self.drift -= self.drift.mean()
        # Row × direction: what one standard deviation of the drift that is still unknown would do.
        self.unknown_drift = by_row[:, :-1] @ directions * doubt


def _rows(name: str, observations: Iterable[Observation]) -> list[Row]:
    found = defaultdict(list)
    for seen in observations:
        if reading(seen, name) is not None:
            gpu = seen.resolved.get("gpu") if seen.cell.get("gpu", "").lower() == "any" else None
            values = Cell({**seen.cell, "gpu": gpu}) if gpu else seen.cell
            found[seen.cell, values, machine_of(seen), seen.source if seen.host else None].append(seen)
    rows = [Row(*key, runs) for key, runs in found.items()]
    return sorted(rows, key=lambda row: (row.values.describe(), row.machine))  # however they were stored
