"""Checks the pins of a whole environment against the index."""

import contextlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from runner.axes.kinds import is_plain_package, package_of
from runner.axes.syntax import as_version
from runner.index.client import Indexes, requirements_in
from runner.index.listings import Distribution, Target, Unreachable
from runner.model import Cell, Environment

_PARALLEL = 8


def missing_pins(cell: Mapping[str, str], indexes: Indexes) -> list[str]:
    """The axes whose release the index does not have, such as conda's own packages."""
    axes = list(filter(is_plain_package, cell))
    with ThreadPoolExecutor(_PARALLEL) as pool:
        listed = pool.map(lambda axis: _files(axis, cell[axis], indexes), axes)
    return [axis for axis, files in zip(axes, listed, strict=True) if files == []]


def requirements_listed(cell: Cell, indexes: Indexes) -> Environment:
    """The cell's releases with what their wheels require, less extras, as far as the index tells."""
    packages = {
        name: value for axis, value in cell.items() if (name := package_of(axis)) and as_version(value)
    }

    def required_by(name: str) -> tuple[str, ...]:
        wheel = next(
            (file for file in _files(f"pip.{name}", packages[name], indexes) or () if file.tags), None
        )
        with contextlib.suppress(Unreachable):
            needs = requirements_in(indexes.metadata(wheel.url)) if wheel else ()
            return tuple(str(need) for need in needs if "extra" not in str(need.marker))
        return ()

    with ThreadPoolExecutor(_PARALLEL) as pool:
        requirements = dict(zip(packages, pool.map(required_by, packages), strict=True))
    return Environment("", python=cell.get("python"), packages=packages, requirements=requirements)


def python_needs(good: Cell, bad: Cell, indexes: Indexes) -> Iterator[tuple[str, str]]:
    """Pairs of changes, of which the first needs the second: a release must suit the Python beside it."""
    if good.get("python") == bad.get("python"):
        return
    for axis in good:
        for own, other in ((good, bad), (bad, good)):
            files = _files(axis, own[axis], indexes) or []
            files = [file for file in files if file.tags] or files  # few source builds work on a newer Python
            suits = [any(file.suits(end["python"], Target()) for file in files) for end in (own, other)]
            if own[axis] != other[axis] and suits == [True, False]:
                yield ("python", axis) if own is good else (axis, "python")


def _files(axis: str, value: str, indexes: Indexes) -> list[Distribution] | None:
    """None where the value is no release, or the index does not say."""
    if (name := package_of(axis)) and (version := as_version(value)):
        with contextlib.suppress(Unreachable):
            files = indexes.project(name)
            return [file for file in files if version in (file.version, as_version(file.version.public))]
    return None
