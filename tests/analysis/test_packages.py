"""A package that moved with the tracked axis is a rival explanation."""

import pytest

from runner.model import Cell, Environment
from tests.analysis.building import finding_of, grid_run, prose

REQUIRES = {"app": ("a", "b", "c", "d", "pyyaml", "zlib"), "pytest": ("tomli",)}
MOVING = ("a", "b", "c", "d", "pyyaml", "zlib", "pip", "setuptools", "pytest", "tomli")


def finding(error, moving=MOVING, axis="python", failing="3.9", excerpt=None):
    def facts(cell):
        version = "1.0" if cell[axis] == "3.8" else "2.0"
        packages = {"app": "1.0"} | dict.fromkeys(moving, version)
        return {
            "environment": Environment(cell.key, packages=packages, requires=REQUIRES),
            "excerpt": excerpt,
        }

    return finding_of(grid_run({axis: "3.8 3.9"}, lambda value: value == failing and error, 3, facts))


@pytest.mark.parametrize(
    ("package", "clues"),
    [
        ("zlib", {"error": "ValueError: zlib.dtype size changed"}),
        ("pyyaml", {"error": "TypeError", "excerpt": 'File "/v/site-packages/yaml/load.py", line 1'}),
        ("app", {"error": "TypeError", "moving": (*MOVING, "app")}),
    ],
)
def test_a_package_that_is_pointed_at_or_asked_for_is_in_the_headline(package, clues):
    found = finding(**clues)
    assert (found.status, found.confounded_with) == ("tracks", (f"pip.{package}", "pip.a", "pip.b"))
    assert f"python ≥ 3.9, but the cause may be {package}," in found.headline
    assert found.next == (Cell({"python": "3.9", f"pip.{package}": "1.0"}),)


def test_other_packages_are_counted_in_a_note():
    found = finding("TypeError")
    assert found.headline == "Fails when python ≥ 3.9."
    assert "a 2.0 failed, 1.0 passed. The same holds for b, c and 3 more." in prose(found)


def test_the_pin_is_one_that_can_be_installed():
    assert finding("zlib broke", failing="3.8").next == (Cell({"python": "3.9", "pip.zlib": "1.0"}),)


def test_tools_and_what_an_axis_is_meant_to_move_are_no_rivals():
    assert finding("try pip install", moving=("pip", "setuptools", "pytest", "tomli")).confounded_with == ()
    assert finding("zlib broke", axis="extra").confounded_with == ()
    assert finding("TypeError", moving=("nvidia-cublas",), axis="cuda").confounded_with == ()


@pytest.mark.parametrize(("axis", "is_rival"), [("python", True), ("image", False)])
def test_the_newest_torch_is_a_rival_like_any_package(axis, is_rival):
    def facts(cell):
        return {"resolved": {"torch": "2.4.1+cpu" if cell[axis] == "3.8" else "2.8.0+cpu"}}

    found = finding_of(grid_run({axis: "3.8 3.9", "torch": "latest"}, lambda at, _: at == "3.9", 3, facts))
    assert ("the cause may be torch" in found.headline) is is_rival
    assert found.next == (Cell({axis: "3.9", "torch": "2.4.1"}),) * is_rival
