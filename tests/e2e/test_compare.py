"""`compare`, and a metric that is text, through the real command line."""

import json
import shutil

import pytest

pytestmark = pytest.mark.slow

PRINT_PLACES = "import os, tempfile as t; print(os.getcwd(), t.__file__, t.mkdtemp(), object())"


def test_our_own_paths_make_no_difference_but_a_value_does(anywhere):
    run = f'python -c "{PRINT_PLACES}"; echo "value $A"; echo $RANDOM >&2'
    anywhere.matrix(run, {"env.A": [1, 2], "env.B": [1, 2]}, compare="output")
    document = anywhere.run()
    assert [(group["when"], group["cells"]) for group in document["groups"]] == [
        ([[{"axis": "env.A", "in": [value]}]], 2) for value in "12"
    ]
    assert (document["findings"], document["comparison"]["status"]) == ([], "tracks")


def test_a_file_is_compared_again_under_another_tolerance_and_without_its_folder(project):
    run = """[ $A = none ] || echo "{\\"loss\\": $A}" > out.json"""
    axes = {"env.A": ["1.0", "1.0001", "2.0", "none"]}
    project.matrix(run, axes, compare={"file": "out.json"}, repeat=2)
    exact = project.run()
    assert [group["first_difference"] for group in exact["groups"]] == [
        None,
        "loss: 1.0 → 1.0001",
        "loss: 1.0 → 2.0",
    ]
    assert "Not compared with env.A=none: out.json was not written." in exact["comparison"]["details"]
    project.matrix(run, axes, compare={"file": "out.json", "rtol": 0.01}, repeat=2)
    loose = project.run("--resume")
    assert ([group["cells"] for group in loose["groups"]], len(project.attempts())) == ([2, 1], 8)
    shutil.copy(project.out / "results.json", project.folder)
    assert (
        json.loads(project.call("report", "results.json", "--format", "json").stdout)["groups"]
        == loose["groups"]
    )


def test_a_digest_is_bisected_and_shrunk(project, index):
    index.publish("lib", *(f"1.{minor}" for minor in range(6)))
    project.hosts({"here": {"native": "local"}}, index_url=index.url)
    run = """python -c "import lib; print('digest', '8e11c3a0' if lib.version < '1.4' else '8e11f5b2')\""""
    project.matrix(run, {"pip.lib": "1.0..1.5"}, metric=r"digest (\S+)")
    found = json.loads(
        project.call("bisect", "bug.yaml", "--axis=pip.lib", "--out", "out", "--format", "json").stdout
    )["boundary"]
    assert (found["good"], found["bad"], found["direction"]) == ("1.3", "1.4", "changed")
    shrunk = json.loads(project.call("shrink", "out", "--format", "json").stdout)
    assert shrunk["culprits"] == [{"name": "lib", "good": "1.3", "bad": "1.4"}]
