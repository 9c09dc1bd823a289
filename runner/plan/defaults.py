"""The CUDA, OS and Python for cells that name none: the same in as many cells as possible.

Whatever varies without being an axis can be mistaken for the cause. The choices come from the catalog
alone and ignore `--only`, so that a cell which is rerun by itself gets the environment it had before.
"""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

from packaging.specifiers import SpecifierSet

from runner.axes.space import Space
from runner.catalog.compatibility import driver_problem, gpu_problem, system_problem
from runner.catalog.cuda import toolkit
from runner.catalog.gpus import capability
from runner.catalog.numbers import numbers
from runner.catalog.systems import satisfies
from runner.catalog.torch import Release, likely_bases, nearest_release, nightly_variants, releases
from runner.errors import Unsupported
from runner.model import Matrix
from runner.plan.request import CellRequest, TorchRequest, decides_request, request_of
from runner.plan.torch.releases import catalogued

# Those with the most wheels on offer come first.
_PYTHONS = ("3.11", "3.10", "3.12", "3.9", "3.13", "3.8", "3.14", "3.15", "3.7", "3.6")
_SYSTEMS = ("ubuntu22.04", "ubuntu24.04", "ubuntu20.04")
_MOST_REQUESTS = 5_000


class Defaults:
    """Each method gives a cell's options, the one to take first."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self._python_orders: dict[str | None, list[str]] = {}

    def cudas(self, request: CellRequest) -> list[str]:
        return _ranked(_cuda_options(request), self._cuda_order)

    def systems(self, request: CellRequest, cuda: str) -> list[str]:
        return _ranked(_system_options(request, cuda), self._system_order)

    def pythons(self, torch: TorchRequest, own: str | None) -> list[str]:
        """`own` is the Python that the host or image has already, which wins a tie."""
        if own not in self._python_orders:
            requests = [request.torch for request in self._requests if request.torch and not request.python]
            self._python_orders[own] = _cover(map(_python_options, requests), [own or "", *_PYTHONS])
        likely = _ranked(_python_options(torch), [*self._python_orders[own], own or "", *_PYTHONS])
        # The index may know better than the catalog, so the others stay on the list.
        return list(dict.fromkeys(filter(None, [*likely, own, *_PYTHONS])))

    @cached_property
    def _requests(self) -> list[CellRequest]:
        axes = {
            axis: values
            for axis, values in self._matrix.axes.items()
            if decides_request(axis) and axis not in ("host", "gpus")
        }
        requests = []
        for cell in islice(Space(replace(self._matrix, axes=axes, only={})).cells(), _MOST_REQUESTS):
            with contextlib.suppress(Unsupported):
                request = request_of(self._matrix, cell)
                if _is_built(request):
                    requests.append(request)
        return requests

    @cached_property
    def _cuda_order(self) -> list[str]:
        open_ended = [
            request for request in self._requests if request.torch and request.gpu and not request.cuda
        ]
        defaults = [likely_release(request.torch).default or "" for request in open_ended if request.torch]
        return _cover(map(_cuda_options, open_ended), sorted(defaults, key=numbers))

    @cached_property
    def _system_order(self) -> list[str]:
        cudas = [
            (request, request.toolkit or request.cuda) for request in self._requests if not request.image
        ]
        options = [_system_options(request, cuda) for request, cuda in cudas if cuda and cuda != "cpu"]
        return _cover(options, _SYSTEMS)

    @property
    def usual_system(self) -> str | None:
        """That of most cells with a CUDA image, which the cells without one then share."""
        return next(iter(self._system_order), None)


def fitting_pythons(specifier: str, pythons: Iterable[str]) -> list[str]:
    """Those that meet the specifier, or else others that do. Raises `Unsupported` if there is none."""
    allowed = SpecifierSet(specifier)
    exact = [each.version for each in allowed if each.operator == "==" and "*" not in each.version]
    for candidates in (pythons, exact, _PYTHONS):
        # Two parts mean the newest patch.
        if fitting := [each for each in candidates if each in exact or _newest(each) in allowed]:
            return fitting
    raise Unsupported(f"no known Python is {specifier}; name one with the python axis")


def _newest(python: str) -> str:
    return ".".join(map(str, (*numbers(python), 99)[:3]))


def likely_release(torch: TorchRequest) -> Release:
    """The catalog's entry that says most about this torch."""
    if torch.day:
        return nearest_release(torch.base or likely_bases(torch.day)[0])
    if not torch.nightly and (known := catalogued(torch)):
        return known[0]
    version = torch.specifier.lstrip("=")
    return nearest_release(version) if numbers(version) else list(releases().values())[-1]


def _builds(torch: TorchRequest) -> tuple[str, ...]:
    if torch.day:
        return nightly_variants(torch.day)
    return likely_release(torch).cudas


def is_hole(matrix: Matrix, cell: Mapping[str, str]) -> bool:
    """Whether the catalog alone knows that the cell's torch has no build for its CUDA."""
    try:
        return not _is_built(request_of(matrix, cell))
    except Unsupported:
        return True


def _is_built(request: CellRequest) -> bool:
    torch, cuda = request.torch, request.cuda
    if torch is None or cuda in (None, "cpu"):
        return True
    known = () if torch.channel else catalogued(torch)
    builds = [*_builds(torch), *(each for release in known for each in release.cudas)]
    return not (known or torch.day) or any(numbers(each) == numbers(cuda or "")[:2] for each in builds)


def _cuda_options(request: CellRequest) -> list[str]:
    """With no build that suits the cell's GPU, all stay, so that the refusal can say why."""
    if request.torch is None:
        return []
    release = likely_release(request.torch)
    builds = sorted(
        _builds(request.torch), key=lambda cuda: (cuda == release.default, numbers(cuda)), reverse=True
    )
    return [
        cuda
        for cuda in builds
        if not gpu_problem(cuda, capability(request.gpu or ""), release.version)
        and not driver_problem(cuda, request.driver, "linux")
    ] or builds


def _system_options(request: CellRequest, cuda: str) -> list[str]:
    torch = likely_release(request.torch).version if request.torch else None
    offered = [
        os for os in toolkit(cuda).systems_for(request.flavor or "") if satisfies(os, request.os or "linux")
    ]
    return [os for os in offered if not system_problem(torch, os)] or offered


def _python_options(torch: TorchRequest) -> list[str]:
    release = likely_release(torch)
    if not torch.nightly:
        return list(release.pythons)
    # A nightly lies between two releases, and surely has only the Pythons that both have.
    earlier = [
        each for each in releases().values() if numbers(each.version)[:2] < numbers(release.version)[:2]
    ]
    return [python for python in release.pythons if not earlier or python in earlier[-1].pythons]


def _cover(options: Iterable[Sequence[str]], preferred: Sequence[str]) -> list[str]:
    """Few values such that every set of options holds one, the most widely usable first (greedy)."""
    left = [each for each in dict.fromkeys(map(tuple, options)) if each]
    order = []
    while left:
        values = _ranked(list(dict.fromkeys(value for each in left for value in each)), preferred)
        order.append(max(values, key=lambda value: sum(value in each for each in left)))
        left = [each for each in left if order[-1] not in each]
    return order


def _ranked(values: Sequence[str], order: Sequence[str]) -> list[str]:
    return sorted(values, key=lambda value: order.index(value) if value in order else len(order))
