"""Score short conditions against a table, without listing the grid or every condition.

A beam grows conjunctions one term at a time, and each level is one matrix product. On small tables the beam
holds everything that has any weight. Two causes are scored in pairs; further ones are found one after
another, on the rows that the others leave. The cost is beam × rows × terms, whatever the size of the grid.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, lgamma, log

import numpy as np

from runner.analysis.inference.likelihood import Floats, Likelihood, Priors, as_part_of_more, outcomes
from runner.analysis.inference.table import (
    ALWAYS,
    MOST_TERMS,
    NEVER,
    Bools,
    EvidenceTable,
    Ints,
    all_hold,
    covered,
)

_BY_TERMS = (0.58, 0.33, 0.075, 0.015)  # the prior that a cause has one, two, three or four terms
_ONE_CAUSE, _TWO_CAUSES, _ONE_MORE_CAUSE = 0.93, 0.05, 0.3
_MOST_CAUSES = 24  # bounds the time
_ALTERNATIVES = 24  # kept for each of three or more causes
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
    order: float  # the part of `chance` in which the order of the runs decides
    likelihood: Likelihood

    def involving(self, columns: frozenset[int]) -> float:
        """The probability that all these axes matter."""
        used = self.table.column_of[self.conditions]
        has_all = np.ones(len(used), dtype=bool)
        for column in columns:
            has_all &= (used == column).any(axis=(1, 2))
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
            _stacked([self.terms, other.terms]),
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
        self._found: dict[bytes, Ints] = {}
        axes = len(table.dimensions)
        shares = _BY_TERMS[:axes]
        self._by_terms = [log(share / sum(shares) / comb(axes, size)) for size, share in enumerate(shares, 1)]

    def posterior(self) -> Posterior:
        causes = self._causes(self._weights)
        log_priors = causes.log_priors + log(_ONE_CAUSE)
        scored = _Scored(causes.terms[:, None], log_priors, causes.surely, causes.possibly)
        scores = self._scores(scored)
        if self._may_have_two_causes(scored, scores):
            pairs = self._pairs(self._partial_causes(causes))
            scored, scores = scored + pairs, np.concatenate([scores, self._scores(pairs)])
            if self._may_have_more_causes(scored, scores):
                more = self._more_causes(scored, pairs)
                scored, scores = scored + more, np.concatenate([scores, self._scores(more)])
        priors, likelihood = self._priors, self._likelihood
        order = log(priors.order / (1 - priors.chance)) + likelihood.of_order(self._table.timeline)
        chance = float(np.logaddexp(order, log(priors.chance / (1 - priors.chance)) + likelihood.of_chance()))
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
            float(np.exp(order - peak)) / total,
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
        """How good a cause, or a narrowing of it, may turn out: alone or beside others."""
        inside = causes.possibly[:, : self._width]
        total = weights[:, : self._width].sum(axis=0)
        scores = causes.log_priors + as_part_of_more(inside, total - inside)
        (failures, passes), (all_failures, all_passes) = outcomes(inside), outcomes(total)
        if not all_failures:
            return causes.log_priors - passes
        # Of two equal splits, the side with the failures is the cause.
        is_cause = failures * all_passes >= passes * all_failures
        is_part = ~self._table.stands_alone[causes.terms].any(axis=tuple(range(1, causes.terms.ndim)))
        return np.where(is_cause & is_part, scores, -np.inf)

    def _causes(self, weights: Floats) -> _Scored:
        """Conjunctions of up to four terms, chosen by how they do on rows with these weights."""
        none = np.empty((0, weights.shape[1]))
        found = _Scored(np.empty((0, MOST_TERMS), dtype=np.intp), np.empty(0), none, none)
        bases = np.full((1, MOST_TERMS), ALWAYS, dtype=np.intp)
        for size in range(1, len(self._by_terms) + 1):
            level = self._extended(bases, size, weights)
            found += level
            if size == len(self._by_terms) or (
                size == MOST_TERMS - 1 and not self._may_need_more(found, weights)
            ):
                break
            bases = level.terms[self._best_bases(level, weights)]
        return found

    def _may_need_more(self, causes: _Scored, weights: Floats) -> bool:
        """Whether a fourth term is worth its time: the best cause has three, or steady passes within it."""
        best = causes.take(_top(self._promise(causes, weights), 1))
        table = self._table
        inside = all_hold(table.surely, best.terms).any(axis=0) & weights[:, : self._width].any(axis=1)
        passing, failing = inside & (table.passes > 0), inside & (table.failures > 0)
        is_long = (best.terms != ALWAYS).sum() == MOST_TERMS - 1
        return bool(is_long or (passing.any() and not (passing & failing).any()))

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
        base, term = np.nonzero(is_free & ~(table.stands_alone & (size > 1)))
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
        # Beside one plain term that fits every row, two causes have no weight to speak of.
        best = single.take(np.argmax(scores, keepdims=True))
        inside, outside = self._sides(best, self._total)
        fits = not outcomes(inside)[1].any() and not outcomes(outside)[0].any()
        return not (fits and best.log_priors[0] > log(_TWO_CAUSES) + 2 * single.log_priors.max() + log(10))

    def _partial_causes(self, causes: _Scored) -> Ints:
        """The causes that best explain some failures, and those that best explain what the first leaves."""
        leaders = causes.terms[_top(self._promise(causes, self._weights), self._beam // 3)]
        return np.unique(np.concatenate([leaders, self._beside(leaders[:1])]), axis=0)

    def _beside(self, causes: Ints) -> Ints:
        """The best causes of the failures that these leave."""
        is_left: Bools = all_hold(self._table.surely, causes).sum(axis=0) == 0
        if (key := is_left.tobytes()) not in self._found:
            self._found[key] = causes[:0]
            if self._table.failures[is_left].any():
                left = self._weights * is_left[:, None]
                rest = self._causes(left)
                self._found[key] = rest.terms[_top(self._promise(rest, left), self._beam // 3)]
        return self._found[key]

    def _pairs(self, causes: Ints) -> _Scored:
        table = self._table
        first, second = np.triu_indices(len(causes), 1)

        def sums(holds: Bools) -> tuple[Floats, Floats]:
            inside = all_hold(holds, causes)
            each, both = inside @ self._weights, _joint_sums(inside, inside, self._weights)
            return each, each[first] + each[second] - both[first, second]

        each, surely = sums(table.surely)
        possibly = sums(table.possibly)[1] if table.has_unknowns else surely
        priors = self._cause_priors(causes)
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

    def _cause_priors(self, causes: Ints) -> Floats:
        sizes = (causes > NEVER).sum(axis=-1)
        priors: Floats = self._table.log_priors[causes].sum(axis=-1) + np.array([0.0, *self._by_terms])[sizes]
        return priors

    def _may_have_more_causes(self, scored: _Scored, scores: Floats) -> bool:
        """Not if one cause takes in every failure, and either no pass or a cell that was seen to be flaky."""
        table, best = self._table, scored.terms[np.argmax(scores, keepdims=True)]
        inside, failing, passing = covered(table.possibly, best)[0], table.failures > 0, table.passes > 0
        is_one = (best[0, :, 0] != NEVER).sum() == 1 and not (failing & ~inside).any()
        is_enough = is_one and (not (inside & passing).any() or (passing & failing).any())
        return bool(failing.sum() > 2 and not is_enough)

    def _more_causes(self, scored: _Scored, pairs: _Scored) -> _Scored:
        """Adds a cause, or replaces one given the others, while that helps. Returns all that it tried."""
        promise = self._promise(scored, self._weights)
        best, highest = _used(scored.terms[np.argmax(promise)]), promise.max()
        tried: dict[bytes, Ints] = {}
        place = stalled = 0
        # The pairs have tried all that one or two causes can become.
        while stalled <= len(best) * (len(best) > 2) and np.isfinite(highest):
            # Place 0 leaves out no cause, and comes again for as long as it adds one.
            others = np.delete(best, place - 1, axis=0) if place else best
            unions = self._with_one_more(others)
            # One cause that takes in some passes may stand for two that take in none.
            unions += self._with_one_more(unions[0])[:1] if place and unions else []
            unions += [others] if place and len(others) > 1 else []
            tried |= {union.tobytes(): union for union in unions}
            promise = self._promise(self._unions(unions), self._weights)
            if is_better := promise.max(initial=-np.inf) > highest + 1e-6:
                best, highest = unions[int(np.argmax(promise))], promise.max()
            stalled = 0 if is_better else stalled + 1
            place = 0 if is_better and not place else (place + 1) % (len(best) + 1)
        known = {pair.tobytes() for pair in pairs.terms}
        return self._unions([union for key, union in tried.items() if len(union) > 1 and key not in known])

    def _with_one_more(self, causes: Ints) -> list[Ints]:
        options = self._beside(causes)[:_ALTERNATIVES].tolist() if 0 < len(causes) < _MOST_CAUSES else []
        return [np.array(sorted([*causes.tolist(), cause]), dtype=np.intp) for cause in options]

    def _unions(self, unions: Sequence[Ints]) -> _Scored:
        """Conditions of two or more causes. One whose cause explains no failure of its own has no weight."""
        table = self._table
        terms = _stacked([np.empty((0, 1, MOST_TERMS), dtype=np.intp), *(union[None] for union in unions)])
        log_priors = self._cause_priors(terms).sum(axis=1)
        failing = table.surely[:, table.failures > 0]
        for index, union in enumerate(unions):
            inside = all_hold(failing, union)
            is_proper = (inside & (inside.sum(axis=0) == 1)).any(axis=1).all()
            by_count = log(_TWO_CAUSES) + (len(union) - 2) * log(_ONE_MORE_CAUSE) + lgamma(len(union) + 1)
            log_priors[index] += by_count if is_proper else -np.inf
        surely = covered(table.surely, terms) @ self._weights
        possibly = covered(table.possibly, terms) @ self._weights if table.has_unknowns else surely
        log_priors[(surely[:, : self._width] == self._total).all(axis=1)] = -np.inf
        return _Scored(terms, log_priors, surely, possibly)


def _used(condition: Ints) -> Ints:
    """A condition's causes, without the fillers."""
    causes: Ints = condition[condition[:, 0] != NEVER]
    return causes


def _stacked(parts: Sequence[Ints]) -> Ints:
    """Joins causes, or conditions with any numbers of causes."""
    width = max(part.shape[1] for part in parts)
    stacked = np.full((sum(map(len, parts)), width, *parts[0].shape[2:]), NEVER, dtype=np.intp)
    start = 0
    for part in parts:
        stacked[start : start + len(part), : part.shape[1]] = part
        start += len(part)
    return stacked


def _joint_sums(left: Bools, right: Bools, weights: Floats) -> Floats:
    """Left × right × column: the sum of the weights of the rows that both cover."""
    sums = np.zeros((len(left) * weights.shape[1], len(right)))
    for start in range(0, len(weights), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        weighted = left[:, None, rows] * weights[rows].T
        sums += weighted.reshape(len(sums), weighted.shape[2]) @ right[:, rows].astype(float).T
    return sums.reshape(len(left), weights.shape[1], len(right)).transpose(0, 2, 1)


def _top(scores: Floats, count: int) -> Ints:
    losses = -scores.round(9)
    worst = np.partition(losses, count)[count] if count < len(losses) else np.inf
    kept = np.flatnonzero((losses <= worst) & np.isfinite(losses))
    return kept[np.argsort(losses[kept], kind="stable")[:count]]
