"""The terms that a condition may hold on one axis, each with its prior probability."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations
from math import comb, exp, log

import numpy as np
from numpy.typing import NDArray

from runner.analysis.inference.rates import log_choose
from runner.axes.kinds import is_ordered, variable_of
from runner.axes.spellings import canonical, derived, in_order, order_key

# How an ordered axis's prior is shared out. Sets get more where the order is only a guess from the values.
_THRESHOLDS, _WINDOWS, _SETS, _SETS_IF_GUESSED = 0.72, 0.25, 0.03, 0.25
# The weight of a derived form beside the plain one. A wheel's CUDA yields to the torch version that names it.
_DERIVED = {"gpu.sm": 1.5, "os.family": 1.5, "cuda": 0.3}
# Up to these many values every subset, window or threshold is listed; beyond, those near the failures.
_ALL_SUBSETS, _ALL_WINDOWS, _ALL_THRESHOLDS = 8, 12, 128
_NEIGHBOURS = 24
_SEED = re.compile(r"seed|random.?state|(?<![a-z])rng(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Form:
    """A way to speak of an axis's values: as they are, or by what follows from them, such as `gpu.sm`."""

    axis: str
    labels: tuple[str | None, ...]
    ranks: tuple[int | None, ...]  # None: takes no part in a threshold
    is_derived: bool = False

    @cached_property
    def levels(self) -> int:
        return len(set(self.ranks) - {None})


@dataclass(frozen=True)
class ValueSet:
    """One term: some of an axis's values, by position. With neither bound it is a plain set."""

    members: frozenset[int]
    form: Form
    has_min: bool = False
    has_max: bool = False

    @property
    def is_range(self) -> bool:
        return self.has_min or self.has_max


@dataclass(frozen=True)
class Dimension:
    axis: str
    values: tuple[str, ...]
    forms: tuple[Form, ...]  # the plain form first
    set_share: float = _SETS
    spans: tuple[tuple[int, int], ...] = ()  # the first and last rank of stretches already shown to fail
    stands_alone: bool = False  # no pass gives its value, so beside another term it would excuse any pass

    @cached_property
    def positions(self) -> dict[str, int]:
        return {value: position for position, value in enumerate(self.values)}


@dataclass(frozen=True)
class Terms:
    value_sets: tuple[ValueSet, ...]
    masks: NDArray[np.bool_]  # term × value
    log_priors: NDArray[np.float64]


@dataclass(frozen=True)
class Tally:
    """Failures and runs by value, which say where to look on an axis too long to list every term of."""

    failures: tuple[float, ...]
    runs: tuple[float, ...]


def dimension(
    axis: str,
    values: Iterable[str],
    others: Iterable[str] = (),
    capabilities: Mapping[str, str] | None = None,
) -> Dimension:
    """An axis with the forms in which its values can be stated.

    `others` are the table's axes; `capabilities` gives what GPUs reported about themselves.
    """
    listed = tuple(sorted(values))
    ranks = _ranks(axis, listed) if _may_have_thresholds(axis, listed) else None
    forms = [Form(axis, listed, ranks or (None,) * len(listed))]
    facts = [derived(axis, value) for value in listed]
    for fact, value in zip(facts, listed, strict=True):
        if capabilities and axis == "gpu" and value in capabilities:
            fact["gpu.sm"] = capabilities[value]
    taken = {other.lower() for other in others}
    for name in _DERIVED:
        labels = tuple(fact.get(name) for fact in facts)
        if name not in taken and len(set(labels)) > 1:
            forms.append(Form(name, labels, _ranks(name, labels) or (None,) * len(listed), is_derived=True))
    return Dimension(axis, listed, tuple(forms), _SETS if is_ordered(axis) else _SETS_IF_GUESSED)


def _may_have_thresholds(axis: str, values: Sequence[str]) -> bool:
    """Whether the order of the values, if they have one, means something."""
    if is_ordered(axis):
        return True
    placed = in_order(axis, (value for value in values if order_key(axis, value)))
    is_switch = len(placed) == 2 and (variable_of(axis) or all(map(str.isdecimal, values)))
    if is_switch or _SEED.search(axis):
        return False
    # 0.25 comes after 0.5 as a version and before it as a number, and a variable may hold either.
    numbers = [float(value) for value in placed if re.fullmatch(r"\d+(\.\d+)?", value)]
    return not variable_of(axis) or numbers == sorted(numbers)


def in_listed_order(one: Dimension, listed: Sequence[str]) -> Dimension:
    """The dimension ordered as listed, for values such as commits that have no other order."""
    return replace(one, forms=(replace(one.forms[0], ranks=tuple(map(listed.index, one.values))),))


def is_short(dimension: Dimension) -> bool:
    """Whether all its terms are listed, whatever the evidence."""
    return len(dimension.values) <= _ALL_SUBSETS


@lru_cache(maxsize=256)
def terms_of(dimension: Dimension, tally: Tally | None = None) -> Terms:
    """The axis's terms. Those that pick the same values are one, with their joint prior."""
    size = len(dimension.values)
    weights = [_DERIVED[form.axis] if form.is_derived else 1.0 for form in dimension.forms]
    priors: dict[frozenset[int], float] = defaultdict(float)
    best: dict[frozenset[int], ValueSet] = {}
    for form, weight in zip(dimension.forms, weights, strict=True):
        for value_set, prior in _value_sets(dimension, form, tally):
            if 0 < len(value_set.members) < size and prior > 0:
                priors[value_set.members] += prior * weight / sum(weights)
                best[value_set.members] = max(
                    best.get(value_set.members, value_set), value_set, key=generality
                )
    masks = np.zeros((len(best), size), dtype=bool)
    for row, members in enumerate(best):
        masks[row, list(members)] = True
    return Terms(tuple(best.values()), masks, np.array([log(priors[members]) for members in best]))


def generality(value_set: ValueSet) -> tuple[bool, int, bool]:
    """Sorts the ways to say one thing, the one to prefer last."""
    form = value_set.form
    whole = not value_set.is_range or all(form.ranks[member] is not None for member in value_set.members)
    speaks_well = whole and (value_set.is_range or form.is_derived)
    # A wheel's CUDA says more than a list of its versions, and less than a range or one version.
    is_list = not value_set.is_range and len(value_set.members) > 1
    plainness = 2 * (form.axis == "cuda") if form.is_derived else 1 if is_list else 3
    return (speaks_well and form.is_derived and form.axis != "cuda", plainness, value_set.is_range)


def _ranks(axis: str, labels: Sequence[str | None]) -> tuple[int | None, ...] | None:
    keys = [order_key(axis, text) if text else () for text in labels]
    order = {key: rank for rank, key in enumerate(sorted({key for key in keys if key}))}
    return tuple(map(order.get, keys)) if len(order) > 1 else None


def _value_sets(dimension: Dimension, form: Form, tally: Tally | None) -> Iterator[tuple[ValueSet, float]]:
    if form.levels:
        yield from _ranges(dimension, form, tally)
    if form.is_derived and form.levels:
        return
    by_label: dict[str, list[int]] = defaultdict(list)
    for position, text in enumerate(form.labels):
        if text is not None:
            by_label[canonical(form.axis, text) if form.is_derived else text].append(position)
    blocks = list(by_label.values())
    count = len(blocks) + (None in form.labels)
    # Values that the order cannot tell apart, or cannot place, are left to sets.
    share = max(dimension.set_share, 1 - form.levels / count)
    for subset in _subsets(blocks, tally):
        if 0 < len(subset) < count:
            members = frozenset(position for block in subset for position in blocks[block])
            # Every size is equally likely, so one bad value is likelier than a given half of them.
            yield ValueSet(members, form), share / (count - 1) * exp(-log_choose(count, len(subset)))


def _subsets(blocks: Sequence[Sequence[int]], tally: Tally | None) -> Iterable[frozenset[int]]:
    every = range(len(blocks))
    if tally is None or len(blocks) <= _ALL_SUBSETS:
        return [frozenset(subset) for size in every for subset in combinations(every, size + 1)]
    failures = [sum(tally.failures[position] for position in block) for block in blocks]
    runs = [sum(tally.runs[position] for position in block) for block in blocks]
    ranked = sorted(every, key=lambda block: (-failures[block] / max(runs[block], 1), runs[block]))
    failing = frozenset(block for block in every if failures[block])
    untried = frozenset(block for block in every if not runs[block])
    edge = max(0, len(failing) - _NEIGHBOURS // 2)
    near = ranked[edge : edge + _NEIGHBOURS]
    return dict.fromkeys(
        [
            failing,
            failing | untried,
            *(failing ^ {block} for block in near),
            *(frozenset([block]) for block in ranked[:_NEIGHBOURS]),
            *(frozenset(every) - {block} for block in ranked[-_NEIGHBOURS:]),
            *(frozenset(ranked[:size]) for size in range(1, len(ranked), 1 + len(ranked) // _NEIGHBOURS)),
        ]
    )


def _ranges(dimension: Dimension, form: Form, tally: Tally | None) -> Iterator[tuple[ValueSet, float]]:
    top = form.levels - 1
    at_rank: list[list[int]] = [[] for _ in range(form.levels)]
    for position, rank in enumerate(form.ranks):
        if rank is not None:
            at_rank[rank].append(position)
    loose = [position for position, rank in enumerate(form.ranks) if rank is None]
    # `latest` or an unknown GPU is in no range, but may fail along with one.
    extras = list(dict.fromkeys([(), tuple(loose), *((position,) for position in loose[:3])]))
    known = [] if form.is_derived else [(*span, 1 / len(dimension.spans)) for span in dimension.spans]
    for low, high, prior in (*_bounds(at_rank, tally), *known):
        inside = frozenset(position for rank in range(low, high + 1) for position in at_rank[rank])
        value_set = ValueSet(inside, form, has_min=low > 0, has_max=high < top)
        for extra in extras:
            yield replace(value_set, members=inside.union(extra)), prior / len(extras)


def _bounds(at_rank: Sequence[Sequence[int]], tally: Tally | None) -> Iterator[tuple[int, int, float]]:
    top = len(at_rank) - 1
    lows, highs = dict.fromkeys(range(1, top + 1), 1.0), dict.fromkeys(range(top), 1.0)
    near_lows, near_highs = lows, highs
    if tally and top >= _ALL_WINDOWS:
        failures, runs = (
            np.array([sum(of[p] for p in at) for at in at_rank]) for of in (tally.failures, tally.runs)
        )
        near_lows = _cuts(failures, runs)
        near_highs = {top - cut: weight for cut, weight in _cuts(failures[::-1], runs[::-1]).items()}
        if top >= _ALL_THRESHOLDS:
            lows, highs = near_lows, near_highs
    windows = comb(top, 2)
    each = (_THRESHOLDS if windows else _THRESHOLDS + _WINDOWS) / (2 * top)
    yield from ((low, top, each * weight) for low, weight in lows.items())
    yield from ((0, high, each * weight) for high, weight in highs.items())
    if windows:
        for low, below in near_lows.items():
            for high, above in near_highs.items():
                if low <= high:
                    yield low, high, _WINDOWS / windows * below * above


def _cuts(failures: NDArray[np.float64], runs: NDArray[np.float64]) -> dict[int, float]:
    """Lower bounds worth listing, each with the number of bounds that it stands for.

    They lie at doubling distances below the first failure and below the start of the densest stretch of
    failures, so that the evidence can pin a bound exactly and a search can halve what is left.
    """
    top = len(runs) - 1
    excess = np.cumsum(failures - runs * failures.sum() / max(runs.sum(), 1))
    before = np.concatenate([[0.0], excess[:-1]])
    end = int(np.argmax(excess - np.minimum.accumulate(before)))
    start = end - int(np.argmin(before[end::-1]))
    anchors = {start, int(np.argmax(failures > 0))}
    steps = [-1, 0, *(2**power for power in range(top.bit_length()))]
    wanted = {anchor - step for anchor in anchors for step in steps} | {1, top // 2, top}
    cuts = np.array(sorted(cut for cut in wanted if 1 <= cut <= top))
    edges = np.concatenate([[0.5], (cuts[:-1] + cuts[1:]) / 2, [top + 0.5]])
    return dict(zip(cuts.tolist(), np.diff(edges).tolist(), strict=True))
