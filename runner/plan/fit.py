"""Whether a host has what a cell asks for. Reasons name no host, so that equal ones read as one."""

from __future__ import annotations

from runner.catalog.gpus import matches
from runner.catalog.numbers import is_within
from runner.catalog.systems import family, satisfies
from runner.errors import NoHost
from runner.model import Gpu, HostInfo, Matrix, Platform
from runner.plan.wishes import Wish

_PLATFORM_NAMES = {"linux": "Linux", "windows": "Windows", "macos": "macOS"}


def platform_of(wish: Wish) -> Platform:
    return family(wish.os or "linux") or "linux"


def suitable_cards(matrix: Matrix, wish: Wish, info: HostInfo) -> tuple[Gpu, ...]:
    """The host's cards that the cell asks for. Raises `NoHost` if the cell does not belong there."""
    if wish.host not in (None, info.name):
        raise NoHost(f"no host named {wish.host} can take this cell")
    if not has_system(wish, info):
        needs = "run it in Docker" if platform_of(wish) == "linux" else "add it as a native host"
        raise NoHost(f"no host has {wish.os}; {needs}")
    cards = _cards(wish, info)
    if not info.containers:
        _check_without_containers(matrix, wish)
    elif "shm" in matrix.axes and info.kind == "slurm":
        raise NoHost("no host can set the size of /dev/shm; that needs Docker or Kubernetes")
    for key, script in (("run", matrix.run), ("setup", matrix.setup)):
        if script and script.on(info.platform) is None:
            raise NoHost(f"`{key}` has no script for {_PLATFORM_NAMES[info.platform]}")
    return cards


def has_system(wish: Wish, info: HostInfo) -> bool:
    if wish.os is None:
        return True
    if info.containers:
        return platform_of(wish) == info.platform
    return wish.os == info.platform or satisfies(info.os, wish.os)


def _cards(wish: Wish, info: HostInfo) -> tuple[Gpu, ...]:
    cards = tuple(gpu for gpu in info.gpus if wish.gpu is None or matches(wish.gpu, gpu))
    kind = "" if wish.gpu in (None, "any") else f"{wish.gpu} "
    if wish.gpu and not cards:
        raise NoHost(f"no host has {'a GPU' if not kind else f'the GPU {wish.gpu}'}")
    if wish.driver:
        cards = tuple(gpu for gpu in cards if is_within(gpu.driver or "", wish.driver))
        if not cards:
            raise NoHost(f"no host has driver {wish.driver}" + (f" with the GPU {wish.gpu}" if kind else ""))
    if len(cards) < wish.gpu_count and not info.queues:
        raise NoHost(f"no host has {wish.gpu_count} {kind}GPUs")
    return cards if wish.gpu else ()


def _check_without_containers(matrix: Matrix, wish: Wish) -> None:
    if wish.image:
        raise NoHost(f"no host can run the image {wish.image}; that needs containers")
    if len(matrix.axes.get("flavor", ())) > 1:
        raise NoHost("no host can vary `flavor`; that needs containers")
