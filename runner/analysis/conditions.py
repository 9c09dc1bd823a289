"""States a condition in the user's values, and picks the rows that show it best.

A condition claims no more than the rows that it covers.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from runner.analysis.inference.explanations import Candidate, Conclusion, Contrast, contrasts
from runner.analysis.inference.rows import EvidenceRow
from runner.analysis.inference.table import UNKNOWN, Bools, EvidenceTable, Ints
from runner.analysis.inference.terms import ValueSet
from runner.axes.kinds import kind_of, title, variable_of
from runner.axes.spellings import are_neighbours, order_key
from runner.model import COMMIT, Axes, Cell, Evidence, Explanation, Gap, Term
from runner.wording import series, short_shas


def explanation(table: EvidenceTable, candidate: Candidate, evidence: Evidence, masked: Ints) -> Explanation:
    """The candidate as terms, text and gaps.

    `masked` are the cells that failed in another way: a bound is not left open over them.
    """
    when: list[tuple[Term, ...]] = []
    texts = []
    edges: list[Gap] = []
    masked_terms = table.holds(masked)
    stated = []
    for cause in sorted(candidate.causes):
        hidden = masked[np.logical_and.reduce(masked_terms[list(cause)])]
        steps = list(contrasts(table, candidate, cause))
        stated.append((steps, [_terms(table, step, evidence.axes, hidden) for step in steps]))
    for steps, parts in sorted(stated, key=lambda each: _reading_order(table, each[0])):
        edges.extend(gap for step in steps for gap in _gaps(table, step))
        when.extend(product(*parts))
        texts.append(" and ".join(_either(terms, len(parts) > 1) for terms in parts))
    causes = tuple(texts)
    if len(texts) > 1:
        texts = [f"({text})" if " and " in text or " or " in text else text for text in texts]
    confidence = candidate.probability if candidate.confidence is None else candidate.confidence
    gaps = tuple(gap for gap in edges if not _is_closed(gap, evidence))
    return Explanation(" or ".join(texts), round(confidence, 3), tuple(when), gaps, causes, tuple(edges))


def _reading_order(table: EvidenceTable, steps: Sequence[Contrast]) -> tuple[int, list[object]]:
    """The shortest cause first, then by the axes, and along one axis from old to new."""
    places: list[object] = []
    for step in steps:
        one = table.dimensions[step.column]
        values = (one.values[position] for position in positions_in(table.codes[step.inside, step.column]))
        places.append((step.column, sorted(order_key(one.axis, value) for value in values)[:1]))
    return len(steps), places


def term_text(term: Term) -> str:
    return short_shas(_term_text(term)) if term.axis == COMMIT else _term_text(term)


def _term_text(term: Term) -> str:
    name = title(term.axis)
    if term.values is not None:
        values = [value or '""' for value in term.values]
        is_plain = len(values) == 1 and not values[0].startswith(tuple("<>=!~"))
        return f"{name} = {values[0]}" if is_plain else f"{name} is {series(values, 'or', 12)}"
    if term.min is not None and term.max is not None:
        is_one = term.min.partition("+")[0] == term.max.partition("+")[0]  # builds of one release
        return f"{name} = {term.min}" if is_one else f"{term.min} ≤ {name} ≤ {term.max}"
    return f"{name} ≥ {term.min}" if term.max is None else f"{name} ≤ {term.max}"


def positions_in(codes: Ints) -> list[int]:
    return sorted(set(codes.tolist()) - {UNKNOWN})


def ranked_labels(value_set: ValueSet, positions: Sequence[int]) -> list[tuple[int, str]]:
    """Rank and label of each value that has a place in the term's order, lowest first."""
    form = value_set.form
    return sorted((rank, str(form.labels[at])) for at in positions if (rank := form.ranks[at]) is not None)


def _either(terms: Sequence[Term], among_others: bool) -> str:
    text = " or ".join(map(term_text, terms))
    has_choice = len(terms) > 1 or any(len(term.values or ()) > 1 for term in terms)
    return f"({text})" if among_others and has_choice else text


def _terms(table: EvidenceTable, contrast: Contrast, axes: Axes, hidden: Ints) -> list[Term]:
    """One term, or a range and the values outside the order that fail with it."""
    one, value_set = table.dimensions[contrast.column], contrast.value_set
    form = value_set.form
    order = {value: place for place, value in enumerate(axes.get(one.axis, ()))}
    seen = positions_in(table.codes[contrast.inside, contrast.column])
    seen.sort(key=lambda position: order.get(one.values[position], len(order)))
    # One value of a variable may be a mode as well as an amount.
    if not value_set.is_range or (variable_of(one.axis) and len(value_set.members) == 1):
        return [Term(form.axis, tuple(dict.fromkeys(str(form.labels[position]) for position in seen)))]
    ranked = ranked_labels(value_set, seen)
    loose = tuple(one.values[position] for position in seen if form.ranks[position] is None)
    terms = [Term(one.axis, loose)] if loose else []
    if not ranked:
        return terms
    beyond = [rank for rank, _ in ranked_labels(value_set, positions_in(hidden[:, contrast.column]))]
    (lowest, low), (highest, high) = ranked[0], ranked[-1]
    has_min = value_set.has_min or any(rank < lowest for rank in beyond)
    has_max = value_set.has_max or any(rank > highest for rank in beyond)
    return [Term(form.axis, None, low if has_min else None, high if has_max else None), *terms]


def _gaps(table: EvidenceTable, contrast: Contrast) -> Iterator[Gap]:
    value_set, column = contrast.value_set, contrast.column
    form = value_set.form
    codes = table.codes[:, column]
    ranks = np.array([np.nan if rank is None else rank for rank in (*form.ranks, None)])[codes]
    for sign, is_bounded in ((-1, value_set.has_min), (1, value_set.has_max)):
        outward = sign * ranks
        bad = contrast.inside & (table.failures > 0) & ~np.isnan(ranks)
        if not is_bounded or not bad.any():
            continue
        bad &= outward == outward[bad].max()
        good = contrast.outside & (table.passes > 0) & (outward > outward[bad].max())
        if good.any():
            good &= outward == outward[good].min()
            passing, failing = nearest_pair(table, good, bad)
            held = dict(table.rows[failing].values)
            del held[table.dimensions[column].axis]
            yield Gap(
                form.axis, str(form.labels[codes[passing]]), str(form.labels[codes[failing]]), Cell(held)
            )


def _is_closed(gap: Gap, evidence: Evidence) -> bool:
    """Whether no value lies between the two ends."""
    boundary = evidence.search.boundary if evidence.search else None
    if gap.axis == COMMIT:  # neighbours in a list may have a merge's commits between them
        return bool(boundary)
    low, high = sorted(order_key(gap.axis, bound) for bound in (gap.good, gap.bad))
    for pair in evidence.neighbours:
        if (pair.axis, order_key(pair.axis, pair.low), order_key(pair.axis, pair.high)) == (
            gap.axis,
            low,
            high,
        ):
            return True
    if gap.axis in evidence.gapless or (boundary and boundary.axis == gap.axis):
        return not any(low < order_key(gap.axis, value) < high for value in evidence.axes[gap.axis])
    return are_neighbours(gap.axis, gap.good, gap.bad)


def nearest_pair(table: EvidenceTable, passing: Bools, failing: Bools) -> tuple[int, int]:
    """The rows that differ on the fewest axes, then by the fewest steps along the ordered ones."""
    passes = _in_order(table, passing)
    fails = _in_order(table, failing)[: max(1, 500_000 // len(passes))]
    distance = np.zeros((len(passes), len(fails)))
    for column, one in enumerate(table.dimensions):
        left, right = table.codes[passes, column], table.codes[fails, column]
        ordered = max(one.forms, key=lambda form: form.levels)
        ranks = np.array([-1 if rank is None else rank for rank in (*ordered.ranks, None)])
        steps = np.abs(ranks[left][:, None] - ranks[right]) / (ordered.levels + 1)
        distance += (left[:, None] != right) + steps / (len(table.dimensions) + 1)
    row, column = divmod(int(distance.argmin()), len(fails))
    return int(passes[row]), int(fails[column])


def _in_order(table: EvidenceTable, which: Bools) -> Ints:
    """The rows' numbers: steady ones first, then by value, so that the input's order decides nothing."""
    rows = np.flatnonzero(which)
    mixed = (table.failures[rows] > 0) & (table.passes[rows] > 0)
    return rows[np.lexsort([*table.codes[rows].T[::-1], mixed])]


def example_rows(conclusion: Conclusion, along: str | None = None) -> tuple[int | None, int]:
    """A passing row, if any, and a failing one: as near each other as any, on `along` if possible."""
    table = conclusion.table
    failing, passing = table.failures > 0, table.failures == 0
    sides: list[tuple[str | None, Bools, Bools]] = [(None, passing, failing)]
    if conclusion.candidates:
        best = conclusion.candidates[0]
        failing = failing & best.surely
        sides = [
            (table.dimensions[step.column].axis, passing & step.outside, failing & step.inside)
            for cause in best.causes
            for step in contrasts(table, best, cause)
        ]
        sides.append((None, passing & ~best.possibly, failing))
    pairs = [(axis, *nearest_pair(table, good, bad)) for axis, good, bad in sides if good.any() and bad.any()]
    if not pairs:
        return None, int(np.argmax(failing * table.failures / (table.failures + table.passes)))

    def distance(pair: tuple[str | None, int, int]) -> tuple[int, ...]:
        axis, good, bad = pair
        return (
            int((table.codes[good] != table.codes[bad]).sum()),
            axis is None,
            axis != along,
            not kind_of(axis or "").brings_packages,  # such a difference has most to tell
            kind_of(axis or "").is_prefix,
            _changed_packages(table.rows[good], table.rows[bad]),
        )

    return min(pairs, key=distance)[1:]


def _changed_packages(first: EvidenceRow, second: EvidenceRow) -> int:
    """How many packages differ between the two rows' environments."""
    before, after = (row.observations[-1].environment for row in (first, second))
    return len(dict(before.packages.items() ^ after.packages.items())) if before and after else 0
