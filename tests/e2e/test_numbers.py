"""Numbers through the real command line. The reproducer prints them, so no test depends on a clock."""

import json

import pytest

pytestmark = pytest.mark.slow

RUN = 'echo "seconds: $((SIZE >= 5 ? 2 : 1)).0"'


def test_a_shift_is_found_and_a_bound_is_added_without_running_again(project):
    axes = {"env.SIZE": [1, 3, 5, 7]}
    project.matrix(RUN, axes, metric=r"seconds: (\S+)")
    document = project.run()
    (shift,) = document["shifts"]
    assert (shift["status"], shift["when"]) == ("tracks", [[{"axis": "env.SIZE", "min": "5"}]])
    assert (round(shift["ratio"], 1), document["findings"]) == (2.0, [])
    assert json.loads(project.call("report", "out/results.json", "--format", "json").stdout)["shifts"] == [
        shift
    ]

    runs = len(project.attempts())
    bounded = json.loads(project.call("report", "out", "--max", 1.5, "--format", "json").stdout)
    project.matrix(RUN, axes, metric={"pattern": r"seconds: (\S+)", "max": 1.5})
    for judged in (bounded, project.run("--resume", "--no-confirm")):
        assert [cell["outcome"] for cell in judged["cells"]] == ["pass", "pass", "fail", "fail"]
        assert (judged["findings"][0]["explanations"][0]["when"], judged["shifts"]) == (shift["when"], [])
    assert len(project.attempts()) == runs
    assert "--min must be the lower" in project.call("report", "out", "--min", 2, "--max", 1, status=2).stderr


def test_bisect_stores_the_boundary_of_a_number(project):
    project.matrix(RUN, {"env.SIZE": list(range(1, 9))}, metric=r"seconds: (\S+)")
    assert "rose 2.0×" in project.call("bisect", "bug.yaml", "--out", "out", "--format", "md").stdout
    found = json.loads(project.call("report", "out/results.json", "--format", "json").stdout)["boundary"]
    assert (found["good"], found["bad"], found["direction"], round(found["ratio"], 1)) == (
        "4",
        "5",
        "rose",
        2.0,
    )
