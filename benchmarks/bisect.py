"""How often `bisect` is right, and the runs that it needs. Run: python -m benchmarks.bisect"""

import argparse
import itertools
import random
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import mean

from tabulate import tabulate

from benchmarks.planted import causes_in, drive, grid, outcome, space_of
from runner.analysis.analyse import analyse
from runner.model import Cell, Evidence, Observation, Outcome
from runner.search.bisect import Bisection


@dataclass(frozen=True)
class History:
    is_bad: Sequence[bool]  # by version
    fails: Callable[[int], bool]  # runs a version
    untestable: range = range(0)
    key: Hashable = None  # where no luck is involved: histories with one key run alike, so one is run

    @property
    def boundaries(self) -> set[tuple[int, int]]:
        """The good and the bad version of each."""
        testable = [at for at in range(len(self.is_bad)) if at not in self.untestable]
        changes = [
            pair for pair in itertools.pairwise(testable) if self.is_bad[pair[0]] != self.is_bad[pair[1]]
        ]
        return {(high, low) if self.is_bad[low] else (low, high) for low, high in changes}


@dataclass(frozen=True)
class Result:
    right: bool  # it states every boundary, and no other
    wrong: bool  # it states a false one, or the finding is `tracks` where the version does not matter
    agrees: bool  # the finding is `tracks` on the same versions, or neither states anything
    runs: int


def bisected(history: History, steady: bool = False, jobs: int = 1) -> Result:
    axes = grid((len(history.is_bad),), ordered=1)
    ((axis, values),) = axes.items()

    def run(cell: Cell) -> Observation:
        position = values.index(cell[axis])
        if position in history.untestable:
            return Observation(cell, Outcome.UNBUILDABLE)
        return outcome(cell, history.fails(position))

    bisection = Bisection(space_of(axes), axis, steady=steady)
    observations = tuple(drive(bisection, run, jobs=jobs))
    summary = bisection.summary()
    report = analyse(Evidence("planted", axes, observations, command="bisect", search=summary, steady=steady))
    stated = {
        (values.index(one.good), values.index(one.bad))
        for one in ((summary.boundary, *summary.boundary.further) if summary.boundary else ())
        if one.good and one.bad
    }
    blamed = {
        values.index(value)
        for finding in report.findings
        if finding.status == "tracks"
        for cause in causes_in(finding.explanations[0], axes)
        for value in cause[axis]
    }
    agrees = all(good not in blamed and bad in blamed for good, bad in stated) if stated else not blamed
    is_wrong = any(history.is_bad[good] or not history.is_bad[bad] for good, bad in stated)
    is_wrong |= bool(blamed) and not history.boundaries
    return Result(stated == history.boundaries and not is_wrong, is_wrong, agrees, len(observations))


def plain_bisection(history: History) -> Result:
    low, high, runs = 0, len(history.is_bad) - 1, 2
    broke = history.fails(high)
    if history.fails(low) == broke:
        return Result(not history.boundaries, False, True, runs)
    while high - low > 1:
        middle, runs = (low + high) // 2, runs + 1
        low, high = (low, middle) if history.fails(middle) == broke else (middle, high)
    stated = {(low, high) if broke else (high, low)}
    return Result(stated == history.boundaries, not stated <= history.boundaries, True, runs)


def _history(rng: random.Random, cuts: Sequence[int], rate: float = 1, stray: float = 0) -> History:
    starts_bad = rng.random() < 0.5
    is_bad = [starts_bad != (sum(at >= cut for cut in cuts) % 2 == 1) for at in range(60)]
    key = tuple(is_bad) if (rate, stray) == (1, 0) else None
    return History(is_bad, lambda at: rng.random() < (rate if is_bad[at] else stray), key=key)


def boundaries(rng: random.Random, count: int = 1, rate: float = 1, stray: float = 0) -> History:
    return _history(rng, rng.sample(range(1, 60), count), rate, stray)


def window(rng: random.Random, widths: range, rate: float = 1) -> History:
    """Of failing versions or of passing ones, with equal odds."""
    width = rng.choice(widths)
    low = rng.randrange(1, 60 - width)
    return _history(rng, (low, low + width), rate)


def untestable(rng: random.Random) -> History:
    history, low = boundaries(rng), rng.randrange(1, 50)
    return History(history.is_bad, history.fails, range(low, low + 10))


def _in_time(fails: Callable[[int], bool], key: Hashable = None) -> History:
    """48 versions that do not matter. `fails` takes the number of runs so far."""
    runs = itertools.count()
    return History([False] * 48, lambda _: fails(next(runs)), key=key)


def warm_up(rng: random.Random) -> History:
    first = rng.randint(2, 12)
    return _in_time(lambda runs: runs < first, key=first)


def outage(rng: random.Random) -> History:
    moment = rng.randint(1, 40)
    return _in_time(lambda runs: runs >= moment, key=moment)


def bursts(rng: random.Random, length: float, share: float) -> History:
    """Bursts of that mean length, which take that share of the runs."""
    failing = [rng.random() < share]

    def fails(_: int) -> bool:
        change = 1 / length if failing[-1] else share / (1 - share) / length
        failing.append(failing[-1] != (rng.random() < change))
        return failing[-1]

    return _in_time(fails)


def noise(rng: random.Random) -> History:
    return _in_time(lambda _: rng.random() < 0.3)


@dataclass(frozen=True)
class Case:
    history: Callable[[random.Random], History]
    steady: bool = False
    jobs: int = 1

    def results(self, seeds: Sequence[str]) -> Iterator[Result]:
        known: dict[Hashable, Result] = {}
        for seed in seeds:
            history = self.history(random.Random(seed))
            if (key := history.key or seed) not in known:
                known[key] = bisected(history, self.steady, self.jobs)
            yield known[key]


CASES = {
    "--steady": Case(boundaries, steady=True),
    "steady, but not declared": Case(boundaries),
    "fires half the time": Case(partial(boundaries, rate=0.5)),
    "good versions fail 10%": Case(partial(boundaries, stray=0.1)),
    "ten versions are untestable": Case(untestable),
    "a window of 2 to 20": Case(partial(window, widths=range(2, 21))),
    "a window of 2 to 20, --steady": Case(partial(window, widths=range(2, 21)), steady=True),
    "a window of one": Case(partial(window, widths=range(1, 2))),
    "three boundaries": Case(partial(boundaries, count=3)),
    "no boundary": Case(partial(boundaries, count=0)),
    "noise at 30%": Case(noise),
    "time: the first 2 to 12 runs fail": Case(warm_up),
    "time: all fail from some moment on": Case(outage),
    **{
        f"time: bursts of {length}, {share:.0%} of runs": Case(partial(bursts, length=length, share=share))
        for length, share in ((2, 0.2), (3, 0.5), (5, 0.3), (10, 0.5))
    },
    "4 jobs: --steady": Case(boundaries, steady=True, jobs=4),
    "4 jobs: good versions fail 10%": Case(partial(boundaries, stray=0.1), jobs=4),
    "4 jobs: bursts of 3, 50% of runs": Case(partial(bursts, length=3, share=0.5), jobs=4),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=500)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("only", nargs="*", help="how the names of the cases to run begin")
    options = parser.parse_args()
    rows = []
    for name, case in CASES.items():
        if options.only and not any(name.startswith(word) for word in options.only):
            continue
        seeds = [f"{options.seed} {name} {number}" for number in range(options.cases)]
        ours = list(case.results(seeds))
        plain = [plain_bisection(case.history(random.Random(seed))) for seed in seeds]
        row = [name, *_columns(ours), f"{mean(one.agrees for one in ours):.1%}", *_columns(plain)]
        print(*row, sep="; ", file=sys.stderr, flush=True)  # a case takes up to minutes
        rows.append(row)
    columns = ["right", "wrong", "mean runs (most)"]
    print(tabulate(rows, ["", *columns, "finding agrees", *(f"plain: {one}" for one in columns)], "github"))


def _columns(results: Sequence[Result]) -> list[str]:
    runs = [one.runs for one in results]
    right, wrong = mean(one.right for one in results), mean(one.wrong for one in results)
    return [f"{right:.1%}", f"{wrong:.1%}", f"{mean(runs):.1f} ({max(runs)})"]


if __name__ == "__main__":
    main()
