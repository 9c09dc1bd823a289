"""The CUDA Dockerfiles, built on a stand-in base image from an index in the layout of PyTorch's."""

import io
import re
import subprocess

import pytest

from runner.build.steps import VENV
from tests.e2e.project import outcomes
from tests.plan.torch_index import serving_index
from tests.rigs import program

pytestmark = pytest.mark.slow

INVESTIGATIONS = ["vit_h_14", "fasterrcnn", "yolov3", "custom_kernel", "launch_failure"]
PRINT_TORCH = "python -c 'import torch, torchvision; print(torch.__version__, torchvision.__version__)'"


@pytest.fixture
def mirror():
    with serving_index() as index:
        index.add_package("numpy", "1.26.4")
        yield index


@pytest.fixture
def site(project, docker_engine, mirror):
    """Gives the engine a stand-in for one nvidia/cuda tag, with its banner and its toolkit's files.

    It seems to have a compiler, which would take longer to install than the tests take to run.
    """
    stand_in = f"""FROM {docker_engine.images["debian12"]}
RUN mkdir -p /usr/local/cuda-11.8/lib64 /usr/local/cuda-11.8/compat && ln -s cuda-11.8 /usr/local/cuda \\
 && ln -s true /usr/bin/gcc && ln -s true /usr/bin/g++ \\
 && install -D /dev/null /usr/include/python3.11/Python.h \\
 && touch /usr/local/cuda/lib64/libcudart.so.11.8.89
ENV CUDA_VERSION=11.8.0 NVIDIA_VISIBLE_DEVICES=all
ENTRYPOINT ["sh", "-c", "echo == CUDA ==; exit 1"]
"""
    docker_engine.client.images.build(
        fileobj=io.BytesIO(stand_in.encode()), tag="nvidia/cuda:11.8.0-base-ubuntu22.04", rm=True
    )
    project.use(docker_engine, index_url=mirror.site.index_url, torch_index_url=mirror.site.torch_index_url)
    project.variables["UV_PYTHON_DOWNLOADS"] = "never"


@pytest.mark.usefixtures("site")
def test_nightlies_on_the_cuda_base(project, mirror):
    for day, listed in (("20231130", False), ("20231201", True)):
        torch = f"2.2.0.dev{day}+cu118"
        mirror.add_torch(torch, listed=listed)
        mirror.add_build("torchvision", f"0.17.0.dev{day}+cu118", requires=[f"torch=={torch}"], listed=listed)
    days = ["2023-11-01", "2023-11-30", "2023-12-01"]
    axes = {"torch": days, "gpu": ["none"], "cuda": ["11.8"], "python": ["3.11"]}
    project.matrix(PRINT_TORCH, axes, packages=["torchvision"])
    cells = project.run()["cells"]
    assert [cell["outcome"] for cell in cells] == ["unsupported", "pass", "pass"]
    assert "2023-12-01" in cells[0]["reason"] or "2023-11-30" in cells[0]["reason"]
    assert "2.2.0.dev20231130+cu118 0.17.0.dev20231130+cu118" in project.logs()
    assert all(
        "FROM nvidia/cuda:11.8.0-base-ubuntu22.04" in path.read_text()
        for path in project.out.rglob("Dockerfile")
    )


@pytest.mark.usefixtures("site")
def test_extras_need_no_image_and_cannot_replace_torch(project, docker_engine, mirror):
    mirror.add_torch("2.0.1+cu118")
    mirror.add_package("torch", "2.5.0")
    mirror.add_package("tensorrt", "8.6.1", requires=["nvidia-cudnn-cu12"])
    mirror.add_package("nvidia-cudnn-cu12", "8.9.2")
    mirror.add_package("torch-tensorrt", "2.5.0", requires=["torch>=2.5"])
    extras = ["none", "tensorrt", "torch-tensorrt"]
    axes = {"extra": extras, "torch": ["2.0.1"], "gpu": ["none"], "cuda": ["11.8"], "python": ["3.11"]}
    project.matrix("python -c 'import torch' && test ! -e /usr/local/cuda/compat", axes)
    before = {image.id for image in docker_engine.client.images.list(all=True)}
    assert list(outcomes(project.run("--jobs", "3")).values()) == ["pass", "pass", "unbuildable"]
    made = [image for image in docker_engine.client.images.list(all=True) if image.id not in before]
    find = ["sh", "-c", f"find {VENV}/ -name 'torch-*' -o -name 'tensorrt-*' || true"]
    for image in (image for image in made if image.tags):
        assert docker_engine.client.containers.run(image.id, entrypoint=find, remove=True) == b""
    assert "**Warning:** One environment" in (project.out / "report.md").read_text(encoding="utf-8")


def test_an_extra_cannot_replace_an_images_own_torch(project, docker_engine, mirror):
    mirror.add_package("torch", "2.5.0")
    mirror.add_package("timm", "1.0", requires=["torch"])
    mirror.add_package("torch-tensorrt", "2.5.0", requires=["torch>=2.5"])
    folder = "/usr/local/lib/python3.11/dist-packages/torch-2.0.1.dist-info"
    metadata = "Metadata-Version: 2.1\\nName: torch\\nVersion: 2.0.1\\n"
    install = f"mkdir -p {folder} && printf '{metadata}' > {folder}/METADATA"
    own = f"FROM {docker_engine.images['debian12']}\nRUN {install}"
    docker_engine.client.images.build(fileobj=io.BytesIO(own.encode()), tag="own-torch:1", rm=True)
    project.use(docker_engine, index_url=mirror.site.index_url)
    project.matrix(
        "true", {"extra": ["timm", "torch-tensorrt"], "image": ["own-torch:1"], "torch": ["installed"]}
    )
    cells = project.run()["cells"]
    assert [cell["outcome"] for cell in cells] == ["pass", "unbuildable"]
    assert "torch==2.0.1" in cells[1]["reason"]


def test_somebody_with_another_gpu_is_told_the_flag_for_it(project, cards, mirror):
    cards.add("NVIDIA GeForce RTX 4090", "8.9")
    mirror.add_torch("2.0.0+cu118")
    site = {"index_url": mirror.site.index_url, "torch_index_url": mirror.site.torch_index_url}
    project.hosts({"here": {"native": "local"}}, **site)
    axes = {"gpu": ["A100", "L4"], "cuda": ["11.6", "11.8", "12.1"], "torch": ["2.0.0"]}
    project.matrix("true", axes, repeat=3)
    done = project.call("run", "bug.yaml", status=3)
    assert sum(line.startswith(("no-host", "unsupported", "[")) for line in done.stderr.splitlines()) == 4
    assert "(4 combinations): torch 2.0.0 has no CUDA 11.6 or 12.1 build" in done.stdout
    assert "no host has the GPU A100 or L4" in done.stdout
    flag = re.search(r"your RTX 4090.*`(--set .*?)`", done.stdout)[1]
    assert "1 of 3 cells can run" in project.call("plan", "bug.yaml", *flag.split()).stdout


@pytest.mark.parametrize("name", INVESTIGATIONS)
def test_an_investigation_plans_and_renders_with_no_network(project, name):
    closed = "http://127.0.0.1:9"
    project.hosts(
        {"here": {"native": "local"}}, index_url=f"{closed}/simple", torch_index_url=f"{closed}/whl"
    )
    assert name in project.call("plan", name).stdout
    project.call("render", name, "--out", "contexts")
    dockerfiles = list(project.folder.glob("contexts/*/Dockerfile"))
    assert dockerfiles
    subprocess.run([program("hadolint"), "--failure-threshold", "error", *dockerfiles], check=True)
