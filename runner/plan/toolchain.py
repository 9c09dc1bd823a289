"""Chooses a cell's toolchain on a host: the GPUs, the base image, the Python and the torch build.

The reasons for which a host cannot take a cell name no host, so that equal ones read as one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from runner.catalog import cuda as cuda_catalog
from runner.catalog.compatibility import driver_problem, gpu_problem, system_problem
from runner.catalog.gpus import capabilities, capability, matches
from runner.catalog.numbers import is_within, minor, numbers
from runner.catalog.systems import (
    DEFAULT_OS,
    canonical_os,
    family,
    is_catalogued,
    satisfies,
    system,
    system_python,
)
from runner.catalog.torch import releases
from runner.errors import NoHost, Unsupported
from runner.index.client import Indexes
from runner.index.listings import Target
from runner.model import Gpu, HostInfo, Matrix, Platform, Site
from runner.plan.defaults import Defaults, fitting_pythons, likely_release
from runner.plan.request import CellRequest, TorchRequest
from runner.plan.torch.candidates import find_candidate
from runner.plan.torch.nightlies import find_nightly
from runner.plan.torch.releases import LACKS_A_FILE, UNREACHABLE, find_release
from runner.plan.torch.wheels import Query, TorchBuild

_PLATFORM_NAMES = {"linux": "Linux", "windows": "Windows", "macos": "macOS"}
_OLDEST_USABLE_PYTHON = (3, 8)  # uv supports none before it
_RECENT_RELEASES = 4
_STAND_IN_PYTHON = "3.11"
_FINDERS = {None: find_release, "nightly": find_nightly, "test": find_candidate}


def platform_of(request: CellRequest) -> Platform:
    return family(request.os or "linux") or "linux"


def suitable_gpus(matrix: Matrix, request: CellRequest, info: HostInfo) -> tuple[Gpu, ...]:
    """The host's GPUs that the cell asks for. Raises `NoHost` if the cell does not belong there."""
    if request.host not in (None, info.name):
        raise NoHost(f"no host named {request.host} can take this cell")
    if not has_system(request, info):
        needs = "run it in Docker" if platform_of(request) == "linux" else "add it as a native host"
        raise NoHost(f"no host has {request.os}; {needs}")
    gpus = _matching_gpus(request, info)
    if not info.containers:
        _check_without_containers(matrix, request)
    elif "shm" in matrix.axes and info.kind == "slurm":
        raise NoHost("no host can set the size of /dev/shm; that needs Docker or Kubernetes")
    for key, script in (("run", matrix.run), ("setup", matrix.setup)):
        if script and script.on(info.platform) is None:
            raise NoHost(f"`{key}` has no script for {_PLATFORM_NAMES[info.platform]}")
    return gpus


def has_system(request: CellRequest, info: HostInfo) -> bool:
    if request.os is None:
        return True
    if info.containers:
        return platform_of(request) == info.platform
    return request.os == info.platform or satisfies(info.os, request.os)


def _matching_gpus(request: CellRequest, info: HostInfo) -> tuple[Gpu, ...]:
    gpus = tuple(gpu for gpu in info.gpus if request.gpu is None or matches(request.gpu, gpu))
    kind = "" if request.gpu in (None, "any") else f"{request.gpu} "
    if request.gpu and not gpus:
        raise NoHost(f"no host has {'a GPU' if not kind else f'the GPU {request.gpu}'}")
    if request.driver:
        gpus = tuple(gpu for gpu in gpus if is_within(gpu.driver or "", request.driver))
        if not gpus:
            raise NoHost(
                f"no host has driver {request.driver}" + (f" with the GPU {request.gpu}" if kind else "")
            )
    if len(gpus) < request.gpu_count and not info.queues:
        raise NoHost(f"no host has {request.gpu_count} {kind}GPUs")
    return gpus if request.gpu else ()


def _check_without_containers(matrix: Matrix, request: CellRequest) -> None:
    if request.image:
        raise NoHost(f"no host can run the image {request.image}; that needs containers")
    if len(matrix.axes.get("flavor", ())) > 1:
        raise NoHost("no host can vary `flavor`; that needs containers")


@dataclass(frozen=True)
class Base:
    image: str | None = None  # None on a host without containers
    os: str | None = None
    toolkit: str | None = None  # the CUDA that the image is known to hold
    unchecked: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def base_for(request: CellRequest, torch_cuda: str | None, site: Site, defaults: Defaults) -> Base:
    """`torch_cuda` is the build chosen where the cell names none. It counts only with a `flavor`."""
    if request.image:
        return Base(site.images.get(request.image, request.image))
    cuda = request.toolkit or request.cuda or (torch_cuda if request.flavor else None)
    if cuda is None or cuda == "cpu":
        return _plain(request, site, defaults)
    os = next(iter(defaults.systems(request, cuda)), request.os)
    flavor = request.flavor or (
        "base" if request.torch else "runtime"
    )  # torch's wheels bring their own libraries
    if os and (replacement := site.images.get(cuda_catalog.image(cuda, flavor, os))):
        return Base(replacement, os, cuda)
    if os and (replacement := _replacement(os, site)):
        return Base(replacement, os)
    entry = cuda_catalog.toolkit(cuda)
    if not entry.systems and request.torch and not request.toolkit and flavor == "base":
        note = f"No nvidia/cuda image is left for CUDA {entry.version}, so those cells have only torch's own."
        return replace(_plain(request, site, defaults), notes=(note,))
    return _nvidia(cuda, flavor, os)


def _nvidia(cuda: str, flavor: str, os: str | None) -> Base:
    entry = cuda_catalog.toolkit(cuda)
    offered = entry.systems_for(flavor)
    if os is None or not offered:
        raise Unsupported(f"there is no nvidia/cuda image for CUDA {entry.version}")
    if os not in offered and is_catalogued(os) and (entry.known or os.startswith("debian")):
        ubuntus = ", ".join(sorted(each for each in offered if each.startswith("ubuntu")))
        kind = "cuDNN " if os in entry.systems else ""
        raise Unsupported(f"CUDA {entry.version} has no {kind}image for {os} (it has {ubuntus} and others)")
    image = cuda_catalog.image(cuda, flavor, os)
    is_sure = entry.known and os in offered and (len(numbers(cuda)) < 3 or cuda == entry.patch)
    return Base(image, os, cuda, () if is_sure else (f"The catalog does not know whether {image} exists.",))


def _plain(request: CellRequest, site: Site, defaults: Defaults) -> Base:
    asked = request.os or "linux"
    usual = (defaults.usual_system, DEFAULT_OS, "ubuntu22.04", "rockylinux9", "ubi9")
    os = next((each for each in usual if each and satisfies(each, asked)), asked)
    image = _replacement(asked, site) or _replacement(os, site) or system(os).image
    if image is None:
        raise Unsupported(f"no image is known for {os}; name one under `images` in the hosts file")
    is_guess = image == system(os).image and not is_catalogued(os) and image not in site.images
    unchecked = (f"The catalog does not know {os}, so the image {image} is tried.",) if is_guess else ()
    return Base(site.images.get(image, image), os, unchecked=unchecked)


def _replacement(os: str, site: Site) -> str | None:
    # A key with a colon or a slash is an image reference, though `debian:12` would read as an os value too.
    named = (
        image for key, image in site.images.items() if not {":", "/"} & set(key) and canonical_os(key) == os
    )
    return next(named, None)


@dataclass(frozen=True, eq=False)
class Toolchain:
    request: CellRequest
    target: Target
    indexes: Indexes
    base: Base
    gpus: tuple[Gpu, ...]
    torch: TorchBuild | None
    python: str | None  # to install; None keeps the image's or the host's own
    likely_python: str | None  # what the cell will have either way, where that is known


class Toolchains:
    def __init__(self, matrix: Matrix, indexes_for: Callable[[Site], Indexes]) -> None:
        self._matrix, self._indexes_for = matrix, indexes_for
        self._defaults = Defaults(matrix)

    def check(self, request: CellRequest, site: Site) -> None:
        """Raises `Unsupported` for what no host could change."""
        self._torch(request, Target(platform_of(request)), self._indexes_for(site), None, ())

    def on(self, request: CellRequest, info: HostInfo, site: Site, *, portable: bool = False) -> Toolchain:
        """Raises `Unsupported` or `NoHost`."""
        base = Base()
        if platform_of(request) == "linux" and (info.containers or not has_system(request, info)):
            # Also for a host that cannot take the cell: that its image does not exist is the better reason.
            base = base_for(request, None, site, self._defaults)
        asked = replace(request, gpu=None, gpu_count=0, driver=None, host=None) if portable else request
        gpus = suitable_gpus(self._matrix, asked, info)
        lacks_torch = (
            info.containers and request.installed_torch and not self._may_hold_torch(request, base, site)
        )
        if lacks_torch and not portable:
            raise NoHost("no host has torch installed; name an `image` that has it, or use a native host")
        target, indexes = Target(info.platform, info.arch), self._indexes_for(site)
        own = system_python(base.os) if info.containers else info.python
        torch, gpus = self._torch(request, target, indexes, own, gpus, info.queues)
        if info.containers and torch and request.flavor:
            base = base_for(request, _cuda_of(torch, target), site, self._defaults)
        if problem := system_problem(torch.version if torch else None, base.os or info.os):
            raise Unsupported(problem)
        python = _python_to_install(request, torch, own, info.containers)
        if not (request.python or request.inherits or torch):
            python = self._required_python(python, own)
        return Toolchain(request, target, indexes, base, gpus, torch, python, request.python or python or own)

    def _required_python(self, python: str | None, own: str | None) -> str | None:
        """The Python to install, changed if it does not meet `requires_python`."""
        if not (required := self._matrix.requires_python):
            return python
        best = fitting_pythons(required, filter(None, [python or own]))[0]
        return python if best == own else best

    def _may_hold_torch(self, request: CellRequest, base: Base, site: Site) -> bool:
        """The stock base images have none."""
        is_stock = not request.image and base.image not in site.images.values()
        return not is_stock or bool(self._matrix.setup or self._matrix.conda)

    def _torch(
        self,
        request: CellRequest,
        target: Target,
        indexes: Indexes,
        own_python: str | None,
        gpus: tuple[Gpu, ...],
        queues: bool = False,
    ) -> tuple[TorchBuild | None, tuple[Gpu, ...]]:
        """The first build that exists and runs on enough of the GPUs, with those GPUs.

        One that could not be looked up is taken only if no other is left.
        """
        needed = 1 if queues else request.gpu_count
        if request.torch is None:
            return None, _able_gpus(request, request.cuda or request.toolkit, None, target, gpus, needed)
        if target.platform == "macos" and request.cuda not in (None, "cpu"):
            raise Unsupported("torch has no CUDA build for macOS")
        pythons = self._pythons(request, request.torch, own_python)
        refusals, unconfirmed = [], None
        for cuda in self._cudas(request, request.torch, target, indexes):
            query = Query(request.torch, cuda, target, pythons)
            try:
                build = _FINDERS[request.torch.channel](query, indexes)
                version = build.version or likely_release(request.torch).version
                able = _able_gpus(request, _cuda_of(build, target), version, target, gpus, needed)
            except Unsupported as refusal:
                refusals.append(refusal)
                continue
            if build.unchecked:
                unconfirmed = unconfirmed or (build, able)
                continue
            if cuda is None and (unconfirmed or indexes.has_torch_mirror):
                build = replace(build, detour=UNREACHABLE if unconfirmed else LACKS_A_FILE)
            return build, able
        if unconfirmed:
            return unconfirmed
        raise refusals[0]

    def _cudas(
        self, request: CellRequest, torch: TorchRequest, target: Target, indexes: Indexes
    ) -> Sequence[str | None]:
        """The builds to try in turn. None is the one that a plain `pip install torch` gives."""
        if request.cuda:
            return [minor(request.cuda) or request.cuda]
        default = likely_release(torch).default
        if not request.gpu:
            if torch.channel or indexes.has_torch_mirror:
                cpu = [] if request.has_components else ["cpu"]
                return [*cpu, *self._defaults.cudas(request), *([] if torch.channel else [None])] or ["cpu"]
            return [None]
        builds: list[str | None] = [*self._defaults.cudas(request)]
        if request.toolkit and minor(request.toolkit) in builds:
            builds.sort(key=lambda cuda: cuda != minor(request.toolkit or ""))
        if not torch.channel and not indexes.has_torch_mirror and target == Target():
            builds = [None if cuda == default else cuda for cuda in builds]
        elif not torch.channel and target == Target():
            builds.append(None)
        if torch.text in ("nightly", "rc", "latest"):
            # The newest build may not suit the driver, and a mirror may be years behind.
            recent = list(releases().values())[0 if indexes.has_torch_mirror else -_RECENT_RELEASES :]
            older = {cuda for release in recent for cuda in release.cudas} - {*builds, default}
            builds += sorted(older, key=numbers, reverse=True)
        return builds or [default]

    def _pythons(self, request: CellRequest, torch: TorchRequest, own: str | None) -> tuple[str, ...]:
        if request.python or (request.inherits and own):
            return (request.python or minor(own or ""),)
        # Where `os` varies, following each system's own Python would make the two vary together.
        steady = len(self._matrix.axes.get("os", ())) < 2 and numbers(own or "") >= _OLDEST_USABLE_PYTHON
        pythons = self._defaults.pythons(torch, minor(own or "") if steady else None)
        return tuple(fitting_pythons(self._matrix.requires_python, pythons))


def _cuda_of(build: TorchBuild, target: Target) -> str | None:
    release = releases().get(build.version or "")
    return build.cuda or (release.default if release and target == Target() else None)


def _able_gpus(
    request: CellRequest,
    cuda: str | None,
    torch: str | None,
    target: Target,
    gpus: tuple[Gpu, ...],
    needed: int,
) -> tuple[Gpu, ...]:
    """Those that can run the build. Without GPUs at hand, the cell's own `gpu` and `driver` are judged."""
    if request.gpu is None:
        return ()

    def problem(compute: str | None, driver: str | None) -> str | None:
        return gpu_problem(cuda, compute, torch) or driver_problem(cuda, driver, target.platform)

    if gpus:
        problems = [problem(gpu.capability or capability(gpu.name), gpu.driver) for gpu in gpus]
    else:
        problems, needed = (
            [problem(compute, request.driver) for compute in capabilities(request.gpu) or [None]],
            1,
        )
    if problems.count(None) < needed:
        raise Unsupported(next(filter(None, problems)))
    return tuple(gpu for gpu, found in zip(gpus, problems, strict=False) if found is None)


def _python_to_install(
    request: CellRequest, torch: TorchBuild | None, own: str | None, containers: bool
) -> str | None:
    if request.image or (request.inherits and containers):
        return None
    if request.python or request.inherits:
        return request.python
    if torch:
        return None if torch.python == minor(own or "") else torch.python
    return _STAND_IN_PYTHON if own and numbers(own) < _OLDEST_USABLE_PYTHON else None
