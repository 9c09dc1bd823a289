"""`hosts --test`, on in-memory back ends."""

import json

import pytest
from click.testing import CliRunner

from runner.cli import cli
from runner.errors import BuildFailed, HostFault
from runner.execute import hosts
from runner.model import Environment
from tests.execute.memory import MemoryBackend, gpu, raising

NO_COMPILER = "step matmul\nstep matmul: ok\nstep torch.compile\nRuntimeError: Failed to find C compiler\n"


class Host(MemoryBackend):
    """Its image has a torch for `cuda`, or none. An installed one has CUDA."""

    def __init__(self, name, cuda="12.1", **settings):
        super().__init__(name, **{"gpus": [gpu()], **settings})
        self.cuda = cuda

    def build(self, recipe, log, cancel, *, rebuild=False):
        super().build(recipe, log, cancel)
        if not recipe.inherit and self.info.gpus:
            raise BuildFailed("torch", "error: dns error: failed to lookup address information")
        packages = {"torch": "2.1.0"} if self.cuda and recipe.inherit else {}
        return Environment(recipe.key, os="debian12", packages=packages, torch_cuda=self.cuda)


@pytest.fixture
def tested(tmp_path, monkeypatch):
    def tested(*backends, arguments=()):
        by_name = {backend.info.name: backend for backend in backends}
        monkeypatch.setattr(hosts, "open_backend", lambda host, _sources: by_name[host.name])
        monkeypatch.chdir(tmp_path)
        closed = "http://127.0.0.1:9"
        site = {"images": {"debian12": "own"}, "index_url": closed, "torch_index_url": closed}
        fleet = {"hosts": {name: {"docker": name} for name in by_name}, **site}
        (tmp_path / "hosts.yaml").write_text(json.dumps(fleet))
        command = ["hosts", "--test", "--hosts=hosts.yaml", *arguments]
        return CliRunner().invoke(cli, command, catch_exceptions=False)

    return tested


def test_each_host_runs_one_cell_with_its_own_torch_even_on_a_busy_gpu(tested):
    busy, plain = Host("a", on_busy=lambda: [busy.info.gpus[0].id]), Host("b", gpus=[])
    done = tested(busy, plain)
    assert [[len(job.gpus) for job in host.jobs] for host in (busy, plain)] == [[1], [0]]
    assert (done.exit_code, done.stdout.count("test: passed")) == (0, 1)


def test_the_status_tells_no_gpu_from_a_broken_host(tested):
    assert tested(Host("a", gpus=[])).exit_code == 3
    assert tested(Host("a"), Host("b", on_discover=raising(HostFault("no route")))).exit_code == 1


def test_a_failed_step_is_named_with_its_fix(tested):
    done = tested(Host("a", on_run=lambda *_: NO_COMPILER), arguments=["--format=json"])
    test = json.loads(done.stdout)["hosts"][0]["test"]
    assert (done.exit_code, test["steps"]) == (1, {"matmul": "ok", "torch.compile": "failed"})
    assert test["problem"]["fix"].startswith("install g++")


def test_a_host_without_torch_gets_one_or_is_told_how(tested):
    host = Host("a", cuda=None)
    done = tested(host)
    assert (done.exit_code, host.builds[-1].inherit) == (1, False)
    assert "fix: set `index_url`" in done.stdout
