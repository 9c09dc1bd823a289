"""Runs as released versions stored them. Never edit or regenerate one: add the next format beside it."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest

import runner
from tests.e2e.index import serving_index
from tests.e2e.project import Project

HERE = Path(__file__).parent
RUNS = sorted(folder.name for folder in HERE.glob("format-1*"))
EITHER_FILE = pytest.mark.parametrize("file", ["records.jsonl", "results.json"])


def opened(name, file):
    return json.loads(runner.render(runner.explain(HERE / name / file), "json"))


def counts(document):
    return {" ".join(cell["values"].values()): (cell["failures"], cell["runs"]) for cell in document["cells"]}


def known_then(now, then):
    """`now` without the keys that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: known_then(now[key], then[key]) for key in now if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(known_then, now, then))
    return now


def environments_in_place(document):
    """A resumed run lists an environment twice, and opening it merges the two."""
    environments = document.pop("environments")
    for seen in (seen for cell in document["cells"] for seen in cell["observations"]):
        if "environment" in seen:
            seen["environment"] = environments[seen["environment"]]
    return document


@EITHER_FILE
@pytest.mark.parametrize("name", RUNS)
def test_every_stored_key_and_value_survives(name, file, monkeypatch):
    monkeypatch.setenv("HOME", "/tmp/lab/home")  # as it was then: results.json writes it as ~
    then = environments_in_place(json.loads((HERE / name / "results.json").read_text()))
    del then["findings"], then["warnings"]  # never read, but made anew
    assert known_then(environments_in_place(opened(name, file)), then) == then


@EITHER_FILE
def test_a_grid(file):
    document = opened("format-1", file)
    assert sorted(each["packages"]["flask"] for each in document["environments"]) == [
        "2.2.2",
        "2.2.2",
        "3.0.0",
    ]
    assert "url_quote" in document["findings"][0]["signature"]


@EITHER_FILE
def test_a_search(file):
    document = opened("format-1-search", file)
    assert (document["command"], document["expect"], document["steady"]) == ("search", "wrong sum", True)
    assert document["exclude"] == [{"pip.tiny": ["1.0"], "env.MODE": ["exact"]}]
    assert document["search"] == {"stopped": "confidence", "runs": 5, "grid_cells": 5, "grid_runs": 5}
    assert {cell for cell, count in counts(document).items() if count == (1, 1)} == {"3.0 fast", "3.0 exact"}


@EITHER_FILE
def test_a_bisection(file):
    document = opened("format-1-bisect", file)
    boundary = {"axis": "pip.tiny", "good": "3.0", "bad": "4.0", "direction": "broke", "untestable": []}
    assert document["boundary"].items() >= {**boundary, "held": {"env.MODE": "fast"}}.items()
    assert document["gapless"] == ["pip.tiny"]


@EITHER_FILE
def test_a_metric(file):
    document = opened("format-1-metric", file)
    assert document["metric"] == {"pattern": r"loss (\S+)", "min": 0.0, "max": 1.5}
    assert [cell["observations"][0]["metric"] for cell in document["cells"]] == [0.0, 0.25, 2.5, "nan", "inf"]


@EITHER_FILE
def test_a_resumed_run(file):
    document = opened("format-1-resumed", file)
    assert (document["repeat"], counts(document)) == (2, {"dep a": (0, 2), "dep b": (2, 2)})


@EITHER_FILE
def test_gpu_cells(file):
    document = opened("format-1-gpu", file)
    assert [cell["outcome"] for cell in document["cells"]] == ["pass", "fail", "no-host"]
    gpu = {
        "name": "NVIDIA A10G",
        "capability": "8.6",
        "driver": "535.104.05",
        "index": 1,
        "memory_mib": 24576,
    }
    assert document["hosts"][0]["gpus"][1].items() >= gpu.items()
    assert document["cells"][1]["resolved"]["gpu.sm"] == "8.6"


def test_a_stored_run_can_be_resumed_until_its_extra_changes(tmp_path):
    with contextlib.closing(Project(tmp_path)) as project, serving_index() as index:
        index.publish("tiny", "1.0")
        project.hosts({"lab": {"native": "local"}}, index_url=index.url)
        shutil.copytree(HERE / "format-1-resumed", project.out)
        done = project.call("run", "out/resumed.yaml", "--out=out", "--resume", "--repeat=3", "--format=json")
        assert counts(json.loads(done.stdout)) == {"dep a": (0, 3), "dep b": (3, 3)}
        assert len(project.attempts()) == 6
        matrix = project.out / "resumed.yaml"
        matrix.write_text(matrix.read_text().replace("tiny==1.0", "tiny>=1.0"))
        refused = project.call("run", matrix, "--out=out", "--resume", status=2)
        assert 'another definition of the extra "dep"' in refused.stderr
