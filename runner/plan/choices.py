"""The CUDA, OS and Python for cells that name none: the same in as many cells as possible.

Whatever varies without being an axis can be mistaken for the cause. The choices come from the catalog
alone and ignore `--only`, so that a cell which is rerun by itself gets the environment it had before.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

from runner.catalog.cuda import toolkit
from runner.catalog.gpus import capability
from runner.catalog.nightlies import likely_bases, nightly_variants
from runner.catalog.numbers import numbers
from runner.catalog.releases import Release, nearest_release, releases
from runner.catalog.systems import satisfies
from runner.errors import Unsupported
from runner.model import Matrix
from runner.plan.compatibility import card_problem, driver_problem, system_problem
from runner.plan.space import Space
from runner.plan.torch_releases import catalogued
from runner.plan.wishes import TorchWish, Wish, decides_wish, wish_of

# Those with the most wheels on offer come first.
_PYTHONS = ("3.11", "3.10", "3.12", "3.9", "3.13", "3.8", "3.14", "3.15", "3.7", "3.6")
_SYSTEMS = ("ubuntu22.04", "ubuntu24.04", "ubuntu20.04")
_MOST_WISHES = 5_000


class Choices:
    """Each method gives a cell's options, the one to take first."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self._python_orders: dict[str | None, list[str]] = {}

    def cudas(self, wish: Wish) -> list[str]:
        return _ranked(_cuda_options(wish), self._cuda_order)

    def systems(self, wish: Wish, cuda: str) -> list[str]:
        return _ranked(_system_options(wish, cuda), self._system_order)

    def pythons(self, torch: TorchWish, own: str | None) -> list[str]:
        """`own` is the Python that the host or image has already, which wins a tie."""
        if own not in self._python_orders:
            wishes = [wish.torch for wish in self._wishes if wish.torch and not wish.python]
            self._python_orders[own] = _cover(map(_python_options, wishes), [own or "", *_PYTHONS])
        likely = _ranked(_python_options(torch), [*self._python_orders[own], own or "", *_PYTHONS])
        # The index may know better than the catalog, so the others stay on the list.
        return list(dict.fromkeys(filter(None, [*likely, own, *_PYTHONS])))

    @cached_property
    def _wishes(self) -> list[Wish]:
        axes = {
            axis: values
            for axis, values in self._matrix.axes.items()
            if decides_wish(axis) and axis not in ("host", "gpus")
        }
        wishes = []
        for cell in islice(Space(replace(self._matrix, axes=axes, only={})).cells(), _MOST_WISHES):
            with contextlib.suppress(Unsupported):
                wish = wish_of(self._matrix, cell)
                if not wish.torch or wish.cuda in (None, "cpu") or _is_built_for(wish.torch, wish.cuda):
                    wishes.append(wish)
        return wishes

    @cached_property
    def _cuda_order(self) -> list[str]:
        open_ended = [wish for wish in self._wishes if wish.torch and wish.gpu and not wish.cuda]
        defaults = [likely_release(wish.torch).default or "" for wish in open_ended if wish.torch]
        return _cover(map(_cuda_options, open_ended), sorted(defaults, key=numbers))

    @cached_property
    def _system_order(self) -> list[str]:
        cudas = [(wish, wish.toolkit or wish.cuda) for wish in self._wishes if not wish.image]
        options = [_system_options(wish, cuda) for wish, cuda in cudas if cuda and cuda != "cpu"]
        return _cover(options, _SYSTEMS)

    @property
    def usual_system(self) -> str | None:
        """That of most cells with a CUDA image, which the cells without one then share."""
        return next(iter(self._system_order), None)


def likely_release(torch: TorchWish) -> Release:
    """The catalog's entry that says most about this torch."""
    if torch.day:
        return nearest_release(torch.base or likely_bases(torch.day)[0])
    if not torch.nightly and (known := catalogued(torch)):
        return known[0]
    version = torch.specifier.lstrip("=")
    return nearest_release(version) if numbers(version) else list(releases().values())[-1]


def _builds(torch: TorchWish) -> tuple[str, ...]:
    if torch.day:
        return nightly_variants(torch.day)
    return likely_release(torch).cudas


def _is_built_for(torch: TorchWish, cuda: str | None) -> bool:
    known = () if torch.nightly else catalogued(torch)
    builds = [*_builds(torch), *(each for release in known for each in release.cudas)]
    return not (known or torch.day) or any(numbers(each) == numbers(cuda or "")[:2] for each in builds)


def _cuda_options(wish: Wish) -> list[str]:
    """With no build that suits the cell's card, all stay, so that the refusal can say why."""
    if wish.torch is None:
        return []
    release = likely_release(wish.torch)
    builds = sorted(
        _builds(wish.torch), key=lambda cuda: (cuda == release.default, numbers(cuda)), reverse=True
    )
    return [
        cuda
        for cuda in builds
        if not card_problem(cuda, capability(wish.gpu or ""), release.version)
        and not driver_problem(cuda, wish.driver, "linux")
    ] or builds


def _system_options(wish: Wish, cuda: str) -> list[str]:
    torch = likely_release(wish.torch).version if wish.torch else None
    offered = [os for os in toolkit(cuda).systems_for(wish.flavor or "") if satisfies(os, wish.os or "linux")]
    return [os for os in offered if not system_problem(torch, os)] or offered


def _python_options(torch: TorchWish) -> list[str]:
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
