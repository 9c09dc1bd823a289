"""Real containers on real engines."""

import json
import os
import shlex
import signal
import subprocess
import time

import psutil
import pytest

from tests.e2e.project import cell_of, finished, outcomes, picked
from tests.rigs import program, wait_until

SYSTEMS = ["debian11", "debian12", "debian13"]


@pytest.mark.index
def test_the_failure_tracks_the_os_and_a_package(project, docker_engine):
    """six before 1.16 has an importer that Python 3.12 no longer asks, and Debian 13 has Python 3.13."""
    project.use(docker_engine)
    project.matrix("python -c 'import six.moves.urllib'", {"os": SYSTEMS, "pip.six": ["1.15.0", "1.16.0"]})
    document = project.run("--repeat", "3")
    assert [values for values, outcome in outcomes(document).items() if outcome != "pass"] == [
        "debian13 1.15.0"
    ]
    assert (document["findings"][0]["status"], picked(document)) == ("tracks", {"os", "pip.six"})
    assert [cell["resolved"]["os"] for cell in document["cells"][::2]] == SYSTEMS


def test_a_segfault_a_hang_and_running_out_of_memory(project, docker_engine):
    project.use(docker_engine)
    script = """case $CASE in
      segfault) python -c 'import ctypes; ctypes.string_at(0)';;
      hang) trap '' TERM ABRT; sleep 600;;
      memory) python -c 'b"x" * (1 << 30)';;
    esac"""
    project.matrix(script, {"env.CASE": ["segfault", "hang", "memory", "none"]}, memory="200m", timeout="15s")
    document = project.run()
    assert outcomes(document) == {"segfault": "fail", "hang": "fail", "memory": "error", "none": "pass"}
    assert "SIGSEGV" in cell_of(document, "segfault")["signature"]
    assert cell_of(document, "hang")["signature"] == "timeout"
    assert "memory" in cell_of(document, "memory")["reason"]
    assert not docker_engine.client.containers.list(all=True)


def test_a_failed_build_and_a_missing_image_are_not_failures(project, docker_engine, registry, index):
    index.publish("tiny", "1.0")
    project.use(docker_engine, index_url=index.url)
    absent = f"{registry}/absent:1"
    project.matrix("true", {"image": ["default", absent], "pip.tiny": ["1.0", "9.9"]})
    document = project.run()
    assert list(outcomes(document).values()) == ["pass", "unbuildable", "unsupported", "unsupported"]
    assert "9.9" in cell_of(document, "default", "9.9")["reason"]
    assert document["findings"] == []


def test_an_image_keeps_its_own_python_and_packages(project, docker_engine, index):
    index.publish("tiny", "1.0")
    project.use(docker_engine, index_url=index.url)
    images = [docker_engine.images["debian11"], docker_engine.images["debian13"]]
    script = "python -c 'import sys, tiny; assert sys.prefix == \"/usr\"'"
    project.matrix(script, {"image": images, "pip.tiny": ["1.0"]})
    found = [(cell["outcome"], cell["resolved"]["python"].split(".")[1]) for cell in project.run()["cells"]]
    assert found == [("pass", "9"), ("pass", "13")]


@pytest.mark.index
def test_a_python_that_the_image_lacks_comes_from_conda_forge(project, docker_engine):
    program("micromamba")
    project.use(docker_engine)
    project.variables["UV_PYTHON_DOWNLOADS"] = "never"
    project.matrix(
        "python -c 'import ssl, six'", {"python": ["3.9.18", "3.7", "3.13t", "3.99"], "pip.six": ["1.16.0"]}
    )
    cells = project.run()["cells"]
    assert [cell["outcome"] for cell in cells] == ["pass", "pass", "pass", "unsupported"]
    assert cells[0]["resolved"]["python"] == "3.9.18"


def test_a_container_is_fresh_and_has_no_privileges(project, docker_engine):
    project.use(docker_engine)
    script = """test ! -e /tmp/seen; touch /tmp/seen; test $$ != 1
      grep -q 'NoNewPrivs:.1' /proc/self/status
      test $(df -k --output=size /dev/shm | tail -1) -gt 1000000
      if mount -t tmpfs none /mnt; then exit 1; fi"""
    project.matrix(script, {"env.A": ["1"]}, repeat=2)
    assert outcomes(project.run()) == {"1": "pass"}


@pytest.mark.index
def test_an_image_holds_the_bytecode_of_its_imports(project, docker_engine):
    project.use(docker_engine)
    project.matrix("ls /opt/env/lib/*/site-packages/idna/__pycache__/core.*.pyc", {"pip.idna": ["3.7"]})
    assert outcomes(project.run()) == {"3.7": "pass"}


def test_a_rendered_context_builds_with_plain_docker(project, docker_engine, index):
    index.publish("tiny", "1.0")
    project.use(docker_engine, index_url=index.url)
    (project.folder / "my repro.py").write_text("import tiny; print('tiny', tiny.version)")
    project.matrix("python 'my repro.py'", {"pip.tiny": ["1.0"]}, files=["my repro.py"])
    project.call("render", "bug.yaml", "--out", "contexts")
    (dockerfile,) = project.folder.glob("contexts/*/Dockerfile")
    docker = [program("docker", "Docker's command line"), f"--host={docker_engine.url}"]
    classic = {**os.environ, "DOCKER_BUILDKIT": "0"}
    context = dockerfile.parent
    subprocess.run([*docker, "build", "--network=host", "-t", context.name, context], check=True, env=classic)
    _, *command = shlex.split((context / "run.txt").read_text())
    assert subprocess.check_output([*docker, *command]) == b"tiny 1.0\n"
    project.run()
    assert next(project.out.glob("dockerfiles/*/Dockerfile")).read_text() == dockerfile.read_text()


@pytest.mark.parametrize("stage", ["run", "setup"])
def test_ctrl_c_leaves_a_partial_report_and_no_container(project, docker_engine, stage):
    project.use(docker_engine)
    hang = 'test "$A" = 1 || sleep 600'
    image = docker_engine.images["debian12"]
    keys = {"setup": hang} if stage == "setup" else {}
    project.matrix(hang, {"arg.A": ["1", "2"], "image": [image]}, **keys)
    process = project.start_run("--jobs", "2")
    project.wait_for_attempts(1)
    wait_until(lambda: docker_engine.client.containers.list(ignore_removed=True), "the hanging container")
    os.killpg(process.pid, signal.SIGINT)
    assert list(outcomes(json.loads(finished(process, 130).stdout)).values()) == ["pass", "not-run"]
    assert (project.out / "report.md").exists()
    assert not docker_engine.client.containers.list(all=True, ignore_removed=True)


def test_resume_removes_the_container_of_a_killed_run(project, docker_engine):
    project.use(docker_engine)
    project.matrix("sleep 600", {"env.A": ["1"]})
    process = project.start_run()
    wait_until(lambda: "sleep" in str(docker_engine.client.api.containers()), "the container")
    process.kill()
    process.wait()
    project.matrix("sleep 600", {"env.A": ["1"]}, timeout="1s")
    assert outcomes(project.run("--resume")) == {"1": "fail"}
    assert not docker_engine.client.containers.list(all=True)


def test_a_restart_of_the_daemon_is_never_the_bug(project, start_engine):
    engine = start_engine(["debian12"])
    project.use(engine)
    project.matrix("sleep 3", {"env.A": ["1", "2", "3", "4"]})
    process = project.start_run("--jobs", "2")
    wait_until(lambda: str(engine.client.api.containers()).count("sleep 3") == 2, "two running cells")
    engine.stop()
    engine.start()
    assert set(outcomes(json.loads(finished(process).stdout)).values()) == {"pass"}
    assert "error" in {attempt["observation"]["outcome"] for attempt in project.attempts()}
    assert not engine.client.containers.list(all=True)


def test_one_of_two_engines_is_lost_halfway(project, docker_engine, start_engine, sshd):
    far = start_engine(["debian12"])
    sshd.reach(far)
    hosts = {"near": {"docker": docker_engine.url, "jobs": 1}, "far": {"docker": sshd.url, "jobs": 1}}
    project.matrix('sleep 1; test "$A" != 3', {"env.A": list("1234"), "env.B": list("123456")})
    for name, host in hosts.items():  # or one could finish all cells while the other builds
        project.hosts({name: host}, **docker_engine.settings)
        project.call("run", "bug.yaml", "--only", "env.A=1", "--only", "env.B=1")
    project.hosts(hosts, **docker_engine.settings)
    process = project.start_run()
    wait_until(
        lambda: "far" in [each["observation"]["host"] for each in project.attempts()], "a run on far", 300
    )
    wait_until(far.client.api.containers, "the next run on far")
    far.stop()
    document = json.loads(finished(process).stdout)
    assert [cell["runs"] for cell in document["cells"]] == [1] * 24
    assert {cell["host"] for cell in document["cells"]} == {"near", "far"}
    assert (document["findings"][0]["status"], picked(document)) == ("tracks", {"env.A"})


@pytest.mark.backends
def test_an_ssh_link_that_goes_silent(project, docker_engine, sshd):
    sshd.reach(docker_engine)
    project.hosts({"far": {"docker": sshd.url}}, **docker_engine.settings)
    project.matrix("sleep 5", {"env.A": ["1"]})
    process = project.start_run()
    wait_until(lambda: "sleep 5" in str(docker_engine.client.api.containers()), "the cell")
    sessions = psutil.Process(sshd.process.pid).children()
    for session in sessions:
        session.suspend()
    try:
        assert outcomes(json.loads(finished(process).stdout)) == {"1": "pass"}
    finally:
        for session in sessions:
            session.kill()
    assert [attempt["observation"]["outcome"] for attempt in project.attempts()] == ["error", "pass"]
    assert not docker_engine.client.containers.list(all=True)


@pytest.mark.backends
def test_output_that_an_ssh_link_dropped_is_not_judged(project, docker_engine, sshd):
    sshd.reach(docker_engine)
    project.hosts({"far": {"docker": sshd.url}}, **docker_engine.settings)
    project.matrix("sleep 8; echo the bug; exit 1", {"env.A": ["1"]}, expect="the bug")
    process = project.start_run()
    wait_until(lambda: "sleep 8" in str(docker_engine.client.api.containers()), "the cell")
    time.sleep(1)  # for the answer to `start`, so that only the output is under way
    for session in psutil.Process(sshd.process.pid).children():
        session.kill()
    assert outcomes(json.loads(finished(process).stdout)) == {"1": "fail"}


def test_a_host_that_keeps_failing_is_left_alone(project, docker_engine):
    project.matrix(
        "if test -e /ecc; then echo 'CUDA error: uncorrectable ECC error encountered'; exit 1; fi; sleep 0.5",
        {"env.A": [str(number) for number in range(10)]},
    )
    engine = {"docker": docker_engine.url, "jobs": 1}
    sick = {**engine, "mounts": [f"{project.folder}:/ecc"]}
    project.hosts({"sick": sick, "well": engine}, **docker_engine.settings)
    assert {(cell["outcome"], cell["host"]) for cell in project.run()["cells"]} == {("pass", "well")}
    assert [attempt["observation"]["host"] for attempt in project.attempts()].count("sick") == 3


def test_the_host_that_has_the_image_is_preferred(project, docker_engine, start_engine):
    empty = start_engine(["debian12"])
    project.use(docker_engine)
    project.matrix("true", {"env.A": ["1"]})
    project.run()
    project.hosts({"empty": {"docker": empty.url}, "warm": {"docker": docker_engine.url}}, **empty.settings)
    assert project.run()["cells"][0]["host"] == "warm"
    assert not empty.client.images.list("repromatrix/environment")


def test_clean_removes_its_images_and_no_others(project, start_engine, cache):
    engine = start_engine(["debian12"])
    project.use(engine)
    project.matrix("true", {"env.A": ["1"]})
    project.run()
    assert "image repromatrix/environment" in project.call("clean").stdout
    assert [image.tags for image in engine.client.images.list(all=True)] == [[engine.images["debian12"]]]


def test_an_engine_without_the_toolkit_is_an_error_with_its_fix(project, docker_engine, cards):
    cards.add("NVIDIA A10G", "8.6")
    project.use(docker_engine)
    assert "NVIDIA Container Toolkit" in project.call("hosts", "--check", status=1).stdout
    project.matrix("true", {"gpu": ["A10G", "none"]})
    document = project.run()
    assert outcomes(document) == {"A10G": "error", "none": "pass"}
    assert "could not select device driver" in document["cells"][0]["reason"]
