"""The package and the version that a `cudnn`, `cublas`, `nccl` or `triton` value stands for."""

import contextlib
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import product

from packaging.utils import canonicalize_name
from packaging.version import Version

from runner.axes.spellings import split_range
from runner.catalog.components import COMPONENTS, TRITONS, nvidia_package
from runner.catalog.numbers import numbers
from runner.catalog.torch import nearest_release
from runner.errors import InputError, Unsupported
from runner.index.client import Indexes
from runner.index.listings import Distribution, Unreachable, available, newest
from runner.model import Matrix
from runner.plan.defaults import likely_release
from runner.plan.request import CellRequest, Package, request_of
from runner.plan.toolchain import Toolchain


def component_package(axis: str, value: str, toolchain: Toolchain) -> Package:
    """The value as a requirement on the package that this cell's torch or CUDA goes with."""
    torch, request = toolchain.torch, toolchain.request
    if axis == "triton":
        return Package(_triton_of(toolchain), _specifier(value), axis=axis)
    if torch and toolchain.target.platform != "linux":
        raise Unsupported(f"only on Linux does torch take {COMPONENTS[axis]} from a package of its own")
    cuda = torch and (torch.cuda or (torch.version and nearest_release(torch.version).default))
    return Package(_nvidia(axis, cuda or _cuda_of(request)), _specifier(value), axis=axis)


def component_version(wanted: Package, value: str, before: datetime | None, toolchain: Toolchain) -> Version:
    """The release of that very name, or else the newest that fits. Raises `Unreachable` or `Unsupported`."""
    torch, indexes, name = toolchain.torch, toolchain.indexes, str(wanted.name)
    python, target = toolchain.likely_python, toolchain.target
    files = [
        *indexes.project(name),
        *(indexes.listed(torch.index_url, name) if torch and torch.index_url else ()),
    ]
    wheels = [file for file in files if file.tags and file.suits(python, target)]
    if not files:
        raise Unreachable("the index does not list it")
    is_dated = any(file.uploaded for file in wheels)  # PyTorch's index has no upload times
    fitting = newest(available(wheels, before if is_dated else None), wanted.specifier, python, target)
    if version := _named(value, wheels) or fitting:
        return version
    versions = sorted({file.version for file in wheels})
    has = f"; it has {versions[0]} to {versions[-1]}" if versions else ""
    raise Unsupported(f"the index has no wheel of {name} {value} for this cell{has}")


def component_releases(matrix: Matrix, axis: str, indexes: Indexes) -> list[str]:
    """The versions that any of the matrix's torches and CUDAs could take. Raises `Unreachable`."""
    return [file.version.public for file in _wheels(matrix, axis, indexes) if not file.version.is_prerelease]


def settled_component(matrix: Matrix, axis: str, value: str, indexes: Indexes) -> str:
    """A short or floating value as the version that it means, which has a place in the order."""
    if value == "default":
        return value
    wheels = _wheels(matrix, axis, indexes)
    version = _named(value, wheels) or newest(available(wheels, None), _specifier(value), None, None)
    return value if version is None or "+" in value else version.public


def _specifier(value: str) -> str:
    if value == "latest" or value[0] in "<>=!~":
        return "" if value == "latest" else value
    return f"=={value}.*" if value.replace(".", "").isdecimal() else f"=={value}"


def _named(value: str, wheels: Iterable[Distribution]) -> Version | None:
    return max(
        (file.version for file in wheels if value in (str(file.version), file.version.public)), default=None
    )


def _cuda_of(request: CellRequest) -> str | None:
    return request.cuda or (likely_release(request.torch).default if request.torch else request.toolkit)


def _nvidia(axis: str, cuda: str | None) -> str:
    if cuda == "cpu":
        raise Unsupported(f"a CPU build has no {COMPONENTS[axis]}")
    if not cuda:
        raise Unsupported(f"the package of {COMPONENTS[axis]} depends on the CUDA version; add a `cuda` axis")
    return nvidia_package(axis, numbers(cuda)[0])


def _triton_of(toolchain: Toolchain) -> str:
    """Nightlies have pinned Triton under several names, so the wheel is asked."""
    torch, request, indexes = toolchain.torch, toolchain.request.torch, toolchain.indexes
    if not (torch and request and request.nightly):
        return "triton"
    with contextlib.suppress(Unreachable):
        wheel = indexes.wheel_of(torch.requirements["torch"], torch.index_url)
        for need in indexes.requirements(wheel) if wheel else ():
            if canonicalize_name(need.name) in TRITONS:
                return canonicalize_name(need.name)
    return "pytorch-triton"


def _wheels(matrix: Matrix, axis: str, indexes: Indexes) -> list[Distribution]:
    requests = _requests(matrix, axis)
    files: list[Distribution] = []
    if axis == "triton":
        nightlies = [each for each in requests if each.torch and each.torch.nightly]
        files += indexes.project(axis) if len(nightlies) < len(requests) else ()
        for cuda, name in product({_cuda_of(each) or "cpu" for each in nightlies}, TRITONS[:2]):
            files += indexes.torch_project(name, cuda, channel="nightly")
    elif cudas := {cuda for cuda in map(_cuda_of, requests) if cuda and cuda != "cpu"}:
        files += (file for name in {_nvidia(axis, cuda) for cuda in cudas} for file in indexes.project(name))
    else:
        raise InputError(f"{axis}: its releases depend on the CUDA version; add a `cuda` axis", matrix.path)
    return [file for file in files if file.tags]


def _requests(matrix: Matrix, axis: str) -> Sequence[CellRequest]:
    choices = [
        [(name, end) for value in matrix.axes[name] for end in split_range(name, value) or (value,)]
        for name in ("torch", "pip.torch", "cuda", "toolkit")
        if name in matrix.axes
    ]
    requests = []
    for values in product(*choices):
        with contextlib.suppress(Unsupported):
            requests.append(request_of(matrix, {**dict(values), axis: "default"}))
    return requests
