"""The link to a native host, over a real sshd."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from runner.backends.ssh import ssh_command
from runner.errors import HostFault, InputError
from runner.model import Host
from tests.contract.target import open_target
from tests.native.support import is_running, packages, unique_sleep
from tests.rigs import wait_until


@pytest.fixture
def host(sshd, tmp_path):
    return Host("remote", "native", sshd.url, workdir=str(tmp_path / "work folder"))


def sessions(sshd):
    return [
        child for child in psutil.Process(sshd.process.pid).children(True) if child.name().startswith("sshd")
    ]


@pytest.mark.parametrize(
    ("url", "end"),
    [
        ("ssh://GpuBox", ["--", "GpuBox"]),
        ("ssh://me@box:2222", ["-l", "me", "-p", "2222", "--", "box"]),
        ("ssh://me@corp.example@[::1]:22", ["-l", "me@corp.example", "-p", "22", "--", "::1"]),
    ],
)
def test_an_address_becomes_arguments(url, end):
    assert ssh_command(url)[-len(end) :] == end


@pytest.mark.parametrize(
    "url", ["ssh://-v", "ssh://-v@box", "ssh://a b", "ssh://box:port", "ssh://me:word@box", "box"]
)
def test_an_address_adds_no_option(url):
    with pytest.raises(InputError):
        ssh_command(url)


@pytest.mark.backends
def test_an_unknown_host_key_is_refused(host, sshd, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(f"UserKnownHostsFile {tmp_path}/none\n{sshd.config.read_text()}")
    monkeypatch.setenv("REPROMATRIX_SSH_CONFIG", str(tmp_path / "config"))
    with pytest.raises(HostFault, match="Host key verification failed"), open_target(host):
        pass


@pytest.mark.backends
def test_a_missing_python_is_explained(host):
    with (
        pytest.raises(HostFault, match=r"No such file.*set `python`"),
        open_target(replace(host, python="/no/py")),
    ):
        pass


@pytest.mark.backends
def test_a_chatty_login_and_a_python_with_spaces_do_no_harm(host, tmp_path):
    python = tmp_path / "my python"
    python.write_text(f"#!/bin/sh\nprintf 'Welcome\\n{{}}\\nno line end'\nexec {sys.executable} \"$@\"\n")
    python.chmod(0o755)
    with open_target(replace(host, python=str(python))) as target:
        assert target.run("echo hello")[1] == b"hello\n"


@pytest.mark.backends
@pytest.mark.parametrize("fault", ["drops", "goes silent"])
def test_a_lost_link_is_a_fault_that_leaves_nothing_running(host, sshd, fault):
    sleep = unique_sleep()
    with open_target(host) as target, ThreadPoolExecutor(1) as pool:
        built = target.build()
        running = pool.submit(target.run, sleep, built)
        wait_until(lambda: is_running(sleep), "the run")
        relays = sessions(sshd)
        try:
            for relay in relays:
                relay.kill() if fault == "drops" else relay.suspend()
            with pytest.raises(HostFault, match="link was lost"):
                running.result()
            wait_until(lambda: not is_running(sleep), "the host to end the run", seconds=30)
        finally:
            for relay in filter(psutil.Process.is_running, relays) if fault != "drops" else ():
                relay.kill()
        assert target.run("echo again", built)[1] == b"again\n"
    wait_until(lambda: not any(Path(host.workdir, "runs").iterdir()), "the host to clean up", seconds=30)


@pytest.mark.backends
@pytest.mark.index
def test_a_host_without_uv_gets_a_copy_and_can_resolve_by_date(host):
    with open_target(host) as target:
        built = target.build(steps=packages("six", exclude_newer="2020-01-01T00:00:00Z"))
    assert built[1].packages == {"six": "1.13.0"}
