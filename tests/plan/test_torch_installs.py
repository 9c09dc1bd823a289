"""Recipes for torch, installed for real from an index in the layout of PyTorch's."""

from contextlib import closing
from threading import Event

import pytest

from runner.backends.native import NativeBackend
from runner.build.dockerfile import render_dockerfile
from runner.errors import BuildFailed
from runner.execute.checks import false_label
from runner.model import Host, Sources
from tests.plan.torch_index import wheel


@pytest.fixture
def install(plan, index, cache):
    site = index.site
    sources = Sources(index_url=site.index_url, torch_index_url=site.torch_index_url)
    with closing(NativeBackend(Host("local", "native", "local", site), sources)) as backend:
        info = backend.discover()

        def build(text):
            placement = plan(text, site).one(info)
            environment = backend.build(placement.recipe, lambda chunk: print(chunk.decode()), Event())
            assert false_label(placement.labels, environment) is None
            return environment

        yield build


@pytest.fixture
def releases(index):
    for variant in ("cu117", "cu118"):
        index.add_torch(f"2.0.1+{variant}")
        index.add_build("torchvision", f"0.15.2+{variant}", requires=["torch==2.0.1"])
    index.add_package("torch", "2.5.0")
    index.add_package("numpy", "1.26.4", uploaded="2024-02-05")
    index.add_package("numpy", "2.1.0", uploaded="2024-08-18")
    index.add_package("timm", "1.0", requires=["torch", "torchvision", "numpy"])


@pytest.mark.parametrize("cuda", ["11.7", "11.8"])
def test_later_packages_keep_the_build_on_the_label_and_an_old_numpy(install, releases, cuda):
    built = install(f"packages: [torchvision, timm]\naxes: {{gpu: none, cuda: {cuda}, torch: 2.0.1}}")
    assert built.torch_cuda == cuda
    assert built.packages["torchvision"] == "0.15.2+cu" + cuda.replace(".", "")
    assert built.packages["numpy"] == "1.26.4"


def test_a_dependency_that_pytorchs_index_lacks_comes_from_the_sites_own(install, index):
    index.add_torch("1.7.0+cu101")
    index.add_package("future", "1.0.0")
    built = install("axes: {gpu: none, cuda: 10.1, torch: 1.7.0, python: 3.11}")
    assert (built.packages["torch"], built.packages["future"]) == ("1.7.0+cu101", "1.0.0")


def test_the_ordinary_index_stands_in_for_the_build_that_it_has(install, index):
    version = {"torch/version.py": "__version__ = '2.0.1+cu117'\ncuda = '11.7'\n"}
    index.add_package("torch", "2.0.1", files=version)
    index.add_package("torchvision", "0.15.2", requires=["torch==2.0.1"])
    index.add_torch("2.0.1+cu117")  # but not its torchvision
    built = install("packages: [torchvision]\naxes: {gpu: none, cuda: 11.7, torch: 2.0.1}")
    assert (built.packages["torch"], built.torch_cuda) == ("2.0.1", "11.7")


def test_rc_is_the_test_channels_newest_with_the_companion_that_goes_with_it(install, index):
    for version in ("2.16.0", "2.17.0"):
        index.add_torch(f"{version}+cpu", folder="/whl/test/cpu")
    for version, torch in (("0.30.0", "==2.17.0"), ("0.31.0", ">=2.18")):
        needs = [f"torch{torch}"]
        index.add_build(
            "torchvision", f"{version}+cpu", requires=needs, folder="/whl/test/cpu", abi="py3-none"
        )
    built = install("packages: [torchvision]\naxes: {torch: rc}")
    assert (built.packages["torch"], built.packages["torchvision"]) == ("2.17.0+cpu", "0.30.0+cpu")


def test_torch_gets_a_setuptools_that_it_can_import_unless_the_cell_names_one(install, index, releases):
    for version in ("69.5.1", "80.0.0"):
        index.add_package("setuptools", version)
    assert install("axes: {torch: 2.0.1}").packages["setuptools"].startswith("69.")
    assert install("axes: {torch: 2.0.1, pip.setuptools: 80.0.0}").packages["setuptools"] == "80.0.0"


def test_an_extra_cannot_replace_torch(install, index, releases):
    index.add_package("torch-tensorrt", "2.5.0", requires=["torch>=2.5"])
    with pytest.raises(BuildFailed) as failure:
        install("axes: {gpu: none, cuda: 11.8, torch: 2.0.1, extra: torch-tensorrt}")
    assert failure.value.step == "extra"


def test_tensorrt_is_told_to_declare_its_libraries_and_not_to_call_pip(install, plan, index):
    filename, content, _ = wheel("tensorrt", "8.6.1.post1", requires=["tensorrt-libs"])
    backend = f"""import os, pathlib
def build_wheel(folder, *_, **__):
    os.environ["NVIDIA_TENSORRT_DISABLE_INTERNAL_PIP"]
    pathlib.Path(folder, {filename!r}).write_bytes({content!r})
    return {filename!r}
"""
    settings = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    index.add_source("tensorrt", "8.6.1.post1", {"backend.py": backend, "pyproject.toml": settings})
    index.add_package("tensorrt-libs", "8.6.1")
    text = "axes: {extra: tensorrt==8.6.1.post1}"
    assert install(text).packages["tensorrt-libs"] == "8.6.1"
    assert "DISABLE_INTERNAL_PIP=1 with-site uv" in render_dockerfile(plan(text).one().recipe, Sources())


def test_a_date_holds_back_torchs_own_dependencies(install, index):
    index.add_torch("2.4.0+cu121", requires=["sympy"])
    index.add_package("sympy", "1.12", uploaded="2023-05-10")
    index.add_package("sympy", "1.14", uploaded="2025-04-27")
    index.add_package("einops", "0.8", requires=["torch"], uploaded="2024-04-28")
    built = install("packages: [einops]\naxes: {gpu: none, cuda: 12.1, torch: 2.4.0, date: 2024-08-01}")
    assert (built.packages["torch"], built.packages["sympy"]) == ("2.4.0+cu121", "1.12")


@pytest.mark.parametrize(("listed", "metadata"), [(True, True), (False, True), (False, False)])
def test_a_nightly_gets_the_torchvision_that_pins_it(install, index, listed, metadata):
    index.add_torch("2.17.0.dev20261220+cu118")
    for day, pinned in (("20231130", "20231129"), ("20231201", "20231130")):
        index.add_torch(f"2.2.0.dev{day}+cu118", listed=listed, metadata=metadata)
        requires = [f"torch==2.2.0.dev{pinned}"]
        version = f"0.17.0.dev{day}+cu118"
        index.add_build("torchvision", version, requires=requires, listed=listed, metadata=metadata)
    index.add_package("timm", "1.0", requires=["torch", "torchvision"])
    index.add_package("torch", "2.5.0")
    built = install("packages: [torchvision, timm]\naxes: {gpu: none, cuda: 11.8, torch: 2023-11-30}")
    assert built.packages["torch"] == "2.2.0.dev20231130+cu118"
    assert built.packages["torchvision"] == "0.17.0.dev20231201+cu118"


def test_an_unlisted_nightly_finds_its_unlisted_triton(install, index):
    index.add_torch("2.2.0.dev20231130+cu121", requires=["pytorch-triton==2.1.0+bcad9dab"], listed=False)
    index.add_build("pytorch-triton", "2.1.0+bcad9dab", folder="/whl/nightly", listed=False)
    built = install("axes: {gpu: none, cuda: 12.1, torch: 20231130}")
    assert built.packages["pytorch-triton"] == "2.1.0+bcad9dab"
