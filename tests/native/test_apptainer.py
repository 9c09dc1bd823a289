"""What Slurm cells get under Apptainer, beyond the contract that all back ends share."""

from dataclasses import replace
from pathlib import Path

import pytest

from runner.errors import HostFault
from runner.model import Mount
from tests.contract.target import open_target

pytestmark = [pytest.mark.backends, pytest.mark.docker]


@pytest.fixture(scope="module")
def run(apptainer_host, registry, slurm):
    """Runs scripts in one image, which reaches the cluster through a registry."""
    (slurm.folder / "data").mkdir()
    (slurm.folder / "data" / "set").write_text("mounted\n")
    site = replace(
        apptainer_host.site, registry=registry, mounts=(Mount(str(slurm.folder / "data"), "/data"),)
    )
    with open_target(replace(apptainer_host, site=site)) as target:
        built = target.build(setup="echo weights > ~/model")
        yield lambda script, **limits: target.run(script, built, **limits)


def test_a_cell_has_setups_home_and_the_mounts_and_none_of_the_users_files(run, apptainer_host):
    users_home = Path(apptainer_host.python).parent
    completion, output = run(f"pwd; cat ~/model /data/set; test ! -e {users_home}/conda")
    assert (completion.exit_code, output) == (0, b"/repro\nweights\nmounted\n")


def test_the_memory_limit_is_kept(run):
    completion, _ = run(
        "python -c 'import time; held = b\"x\" * (600 << 20); time.sleep(30)'", memory=200 << 20
    )
    assert completion.out_of_memory


def test_an_offline_cell_has_a_network_of_its_own(run):
    script = "readlink /proc/self/ns/net"
    offline, output = run(script, offline=True)
    assert offline.exit_code == 0, output
    assert output != run(script)[1]


def test_shared_memory_has_the_asked_size(run):
    assert run("df --output=size /dev/shm", shm=3 << 20)[1].split()[-1] == b"3072"


def test_a_scripts_own_255_is_its_result(run):
    assert run("exit 255")[0].exit_code == 255


def test_a_container_that_cannot_start_is_a_host_fault_with_its_cause(run, slurm):
    away = (slurm.folder / "data").rename(slurm.folder / "away")
    try:
        with pytest.raises(HostFault, match=r"could not start the container.*data"):
            run("true")
    finally:
        away.rename(slurm.folder / "data")


def test_an_image_is_not_reused_once_the_tag_of_its_base_has_moved(apptainer_host, docker_engine):
    def point_tag_at(system):
        docker_engine.client.api.tag(docker_engine.images[system], "repromatrix.test/moving", force=True)

    with open_target(apptainer_host) as target:
        point_tag_at("debian12")
        recipe, _ = target.build(base_image="repromatrix.test/moving")
        assert target.backend.has(recipe)
        point_tag_at("debian11")
        assert not target.backend.has(recipe)
