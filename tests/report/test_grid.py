"""Which axes the grid shows, and that folding hides nothing."""

from dataclasses import replace
from itertools import permutations

from runner.model import Metric, Observation, Outcome, SearchSummary, Term
from runner.report.view.blocks import spans
from runner.report.view.grid import entry
from runner.report.view.index import ReportIndex
from tests.report.rendered import grid_of, text_of
from tests.report.samples import finding, full_grid, report, result

FIVE_AXES = {
    "python": ["3.9", "3.10"],
    "os": ["debian11", "debian12"],
    "pip.flask": ["3.0.0", "2.2.2"],
    "env.X": ["0", "1"],
    "pip.werkzeug": ["2.2.0", "2.3.7", "3.0.0"],
}
TERMS = Term("pip.werkzeug", min="3.0.0"), Term("pip.flask", max="2.2.2")
IRRELEVANT = ("python", "os", "env.X")
SEARCHED = {"command": "search", "search": SearchSummary("confidence", 3, 9, 9), "cells": ()}


def flask(cell):
    return "fail" if (cell["pip.flask"], cell["pip.werkzeug"]) == ("2.2.2", "3.0.0") else "pass"


def flask_report(decide=flask, irrelevant=IRRELEVANT):
    results = full_grid(FIVE_AXES, decide)
    return report(results, finding(results, *TERMS, irrelevant=irrelevant))


def test_tracked_axes_are_the_rows_and_columns_and_the_rest_fold_away():
    assert grid_of(flask_report()) == [
        ["werkzeug", "flask 2.2.2", "flask 3.0.0"],
        ["2.2.0", "✅ pass (8 runs)", "✅ pass (8 runs)"],
        ["2.3.7", "✅ pass (8 runs)", "✅ pass (8 runs)"],
        ["3.0.0", "❌ fail (8 runs)", "✅ pass (8 runs)"],
    ]
    assert "python (3.9, 3.10), os (debian11, debian12) and X (0, 1)" in text_of(flask_report())


def test_a_pooled_range_shows_a_nan_apart_whatever_the_order():
    for metrics in permutations([float("nan"), 1.0, 9.0]):
        results = [result({"env.X": str(metric)}, metric=metric) for metric in metrics]
        line = entry(ReportIndex(report(results)), results)
        assert "".join(span.text for span in spans(line)) == "pass (3 runs) · 1 to 9 and nan"


def test_a_folded_cell_without_evidence_is_counted_and_placed():
    def decide(cell):
        broken = cell["python"] == "3.9" and cell["pip.werkzeug"] == "3.0.0"
        return {"outcome": "unbuildable", "reason": "no wheel"} if broken else flask(cell)

    assert grid_of(flask_report(decide))[3][1] == "❌ fail (4 runs), 🚧 unbuildable ×4"
    assert "(8 combinations with python 3.9, werkzeug 3.0.0): no wheel" in text_of(flask_report(decide))


def test_an_axis_is_unfolded_where_its_values_disagree():
    def decide(cell):
        return "pass" if cell["os"] == "debian11" else flask(cell)

    rows = grid_of(flask_report(decide, irrelevant=()))
    assert "os" in rows[0]
    assert not any("mixed" in entry for row in rows for entry in row)


def test_noise_along_irrelevant_axes_shows_as_mixed():
    def decide(cell):
        return "pass" if cell["os"] == "debian11" and cell["env.X"] == "0" else flask(cell)

    assert grid_of(flask_report(decide))[3][1] == "🟠 mixed (6 of 8 failed)"


def test_a_derived_axis_marks_the_axis_it_comes_from():
    results = full_grid(
        {"os": ["windows", "debian12"], "env.X": ["0", "1"]},
        lambda c: "fail" if c["os"] == "windows" else "pass",
    )
    assert grid_of(report(results, finding(results, Term("os.family", ("windows",)))))[0] == [
        "os ←",
        "X 0",
        "X 1",
    ]


def test_an_unexplained_failure_marks_no_axis():
    results = full_grid(FIVE_AXES, flask)
    assert "←" not in text_of(report(results, finding(results, *TERMS, status="unexplained")))


def test_two_errors_are_told_apart_by_letter():
    results = [
        result({"pip.x": "1"}, "fail", signature="KeyError"),
        result({"pip.x": "2"}),
        result({"pip.x": "3"}, "flaky", runs=4, signature="SIGSEGV"),
    ]
    two = report(results, *(finding(results, Term("pip.x"), signature=s) for s in ("KeyError", "SIGSEGV")))

    assert [row[1] for row in grid_of(two)[1:]] == ["❌ fail A", "✅ pass", "🟠 flaky B (1 of 4 failed)"]
    assert "fail B: SIGSEGV" in text_of(two)


def test_metrics_are_shown_with_their_bound_also_for_a_skip():
    results = [
        result({"cuda": "11.3"}, "skip", metric=0.0104),
        result({"cuda": "11.6"}, "fail", metric=0.0195),
    ]
    measured = report(results, finding(results, status="everywhere"), metric=Metric("x", max=0.015))

    assert [row[1] for row in grid_of(measured)[1:]] == ["skip · 0.0104", "❌ fail · 0.0195"]
    assert "a pass needs at most 0.015" in text_of(measured)


def test_axes_that_would_share_a_name_keep_their_prefixes():
    results = full_grid({"pip.gpu": ["1", "2"], "env.gpu": ["a", "b"]}, lambda cell: "pass")
    assert grid_of(report(results))[0] == ["pip.gpu", "env.gpu a", "env.gpu b"]


def test_a_search_shows_untried_cells_and_not_the_excluded_ones():
    results = [result({"pip.x": "1", "os": "a"}), result({"pip.x": "3", "os": "b"}, "fail")]
    axes = {"pip.x": ("1", "2", "3"), "os": ("a", "b")}
    exclude = ({"pip.x": ("2",), "os": ("b",)},)

    rows = grid_of(report(results, finding(results, Term("pip.x")), axes=axes, exclude=exclude, **SEARCHED))

    assert rows[1:] == [["1", "✅ pass", "untried"], ["2", "untried", "–"], ["3", "untried", "❌ fail"]]


def test_a_long_axis_joins_neighbours_that_behave_alike_but_no_keyword():
    versions = [f"1.{minor}" for minor in range(60)]
    results = full_grid(
        {"pip.x": ["none", *versions]}, lambda c: "pass" if c["pip.x"] in versions[:41] else "fail"
    )

    assert grid_of(report(results, finding(results, Term("pip.x", min="1.41"))))[1:] == [
        ["1.0 … 1.40 (41 values)", "✅ pass (41 runs)"],
        ["1.41 … 1.59 (19 values)", "❌ fail (19 runs)"],
        ["none", "❌ fail"],
    ]


def test_rows_that_do_not_fit_are_counted_and_a_failing_one_stays():
    def decide(cell):
        return "fail" if cell["pip.x"] == "199" else ["pass", "skip"][int(cell["pip.x"]) % 2]

    results = full_grid({"pip.x": [str(n) for n in range(200)]}, decide)
    long = report(results, finding(results, Term("pip.x")))

    assert grid_of(long)[-1] == ["199", "❌ fail"]
    assert "60 of 200 rows are shown" in text_of(long)


def test_rows_gathered_by_hand_stay_rows_with_their_unknowns_and_notes():
    results = [
        result({"gpu": "3080", "driver": "552.44"}, "fail", note="twice a day"),
        result({"gpu": "2080"}),
    ]
    gathered = report(results, finding(results, Term("gpu.sm")), command="explain", matrix=None)

    assert grid_of(gathered) == [
        ["gpu ←", "driver", "result", "note"],
        ["2080 (7.5)", "?", "✅ pass", ""],
        ["3080 (8.6)", "552.44", "❌ fail", "twice a day"],
    ]


def test_sources_that_disagree_are_both_named():
    cell = result({"os": "a"}, "flaky", runs=5, failures=3)
    sides = (
        Observation(cell.cell, Outcome.FAIL, 3, 3, source="ann", host="lab"),
        Observation(cell.cell, Outcome.PASS, 2, 0, source="ben"),
    )
    merged = report([replace(cell, disputed=True, observations=sides), result({"os": "b"})])

    assert grid_of(merged)[1] == ["a", "🟠 disputed (3 of 5 failed)"]
    assert "3 of 3 runs failed in ann on lab; 0 of 2 runs failed in ben" in text_of(merged)


def test_a_run_that_was_not_counted_is_named():
    cell = result({"os": "a"})
    fault = Observation(cell.cell, Outcome.ERROR, reason="the driver does not match")
    retried = report([replace(cell, observations=(fault, *cell.observations)), result({"os": "b"})])

    assert "error (1 run with os a, not counted): the driver does not match" in text_of(retried)


def test_what_only_one_row_gives_shares_a_column():
    results = [result({"os": "a", "python": "3.6", "driver": "460", "wsl": "2"}), result({"os": "b"})]
    assert grid_of(report(results, command="explain"))[:2] == [
        ["os", "result", "also"],
        ["a", "✅ pass", "python 3.6, driver 460, wsl 2"],
    ]
