"""What differs on Podman. tests/contract has what every back end must do."""

import json
from contextlib import closing

import docker
import pytest

from runner.backends import open_backend
from runner.build.context import private_build_arguments
from runner.errors import HostFault
from runner.model import Gpu, Sources
from tests.contract.target import open_target
from tests.e2e.cards import Cards

pytestmark = pytest.mark.backends


def test_a_gpu_arrives_by_cdi_or_the_run_is_refused(podman):
    device = {"name": "0", "containerEdits": {"env": ["DEVICE=given"]}}
    spec = {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": [device]}
    (podman.cdi_folder / "gpu.json").write_text(json.dumps(spec))
    with open_target(podman.host()) as target:
        assert target.run("echo $DEVICE", gpus=(Gpu("GPU-a", "L4", index=0),))[1] == b"given\n"
        with pytest.raises(HostFault, match="CDI"):
            target.run("true", gpus=(Gpu("GPU-b", "L4", index=1),))
        assert any(each.description.startswith("image") for each in target.backend.leftovers())


def test_before_5_4_it_gets_no_gpu_cells(podman, tmp_path, monkeypatch):
    driver, version = Cards(tmp_path / "driver"), docker.APIClient.version
    driver.add("NVIDIA L4", "8.9")
    monkeypatch.setenv("PATH", driver.path)
    monkeypatch.setattr(docker.APIClient, "version", lambda *a, **k: version(*a, **k) | {"Version": "5.3.2"})
    with closing(open_backend(podman.host(), Sources())) as backend:
        info = backend.discover()
    assert (info.usable, info.gpus) == (True, ())
    assert "Podman 5.4 or later" in info.problems[0].fix


def test_no_image_keeps_a_credential(podman):
    sources = Sources(logins={"example.org": ("me", "private")})
    packed = private_build_arguments(sources)["ftp_proxy"]
    with open_target(podman.host(), sources=sources) as target:
        target.build(setup='grep -q private "$NETRC"')
    api = podman.client.api
    images = [(api.history(image["Id"]), api.inspect_image(image["Id"])) for image in api.images(all=True)]
    assert packed not in json.dumps(images)
