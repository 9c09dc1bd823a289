"""Finds the conditions that change a number: a linear model of the rows' means, one condition at a time.

A row's level is a base, plus the effects whose conditions it meets, plus its machine's, plus an offset of its
own. The noise and the spread of the offsets are averaged over, each pair of them being one `case` below.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log, pi

import numpy as np

from runner.analysis.inference.likelihood import Floats
from runner.analysis.inference.rows import EvidenceRow
from runner.analysis.inference.table import ALWAYS, NEVER, Bools, EvidenceTable, Ints, all_hold
from runner.analysis.inference.terms import Dimension, ValueSet, is_short
from runner.analysis.numbers.noise import OUTLIERS, step_density
from runner.analysis.numbers.sample import Sample
from runner.axes.kinds import is_ordered, kind_of

# The standard deviation of the rows' own offsets → its prior. Equal environments differ by a few per cent,
# through the layout of files and memory. The large ones stand for differences that no condition fits.
_OFFSETS = {0.0: 0.27, 0.0007: 0.05, 0.002: 0.08, 0.005: 0.14, 0.01: 0.21, 0.02: 0.21, 0.03: 0.04}
_LARGE_OFFSETS = {0.045: 8e-3, 0.07: 3e-3, 0.11: 6e-4, 0.18: 1e-4, 0.3: 3e-5, 0.6: 3e-5, 1.5: 3e-5}
_MACHINES, _SOURCES = 0.4, 0.08  # how much hosts differ, and one host between two stored runs
_BY_TERMS = np.log([0.62, 0.31, 0.07])
_FIRST, _FURTHER = 1.0, 0.5  # the prior odds of one more effect
_ANOTHER_OUTLIER = 0.004  # that a further run of a row is as far off as the first, and agrees with it
_MOST_EFFECTS, _MOST_STEPS = 8, 14
_WIDEST_BEAM, _WORK = 24, 4e6  # cases × conditions × rows
_RIVALS = 200


@dataclass(frozen=True)
class Effect:
    higher: Bools  # by row
    size: float
    interval: tuple[float, float]  # at 95%
    exists: float  # the probability that some condition belongs in its place
    probability: float  # that this one does, or one that the rows cannot tell from it
    by_load: float  # that load made it, or moved its edge
    disputed: Bools  # the rows that a likely rival puts on the other side
    # Conditions that pick the same rows: as terms of `table`, whether it is higher inside, and probability.
    table: EvidenceTable
    alike: tuple[Ints, Bools, Floats]


@dataclass(frozen=True)
class _Scores:
    """Candidates to add to a model."""

    table: EvidenceTable
    terms: Ints  # candidate × term; all NEVER for a stray row
    inside: Bools  # candidate × row
    odds: Floats  # case × candidate: the log odds for the model with it, against the whole model without
    sizes: Floats  # case × candidate
    errors: Floats
    log_priors: Floats  # by candidate

    @cached_property
    def totals(self) -> Floats:
        return np.asarray(np.logaddexp.reduce(self.odds, axis=0))

    @property
    def is_stray(self) -> Bools:
        return np.asarray(self.terms[:, -1] == NEVER)

    def joined(self, other: "_Scores") -> "_Scores":
        by_case = (
            np.hstack([getattr(one, key) for one in (self, other)])
            for key in ("odds", "sizes", "errors", "log_priors")
        )
        return _Scores(
            self.table, np.vstack([self.terms, other.terms]), np.vstack([self.inside, other.inside]), *by_case
        )


@dataclass(frozen=True)
class _Part:
    """Rows with a level of their own: by a condition, or one stray row whose runs were all outliers."""

    inside: Bools
    is_stray: bool
    term: tuple[int, ValueSet] | None = None  # with its column, where the condition is a single one


class _Model:
    """The fit of some parts, in each case."""

    def __init__(self, fit: "Fit", parts: Sequence[_Part]) -> None:
        self.parts, self._fit = parts, fit
        roots, rows = fit.roots, len(fit.sample.rows)
        self.free = np.column_stack([np.ones(rows), *(part.inside for part in parts)])
        self._free_basis = np.linalg.qr(self.free)[0]
        # A nuisance's prior is one more row, that measures it as zero.
        priors = np.eye(fit.nuisance.shape[1], fit.nuisance.shape[1] + self.free.shape[1])
        design = roots[:, :, None] * np.hstack([fit.nuisance, self.free])
        basis, self._triangle = np.linalg.qr(np.hstack([design, np.tile(priors, (len(roots), 1, 1))]))
        self._basis = basis[:, :rows]
        target = np.pad(roots * fit.centred, ((0, 0), (0, len(priors))))
        self._along = target[:, None] @ basis
        left = target - (self._along @ basis.swapaxes(1, 2))[:, 0]
        self._left = left[:, :rows]
        diagonal = np.abs(np.diagonal(self._triangle, axis1=1, axis2=2))
        scores = fit.log_weights + np.log(roots).sum(axis=1) - np.log(diagonal).sum(axis=1)
        scores -= 0.5 * (left**2).sum(axis=1)
        self.log_weights: Floats = scores - np.logaddexp.reduce(scores)
        self.case = int(np.argmax(scores))

    @property
    def residuals(self) -> Floats:
        residuals: Floats = self._left[self.case] / self._fit.roots[self.case]
        return residuals

    @property
    def coefficients(self) -> Floats:
        """Of the nuisances, the base and the parts, in the likeliest case."""
        return np.linalg.solve(self._triangle[self.case], self._along[self.case, 0])

    def new_in(self, inside: Bools) -> Floats:
        """Candidate × row: what the base and the parts cannot express of it."""
        return np.asarray(inside - inside @ self._free_basis @ self._free_basis.T)

    def score(self, table: EvidenceTable, terms: Ints, inside: Bools, log_priors: Floats) -> _Scores:
        new = self.new_in(inside)
        kept = np.abs(new).max(axis=1, initial=0) > 1e-6
        new, roots = new[kept], self._fit.roots
        whole = roots**2 @ (new**2).T
        precision = np.maximum(
            whole - ((new @ (roots[:, :, None] * self._basis)) ** 2).sum(axis=2), 1e-12 * whole
        )
        sizes, errors = (self._left * roots) @ new.T / precision, precision**-0.5
        factors = np.log(step_density(sizes, 2 * errors) * errors) + 0.5 * (
            log(2 * pi) + (sizes / errors) ** 2
        )
        odds = self.log_weights[:, None] + factors + log_priors[kept]
        return _Scores(table, terms[kept], inside[kept], odds, sizes, errors, log_priors[kept])


class Fit:
    def __init__(self, sample: Sample, dimensions: Sequence[Dimension]) -> None:
        self.sample, self.dimensions = sample, dimensions
        rows = [EvidenceRow(row.values, 1) for row in sample.rows]
        self._plain_table = EvidenceTable(self.dimensions, rows)
        self.centred = sample.means - np.median(sample.means)
        variances, self._offsets, self.log_weights = _cases(sample)
        self.roots = (variances + self._offsets[:, None] ** 2) ** -0.5  # case × row
        self.machines = list(dict.fromkeys(row.machine for row in sample.rows))
        self.nuisance = self._nuisance()
        self._scored: dict[frozenset[bytes], tuple[_Model, _Scores]] = {}
        self._parts = self._as_steps(self._select())
        self._model = self._candidates(self._parts)[0]
        found = (self._effect(part) for part in self._parts if not part.is_stray)
        self.effects = sorted(filter(None, found), key=self._share, reverse=True)
        self.strays: Bools = np.zeros(len(rows), dtype=bool)
        for part in self._parts:
            self.strays |= part.inside & part.is_stray

    @property
    def unexplained(self) -> float:
        """How much the rows differ beyond the effects, as a standard deviation; 0 if no more than usual."""
        weights = np.exp(self._model.log_weights)
        return float(weights @ self._offsets) * bool(weights[self._offsets > 0.06].sum() > 0.9)

    @property
    def machine_levels(self) -> Floats:
        """For each of `machines`, where they could be told from the axes."""
        return _MACHINES * self._model.coefficients[: len(self.machines)]

    @cached_property
    def within(self) -> float:
        """The largest further change that one axis could make, at about 95%."""
        scores = self._candidates(self._parts)[1]
        single = (scores.terms[:, -2] == ALWAYS) & ~scores.is_stray
        bounds = (np.abs(scores.sizes) + 2 * scores.errors)[:, single]
        return float((np.exp(self._model.log_weights) @ bounds).max(initial=0))

    def _share(self, effect: Effect) -> float:
        """How much of the rows' differences the condition explains alone, in the number's own unit."""
        values, higher = np.array([self.sample.scale.back(mean) for mean in self.sample.means]), effect.higher
        return float((values[higher].mean() - values[~higher].mean()) * higher.std())

    def _nuisance(self) -> Floats:
        """Row × nuisance, at one standard deviation. What an axis such as `gpu` picks is its own effect."""
        rows = self.sample.rows
        picked = [
            tuple(value for axis, value in row.values.items() if kind_of(axis).limits_hosts) for row in rows
        ]
        sources = list(dict.fromkeys(row.source for row in rows))
        columns = np.array(
            [
                [_MACHINES * (row.machine == one) for one in self.machines]
                + [_SOURCES * (row.source == one) for one in sources]
                for row in rows
            ]
        )
        for key in set(picked):
            alike = np.array([one == key for one in picked])
            columns[alike] = (columns[alike] - columns[alike].mean(axis=0)).round(12)
        return np.hstack([columns, self.sample.unknown_drift])

    def _select(self) -> list[_Part]:
        """Adds the best part, past a few that do not pay: one large effect may hide beside another."""
        parts: list[_Part] = []
        best, score, best_score, misses = parts, 0.0, 0.0, 0
        while misses < 3 and len(parts) < _MOST_STEPS and sum(not p.is_stray for p in parts) < _MOST_EFFECTS:
            model, scores = self._candidates(parts)
            if not len(scores.terms):
                break
            part, gain = self._best(scores)
            parts, score = [*parts, part], score + gain
            for old in parts[:-1] if gain > 0 else ():  # an earlier choice may have been a compromise
                if not (old.is_stray and part.is_stray):
                    parts, gain = self._revised(parts, old)
                    score += gain
            if score > best_score + 1e-9:
                best, best_score, misses = parts, score, 0
            else:
                is_settled = np.exp(model.log_weights)[self._offsets > 0.04].sum() < 0.5
                misses += 3 if is_settled and gain < 0 else 1
        return best

    def _as_steps(self, parts: list[_Part]) -> list[_Part]:
        """Among other steps on its axis, a window is two steps that only happen to be of one size."""
        columns = [part.term[0] for part in parts if part.term]
        for part in parts:
            if (
                part.term
                and part.term[1].has_min
                and part.term[1].has_max
                and columns.count(part.term[0]) > 1
            ):
                column, window = part.term
                ranks = np.array([*window.form.ranks, None], dtype=float)[self._plain_table.codes[:, column]]
                parts = [one for one in parts if one is not part]
                for step in (ranks >= np.nanmin(ranks[part.inside]), ranks > np.nanmax(ranks[part.inside])):
                    if np.abs(_Model(self, parts).new_in(step[None])).max() > 1e-6:
                        parts = [*parts, _Part(step, is_stray=False)]
        return parts

    def _revised(self, parts: list[_Part], old: _Part) -> tuple[list[_Part], float]:
        """With the best part in the place of `old`, or none, and the gain in log odds."""
        others = [part for part in parts if part is not old]
        scores = self._candidates(others)[1]
        own = scores.totals[(scores.inside == old.inside).all(axis=1)]
        if not len(own):
            return parts, 0.0
        part, odds = self._best(scores)
        return ([*others, part], odds - own.max()) if odds > 0 else (others, -float(own.max()))

    def _best(self, scores: _Scores) -> tuple[_Part, float]:
        at = int(np.argmax(scores.totals))
        table, (*others, last) = scores.table, scores.terms[at].tolist()
        term = (int(table.column_of[last]), table.value_set(last)) if set(others) == {ALWAYS} else None
        return _Part(scores.inside[at], bool(scores.is_stray[at]), term), float(scores.totals[at])

    def _candidates(self, parts: Sequence[_Part]) -> tuple[_Model, _Scores]:
        key = frozenset(part.inside.tobytes() + bytes([part.is_stray]) for part in parts)
        if key not in self._scored:
            model = _Model(self, parts)
            self._scored[key] = model, self._conditions(model).joined(self._strays(model))
        return self._scored[key]

    def _conditions(self, model: _Model) -> _Scores:
        """Every single term, and the best conditions with one more term each."""
        table = self._table(model.residuals)
        count = sum(not part.is_stray for part in model.parts)
        by_term = table.log_priors - log(max(len(self.dimensions), 1)) * (table.column_of >= 0)
        singles = np.array(
            [t for t in range(NEVER + 1, len(by_term)) if _is_plausible(table.value_set(t))], int
        )
        beam = int(np.clip(_WORK / (self.roots.size * max(len(singles), 1)), 2, _WIDEST_BEAM))
        parents = np.full((1, len(_BY_TERMS)), ALWAYS)
        found = None
        for size, share in enumerate(_BY_TERMS, 1):
            parent, term = np.nonzero(
                (table.column_of[parents][:, :, None] != table.column_of[singles]).all(1)
            )
            terms = np.unique(np.sort(np.column_stack([parents[parent, 1:], singles[term]])), axis=0)
            priors = by_term[terms].sum(axis=1) + share + np.log(np.arange(1, size + 1)).sum()
            priors += log(_FURTHER * (count + 1) if count else _FIRST)  # effects come in any order
            scores = model.score(table, terms, all_hold(table.surely, terms), priors)
            found = found.joined(scores) if found else scores
            # A term that the model has already may still be a part of a further condition.
            known = terms[np.abs(model.new_in(all_hold(table.surely, terms))).max(axis=1, initial=0) < 1e-6]
            parents = np.vstack([scores.terms[np.argsort(-scores.totals)[:beam]], known[:beam]])
        assert found
        return found

    def _table(self, residuals: Floats) -> EvidenceTable:
        """On a long axis, the terms that are listed are those near the rows that stand out."""
        if all(map(is_short, self.dimensions)):
            return self._plain_table
        away = residuals - np.median(residuals)
        edge = away[np.argmax(np.abs(away))] / 2
        rows = [
            EvidenceRow(row.values, 1, int(stands_out))
            for row, stands_out in zip(self.sample.rows, away * edge > edge**2, strict=True)
        ]
        return EvidenceTable(self.dimensions, rows)

    def _strays(self, model: _Model) -> _Scores:
        rows = np.argsort(-np.abs(model.residuals))[: 0 if self.sample.is_exact else 8]
        priors = log(OUTLIERS) + (self.sample.support[rows] - 1) * log(_ANOTHER_OUTLIER)
        terms, inside = (
            np.full((len(rows), len(_BY_TERMS)), NEVER),
            rows[:, None] == np.arange(len(self.centred)),
        )
        return model.score(self._plain_table, terms, inside, priors)

    def _effect(self, part: _Part) -> Effect | None:
        """The part beside everything else that could stand in its place."""
        model, scores = self._candidates([one for one in self._parts if one is not part])
        total = np.logaddexp.reduce(scores.totals, initial=0.0)
        likely = np.argsort(-scores.totals)[:_RIVALS]
        inside, is_real = scores.inside[likely], ~scores.is_stray[likely]
        shares = np.exp(scores.totals[likely] - total) * is_real
        new, own = model.new_in(inside), model.new_in(part.inside[None])[0]
        is_same = ((new @ own) ** 2 >= (1 - 1e-9) * (new**2).sum(axis=1) * (own @ own)) & is_real
        if not (is_own := (inside == part.inside).all(axis=1) & is_real).any():
            return None
        at = likely[np.argmax(is_own)]
        weights = np.exp(scores.odds[:, at] - scores.totals[at])
        size = float(weights @ scores.sizes[:, at])
        higher = part.inside == (size > 0)
        is_up = scores.sizes[np.argmax(scores.odds[:, likely], axis=0), likely] > 0
        differs = (inside == is_up[:, None]) != higher
        rivalry = (shares * ~is_same) @ differs
        alike = ~differs.any(axis=1) & is_real
        # The normal errors above understate how easily load slows all the runs of a few rows.
        chances = self.sample.may_be_load(higher, abs(size))
        moved = np.vstack([differs, chances < 1])  # for each rival and for no effect, the rows that it moves
        priors = np.append(np.exp(scores.log_priors[likely]) * is_real * ~is_same, 1) / np.exp(
            scores.log_priors[at]
        )
        odds = priors * np.where(moved, chances, 1).prod(axis=1) * ~(moved & (chances == 1)).any(axis=1)
        return Effect(
            higher,
            abs(size),
            _interval(weights, scores.sizes[:, at] * np.sign(size), scores.errors[:, at]),
            float(shares.sum()),
            float(shares[is_same].sum()),
            float(odds.sum() / (1 + odds.sum())),
            rivalry > max(0.002, rivalry.max() / 3),
            scores.table,
            (scores.terms[likely[alike]], is_up[alike], shares[alike]),
        )


def _is_plausible(term: ValueSet) -> bool:
    """Scattered versions share a level only by chance, or because load hit them all."""
    return (
        term.is_range
        or sum(term.form.ranks[at] is not None for at in term.members) < 2
        or not is_ordered(term.form.axis)
    )


def _cases(sample: Sample) -> tuple[Floats, Floats, Floats]:
    """For each pair of noise and offset: the variances of the rows' means, the offset, and a log weight."""
    # Among few rows, conditions can state every difference, and say more than "they differ".
    largest = np.inf if len(sample.rows) > _MOST_EFFECTS + 1 else 0.08 * (len(sample.rows) > 3)
    offsets = _OFFSETS | {size: prior for size, prior in _LARGE_OFFSETS.items() if size < largest}
    if not sample.has_repeats:  # then offsets are a part of the noise
        offsets = {0.0: 1.0}
    elif sample.is_exact:
        offsets = {size: 1e-3 * prior if size else 1.0 for size, prior in (offsets | {3e-5: 0.05}).items()}
    likely = sample.log_weights > sample.log_weights.max() - 9
    variances = np.repeat(sample.variances[likely], len(offsets), axis=0)
    weights = sample.log_weights[likely, None] + np.log(list(offsets.values()))
    return variances, np.tile(list(offsets), likely.sum()), weights.ravel()


def _interval(weights: Floats, sizes: Floats, errors: Floats) -> tuple[float, float]:
    """The middle 95% of a mixture of normal distributions."""
    steps = np.linspace(-4, 4, 161)
    points, shares = (
        (sizes[:, None] + errors[:, None] * steps).ravel(),
        np.outer(weights, np.exp(-(steps**2) / 2)),
    )
    order = np.argsort(points)
    low, high = np.interp([0.025, 0.975], shares.ravel()[order].cumsum() / shares.sum(), points[order])
    return float(low), float(high)
