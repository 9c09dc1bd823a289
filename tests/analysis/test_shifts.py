"""What a number tracks, on simulated machines."""

import json
import random
from dataclasses import replace

import pytest

from benchmarks.planted import cells_of, drive, grid, meets
from benchmarks.shifts import SMALL, TIMING, World, report_on, tracked
from runner.analysis.analyse import analyse
from runner.analysis.numbers.readings import factor
from runner.api import explain, render
from runner.errors import InputError
from runner.model import Cell, Environment, Evidence, Observation, Outcome
from runner.search.grid import FullGrid

PAIR = grid((2,), ordered=1)


def ran(level, axes=SMALL, world=None, repeat=3, seed=0):
    cells = list(cells_of(axes))
    return drive(
        FullGrid(cells, repeat), (world or World()).machine(random.Random(seed), level, len(cells) * repeat)
    )


def exactly(level, axes=SMALL):
    return report_on(axes, drive(FullGrid(list(cells_of(axes)), 3), lambda cell: passed(cell, level(cell))))


def passed(cell, metric, **facts):
    return Observation(Cell(cell), Outcome.PASS, 1, metric=metric, **facts)


@pytest.mark.parametrize(
    ("cause", "shift", "words"),
    [
        ({"pip.a": {"1.2", "1.3"}}, 1.1, "with a ≥ 1.2"),
        ({"pip.a": {"1.1", "1.2"}}, 2, "with 1.1 ≤ a ≤ 1.2"),
        ({"pip.a": {"1.3"}, "env.B": {"b1"}}, 1.3, "with a ≥ 1.3 and B = b1"),
        ({"pip.a": {"1.3"}, "env.B": {"b1"}}, 0.5, "except with a ≥ 1.3 and B = b1"),
    ],
)
def test_a_shift_is_stated_with_its_condition_and_size(cause, shift, words):
    report = report_on(SMALL, ran(World(shift).level(cause), world=World(drift=0.1)))
    (found,) = report.shifts
    assert f") {words}: " in found.text
    assert tracked(report) == [{cell for cell in cells_of(SMALL) if meets(cause, cell) == (shift > 1)}]
    assert found.interval[0] < found.ratio < found.interval[1]
    assert found.ratio == pytest.approx(max(shift, 1 / shift), rel=0.04)
    assert not report.findings


def test_several_effects_are_told_apart():
    report = report_on(
        SMALL, ran(lambda cell: (1, 2)[cell["pip.a"] >= "1.2"] * (1, 1.3)[cell["env.C"] == "c1"])
    )
    assert [(one.explanations[0].text, round(one.ratio, 1)) for one in report.shifts] == [
        ("a ≥ 1.2", 2.0),
        ("C = c1", 1.3),
    ]


@pytest.mark.parametrize("world", [World(), World(offset=0.02), World(drift=0.1)])
@pytest.mark.parametrize("seed", range(3))
def test_no_change_is_an_answer(world, seed):
    report = report_on(SMALL, ran(lambda cell: 1, world=world, seed=seed))
    assert not report.shifts
    assert 0.005 < report.unmoved[0].within < 0.08
    assert render(report).startswith("**The metric shows no change beyond ±")


def test_large_differences_without_a_pattern_are_not_called_no_change():
    (found,) = report_on(SMALL, ran(lambda cell: 1, world=World(offset=0.3))).shifts
    assert (found.status, found.explanations) == ("unexplained", ())


def test_sides_that_ran_one_after_the_other_prove_nothing():
    cells = [cell for cell in cells_of(PAIR) for _ in range(4)]
    levels = [1.0, 1.01, 0.99, 1.005, 2.0, 2.02, 1.99, 2.01]
    runs = [passed(*run, started=f"{at}") for at, run in enumerate(zip(cells, levels, strict=True))]
    (found,) = report_on(PAIR, runs).shifts
    assert found.status == "tentative"
    assert "different times" in found.doubts[0]
    assert set(found.to_repeat) == set(cells)


def test_a_slower_host_is_named_and_not_blamed_on_an_axis():
    rng, runs = random.Random(0), []
    for seen in ran(lambda cell: 1):
        is_slow = rng.random() < (0.8 if seen.cell["env.C"] == "c1" else 0.2)
        runs.append(replace(seen, metric=seen.metric * (1 + is_slow), host="old" if is_slow else "new"))
    report = report_on(SMALL, runs)
    assert not report.shifts
    assert "On old the metric is about 2.0× that on new" in report.unmoved[0].doubts[-1]


def test_an_axis_that_picks_the_host_is_said_to():
    axes = {"gpu": ("T4", "A100")}
    runs = ran(lambda cell: (1, 3)[cell["gpu"] == "T4"], axes, World(outliers=0))
    (found,) = report_on(axes, [replace(seen, host=f"{seen.cell['gpu']}-box") for seen in runs]).shifts
    assert (found.status, found.confounded_with) == ("tracks", ("host",))
    assert "The host differs too" in found.doubts[0]


def test_a_shift_carries_the_packages_between_its_nearest_cells():
    def built(version):
        packages = {"a": version, "dep": "2.0" if version >= "1.2" else "1.0"}
        return Environment(key=version, packages=packages, requires={"a": ("dep",)})

    runs = ran(lambda cell: (1, 2)[cell["pip.a"] >= "1.2"])
    (found,) = report_on(
        SMALL, [replace(seen, environment=built(seen.cell["pip.a"])) for seen in runs]
    ).shifts
    changes = [(one.name, one.passing, one.failing) for one in found.difference.changes]
    assert changes == [("a", "1.1", "1.2"), ("dep", "1.0", "2.0")]


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [
        (3.0, 3.00000003, "3.00000003 against 3."),
        (0.0, 0.25, "higher with a ≥ 1.1: 0.25 against 0."),
        (-7, -5, "-5 against -7."),
    ],
)
def test_an_exact_number_moves_at_any_size_and_sign(low, high, words):
    report = exactly(lambda cell: high if cell["pip.a"] == "1.1" else low, PAIR)
    assert (report.shifts[0].status, report.shifts[0].text[-len(words) :]) == ("tracks", words)
    assert f"· **{high}**" in render(report)
    json.loads(render(report, "json"), parse_constant=pytest.fail)


def test_a_coarse_clock_makes_no_shift():
    runs = [replace(seen, metric=round(seen.metric, 2)) for seen in ran(lambda cell: 0.125)]
    assert not report_on(SMALL, runs).shifts


def test_values_that_are_no_number_are_mentioned():
    report = exactly(lambda cell: float("nan") if cell["pip.a"] == "1.3" else 1.0)
    assert "was nan in 18 runs" in report.unmoved[0].doubts[0]


def test_the_page_plots_every_run_and_the_grid_gives_the_spread():
    report = report_on(SMALL, ran(lambda cell: (1, 2)[cell["pip.a"] >= "1.2"]))
    page = render(report, "html")
    assert (page.count('<circle class="accent"'), page.count('<circle class="quiet"')) == (36, 36)
    assert render(report).count("%") >= 24


@pytest.mark.parametrize(("noise", "fewest", "most"), [(0.0, 2, 2), (0.01, 3, 3), (0.15, 6, 10)])
def test_run_chooses_its_repeats(noise, fewest, most):
    axes = grid((3, 2), ordered=1)

    def numbers_of(runs):
        report = analyse(Evidence("planted", axes, tuple(runs), metric=TIMING))
        return [*report.shifts, *report.unmoved]

    machine = World(noise=noise, outliers=0).machine(random.Random(0), lambda cell: 1, 1)
    assert (
        6 * fewest
        <= len(drive(FullGrid(list(cells_of(axes)), 1, numbers_of=numbers_of), machine))
        <= 6 * most
    )


def test_a_table_of_times_needs_no_outcome(tmp_path):
    rows = [
        f"| 2.{minor} | {gpu} | {time} ms |"
        for minor, times in enumerate([(10.1, 9.9), (10.2, 10), (15, 15.3), (15.1, 14.8)])
        for gpu, time in zip(("a", "b"), times, strict=True)
    ]
    path = tmp_path / "thread.md"
    path.write_text("\n".join(["| torch | mode | Step time |", "|---|---|---|", *rows]))
    (found,) = explain(path).shifts
    assert (found.status, found.explanations[0].text, round(found.ratio, 1)) == ("tracks", "torch ≥ 2.2", 1.5)
    path.write_text(path.read_text().replace("15 ms", "0.015 s"))
    with pytest.raises(InputError, match='mixes the units "ms" and "s"'):
        explain(path)


@pytest.mark.parametrize(
    ("ratio", "interval", "text"),
    [
        (2, (1.9, 2.1), "2.0× (1.9 to 2.1)"),
        (1.1, (1.08, 1.12), "1.10× (1.08 to 1.12)"),
        (0.02, None, "0.020×"),
        (1234.5, None, "1,234×"),
    ],
)
def test_a_factor_has_the_digits_that_show_it(ratio, interval, text):
    assert factor(ratio, interval) == text


def test_steps_show_through_the_load_of_a_busy_machine():
    """Times of jsonschema releases, while other processes slowed half the runs by up to 1.9 times."""
    times = {
        "3.2.0": (0.201, 0.102, 0.103),
        "4.0.1": (0.528, 0.328, 0.609),
        "4.16.0": (0.293, 0.18, 0.265),
        "4.17.3": (0.219, 0.265, 0.332),
        "4.18.0": (0.376, 0.383, 0.737),
        "4.23.0": (0.708, 0.567, 0.435),
    }
    runs = [passed({"pip.lib": version}, time) for version in times for time in times[version]]
    shifts = report_on({"pip.lib": tuple(times)}, runs).shifts
    assert [one.explanations[0].text for one in shifts] == ["lib ≥ 4.18.0", "lib ≥ 4.0.1", "lib ≤ 4.0.1"]
    assert (shifts[0].status, shifts[0].ratio) == ("tracks", pytest.approx(2.1, abs=0.3))
