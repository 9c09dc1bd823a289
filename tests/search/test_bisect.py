"""Plant a boundary and bisect to it."""

import itertools
import json
import random

import pytest

from benchmarks.planted import EvenCosts, drive, grid, outcome, space_of
from runner.analysis.analyse import analyse
from runner.errors import InputError
from runner.model import Evidence, Observation, Outcome
from runner.report.formats import render
from runner.search.bisect import Bisection
from runner.store.document import from_document

VERSIONS = grid((60,), ordered=1)


def bisect(result, axes=VERSIONS, jobs=1, **options):
    """`result` takes the minor version and any other values, and gives a bool or an Outcome."""

    def run(cell):
        version, *others = cell.values()
        seen = result(int(version[2:]), *others)
        return Observation(cell, seen) if isinstance(seen, Outcome) else outcome(cell, seen)

    strategy = Bisection(space_of(axes), "pip.a", **options)
    observations = tuple(drive(strategy, run, jobs=jobs))
    summary = strategy.summary()
    return summary, Evidence(
        "x", axes, observations, command="bisect", search=summary, steady="steady" in options
    )


def ends(summary):
    return summary.boundary.good, summary.boundary.bad, summary.boundary.direction


def causes_of(evidence):
    (finding,) = analyse(evidence).findings
    assert finding.status == "tracks"
    return set(finding.explanations[0].text.split(" or "))


def all_ends(summary):
    return [(one.good, one.bad, one.direction) for one in (summary.boundary, *summary.boundary.further)]


@pytest.mark.parametrize("cut", range(1, 60))
def test_a_steady_break_or_fix_takes_two_ends_six_halvings_and_two_checks(cut):
    before, after = f"1.{cut - 1}", f"1.{cut}"
    broke, _ = bisect(lambda minor: minor >= cut, steady=True)
    fixed, _ = bisect(lambda minor: minor < cut, steady=True)
    assert (ends(broke), ends(fixed)) == ((before, after, "broke"), (after, before, "fixed"))
    assert max(broke.runs, fixed.runs) <= 10


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("rate", [1.0, 0.5])
@pytest.mark.parametrize("cut", [1, 23, 59])
def test_at_an_unknown_rate_the_report_agrees_with_the_boundary(cut, rate, jobs):
    rng = random.Random(cut)
    summary, evidence = bisect(lambda minor: minor >= cut and rng.random() < rate, jobs=jobs)
    (finding,) = analyse(evidence).findings
    assert (summary.stopped, ends(summary)) == ("confidence", (f"1.{cut - 1}", f"1.{cut}", "broke"))
    assert (finding.status, finding.explanations[0].text, finding.next) == ("tracks", f"a ≥ 1.{cut}", ())


def test_untestable_versions_are_stepped_over_and_the_range_they_hide_is_reported():
    summary, _ = bisect(lambda minor: Outcome.UNBUILDABLE if minor in (0, 1, 30, 31, 32, 59) else minor > 31)
    assert (summary.stopped, ends(summary)) == ("confidence", ("1.29", "1.33", "broke"))
    assert summary.boundary.untestable == ("1.30", "1.31", "1.32")


def test_a_long_untestable_stretch_at_one_end_is_not_walked_through():
    summary, evidence = bisect(lambda minor: Outcome.UNBUILDABLE if minor < 30 else minor > 50, steady=True)
    assert ends(summary) == ("1.50", "1.51", "broke")
    assert len(evidence.observations) <= 20


def test_thousands_of_candidates():
    summary, _ = bisect(lambda minor: minor >= 1234, grid((3000,), ordered=1), steady=True)
    assert ends(summary) == ("1.1233", "1.1234", "broke")
    assert summary.runs <= 18


@pytest.mark.parametrize(("fails", "stopped"), [(False, "no-failure"), (True, "exhausted")])
def test_ends_that_agree_give_no_boundary(fails, stopped):
    summary, _ = bisect(lambda minor: fails)
    assert (summary.stopped, ends(summary)) == (stopped, (None, None, None))
    assert "from 1.0 to 1.59" in summary.notes[0]
    assert (summary.runs < 45, summary.boundary.widest_missed) == (True, 1)
    assert "A window of one value could have been missed." in summary.notes


def test_a_budget_is_spent_on_the_versions_that_are_left():
    summary, _ = bisect(lambda minor: False, budget=100)
    assert (summary.stopped, summary.boundary.widest_missed) == ("no-failure", 0)


def test_a_known_bad_version_between_two_good_ends_gives_the_break_and_the_fix():
    summary, _ = bisect(lambda minor: minor == 5, grid((300,), ordered=1), start={"pip.a": "1.5"})
    assert all_ends(summary) == [("1.4", "1.5", "broke"), ("1.6", "1.5", "fixed")]


@pytest.mark.parametrize("options", [{}, {"steady": True}, {"jobs": 3}])
@pytest.mark.parametrize("inside_fails", [True, False])
def test_a_window_is_found_in_fewer_runs_than_there_are_versions(inside_fails, options):
    summary, evidence = bisect(lambda minor: (40 <= minor <= 42) == inside_fails, **options)
    failing = [("1.39", "1.40", "broke"), ("1.43", "1.42", "fixed")]
    passing = [("1.40", "1.39", "fixed"), ("1.42", "1.43", "broke")]
    assert (summary.stopped, all_ends(summary)) == ("confidence", failing if inside_fails else passing)
    assert summary.runs < 45
    assert causes_of(evidence) == ({"1.40 ≤ a ≤ 1.42"} if inside_fails else {"a ≤ 1.39", "a ≥ 1.43"})


@pytest.mark.parametrize("bad", [1, 6, 9, 13])
def test_on_a_short_line_one_bad_version_is_found(bad):
    summary, _ = bisect(lambda minor: minor == bad, grid((15,), ordered=1))
    assert [one[1] for one in all_ends(summary)] == [f"1.{bad}"] * 2


def test_further_boundaries_reach_the_report_and_come_back_from_its_json():
    summary, evidence = bisect(lambda minor: 10 <= minor < 20 or minor >= 45)
    assert [one[1] for one in all_ends(summary)] == ["1.10", "1.19", "1.45"]
    text, document = render(analyse(evidence), "md"), json.loads(render(analyse(evidence), "json"))
    assert "more than one boundary" in text
    assert causes_of(evidence) == {"1.10 ≤ a ≤ 1.19", "a ≥ 1.45"}
    assert "Fixed between a 1.19 (fails) and 1.20 (passes)" in text
    assert [one["untestable"] for one in document["boundary"]["further"]] == [[], []]
    assert from_document(document).boundary == summary.boundary


@pytest.mark.parametrize("options", [{}, {"steady": True}, {"budget": 9}, {"jobs": 3}])
@pytest.mark.parametrize("failing", [range(5), range(1, 999), range(3, 9)])
def test_runs_that_fail_for_a_time_give_no_boundary_and_no_finding(failing, options):
    clock = itertools.count()
    summary, evidence = bisect(lambda minor: next(clock) in failing, **options)
    report = analyse(evidence)
    assert ends(summary) == (None, None, None)
    assert report.findings[0].status != "tracks"
    assert "(passes)" not in render(report, "md")


@pytest.mark.parametrize("stray", range(2, 10))
def test_one_failure_of_a_good_version_does_not_move_the_boundary(stray):
    clock = itertools.count(1)
    summary, _ = bisect(lambda minor: next(clock) == stray or minor >= 47)
    assert all_ends(summary) == [("1.46", "1.47", "broke")]


def test_a_resumed_bisection_ends_as_an_unbroken_one_would():
    whole, evidence = bisect(lambda minor: 20 <= minor <= 24)
    resumed = Bisection(space_of(VERSIONS), "pip.a")
    for observation in evidence.observations[:-1]:
        resumed.observe(observation)
    assert resumed.propose(EvenCosts(), ()) == [evidence.observations[-1].cell]
    resumed.observe(evidence.observations[-1])
    assert (resumed.propose(EvenCosts(), ()), resumed.summary()) == ([], whole)


@pytest.mark.parametrize("start", [None, {"env.B": "b2"}])
def test_the_other_axes_are_held_where_the_failure_shows(start):
    summary, _ = bisect(lambda minor, other: minor >= 7 and other == "b2", grid((20, 3), 1), start=start)
    assert (ends(summary), summary.boundary.held) == (("1.6", "1.7", "broke"), {"env.B": "b2"})


def test_at_the_budget_the_range_so_far_is_given():
    summary, _ = bisect(lambda minor: minor >= 23, budget=4, steady=True)
    good, bad, _ = ends(summary)
    assert (summary.stopped, summary.runs, summary.boundary.untestable) == ("budget", 4, ())
    assert int(good[2:]) < 23 <= int(bad[2:]) < int(good[2:]) + 20


@pytest.mark.parametrize(
    ("axis", "message"), [("pip.z", "no such axis"), ("env.B", "ordered axis"), ("pip.a", "--from env.B=b4")]
)
def test_what_cannot_be_bisected_is_refused_with_the_way_out(axis, message):
    with pytest.raises(InputError, match=message):
        Bisection(space_of(grid((9, 5, 5), ordered=1)), axis)
