"""`triage` through the command line, on a loopback index and a real repository."""

import json
import signal

import pytest

from tests.e2e.project import finished, picked
from tests.e2e.test_commits import history

pytestmark = pytest.mark.slow

RELEASES = [f"1.{minor}" for minor in range(6)]
BROKEN = 'python -c \'import lib; assert lib.version < "1.3", "too new"\''


@pytest.fixture
def served(project, index):
    index.publish("lib", *RELEASES)
    project.hosts({"here": {"native": "local"}}, index_url=index.url)
    return project


def triage(project, *arguments):
    done = project.call("triage", "bug.yaml", "--steady", "--out", project.out, *arguments)
    return json.loads((project.out / "results.json").read_text()), done


def spent(project):
    lines = (line for path in project.out.rglob("records.jsonl") for line in path.read_text().splitlines())
    return sum(json.loads(line)["kind"] == "attempt" for line in lines)


def test_a_gap_is_closed_with_the_other_axes_held_and_the_folder_keeps_one_report(served):
    served.matrix(f"test $MODE = a || {BROKEN}", {"pip.lib": ["1.0", "1.5"], "env.MODE": ["a", "b"]})
    document, done = triage(served)
    boundary = document["boundary"]
    assert (boundary["good"], boundary["bad"], boundary["held"]) == ("1.2", "1.3", {"env.MODE": "b"})
    assert document["culprits"] == [{"name": "lib", "good": "1.2", "bad": "1.3"}]
    assert picked(document) == {"pip.lib", "env.MODE"}
    assert done.stderr.count("so far: ") == 2 and done.stderr.count("logs are in") == 1
    for stored in (served.out, served.out / "results.json"):
        assert "Broke between lib 1.2 (passes) and 1.3 (fails)." in served.call("report", stored).stdout


def test_it_looks_behind_the_axis_and_a_budget_holds_across_steps_and_resuming(served, index):
    index.publish("other", "1", "2")
    index.publish("app", "1", requires=["lib<1.1", "other<2"])
    index.publish("app", "2", requires=["lib", "other"])
    index.publish("tool", "1")
    served.matrix(f"python -c 'import tool' && {BROKEN}", {"pip.app": ["1", "2"], "pip.tool": "1"})
    document, done = triage(served, "--budget", 7)
    assert spent(served) == 7 and "The triage stopped at its budget while" in done.stdout
    document, done = triage(served, "--resume")
    assert document["culprits"][0] == {"name": "lib", "good": "1.2", "bad": "1.3"}
    assert "other" not in str(document["culprits"]) and "stopped at" not in done.stdout
    top = done.stdout.partition("|")[0]
    assert "Broke between app 1 (passes) and 2 (fails)." in top and "Fails when" not in top
    runs = spent(served)
    assert triage(served, "--resume")[0]["culprits"] == document["culprits"] and spent(served) == runs


def test_a_release_that_brings_a_harmless_package_is_bisected_and_told_once(served, index):
    index.publish("other", "1")
    index.publish("app", "1", "2")
    index.publish("app", "3", requires=["other"])
    served.matrix("python -c 'import app; assert app.version < \"3\"'", {"pip.app": "1..3"})
    document, done = triage(served)
    assert document["culprits"][0] == {"name": "app", "good": "2", "bad": "3"}
    assert done.stdout.startswith("**The failure comes from app 2 → 3.**")
    assert done.stderr.count("bisecting app") == 1 and "Broke between" not in done.stdout


@pytest.mark.parametrize("error", ["version = '1.3'\n", "raise OSError('no such device')\n"])
def test_the_commit_is_named_and_another_error_there_is_told(served, error):
    repository = history(served.folder, {}, {"lib.py": error}, {}, first={"lib.py": "version = '1.2'\n"})
    repository.git("tag", "v1.2", repository.shas[0])
    repository.git("tag", "v1.3", repository.shas[-1])
    served.matrix(BROKEN, {"pip.lib": "1.0..1.5"})
    document, done = triage(served, "--repo", "lib")
    assert f"First bad commit: `{repository.shas[2][:8]}`" in done.stdout
    is_same = "version" in error
    assert ("fails with another error" in done.stdout) != is_same
    assert (document["boundary"]["commit"] or {}).get("sha") == (repository.shas[2] if is_same else None)
    assert str(served.folder) not in done.stdout


def test_a_step_that_cannot_be_made_leaves_what_the_others_found(served):
    history(served.folder)
    served.matrix(BROKEN, {"pip.lib": ["1.2", "1.3"]})
    document, done = triage(served, "--repo", "lib")
    assert document["boundary"]["bad"] == "1.3"
    assert "Gave up looking for the commit" in done.stdout and "git fetch --tags" in done.stdout
    assert str(served.folder) not in done.stdout
    assert "nowhere" in served.call("triage", "bug.yaml", "--repo", "nowhere", status=2).stderr


def test_the_time_limit_ends_a_run_that_is_under_way(project):
    project.matrix("sleep 500", {"env.N": ["a", "b"]})
    done = project.call("triage", "bug.yaml", "--max-time", "1s", status=3)
    assert "stopped at its time limit while searching" in done.stdout


def test_an_interrupted_triage_keeps_its_report(project):
    project.matrix("test $N = a || sleep 500", {"env.N": ["a", "b"]})
    process = project.start("triage", "bug.yaml", "--out", project.out, "--jobs", 2)
    project.wait_for_attempts(1)
    process.send_signal(signal.SIGINT)
    assert "The run was interrupted." in finished(process, 130).stdout
    assert json.loads((project.out / "results.json").read_text())["command"] == "triage"
