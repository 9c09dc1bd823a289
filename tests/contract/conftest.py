"""Every back end, on the real thing, behind one small driver."""

import contextlib
import hashlib
import json
import secrets
from dataclasses import replace
from pathlib import Path
from threading import Event

import pytest

from runner.backends import open_backend
from runner.backends.base import Job
from runner.model import File, Host, Recipe
from runner.plan.sources import site_sources


class Target:
    def __init__(self, host, backend, remains):
        self.backend = backend
        self.remains = remains  # what the engine or cluster itself still holds
        self.info = backend.discover()
        assert self.info.usable, self.info.problems
        self.run_id = secrets.token_hex(4)
        image = host.site.images["debian12"] if self.info.containers else None
        subject = self.file("subject.py", Path(__file__).with_name("subject.py"))
        self.recipe = Recipe(base_image=image, os=image and "debian12", files=(subject,))

    @staticmethod
    def file(name, source, executable=False):
        return File(name, source, hashlib.sha256(source.read_bytes()).hexdigest(), executable)

    def build(self, cancel=None, **changes):
        recipe = replace(self.recipe, **changes)
        return recipe, self.backend.build(recipe, lambda _: None, cancel or Event())

    def run(self, script, built=None, cancel=None, **settings):
        """Returns the completion and the output."""
        job = Job(self.run_id, f"rm-{secrets.token_hex(6)}", *(built or self.build()), script, **settings)
        output = bytearray()
        return self.backend.run(job, output.extend, cancel or Event()), bytes(output)

    def report(self, script, built=None, **settings):
        """What the subject reported, in a run that must pass."""
        completion, output = self.run(script, built, **settings)
        assert completion.exit_code == 0, output
        return json.loads(output.partition(b"report ")[2].splitlines()[0])


def _native(_):
    return Host("here", "native", "local"), list


def _docker(fixture):
    engine = fixture("docker_engine")
    return engine.host(), lambda: engine.client.api.containers(all=True)


def _ssh(fixture):
    return Host("remote", "native", fixture("sshd").url), list


def _kubernetes(fixture):
    return fixture("cluster").host(), fixture("cluster").remains


def _kubernetes_without_builder(fixture):
    return fixture("cluster").host(builder=False), fixture("cluster").remains


def _from_fixture(name):
    return lambda fixture: (fixture(name), list)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(_native, id="native"),
        pytest.param(_docker, id="docker", marks=pytest.mark.docker),
        *(
            pytest.param(reach, id=name, marks=pytest.mark.backends)
            for name, reach in {
                "ssh": _ssh,
                "windows": _from_fixture("windows_host"),
                "slurm": _from_fixture("slurm_host"),
                "slurm-apptainer": _from_fixture("apptainer_host"),
                "kubernetes": _kubernetes,
                "kubernetes-without-builder": _kubernetes_without_builder,
            }.items()
        ),
    ],
)
def target(request):
    host, remains = request.param(request.getfixturevalue)
    with contextlib.closing(open_backend(host, site_sources(host.site))) as backend:
        yield Target(host, backend, remains)
