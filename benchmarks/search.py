"""The runs that `search` needs, beside the usual ways. Run: python -m benchmarks.search"""

from __future__ import annotations

import argparse
import itertools
import random
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from statistics import mean

from tabulate import tabulate

from benchmarks.planted import Cause, causes_in, cells_of, drive, grid, meets, outcome, plant, space_of
from runner.analysis.analyse import analyse
from runner.model import Axes, Cell, Evidence, Finding, Observation
from runner.search.adaptive import AdaptiveSearch

AXES = grid((4, 4, 4, 4, 3, 2, 2), ordered=3)


@dataclass(frozen=True)
class Result:
    right: bool
    runs: int


Case = Callable[[random.Random], tuple[Result, Result]]  # ours, and the usual way's


def searched(
    axes: Axes, fails: Callable[[Cell], bool], start: Cell | None = None
) -> tuple[Finding | None, str, list[Observation]]:
    search = AdaptiveSearch(space_of(axes), start=start)
    observations = drive(search, lambda cell: outcome(cell, fails(cell)))
    summary = search.summary()
    report = analyse(Evidence("planted", axes, tuple(observations), command="search", search=summary))
    return next(iter(report.findings), None), summary.stopped, observations


@cache
def pairwise() -> list[Cell]:
    """A greedy covering array."""
    pairs = {cell: set(itertools.combinations(cell.items(), 2)) for cell in cells_of(AXES)}
    left = set().union(*pairs.values())
    chosen = []
    while left:
        chosen.append(max(pairs, key=lambda cell: len(pairs[cell] & left)))
        left -= pairs[chosen[-1]]
    return chosen


def pairwise_then_one_factor(fails: Callable[[Cell], bool], start: Cell | None) -> tuple[Cause | None, int]:
    """Stop the covering array at its first failure, then change one value of that cell at a time."""
    design = [start] if start else pairwise()
    runs, failing = next(((n, cell) for n, cell in enumerate(design, 1) if fails(cell)), (len(design), None))
    if failing is None:
        return None, runs
    bad = {
        axis: frozenset(v for v in values if v == failing[axis] or fails(Cell({**failing, axis: v})))
        for axis, values in AXES.items()
    }
    cause = {axis: values for axis, values in bad.items() if len(values) < len(AXES[axis])}
    return cause, runs + sum(len(values) - 1 for values in AXES.values())


def one_cause(
    terms: Sequence[int], rate: float, from_failure: bool, rng: random.Random
) -> tuple[Result, Result]:
    cause = plant(rng, AXES, rng.choice(terms))
    start = (
        Cell({axis: rng.choice(sorted(cause.get(axis, AXES[axis]))) for axis in AXES})
        if from_failure
        else None
    )

    def fails(cell: Cell) -> bool:
        return meets(cause, cell) and rng.random() < rate

    finding, stopped, observations = searched(AXES, fails, start)
    found = causes_in(finding.explanations[0], AXES) if finding and finding.explanations else []
    usual, runs = pairwise_then_one_factor(fails, start)
    return Result(stopped == "confidence" and found == [cause], len(observations)), Result(
        usual == cause, runs
    )


def two_causes(rng: random.Random) -> tuple[Result, Result]:
    first = plant(rng, AXES, rng.choice((1, 2)))
    second = plant(rng, {axis: AXES[axis] for axis in AXES if axis not in first}, rng.choice((1, 2)))

    def fails(cell: Cell) -> bool:
        return meets(first, cell) or meets(second, cell)

    finding, _, observations = searched(AXES, fails)
    found = causes_in(finding.explanations[0], AXES) if finding and finding.explanations else []
    both = ([first, second], [second, first])
    usual, runs = pairwise_then_one_factor(fails, None)
    return Result(found in both, len(observations)), Result([usual] in both, runs)


def noise(rng: random.Random) -> tuple[Result, Result]:
    """The right answer is to name nothing."""

    def fails(cell: Cell) -> bool:
        return rng.random() < 0.3

    finding, _, observations = searched(AXES, fails)
    usual, runs = pairwise_then_one_factor(fails, None)
    return Result(finding is None or finding.status != "tracks", len(observations)), Result(not usual, runs)


CASES: dict[str, Case] = {
    "one or two terms": partial(one_cause, (1, 2), 1.0, False),
    "three terms, from a failing cell": partial(one_cause, (3,), 1.0, True),
    "one term, fires 30%": partial(one_cause, (1,), 0.3, False),
    "noise at 30%": noise,
    "two causes": two_causes,
}


def million_cells(seed: int) -> str:
    axes = grid((10,) * 6, ordered=3)
    cause = plant(random.Random(seed), axes, 2)
    moments = [time.process_time()]

    def fails(cell: Cell) -> bool:
        moments.append(time.process_time())
        return meets(cause, cell)

    finding, _, observations = searched(axes, fails)
    slowest = max(later - earlier for earlier, later in itertools.pairwise(moments))
    is_exact = finding is not None and causes_in(finding.explanations[0], axes) == [cause]
    return f"A million cells: {len(observations)} runs, exact: {is_exact}, slowest choice {slowest:.2f} CPU s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("only", nargs="*", help="words in the names of the settings to run")
    options = parser.parse_args()
    rows = []
    for name, case in CASES.items():
        if options.only and not any(word in name for word in options.only):
            continue
        results = [case(random.Random(f"{options.seed} {name} {number}")) for number in range(options.cases)]
        row = [name]
        for side in zip(*results, strict=True):
            runs = [one.runs for one in side]
            row += [f"{mean(one.right for one in side):.1%}", f"{mean(runs):.1f} ({max(runs)})"]
        print(*row, sep="; ", file=sys.stderr, flush=True)  # a setting takes minutes
        rows.append(row)
    print(tabulate(rows, ["", "right", "mean runs (most)", "usual way: right", "runs"], "github"))
    print(f"The full grid takes {space_of(AXES).size:,} runs for each repeat.")
    print(million_cells(options.seed))


if __name__ == "__main__":
    main()
