"""Plant the changes behind a failure and shrink to them."""

import itertools
import random
from dataclasses import replace
from statistics import mean

import pytest

from benchmarks.planted import drive
from benchmarks.shrink import NEW, World, shrinking, shrunk, slowdown, world
from runner.analysis.analyse import analyse
from runner.analysis.culprits import culprits
from runner.model import Evidence, Outcome
from runner.report.formats import render

NAMES = [f"p{number}" for number in range(12)]


def planted(*causes, **options):
    return World(NAMES, [frozenset(cause.split()) for cause in causes], **options)


def shrink(one, run=None, steady=True, jobs=1, **options):
    """The culprits' names, the report's first paragraph, and the runs."""
    strategy = shrinking(one, steady, **options)
    runs = tuple(drive(strategy, run or one.run, jobs=jobs))
    summary = strategy.summary()
    report = analyse(Evidence("x", one.axes, runs, command="shrink", search=summary, steady=steady))
    return [each.name for each in culprits(summary.shrinking)], render(report, "md").split("\n")[0], runs


@pytest.mark.parametrize("name", NAMES)
def test_one_culprit_is_confirmed_both_ways(name):
    names, text, runs = shrink(planted(name))
    assert names == [name]
    assert "breaks the good environment, and undoing it mends the bad one" in text
    changed = {frozenset(axis[4:] for axis, value in seen.cell.items() if value == NEW) for seen in runs}
    assert {frozenset([name]), frozenset(NAMES) - {name}} <= changed
    assert len(runs) <= 8  # two ends, four halvings, both ways


def test_every_pair_that_matters_only_together():
    for pair in itertools.combinations(NAMES[::3], 2):
        names, text, _ = shrink(planted(" ".join(pair)))
        assert names == list(pair)
        assert "Neither is enough alone." in text


def test_two_causes_of_which_each_is_enough():
    names, text, _ = shrink(planted("p2", "p9"))
    assert sorted(names) == ["p2", "p9"]
    assert "and also from" in text


@pytest.mark.parametrize(
    ("cause", "needs", "expected", "sentence"),
    [
        ("p1", [("p7", "p1")], ["p1"], "To undo it, p7 had to go back too."),
        ("p7", [("p7", "p1")], ["p7", "p1"], "requires p1 1.0 → 2.0 too, which may play a part"),
        ("p7", [("p7", "p1"), ("p1", "p7")], ["p1", "p7"], "it may be just one of them"),
    ],
)
def test_packages_that_constrain_each_other_move_together_and_are_split(cause, needs, expected, sentence):
    names, text, runs = shrink(planted(cause, needs=needs))
    assert names == expected
    assert sentence in text
    assert all(seen.runs for seen in runs)


def test_a_conflict_that_no_metadata_tells_is_not_blamed():
    names, _, runs = shrink(planted("p4", needs=[("p2", "p9"), ("p9", "p2")], is_declared=False))
    assert names == ["p4"]
    assert Outcome.UNBUILDABLE in {seen.outcome for seen in runs}


def test_changes_that_could_not_be_tried_apart_are_not_all_blamed():
    _, text, _ = shrink(planted("p2", needs=[("p2", "p9"), ("p9", "p2")], is_declared=False))
    assert text.startswith("**The failure comes from one or both of p2 1.0 → 2.0 and p9 1.0 → 2.0.**")


def test_another_error_is_not_taken_for_the_bug():
    one = planted("p8")

    def run(cell):
        seen = one.run(cell)
        if cell["pip.p3"] != cell["pip.p10"]:
            return replace(seen, outcome=Outcome.FAIL, failures=1, signature="ImportError: no module named x")
        return seen

    assert shrink(one, run)[0] == ["p8"]


@pytest.mark.parametrize(
    ("fires", "sentence"),
    [
        (lambda _: False, "do not differ here: both pass"),
        (lambda _: True, "not shown to differ: both fail"),
        (lambda is_bad: not is_bad, "Are the two swapped?"),
    ],
)
def test_ends_that_do_not_differ_stop_it(fires, sentence):
    names, text, runs = shrink(planted("p1", fires=fires), steady=False)
    assert names == []
    assert sentence in text
    assert len({seen.cell for seen in runs}) == 2


def test_a_machine_that_breaks_midway_blames_no_package():
    for moment in range(1, 8):
        count = itertools.count()
        assert shrink(planted(fires=lambda _: next(count) >= moment), steady=False)[0] == []  # noqa: B023


def test_a_budget_leaves_suspects_and_a_resumed_search_repeats_nothing():
    one = planted("p5")
    names, text, first = shrink(one, budget=4)
    assert names == []
    assert text.startswith("**Not finished: 6 of 12 differences")
    resumed = shrinking(one, steady=True)
    for seen in first:
        resumed.observe(seen)
    cells = [seen.cell for seen in (*first, *drive(resumed, one.run))]
    assert cells == [seen.cell for seen in shrink(one)[2]]


def test_several_jobs_give_the_same_answer():
    assert shrink(planted("p2 p9"), jobs=4, steady=False)[0] == ["p2", "p9"]


@pytest.mark.parametrize(("sizes", "most"), [((1,), 12), ((2,), 20)])
def test_the_cost_of_40_changes_with_four_conflicts(sizes, most):
    results = [shrunk(world(random.Random(seed), sizes), steady=True) for seed in range(15)]
    assert all(one.exact for one in results)
    assert mean(one.runs for one in results) <= most


def test_a_failure_that_fires_half_the_time():
    results = [shrunk(world(random.Random(seed), rate=0.5)) for seed in range(5)]
    assert sum(one.exact for one in results) >= 4
    assert not any(one.wrong for one in results)


@pytest.mark.parametrize("ratio", [2, 0.5, 1])
def test_a_number_is_followed_only_if_it_moved(ratio):
    one = slowdown(random.Random(0), ratio)
    assert set(shrink(one, steady=False, budget=30)[0]) == one.answer
