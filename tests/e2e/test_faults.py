"""Nothing is lost when things break."""

import json
import os
import random
import signal
import socket
import subprocess
import time
from collections import Counter

import psutil
import pytest

from tests.e2e.project import cell_of, finished, outcomes, picked
from tests.rigs import missing, require_root, wait_until

pytestmark = pytest.mark.slow


def running_with(marker):
    found = []
    for process in psutil.process_iter(["cmdline", "status"]):
        if (
            marker in " ".join(process.info["cmdline"] or ())
            and process.info["status"] != psutil.STATUS_ZOMBIE
        ):
            found.append(process)
    return found


def test_kill_9_at_fifty_random_moments(project):
    moments, ledger = random.Random(8), project.folder / "ledger"
    # Each run leaves a process behind, which only the runner ends.
    script = f'(exec -a {ledger} sleep 600) & sleep 0.05; echo "$A $B" >> {ledger}; test "$A" != 3'
    project.matrix(script, {"env.A": list("12345"), "env.B": [str(number) for number in range(40)]})
    kept = []
    for turn in range(50):
        process = project.start_run("--resume", "--jobs", "2")
        if turn % 4:  # the others die while starting up
            wait_until(lambda p=process: len(project.attempts()) > len(kept) or p.poll() is not None, "a run")  # noqa: B023
        time.sleep(moments.uniform(0, 0.06 if turn % 4 else 0.6))
        process.kill()
        process.communicate()
        assert project.attempts()[: len(kept)] == kept
        kept = project.attempts()
    document = project.run("--resume")
    assert [cell["runs"] for cell in document["cells"]] == [1] * 200
    assert (document["findings"][0]["status"], picked(document)) == ("tracks", {"env.A"})
    # Only the two that were in flight at a kill may have run again.
    assert Counter(ledger.read_text().splitlines()).total() <= 200 + 2 * 50
    assert not running_with(str(ledger))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_reports_ends_its_processes_and_resumes(project, how):
    marker, go = f"{project.folder}/sleeper", project.folder / "go"
    ledger = project.folder / "ledger"
    script = f'echo "$A" >> {ledger}; test $(wc -l < {ledger}) = 1 -o -e {go} || (exec -a {marker} sleep 600)'
    project.matrix(script, {"env.A": ["1", "2", "3"]})
    process = project.start_run("--jobs", "1")
    wait_until(lambda: [each for each in running_with(marker) if each.name() == "sleep"], "the second cell")
    os.killpg(process.pid, how)
    done, cut_short = ledger.read_text().split()
    partial = outcomes(json.loads(finished(process, 130).stdout))
    assert partial == dict.fromkeys("123", "not-run") | {done: "pass"}
    assert not running_with(marker)
    go.touch()
    assert set(outcomes(project.run("--resume")).values()) == {"pass"}
    assert sorted(ledger.read_text().split()) == sorted([*"123", cut_short])


def test_a_second_ctrl_c_ends_a_clean_up_that_hangs(project):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        project.hosts({"silent": {"docker": f"tcp://127.0.0.1:{silent.getsockname()[1]}"}})
        process = project.start("hosts")
        with silent.accept()[0]:
            began = time.monotonic()
            wait_until(lambda: process.send_signal(signal.SIGINT) or process.poll(), "the exit")
    assert "without cleaning up" in finished(process, 130).stderr
    assert time.monotonic() - began > 1  # signals in quick succession count as one


def test_a_torn_last_record_costs_only_that_run(project):
    project.matrix("true", {"env.A": ["1", "2", "3"]})
    project.run("--jobs", "1")
    records = project.out / "records.jsonl"
    records.write_bytes(b"".join(records.read_bytes().splitlines(keepends=True)[:-1])[:-20])
    stored = json.loads(project.call("report", "out", "--format", "json").stdout)
    assert sorted(outcomes(stored).values()) == ["not-run", "pass", "pass"]
    assert [cell["runs"] for cell in project.run("--resume")["cells"]] == [1, 1, 1]


def test_resuming_some_cells_keeps_the_others_in_place(project):
    project.matrix("true", {"env.A": ["1", "2", "3"]})
    project.run()
    document = project.run("--resume", "--only", "A=3", "--repeat", "2")
    assert document["axes"] == {"env.A": ["1", "2", "3"]}
    assert [cell_of(document, value)["runs"] for value in "123"] == [1, 1, 2]


def test_resume_refuses_another_reproducer(project):
    project.matrix("true", {"env.A": ["1"]})
    project.run()
    project.matrix("false", {"env.A": ["1"]})
    assert "leave out --resume" in finished(project.start_run("--resume"), 2).stderr
    assert len(project.attempts()) == 1


def test_two_invocations_share_a_cache_but_not_a_folder(project, cache, index):
    index.publish("tiny", "1.0", "2.0")
    project.hosts({"here": {"native": "local"}}, index_url=index.url)
    script = f"python -c 'import tiny'; until test -e {project.folder}/go; do sleep 0.1; done"
    project.matrix(script, {"pip.tiny": ["1.0", "2.0"]}, timeout="5m")
    both = [project.start_run(), project.start("run", "bug.yaml", "--format", "json")]
    wait_until(lambda: (project.out / "records.jsonl").exists() and index.downloads, "the first to start")
    assert "another repromatrix" in finished(project.start_run(), 2).stderr
    assert "is using the cache" in project.call("clean", status=2).stderr
    (project.folder / "go").touch()
    for process in both:
        assert set(outcomes(json.loads(finished(process).stdout)).values()) == {"pass"}


@pytest.fixture
def small_disk(project):
    require_root("a small file system")
    disk = project.folder / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=300k", "none", disk]).returncode:
        missing("a small file system (tmpfs cannot be mounted here)")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_results_disk_stops_the_run_and_keeps_what_finished(project, small_disk):
    project.out = small_disk / "out"
    project.matrix("seq 10000", {"env.A": [str(number) for number in range(20)]})
    assert "No space left on device" in finished(project.start_run(), 3).stderr
    kept = project.attempts()
    assert 0 < len(kept) < 20
    subprocess.run(["mount", "-o", "remount,size=20m", small_disk], check=True)
    assert [cell["runs"] for cell in project.run("--resume")["cells"]] == [1] * 20
    assert project.attempts()[: len(kept)] == kept


def test_a_full_cache_disk_is_an_error_and_spoils_nothing(project, small_disk, index):
    index.publish("tiny", "1.0")
    project.hosts({"here": {"native": "local"}}, index_url=index.url)
    project.variables["REPROMATRIX_CACHE"] = str(small_disk / "cache")
    project.matrix("python -c 'import tiny'", {"pip.tiny": ["1.0"]})
    (small_disk / "filler").write_bytes(bytes(290 * 1024))
    assert outcomes(project.run(status=3)) == {"1.0": "error"}
    subprocess.run(["mount", "-o", "remount,size=50m", small_disk], check=True)
    assert outcomes(project.run("--resume")) == {"1.0": "pass"}


def test_a_gigabyte_of_output(anywhere):
    half = "{ yes 'a line of chatter from a training loop' || true; } | head -c 500000000"
    script = f"echo FIRST; {half}; echo; echo 'CUDA error: the needle'; {half}; echo LAST; exit 1"
    anywhere.matrix(script, {"env.A": ["1"]}, expect="error: the needle")
    process = anywhere.start_run()
    runner, peak = psutil.Process(process.pid), 0
    while not anywhere.attempts() and process.poll() is None:
        peak = max(peak, runner.memory_info().rss)
        time.sleep(0.05)
    assert outcomes(json.loads(finished(process).stdout)) == {"1": "fail"}
    assert 0 < peak < 200e6
    (log,) = (path.read_text() for path in anywhere.out.glob("logs/1-*.log"))
    assert log.startswith("FIRST\n")
    assert log.endswith("LAST\n")
    assert len(log) < 1e6


def test_unruly_reproducers(anywhere):
    script = """case $CASE in
      binary) head -c 300000 /dev/urandom; echo; echo 'ValueError: after the noise'; exit 1;;
      reader) cat;;
      deaf) trap '' TERM ABRT INT; sleep 600;;
      daemon) setsid sleep 600 & ;;
    esac"""
    anywhere.matrix(script, {"env.CASE": ["binary", "reader", "deaf", "daemon"]}, timeout="8s")
    found = [(cell["outcome"], cell["signature"]) for cell in anywhere.run()["cells"]]
    assert found == [
        ("fail", "ValueError: after the noise"),
        ("pass", None),
        ("fail", "timeout"),
        ("pass", None),
    ]
