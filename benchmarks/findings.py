"""How often the finding names a planted cause, beside the naive rule. Run: python -m benchmarks.findings"""

from __future__ import annotations

import argparse
import random
import resource
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tabulate import tabulate

from benchmarks.planted import Cause, causes_in, cells_of, grid, meets, outcome, plant
from runner.analysis.analyse import analyse
from runner.model import Axes, Evidence, Observation

SMALL, SPARSE = grid((4, 3, 2), ordered=1), grid((4, 4, 3, 2), ordered=2)


@dataclass(frozen=True)
class Scenario:
    name: str
    axes: Axes
    terms: tuple[int, ...]  # one is drawn; 0 is noise
    rate: float = 1.0
    runs: int = 1


SCENARIOS = (
    Scenario("full, steady, 3 runs", SMALL, (1, 2), runs=3),
    Scenario("24 of 96 cells, one term", SPARSE, (1,)),
    Scenario("24 of 96 cells, two terms", SPARSE, (2,)),
    Scenario("fires half the time, 2 runs", SMALL, (1,), rate=0.5, runs=2),
    *(
        Scenario(f"noise {rate:.0%}, {runs} per cell", SMALL, (0,), rate, runs)
        for runs in (1, 3)
        for rate in (0.1, 0.3, 0.5)
    ),
)


def cases(scenario: Scenario, rng: random.Random) -> Iterator[tuple[Cause, list[Observation]]]:
    every = list(cells_of(scenario.axes))
    while True:
        cause = plant(rng, scenario.axes, rng.choice(scenario.terms))
        observations = [
            outcome(cell, meets(cause, cell) and rng.random() < scenario.rate)
            for cell in rng.sample(every, 24)
            for _ in range(scenario.runs)
        ]
        if len({seen.outcome for seen in observations}) > 1:
            yield cause, observations


def tracked(axes: Axes, observations: Sequence[Observation]) -> list[Cause]:
    (finding,) = analyse(Evidence("planted", axes, tuple(observations))).findings
    return causes_in(finding.explanations[0], axes) if finding.status == "tracks" else []


def naive(axes: Axes, observations: Sequence[Observation]) -> list[Cause]:
    """The value that every failure has and no pass has."""
    for axis in axes:
        failing = frozenset(seen.cell[axis] for seen in observations if seen.failures)
        if len(failing) == 1 and not any(
            seen.cell[axis] in failing for seen in observations if not seen.failures
        ):
            return [{axis: failing}]
    return []


def measure(scenario: Scenario, count: int, seed: int) -> list[str]:
    scores: Counter[tuple[str, str]] = Counter()
    drawn = cases(scenario, random.Random(f"{seed} {scenario.name}"))
    for _ in range(count):
        cause, observations = next(drawn)
        for method in (tracked, naive):
            found = method(scenario.axes, observations)
            named = {axis for one in found for axis in one}
            scores[method.__name__, "exact"] += found == [cause]
            scores[method.__name__, "axes"] += bool(named) and named == cause.keys()
            scores[method.__name__, "wrong"] += bool(named - cause.keys())
    shares = {key: f"{score / count:.1%}" for key, score in scores.items()}
    return [
        scenario.name,
        *(f"{shares['tracked', what]} [{shares['naive', what]}]" for what in ("exact", "axes", "wrong")),
    ]


def large_grid(seed: int) -> str:
    rng = random.Random(seed)
    axes = grid((5, 5, 5, 5, 2, 2, 2, 2), ordered=3)
    cause = plant(rng, axes, 3)
    observations = [
        outcome(cell, rng.random() < (0.7 if meets(cause, cell) else 0.01)) for cell in cells_of(axes)
    ]
    started = time.process_time()
    found = tracked(axes, observations)
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    cost = f"{seconds:.2f} CPU s, {peak:.0f} MB peak"
    return f"{len(observations):,} noisy cells on 8 axes: {cost}, exact: {found == [cause]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=2026)
    options = parser.parse_args()
    print(large_grid(options.seed))
    rows = [measure(scenario, options.cases, options.seed) for scenario in SCENARIOS]
    print(
        tabulate(
            rows, ["`tracks` [naive rule]", "exact cause", "planted axes", "an unplanted axis"], "github"
        )
    )


if __name__ == "__main__":
    main()
