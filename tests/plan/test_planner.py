import base64
from dataclasses import replace

import pytest

from runner.axes.space import Space
from runner.index.client import Indexes
from runner.index.listings import Unreachable
from runner.model import Outcome, Placement, Site, Sources
from runner.paths import bundled
from runner.plan.planner import Planner
from runner.spec.matrix import EXAMPLES, load_matrix
from tests.plan.planning import DOCKER, NATIVE, indexes_at, step, with_cards

A100 = with_cards("NVIDIA A100-SXM4-40GB", driver="535.54.03")
WINDOWS = replace(NATIVE, name="win", platform="windows", os="windows")


def test_exact_pins_make_no_request(plan, index):
    text = "packages: ['uvicorn[standard]', six]\naxes: {pip.Uvicorn: 0.30.0, pip.six: none}"
    placed = plan(text, index.site).one()
    assert step(placed, "packages").requirements == ("uvicorn[standard]==0.30.0",)
    assert (placed.recipe.base_image, placed.recipe.python) == ("debian:12-slim", None)
    assert placed.recipe.remove == placed.labels.absent == ("six",)
    assert index.requests == []


@pytest.mark.parametrize(
    ("axes", "version"),
    [
        ("pip.demo: latest", "2.0"),
        ("pip.demo: latest, python: 3.13", "3.0"),
        ("pip.demo: '<2'", "1.0"),
        ("pip.demo: '>=3.1'", "4.0rc1"),
        ("pip.demo: latest, date: 2022-02-28", "1.0"),
        ("pip.demo: latest, date: 2022-03-01", "2.0"),
    ],
)
def test_floating_values_are_pinned_as_an_installer_would(plan, index, axes, version):
    index.add_package("demo", "1.0", uploaded="2021-01-01")
    index.add_package("demo", "1.1", uploaded="2021-06-01", yanked=True)
    index.add_package("demo", "2.0", uploaded="2022-03-01")
    index.add_package("demo", "3.0", uploaded="2023-01-01", python=">=3.12")
    index.add_package("demo", "4.0rc1", uploaded="2024-01-01")
    placed = plan(f"axes: {{{axes}}}", index.site).one()
    assert step(placed, "packages").requirements == (f"demo=={version}",)
    assert (placed.resolved["pip.demo"], placed.recipe.freshness) == (version, None)


def test_a_project_is_looked_up_once(plan, index):
    index.add_package("demo", "1.0")
    placed = plan("axes: {pip.demo: [latest, '<2', '>5'], python: [3.10, 3.11]}", index.site).all()
    assert index.requests == ["/simple/demo/"]
    assert placed[-1].outcome is Outcome.UNSUPPORTED


@pytest.mark.parametrize("axes", ["pip.demo: latest", "pip.demo: '1.0', date: 2099-01-01"])
def test_what_still_floats_is_never_served_stale(plan, axes):
    assert plan(f"axes: {{{axes}}}").one().recipe.freshness == "run-1"


def test_look_ups_use_the_sites_credentials(index):
    index.add_package("demo", "1.0")
    index.authorization = "Basic " + base64.b64encode(b"me:two words").decode()
    sources = Sources(index_url=index.site.index_url)
    with pytest.raises(Unreachable, match="401"):
        Indexes(sources).project("demo")
    logins = {"127.0.0.1": ("me", "two words")}
    assert len(Indexes(replace(sources, logins=logins)).project("demo")) == 1


def test_look_ups_see_a_folder_of_wheels(index, tmp_path):
    (tmp_path / "demo-7.0+x-py3-none-any.whl").touch()
    found = Indexes(Sources(index_url=index.site.index_url, find_links=(str(tmp_path),))).project("Demo")
    assert [str(file.version) for file in found] == ["7.0+x"]


def test_pins_escape_the_date_and_bind_the_extra(plan):
    placed = plan("packages: [click]\naxes: {pip.black: 22.1.0, date: 2022-03-28, extra: rich}").one()
    assert step(placed, "packages").exclude_newer == "2022-03-28T23:59:59Z"
    assert step(placed, "packages").undated == ("black",)
    assert step(placed, "extra").constraints == ("black==22.1.0",)


@pytest.mark.parametrize(("setup", "environments"), [("", 1), ("setup: make\n", 2)])
def test_arguments_split_environments_only_with_a_setup(plan, setup, environments):
    placed = plan(setup + "axes: {arg.REF: [a, b], env.X: [0, 1]}").all()
    assert len({each.recipe.key for each in placed}) == environments


def test_a_changed_file_changes_the_recipe(plan, tmp_path):
    keys = set()
    for content in ("one", "two"):
        (tmp_path / "repro.py").write_text(content)
        keys.add(plan("files: [repro.py]\naxes: {env.X: 1}").one().recipe.key)
    assert len(keys) == 2


@pytest.mark.parametrize(
    ("text", "host", "reason"),
    [
        ("axes: {gpu: A10}", A100, "the GPU A10"),
        ("axes: {cuda: 11.8}", DOCKER, "a GPU"),
        ("axes: {gpu: A100, driver: 550}", A100, "driver 550"),
        ("axes: {gpu: A100, gpus: 2}", A100, "2 A100 GPUs"),
        ("axes: {host: other}", DOCKER, "other"),
        ("axes: {os: windows}", DOCKER, "windows"),
        ("axes: {os: debian11}", NATIVE, "debian11"),
        ("axes: {image: 'python:3.12'}", NATIVE, "needs containers"),
        ("run: {linux: 'true'}\naxes: {env.X: 1}", WINDOWS, "no script for Windows"),
    ],
)
def test_a_host_that_lacks_something_says_what(plan, text, host, reason):
    blocked = plan(text).one(host)
    assert blocked.outcome is Outcome.NO_HOST
    assert reason in blocked.reason


@pytest.mark.parametrize(
    ("axes", "image"),
    [
        ("cuda: 11.8, flavor: cudnn-devel, os: rockylinux8", "nvidia/cuda:11.8.0-cudnn8-devel-rockylinux8"),
        ("cuda: 12.3, flavor: cudnn-runtime", "nvidia/cuda:12.3.2-cudnn9-runtime-ubuntu22.04"),
        ("cuda: 12.1.0, os: ubi", "nvidia/cuda:12.1.0-runtime-ubi9"),
        ("cuda: 11.8, toolkit: 12.4, torch: 2.1.0", "nvidia/cuda:12.4.1-base-ubuntu22.04"),
        ("cuda: 11.8, toolkit: cpu, torch: 2.1.0", "debian:12-slim"),
        ("cuda: 13.7", "nvidia/cuda:13.7.0-runtime-ubuntu22.04"),
        ("os: fedora41", "fedora:41"),
        ("image: 'python:3.12', os: debian11", "python:3.12"),
    ],
)
def test_base_images(plan, axes, image):
    assert plan(f"axes: {{gpu: none, {axes}}}").one().recipe.base_image == image


@pytest.mark.parametrize("host", [DOCKER, NATIVE])
def test_a_missing_image_is_a_better_reason_than_a_missing_host(plan, host):
    blocked = plan("axes: {cuda: 11.6, os: ubuntu22.04}").one(host)
    assert blocked.outcome is Outcome.UNSUPPORTED


def test_an_old_glibc_rules_out_a_new_torch(plan):
    assert "glibc 2.28" in plan("axes: {torch: 2.7.0, os: ubuntu18.04}").one().reason


def test_a_stand_in_image_promises_no_toolkit(plan):
    site = Site(images={"debian12": "local/debian:12"})
    placed = plan("axes: {cuda: 11.8, torch: 2.1.0, os: debian12}", site).one(A100)
    assert placed.recipe.base_image == "local/debian:12"
    assert (placed.labels.toolkit, placed.labels.torch_cuda) == (None, "11.8")


def test_cuda_without_torch_is_still_a_label(plan):
    assert plan("packages: [timm]\naxes: {cuda: 11.8, gpu: none}").one(NATIVE).labels.cuda == "11.8"


def portable_cells(name):
    matrix = load_matrix(bundled("matrices") / f"{name}.yaml")
    indexes = indexes_at(Site())
    planner = Planner(matrix, lambda _: indexes, Site(), "run-1")
    return [cell for cell in Space(matrix).cells() if isinstance(planner.portable(cell), Placement)]


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_plans_without_a_network(name):
    assert len(portable_cells(name)) >= 4


def test_vit_h_14_has_cells_for_each_cuda():
    assert {cell["cuda"] for cell in portable_cells("vit_h_14")} == {"11.6", "11.7", "11.8", "12.1"}


def test_a_local_wheel_needs_the_python_that_the_index_says(index, tmp_path):
    index.add_package("demo", "3.0", python=">=3.12")
    (tmp_path / "demo-3.0-py3-none-any.whl").touch()
    found = Indexes(Sources(index_url=index.site.index_url, find_links=(str(tmp_path),))).project("demo")
    assert [file.suits("3.8", None) for file in found] == [False, False]
