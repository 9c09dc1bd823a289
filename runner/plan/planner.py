"""Fits cells to hosts: what to build, on which GPUs, and what the environment must turn out to hold."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from runner.axes.kinds import Stage, bare_name, is_component, is_run_time, kind_of, package_of, variable_of
from runner.catalog.compatibility import driver_problem
from runner.catalog.cuda import toolkits
from runner.catalog.numbers import minor, numbers
from runner.errors import InputError, NoHost, Unsupported
from runner.files import file_digest
from runner.index.client import Indexes
from runner.model import (
    COMMIT,
    Blocked,
    Cell,
    File,
    HostInfo,
    Labels,
    Matrix,
    Observation,
    Outcome,
    Placement,
    Recipe,
    Site,
)
from runner.plan.commits import checkout_of
from runner.plan.install_bugs import NOTE, under_test
from runner.plan.installs import Installs, date_variables, installs_of
from runner.plan.project import activated, conda_of, conda_values, uses_conda
from runner.plan.request import TORCH_FAMILY, CellRequest, decides_request, request_of
from runner.plan.toolchain import Toolchain, Toolchains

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
        self._toolchains = Toolchains(matrix, indexes_for)
        self._build_axes = [axis for axis in matrix.axes if decides_recipe(matrix, axis)]
        self._request_axes = [axis for axis in matrix.axes if decides_request(axis)]
        self._answers: dict[Hashable, Any] = {}
        self._lock = threading.RLock()
        self._chosen: dict[str, dict[str, None]] = defaultdict(dict)
        self._notes = dict.fromkeys((*matrix.notes, *matrix.unchecked))

    def check(self, cell: Cell) -> Blocked | None:
        """Why no host at all could run the cell."""
        request = self._request(cell)
        return request if isinstance(request, Blocked) else None

    def place(self, cell: Cell, info: HostInfo, site: Site) -> Placement | Blocked:
        key = ("place", info.name, *map(cell.get, self._build_axes))
        return self._once(key, lambda: self._place(cell, info, site))

    def portable(self, cell: Cell) -> Placement | Blocked:
        """The cell on any x86_64 Linux container host, whatever GPUs it has."""
        return self.place(cell, _ANY_CONTAINER_HOST, self._site)

    def notes(self) -> tuple[str, ...]:
        """What was chosen for the cells placed so far, and what could not be checked."""
        with self._lock:
            return (*_describe(self._chosen), *self._notes)

    def _request(self, cell: Cell) -> CellRequest | Blocked:
        return self._once(("wish", *map(cell.get, self._request_axes)), lambda: self._checked_request(cell))

    def _checked_request(self, cell: Cell) -> CellRequest:
        request = request_of(self._matrix, {axis: cell[axis] for axis in self._request_axes if axis in cell})
        self._toolchains.check(request, self._site)
        return request

    def _place(self, cell: Cell, info: HostInfo, site: Site) -> Placement | Blocked:
        request, is_portable = self._request(cell), info is _ANY_CONTAINER_HOST
        if isinstance(request, Blocked):
            return request
        toolchain = self._once(
            ("foundation", info.name, request),
            lambda: self._toolchains.on(request, info, site, portable=is_portable),
        )
        if isinstance(toolchain, Blocked):
            return toolchain
        installs = installs_of(self._matrix, cell, toolchain)
        chosen = _chosen(toolchain)
        if uses_conda(self._matrix) and not toolchain.torch:
            chosen.pop("python", None)  # conda chooses
        unchecked = (*toolchain.base.unchecked, *installs.unchecked)
        notes = (*toolchain.base.notes, *_detour(toolchain), *self._undated(cell, toolchain))
        self._notes |= dict.fromkeys((*unchecked, *notes))
        for axis, value in chosen.items():
            self._chosen[axis][value] = None
        torch = {"torch": toolchain.torch.version} if toolchain.torch and toolchain.torch.version else {}
        recipe = self._with_conda(self._recipe(cell, toolchain, installs), cell, toolchain)
        if self._matrix.bug_in == "install":
            recipe = under_test(recipe, self._matrix, cell)
            self._notes[NOTE] = None
        return Placement(
            recipe=recipe,
            labels=replace(_labels(toolchain, installs), conda=conda_values(cell)),
            gpus=toolchain.gpus,
            gpu_count=request.gpu_count,
            resolved=chosen | torch | installs.resolved,
            unchecked=unchecked,
        )

    def _undated(self, cell: Cell, toolchain: Toolchain) -> list[str]:
        """pip learnt of dates in 26.0, which older Pythons cannot have and an image may lack."""
        if "date" not in cell:
            return []
        scripts = (
            each.on(toolchain.target.platform) for each in (self._matrix.setup, self._matrix.run) if each
        )
        has_old_pip = toolchain.request.inherits or numbers(toolchain.likely_python or "3.9") < (3, 9)
        if has_old_pip and any(_PIP_INSTALL.search(script or "") for script in scripts):
            return ["pip before 26.0, as on Python 3.8, ignores `date`; write `uv pip install` in scripts."]
        return []

    def _recipe(self, cell: Cell, toolchain: Toolchain, installs: Installs) -> Recipe:
        matrix, repo, platform = self._matrix, self._matrix.repo, toolchain.target.platform
        setup = matrix.setup.on(platform) if matrix.setup else None
        arguments = {bare_name(axis): cell[axis] for axis in cell if kind_of(axis).stage is Stage.SETUP}
        has_torch = not installs.promised.keys().isdisjoint((*TORCH_FAMILY, "triton"))
        return Recipe(
            base_image=toolchain.base.image,
            os=toolchain.base.os,
            python=toolchain.python,
            inherit=toolchain.request.inherits,
            keep=("torch",) if toolchain.request.installed_torch else (),
            for_torch=has_torch and toolchain.base.image is not None and not toolchain.request.inherits,
            apt=matrix.apt,
            steps=tuple(installs.steps),
            remove=installs.absent,
            needs_pip=bool(setup or repo or re.search(r"\bpip3?\b", matrix.run.on(platform) or "")),
            files=self._files,
            setup=setup,
            setup_variables={**date_variables(cell), **matrix.env, **arguments} if setup or repo else {},
            checkout=checkout_of(matrix, cell[COMMIT], platform, inherits=toolchain.request.inherits)
            if repo
            else None,
            freshness=self._run_id if installs.floats else None,
        )

    def _with_conda(self, recipe: Recipe, cell: Cell, toolchain: Toolchain) -> Recipe:
        request, torch = toolchain.request, toolchain.torch
        # An image is built without a GPU, for which conda would choose CPU builds.
        driver = next((gpu.driver for gpu in toolchain.gpus), None) if recipe.base_image else None
        usable = [
            each
            for each, known in toolkits().items()
            if known.driver and not driver_problem(each, driver, "linux")
        ]
        cuda = request.cuda or (usable[-1] if request.gpu and recipe.base_image and usable else None)
        conda = conda_of(self._matrix, cell, request.python or (torch.python if torch else None), cuda)
        if conda is None:
            return recipe
        if toolchain.target.platform == "windows":
            raise NoHost("no host can make a conda environment; that needs Linux or macOS")
        if "date" in cell:
            self._notes["`date` holds only for what pip installs, and not for conda's packages."] = None
        setup = recipe.setup and activated(recipe.setup, recipe.setup_variables)
        return replace(recipe, conda=conda, python=None, inherit=False, setup=setup)

    @cached_property
    def _files(self) -> tuple[File, ...]:
        files = []
        for name, path in sorted(self._matrix.files.items()):
            try:
                digest = file_digest(path)
            except OSError as error:
                raise InputError(f"{name} cannot be read: {error.strerror}", self._matrix.path) from error
            executable = os.name != "nt" and bool(path.stat().st_mode & 0o100)
            files.append(File(name, path, digest, executable))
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


def decides_recipe(matrix: Matrix, axis: str) -> bool:
    """Whether cells that differ on the axis may need different environments."""
    return not is_run_time(axis) or (matrix.bug_in == "install" and variable_of(axis) is not None)


def _chosen(toolchain: Toolchain) -> dict[str, str]:
    request, torch = toolchain.request, toolchain.torch
    chosen = {
        "python": None if request.python or request.inherits else minor(toolchain.likely_python or ""),
        "os": None if request.os == toolchain.base.os else toolchain.base.os,
        "cuda": torch.cuda if torch and not request.cuda else None,
    }
    return {axis: value for axis, value in chosen.items() if value}


def _detour(toolchain: Toolchain) -> list[str]:
    if not (toolchain.torch and toolchain.torch.detour):
        return []
    return [
        f"{toolchain.torch.detour}, so torch comes from the ordinary index where that has the same build "
        "or the cell names no CUDA."
    ]


def _labels(toolchain: Toolchain, installs: Installs) -> Labels:
    request, torch = toolchain.request, toolchain.torch
    cuda = minor(request.cuda or "") or request.cuda
    toolkit = request.toolkit or toolchain.base.toolkit
    has_torch = torch is not None or request.installed_torch
    return Labels(
        packages=installs.promised,
        absent=installs.absent,
        components=installs.components,
        python=request.python,
        os=request.os,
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


class ResolvedVersions:
    """What `latest` and `nightly` meant in the results so far, so that a resumed run keeps to that."""

    def __init__(self, observations: Iterable[Observation] = ()) -> None:
        seen: defaultdict[tuple[str | None, ...], set[str]] = defaultdict(set)
        for observation in observations:
            for axis, version in observation.resolved.items():
                if _floats(axis, observation.cell.get(axis, "0")):
                    seen[_key(observation.cell, axis)].add(version.partition("+")[0])
        # A value that already meant several versions, as on two systems, is left to the planner.
        self._versions = {key: versions.pop() for key, versions in seen.items() if len(versions) == 1}

    def pinned(self, cell: Cell) -> Cell:
        if not self._versions:
            return cell
        return Cell((axis, self._versions.get(_key(cell, axis), value)) for axis, value in cell.items())


def _floats(axis: str, value: str) -> bool:
    is_open = value in ("latest", "nightly") or value.startswith(tuple("<>=!~")) or value.endswith("*")
    return is_open and (package_of(axis) is not None or is_component(axis))


def _key(cell: Cell, axis: str) -> tuple[str | None, ...]:
    """With the other axes that decide which version is the newest."""
    return (axis, *map(cell.get, (axis, "date", "python", "os", "image", "cuda")))
