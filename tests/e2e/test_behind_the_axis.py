"""What a run finds out beyond its axes, from the index and from its environments."""

import json
import shlex

import pytest

pytestmark = pytest.mark.slow


def test_no_gap_is_claimed_between_consecutive_releases_even_without_the_index(project, index):
    index.publish("lib", "1.0", "2.3.8", "3.0.0", "3.5", "4.0")
    project.hosts({"here": {"native": "local"}}, index_url=index.url)
    check = "python -c \"import lib; assert lib.version != '3.0.0'\""
    project.matrix(check, {"pip.lib": ["2.3.8", "3.0.0", "4.0"]}, repeat=3)
    (finding,) = project.run()["findings"]
    assert [(gap["bad"], gap["good"]) for gap in finding["explanations"][0]["gaps"]] == [("3.0.0", "4.0")]
    index.wheels.clear()
    for stored in ("out", "out/results.json"):
        assert json.loads(project.call("report", stored, "--format", "json").stdout)["findings"] == [finding]


def test_the_offered_pin_tells_a_dependency_from_the_axis_that_moved_it(project, index):
    index.publish("dep", "1.0", "2.0")
    index.publish("lib", "1.0", requires=["dep<2"])
    index.publish("lib", "2.0", requires=["dep"])
    project.hosts({"here": {"native": "local"}}, index_url=index.url)
    project.matrix(
        "python -c \"import dep; assert dep.version < '2', 'dep is too new'\"", {"pip.lib": ["1.0", "2.0"]}
    )
    (finding,) = project.run()["findings"]
    assert (finding["confounded_with"], finding["next"]) == (
        ["pip.dep"],
        [{"pip.lib": "2.0", "pip.dep": "1.0"}],
    )
    command = next(
        line for line in (project.out / "report.md").read_text().splitlines() if "pip.dep=" in line
    )
    (settled,) = json.loads(project.call(*shlex.split(command)[1:], "--format", "json").stdout)["findings"]
    assert (settled["status"], settled["headline"]) == ("tracks", "Fails when dep ≥ 2.0.")
