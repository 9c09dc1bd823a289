"""Findings on grids that the product ran itself."""

import subprocess
import sys
from dataclasses import replace

import pytest

from runner.analysis.analyse import analyse
from runner.model import Cell, Environment, Evidence, Gap, Outcome, Term
from tests.analysis.building import finding_of, grid_run, prose, seen, texts

AXES = {"pip.lib": "1.8 1.9 1.10 2.0", "env.MODE": "a b c", "env.FLAG": "on off"}


@pytest.mark.parametrize(
    ("fails", "text"),
    [
        (lambda lib, mode, flag: lib in ("1.10", "2.0"), "lib ≥ 1.10"),
        (lambda lib, mode, flag: lib != "2.0", "lib ≤ 1.10"),
        (lambda lib, mode, flag: lib in ("1.9", "1.10"), "1.9 ≤ lib ≤ 1.10"),
        (lambda lib, mode, flag: lib == "1.9", "lib = 1.9"),
        (lambda lib, mode, flag: lib in ("1.8", "1.10"), "lib is 1.8 or 1.10"),
        (lambda lib, mode, flag: mode != "b", "MODE is a or c"),
        (lambda lib, mode, flag: lib == "2.0" and flag == "on", "lib ≥ 2.0 and FLAG = on"),
        (lambda *cell: cell == ("2.0", "b", "on"), "lib ≥ 2.0 and MODE = b and FLAG = on"),
        (lambda lib, mode, flag: lib == "1.8" or mode == "c", "lib ≤ 1.8 or MODE = c"),
        (
            lambda lib, mode, flag: lib == "1.8" or (mode, flag) == ("c", "on"),
            "lib ≤ 1.8 or (MODE = c and FLAG = on)",
        ),
    ],
)
def test_each_shape_of_cause_is_named(fails, text):
    finding = finding_of(grid_run(AXES, fails, repeat=3))
    assert (finding.status, texts(finding), finding.next) == ("tracks", [text], ())
    assert finding.headline == f"Fails when {text}."


def test_a_threshold_has_its_gap_and_names_what_made_no_difference():
    finding = finding_of(grid_run(AXES, lambda lib, mode, flag: lib == "2.0" and flag == "on"))
    (explanation,) = finding.explanations
    assert explanation.when == ((Term("pip.lib", min="2.0"), Term("env.FLAG", ("on",))),)
    assert explanation.gaps == (Gap("pip.lib", "1.10", "2.0", Cell({"env.MODE": "a", "env.FLAG": "on"})),)
    assert finding.irrelevant == ("env.MODE",)
    assert "Untested: lib between 1.10 and 2.0." in finding.notes


@pytest.mark.parametrize(
    ("axis", "values"), [("date", "2022-03-27 2022-03-28"), ("pip.x", "2.2.3 2.2.4"), ("python", "3.9 3.10")]
)
def test_neighbours_leave_no_gap(axis, values):
    finding = finding_of(grid_run({axis: values}, lambda value: values.endswith(value), repeat=3))
    assert finding.explanations[0].gaps == ()


def test_two_failures_in_a_small_clean_grid_are_enough_and_unbuildable_cells_are_not_counted():
    def result(app, dep):
        return Outcome.UNBUILDABLE if app > "3" and dep < "2" else app < "3" and dep == "3.0"

    finding = finding_of(grid_run({"pip.app": "1.0 2.0 3.0 4.0", "pip.dep": "1.0 2.0 3.0"}, result))
    assert (finding.status, texts(finding)) == ("tracks", ["app ≤ 2.0 and dep ≥ 3.0"])
    assert "all 10 tested combinations" in prose(finding)


def test_a_bound_stops_at_the_last_value_seen_to_fail():
    def result(app, dep):
        return dep == "2.0" and {"3.0": Outcome.UNBUILDABLE, "4.0": False}.get(app, True)

    finding = finding_of(grid_run({"pip.app": "1.0 2.0 3.0 4.0", "pip.dep": "1.0 2.0"}, result, repeat=3))
    assert texts(finding) == ["app ≤ 2.0 and dep ≥ 2.0"]
    assert (finding.explanations[0].gaps[0].good, finding.next) == ("4.0", ())


def test_a_value_that_is_no_version_stands_beside_the_threshold():
    finding = finding_of(grid_run({"pip.lib": "1.0 2.0 3.0 latest"}, lambda lib: lib != "1.0", repeat=3))
    assert finding.explanations[0].when == ((Term("pip.lib", min="2.0"),), (Term("pip.lib", ("latest",)),))


def test_long_axes_get_exact_bounds_and_sets():
    versions = " ".join(f"1.{minor}" for minor in range(400))
    window = finding_of(grid_run({"pip.lib": versions}, lambda lib: 137 <= int(lib[2:]) <= 291))
    seeds = " ".join(map(str, range(40)))
    scattered = finding_of(grid_run({"env.SEED": seeds}, lambda seed: int(seed) % 9 == 4, repeat=12))
    assert texts(window) == ["1.137 ≤ lib ≤ 1.291"]
    assert texts(scattered) == ["SEED is 4, 13, 22 or 31"]


def test_a_gpu_generation_is_preferred_to_a_list_of_gpus():
    def result(gpu, cuda):
        return Outcome.UNSUPPORTED if cuda == "11.6" else gpu != "A100"

    finding = finding_of(grid_run({"gpu": "A100 A10G L4", "cuda": "11.6 11.7 11.8"}, result, repeat=3))
    assert [one.when for one in finding.explanations] == [((Term("gpu.sm", min="8.6"),),)]
    assert (finding.status, finding.irrelevant, finding.next) == ("tracks", ("cuda",), ())
    assert "compute capability above 8.9" in prose(finding)


def test_one_gpu_of_a_generation_is_named_as_itself():
    finding = finding_of(grid_run({"gpu": "A100 A10G RTX3090"}, lambda gpu: gpu == "A10G", repeat=3))
    assert texts(finding) == ["gpu = A10G"]


def test_an_os_family_is_preferred_to_a_list_of_systems():
    evidence = grid_run({"os": "debian12 ubuntu22.04 windows"}, lambda os: os != "windows", repeat=3)
    assert finding_of(evidence).explanations[0].when == ((Term("os.family", ("linux",)),),)


def test_the_real_gpu_counts_where_the_axis_says_any():
    evidence = grid_run({"gpu": "any", "env.N": "1 2"}, lambda gpu, n: None)
    observations = tuple(
        seen(cell, gpu == "NVIDIA L4", resolved={"gpu": gpu, "gpu.sm": sm})
        for cell in evidence.cells
        for gpu, sm in [("NVIDIA L4", "8.9"), ("Tesla T4", "7.5")] * 2
    )
    finding = finding_of(replace(evidence, observations=observations))
    assert finding.explanations[0].when == ((Term("gpu.sm", min="8.9"),),)
    assert set(finding.failing) == set(evidence.cells)


def test_a_gpu_on_one_host_is_confounded_with_that_host_and_its_driver():
    def facts(cell):
        host, driver = {"A100": ("big", "535.1"), "L4": ("small", "550.2")}[cell["gpu"]]
        return {"host": host, "resolved": {"driver": driver, "python": "3.11.7"}}

    finding = finding_of(grid_run({"gpu": "A100 L4", "cuda": "11.8 12.1"}, lambda g, c: g == "L4", 3, facts))
    assert (finding.status, finding.confounded_with) == ("tracks", ("host", "driver"))
    assert "driver 550.2 failed, 535.1 passed" in prose(finding)


def test_a_host_that_explains_what_no_axis_does_is_named():
    bad = {
        ("1.8", "a", "on"),
        ("1.9", "b", "off"),
        ("1.10", "c", "on"),
        ("2.0", "a", "off"),
        ("2.0", "b", "on"),
    }
    evidence = grid_run(
        AXES,
        lambda *cell: cell in bad,
        3,
        lambda cell: {"host": "old" if tuple(cell.values()) in bad else "new"},
    )
    finding = finding_of(evidence)
    assert (finding.status, finding.confounded_with, finding.irrelevant) == ("unexplained", ("host",), ())


def test_the_difference_is_between_the_nearest_passing_and_failing_cells():
    def facts(cell):
        return {"resolved": {"glibc": "2.36" if cell["pip.lib"] > "1.8" else "2.31"}}

    finding = finding_of(grid_run(AXES, lambda lib, mode, flag: lib in ("1.10", "2.0"), facts=facts))
    passing, failing = finding.difference.passing, finding.difference.failing
    assert {**passing, "pip.lib": "1.10"} == failing == finding.failing[0]
    assert passing["pip.lib"] == "1.9"


@pytest.mark.parametrize(("noisy", "quiet"), [("app", "dep"), ("dep", "app")])
def test_the_difference_takes_the_step_that_changes_the_fewest_packages(noisy, quiet):
    def facts(cell):
        packages = {"app": cell["pip.app"], "dep": cell["pip.dep"], "helper": cell[f"pip.{noisy}"]}
        return {"environment": Environment(cell.key, packages=packages)}

    axes = {"pip.app": "1.0 2.0", "pip.dep": "1.0 2.0"}
    finding = finding_of(grid_run(axes, lambda app, dep: app == dep == "2.0", 3, facts))
    assert finding.difference.summary == f"the only change: {quiet} 1.0 → 2.0"


def diagonal(off_diagonal, **more):
    def result(lib, mode):
        return {("1.0", "a"): False, ("2.0", "b"): True}.get((lib, mode), off_diagonal.get(lib))

    return grid_run({"pip.lib": "1.0 2.0", "env.MODE": "a b"}, result, repeat=3, **more)


def test_a_tie_lists_both_and_proposes_the_cells_that_break_it():
    finding = finding_of(diagonal({}))
    assert (finding.status, set(texts(finding))) == ("ambiguous", {"lib ≥ 2.0", "MODE = b"})
    assert tuple(finding.next[0].values()) in {("1.0", "b"), ("2.0", "a")}
    assert "changed together: lib and MODE" in prose(finding)


@pytest.mark.parametrize("outcome", [Outcome.UNSUPPORTED, Outcome.UNBUILDABLE, Outcome.NO_HOST])
def test_a_blocked_cell_is_never_proposed(outcome):
    assert finding_of(diagonal({"1.0": outcome})).next == (Cell({"pip.lib": "2.0", "env.MODE": "a"}),)


def test_an_excluded_or_unrunnable_cell_is_never_proposed():
    evidence = diagonal({}, exclude=({"pip.lib": ("1.0",), "env.MODE": ("b",)},))
    assert finding_of(evidence).next == (Cell({"pip.lib": "2.0", "env.MODE": "a"}),)
    assert finding_of(evidence, lambda cell: cell["env.MODE"] == "b").next == ()


def test_one_failing_run_is_tentative_and_asks_for_repeats():
    finding = finding_of(grid_run(AXES, lambda *cell: cell == ("2.0", "b", "on")))
    assert finding.status == "tentative"
    assert (tuple(finding.next[0].values()), finding.next_repeat) == (("2.0", "b", "on"), 5)


@pytest.mark.parametrize(
    ("more", "status"), [({}, "tentative"), ({"repeat": 3}, "tracks"), ({"steady": True}, "tracks")]
)
def test_two_cells_need_repeats_or_the_users_word(more, status):
    assert finding_of(grid_run({"env.X": "a b"}, lambda x: x == "b", **more)).status == status


def test_a_flaky_cause_has_a_rate_an_interval_and_the_worth_of_a_pass():
    finding = finding_of(grid_run(AXES, lambda lib, mode, flag: (int(mode == "b"), 2)))
    assert (finding.status, finding.headline) == ("tracks", "Fails sometimes when MODE = b.")
    assert "8 of 16 runs (50%; 95% interval 28 to 72%)" in prose(finding)
    assert "2 runs would miss it 25% of the time: it takes about 5 clean runs" in prose(finding)


def test_failures_outside_the_condition_are_said_to_remain_unexplained():
    def result(lib, mode, flag):
        return (5, 5) if mode == "b" else (int((lib, mode, flag) == ("1.9", "a", "on")), 5)

    finding = finding_of(grid_run(AXES, result))
    assert (finding.status, texts(finding)) == ("tracks", ["MODE = b"])
    assert "remain unexplained: pip.lib=1.9 env.MODE=a env.FLAG=on" in prose(finding)


def test_one_rate_in_every_cell_is_unexplained():
    finding = finding_of(grid_run(AXES, lambda lib, mode, flag: (2 + (mode == "a"), 10)))
    assert (finding.status, finding.explanations) == ("unexplained", ())


def test_nothing_passing_says_what_was_varied():
    finding = finding_of(grid_run({"python": "3.9 3.10", "os": "debian12"}, lambda *cell: True))
    assert (finding.status, finding.irrelevant) == ("everywhere", ("python",))
    assert "Only ever seen with os debian12." in finding.notes


def two_errors(lib, mode, flag):
    return "Segmentation fault" if lib == "2.0" else "KeyError" if (mode, flag) == ("a", "on") else False


def test_each_error_gets_its_own_finding_though_one_hides_the_other():
    findings = analyse(grid_run(AXES, two_errors)).findings
    assert [(one.signature, one.status, texts(one)) for one in findings] == [
        ("Segmentation fault", "tracks", ["lib ≥ 2.0"]),
        ("KeyError", "tracks", ["MODE = a and FLAG = on"]),
    ]
    assert "Another failure may hide this one in 1 combination." in findings[1].notes


def test_with_expect_every_failure_is_the_one_bug():
    finding = finding_of(grid_run(AXES, two_errors, repeat=2, expect="fault|Key"))
    assert texts(finding) == ["lib ≥ 2.0 or (MODE = a and FLAG = on)"]


def test_two_wordings_under_one_condition_are_reported_together():
    wordings = {"on": "TypeError: 'x' is not callable", "off": "TypeError: 'x' object is not callable"}
    finding = finding_of(grid_run(AXES, lambda lib, mode, flag: mode == "c" and wordings[flag]))
    assert [finding.signature, *finding.other_signatures] == sorted(wordings.values())
    assert (texts(finding), len(finding.failing)) == (["MODE = c"], 8)


def test_two_errors_at_different_versions_stay_apart():
    findings = analyse(grid_run(AXES, lambda lib, *_: {"1.8": "A", "1.9": "B"}.get(lib, False))).findings
    assert [texts(one) for one in findings] == [["lib ≤ 1.8"], ["lib = 1.9"]]


def test_a_run_without_failures_has_no_finding_and_does_not_load_numpy():
    script = (
        "import sys; from runner.analysis.analyse import analyse; from runner.model import *;"
        "seen = Observation(Cell({'os': 'debian12'}), Outcome.PASS, 1);"
        "print(analyse(Evidence('x', {}, (seen,))).findings, 'numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["()", "False"]


def test_the_difference_steps_along_the_date_rather_than_a_pin():
    axes = {"pip.black": "22.1.0 latest", "date": "2022-02-15 2022-03-27 2022-03-28 2022-06-01"}
    evidence = grid_run(
        axes, lambda black, day: black != "latest" and day >= "2022-03-28", 2, lambda cell: {"resolved": cell}
    )
    difference = finding_of(evidence).difference
    assert (difference.passing["date"], difference.failing["date"]) == ("2022-03-27", "2022-03-28")


def test_a_cell_that_met_a_host_fault_is_worth_another_try():
    assert finding_of(diagonal({"1.0": Outcome.ERROR, "2.0": Outcome.UNSUPPORTED})).next == (
        Cell({"pip.lib": "1.0", "env.MODE": "b"}),
    )


@pytest.mark.parametrize(("middle", "gaps"), [(False, 0), (Outcome.UNBUILDABLE, 1)])
def test_an_axis_of_every_release_has_a_gap_only_where_one_gave_no_evidence(middle, gaps):
    results = {"20.9": False, "21.3": middle, "22.0": True}
    evidence = grid_run({"pip.x": "20.9 21.3 22.0"}, results.get, repeat=3, gapless=("pip.x",))
    assert len(finding_of(evidence).explanations[0].gaps) == gaps


def test_axes_that_may_spare_a_passing_cell_are_not_called_irrelevant():
    axes = {"python": "3.6 3.7 3.11", "env.LC_ALL": "unset C C.UTF-8", "env.UTF8": "unset 0"}
    finding = finding_of(
        grid_run(axes, lambda python, lc, utf8: lc == "C" and (python == "3.6" or utf8 == "0"))
    )
    assert finding.irrelevant == ()
    assert any((cell["env.LC_ALL"], cell["env.UTF8"]) == ("C", "unset") for cell in finding.next)


def on_one_host(cell):
    return {"host": "here"}


def test_a_whole_steady_grid_from_one_host_settles_two_causes():
    axes = {"env.A": "a b", "env.B": "a b"}
    assert finding_of(grid_run(axes, str.__eq__, 3, on_one_host)).status == "tracks"
    assert finding_of(grid_run(axes, str.__eq__, 3)).status == "tentative"


def test_a_cause_of_four_terms_is_named():
    axes = {f"env.{name}": "x y" for name in "ABCD"}
    finding = finding_of(grid_run(axes, lambda *values: "y" not in values, 3, on_one_host))
    assert finding.headline == "Fails when A = x and B = x and C = x and D = x."


def test_a_cause_of_five_terms_gets_its_cell_and_no_explanation_that_the_runs_contradict():
    axes = {f"env.{name}": "x y" for name in "ABCDE"}
    finding = finding_of(grid_run(axes, lambda *values: "y" not in values, 3, on_one_host))
    assert finding.status == "unexplained"
    assert "Every run failed with env.A=x env.B=x env.C=x env.D=x env.E=x" in prose(finding)


def test_a_floating_version_that_moved_with_the_tracked_axis_is_confounded():
    def facts(cell):
        return {"resolved": {"pip.lib": "1.0" if cell["python"] == "3.8" else "2.0"}}

    axes = {"python": "3.8 3.11 3.12", "pip.lib": "latest"}
    finding = finding_of(grid_run(axes, lambda python, _: python != "3.8", 3, facts))
    assert finding.confounded_with == ("pip.lib",)
    assert "lib 2.0 failed, 1.0 passed" in prose(finding)


@pytest.mark.parametrize(("axis", "confounded"), [("env.A", ("pip.dep",)), ("date", ())])
def test_a_package_is_a_rival_only_to_an_axis_that_does_not_choose_it(axis, confounded):
    def facts(cell):
        return {"environment": Environment(cell.key, packages={"dep": cell[axis][:4], "same": "1"})}

    evidence = grid_run({axis: "2021-01-01 2022-01-01"}, lambda value: value > "2022", 3, facts)
    assert finding_of(evidence).confounded_with == confounded


def test_an_axis_that_fits_worse_than_the_host_is_not_named():
    placed = {("a", "p"): 9, ("a", "q"): 1, ("b", "q"): 10}
    runs = [seen({"env.X": x}, host == "p", host=host) for (x, host), n in placed.items() for _ in range(n)]
    finding = finding_of(Evidence("bug", {"env.X": ("a", "b")}, tuple(runs)))
    assert (finding.status, finding.confounded_with) == ("unexplained", ("host",))


def test_a_gpu_that_decides_inside_the_condition_is_named():
    runs = [
        seen({"env.X": x}, x + gpu == "aL4", resolved={"gpu": gpu})
        for x in "ab"
        for gpu in ("L4", "L4", "A100") * 4
    ]
    finding = finding_of(Evidence("bug", {"env.X": ("a", "b")}, tuple(runs)))
    assert (texts(finding), finding.confounded_with) == (["X = a"], ("gpu",))
