"""How often `shrink` is exact, and the runs that it needs, beside ddmin. Run: python -m benchmarks.shrink"""

import argparse
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import mean

from tabulate import tabulate

from benchmarks.planted import drive, outcome, space_of
from runner.analysis.culprits import culprits
from runner.model import Axes, Cell, Environment, Matrix, Metric, Observation, Outcome, Script
from runner.search.shrink import Shrink
from runner.search.symptoms import symptoms_of

OLD, NEW = "1.0", "2.0"


@dataclass(frozen=True)
class World:
    """Packages with an old and a new version each. A mixture is the set of those that are new."""

    names: Sequence[str]
    causes: Sequence[frozenset[str]]  # any of them is enough
    needs: Collection[tuple[str, str]] = ()  # the first cannot be new unless the second is
    is_declared: bool = True  # whether the packages' metadata tells the needs
    fires: Callable[[bool], bool] = bool  # whether a run fails, given whether it has a cause
    number: Callable[[Collection[str], bool], float] | None = None  # a metric, in place of a failure

    @property
    def axes(self) -> Axes:
        return {f"pip.{name}": (OLD, NEW) for name in self.names}

    @property
    def answer(self) -> set[str]:
        """The causes, and all without which they cannot be installed."""
        found = set().union(*self.causes)
        while more := {needed for name, needed in self.needs if name in found} - found:
            found |= more
        return found

    def result(self, new: Collection[str]) -> bool | None:
        """None if the mixture cannot be installed."""
        if any(name in new and needed not in new for name, needed in self.needs):
            return None
        return self.fires(any(cause.issubset(new) for cause in self.causes))

    def run(self, cell: Cell) -> Observation:
        versions = {axis.removeprefix("pip."): value for axis, value in cell.items()}
        new = {name for name, version in versions.items() if version == NEW}
        failed = self.result(new)
        if failed is None:
            return Observation(cell, Outcome.UNBUILDABLE)
        requirements = defaultdict(list)
        for number, (name, needed) in enumerate(self.needs if self.is_declared else ()):
            # A need comes from a floor in the new release, or from a cap in the other's old one.
            if number % 2 and versions[name] == NEW:
                requirements[name].append(f"{needed}>={NEW}")
            if not number % 2 and versions[needed] == OLD:
                requirements[needed].append(f"{name}<{NEW}")
        built = Environment(cell.key, packages=versions, requirements=requirements)
        if self.number:
            return replace(outcome(cell, False), environment=built, metric=self.number(new, failed))
        return replace(outcome(cell, failed), environment=built)


def world(
    rng: random.Random, sizes: Sequence[int] = (1,), rate: float = 1, stray: float = 0, declared: bool = True
) -> World:
    """40 changes and four conflicts, of which each binds one way or both with equal odds."""
    names = [f"p{number}" for number in range(40)]
    needs = []
    for _ in range(4):
        pair = rng.sample(names, 2)
        needs += [(pair[0], pair[1]), (pair[1], pair[0])][: rng.choice((1, 2))]
    planted = iter(rng.sample(names, sum(sizes)))
    causes = [frozenset(next(planted) for _ in range(size)) for size in sizes]
    return World(names, causes, needs, declared, lambda is_bad: rng.random() < (rate if is_bad else stray))


def slowdown(rng: random.Random, ratio: float, offset: float = 0.01, drift: float = 0) -> World:
    """3% noise, one run in twenty slower by up to three times, and an offset for each environment."""
    offsets: dict[frozenset[str], float] = defaultdict(lambda: rng.gauss(0, offset))
    machine = [0.0]

    def number(new: Collection[str], is_bad: bool) -> float:
        machine[0] += rng.gauss(0, drift)
        outlier = rng.uniform(1.2, 3) if rng.random() < 0.05 else 1
        return ratio**is_bad * outlier * rng.lognormvariate(offsets[frozenset(new)] + machine[0], 0.03)

    return replace(world(rng, (1,) * (ratio != 1)), number=number)


def shrinking(planted: World, steady: bool = False, budget: int | None = None) -> Shrink:
    metric = Metric("(.*)") if planted.number else None
    symptoms = partial(symptoms_of, Matrix("planted", Script("true"), planted.axes, metric=metric), steady)
    return Shrink(space_of(planted.axes), symptoms, steady=steady, budget=budget)


@dataclass(frozen=True)
class Result:
    exact: bool
    wrong: bool  # it names culprits, and leaves out a cause or names one that is not needed
    runs: int  # a mixture that cannot be installed counts too
    builds: int


def _result(planted: World, named: set[str], runs: int, builds: int) -> Result:
    return Result(named == planted.answer, bool(named) and named != planted.answer, runs, builds)


def shrunk(planted: World, steady: bool = False) -> Result:
    strategy = shrinking(planted, steady)
    runs = drive(strategy, planted.run)
    named = {culprit.name for culprit in culprits(strategy.summary().shrinking)}
    return _result(planted, named, len(runs), len({seen.cell for seen in runs}))


def ddmin(planted: World) -> Result:
    """Zeller and Hildebrandt's, with both ends counted and no mixture run twice."""
    known: dict[frozenset[str], bool | None] = {}

    def fails(names: Sequence[str]) -> bool:
        if (key := frozenset(names)) not in known:
            known[key] = planted.result(key)
        return bool(known[key])

    kept, parts = list(planted.names), 2
    if fails([]) or not fails(kept):
        return _result(planted, set(), len(known), len(known))
    while len(kept) > 1:
        chunks = [kept[len(kept) * at // parts : len(kept) * (at + 1) // parts] for at in range(parts)]
        if chunk := next(filter(fails, chunks), None):
            kept, parts = chunk, 2
        elif rest := next(filter(fails, ([one for one in kept if one not in c] for c in chunks)), None):
            kept, parts = rest, max(parts - 1, 2)
        elif parts < len(kept):
            parts = min(2 * parts, len(kept))
        else:
            break
    return _result(planted, set(kept), len(known), len(known))


CASES: dict[str, tuple[Callable[[random.Random], World], bool]] = {
    "one culprit, --steady": (world, True),
    "a pair, --steady": (partial(world, sizes=(2,)), True),
    "either of two, --steady": (partial(world, sizes=(1, 1)), True),
    "conflicts that no metadata tells, --steady": (partial(world, declared=False), True),
    "steady, but not declared": (world, False),
    "fires half the time": (partial(world, rate=0.5), False),
    "good mixtures fail 10%": (partial(world, stray=0.1), False),
    "noise at 30%": (partial(world, sizes=(), stray=0.3), False),
    "number: twice as high": (partial(slowdown, ratio=2), False),
    "number: 15% higher": (partial(slowdown, ratio=1.15), False),
    "number: no change, 2% between environments": (partial(slowdown, ratio=1, offset=0.02), False),
    "number: no change, on a drifting machine": (partial(slowdown, ratio=1, drift=0.05), False),
}


def _columns(results: Sequence[Result]) -> list[str]:
    return [
        f"{mean(one.exact for one in results):.1%}",
        f"{mean(one.wrong for one in results):.1%}",
        f"{mean(one.runs for one in results):.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("only", nargs="*", help="how the names of the cases to run begin")
    options = parser.parse_args()
    rows = []
    for name, (make, steady) in CASES.items():
        if options.only and not any(name.startswith(word) for word in options.only):
            continue
        seeds = [f"{options.seed} {name} {number}" for number in range(options.cases)]
        ours = [shrunk(make(random.Random(seed)), steady) for seed in seeds]
        peer = [ddmin(make(random.Random(seed))) for seed in seeds]
        theirs = [] if name.startswith("number") else _columns(peer)  # it takes a pass or a failure
        rows.append([name, *_columns(ours), f"{mean(one.builds for one in ours):.1f}", *theirs])
        print(*rows[-1], sep="; ", file=sys.stderr, flush=True)  # a case takes up to minutes
    columns = ["exact", "wrong", "mean runs"]
    print(tabulate(rows, ["", *columns, "builds", *(f"ddmin: {one}" for one in columns)], "github"))


if __name__ == "__main__":
    main()
