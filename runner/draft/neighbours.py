"""The versions on either side of a reported one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from runner.catalog.compatibility import card_problem
from runner.catalog.gpus import capability
from runner.catalog.numbers import numbers
from runner.catalog.releases import nearest_release, releases
from runner.index.client import Indexes
from runner.index.listings import Unreachable
from runner.index.sources import site_sources
from runner.model import Site

_OLDEST_PYTHON = (3, 8)  # uv has no older one to download


def torch_around(torch: str) -> list[str]:
    """A nightly lies between the last release and the one that it leads to."""
    if ".dev" not in torch:
        return _around(torch, releases())
    earlier = [version for version in releases() if numbers(version) < numbers(torch)]
    later = [version for version in releases() if version not in earlier]
    return [*earlier[-1:], torch, *later[:1]]


def cuda_around(cuda: str, torch: str | None, gpu: str) -> list[str]:
    """With one that suits the reporter's card, if none of the neighbours does."""
    if not torch or cuda == "cpu":
        return [cuda]
    release = nearest_release(torch)
    near = _around(cuda, release.cudas)
    able = [
        each for each in (*near, *release.cudas) if not card_problem(each, capability(gpu), release.version)
    ]
    return list(dict.fromkeys([*near, *able[:1]]))


def python_around(python: str, torch: str | None) -> list[str]:
    builds = [nearest_release(torch)] if torch else releases().values()
    known = {version for release in builds for version in release.pythons}
    return _around(python, (version for version in known if numbers(version) >= _OLDEST_PYTHON))


def releases_around(versions: Mapping[str, str], site: Site) -> dict[str, list[str]]:
    """For each package. Where the index cannot tell, the newest release is the one neighbour known."""
    indexes = Indexes(site_sources(site))
    found = {}
    for name, version in versions.items():
        try:
            files = indexes.project(name)
        except Unreachable:
            files = ()
        published = {str(file.version) for file in files if not (file.yanked or file.version.is_prerelease)}
        found[name] = _around(version, published) if published and numbers(version) else [version, "latest"]
    return found


def _around(version: str, candidates: Iterable[str]) -> list[str]:
    """The ends of the series before and after, as a patch seldom matters. Else those of its own series."""
    ordered = sorted(candidates, key=lambda each: (numbers(each), each))
    below = [each for each in ordered if _padded(each) < _padded(version)]
    above = [each for each in ordered if _padded(each) > _padded(version)]
    earlier = [each for each in below if _series(each) != _series(version)] or below[:1]
    next_series = next((_series(each) for each in above if _series(each) != _series(version)), None)
    later = [each for each in above if _series(each) == next_series] or above
    return [*earlier[-1:], version, *later[-1:]]


def _padded(version: str) -> tuple[int, ...]:
    return (*numbers(version), 0, 0, 0)[:4]


def _series(version: str) -> tuple[int, ...]:
    return _padded(version)[:2]
