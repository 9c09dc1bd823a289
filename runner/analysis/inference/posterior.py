"""Score short conditions against a table, without listing the grid or every condition.

A beam grows conjunctions one term at a time, and each level is one matrix product. On small tables the beam
holds everything that has any weight. The cost is beam × rows × terms, whatever the size of the grid.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import comb, log

import numpy as np

from runner.analysis.inference.likelihood import Floats, Likelihood, Priors, as_one_of_two, outcomes
from runner.analysis.inference.table import (
    ALWAYS,
    MOST_CAUSES,
    MOST_TERMS,
    NEVER,
    Bools,
    EvidenceTable,
    Ints,
    all_hold,
)

_BY_TERMS = (0.58, 0.33, 0.09)  # the prior that a cause has one, two or three terms
_TWO_CAUSES = 0.05
_WIDEST_BEAM, _NARROWEST_BEAM = 96, 16
_BEAM_WORK = 3e7  # beam × rows × terms
_ROWS_AT_ONCE = 1024  # bounds the memory
_NEGLIGIBLE = log(1e-7)


@dataclass(frozen=True)
class Posterior:
    """Conditions, the most probable first. With `chance`, their probabilities add up to 1."""

    table: EvidenceTable
    conditions: Ints  # condition × cause × term
    probabilities: Floats
    inside: Floats  # condition × tally of the rows that surely meet it
    outside: Floats
    chance: float  # that no axis matters
    likelihood: Likelihood

    def involving(self, columns: frozenset[int]) -> float:
        """The probability that all these axes matter."""
        used = self.table.column_of[self.conditions.reshape(-1, MOST_CAUSES * MOST_TERMS)]
        has_all = np.ones(len(used), dtype=bool)
        for column in columns:
            has_all &= (used == column).any(axis=1)
        return float(self.probabilities[has_all].sum())


@dataclass(frozen=True)
class _Scored:
    """Causes or conditions, with their sums over the rows that meet them surely, and possibly."""

    terms: Ints
    log_priors: Floats
    surely: Floats
    possibly: Floats

    def take(self, which: Ints) -> _Scored:
        return _Scored(self.terms[which], self.log_priors[which], self.surely[which], self.possibly[which])

    def __add__(self, other: _Scored) -> _Scored:
        return _Scored(
            np.concatenate([self.terms, other.terms]),
            np.concatenate([self.log_priors, other.log_priors]),
            np.concatenate([self.surely, other.surely]),
            np.concatenate([self.possibly, other.possibly]),
        )


def fit(table: EvidenceTable, priors: Priors) -> Posterior:
    return _Fit(table, priors).posterior()


class _Fit:
    def __init__(self, table: EvidenceTable, priors: Priors) -> None:
        self._table = table
        self._priors = priors
        self._likelihood = Likelihood(table.tallies, priors)
        self._width = table.tallies.shape[1]
        # With unknowns, one more column carries what each row scores where it cannot be placed.
        unplaced = [self._likelihood.of_unplaced_rows()] if table.has_unknowns else []
        self._weights = np.column_stack([table.tallies, *unplaced])
        self._total = table.tallies.sum(axis=0)
        self._beam = int(np.clip(_BEAM_WORK / max(table.surely.size, 1), _NARROWEST_BEAM, _WIDEST_BEAM))
        axes = len(table.dimensions)
        shares = _BY_TERMS[:axes]
        self._by_terms = [log(share / sum(shares) / comb(axes, size)) for size, share in enumerate(shares, 1)]

    def posterior(self) -> Posterior:
        causes = self._causes(self._weights)
        alone = np.full((len(causes.terms), MOST_CAUSES, MOST_TERMS), NEVER, dtype=np.intp)
        alone[:, 0] = causes.terms
        scored = _Scored(alone, causes.log_priors + log(1 - _TWO_CAUSES), causes.surely, causes.possibly)
        scores = self._scores(scored)
        if self._may_have_two_causes(scored, scores):
            pairs = self._pairs(self._partial_causes(causes))
            scored, scores = scored + pairs, np.concatenate([scores, self._scores(pairs)])
        chance = log(self._priors.chance / (1 - self._priors.chance)) + self._likelihood.of_chance()
        peak = max(chance, scores.max(initial=-np.inf))
        kept = np.flatnonzero(scores > peak + _NEGLIGIBLE)
        kept = kept[np.argsort(-scores[kept].round(9), kind="stable")]
        weights, chance_weight = np.exp(scores[kept] - peak), float(np.exp(chance - peak))
        total = float(weights.sum()) + chance_weight
        inside, outside = self._sides(scored.take(kept), self._total)
        return Posterior(
            self._table,
            scored.terms[kept],
            weights / total,
            inside,
            outside,
            chance_weight / total,
            self._likelihood,
        )

    def _sides(self, scored: _Scored, total: Floats) -> tuple[Floats, Floats]:
        return scored.surely[:, : self._width], total - scored.possibly[:, : self._width]

    def _scores(self, scored: _Scored) -> Floats:
        scores = scored.log_priors + self._likelihood.of_conditions(*self._sides(scored, self._total))
        if self._table.has_unknowns:
            scores += scored.possibly[:, -1] - scored.surely[:, -1]
        return scores

    def _promise(self, causes: _Scored, weights: Floats) -> Floats:
        """How good a cause, or a narrowing of it, may turn out: alone or as one of two."""
        inside = causes.possibly[:, : self._width]
        total = weights[:, : self._width].sum(axis=0)
        scores = causes.log_priors + as_one_of_two(inside, total - inside)
        (failures, passes), (all_failures, all_passes) = outcomes(inside), outcomes(total)
        if not all_failures:
            return causes.log_priors - passes
        # Of two equal splits, the side with the failures is the cause.
        return np.where(failures * all_passes >= passes * all_failures, scores, -np.inf)

    def _causes(self, weights: Floats) -> _Scored:
        """Conjunctions of up to three terms, chosen by how they do on rows with these weights."""
        none = np.empty((0, weights.shape[1]))
        found = _Scored(np.empty((0, MOST_TERMS), dtype=np.intp), np.empty(0), none, none)
        bases = np.full((1, MOST_TERMS), ALWAYS, dtype=np.intp)
        for size in range(1, len(self._by_terms) + 1):
            level = self._extended(bases, size, weights)
            found += level
            if size < len(self._by_terms):
                bases = level.terms[self._best_bases(level, weights)]
        return found

    def _best_bases(self, level: _Scored, weights: Floats) -> Ints:
        """Half of the beam keeps every failure in reach; the rest goes to whatever does best."""
        promise = self._promise(level, weights)
        ranked = _top(promise, len(promise))
        missed = outcomes(weights.sum(axis=0)[: self._width] - level.possibly[ranked, : self._width])[0]
        complete = ranked[missed == 0][: self._beam * 3 // 4]
        return np.concatenate([complete, ranked[missed > 0][: self._beam - len(complete)]])

    def _extended(self, bases: Ints, size: int, weights: Floats) -> _Scored:
        table = self._table
        columns = table.column_of
        # ALWAYS fills the unused places of every base, so this rules out both fillers too.
        is_free = (columns[bases][:, :, None] != columns).all(axis=1)
        base, term = np.nonzero(is_free)
        terms = bases[base]
        terms[:, 0] = term
        terms.sort(axis=1)
        _, first = np.unique(terms @ len(columns) ** np.arange(MOST_TERMS), return_index=True)
        base, term, terms = base[first], term[first], terms[first]
        surely = _joint_sums(all_hold(table.surely, bases), table.surely, weights)[base, term]
        possibly = surely
        if table.has_unknowns:
            possibly = _joint_sums(all_hold(table.possibly, bases), table.possibly, weights)[base, term]
        return _Scored(
            terms, table.log_priors[terms].sum(axis=1) + self._by_terms[size - 1], surely, possibly
        )

    def _may_have_two_causes(self, single: _Scored, scores: Floats) -> bool:
        if (self._table.failures > 0).sum() < 2 or not len(scores):
            return False
        if any(one.thresholds_only for one in self._table.dimensions):
            return False
        # Beside one plain term that fits every row, two causes have no weight to speak of.
        best = single.take(np.argmax(scores, keepdims=True))
        inside, outside = self._sides(best, self._total)
        fits = not outcomes(inside)[1].any() and not outcomes(outside)[0].any()
        return not (fits and best.log_priors[0] > log(_TWO_CAUSES) + 2 * single.log_priors.max() + log(10))

    def _partial_causes(self, causes: _Scored) -> Ints:
        """The causes that best explain some failures, and those that best explain what the first leaves."""
        count = self._beam // 3
        leaders = causes.terms[_top(self._promise(causes, self._weights), count)]
        left = self._weights * (all_hold(self._table.surely, leaders[:1]).sum(axis=0) == 0)[:, None]
        if not outcomes(left[:, : self._width])[0].any():
            return leaders
        rest = self._causes(left)
        return np.unique(
            np.concatenate([leaders, rest.terms[_top(self._promise(rest, left), count)]]), axis=0
        )

    def _pairs(self, causes: Ints) -> _Scored:
        table = self._table
        first, second = np.triu_indices(len(causes), 1)

        def sums(holds: Bools) -> tuple[Floats, Floats]:
            inside = all_hold(holds, causes)
            each, both = inside @ self._weights, _joint_sums(inside, inside, self._weights)
            return each, each[first] + each[second] - both[first, second]

        each, surely = sums(table.surely)
        possibly = sums(table.possibly)[1] if table.has_unknowns else surely
        sizes = (causes != ALWAYS).sum(axis=1)
        priors = table.log_priors[causes].sum(axis=1) + np.array(self._by_terms)[sizes - 1]
        pairs = _Scored(
            np.stack([causes[first], causes[second]], axis=1),
            log(2 * _TWO_CAUSES) + priors[first] + priors[second],
            surely,
            possibly,
        )
        # Each cause must explain a failure that the other does not, and the two must leave some row out.
        own, together = outcomes(each[:, : self._width])[0], outcomes(surely[:, : self._width])[0]
        is_proper = (surely[:, : self._width] < self._total).any(axis=1)
        return pairs.take(np.flatnonzero(is_proper & (together > np.maximum(own[first], own[second]))))


def _joint_sums(left: Bools, right: Bools, weights: Floats) -> Floats:
    """Left × right × column: the sum of the weights of the rows that both cover."""
    sums = np.zeros((len(left) * weights.shape[1], len(right)))
    for start in range(0, len(weights), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        weighted = left[:, None, rows] * weights[rows].T
        sums += weighted.reshape(len(sums), weighted.shape[2]) @ right[:, rows].astype(float).T
    return sums.reshape(len(left), weights.shape[1], len(right)).transpose(0, 2, 1)


def _top(scores: Floats, count: int) -> Ints:
    ranked = np.argsort(-scores.round(9), kind="stable")[:count]
    return ranked[np.isfinite(scores[ranked])]
