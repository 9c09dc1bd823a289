"""Axes that swap a library under torch, with small wheels that hold real shared libraries."""

import subprocess

import pytest

from tests.e2e.project import outcomes
from tests.plan.torch_index import serving_index

pytestmark = pytest.mark.slow

LOAD = """python -c "
import ctypes, glob, os, sys
own = glob.glob(sys.prefix + '/lib/*/site-packages/nvidia/cudnn/lib/libcudnn.so.9')
print('loaded', ctypes.CDLL(os.environ.get('COPY') or own[0]).version())"
"""


def library(path, number):
    source = f"int version(void) {{ return {number}; }}"
    subprocess.run(["gcc", "-shared", "-xc", "-", "-o", path], input=source, text=True, check=True)
    return path.read_bytes()


@pytest.fixture
def mirror(project, tmp_path):
    with serving_index() as index:
        for version in ("9.1.0.70", "9.3.0.75", "9.5.0.50", "9.5.1.17"):
            content = library(tmp_path / "libcudnn.so.9", version.replace(".", ""))
            index.add_package("nvidia-cudnn-cu12", version, files={"nvidia/cudnn/lib/libcudnn.so.9": content})
        for name, version in (("triton", "3.1.0"), ("triton", "3.2.0"), ("setuptools", "70.0")):
            index.add_package(name, version)
        index.add_torch("2.5.1+cu124", requires=["nvidia-cudnn-cu12==9.1.0.70", "triton==3.1.0"])
        index.add_package("timm", "1.0", requires=["torch"])
        site = index.site
        project.hosts(
            {"here": {"native": "local"}}, index_url=site.index_url, torch_index_url=site.torch_index_url
        )
        yield index


def axes(**more):
    return {"torch": ["2.5.1"], "cuda": ["12.4"], "gpu": ["none"], **more}


@pytest.mark.usefixtures("mirror")
def test_each_version_is_installed_beside_a_package_that_needs_torch(project):
    project.matrix(LOAD, axes(cudnn=["default", "9.5", "9.9"], triton=["3.2"]), packages=["timm"])
    cells = project.run()["cells"]
    assert [cell["outcome"] for cell in cells] == ["pass", "pass", "unsupported"]
    assert [(cell["resolved"]["cudnn"], cell["resolved"]["triton"]) for cell in cells[:2]] == [
        ("9.1.0.70", "3.2.0"),
        ("9.5.1.17", "3.2.0"),
    ]
    assert "loaded 95117" in project.logs()
    assert "it has 9.1.0.70 to 9.5.1.17" in cells[2]["reason"]


@pytest.mark.usefixtures("mirror")
def test_a_run_that_loads_another_copy_is_no_evidence(project, tmp_path):
    copy = str(tmp_path / "libcudnn.so.9")
    project.matrix(LOAD, axes(cudnn=["9.3"], **{"env.COPY": ["unset", copy]}))
    document = project.run("--no-confirm")
    assert list(outcomes(document).values()) == ["pass", "error"]
    assert "the label says cudnn 9.3.0.75, but the run loaded" in document["cells"][1]["reason"]


@pytest.mark.usefixtures("mirror")
def test_bisect_lists_the_releases_between(project):
    project.matrix(f"{LOAD.strip()} | grep -v 'loaded 95'", axes(cudnn=["9.1..9.5"]))
    report = project.call("bisect", "bug.yaml", "--steady").stdout
    assert report.startswith("**Broke between cudnn 9.3.0.75 (passes) and 9.5.0.50 (fails).**")
