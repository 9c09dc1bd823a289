"""The rigs do what other tests rely on."""

import subprocess

import pytest

from tests.contract.target import open_target
from tests.rigs import missing, wait_until
from tests.rigs.kubernetes import A10G_NODE


def test_a_missing_component_skips_unless_components_are_required(monkeypatch):
    outcomes = (pytest.skip.Exception, pytest.fail.Exception)
    monkeypatch.delenv("REPROMATRIX_REQUIRE_RIGS", raising=False)
    with pytest.raises(outcomes, match="Slurm") as optional:
        missing("Slurm")
    monkeypatch.setenv("REPROMATRIX_REQUIRE_RIGS", "1")
    with pytest.raises(outcomes, match="Slurm") as required:
        missing("Slurm")
    assert (optional.type, required.type) == outcomes


def test_each_base_image_brings_its_own_python(docker_engine):
    script = ["python3", "-c", "import sys; print(sys.version_info.minor)"]
    minors = {
        system: int(docker_engine.client.containers.run(image, script, remove=True))
        for system, image in docker_engine.images.items()
    }
    assert minors == {"debian11": 9, "debian12": 11, "debian13": 13}


@pytest.mark.backends
def test_an_ssh_session_reaches_the_chosen_engine_until_it_stops(sshd, start_engine):
    def engine_folder():
        query = ["ssh", "-F", sshd.config, sshd.url, "docker info --format {{.DockerRootDir}}"]
        return subprocess.run(query, capture_output=True, text=True).stdout.strip()

    first, second = start_engine([]), start_engine([])
    sshd.reach(first)
    assert engine_folder() == str(first.socket.parent / "data")
    sshd.reach(second)
    second.stop()
    assert engine_folder() == ""
    second.start()
    assert engine_folder() == str(second.socket.parent / "data")


@pytest.mark.backends
@pytest.mark.filterwarnings("ignore:node .* was down")
def test_a_node_whose_runtime_dies_comes_back_with_its_gpu(cluster):
    containerd, _ = cluster.nodes[A10G_NODE]
    before = cluster.restarts
    containerd.process.kill()
    wait_until(lambda: cluster.restarts > before, "the node's restart")
    with open_target(cluster.host()) as target:
        completion, _ = target.run("true", gpus=[gpu for gpu in target.info.gpus if "A10G" in gpu.name])
    assert (completion.exit_code, completion.node) == (0, A10G_NODE)
