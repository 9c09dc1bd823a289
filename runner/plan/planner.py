"""Fitting cells to hosts: what to build, on which cards, and what the result must turn out to hold."""

from __future__ import annotations

import hashlib
import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

from runner.axes import is_run_time
from runner.catalog.numbers import minor, numbers
from runner.errors import InputError, NoHost, Unsupported
from runner.model import Blocked, Cell, File, HostInfo, Labels, Matrix, Outcome, Placement, Recipe, Site
from runner.plan.foundations import Foundation, Foundations
from runner.plan.index import Indexes
from runner.plan.installs import Installs, common_axis_of, date_variables, installs_of
from runner.plan.wishes import Wish, decides_wish, wish_of

Answer = TypeVar("Answer")

# A name that no hosts file can give, so that its answers are cached apart.
_ANY_CONTAINER_HOST = HostInfo("", "docker", containers=True)
_PIP_INSTALL = re.compile(r"(?<!uv )\bpip3? install\b")
_CHOSEN = {"python": "Python", "os": "OS", "cuda": "CUDA"}


class Planner:
    def __init__(
        self, matrix: Matrix, indexes_for: Callable[[Site], Indexes], site: Site, run_id: str
    ) -> None:
        self._matrix, self._site, self._run_id = matrix, site, run_id
        self._foundations = Foundations(matrix, indexes_for)
        self._build_axes = [axis for axis in matrix.axes if not is_run_time(axis)]
        self._wish_axes = [axis for axis in matrix.axes if decides_wish(axis)]
        self._common_axis = common_axis_of(matrix)
        self._answers: dict[Hashable, Any] = {}
        self._lock = threading.RLock()
        self._chosen: dict[str, dict[str, None]] = defaultdict(dict)
        self._unchecked = dict.fromkeys(matrix.unchecked)

    def check(self, cell: Cell) -> Blocked | None:
        """Why no host at all could run the cell."""
        wish = self._wish(cell)
        return wish if isinstance(wish, Blocked) else None

    def place(self, cell: Cell, info: HostInfo, site: Site) -> Placement | Blocked:
        key = ("place", info.name, *map(cell.get, self._build_axes))
        return self._once(key, lambda: self._place(cell, info, site))

    def portable(self, cell: Cell) -> Placement | Blocked:
        """The cell on any x86_64 Linux container host, whatever cards it has."""
        return self.place(cell, _ANY_CONTAINER_HOST, self._site)

    def notes(self) -> tuple[str, ...]:
        """What was chosen for the cells placed so far, and what could not be checked."""
        with self._lock:
            return (*_describe(self._chosen), *self._unchecked)

    def _wish(self, cell: Cell) -> Wish | Blocked:
        return self._once(("wish", *map(cell.get, self._wish_axes)), lambda: self._checked_wish(cell))

    def _checked_wish(self, cell: Cell) -> Wish:
        wish = wish_of(self._matrix, {axis: cell[axis] for axis in self._wish_axes if axis in cell})
        self._foundations.check(wish, self._site)
        return wish

    def _place(self, cell: Cell, info: HostInfo, site: Site) -> Placement | Blocked:
        wish, is_portable = self._wish(cell), info is _ANY_CONTAINER_HOST
        if isinstance(wish, Blocked):
            return wish
        foundation = self._once(
            ("foundation", info.name, wish),
            lambda: self._foundations.on(wish, info, site, portable=is_portable),
        )
        if isinstance(foundation, Blocked):
            return foundation
        installs = installs_of(self._matrix, cell, foundation, self._common_axis)
        chosen = _chosen(foundation)
        unchecked = (*foundation.base.unchecked, *installs.unchecked, *self._undated(cell, foundation))
        self._unchecked |= dict.fromkeys(unchecked)
        for axis, value in chosen.items():
            self._chosen[axis][value] = None
        torch = {"torch": foundation.torch.version} if foundation.torch and foundation.torch.version else {}
        return Placement(
            recipe=self._recipe(cell, foundation, installs),
            labels=_labels(foundation, installs),
            gpus=foundation.cards,
            gpu_count=wish.gpu_count,
            resolved=chosen | torch | installs.resolved,
            unchecked=unchecked,
        )

    def _undated(self, cell: Cell, foundation: Foundation) -> list[str]:
        """pip learnt of dates in 26.0, which older Pythons cannot have and an image may lack."""
        if "date" not in cell:
            return []
        scripts = (
            each.on(foundation.target.platform) for each in (self._matrix.setup, self._matrix.run) if each
        )
        has_old_pip = foundation.wish.inherits or numbers(foundation.likely_python or "3.9") < (3, 9)
        if has_old_pip and any(_PIP_INSTALL.search(script or "") for script in scripts):
            return ["pip before 26.0, as on Python 3.8, ignores `date`; write `uv pip install` in scripts."]
        return []

    def _recipe(self, cell: Cell, foundation: Foundation, installs: Installs) -> Recipe:
        matrix, platform = self._matrix, foundation.target.platform
        setup = matrix.setup.on(platform) if matrix.setup else None
        arguments = {axis.removeprefix("arg."): cell[axis] for axis in cell if axis.startswith("arg.")}
        return Recipe(
            base_image=foundation.base.image,
            os=foundation.base.os,
            python=foundation.python,
            inherit=foundation.wish.inherits,
            keep=("torch",) if foundation.wish.installed_torch else (),
            apt=matrix.apt,
            steps=tuple(installs.steps),
            remove=installs.absent,
            needs_pip=bool(setup or re.search(r"\bpip3?\b", matrix.run.on(platform) or "")),
            files=self._files,
            setup=setup,
            setup_variables={**date_variables(cell), **matrix.env, **arguments} if setup else {},
            freshness=self._run_id if installs.floats else None,
        )

    @cached_property
    def _files(self) -> tuple[File, ...]:
        files = []
        for name, path in sorted(self._matrix.files.items()):
            digest = hashlib.sha256()
            try:
                with path.open("rb") as stream:
                    while chunk := stream.read(2**20):
                        digest.update(chunk)
            except OSError as error:
                raise InputError(f"{name} cannot be read: {error.strerror}", self._matrix.path) from error
            executable = os.name != "nt" and bool(path.stat().st_mode & 0o100)
            files.append(File(name, path, digest.hexdigest(), executable))
        return tuple(files)

    def _once(self, key: Hashable, work: Callable[[], Answer]) -> Answer | Blocked:
        with self._lock:
            if key not in self._answers:
                try:
                    self._answers[key] = work()
                except Unsupported as error:
                    self._answers[key] = Blocked(Outcome.UNSUPPORTED, str(error))
                except NoHost as error:
                    self._answers[key] = Blocked(Outcome.NO_HOST, str(error))
            answer: Answer | Blocked = self._answers[key]
            return answer


def _chosen(foundation: Foundation) -> dict[str, str]:
    wish, torch = foundation.wish, foundation.torch
    chosen = {
        "python": None if wish.python or wish.inherits else minor(foundation.likely_python or ""),
        "os": None if wish.os == foundation.base.os else foundation.base.os,
        "cuda": torch.cuda if torch and not wish.cuda else None,
    }
    return {axis: value for axis, value in chosen.items() if value}


def _labels(foundation: Foundation, installs: Installs) -> Labels:
    wish, torch = foundation.wish, foundation.torch
    cuda = minor(wish.cuda or "") or wish.cuda
    toolkit = wish.toolkit or foundation.base.toolkit
    has_torch = torch is not None or wish.installed_torch
    return Labels(
        packages=installs.promised,
        absent=installs.absent,
        python=wish.python,
        os=wish.os,
        torch_cuda=(torch.cuda if torch else cuda) if has_torch else None,
        toolkit=minor(toolkit or "") or None,
        cuda=None if has_torch or cuda == "cpu" else cuda,
    )


def _describe(chosen: dict[str, dict[str, None]]) -> list[str]:
    """Only what varies is worth a note: a steady choice is in every cell's `resolved`."""
    return [
        f"The matrix names no {_CHOSEN[axis]}, and it is not the same in every cell: "
        f"{', '.join(sorted(values, key=lambda value: (len(value), value)))}. Set `{axis}` to hold it."
        for axis, values in chosen.items()
        if len(values) > 1
    ]
