"""Every back end, on the real thing."""

import contextlib

import pytest

from runner.model import Host
from tests.contract.target import open_target
from tests.rigs.docker import using_buildkit


def _native(_):
    return Host("here", "native", "local"), list


def _docker(fixture):
    engine = fixture("docker_engine")
    return engine.host(), lambda: engine.client.api.containers(all=True)


def _buildkit(fixture):
    engine = fixture("buildkit_engine")
    return engine.host(), lambda: engine.client.api.containers(all=True)


def _podman(fixture):
    podman = fixture("podman")
    return podman.host(), lambda: podman.client.api.containers(all=True)


def _ssh(fixture):
    return Host("remote", "native", fixture("sshd").url), list


def _kubernetes(fixture):
    return fixture("cluster").host(), fixture("cluster").remains


def _kubernetes_without_builder(fixture):
    return fixture("cluster").host(builder=False), fixture("cluster").remains


def _windows(fixture):
    return fixture("windows_host"), list


def _slurm(fixture):
    return fixture("slurm_host"), fixture("slurm").queue


def _apptainer(fixture):
    return fixture("apptainer_host"), fixture("slurm").queue


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(_native, id="native"),
        pytest.param(_docker, id="docker", marks=pytest.mark.docker),
        *(
            pytest.param(reach, id=name, marks=pytest.mark.backends)
            for name, reach in {
                "docker-buildkit": _buildkit,
                "podman": _podman,
                "ssh": _ssh,
                "windows": _windows,
                "slurm": _slurm,
                "slurm-apptainer": _apptainer,
                "kubernetes": _kubernetes,
                "kubernetes-without-builder": _kubernetes_without_builder,
            }.items()
        ),
    ],
)
def target(request):
    host, remains = request.param(request.getfixturevalue)
    builder = using_buildkit() if request.param is _buildkit else contextlib.nullcontext()
    with builder, open_target(host, remains) as opened:
        yield opened
