"""A user's folder, and the real command line run inside it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

from tests.rigs import wait_until

COMMAND = [sys.executable, "-m", "runner"]
CHECKOUT = Path(__file__).parents[2]


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.out = folder / "out"
        self.variables = {"PYTHONPATH": str(CHECKOUT)}
        self.started = []
        self.hosts({"here": {"native": "local"}})

    def matrix(self, run, axes, **keys):
        text = yaml.safe_dump({"run": run, "axes": axes, **keys}, sort_keys=False)
        (self.folder / "bug.yaml").write_text(text)

    def hosts(self, hosts, **site):
        (self.folder / "hosts.yaml").write_text(yaml.safe_dump({"hosts": hosts, **site}, sort_keys=False))
        self.variables["REPROMATRIX_HOSTS"] = str(self.folder / "hosts.yaml")

    def no_hosts_file(self):
        del self.variables["REPROMATRIX_HOSTS"]

    def use(self, engine, **site):
        self.hosts({"engine": {"docker": engine.url}}, **{**engine.settings, **site})

    def start(self, *arguments, **streams):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        } | streams
        process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, **self.variables},
            encoding="utf-8",
            start_new_session=True,
            **streams,
        )
        self.started.append(process)
        return process

    def start_run(self, *arguments):
        return self.start("run", "bug.yaml", "--out", self.out, "--format", "json", *arguments)

    def call(self, *arguments, status=0, typed=None):
        process = self.start(*arguments, **({"stdin": subprocess.PIPE} if typed else {}))
        return finished(process, status, typed)

    def run(self, *arguments, status=0):
        return json.loads(finished(self.start_run(*arguments), status).stdout)

    def attempts(self):
        path = self.out / "records.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [record for record in map(json.loads, lines) if record["kind"] == "attempt"]

    def wait_for_attempts(self, count):
        wait_until(lambda: len(self.attempts()) >= count, f"{count} stored runs", 300)

    def logs(self):
        return "".join(path.read_text() for path in sorted((self.out / "logs").iterdir()))

    def close(self):
        for process in self.started:
            if process.poll() is None:
                process.terminate()
            process.communicate() if process.stdout and not process.stdout.closed else process.wait()


def finished(process, status=0, typed=None):
    stdout, stderr = process.communicate(typed)
    assert process.returncode == status, stderr
    assert "Traceback (most recent call last)" not in stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def outcomes(document):
    """By the cell's values, joined with spaces."""
    return {" ".join(cell["values"].values()): cell["outcome"] for cell in document["cells"]}


def cell_of(document, *values):
    return next(cell for cell in document["cells"] if list(cell["values"].values()) == list(values))


def picked(document, finding=0):
    """The axes that a finding's first explanation names."""
    explanation = document["findings"][finding]["explanations"][0]
    return {term["axis"] for terms in explanation["when"] for term in terms}
