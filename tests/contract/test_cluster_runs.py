"""Whole runs on clusters, through the command line."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.rigs import program, wait_until
from tests.rigs.kubernetes import A10G_NODE, T4_NODE

pytestmark = pytest.mark.backends


class Project:
    def __init__(self, folder):
        self._folder = folder
        self.processes = []

    def write(self, hosts, **matrix):
        (self._folder / "hosts.yaml").write_text(yaml.safe_dump({"hosts": hosts}))
        (self._folder / "bug.yaml").write_text(yaml.safe_dump(matrix))

    def start(self, *arguments):
        argv = [Path(sys.executable).with_name("repromatrix"), *arguments, "--hosts=hosts.yaml"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.processes.append(subprocess.Popen(argv, cwd=self._folder, text=True, **pipes))
        return self.processes[-1]

    def run(self, *options):
        return self.start("run", "bug.yaml", "--out=out", "--format=json", *options)


class Gate:
    """Holds runs until it is opened, and counts how often each was started."""

    script = 'echo "$N" >>/gate/starts; until [ -e /gate/open ]; do sleep 0.2; done; exit "$N"'

    def __init__(self, folder):
        self._folder = folder
        self.settings = {"mounts": [f"{folder}:/gate:rw"]}
        (folder / "starts").touch()

    def starts(self):
        return sorted((self._folder / "starts").read_text().split())

    def open(self):
        (self._folder / "open").touch()


def report_of(process):
    output, _ = process.communicate()
    assert process.returncode == 0, output
    return json.loads(output)


def job_ids(cluster):
    return {job["metadata"]["uid"] for job in cluster.objects("jobs")}


@pytest.fixture
def project(tmp_path, cluster):
    project = Project(tmp_path)
    yield project
    for process in project.processes:
        with process:
            process.kill()
    try:
        wait_until(lambda: not cluster.remains(), "the cluster to drop the run's objects", seconds=30)
    finally:
        cluster.kubectl("delete", "jobs", "--all")


@pytest.fixture
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


def test_each_gpu_type_goes_to_its_node(project, cluster):
    axes = {"gpu": ["A10G", "T4", "H100"], "os": "debian12"}
    project.write({"ci": cluster.entry()}, run="nvidia-smi | grep T4", axes=axes)
    cells = {cell["values"]["gpu"]: cell for cell in report_of(project.run())["cells"]}
    assert {gpu: (cell["outcome"], cell["resolved"].get("node")) for gpu, cell in cells.items()} == {
        "A10G": ("fail", A10G_NODE),
        "T4": ("pass", T4_NODE),
        "H100": ("no-host", None),
    }


def test_a_pod_deleted_from_outside_is_run_again(project, cluster, gate):
    axes = {"os": "debian12", "env.N": "0"}
    project.write({"ci": cluster.entry() | gate.settings}, run=gate.script, axes=axes)
    run = project.run()
    wait_until(gate.starts, "the cell to start")
    cluster.kubectl("delete", "pods", "--all", "--wait=false")
    wait_until(lambda: gate.starts() == ["0", "0"], "the cell to start again")
    gate.open()
    (cell,) = report_of(run)["cells"]
    assert (cell["outcome"], cell["runs"], cell["failures"]) == ("pass", 1, 0)


def test_ctrl_c_deletes_the_jobs_of_which_only_so_many_were_in_flight(project, cluster):
    axes = {"os": "debian12", "env.N": list("12345")}
    project.write({"ci": {**cluster.entry(), "jobs": 2}}, run="sleep 300", axes=axes)
    run = project.run()
    wait_until(lambda: len(cluster.running_pods()) >= 2, "two pods")
    assert len(job_ids(cluster)) == 2
    run.send_signal(signal.SIGINT)
    run.communicate()
    assert run.returncode == 130
    assert not job_ids(cluster)


@pytest.mark.parametrize("builder", [True, False])
def test_resume_adopts_the_jobs_of_a_killed_client(project, cluster, gate, builder):
    axes = {"os": "debian12", "env.N": ["0", "1"]}
    project.write({"ci": cluster.entry(builder=builder) | gate.settings}, run=gate.script, axes=axes)
    killed = project.run()
    wait_until(lambda: gate.starts() == ["0", "1"], "both cells to start")
    killed.kill()
    killed.wait()
    gate.open()
    cells = report_of(project.run("--resume", "--no-confirm"))["cells"]
    assert [(cell["outcome"], cell["runs"]) for cell in cells] == [("pass", 1), ("fail", 1)]
    assert gate.starts() == ["0", "1"]


def test_clean_removes_the_jobs_of_a_dead_client_only(project, cluster):
    project.write({"ci": cluster.entry()}, run="sleep 300", axes={"os": "debian12"})
    run = project.run()
    wait_until(cluster.running_pods, "a pod")
    assert "ci: Job" not in project.start("clean", "--dry-run").communicate()[0]
    run.kill()
    run.wait()
    assert "ci: Job" in project.start("clean", "--dry-run").communicate()[0]
    assert project.start("clean").wait() == 0
    assert not job_ids(cluster)


def test_shell_enters_a_cell(project, cluster, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(program("kubectl")).parent), prepend=os.pathsep)
    project.write({"ci": cluster.entry()}, run="false", axes={"os": "debian12", "env.WORD": "here"})
    shell = project.start("shell", "bug.yaml")
    output, _ = shell.communicate('echo "$WORD in $PWD"; exit 7\n')
    assert "here in /repro" in output
    assert shell.returncode == 7


@pytest.mark.index
def test_one_matrix_spans_four_kinds_of_host(project, cluster, docker_engine, slurm_host):
    slurm = {"slurm": slurm_host.address, "runtime": slurm_host.runtime, "workdir": slurm_host.workdir}
    hosts = {
        "engine": {"docker": docker_engine.url, **docker_engine.settings},
        "bare": {"native": "local"},
        "hpc": slurm,
        "ci": cluster.entry(),
    }
    axes = {"host": list(hosts), "os": "debian12", "pip.six": ["1.12.0", "1.13.0"]}
    project.write(hosts, run='python -c "from six.moves import collections_abc"', axes=axes)
    report = report_of(project.run())
    seen = {
        (cell["values"]["host"], cell["host"], cell["values"]["pip.six"], cell["outcome"])
        for cell in report["cells"]
    }
    assert seen == {
        (name, name, *result) for name in hosts for result in (("1.12.0", "fail"), ("1.13.0", "pass"))
    }
    (finding,) = report["findings"]
    assert [term["axis"] for term in finding["explanations"][0]["when"][0]] == ["pip.six"]
    assert finding["irrelevant"] == ["host"]
