"""JUnit XML and CSV, read by real parsers."""

import csv
import io
from xml.etree import ElementTree

import pytest

from runner.errors import InputError
from runner.model import Outcome
from runner.report.formats import render
from runner.spec.observations.reader import load_observations
from tests.report import samples
from tests.report.samples import report, result


def test_junit_counts_only_evidence_as_failures():
    results = [result({"os": outcome.value}, outcome, runs=2, seconds=0.5) for outcome in Outcome]
    suite = ElementTree.fromstring(render(report(results), "junit")).find("testsuite")

    assert {case.get("name"): [child.tag for child in case] for case in suite} == {
        "os=pass": [],
        **{f"os={name}": ["failure"] for name in ("fail", "flaky")},
        **{f"os={name}": ["error"] for name in ("other", "error", "unbuildable")},
        **{f"os={name}": ["skipped"] for name in ("skip", "unsupported", "no-host", "not-run")},
    }
    totals = [suite.get(name) for name in ("tests", "failures", "errors", "skipped", "time")]
    assert totals == ["10", "2", "3", "4", "5.000"]


def test_junit_stays_well_formed_with_control_codes_in_a_log():
    root = ElementTree.fromstring(render(samples.awkward_report(), "junit").encode())

    assert root.find(".//failure").get("message") == samples.AWKWARD
    assert "<script>alert(1)</script>" in root.find(".//failure").text
    assert root.find(".//property").get("value").startswith("Fails when MODE")


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-O2", "@SUM(A1)", "\t=1", " =1", "\r=1", "x;=1"])
def test_no_csv_field_starts_a_formula(formula):
    text = render(report([result({formula: formula}, "fail", signature=formula, metric=-1.5)]), "csv")

    for delimiter in ",;":
        fields = [field for row in csv.reader(io.StringIO(text), delimiter=delimiter) for field in row]
        assert [field for field in fields if field.lstrip().startswith(tuple("=+-@"))] in ([], ["-1.5"])
    assert text.count(formula.strip()[-2:]) == 3


def test_explain_reads_the_csv_back(tmp_path):
    original = samples.gpu_report()
    path = tmp_path / "results.csv"
    path.write_text(render(original, "csv"), encoding="utf-8")

    def facts(evidence):
        return [(seen.cell, seen.outcome, seen.runs, seen.failures) for seen in evidence.observations]

    assert facts(load_observations([path])) == facts(original.evidence)


def test_csv_invents_no_counts_for_a_row_reported_without_them():
    assert render(report([result({"os": "a"}, reported=True)]), "csv").endswith("\na,pass,,,,,,\n")


def test_an_unknown_format_names_the_known_ones():
    with pytest.raises(InputError, match="md, json, html, junit, csv"):
        render(report([]), "pdf")
