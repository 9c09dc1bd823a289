"""Findings in worlds that break the model's assumptions. Run: python -m benchmarks.untidy [WORD...]"""

import argparse
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count

from benchmarks.planted import Cause, causes_in, cells_of, drive, grid, meets, outcome, plant, space_of
from runner.analysis.analyse import analyse
from runner.model import Axes, Cell, Evidence, Finding, Observation, Outcome
from runner.search.adaptive import AdaptiveSearch
from runner.search.grid import FullGrid

SHAPES = ((4, 3, 2, 2), (6, 4, 2), (4, 4, 3), (6, 2, 2, 2), (3, 2, 2, 2, 2))  # of 48 cells
WIDE = grid((4, 3, 3, 2, 2, 2), ordered=2)  # 288 cells
Fails = Callable[[Cell], bool]
Scores = dict[str, float]


def by_run(axes: Axes, fails: Fails, rng: random.Random, repeat: int | None = None) -> Evidence:
    def evidence(observations: Sequence[Observation]) -> Evidence:
        return Evidence("planted", axes, tuple(observations))

    confirm = None if repeat else lambda observations: analyse(evidence(observations)).findings
    strategy = FullGrid(list(cells_of(axes)), repeat or 1, confirm, seed=rng.getrandbits(32))
    return evidence(drive(strategy, lambda cell: outcome(cell, fails(cell))))


def by_search(axes: Axes, fails: Fails, rng: random.Random) -> Evidence:
    search = AdaptiveSearch(space_of(axes))
    observations = drive(search, lambda cell: outcome(cell, fails(cell)))
    return Evidence("planted", axes, tuple(observations), command="search", search=search.summary())


def by_sample(axes: Axes, fails: Fails, rng: random.Random) -> Evidence:
    return by_hand([(cell, fails(cell)) for cell in rng.sample(list(cells_of(axes)), 50)])


def by_hand(rows: Sequence[tuple[Cell, bool]]) -> Evidence:
    observations = (
        Observation(cell, Outcome.FAIL if failed else Outcome.PASS, 1, int(failed), reported=True)
        for cell, failed in rows
    )
    return Evidence("thread", {}, tuple(observations), command="explain")


def finding_of(evidence: Evidence) -> Finding:
    return next(iter(analyse(evidence).findings), Finding(None, "unexplained", "Nothing failed."))


def named(finding: Finding) -> set[str]:
    return {term.axis for one in finding.explanations[:1] for terms in one.when for term in terms}


def warm_up(rng: random.Random) -> Iterator[bool]:
    runs = rng.randint(2, 12)
    return (run < runs for run in count())


def outage(rng: random.Random) -> Iterator[bool]:
    runs = rng.randint(2, 46)
    return (run >= runs for run in count())


def bursts(rng: random.Random) -> Iterator[bool]:
    """They last 2 to 8 runs on average, and take up a tenth to a half of the time."""
    ends, share = 1 / rng.uniform(2, 8), rng.uniform(0.1, 0.5)
    failing = rng.random() < share
    while True:
        yield failing
        failing ^= rng.random() < (ends if failing else ends * share / (1 - share))


def periodic(rng: random.Random) -> Iterator[bool]:
    period = rng.randint(2, 4)
    return (run % period == 0 for run in count())


def in_time(
    world: Callable[[random.Random], Iterator[bool]], gather: Callable[..., Evidence], rng: random.Random
) -> Scores:
    outcomes, shape = world(rng), rng.choice(SHAPES)
    evidence = gather(grid(rng.sample(shape, len(shape)), rng.randint(0, 2)), lambda _: next(outcomes), rng)
    return {"an axis is blamed": finding_of(evidence).status == "tracks", "runs": len(evidence.observations)}


def separate_causes(rng: random.Random, number: int, most_terms: int) -> list[Cause]:
    """Causes on different axes, so that no other list picks the same cells."""
    while sum(sizes := [rng.randint(1, most_terms) for _ in range(number)]) > len(WIDE):
        pass
    causes: list[Cause] = []
    for size in sizes:
        free = {axis: values for axis, values in WIDE.items() if not any(axis in one for one in causes)}
        causes.append(plant(rng, free, size))
    return causes


def all_named(causes_of: Callable[[random.Random], list[Cause]], rng: random.Random) -> Scores:
    causes = causes_of(rng)
    evidence = by_run(WIDE, lambda cell: any(meets(one, cell) for one in causes), rng)
    finding = finding_of(evidence)
    found = causes_in(finding.explanations[0], WIDE) if finding.status == "tracks" else []
    is_exact = len(found) == len(causes) and all(one in found for one in causes)
    return {"all named exactly": is_exact, "runs": len(evidence.observations)}


def no_difference(gather: Callable[..., Evidence], rng: random.Random) -> Scores:
    """One to three causes, which may share axes. But in a search, one in four fires half the time."""
    causes = [plant(rng, WIDE, rng.randint(1, 3)) for _ in range(rng.randint(1, 3))]
    rates = [rng.choice((1, 1, 1, 0.5)) for _ in causes] if gather is not by_search else [1] * len(causes)

    def rate(cell: Cell) -> float:
        return max((each for one, each in zip(causes, rates, strict=True) if meets(one, cell)), default=0)

    def matters(axis: str) -> bool:
        return any(rate(cell) != rate(Cell({**cell, axis: WIDE[axis][0]})) for cell in cells_of(WIDE))

    cleared = finding_of(gather(WIDE, lambda cell: rng.random() < rate(cell), rng)).irrelevant
    return {"it is false": any(map(matters, cleared)), "it is said": bool(cleared)}


def thread(rng: random.Random, rows: int, blank: float) -> list[Cell]:
    """Rows as people report them: 6 to 10 columns, most with a usual value, some left blank."""
    columns = {f"col{number}": rng.choice(("xy", "xxy", "xxyz")) for number in range(rng.randint(6, 10))}
    return [
        Cell((name, rng.choice(values)) for name, values in columns.items() if rng.random() >= blank)
        for _ in range(rows)
    ]


def coin_flips(rng: random.Random) -> Scores:
    cells = thread(rng, rng.randint(5, 8), rng.choice((0, 0.4)))
    return {"tracks": finding_of(by_hand([(cell, rng.random() < 0.5) for cell in cells])).status == "tracks"}


def listed_cause(rows: tuple[int, int], misreported: int, rng: random.Random) -> Scores:
    failed: list[bool] = []
    while len(set(failed)) < 2:
        cells, axis = thread(rng, rng.randint(*rows), 0), f"col{rng.randrange(6)}"
        value = rng.choice(cells)[axis]
        failed = [cell[axis] == value for cell in cells]
    wrong = rng.sample(range(len(cells)), misreported)
    finding = finding_of(by_hand([(cell, failed[at] != (at in wrong)) for at, cell in enumerate(cells)]))
    return {
        "tracks a wrong axis": finding.status == "tracks" and bool(named(finding) - {axis}),
        "the cause comes first": named(finding) == {axis},
    }


def steady_bug(rng: random.Random) -> Scores:
    axes = grid(rng.choice([(2,), (3,), (4,), (2, 2), (3, 2), (3, 3), (2, 2, 2)]), ordered=1)
    cause = plant(rng, axes, rng.randint(1, min(2, len(axes))))
    evidence = by_run(axes, partial(meets, cause), rng)
    finding = finding_of(evidence)
    is_right = finding.status == "tracks" and causes_in(finding.explanations[0], axes) == [cause]
    return {"tracks it": is_right, "runs": len(evidence.observations) - space_of(axes).size}


GATHERED = {"run": by_run, "run --repeat 3": partial(by_run, repeat=3), "search": by_search}
CASES: dict[str, Callable[[random.Random], Scores]] = {
    **{
        f"{world.__name__}, {name}": partial(in_time, world, gather)
        for world in (warm_up, outage, bursts)
        for name, gather in GATHERED.items()
    },
    "periodic, run": partial(in_time, periodic, by_run),
    "three causes, run": partial(all_named, lambda rng: separate_causes(rng, 3, 3)),
    "four terms, run": partial(all_named, lambda rng: [plant(rng, WIDE, 4)]),
    "no difference, run": partial(no_difference, by_run),
    "no difference, 50 rows": partial(no_difference, by_sample),
    "no difference, search": partial(no_difference, by_search),
    "thread of coin flips": coin_flips,
    "thread of 5 to 8 rows": partial(listed_cause, (5, 8), 0),
    "thread of 8 to 16 rows, one misreported": partial(listed_cause, (8, 16), 1),
    "steady bug in 2 to 9 cells, runs added": steady_bug,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=500)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("only", nargs="*", help="words in the names of the cases to run")
    options = parser.parse_args()
    for name, case in CASES.items():
        if options.only and not any(word in name for word in options.only):
            continue
        totals: Counter[str] = Counter()
        for number in range(options.cases):
            totals.update(case(random.Random(f"{options.seed} {name} {number}")))
        means = (
            f"{key} {total / options.cases:{'.1f' if key == 'runs' else '.1%'}}"
            for key, total in totals.items()
        )
        print(f"{name}: {'; '.join(means)}", flush=True)


if __name__ == "__main__":
    main()
