"""The scheduled comparison, against a real registry and an index in the layout of PyTorch's."""

from datetime import date

import pytest

from runner.api import load
from runner.app.context import RunContext
from runner.catalog.cuda import variant
from runner.catalog.torch import releases
from runner.errors import HostFault
from runner.github.catalog_check import check_matrices, check_torch
from runner.model import Site
from tests.plan.planning import CLOSED, indexes_at
from tests.plan.torch_index import serving_index


@pytest.fixture
def index():
    with serving_index() as served:
        yield served


def publish(index, release, build):
    index.add_torch(f"{release.version}+{variant(build)}", pythons=release.pythons)
    for name, version in release.companions.items():
        index.add_build(name, f"{version.replace('*', '0')}+{variant(build)}", abi="py3-none")


def test_each_difference_from_pytorchs_index_is_named_and_nothing_else(index):
    for release in releases().values():
        for build in ("cpu", *release.cudas):
            if (release.version, build) not in (("2.0.0", "11.8"), ("2.1.0", "12.1")):
                publish(index, release, build)
    index.add_torch("2.1.0+cu121", pythons=["3.9", "3.10", "3.11"])
    index.add_torch("2.5.1+cu126")
    for version in ("1.0.0", "2.0.0", "9.0.0rc1", "9.0.0"):
        index.add_package("torch", version)
    for day, build in (("0131", "cpu"), ("0131", "cu118"), ("0101", "cu121"), ("0131", "cu124")):
        index.add_torch(f"2.4.0.dev2024{day}+{build}", pythons=["3.11"])
    assert list(check_torch(indexes_at(index.site), date(2024, 2, 1))) == [
        "torch 9.0.0: the catalog lacks this release",
        "torch 2.0.0+cu118: the index lacks this build",
        "torch 2.1.0+cu121: the index has no wheel of it for Python 3.8, "
        "torchvision 0.16.0 or torchaudio 2.1.0",
        "torch 2.5.1+cu126: the catalog lacks this build",
        "nightlies for cu121 were not built in the last 7 days, unlike what the catalog says",
        "nightlies for cu124 are being built, unlike what the catalog says",
        "nightlies are numbered 2.4.0, and the catalog says 2.3.0",
    ]


def test_a_matrix_is_resolved_and_only_its_unexpected_gaps_count(project, index):
    for version in ("2.0.0", "2.1.0"):
        index.add_torch(f"{version}+cu118", requires=["gone"] if version == "2.1.0" else None)
    for version in ("1", "2"):
        index.add_package("app", version, requires=["lib>=2"] if version == "1" else [])
        index.add_package("lib", version)
    axes = {"torch": ["1.13.1", "2.0.0", "2.1.0", "2023-11-30"], "cuda": ["11.8"], "pip.lib": ["1", "2"]}
    project.matrix("true", axes, packages=["app==1"])

    def problems(site):
        project.hosts(
            {"here": {"native": "local"}}, index_url=site.index_url, torch_index_url=site.torch_index_url
        )
        context = RunContext.of(load(project.folder / "bug.yaml"), project.folder / "hosts.yaml")
        return list(check_matrices([context]))

    nightly, dependency = problems(index.site)
    assert nightly.startswith("bug: the index has no CUDA 11.8 build of the torch nightly 2023-11-30")
    assert "gone" in dependency and "2.1.0+cu118" in dependency
    with pytest.raises(HostFault, match="could not be reached"):
        problems(Site(index_url=index.site.index_url, torch_index_url=CLOSED))


@pytest.mark.parametrize("part", ["images", "torch", "matrices"])
def test_a_service_that_gives_no_answer_fails_the_check(project, part):
    hosts = {"engine": {"docker": f"unix://{project.folder}/none.sock"}}
    project.hosts(hosts, index_url=f"{CLOSED}/simple", torch_index_url=f"{CLOSED}/whl")
    assert project.call("ci", "catalog", part, status=3).stdout == ""


def test_image_tags_are_looked_up_in_a_registry(project, docker_engine, registry):
    flavors = ["base", "runtime", "devel", "cudnn8-runtime"]
    tags = [*(f"11.8.0-{flavor}-ubuntu22.04" for flavor in flavors), "11.8.1-base-ubuntu22.04"]
    for name in ["debian:12-slim", *(f"nvidia/cuda:{tag}" for tag in tags)]:
        docker_engine.client.api.tag(docker_engine.images["debian12"], *f"{registry}/{name}".rsplit(":", 1))
        docker_engine.client.images.push(f"{registry}/{name}")
        docker_engine.client.images.remove(f"{registry}/{name}")
    project.use(docker_engine)
    project.variables["GITHUB_STEP_SUMMARY"] = str(project.folder / "summary")
    said = project.call("ci", "catalog", "images", "--registry", registry, status=1).stdout
    assert "debian:13-slim" in said and "debian:12-slim" not in said
    assert "11.8.0-cudnn8-devel-ubuntu22.04" in said and not any(tag in said for tag in tags)
    assert "the catalog has the patch 11.8.0, and 11.8.1 is out" in said
    assert (project.folder / "summary").read_text() == said
