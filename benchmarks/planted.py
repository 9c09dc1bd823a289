"""Grids with a planted cause, for the benchmarks of findings and of the search."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from runner.axes.space import Space
from runner.model import Axes, Cell, Explanation, Matrix, Observation, Outcome, Script, Term
from runner.search.strategy import Strategy

Cause = Mapping[str, frozenset[str]]
_CLOCK = itertools.count()


def grid(sizes: Sequence[int], ordered: int) -> Axes:
    """The first `ordered` axes hold versions, and the rest names."""
    axes = {}
    for index, size in enumerate(sizes):
        name = chr(ord("a") + index)
        if index < ordered:
            axes[f"pip.{name}"] = tuple(f"1.{minor}" for minor in range(size))
        else:
            axes[f"env.{name.upper()}"] = tuple(f"{name}{number}" for number in range(size))
    return axes


def space_of(axes: Axes, exclude: Sequence[Axes] = ()) -> Space:
    return Space(Matrix("planted", Script("true", "true"), axes, exclude=tuple(exclude)))


def cells_of(axes: Axes) -> Iterator[Cell]:
    return (Cell(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def plant(rng: random.Random, axes: Axes, terms: int) -> Cause:
    """The axes, and a proper range or subset of each, are drawn uniformly."""
    cause = {}
    for axis in rng.sample(list(axes), terms):
        values = axes[axis]
        if axis.startswith("pip."):
            ranges = [values[low:high] for low, high in itertools.combinations(range(len(values) + 1), 2)]
            cause[axis] = frozenset(rng.choice([one for one in ranges if len(one) < len(values)]))
        else:
            bits = rng.randrange(1, 2 ** len(values) - 1)
            cause[axis] = frozenset(value for place, value in enumerate(values) if bits >> place & 1)
    return cause


def meets(cause: Cause, cell: Mapping[str, str]) -> bool:
    return all(cell[axis] in values for axis, values in cause.items())


def causes_in(explanation: Explanation, axes: Axes) -> list[Cause]:
    def values(term: Term) -> frozenset[str]:
        listed = axes[term.axis]
        if term.values is not None:
            return frozenset(term.values)
        low, high = listed.index(term.min or listed[0]), listed.index(term.max or listed[-1])
        return frozenset(listed[low : high + 1])

    return [{term.axis: values(term) for term in terms} for terms in explanation.when]


def outcome(cell: Cell, failed: bool) -> Observation:
    if failed:
        return Observation(cell, Outcome.FAIL, 1, 1, signature="RuntimeError: planted")
    return Observation(cell, Outcome.PASS, 1)


@dataclass
class EvenCosts:
    """Every cell can start at once and costs the same."""

    def cost(self, cell: Cell) -> float | None:
        return 1.0

    def can_start(self, cell: Cell) -> bool:
        return True


def drive(
    strategy: Strategy, run: Callable[[Cell], Observation], costs: EvenCosts | None = None, jobs: int = 1
) -> list[Observation]:
    """Play the scheduler's part: keep up to `jobs` cells running, and finish the oldest first."""
    costs = costs or EvenCosts()
    observations: list[Observation] = []
    pending: list[Cell] = []
    while True:
        while len(pending) < jobs and (proposed := strategy.propose(costs, tuple(pending))):
            pending.extend(proposed)
        if not pending:
            return observations
        observations.append(replace(run(pending.pop(0)), started=f"{next(_CLOCK):012}"))
        strategy.observe(observations[-1])
