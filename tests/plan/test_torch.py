import pytest

from runner.model import Outcome, Placement, Site
from tests.plan.planning import CLOSED, NATIVE, step, with_cards

A100, H100 = with_cards("NVIDIA A100-SXM4-40GB"), with_cards("NVIDIA H100 80GB HBM3")


@pytest.mark.parametrize(
    ("axes", "reason"),
    [
        ("torch: 2.0.0, cuda: 11.6", "torch 2.0.0 has no CUDA 11.6 build"),
        ("torch: 2.0.1, python: 3.12", "no wheel for Python 3.12"),
        ("torch: 2.0.1+cu117, cuda: 11.8", "is no CUDA 11.8 build"),
        ("torch: 2.0.1, cuda: 11.7, gpu: H100", "no code for compute capability 9.0"),
        ("torch: 2.11.0, cuda: 12.8, gpu: V100", "no code for compute capability 7.0"),
        ("torch: 2.7.1, cuda: 12.8, gpu: V100", "no code for compute capability 7.0"),
        ("cuda: 13.0, gpu: V100", "needs compute capability 7.5"),
        ("torch: 2.1.0, cuda: 12.1, driver: 470", "needs driver 525.60.13"),
        ("torch: 2.1.0, cuda: cpu, gpu: A100", "cannot use a GPU"),
        ("torch: 2023-11-30, cuda: 11.6", "has no CUDA 11.6 build"),
        ("torch: 2.16.0, cuda: 11.8", "has no CUDA 11.8 build"),
    ],
)
def test_impossible_cells_need_no_host_and_no_network(plan, axes, reason):
    blocked = plan(f"axes: {{{axes}}}").check()
    assert blocked.outcome is Outcome.UNSUPPORTED
    assert reason in blocked.reason


@pytest.mark.parametrize(
    "axes",
    [
        "torch: 1.13.1, cuda: 11.6, gpu: L4",
        "torch: 2.1.0, cuda: 12.1, driver: 525",
        "torch: 2.0.1, gpu: H100",
        "cuda: 11.7, gpu: H100",
        "torch: 2.9.0, cuda: 12.9",
        "torch: 2.16.0, cuda: 13.4",
        "torch: 3.1.0, cuda: 14.0, gpu: Z900",
    ],
)
def test_what_may_work_is_tried(plan, axes):
    assert plan(f"axes: {{{axes}}}").check() is None


def test_a_release_is_pinned_with_its_build_and_companion(plan):
    placed = plan("packages: [torchvision]\naxes: {torch: '2.0', cuda: cu118}").one(A100)
    assert step(placed, "torch").requirements == ("torch==2.0.1+cu118", "torchvision==0.15.2+cu118")
    assert step(placed, "torch").extra_index_urls[0].endswith("/whl/cu118")
    assert placed.recipe.base_image == "nvidia/cuda:11.8.0-base-ubuntu22.04"
    assert (placed.labels.torch_cuda, placed.resolved["torch"]) == ("11.8", "2.0.1")
    assert "was not looked up" in placed.unchecked[0]


@pytest.mark.parametrize(
    ("text", "torch"),
    [
        ("packages: [torch]\naxes: {cuda: 11.8}", "2.7.1"),
        ("packages: [torchvision]\naxes: {cuda: 11.8, date: 2023-06-01}", "2.0.1"),
        ("axes: {cuda: 11.8, pip.torch: '<2.2'}", "2.1.2"),
        ("axes: {cuda: 11.8, pip.torch: '2.1'}", "2.1.0"),
        ("axes: {cuda: 11.8, pip.torchvision: 0.16.1}", "2.1.1"),
    ],
)
def test_cuda_is_true_without_a_torch_axis(plan, text, torch):
    assert step(plan(text).one(A100), "torch").requirements[0] == f"torch=={torch}+cu118"


@pytest.mark.parametrize(
    ("text", "prepared"),
    [
        ("axes: {torch: 2.1.0}", True),
        ("packages: [torch]\naxes: {python: 3.11}", True),
        ("axes: {pip.numpy: 1.26.4}", False),
        ("axes: {torch: installed, image: 'own:1'}", False),
    ],
)
def test_only_stock_images_with_torch_get_a_compiler(plan, text, prepared):
    assert plan(text).one().recipe.for_torch is prepared


def test_an_old_torch_that_comes_with_a_companion_gets_an_old_numpy(plan):
    torch = step(plan("axes: {pip.torchvision: 0.15.2}").one(), "torch")
    assert torch.requirements == ("torch==2.0.1", "torchvision==0.15.2")
    assert (torch.constraints, torch.index_url) == (("numpy<2",), None)


def test_one_torch_step_serves_all_cells_and_a_pinned_numpy_wins(plan):
    old, new = plan("axes: {torch: 2.1.0, pip.numpy: [1.26.4, 2.0.0]}").all()
    assert step(old, "torch") == step(new, "torch")
    assert step(new, "packages").constraints == ("torch==2.1.0",)


def test_python_and_os_are_held_across_cells_even_under_only(plan):
    text = "axes: {cuda: [11.6, 12.1], torch: [1.13.1, 2.5.1]}"
    whole = plan(text)
    placed = [each for each in whole.all(A100) if isinstance(each, Placement)]
    assert {(each.resolved["python"], each.resolved["os"]) for each in placed} == {("3.10", "ubuntu20.04")}
    assert not any("names no" in note for note in whole.planner.notes())
    assert plan(text, only=["cuda=12.1", "torch=2.5.1"]).one(A100).recipe == placed[-1].recipe


def test_a_python_that_has_to_vary_is_reported(plan):
    planned = plan("axes: {torch: [1.9.1, 2.9.1]}")
    assert [each.resolved["python"] for each in planned.all(NATIVE)] == ["3.9", "3.11"]
    assert "names no Python" in planned.planner.notes()[0]


def test_the_build_is_chosen_to_suit_the_card_and_the_driver(plan):
    assert step(plan("axes: {torch: 2.0.1, gpu: any}").one(H100), "torch").requirements == (
        "torch==2.0.1+cu118",
    )
    old_driver = with_cards("Tesla T4", driver="470.82.01")
    assert plan("axes: {torch: 2.4.1, gpu: any}").one(old_driver).labels.torch_cuda == "11.8"


def test_only_cards_that_can_run_the_build_are_offered(plan):
    placed = plan("axes: {torch: 2.0.1, cuda: 11.7}").one(with_cards("NVIDIA H100 PCIe", "NVIDIA L4"))
    assert [card.name for card in placed.gpus] == ["NVIDIA L4"]


def test_a_mirrors_listing_overrules_the_catalog(plan, index):
    index.add_torch("2.0.0+cu116")
    listed, unlisted = plan("axes: {torch: 2.0.0, cuda: [11.6, 11.7]}", index.site).all(A100)
    assert step(listed, "torch").requirements == ("torch==2.0.0+cu116",)
    assert unlisted.outcome is Outcome.UNSUPPORTED


def test_pytorchs_own_index_is_asked_before_a_build_is_called_missing(plan, index, monkeypatch):
    monkeypatch.setattr("runner.index.client.PYTORCH_INDEX", index.site.torch_index_url)
    index.add_torch("2.0.0+cu116")
    index.add_torch("2.0.0+cu116.with.pypi.cudnn", folder="/whl/cu116")
    index.add_torch("1.8.0", folder="/whl/cu116")  # for CUDA 10.2, and on every page
    found, missing = plan("axes: {torch: [2.0.0, 1.8.0], cuda: 11.6}").all(A100)
    assert (step(found, "torch").requirements, found.unchecked) == (("torch==2.0.0+cu116",), ())
    assert "has no CUDA 11.6 build" in missing.reason


@pytest.mark.parametrize(
    ("axes", "requirement"),
    [
        ("torch: 2.0.1", "torch==2.0.1"),
        ("torch: 2.1", "torch==2.1.2"),
        ("torch: latest, gpu: A100", "torch==9.0.0"),
        ("torch: 2.0.1, cuda: 11.7", "torch==2.0.1"),
        ("torch: 2.0.1, gpu: A100", "torch==2.0.1"),
        ("torch: 2.0.1, gpu: H100", "torch==2.0.1+cu118"),
        ("torch: 2.0.1, cuda: 11.8", "torch==2.0.1+cu118"),
        ("torch: 2.0.1, cuda: cpu", "torch==2.0.1+cpu"),
    ],
)
def test_without_pytorchs_index_the_ordinary_one_serves_only_where_the_label_stays_true(
    plan, index, axes, requirement
):
    for version in ("2.0.1", "2.1.2", "9.0.0"):
        index.add_package("torch", version)
    planned = plan(f"axes: {{{axes}}}", Site(index_url=index.site.index_url, torch_index_url=CLOSED))
    placed = planned.one(with_cards("A100", "H100"))
    is_ordinary = "+" not in requirement
    assert step(placed, "torch").requirements == (requirement,)
    assert bool(step(placed, "torch").extra_index_urls) == bool(placed.unchecked) == (not is_ordinary)
    assert ("comes from the ordinary index" in planned.planner.notes()[0]) == is_ordinary


def test_a_companion_is_never_taken_from_another_build(plan, index):
    index.add_torch("2.0.1+cu118")
    index.add_package("torchvision", "0.15.2")
    text = "packages: [torchvision]\naxes: {torch: 2.0.1, cuda: 11.8}"
    assert "no CUDA 11.8 build of torchvision==0.15.2" in plan(text, index.site).check().reason
    index.add_build("torchvision", "0.15.9+cu118", requires=["torch==2.0.1"])
    assert step(plan(text, index.site).one(A100), "torch").requirements[1] == "torchvision==0.15.9+cu118"


def test_nightly_and_rc_never_mean_a_build_that_was_dropped(plan, index):
    for version in ("2.12.0.dev20260407+cu128", "2.17.0.dev20261223+cu130", "2.17.0.dev20261224+cpu"):
        index.add_torch(version)
    for version in ("2.11.0+cu128", "2.17.0+cu130", "2.17.0+cpu"):
        index.add_torch(version, folder=f"/whl/test/{version.partition('+')[2]}")
    old, old_rc, new, rc = plan("axes: {cuda: [12.8, 13.0], torch: [nightly, rc]}", index.site).all(A100)
    assert "`torch: 2026-04-07`" in old.reason
    assert old_rc.reason == "torch rc is 2.17.0, which has no CUDA 12.8 build"
    assert (new.resolved["torch"], rc.resolved["torch"]) == ("2.17.0.dev20261223", "2.17.0")
    assert (new.recipe.freshness, rc.recipe.freshness) == (None, "run-1")


@pytest.mark.parametrize("abi", ["py3-none", "cp310-abi3"])
def test_an_unlisted_companion_is_found_as_one_wheel_for_all_pythons(plan, index, abi):
    index.add_torch("2.16.0.dev20261010+cpu", listed=False)
    index.add_build("torchvision", "0.30.0.dev20261010+cpu", listed=False, abi=abi)
    placed = plan("packages: [torchvision]\naxes: {torch: 2026-10-10}", index.site).one()
    assert abi in " ".join(step(placed, "torch").requirements)


def test_a_site_that_forbids_everything_proves_nothing(plan, index, monkeypatch):
    monkeypatch.setattr("runner.index.client.PYTORCH_INDEX", index.site.torch_index_url)
    assert "was not looked up" in plan("axes: {torch: 2023-11-30, cuda: 11.8}").one(A100).unchecked[0]


@pytest.mark.parametrize(("hidden", "nearest"), [("20231202", "2023-12-02"), ("20230901", "2024-01-10")])
def test_a_nightly_that_is_gone_names_what_could_stand_in(plan, index, hidden, nearest):
    index.add_torch("2.3.0.dev20240110+cu121")
    index.add_torch(f"2.2.0.dev{hidden}+cu121", listed=False)
    reason = plan("axes: {torch: 2023-11-30, cuda: 12.1}", index.site).check().reason
    assert f"the nearest is {nearest}" in reason
    assert "pytorch-nightly:2.2.0.dev20231130-cuda12.1-cudnn8-runtime" in reason


def test_a_nightlys_base_comes_from_the_index(plan, index):
    index.add_torch("2.4.0.dev20240620+cu121", pythons=["3.9"], listed=False)
    placed = plan("axes: {torch: 2024-06-20, cuda: 12.1}", index.site).one(A100)
    assert (placed.resolved["torch"], placed.recipe.python) == ("2.4.0.dev20240620", "3.9")


def test_nightly_is_the_newest_whose_torchvision_is_out(plan, index):
    for day in ("20261222", "20261223"):
        index.add_torch(f"2.17.0.dev{day}+cpu")
    index.add_build("torchvision", "0.30.0.dev20261223+cpu", requires=["torch==2.17.0.dev20261222"])
    placed = plan("packages: [torchvision]\naxes: {torch: nightly}", index.site).one()
    assert (placed.resolved["torch"], placed.recipe.freshness) == ("2.17.0.dev20261222", None)


def test_without_a_network_nightly_is_marked_and_never_reused(plan):
    placed = plan("axes: {torch: nightly}", Site(torch_index_url=CLOSED)).one()
    assert placed.recipe.freshness == "run-1"
    assert "was not looked up" in placed.unchecked[0]


def test_an_installed_torch_is_only_checked(plan):
    placed = plan("axes: {torch: installed, cuda: 12.1, gpu: none}").one(NATIVE)
    assert (placed.recipe.inherit, placed.recipe.steps, placed.labels.torch_cuda) == (True, (), "12.1")
    assert plan("axes: {torch: installed}").one().outcome is Outcome.NO_HOST


def test_the_newest_torch_falls_back_to_a_build_that_the_driver_runs(plan, index):
    for version in ("2.14.1+cu126", "2.16.0+cu132"):
        index.add_torch(version)
    placed = plan("axes: {torch: latest, gpu: any}", index.site).one(with_cards("A100", driver="535.54.03"))
    assert placed.labels.torch_cuda == "12.6"
