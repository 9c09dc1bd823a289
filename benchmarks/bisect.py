"""How often `bisect` is right, and the runs that it needs. Run: python -m benchmarks.bisect"""

import argparse
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import mean

from benchmarks.planted import drive, grid, outcome, space_of
from runner.search.bisect import Bisection

VERSIONS = grid((60,), ordered=1)


@dataclass(frozen=True)
class Result:
    right: bool
    runs: int


def boundary(rate: float, steady: bool, rng: random.Random) -> tuple[Result, Result]:
    ((axis, values),) = VERSIONS.items()
    cut, broke = rng.randrange(1, len(values)), rng.random() < 0.5

    def fails(position: int) -> bool:
        return (position >= cut) == broke and rng.random() < rate

    bisection = Bisection(space_of(VERSIONS), axis, steady=steady)
    observations = drive(bisection, lambda cell: outcome(cell, fails(values.index(cell[axis]))))
    summary = bisection.summary()
    found, planted = summary.boundary, (values[cut - 1], values[cut])
    is_right = found is not None and (found.good, found.bad) == (planted if broke else planted[::-1])
    usual, runs = plain_bisection(fails, len(values))
    return Result(is_right and summary.stopped == "confidence", len(observations)), Result(
        usual == (cut, broke), runs
    )


def plain_bisection(fails: Callable[[int], bool], count: int) -> tuple[tuple[int, bool] | None, int]:
    low, high, runs = 0, count - 1, 2
    broke = fails(high)
    if fails(low) == broke:
        return None, runs
    while high - low > 1:
        middle, runs = (low + high) // 2, runs + 1
        low, high = (low, middle) if fails(middle) == broke else (middle, high)
    return (high, broke), runs


CASES = {
    "bisect --steady": partial(boundary, 1.0, True),
    "bisect, steady but undeclared": partial(boundary, 1.0, False),
    "bisect, fires 50%": partial(boundary, 0.5, False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2026)
    options = parser.parse_args()
    for name, case in CASES.items():
        results = [case(random.Random(f"{options.seed} {name} {number}")) for number in range(options.cases)]
        for side in zip(*results, strict=True):
            print(
                f"{name}: {mean(one.right for one in side):.1%} in {mean(one.runs for one in side):.1f} runs"
            )


if __name__ == "__main__":
    main()
