"""How often a planted shift in a number is found, beside medians. Run: python -m benchmarks.shifts"""

from __future__ import annotations

import argparse
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from statistics import geometric_mean, median

from tabulate import tabulate

from benchmarks.planted import Cause, causes_in, cells_of, drive, grid, meets, plant, space_of
from runner.analysis.analyse import analyse
from runner.model import Axes, Cell, Evidence, Metric, Observation, Outcome, Report
from runner.search.grid import FullGrid
from runner.search.number_bisect import NumberBisection
from runner.search.number_search import NumberSearch

SMALL, LINE, LARGE = grid((4, 3, 2), ordered=1), grid((60,), ordered=1), grid((6, 5, 3, 2), ordered=2)
PEER_RUNS = 9  # for each median of a bisection
TIMING = Metric(r"seconds: (\S+)")


@dataclass(frozen=True)
class World:
    """Nothing of it is told to the model."""

    shift: float = 1.0
    offset: float = 0.0  # the standard deviation of each cell's own level
    drift: float = 0.0  # over `span` runs
    load: float = 1.0  # what another process does to the runs, in bursts of about eight
    noise: float = 0.03
    outliers: float = 0.05  # slower by 1.2 to 3 times

    def machine(
        self, rng: random.Random, level: Callable[[Cell], float], span: int
    ) -> Callable[[Cell], Observation]:
        offsets: dict[Cell, float] = {}
        clock, is_loaded = count(), False

        def run(cell: Cell) -> Observation:
            nonlocal is_loaded
            is_loaded ^= rng.random() < 1 / 8
            value = level(cell) * offsets.setdefault(cell, rng.lognormvariate(0, self.offset))
            value *= rng.lognormvariate(0, self.noise) * (1 + self.drift * next(clock) / span)
            value *= (rng.uniform(1.2, 3) if rng.random() < self.outliers else 1) * self.load**is_loaded
            return Observation(cell, Outcome.PASS, 1, metric=value)

        return run

    def level(self, cause: Cause) -> Callable[[Cell], float]:
        return lambda cell: self.shift if meets(cause, cell) else 1.0


WORLDS = {
    "10% shift": World(1.1),
    "no shift": World(),
    "no shift, 2% offsets": World(offset=0.02),
    "no shift, 10% drift": World(drift=0.1),
    "10% shift, 2% offsets, 10% drift": World(1.1, 0.02, 0.1),
    "no shift, bursts of 1.5× load": World(load=1.5),
    "no shift, 20% noise, bursts of 2× load": World(load=2.0, noise=0.2),
    "2× shift, bursts of 1.5× load": World(2.0, load=1.5),
}


def report_on(axes: Axes, observations: Sequence[Observation]) -> Report:
    return analyse(Evidence("planted", axes, tuple(observations), metric=TIMING))


def tracked(report: Report) -> list[set[Cell]]:
    """For each shift that is stated as sure, the cells of the whole grid that its condition picks."""
    axes = report.evidence.axes
    conditions = [causes_in(one.explanations[0], axes) for one in report.shifts if one.status == "tracks"]
    return [{c for c in cells_of(axes) if any(meets(cause, c) for cause in causes)} for causes in conditions]


def by_medians(observations: Sequence[Observation]) -> list[set[Cell]]:
    """What one would do by eye: the cells whose median is 6.5% above the mean of the lower half."""
    runs: dict[Cell, list[float]] = {}
    for seen in observations:
        runs.setdefault(seen.cell, []).append(seen.metric or 0)
    medians = {cell: median(values) for cell, values in runs.items()}
    base = geometric_mean(sorted(medians.values())[: len(medians) // 2])
    higher = {cell for cell, value in medians.items() if value > 1.065 * base}
    return [higher] if higher else []


def on_grid(world: World, rng: random.Random) -> Iterator[str]:
    cause, cells = plant(rng, SMALL, rng.choice((1, 2))), list(cells_of(SMALL))
    machine = world.machine(rng, world.level(cause), 3 * len(cells))
    observations = drive(FullGrid(cells, 3, seed=rng.randrange(2**32)), machine)
    truth = [{cell for cell in cells if meets(cause, cell)}] * (world.shift != 1)
    report = report_on(SMALL, observations)
    for method, found in (("", tracked(report)), ("peer ", by_medians(observations))):
        yield method + verdict(found, truth)
    yield from ["runs", "peer runs"] * len(observations)


def on_line(world: World, rng: random.Random) -> Iterator[str]:
    values = LINE["pip.a"]
    first = rng.randrange(1, len(values))
    machine = partial(world.machine, rng, world.level({"pip.a": frozenset(values[first:])}), 30)
    truth = [(values[first], "rose")] * (world.shift != 1)
    strategy = NumberBisection(space_of(LINE), "pip.a", ["metric"])
    yield from ["runs"] * len(drive(strategy, machine()))
    boundary = strategy.summary().boundary
    assert boundary
    found = [(one.bad, one.direction) for one in (boundary, *boundary.further) if one.direction]
    yield verdict(found, truth)
    run, tried = machine(), count()

    def level(position: int) -> float:
        next(tried)
        return median(run(Cell({"pip.a": values[position]})).metric or 0 for _ in range(PEER_RUNS))

    low, high = 0, len(values) - 1
    before, after = level(low), level(high)
    while after > 1.05 * before and high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if level(middle) > (before * after) ** 0.5 else (middle, high)
    yield "peer " + verdict([(values[high], "rose")] * (high - low == 1), truth)
    yield from ["peer runs"] * (PEER_RUNS * next(tried))


def searched(world: World, rng: random.Random) -> Iterator[str]:
    """Beside the full grid, at one run a cell."""
    cause, cells = plant(rng, LARGE, rng.choice((1, 2))), list(cells_of(LARGE))
    truth = [{cell for cell in cells if meets(cause, cell)}] * (world.shift != 1)
    evidence = Evidence("planted", LARGE, command="search", metric=TIMING)
    runs = drive(
        NumberSearch(space_of(LARGE), evidence, ["metric"]), world.machine(rng, world.level(cause), 60)
    )
    yield verdict(tracked(analyse(replace(evidence, observations=tuple(runs)))), truth)
    yield from ["runs"] * len(runs)
    runs = drive(FullGrid(cells, 1), world.machine(rng, world.level(cause), len(cells)))
    yield "peer " + verdict(by_medians(runs), truth)
    yield from ["peer runs"] * len(runs)


def verdict(found: Sequence[object], truth: Sequence[object]) -> str:
    return "right" if found == truth else "wrong" if found else "unsure"


BENCHMARKS: Mapping[str, Callable[[World, random.Random], Iterator[str]]] = {
    "run": on_grid,
    "bisect": on_line,
    "search": searched,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--only", choices=list(BENCHMARKS))
    parser.add_argument("--world", action="append", choices=list(WORLDS))
    options = parser.parse_args()
    for command in [options.only] if options.only else BENCHMARKS:
        rows = []
        for name, world in ((name, WORLDS[name]) for name in options.world or WORLDS):
            seeds = (random.Random(f"{options.seed} {name} {case}") for case in range(options.cases))
            counts = Counter(word for rng in seeds for word in BENCHMARKS[command](world, rng))
            rows.append([name])
            for key, form in (("right", ".1%"), ("wrong", ".1%"), ("runs", ".1f")):
                own, peer = (format(counts[who + key] / options.cases, form) for who in ("", "peer "))
                rows[-1].append(f"{own} [{peer}]")
        print(
            tabulate(rows, [f"`{command}` [medians]", "right", "a wrong claim", "runs"], "github"), flush=True
        )


if __name__ == "__main__":
    main()
