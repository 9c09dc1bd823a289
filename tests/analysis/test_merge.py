"""Cells from observations, in one run and across several."""

from dataclasses import replace
from itertools import permutations
from math import isnan, nan

from runner.analysis.analyse import analyse
from runner.analysis.merge import merge
from runner.model import Evidence, Outcome
from tests.analysis.building import by_hand, grid_run, seen

CELL = {"cuda": "11.8"}


def only_cell(*observations):
    (result,) = analyse(Evidence("x", {}, observations)).cells
    return result


def shard(started, result, values="11.8 12.1"):
    return grid_run({"cuda": values}, result, started=started)


def test_a_nan_does_not_make_the_median_depend_on_the_order_of_the_runs():
    for metrics in permutations([nan, 1.0, 9.0]):
        assert only_cell(*(seen(CELL, False, metric=metric) for metric in metrics)).metric == 5
    assert isnan(only_cell(seen(CELL, True, metric=nan)).metric)


def test_only_evidence_is_counted_and_the_metric_is_its_median():
    result = only_cell(
        seen(CELL, False, metric=1.0),
        seen(CELL, True, metric=9.0),
        seen(CELL, False, metric=2.0),
        seen(CELL, Outcome.ERROR, reason="lost the host", metric=50.0),
    )
    assert (result.outcome, result.runs, result.failures, result.metric) == (Outcome.FLAKY, 3, 1, 2.0)
    assert (result.signature, result.reason, result.disputed) == ("boom", None, False)


def test_without_evidence_a_cell_has_its_last_outcome_and_keeps_its_metric():
    result = only_cell(seen(CELL, Outcome.ERROR), seen(CELL, Outcome.SKIP, reason="skipped", metric=0.01))
    assert (result.outcome, result.reason, result.runs, result.metric) == (Outcome.SKIP, "skipped", 0, 0.01)


def test_a_planned_cell_without_observations_is_not_run():
    assert {cell.outcome for cell in analyse(shard("1", lambda cuda: None)).cells} == {Outcome.NOT_RUN}


def test_what_one_shard_tried_beats_anothers_lack_of_a_host():
    tried = shard("1", {"11.8": True, "12.1": Outcome.UNBUILDABLE}.get)
    hostless = shard("2", lambda cuda: Outcome.NO_HOST)
    for parts in ([tried, hostless], [hostless, tried]):
        assert [cell.outcome for cell in analyse(merge(parts)).cells] == [Outcome.FAIL, Outcome.UNBUILDABLE]


def test_runs_that_disagree_both_count_and_are_pointed_out():
    report = analyse(merge([shard("1", lambda cuda: False), shard("2", lambda cuda: cuda == "12.1")]))
    assert [(cell.failures, cell.runs, cell.disputed) for cell in report.cells] == [
        (0, 2, False),
        (1, 2, True),
    ]
    (warning,) = report.warnings
    assert "cuda=12.1 (passed in grid #1, failed in grid #2)" in warning


def test_reports_in_one_file_can_disagree():
    (cell,) = analyse(by_hand("cuda |\n11.8 | pass\ncu118 | fail")).cells
    assert cell.disputed


def test_the_same_run_given_twice_counts_once_even_in_an_earlier_state():
    run = grid_run({"cuda": "11.8 12.1"}, lambda cuda: True, repeat=2, started="1")
    copy = replace(run, observations=tuple(replace(one, source="copy") for one in run.observations))
    earlier = replace(run, observations=run.observations[:3])
    for parts in ([run, copy], [earlier, run], [run, earlier]):
        assert [cell.runs for cell in analyse(merge(parts)).cells] == [2, 2]


def test_spellings_are_unified_and_shown_as_first_typed():
    merged = merge([shard("1", lambda cuda: True, "cu118"), shard("2", lambda cuda: True, "11.8.0 12.1")])
    assert merged.axes == {"cuda": ("cu118", "12.1")}
    assert [cell.runs for cell in analyse(merged).cells] == [2, 1]


def test_hand_made_columns_join_a_stored_runs_axes():
    run = grid_run({"cuda": "11.8", "pip.numpy": "2.0.0"}, lambda *cell: True)
    merged = merge([by_hand("CUDA | NumPy version | os |\ncu118 | 2.0 | Win10 | fail"), run])
    assert merged.axes == {"cuda": ("11.8",), "pip.numpy": ("2.0.0",), "os": ("Win10",)}
    assert merged.command == "explain"


def test_merging_different_reproducers_is_pointed_out():
    other = replace(shard("2", lambda cuda: True), name="other", expect="x")
    assert len(merge([shard("1", lambda cuda: True), other]).notes) == 2


def test_merged_runs_keep_the_flags_that_they_share():
    first = replace(shard("1", lambda cuda: False), flags=("--set", "cuda=12.1", "--backend", "native"))
    second = replace(shard("2", lambda cuda: False), flags=("--backend", "native"))
    assert merge([first, second]).flags == ("--backend", "native")


def test_runs_of_different_reproducers_merge_with_a_note():
    first, second = (replace(shard(day, lambda cuda: False), reproducer=day) for day in "12")
    assert "differ in their command" in merge([first, second]).notes[0]
    assert not merge([first, replace(second, reproducer="1")]).notes
