"""Findings on sparse rows from issue threads. The expected readings are model-labelled."""

import pytest

from runner.analysis.analyse import analyse
from runner.axes.space import is_feasible
from runner.model import Outcome, Term
from tests.analysis.building import by_hand, finding_of, prose, texts


def test_a_machine_and_a_cuda_version_that_changed_together():
    finding = finding_of(
        by_hand("""
        machine | CUDA |
        CI      | 11.7 | fail
        CI      | 11.8 | fail
        cluster | 11.6 | pass""")
    )
    assert (finding.status, texts(finding)) == ("ambiguous", ["machine = CI", "CUDA ≥ 11.7"])
    assert [tuple(cell.values()) for cell in finding.next[:2]] == [("CI", "11.6"), ("cluster", "11.7")]


def test_a_gpu_generation_though_one_row_gives_no_cuda():
    finding = finding_of(
        by_hand("""
        gpu  | CUDA  |
        A100 | 11.7  | pass
        A100 | 11.8  | pass
        A10G | cu117 | fail
        A10G | 11.8  | fail
        L40  |       | fail""")
    )
    assert (finding.status, finding.irrelevant) == ("tentative", ("CUDA",))
    assert finding.explanations[0].when == ((Term("gpu.sm", min="8.6"),),)


def test_a_skip_leaves_its_axis_unresolved_and_one_report_is_tentative():
    finding = finding_of(
        by_hand("""
        os      | torch        | autocast |
        Windows | 1.13.0+cu116 | on       | fail
        Windows | 1.13.0+cu113 | on       | skip
        Windows | 1.13.0+cu116 | off      | pass
        Linux   |              | on       | pass""")
    )
    assert (finding.status, texts(finding)) == ("tentative", ["OS family = windows and autocast = on"])
    assert finding.irrelevant == ()
    assert finding.explanations[0].confidence < 0.8
    assert "Unresolved: torch and its CUDA" in prose(finding)


def test_a_nightly_with_either_of_two_axes_and_a_host_fault_that_does_not_count():
    report = analyse(
        by_hand("""
        torch      | cuda | image | tensorrt |
        2023-11-30 | 11.8 | ours  | yes      | pass
        2023-12-01 | 11.8 | ours  | yes      | fail
        2023-12-01 | 12.1 | ours  | yes      | fail
        2023-12-01 | 11.8 | ours  | yes      | error
        2023-12-01 | 11.8 | none  | no       | pass""")
    )
    (finding,) = report.findings
    assert (report.cells[1].outcome, report.cells[1].runs) == (Outcome.FAIL, 1)
    assert finding.status == "ambiguous"
    assert set(texts(finding)) == {
        f"torch ≥ 2023-12-01 and {it}" for it in ("image = ours", "tensorrt = yes")
    }
    assert {(cell["image"], cell["tensorrt"]) for cell in finding.next} == {("ours", "no"), ("none", "yes")}


def test_the_one_axis_that_a_passing_row_changed():
    finding = finding_of(
        by_hand("""
        torch  | CUDA | driver  | CUDA_LAUNCH_BLOCKING |
        1.6.0  | 10.2 | 446.14  | 0 | fail
        stable |      |         | 0 | fail
               | 10.1 |         | 0 | fail
               |      | earlier | 0 | fail
        1.6.0  | 10.2 | 446.14  | 1 | pass""")
    )
    assert texts(finding) == ["CUDA_LAUNCH_BLOCKING = 0"]


def test_a_column_that_only_passing_rows_give_is_pointed_out_and_a_wheel_suffix_is_kept():
    report = analyse(
        by_hand("""
        gpu   | torch                    | triton |
        GB200 | 2.13.0+cu132             |        | fail
        GB200 | 2.15.0.dev20260812+cu132 |        | pass
        H100  |                          |        | fail
        H100  | 2.15.0.dev20260812+cu132 | 3.8.0  | pass
              | 2.13.0                   | 3.8.0  | pass""")
    )
    (finding,) = report.findings
    assert finding.status == "tentative"
    assert "No failing row gives triton" in prose(finding)
    assert not report.warnings


def test_any_column_of_versions_is_ordered_and_its_spellings_are_one_value():
    report = analyse(
        by_hand("""
        triton | ptxas    |
        3.5    |          | fail
        3.4    |          | pass
        3.5    | V12.8.93 | fail
        3.6    | v12.8.93 | pass
        3.7    | v12.9.86 | pass""")
    )
    (finding,) = report.findings
    assert report.evidence.axes["ptxas"] == ("V12.8.93", "v12.9.86")
    assert finding.explanations[0].when == ((Term("triton", min="3.5", max="3.5"),),)
    assert finding.next[0] == {"triton": "3.5", "ptxas": "v12.9.86"}
    assert "only with ptxas V12.8.93, which may matter too" in prose(finding)


def test_a_gpu_from_the_untested_generation_is_proposed():
    finding = finding_of(
        by_hand("""
        gpu              | cuda |
        GeForce RTX 3090 | 11.1 | fail
        3080             |      | fail
        2080             |      | pass
        Titan RTX        |      | pass""")
    )
    assert (texts(finding), finding.irrelevant) == (["GPU compute capability ≥ 8.6"], ())
    assert finding.next[0]["gpu"] == "A100"
    assert "Given in one row only, and so not judged: cuda." in finding.notes


def test_a_missing_value_counts_neither_for_nor_against():
    finding = finding_of(
        by_hand("""
        gpu      | cuda | install |
        RTX 4090 | 11.7 | conda   | fail
        RTX 4090 | 11.8 | source  | pass
        3080     |      |         | pass
        RTX 4090 | 11.7 |         | fail""")
    )
    assert finding.status == "ambiguous"
    assert texts(finding)[:2] == ["cuda ≤ 11.7", "install = conda"]
    assert "GPU compute capability ≥ 8.9 and cuda ≤ 11.7" in texts(finding)
    assert ("3080", "11.7") in [(cell["gpu"], cell["cuda"]) for cell in finding.next]


def test_a_very_rare_failure_beside_a_report_without_counts():
    finding = finding_of(
        by_hand("""
        gpu  | cuda  | torch        |
        H200 | 13.0  | 2.13.0+cu130 | 7/2430000
        H200 | 12.6  | 2.13.0+cu126 | 0/2430000
        H100 | cu130 |              | fail""")
    )
    assert (finding.status, finding.irrelevant) == ("ambiguous", ())
    assert texts(finding) == ["cuda ≥ 13.0", "torch = 2.13.0+cu130"]
    assert "2.9 per million" in prose(finding)
    assert "0.78% of the time" in prose(finding)
    assert "about 1,000,000 clean runs" in prose(finding)


def test_two_errors_seen_once_each_ask_for_repeats():
    findings = analyse(
        by_hand("""
        python |
        3.10   | pass
        3.11   | one error
        3.12   | pass
        3.13   | pass
        3.14   | another error""")
    ).findings
    assert [(one.status, one.next[0]["python"]) for one in findings] == [
        ("tentative", "3.14"),
        ("tentative", "3.11"),
    ]


def test_a_row_without_any_value_does_no_harm():
    finding = finding_of(by_hand("os |\n | fail\nLinux | pass"))
    assert (finding.status, finding.explanations) == ("unexplained", ())


def test_a_column_of_compute_capabilities_in_any_spelling():
    finding = finding_of(by_hand("gpu.sm |\nsm70 | pass\n7.5 | pass\nsm86 | fail\nsm_90 | fail"))
    assert texts(finding) == ["GPU compute capability ≥ sm86"]
    assert "GPU compute capability 8.0" in prose(finding)


def test_a_wheel_that_never_existed_is_not_proposed():
    finding = finding_of(by_hand("torch | cuda |\n1.13.1 | 11.7 | pass\n2.0.1 | 11.8 | fail"))
    assert finding.next == ({"torch": "2.0.1", "cuda": "11.7"},)


def test_one_error_in_several_quotes_is_one_finding():
    evidence = by_hand("""
        torch |
        2.0.0 | pass
        2.0.1 | pass
        2.1.0 | Expected is_sm80 to be true
        2.1.2 | expected is_sm80 to be true, but got false.
        2.2.0 | RuntimeError: Expected is_sm80 to be true, but got false""")
    assert texts(finding_of(evidence)) == ["torch ≥ 2.1.0"]


def test_a_quote_that_is_part_of_two_errors_joins_neither():
    evidence = by_hand("""
        torch |
        2.0.0 | pass
        2.1.0 | CUDA error
        2.2.0 | CUDA error: invalid argument
        2.3.0 | CUDA error: misaligned address""")
    assert len(analyse(evidence).findings) == 3


def test_a_wheels_suffix_is_its_cuda():
    rows = "torch |\n2.0.1+cu118 | pass\n2.1.0+cu118 | pass\n2.1.2+cu121 | fail\n2.2.0+cu121 | fail\n"
    finding = finding_of(by_hand(rows))
    assert (texts(finding), finding.confounded_with) == (["torch ≥ 2.1.2+cu121"], ("cuda",))
    finding = finding_of(by_hand(rows + "2.2.0+cu118 | pass\n2.0.1+cu121 | fail"))
    assert (texts(finding), finding.confounded_with) == (["cuda ≥ 12.1"], ())


def test_a_value_that_only_failing_rows_give_is_pointed_out():
    finding = finding_of(
        by_hand("gpu | cuda |\nL4 | 12.1 | fail\n4090 | 12.1 | fail\nA100 | | pass\nT4 | | pass")
    )
    assert (finding.status, texts(finding)) == ("ambiguous", ["GPU compute capability ≥ 8.9", "cuda = 12.1"])
    assert "only with cuda 12.1, which no passing row rules out" in prose(finding)


@pytest.mark.parametrize(
    "cell", [{"os": "macOS 14", "gpu": "3080"}, {"gpu": "RX 7900 XTX", "torch": "2.5.1+cu124"}]
)
def test_cuda_is_not_proposed_where_there_is_none(cell):
    assert not is_feasible(cell)
