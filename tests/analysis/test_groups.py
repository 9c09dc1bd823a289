"""What `compare` concludes from a grid, a search and a bisection of planted results."""

import random
from functools import partial

import pytest

from benchmarks.planted import cells_of, drive, grid, space_of
from runner.analysis.analyse import analyse
from runner.analysis.contents import text_content
from runner.api import explain
from runner.model import Compare, Evidence, Metric, Observation, Outcome
from runner.report.formats import render
from runner.search.adaptive import AdaptiveSearch
from runner.search.bisect import Bisection
from runner.search.lines import lines_of
from runner.search.outputs import Differing, past_a_change, unlike_most
from runner.search.shrink import Shrink
from runner.search.symptoms import OtherOutput

AXES = grid([4, 2], ordered=1)
LONG = grid([40], ordered=1)
EXACT = Compare()


def minor(cell):
    return int(cell["pip.a"][2:])


def printing(output):
    """A run that prints `output(cell)`, or fails where that is None."""

    def run(cell):
        if (text := output(cell)) is None:
            return Observation(cell, Outcome.FAIL, 1, 1, signature="Error: planted")
        return Observation(cell, Outcome.PASS, 1, content=text_content(str(text)))

    return run


def report_of(output, repeat=3, compare=EXACT):
    runs = (printing(output)(cell) for _ in range(repeat) for cell in cells_of(AXES))
    return analyse(Evidence("planted", AXES, tuple(runs), compare=compare))


def test_the_condition_and_the_first_difference_are_named():
    report = report_of(lambda cell: f"ok\nsum {minor(cell) > 1 and cell['env.B'] == 'b1':d}")
    found = report.comparison
    assert found.headline == "The output differs when a ≥ 1.2 and B = b1."
    assert 'first differs at line 2: "sum 0" → "sum 1"' in found.details[0]
    assert [len(group.cells) for group in found.groups] == [6, 2]
    assert not report.findings
    assert "Nothing failed" not in render(report, "md")


def test_a_tolerance_joins_groups():
    def output(cell):
        return 1 + minor(cell) * 1e-7 + (cell["env.B"] == "b1")

    assert len(report_of(output).comparison.groups) == 8
    assert report_of(output, compare=Compare(rtol=1e-5)).comparison.tracked == ("env.B",)
    assert report_of(output, compare=Compare(atol=2)).comparison.status == "same"


@pytest.mark.parametrize("seed", range(10))
def test_a_result_that_is_drawn_at_random_tracks_nothing(seed):
    rng = random.Random(seed)
    found = report_of(lambda _: rng.choice("ab")).comparison
    assert found.status == "nondeterministic"
    assert not any(group.explanation for group in found.groups)


def test_where_it_is_nondeterministic_is_named():
    rng = random.Random(0)
    found = report_of(lambda cell: rng.random() if cell["env.B"] == "b1" else 0, repeat=5).comparison
    assert found.headline.startswith("The output is nondeterministic when B = b1")


def test_single_runs_are_doubted_and_repeated():
    found = report_of(lambda cell: minor(cell) > 1, repeat=1).comparison
    assert "No combination was repeated, so it may also be nondeterministic." in found.details
    assert len(found.to_repeat) == 8


def test_a_digest_of_only_digits_is_compared_with_the_others():
    old, new = list(cells_of(AXES))[::4]
    runs = (printing(lambda _: "12ab34cd")(old), Observation(new, Outcome.PASS, 1, metric=12345678.0))
    report = analyse(Evidence("planted", AXES, runs, metric=Metric("(.+)")))
    assert [group.sample for group in report.comparison.groups] == ["12ab34cd", "12345678"]
    assert all(result.metric is None for result in report.cells)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("rows.csv", "numpy,output\n1.25,3.01\n1.26,3.01\n2.0,3.0\n2.1,3.0\n"),
        ("rows.yaml", "".join(f"- {{numpy: {v}, output: {int(v)}}}\n" for v in (1.25, 1.26, 2.0, 2.1))),
    ],
    ids=["csv", "yaml"],
)
def test_explain_compares_a_column_named_output_and_reads_its_own_csv(tmp_path, name, rows):
    (tmp_path / name).write_text(rows)
    report = explain(tmp_path / name)
    assert report.comparison.headline.startswith("The output differs when numpy ≥ 2.0")
    (tmp_path / "again.csv").write_text(render(report, "csv"))
    assert explain(tmp_path / "again.csv").comparison.headline == report.comparison.headline


def bisected(output, jobs=1):
    space = space_of(LONG)
    make = partial(Bisection, space, "pip.a")
    strategy = Differing(make, partial(past_a_change, lines_of(space, "pip.a", {})), EXACT, make())
    runs = drive(strategy, printing(output), jobs=jobs)
    found = strategy.summary().boundary
    return [(one.good, one.bad, one.direction) for one in (found, *found.further)], len(runs)


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("changes", [(1,), (17,), (39,), (9, 30)])
def test_bisect_finds_every_change(changes, jobs):
    found, runs = bisected(lambda cell: sum(minor(cell) >= at for at in changes), jobs)
    assert found == [(f"1.{at - 1}", f"1.{at}", "changed") for at in changes]
    assert runs <= 25 * len(changes)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("results", [2, 10**6])
def test_bisect_names_no_boundary_in_noise(results, seed):
    rng = random.Random(seed)
    assert bisected(lambda _: rng.randrange(results))[0] == [(None, None, None)]


def test_bisect_follows_a_failure_where_no_result_differs():
    assert bisected(lambda cell: None if minor(cell) > 20 else "same")[0] == [("1.20", "1.21", "broke")]


def test_search_finds_the_condition_in_a_part_of_the_grid():
    axes = grid([6, 4, 3, 2], ordered=2)
    make = partial(AdaptiveSearch, space_of(axes))
    strategy = Differing(make, unlike_most, EXACT, make())
    runs = drive(strategy, printing(lambda cell: minor(cell) > 2 and cell["env.D"] == "d1"))
    evidence = Evidence(
        "planted", axes, tuple(runs), command="search", search=strategy.summary(), compare=EXACT
    )
    assert analyse(evidence).comparison.headline == "The output differs when a ≥ 1.3 and D = d1."
    assert len(runs) < 70


@pytest.mark.parametrize("is_random", [False, True])
def test_shrink_finds_the_change_unless_the_result_is_random(is_random):
    rng = random.Random(0)
    space = space_of(grid([2] * 12, ordered=12))
    strategy = Shrink(space, lambda bad, good: [OtherOutput(EXACT, bad, good, steady=False)])
    runs = drive(strategy, printing(lambda cell: rng.random() if is_random else cell["pip.e"]))
    assert [cause.changes for cause in strategy.summary().shrinking.causes] == [("pip.e",)] * (not is_random)
    assert len(runs) < (5 if is_random else 25)
