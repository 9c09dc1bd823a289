"""From a posterior to the explanations worth stating, and how far they can be trusted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import comb, exp

import numpy as np

from runner.analysis.inference.likelihood import FAILED_REPORTS, STEADY, outcomes
from runner.analysis.inference.posterior import Posterior
from runner.analysis.inference.rates import log_choose
from runner.analysis.inference.table import NEVER, Bools, EvidenceTable, Ints, covered
from runner.analysis.inference.terms import ValueSet, generality
from runner.model import Status

Causes = tuple[tuple[int, ...], ...]

_MOST_CONDITIONS = 400
_MOST_RIVALS = 8
# What `tracks` needs: the probability that the named axes all matter, and Fisher's exact test. The bar is
# highest where passes inside the condition are put down to a flakiness that no cell has shown.
# benchmarks/findings.py measures what these let through.
_SURE_IF_EXACT, _SURE_IF_FLAKY, _SURE_OTHERWISE, _SIGNIFICANCE = 0.8, 0.86, 0.94, 0.05
_LEAST_CONFIDENCE = 0.8
_PLAUSIBLE_IF_EXACT, _PLAUSIBLE_OTHERWISE = 0.15, 0.6
# The odds against the best explanation at which another is a tie: if it is as short, and if it is longer.
_TIE_IF_AS_SHORT, _TIE_IF_LONGER = 0.02, 0.2


@dataclass
class Candidate:
    """The conditions on one set of axes that pick the same rows, under the most general of them."""

    causes: Causes
    columns: frozenset[int]
    surely: Bools
    possibly: Bools
    probability: float
    is_exact: bool  # every run inside failed, and none outside
    is_complete: bool  # no run outside failed
    confidence: float | None = None  # what a finding states, where that is not `probability`

    @property
    def size(self) -> int:
        return sum(map(len, self.causes))

    def covers(self, holds: Bools) -> Bools:
        """Which cells meet one of its causes, from term × cell."""
        inside: Bools = np.logical_or.reduce([holds[list(cause)].all(axis=0) for cause in self.causes])
        return inside


@dataclass(frozen=True)
class Conclusion:
    """A failure's status, with the candidates that a finding may state."""

    posterior: Posterior
    status: Status
    candidates: tuple[Candidate, ...] = ()
    fuller: Candidate | None = None  # a likelier one with further terms, which the runs are too few for

    @property
    def table(self) -> EvidenceTable:
        return self.posterior.table


def conclude(posterior: Posterior) -> Conclusion:
    """Decides the status and picks the candidates."""
    if not posterior.table.passes.any():
        return Conclusion(posterior, "everywhere")
    ranked = _candidates(posterior)
    if not ranked:
        return Conclusion(posterior, "unexplained")
    best = ranked[0]
    tied = _tied(ranked)
    joint_support = min(1 - posterior.chance, sum(posterior.involving(one.columns) for one in tied))
    if joint_support < (_PLAUSIBLE_IF_EXACT if best.is_exact else _PLAUSIBLE_OTHERWISE):
        return Conclusion(posterior, "unexplained")
    if len(tied) > 1 and not best.is_exact and posterior.table.is_steady:
        return Conclusion(posterior, "unexplained")  # the runs contradict each of them
    if len(tied) > 1:
        tied.sort(key=lambda one: (one.possibly.all(), one.size))  # one that no row rules out comes last
        return Conclusion(posterior, "ambiguous", tuple(tied))
    # Where it is in doubt whether some further axis matters, say what is sure without it.
    is_doubted = not best.is_exact or _rests_on_one_report(posterior.table, best)
    simpler = [one for one in ranked if one.columns < best.columns][:1] if is_doubted else []
    for one in (best, *simpler):
        one.confidence = _confidence(one, ranked)
        if (
            one.confidence >= _LEAST_CONFIDENCE
            and _is_sure(posterior, one)
            and _has_enough_runs(posterior, one)
        ):
            return Conclusion(
                posterior, "tracks", (one,), best if one is not best and best.is_exact else None
            )
    # On so few runs the probability is mostly the prior's, so it is discounted by how easily luck does this.
    best.confidence = best.probability * (1 - exact_test(posterior.table, best))
    return Conclusion(posterior, "tentative", (best,))


@dataclass(frozen=True)
class Contrast:
    """One term of a cause, with the rows that meet the cause and those that only this term keeps out."""

    column: int
    value_set: ValueSet
    inside: Bools
    outside: Bools


def contrasts(table: EvidenceTable, candidate: Candidate, cause: Sequence[int]) -> Iterator[Contrast]:
    inside = np.logical_and.reduce(table.surely[list(cause)])
    for term in cause:
        rest = np.logical_and.reduce(table.possibly[[other for other in cause if other != term]])
        yield Contrast(int(table.column_of[term]), table.value_set(term), inside, rest & ~candidate.possibly)


def own_failures(table: EvidenceTable, candidate: Candidate) -> Bools:
    """Cause × row: the failing rows that meet that cause and no other."""
    inside = np.array([table.surely[list(cause)].all(axis=0) for cause in candidate.causes])
    own: Bools = inside & (inside.sum(axis=0) == 1) & (table.failures > 0)
    return own


def calling_for(table: EvidenceTable, candidate: Candidate) -> Iterator[tuple[Sequence[int], Bools]]:
    """Each cause with the rows that only it explains, and each term with those that only it keeps out."""
    for cause, own in zip(candidate.causes, own_failures(table, candidate), strict=True):
        yield cause, own
        for term, contrast in zip(cause, contrasts(table, candidate, cause), strict=True):
            yield [term], contrast.outside


def _rests_on_one_report(table: EvidenceTable, candidate: Candidate) -> bool:
    """Whether one person's word is all that calls for some part of it. People misreport."""
    sides = (table.rows_where(rows) for _, rows in calling_for(table, candidate))
    return any(len(rows) == 1 and (rows[0].runs, rows[0].reports) == (0, 1) for rows in sides)


def exact_test(table: EvidenceTable, candidate: Candidate, *, with_reports: bool = True) -> float:
    """Fisher's one-sided p: how often shuffled outcomes would put at least as many failures inside."""
    (failed, passed), (strays, clean) = (
        map(int, outcomes(table.tallies[side, : None if with_reports else FAILED_REPORTS].sum(axis=0)))
        for side in (candidate.surely, ~candidate.possibly)
    )
    term = exp(
        log_choose(failed + passed, failed)
        + log_choose(strays + clean, strays)
        - log_choose(failed + passed + strays + clean, failed + strays)
    )
    total = term
    for moved in range(min(passed, strays)):
        term *= (passed - moved) * (strays - moved) / ((failed + moved + 1) * (clean + moved + 1))
        total += term
        if term <= total * 1e-9:
            break
    return min(total, 1.0)


def _candidates(posterior: Posterior) -> list[Candidate]:
    """The conditions grouped by the rows that they pick, the most probable first.

    A condition with a term that rules out no row adds its weight to the one without that term.
    """
    table = posterior.table
    count = min(_MOST_CONDITIONS, 1 + int(np.searchsorted(posterior.probabilities.cumsum(), 0.9999)))
    conditions = posterior.conditions[:count]
    surely, possibly = covered(table.surely, conditions), covered(table.possibly, conditions)
    failing, passing = table.failures > 0, table.passes > 0
    is_complete = (~possibly & failing).sum(axis=1) == 0
    is_exact = is_complete & ~(surely & passing).any(axis=1)
    # An explanation needs a failure that is known to meet it and a row that is known not to, if any can be.
    stands_alone = table.stands_alone[conditions].any(axis=(1, 2))
    has_contrast = (surely & failing).any(axis=1) & (~possibly.all(axis=1) | stands_alone)
    by_rows: dict[bytes, list[Candidate]] = {}
    listed = [(index, *_unpadded(table, conditions[index])) for index in np.flatnonzero(has_contrast)]
    for index, causes, columns in sorted(listed, key=lambda one: len(one[2])):
        probability = float(posterior.probabilities[index])
        alike = by_rows.setdefault(possibly[index].tobytes(), [])
        simpler = next((one for one in alike if one.columns <= columns), None)
        if simpler is None:
            fit = (bool(is_exact[index]), bool(is_complete[index]))
            alike.append(Candidate(causes, columns, surely[index], possibly[index], probability, *fit))
            continue
        simpler.probability += probability
        if simpler.columns == columns and _is_more_general(table, causes, simpler.causes):
            simpler.causes = causes
    found = [one for alike in by_rows.values() for one in alike]
    return sorted(found, key=lambda one: -round(one.probability, 12))


def _unpadded(table: EvidenceTable, condition: Ints) -> tuple[Causes, frozenset[int]]:
    """A condition's causes without their fillers, and the columns that they use."""
    padded: list[list[int]] = condition.tolist()
    causes = tuple(terms for cause in padded if (terms := tuple(term for term in cause if term > NEVER)))
    return causes, frozenset(int(table.column_of[term]) for cause in causes for term in cause)


def _is_more_general(table: EvidenceTable, causes: Causes, others: Causes) -> bool:
    def rank(of: Causes) -> tuple[int, int]:
        terms = [term for cause in of for term in cause]
        return -len(terms), sum(generality(table.value_set(term))[0] for term in terms)

    return rank(causes) > rank(others)


def _tied(ranked: list[Candidate]) -> list[Candidate]:
    """The best explanation, and the best on each other set of axes that the evidence cannot rule out."""
    best = ranked[0]
    tied = {best.columns: best}
    for one in ranked[1:]:
        odds = one.probability / best.probability
        if best.is_exact:
            is_tie = one.is_exact and odds >= (_TIE_IF_AS_SHORT if one.size <= best.size else _TIE_IF_LONGER)
        else:
            # Among noisy fits, adding or dropping an axis is doubt about one explanation, not a second one.
            is_nested = one.columns > best.columns or one.columns < best.columns
            is_tie = not is_nested and odds >= _TIE_IF_LONGER
        if is_tie and len(tied) < _MOST_RIVALS:
            tied.setdefault(one.columns, one)
    return list(tied.values())


def _confidence(candidate: Candidate, ranked: Sequence[Candidate]) -> float:
    """One with passes inside says only that the failure lies within it, as each of its narrowings does."""
    if candidate.is_exact:
        return candidate.probability
    narrowings = (one for one in ranked if one.columns >= candidate.columns)
    return sum(one.probability for one in narrowings if not (one.possibly & ~candidate.possibly).any())


def _is_sure(posterior: Posterior, candidate: Candidate) -> bool:
    table = posterior.table
    has_flaky_cell = (candidate.surely & (table.failures > 0) & (table.passes > 0)).any()
    needed = _SURE_IF_EXACT if candidate.is_exact else _SURE_IF_FLAKY if has_flaky_cell else _SURE_OTHERWISE
    return posterior.involving(candidate.columns) >= needed


def _has_enough_runs(posterior: Posterior, best: Candidate) -> bool:
    """Whether the runs rule out luck, their own order and one wrong report, for each cause."""
    table = posterior.table
    if posterior.likelihood.priors is STEADY and best.is_exact:
        # A few causes fit any table, also one that an outage made.
        return len(best.causes) == 1 or table.timeline.alternates(best.surely, ~best.possibly)
    for cause, own in zip(best.causes, own_failures(table, best), strict=True):
        # Some condition fits any few failures, so each bound and set needs a failing run, up to three.
        bounds = sum(1 + (one.has_min and one.has_max) for one in map(table.value_set, cause))
        if table.failures[own].sum() < np.clip(bounds, 2, 3) or not table.timeline.alternates(
            own, ~best.possibly
        ):
            return False
    if _rests_on_one_report(table, best):
        return False
    # Any set of as many axes might have fitted as well by luck.
    tries = comb(len(table.dimensions), len(best.columns))
    return tries * exact_test(table, best) <= _SIGNIFICANCE * (1 + 1e-9)
