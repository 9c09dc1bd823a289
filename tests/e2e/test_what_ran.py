"""What happens around a run does not end up in its result."""

import json
import os
import signal
import time

import psutil
import pytest

from tests.e2e.project import finished, outcomes
from tests.rigs import wait_until

pytestmark = pytest.mark.slow


def test_a_file_that_is_edited_during_the_run_reaches_no_cell(anywhere):
    project, repro = anywhere, anywhere.folder / "repro.sh"
    project.site()
    repro.write_text("exit 1")
    project.matrix("bash repro.sh", {"arg.A": ["1", "2"]}, files=["repro.sh"], setup="sleep 0.5", repeat=1)
    process = project.start_run("--jobs", "1")
    wait_until((project.out / "records.jsonl").exists, "the start")
    repro.write_text("exit 0")
    assert outcomes(json.loads(finished(process).stdout)) == {"1": "fail", "2": "fail"}


@pytest.mark.parametrize("out", ["out", "."])
def test_a_run_is_not_among_its_own_files(project, out):
    project.matrix("true", {"env.A": ["1"]}, files=["."])
    project.call("run", "bug.yaml", "--out", out)
    project.call("run", "bug.yaml", "--out", out, "--resume")


@pytest.mark.parametrize("paused", ["the runner", "the command"])
def test_a_run_that_timed_out_during_a_pause_is_repeated(project, paused):
    pid = project.folder / "pid"
    script = f"test -e {pid} || {{ echo $$ > {pid}; sleep 0.7; seq 100000; }}"
    project.matrix(script, {"env.A": ["1"]}, timeout="2s")
    process = project.start_run()
    wait_until(lambda: pid.exists() and pid.read_text(), "the run")
    group = process.pid if paused == "the runner" else os.getpgid(int(pid.read_text()))
    os.killpg(group, signal.SIGSTOP)
    time.sleep(2.5)
    if psutil.pid_exists(group):
        os.killpg(group, signal.SIGCONT)
    assert outcomes(json.loads(finished(process).stdout)) == {"1": "pass"}


def test_a_run_that_timed_out_in_a_paused_container_is_repeated(project, docker_engine):
    project.use(docker_engine)
    project.matrix("sleep 2.01", {"env.A": ["1"]}, timeout="4s")
    process = project.start_run()

    def running():
        return [each for each in docker_engine.client.containers.list() if "2.01" in str(each.attrs["Args"])]

    wait_until(running, "the run", 300)
    running()[0].pause()
    assert outcomes(json.loads(finished(process).stdout)) == {"1": "pass"}
    assert "paused" in json.dumps(project.attempts()[0])


def test_a_killed_build_is_an_error(anywhere):
    anywhere.site()
    anywhere.matrix("true", {"env.A": ["1"]}, setup="echo compiling; kill -9 $$")
    [cell] = anywhere.run(status=3)["cells"]
    assert (cell["outcome"], "killed" in cell["reason"]) == ("error", True)


@pytest.mark.parametrize("answer", [(403, b""), (200, b"<html>Please sign in</html>")])
def test_an_index_that_refuses_or_is_garbled_is_asked_again(project, index, answer):
    token = "madeUp7Kq2Zx9Lw4Tn8"
    project.hosts({"here": {"native": "local"}}, index_url=index.url.replace("/simple", f"/{token}/simple"))
    project.matrix("python -c 'import tiny'", {"pip.tiny": ["1.0", "2.0"]})
    index.publish("tiny", "1.0")
    index.answer = answer
    assert outcomes(project.run(status=3)) == {"1.0": "error", "2.0": "error"}
    index.answer = None
    assert outcomes(project.run("--resume")) == {"1.0": "pass", "2.0": "unbuildable"}
    assert not [path for path in project.out.rglob("*") if path.is_file() and token in path.read_text()]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
def test_output_to_a_full_disk_gives_a_message(project):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        assert "No space left" in finished(project.start("schema", "matrix", stdout=full), 3).stderr
