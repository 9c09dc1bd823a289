"""Public bugs, on the real package index."""

import json

import pytest

from tests.e2e.project import outcomes, picked

pytestmark = pytest.mark.index


def test_two_errors_get_a_finding_each(project):
    axes = {"pip.jinja2": ["2.11.3", "3.0.3", "3.1.2"], "pip.markupsafe": ["2.0.1", "2.1.1"]}
    project.matrix(
        "python -c 'import flask'",
        axes,
        packages=["flask==1.1.2", "itsdangerous==2.0.1", "werkzeug==2.0.3"],
        repeat=2,
    )
    document = project.run()
    tracked = {
        finding["signature"].split("'")[1]: picked(document, number)
        for number, finding in enumerate(document["findings"])
    }
    assert tracked == {"escape": {"pip.jinja2"}, "soft_unicode": {"pip.jinja2", "pip.markupsafe"}}


def test_a_silent_segfault_has_a_threshold(project):
    script = """python -c '
import contextlib, ujson
class Key:
    def __str__(self): 1 / 0
with contextlib.suppress(ArithmeticError):
    ujson.dumps({Key(): 1})'"""
    project.matrix(script, {"pip.ujson": ["5.2.0", "5.10.0"]}, repeat=3)
    document = project.run()
    assert outcomes(document) == {"5.2.0": "fail", "5.10.0": "pass"}
    assert "SIGSEGV" in document["findings"][0]["signature"]


def test_bisect_finds_the_flask_that_imports_with_werkzeug_3(project):
    arguments = ("flask_werkzeug", "--axis", "pip.flask", "--only", "werkzeug=3.0.0", "--format", "json")
    boundary = json.loads(project.call("bisect", *arguments).stdout)["boundary"]
    assert (boundary["bad"], boundary["good"], boundary["direction"]) == ("2.2.3", "2.2.4", "fixed")


def test_bisect_finds_the_day_that_click_broke_black(project):
    project.matrix("black -q -c 'x = 1'", {"date": ["2022-03-01", "2022-04-30"], "pip.black": ["22.1.0"]})
    report = project.call("bisect", "bug.yaml", "--axis", "date", "--steady", "--out", "out").stdout
    boundary = json.loads((project.out / "results.json").read_text())["boundary"]
    assert (boundary["good"], boundary["bad"], boundary["direction"]) == ("2022-03-27", "2022-03-28", "broke")
    assert "the only change: click 8.0.4 → 8.1.0" in report
