"""`plan`'s estimate of what the environments take to download and to keep."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache

from runner.build.installer import uv_options
from runner.catalog.systems import system_python
from runner.errors import HostFault
from runner.execute.hosts import ConnectedHost
from runner.index.listings import Target, Unreachable
from runner.index.sizes import wheels_to_download
from runner.model import InstallStep, Placement
from runner.wording import byte_count, counted

_MOST_RESOLVED = 32
_PARALLEL = 8
_UNKNOWN = "the size of the packages to download was not estimated."
_UNPACKED = 1.7  # torch 2.1.0 and its CUDA libraries take 4.6 GB, from wheels of 2.7 GB


def size_notes(placements: Mapping[ConnectedHost, Mapping[str, Placement]]) -> Iterator[str]:
    """A sentence for each host that has packages to install. `placements` are by recipe key."""
    for host, by_key in placements.items():
        wanted = [each for each in by_key.values() if each.recipe.steps]
        # Each takes a resolution, so of many environments only torch, the large part, is looked up.
        only_torch = len(wanted) > _MOST_RESOLVED
        if not only_torch:
            wanted = [each for each in wanted if not _is_built(host, each)]
        installs = {_install_of(host, each, only_torch) for each in wanted}
        if installs:
            yield f"On {host.name}, {_estimate(host, installs, only_torch)}"


def _is_built(host: ConnectedHost, placement: Placement) -> bool:
    with suppress(HostFault):
        return host.backend.has(placement.recipe)
    return False


def _install_of(
    host: ConnectedHost, placement: Placement, only_torch: bool
) -> tuple[str, InstallStep] | None:
    """A Python, and the recipe's steps as one. None where the host alone can tell what that downloads."""
    recipe = placement.recipe
    steps = [step for step in recipe.steps if step.name == "torch" or not only_torch]
    if not steps or recipe.inherit or placement.unchecked or any(step.no_deps for step in steps):
        return None
    indexes = (url for step in steps for url in step.extra_index_urls)
    merged = replace(
        steps[0],
        requirements=tuple(requirement for step in steps for requirement in step.requirements),
        extra_index_urls=tuple(dict.fromkeys(indexes)),
        undated=tuple(dict.fromkeys(name for step in steps for name in step.undated)),
    )
    python = recipe.python or host.info.python or system_python(recipe.os)
    return (python, merged) if python else None


def _estimate(host: ConnectedHost, installs: set[tuple[str, InstallStep] | None], only_torch: bool) -> str:
    if not any(installs):
        return _UNKNOWN
    from runner.index.http import Fetcher  # `requests` is slow to import

    fetcher, target = Fetcher(host.sources), Target(host.info.platform, host.info.arch)

    @cache
    def size_of(url: str) -> int | None:
        with suppress(Unreachable):
            page = fetcher.fetch(url, body=False)
            return page.size if page else None
        return None

    def resolve(install: tuple[str, InstallStep]) -> dict[str, int | None] | None:
        python, step = install
        options = uv_options(step, host.sources)
        wheels = wheels_to_download(step.requirements, options, python, target, host.sources)
        return wheels and {url: size or size_of(url) for url, size in wheels.items()}

    known = [install for install in installs if install]
    with ThreadPoolExecutor(_PARALLEL) as pool:
        found = list(pool.map(resolve, known if len(known) <= _MOST_RESOLVED else ()))
    sizes = {url.rpartition("/")[2]: size for wheels in found for url, size in (wheels or {}).items()}
    total = sum(filter(None, sizes.values()))
    if not total:
        return _UNKNOWN
    is_whole = not only_torch and len(found) == len(installs) and all(found) and all(sizes.values())
    return (
        f"packages take an estimated {byte_count(total)} to download ({counted(len(sizes), 'wheel')}) "
        f"and {byte_count(total * _UNPACKED)} on disk, less what it has downloaded before. "
        f"That leaves out base images{'' if is_whole else ' and packages that were not looked up'}."
    )
