"""Worlds that break the model's assumptions. benchmarks/untidy.py measures the same kinds at length."""

import random
from dataclasses import replace
from itertools import count

import pytest

from benchmarks.untidy import CASES, by_run, by_search
from runner.analysis.analyse import analyse
from runner.model import Term
from tests.analysis.building import by_hand, finding_of, grid_run, prose, texts

AXES = {"env.A": "a1 a2 a3", "env.B": "b1 b2 b3", "env.C": "c1 c2"}


def timed(evidence):
    stamped = (replace(seen, started=f"{at:04}") for at, seen in enumerate(evidence.observations))
    return replace(evidence, observations=tuple(stamped))


def listed(axes):
    return {axis: tuple(values.split()) for axis, values in axes.items()}


def test_an_axis_that_lines_up_with_time_is_not_believed_until_the_runs_take_turns():
    once = grid_run(AXES, lambda a, *_: a == "a1")
    assert finding_of(once).status == "tracks"
    doubted = finding_of(timed(once))
    assert doubted.status == "tentative"
    assert "came in one stretch of time" in prose(doubted)
    assert [cell["env.A"] == "a1" for cell in doubted.to_repeat] == [True, False]
    assert finding_of(timed(grid_run(AXES, lambda a, *_: a == "a1", repeat=2))).status == "tracks"


@pytest.mark.parametrize("gather", [by_run, by_search])
def test_a_warm_up_is_put_down_to_time(gather):
    runs = count(1)
    finding = finding_of(gather(listed(AXES), lambda _: next(runs) <= 6, random.Random(0)))
    assert (finding.status, finding.confounded_with) == ("unexplained", ("time",))
    assert "those that failed were 1 to 6." in prose(finding)


@pytest.mark.slow
@pytest.mark.parametrize("world", ["outage", "bursts", "periodic"])
def test_no_axis_is_blamed_for_what_time_does(world):
    scores = [CASES[f"{world}, run"](random.Random(seed)) for seed in range(12)]
    assert not any(score["an axis is blamed"] for score in scores)


def test_an_outage_is_not_taken_for_two_steady_causes():
    evidence = grid_run(
        {"env.A": "x y", "env.B": "p q"}, lambda *values: values in [("x", "p"), ("y", "q")], steady=True
    )
    passes_first = tuple(sorted(evidence.observations, key=lambda seen: seen.failures))
    assert finding_of(timed(replace(evidence, observations=passes_first))).status == "tentative"


def test_three_causes_are_listed():
    axes = {
        "python": "3.9 3.10 3.12",
        "env.INSTALLER": "pip uv conda",
        "env.DB": "pg my",
        "env.TLS": "on off",
    }
    finding = finding_of(
        grid_run(axes, lambda py, by, *db: py == "3.12" or by == "conda" or db == ("my", "on"), repeat=2)
    )
    assert finding.explanations[0].causes == ("python ≥ 3.12", "INSTALLER = conda", "DB = my and TLS = on")
    assert (finding.status, finding.lead) == ("tracks", "Fails when any of these 3 holds:")
    assert finding.irrelevant == ()


def test_many_overlapping_causes_leave_no_cell_unexplained():
    axes = {
        "env.DTYPE": "f16 bf16 f32 f64",
        "env.HEAD": "8 20 64 100 128 256 512",
        "env.KERNEL": "flash efficient cudnn math",
        "env.MASK": "none causal bias",
        "env.LAYOUT": "a b",
    }

    def fails(dtype, head, kernel, mask, _):
        is_half, is_odd = dtype.endswith("16"), head in ("20", "100")
        return {
            "flash": not is_half or head == "512" or mask == "bias",
            "efficient": dtype == "f64" or (is_odd and is_half),
            "cudnn": not is_half or int(head) > 128,
            "math": False,
        }[kernel]

    finding = finding_of(grid_run(axes, fails))
    assert finding.status == "tracks"
    assert "Fits all 672 tested combinations" in prose(finding)
    assert finding.irrelevant == ("env.LAYOUT",)


def test_no_difference_needs_cells_that_differ_in_that_axis_alone():
    finding = finding_of(
        by_hand("lib | os | shell |\n1 | a | b | 0/3\n1 | c | d | 0/3\n2 | a | b | 3/3\n2 | c | d | 3/3")
    )
    assert (texts(finding), finding.irrelevant) == (["lib = 2"], ())
    assert "Still fails with os a and c" in prose(finding)


@pytest.mark.parametrize(
    "result",
    [
        pytest.param(lambda a, b, c: (2 if c == "c1" else 6, 6) if a == "a1" else (0, 6), id="another rate"),
        pytest.param(lambda a, b, c: a == "a1" or (a, b, c) == ("a2", "b2", "c2"), id="a stray failure"),
        pytest.param(
            lambda a, b, c: a == "a1" or (a == "a2" and c == "c2" and "KeyError"), id="another error"
        ),
    ],
)
def test_an_axis_that_changed_some_result_is_never_said_to_make_no_difference(result):
    assert not any("env.C" in finding.irrelevant for finding in analyse(grid_run(AXES, result)).findings)


def test_a_term_that_rests_on_one_report_says_so():
    rows = ["x | x | pass"] * 3 + ["y | y | pass"] + ["y | x | fail"] * 10
    finding = finding_of(by_hand("\n".join(["a | b |", *rows])))
    assert (finding.status, texts(finding)) == ("tracks", ["a = y"])
    assert "it showed in 10 of 11 rows" in prose(finding)
    assert "A further term on b would fit every result, but rests on one row" in prose(finding)


def test_a_few_rows_of_coin_flips_are_never_tracks():
    assert not any(CASES["thread of coin flips"](random.Random(seed))["tracks"] for seed in range(25))


@pytest.mark.parametrize(
    ("axis", "values", "failing", "term"),
    [
        ("env.HEAD", "128 8 64 256", "128 256", {"min": "128"}),
        ("arg.BATCH", "1 2 4 8", "1 2", {"max": "2"}),
        ("env.MODE", "0 1 2", "2", {"values": ("2",)}),
        ("env.PYTHONHASHSEED", "0 1 2 3", "2 3", {"values": ("2", "3")}),
        ("env.DROPOUT", "0.1 0.25 0.5 0.75", "0.25 0.75", {"values": ("0.25", "0.75")}),
    ],
)
def test_numbers_in_variables_form_thresholds_and_seeds_do_not(axis, values, failing, term):
    finding = finding_of(grid_run({axis: values}, lambda value: value in failing.split(), repeat=3))
    assert finding.explanations[0].when == ((Term(axis, **term),),)


def test_a_value_with_one_stray_failure_is_not_called_untested():
    finding = finding_of(by_hand("lib |\n1.0 | 0/9\n1.5 | 1/20\n2.0 | 20/20"))
    assert [(gap.good, gap.bad) for gap in finding.explanations[0].gaps] == [("1.5", "2.0")]
