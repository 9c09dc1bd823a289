from itertools import pairwise

import pytest

from runner.axes.spellings import are_neighbours, canonical, derived, order_key
from runner.catalog.gpus import matches, representative_gpu
from runner.catalog.systems import satisfies
from runner.model import Gpu


@pytest.mark.parametrize(
    ("axis", "spellings"),
    [
        ("cuda", ["cu118", "11.8", "11.8.0", "CUDA 11.8"]),
        ("CUDA version", ["cu130", "13.0"]),
        ("driver", ["v552.44", "552.44"]),
        ("ptxas", ["V12.8.93", "v12.8.93"]),
        ("gpu", ["3080", "RTX3080", "NVIDIA GeForce RTX 3080", "1x 3080"]),
        ("GPU", ["A10G", "A10G (sm 8.6, the CI card)", "nvidia-a10g"]),
        ("gpu", ["sm86", "sm_86", "8.6"]),
        ("os", ["Win10", "Windows 10", "Microsoft Windows 10 Pro"]),
        ("os", ["ubuntu22.04", "Ubuntu Server 22.04.1 LTS", "jammy"]),
        ("torch", ["20231130", "2023-11-30", "2.2.0.dev20231130"]),
        ("pip.numpy", ["2.0", "2.0.0"]),
    ],
)
def test_spellings_of_one_value(axis, spellings):
    assert len({canonical(axis, each) for each in spellings}) == 1


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        ("python", ["3.1", "3.10", "3.10.0"]),
        ("torch", ["2.13.0", "2.13.0+cu126", "2.13.0+cu130"]),
        ("gpu", ["A10", "A10G", "A100 (40GB)", "A100 (80GB)", "3090", "3090 Ti", "A100 or H100", "H100"]),
        ("env.MODE", ["on", "On", "1.0", "1.0.0"]),
    ],
)
def test_values_that_stay_apart(axis, values):
    assert len({canonical(axis, each) for each in values}) == len(values)


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        (
            "torch",
            ["1.13.1", "2.0.1+cu118", "2023-04-17", "2.1.0.dev20230501", "2.1.0", "20231130", "2.10.0"],
        ),
        ("cuda", ["cu92", "10.2", "cu118", "12.1.1"]),
        ("triton", ["3.9", "3.10rc1", "3.10", "3.10.post1"]),
        ("date", ["2022-03-27", "2022-03-28T17:00:00Z", "2022-03-28"]),
    ],
)
def test_order(axis, values):
    keys = [order_key(axis, value) for value in values]
    assert all(earlier < later for earlier, later in pairwise(keys))


@pytest.mark.parametrize(("axis", "value"), [("torch", "nightly"), ("pip.numpy", "<2"), ("gpu", "3080")])
def test_what_is_no_version_has_no_place(axis, value):
    assert order_key(axis, value) == ()


@pytest.mark.parametrize(
    ("axis", "value", "facts"),
    [
        ("gpu", "Tesla V100-SXM2-16GB", {"gpu.sm": "7.0"}),
        ("gpu", "Titan RTX", {"gpu.sm": "7.5"}),
        ("gpu", "Quadro RTX 6000", {"gpu.sm": "7.5"}),
        ("gpu", "RTX 6000 Ada Generation", {"gpu.sm": "8.9"}),
        ("gpu", "RTX 6000 (Ada)", {"gpu.sm": "8.9"}),
        ("gpu", "Volta", {"gpu.sm": "7.0"}),
        ("gpu", "Ampere", {}),
        ("gpu", "Intel Arc Pro A40", {}),
        ("os", "Windows 11 WSL2", {"os.family": "linux"}),
        ("os", "Win11", {"os.family": "windows"}),
        ("torch", "2.0.1+cu118", {"cuda": "11.8"}),
    ],
)
def test_derived(axis, value, facts):
    assert derived(axis, value) == facts


@pytest.mark.parametrize(
    ("asked", "card", "fits"),
    [
        ("A100", "NVIDIA-A100-SXM4-80GB", True),
        ("A100 80GB", "NVIDIA A100 80GB PCIe", True),
        ("A100 80GB", "NVIDIA A100-SXM4-40GB", False),
        ("T4", "nvidia-tesla-t4", True),
        ("sm86", "a10g", True),
        ("Z900", "NVIDIA Z900 NVL", True),
        ("A10", "NVIDIA A10G", False),
        ("L4", "NVIDIA L40S", False),
        ("H200", "NVIDIA GH200 480GB", False),
        ("3090", "NVIDIA GeForce RTX 3090 Ti", False),
    ],
)
def test_cards_match_by_whole_tokens(asked, card, fits):
    assert matches(asked, Gpu("GPU-0", card)) is fits


def test_a_capability_has_a_representative():
    assert representative_gpu("8.0") == "A100"
    assert representative_gpu("8.7") is None  # only a Jetson has it


def test_a_system_satisfies_its_own_names_only():
    asked = ["linux", "ubuntu", "ubuntu22.04", "ubuntu22.10", "debian", "windows"]
    assert [each for each in asked if satisfies("ubuntu22.04", each)] == asked[:3]


@pytest.mark.parametrize(
    ("axis", "first", "second", "same"),
    [
        ("cuDNN", "8902", "8.9.2.26", True),
        ("cudnn version", "91002", "9.10.2", True),
        ("gpu", "RTX4090D", "NVIDIA GeForce RTX 4090 D", True),
        ("gpu", "AMD Radeon RX 7900 XTX", "RX 7900 XTX", True),
        ("gpu", "1x RTX 4090", "4090", True),
        ("gpu", "2x RTX 4090", "4090 x2", True),
        ("gpu", "2x RTX 4090", "4090", False),
    ],
)
def test_spellings_from_threads(axis, first, second, same):
    assert (canonical(axis, first) == canonical(axis, second)) == same


@pytest.mark.parametrize(
    ("axis", "first", "second", "expected"),
    [
        ("torch", "2.1.0", "2.0.1", True),
        ("PyTorch", "1.13.1+cu117", "2.0.0+cu117", True),
        ("torch", "2.0.0", "2.1.0", False),
        ("torch", "2.0", "2.1", False),
        ("pip.other", "2.0.1", "2.1.0", False),
        ("cuda", "11.8", "12.0", True),
        ("CUDA version", "cu130", "12.9", True),
        ("cuda", "11.8", "12.1", False),
        ("cuda", "9.2", "10.1", False),
        ("cuda", "cpu", "12.0", False),
    ],
)
def test_the_catalog_knows_neighbours_that_their_numbers_do_not_show(axis, first, second, expected):
    assert are_neighbours(axis, first, second) is expected
