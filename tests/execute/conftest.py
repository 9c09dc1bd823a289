from dataclasses import replace

import pytest
import yaml

from runner.api import load
from runner.app.context import Options, RunContext
from runner.app.run import run_grid
from runner.execute import hosts, queues, scheduler
from runner.model import Fleet, Host


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`run(backends, axes)` runs a matrix on in-memory back ends, and returns its report."""
    monkeypatch.setattr(scheduler, "_RECONNECT_PAUSES", (0, 0))
    monkeypatch.setattr(scheduler, "_POLL_SECONDS", 0.005)
    monkeypatch.setattr(queues, "_BUSY_GPU_SECONDS", 0.005)

    def run(backends, axes, keys=None, command=run_grid, **options):
        by_name = {backend.info.name: backend for backend in backends}
        monkeypatch.setattr(hosts, "open_backend", lambda host, _sources: by_name[host.name])
        path = tmp_path / "bug.yaml"
        path.write_text(yaml.safe_dump({"run": "true", "axes": axes, **(keys or {})}, sort_keys=False))
        fleet = Fleet(hosts=tuple(Host(name, "docker", name) for name in by_name))
        context = replace(RunContext.of(load(path), None), fleet=fleet)
        return command(context, Options(out=tmp_path / "out", **options))

    return run
