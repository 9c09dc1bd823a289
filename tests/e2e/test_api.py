import json

import pytest

import runner


def test_load_run_explain_render(project):
    project.matrix('test "$A" != 2', {"env.A": ["1", "2", "3"], "env.B": ["1"]})
    matrix = runner.load(project.folder / "bug.yaml", only=["env.A=[1, 2]"], set=["env.B=[x, y]"], repeat=3)
    report = runner.run(matrix, backend="native", out=project.out)
    document = json.loads(runner.render(report, "json"))
    assert document["findings"][0]["explanations"][0]["when"] == [[{"axis": "env.A", "in": ["2"]}]]
    assert json.loads(runner.render(runner.explain(project.out), "json"))["findings"] == document["findings"]
    assert runner.render(report) == (project.out / "report.md").read_text(encoding="utf-8")


def test_a_long_path_keeps_its_name_in_an_error(tmp_path):
    with pytest.raises(runner.RepromatrixError, match=r"….*/absent\.yaml"):
        runner.run(tmp_path / ("folder" * 20) / "absent.yaml")


def test_mistakes_raise_the_public_error(tmp_path):
    with pytest.raises(runner.RepromatrixError, match="absent"):
        runner.load(tmp_path / "absent.yaml")
    with pytest.raises(runner.RepromatrixError, match="docker"):
        runner.run("flask_werkzeug", backend="podman")
