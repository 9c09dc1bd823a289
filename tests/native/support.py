import secrets
import subprocess
import sys

import psutil

from runner.model import InstallStep


def packages(*requirements, **settings):
    return (InstallStep("packages", requirements, **settings),)


def unique_sleep():
    """A command that runs for minutes, and that no other test runs."""
    return f"sleep 300.{secrets.randbelow(10**9)}"


def is_running(command):
    return any(process.info["cmdline"] == command.split() for process in psutil.process_iter(["cmdline"]))


def start_run(folder, matrix, hosts, *flags):
    """The real command, in the background."""
    (folder / "matrix.yaml").write_text(matrix)
    (folder / "hosts.yaml").write_text(hosts)
    command = [sys.executable, "-c", "from runner.cli import main; main()", "run", "matrix.yaml"]
    command += ["--hosts", "hosts.yaml", "--out", "out", "--format", "json", *flags]
    with (folder / "progress.log").open("a") as progress:
        return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=progress)
