"""results.json: its promised keys, and the way back to the evidence."""

import json
from dataclasses import replace

import pytest

from runner.errors import InputError
from runner.model import (
    Boundary,
    Cell,
    Environment,
    Gpu,
    HostInfo,
    Metric,
    Observation,
    Outcome,
    SearchSummary,
    Term,
)
from runner.report.formats import render
from runner.store.document import from_document
from tests.report import samples
from tests.report.samples import finding, report, result


def document_of(of_report):
    return json.loads(render(of_report, "json"), parse_constant=pytest.fail)


def summary_only(**cell):
    cell = {"values": {"os": "a"}, "outcome": "fail", "runs": 3, "failures": 3} | cell
    return {"format": 1, "name": "n", "axes": {"os": ["a"]}, "cells": [cell], "findings": []}


def test_cells_and_findings_have_the_promised_keys():
    results = [
        result({"pip.x": "3.10", "os": "a"}, "fail", runs=3, host="local", resolved={"python": "3.11.7"})
    ]
    terms = Term("pip.x", min="3.10"), Term("os", ("a",))
    document = document_of(
        report(results, finding(results, *terms, next=(Cell({"pip.x": "3.9", "os": "a"}),)))
    )

    assert (document["format"], document["axes"]) == (1, {"pip.x": ["3.10"], "os": ["a"]})
    assert "boundary" not in document
    assert document["cells"][0] == {
        "values": {"pip.x": "3.10", "os": "a"},
        "outcome": "fail",
        "runs": 3,
        "failures": 3,
        "signature": "ValueError: boom",
        "reason": None,
        "host": "local",
        "metric": None,
        "resolved": {"python": "3.11.7"},
        "observations": [{"outcome": "fail", "runs": 3, "failures": 3, "signature": "ValueError: boom"}],
    }
    (found,) = document["findings"]
    assert found["explanations"][0]["when"] == [
        [{"axis": "pip.x", "min": "3.10"}, {"axis": "os", "in": ["a"]}]
    ]
    assert (found["status"], found["irrelevant"], found["confounded_with"]) == ("tracks", [], [])
    assert found["next"] == [{"pip.x": "3.9", "os": "a"}]


def test_a_bisection_has_its_boundary_at_the_top():
    search = SearchSummary("confidence", 2, 5, 5, boundary=Boundary("pip.x", "2", "1", "fixed"))
    boundary = document_of(report([], command="bisect", search=search))["boundary"]
    assert boundary.items() >= {"axis": "pip.x", "good": "2", "bad": "1", "direction": "fixed"}.items()
    assert boundary["untestable"] == []


def test_the_evidence_comes_back_whole():
    cell = result({"cuda": "11.8"}, "flaky", runs=2, host="a", resolved={"python": "3.9"})
    built = Environment("key", "", "3.9", packages={"x": "1"}, requires={"x": ("y",)})
    runs = (
        Observation(cell.cell, Outcome.PASS, 1, metric=0.0, environment=built, seconds=1.5, log="logs/1.log"),
        Observation(cell.cell, Outcome.ERROR, host="b", reason="disk full", metric=float("inf"), note="n"),
        replace(
            cell.observations[0],
            cell=Cell({"cuda": "cu118"}),
            reported=True,
            excerpt="é",
            log_tail="\x1b[1mtail",
            libraries=("/lib/libcudart.so.11",),
            environment=replace(built, packages={"x": "2"}),
            source="theirs",
        ),
    )
    original = report(
        [
            replace(cell, observations=runs, metric=float("nan")),
            replace(result({"cuda": "12.1"}), observations=()),
        ],
        cells=(Cell({"cuda": "12.1"}),),
        command="bisect",
        flags=("--backend", "native"),
        exclude=({"cuda": ("11.6",)},),
        expect="boom",
        metric=Metric("e=(.*)", max=0.5),
        repeat=2,
        steady=True,
        hosts=(HostInfo("a", "docker", True, gpus=(Gpu("GPU-1", "L4", "8.9"),)),),
        notes=("A note.",),
        interrupted=True,
        search=SearchSummary("interrupted", 2, 5, 10, ("n",), Boundary("cuda", None, "11.8", None)),
        started="2024-01-02T03:04:05Z",
        version="0.1.0",
    )

    assert from_document(document_of(original)) == original.evidence


def test_environments_and_logs_are_stored_once():
    document = document_of(samples.gpu_report())
    assert len(document["environments"]) == 2
    assert sorted(document["outputs"]) == ["ValueError: boom", "all good", "step 1\nValueError: boom"]


def test_values_that_differ_only_in_a_home_folder_stay_two_cells():
    results = [result({"env.DATA": "/home/ann/d"}), result({"env.DATA": "/home/ben/d"}, "fail")]
    evidence = from_document(document_of(report(results)))

    assert evidence.axes == {"env.DATA": ("~/d", "~/d (2)")}
    assert [seen.cell["env.DATA"] for seen in evidence.observations] == ["~/d", "~/d (2)"]


def test_a_log_named_after_a_home_folder_is_not_named():
    assert "ann" not in render(
        report([result({"env.D": "/home/ann/d"}, log="logs/home-ann-d-1.log")]), "json"
    )


def test_a_document_with_only_each_cells_summary_is_enough():
    evidence = from_document(summary_only(signature="boom", host="lab", metric=2, future_key=1))
    assert evidence.observations == (
        Observation(Cell({"os": "a"}), Outcome.FAIL, 3, 3, signature="boom", metric=2.0, host="lab"),
    )


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        ([1], "not a results.json"),
        ({"name": "n"}, "not a results.json"),
        ({"format": 2}, "format 2.*upgrade"),
        ({"format": 1, "name": "n", "axes": {}}, "cells is missing"),
        (summary_only() | {"axes": {"python": [3.1]}}, r"axes.python\[0\] should be text, not 3.1"),
        (summary_only(outcome="broken"), r"cells\[0\].outcome should be one of pass, fail"),
        (summary_only(failures=4), r"cells\[0\].*runs 3 and failures 4"),
        (summary_only(outcome="unbuildable"), '"unbuildable" does not go with'),
        (summary_only(observations=7), "observations should be a list"),
        (summary_only(observations=[{"outcome": "skip", "environment": 0}]), "environment refers to entry 0"),
    ],
)
def test_a_damaged_document_is_refused_with_its_place(document, complaint):
    with pytest.raises(InputError, match=rf"^theirs\.json: .*{complaint}"):
        from_document(document, "theirs.json")
