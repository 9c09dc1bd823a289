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
from runner.index.client import Indexes
from runner.index.listings import Target, Unreachable
from runner.index.resolve import resolve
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
    target = Target(host.info.platform, host.info.arch)

    @cache
    def indexes_with(urls: tuple[str, ...]) -> Indexes:
        return Indexes(replace(host.sources, extra_index_urls=urls + host.sources.extra_index_urls))

    def look_up(install: tuple[str, InstallStep]) -> dict[str, int | None]:
        python, step = install
        pins = resolve(step.requirements, uv_options(step, host.sources), python, target, host.sources)
        indexes = indexes_with(tuple(filter(None, (step.index_url, *step.extra_index_urls))))
        return dict(_wheel(pin, python, target, indexes) for pin in pins or ())

    known = [install for install in installs if install]
    with ThreadPoolExecutor(_PARALLEL) as pool:
        found = list(pool.map(look_up, known if len(known) <= _MOST_RESOLVED else ()))
    sizes = {name: size for wheels in found for name, size in wheels.items()}
    total = sum(filter(None, sizes.values()))
    if not total:
        return _UNKNOWN
    is_whole = not only_torch and len(found) == len(installs) and all(found) and None not in sizes.values()
    return (
        f"packages take an estimated {byte_count(total)} to download ({counted(len(sizes), 'wheel')}) "
        f"and {byte_count(total * _UNPACKED)} on disk, less what it has downloaded before. "
        f"That leaves out base images{'' if is_whole else ' and packages that were not looked up'}."
    )


def _wheel(pin: str, python: str, target: Target, indexes: Indexes) -> tuple[str, int | None]:
    """The pin's file name and the bytes to download, which are None where the index does not tell."""
    name, _, version = pin.partition("==")
    with suppress(Unreachable):
        for file in indexes.project(name) if version else ():
            if str(file.version) == version and file.tags and file.suits(python, target):
                size = 0 if file.url.startswith("file:") else indexes.size_of(file.url)
                return file.url.rpartition("/")[2], size
    return pin, None
