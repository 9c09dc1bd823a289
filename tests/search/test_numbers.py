"""`bisect` and `search` on a number, on simulated machines."""

import random
from dataclasses import replace

import pytest

from benchmarks.planted import cells_of, drive, grid, meets, outcome, space_of
from benchmarks.shifts import LINE, TIMING, World, tracked
from runner.analysis.analyse import analyse
from runner.api import render
from runner.model import Evidence, Observation, Outcome
from runner.search.bisect import Bisection
from runner.search.number_bisect import NumberBisection
from runner.search.number_search import FailuresFirst, NumberSearch


def place(cell):
    return int(cell["pip.a"][2:])


def bisected(level, world=None, axes=LINE, broken=(), seed=0):
    machine = (world or World()).machine(random.Random(seed), lambda cell: level(place(cell)), 30)
    numbers = NumberBisection(space_of(axes), "pip.a", ["metric"])
    strategy = FailuresFirst(numbers, Bisection(space_of(axes), "pip.a"), numbers.is_end)
    runs = drive(strategy, lambda cell: outcome(cell, True) if place(cell) in broken else machine(cell))
    return analyse(
        Evidence("planted", axes, tuple(runs), command="bisect", metric=TIMING, search=strategy.summary())
    )


@pytest.mark.parametrize(("first", "shift"), [(1, 1.5), (23, 1.1), (59, 2), (40, 0.5)])
def test_bisect_finds_a_step(first, shift):
    report = bisected(lambda at: shift if at >= first else 1)
    found = report.evidence.boundary
    assert (found.good, found.bad, found.further) == (f"1.{first - 1}", f"1.{first}", ())
    assert (found.direction, found.ratio) == ("rose" if shift > 1 else "fell", pytest.approx(shift, rel=0.06))
    assert report.evidence.search.runs <= 40
    assert [len(cells) for cells in tracked(report)] == [60 - first if shift > 1 else first]
    assert render(report).startswith(f"**The metric {found.direction} ")


def test_a_step_is_not_told_with_two_values_that_contradict_its_ratio():
    report = bisected(lambda at: 2 if at >= 23 else 1)
    assert ": from " in render(report).splitlines()[0]
    evidence = report.evidence
    slowed = tuple(
        replace(run, metric=run.metric * 1.3) if place(run.cell) == 23 else run
        for run in evidence.observations
    )
    headline = render(analyse(replace(evidence, observations=slowed))).splitlines()[0]
    assert headline.endswith("between a 1.22 and 1.23.**")


@pytest.mark.parametrize("world", [World(), World(offset=0.02), World(load=1.5), World(noise=0, outliers=0)])
def test_bisect_names_no_boundary_without_a_step(world):
    report = bisected(lambda at: 1, world)
    assert (report.evidence.boundary.direction, tracked(report)) == (None, [])


def test_sides_that_differ_in_only_half_their_turns_are_no_boundary():
    # The first mostly ran while the machine was quiet, and the second while it was busy.
    runs = [(0, 0.5 + at % 3 / 50) for at in range(12)] + [(1, 1 + at % 3 / 25) for at in range(12)]
    runs += [(at % 2, value) for at, value in enumerate([1.1, 1, 0.5, 1, 0.5, 1, 1, 1, 0.5, 1])]
    axes = grid((2,), 1)
    cells, strategy = list(cells_of(axes)), NumberBisection(space_of(axes), "pip.a", ["metric"])
    for at, value in runs:
        strategy.observe(Observation(cells[at], Outcome.PASS, 1, metric=value))
    assert strategy.summary().boundary.direction is None


def test_the_step_that_lasts_leads_one_that_was_undone():
    found = bisected(
        lambda at: 3 if 3 <= at < 6 else 2 if at >= 9 else 1, axes=grid((12,), 1)
    ).evidence.boundary
    assert (found.bad, found.direction) == ("1.9", "rose")


def test_a_number_that_creeps_has_no_boundary():
    report = bisected(lambda at: 1.01**at)
    assert report.evidence.boundary.direction is None
    assert "At the ends, the metric is" in render(report).partition("<details>")[0]


def test_a_failure_between_the_ends_is_untestable():
    found = bisected(lambda at: 1 + (at >= 30), broken=(29, 30)).evidence.boundary
    assert (found.good, found.bad, found.untestable) == ("1.28", "1.31", ("1.29", "1.30"))


def test_a_failure_at_an_end_is_the_bug():
    found = bisected(lambda at: 1, broken=range(45, 60)).evidence.boundary
    assert (found.bad, found.direction) == ("1.45", "broke")


def test_bisect_goes_by_the_list_where_values_have_no_order():
    commits = tuple(f"{random.Random(at).getrandbits(160):040x}" for at in range(20))
    strategy = NumberBisection(space_of({"commit": commits}), "commit", ["time", "memory"])

    def run(cell):
        memory = 100.0 + 50 * (commits.index(cell["commit"]) >= 13)
        return Observation(cell, Outcome.PASS, 1, measured={"time": 1.0, "memory": memory})

    runs = tuple(drive(strategy, run))
    found = strategy.summary()
    assert (found.boundary.metric, found.boundary.good, found.boundary.bad) == ("memory", *commits[12:14])
    evidence = Evidence(
        "planted", {"commit": commits}, runs, command="bisect", measure=("time", "memory"), search=found
    )
    (shift,) = analyse(evidence).shifts
    assert (shift.difference.passing["commit"], shift.difference.failing["commit"]) == commits[12:14]


def test_search_finds_a_condition_in_a_part_of_the_grid():
    axes, cause = (
        grid((12, 3, 2, 2), ordered=1),
        {"pip.a": {"1.7", "1.8", "1.9", "1.10", "1.11"}, "env.C": {"c1"}},
    )
    evidence = Evidence("planted", axes, command="search", metric=TIMING)
    strategy = NumberSearch(space_of(axes), evidence, ["metric"])
    runs = drive(strategy, World().machine(random.Random(0), World(1.5).level(cause), 1), jobs=2)
    report = analyse(Evidence("planted", axes, tuple(runs), command="search", metric=TIMING))
    assert tracked(report) == [{cell for cell in cells_of(axes) if meets(cause, cell)}]
    assert (strategy.summary().stopped, len(runs) < 60) == ("confidence", True)
