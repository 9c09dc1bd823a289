"""A real two-node Slurm, mostly through the real command."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from runner.errors import Displaced, NoHost
from runner.model import Gpu
from tests.contract.target import open_target
from tests.native.support import is_running, start_run, unique_sleep
from tests.rigs import wait_until

pytestmark = pytest.mark.backends

# Both nodes are this machine, so the stand-in asks the job that it runs under which one it is on.
NVIDIA_SMI = f"""#!{sys.executable}
import psutil
node = next(filter(None, (parent.environ().get("SLURMD_NODENAME") for parent in psutil.Process().parents())))
print("0, GPU-0,", dict(north="NVIDIA A100-SXM4-40GB", south="NVIDIA A10G")[node] + ", 550.54.14")
"""


@pytest.fixture
def hosts(slurm):
    yield f"hosts: {{hpc: {{slurm: local, runtime: native, workdir: {slurm.host().workdir}}}}}"
    wait_until(lambda: not slurm.queue(), "the queue to empty", seconds=30)
    assert not list(Path(slurm.host().workdir).glob("jobs/*"))


@pytest.fixture
def target(slurm):
    with open_target(slurm.host()) as opened:
        yield opened


def cells_of(process):
    return json.loads(process.communicate()[0])["cells"]


def occupy(slurm, *options):
    """Somebody else's job on both nodes."""
    return slurm.ask(
        "sbatch", "--parsable", "-N2", "--exclusive", "-o", "/dev/null", *options, "--wrap=sleep 300"
    ).strip()


def test_each_type_of_gpu_gets_its_cells(hosts, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    matrix = "run: nvidia-smi | grep A100\naxes: {gpu: [A100, A10G, H100]}\n"
    cells = cells_of(start_run(tmp_path, matrix, hosts))
    found = [(cell["outcome"], cell["resolved"].get("node")) for cell in cells]
    assert found == [("pass", "north"), ("fail", "south"), ("no-host", None)]


def test_two_hundred_cells_run_once_each(hosts, tmp_path):
    matrix = (
        f"run: echo $N >> {tmp_path}/ran; test $N != 77\nrepeat: 1\naxes: {{env.N: {list(range(200))}}}\n"
    )
    cells = cells_of(start_run(tmp_path, matrix, hosts))
    assert sorted(map(int, (tmp_path / "ran").read_text().split())) == list(range(200))
    assert [(cell["outcome"], cell["runs"]) for cell in cells] == [
        ("fail" if n == 77 else "pass", 1) for n in range(200)
    ]


def test_a_job_cancelled_from_outside_is_run_again(hosts, slurm, tmp_path):
    sleep = unique_sleep()
    running = start_run(tmp_path, f"run: test -e {tmp_path}/again || {sleep}\naxes: {{env.A: [1]}}\n", hosts)
    wait_until(lambda: is_running(sleep), "the job")
    (tmp_path / "again").touch()
    slurm.ask("scancel", "--partition=main")
    assert [(cell["outcome"], cell["runs"]) for cell in cells_of(running)] == [("pass", 1)]
    assert not is_running(sleep)


def test_preemption_is_not_the_bug_even_if_the_script_turns_it_into_a_failure(target, slurm):
    sleep = unique_sleep()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(target.run, f"trap 'exit 1' TERM; {sleep} & wait")
        wait_until(lambda: is_running(sleep), "the job")
        rival = occupy(slurm, "--partition=urgent")
        try:
            with pytest.raises(Displaced, match="preempted"):
                running.result()
        finally:
            slurm.ask("scancel", rival)


def test_a_failed_node_is_not_the_bug(target, slurm):
    sleep = unique_sleep()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(target.run, sleep, gpus=(Gpu("gpu:a100", "a100"),))
        wait_until(lambda: is_running(sleep), "the job")
        slurm.ask("scontrol", "update", "NodeName=north", "State=DOWN", "Reason=test")
        try:
            with pytest.raises(Displaced, match="lost its node"):
                running.result()
        finally:
            slurm.ask("scontrol", "update", "NodeName=north", "State=RESUME")
    wait_until(lambda: not is_running(sleep), "the node to end the job")


def test_time_in_the_queue_is_outside_the_timeout(slurm):
    with open_target(slurm.host(options=("--begin=now+4",))) as target:
        completion, output = target.run("echo ran", timeout=2)
    assert (completion.exit_code, completion.timed_out, output) == (0, False, b"ran\n")


def test_a_partitions_time_limit_blocks_only_a_job_that_needs_more(slurm):
    with open_target(slurm.host(partition="brief")) as target:
        assert target.run("true", timeout=60)[0].exit_code == 0
        with pytest.raises(NoHost, match=r"(?i)time ?limit"):
            target.run("true", timeout=3600)
    assert not slurm.queue()


@pytest.mark.parametrize("wish", [{"gpus": (Gpu("gpu:a100", "a100"),) * 2}, {"memory": 1 << 40}])
def test_a_job_that_no_node_can_hold_says_why(target, wish):
    with pytest.raises(NoHost, match=r"configuration is not available|can not be satisfied"):
        target.run("true", **wish)


def test_secrets_touch_no_file_on_the_shared_disk(target, slurm):
    script = f'echo "${{#TOKEN}}"; grep -rlF "$TOKEN" {slurm.host().workdir}/jobs || true'
    assert target.run(script, secrets={"TOKEN": "open-sesame"})[1] == b"11\n"


def test_ctrl_c_cancels_running_and_waiting_jobs(hosts, slurm, tmp_path):
    sleep = unique_sleep()
    running = start_run(
        tmp_path, f"run: {sleep}\naxes: {{env.N: {list(range(20))}}}\n", hosts, "--jobs", "10"
    )
    wait_until(lambda: is_running(sleep) and len(slurm.queue()) == 10, "a full queue")
    running.send_signal(signal.SIGINT)
    assert {cell["outcome"] for cell in cells_of(running)} == {"not-run"}
    assert running.returncode == 130
    assert not is_running(sleep)


def test_resuming_adopts_running_and_finished_jobs(hosts, slurm, tmp_path):
    script = (
        f"echo $N >> {tmp_path}/ran; until [ -e {tmp_path}/go-$N ]; do sleep 0.1; done; echo out; exit $N"
    )
    matrix = f"run: '{script}'\naxes: {{env.N: [0, 1]}}\n"
    killed = start_run(tmp_path, matrix, hosts)
    wait_until(lambda: (tmp_path / "ran").exists() and len((tmp_path / "ran").read_text()) == 4, "both jobs")
    killed.kill()
    killed.communicate()
    (tmp_path / "go-1").touch()
    wait_until(lambda: len(slurm.queue()) == 1, "one job to finish")
    resumed = start_run(tmp_path, matrix, hosts, "--resume", "--no-confirm")
    wait_until(
        lambda: len(list(Path(slurm.host().workdir).glob("jobs/*"))) == 1, "its result to be collected"
    )
    (tmp_path / "go-0").touch()
    assert [cell["outcome"] for cell in cells_of(resumed)] == ["pass", "fail"]
    assert sorted((tmp_path / "ran").read_text().split()) == ["0", "1"]


def test_a_job_outlives_a_dropped_link_to_the_login_node(slurm_host, tmp_path):
    script = (
        f"echo >> {tmp_path}/ran; echo before; until [ -e {tmp_path}/go ]; do sleep 0.1; done; echo after"
    )
    with open_target(slurm_host) as target, ThreadPoolExecutor(1) as pool:
        running = pool.submit(target.run, script)
        wait_until((tmp_path / "ran").exists, "the job")
        (link,) = (child for child in psutil.Process().children() if child.name() == "ssh")
        link.kill()
        (tmp_path / "go").touch()
        assert running.result()[1] == b"before\nafter\n"
    assert (tmp_path / "ran").read_text() == "\n"
