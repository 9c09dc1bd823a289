"""Adds to a bisection's boundaries where to read what changed. It is stored, so reports need no network."""

import contextlib
import hashlib
import json
from collections.abc import Callable
from dataclasses import astuple, replace

from runner.axes.kinds import package_of
from runner.axes.spellings import order_key
from runner.execute.hosts import Router
from runner.index.changes import release_range, torch_range
from runner.index.client import Indexes
from runner.model import Boundary, Cell, Placement, SearchSummary, SourceRange
from runner.paths import cache_folder

_MOST_LOOKED_UP = 4  # GitHub answers 60 requests an hour without a token


def with_sources(search: SearchSummary | None, router: Router, indexes: Indexes) -> SearchSummary | None:
    if not (search and search.boundary):
        return search
    first, *further = (
        replace(one, source=_source_of(one, router, indexes)) if number < _MOST_LOOKED_UP else one
        for number, one in enumerate((search.boundary, *search.boundary.further))
    )
    return replace(search, boundary=replace(first, further=tuple(further)))


def _source_of(boundary: Boundary, router: Router, indexes: Indexes) -> SourceRange | None:
    """None unless the boundary lies between two builds of a package whose source is known."""
    axis, good, bad = boundary.axis, boundary.good, boundary.bad
    if good is None or bad is None:
        return None
    routes = (router.route(Cell({**boundary.held, axis: value})) for value in (good, bad))
    ends = [placed for route in routes for placed in list(route.placements.values())[:1]]
    name = len(ends) == 2 and (package_of(axis) or ends[0].labels.components.get(axis))
    if not name:
        return None
    try:
        if name == "torch":
            wheels = [_torch_wheel(end, indexes) for end in ends]
            is_fixed = order_key(axis, good) > order_key(axis, bad)
            return _kept(wheels, lambda: torch_range(wheels[0], wheels[1], indexes, is_fixed=is_fixed))
        versions = [end.labels.packages[name].removeprefix("==") for end in ends]
        wheels = [indexes.wheel_of(f"{name}=={version}") for version in versions]
        return _kept([*versions, *wheels], lambda: release_range(name, versions[0], versions[1], indexes))
    except Exception:  # an end that is no release, or whatever a server sends: a link is not worth the result
        return None


def _torch_wheel(placement: Placement, indexes: Indexes) -> str | None:
    steps = placement.recipe.steps
    if step := next((step for step in steps if step.name == "torch"), None):
        index = step.index_url or next(iter(step.extra_index_urls), None)
        return indexes.wheel_of(step.requirements[0], index)
    return indexes.wheel_of(f"torch{placement.labels.packages['torch']}")


def _kept(key: object, look_up: Callable[[], SourceRange | None]) -> SourceRange | None:
    """A range that was checked never changes, so it is kept in the cache. File errors only cost time."""
    path = cache_folder() / "sources" / hashlib.sha256(ascii(key).encode()).hexdigest()[:16]
    with contextlib.suppress(OSError, ValueError, TypeError):
        return SourceRange(*json.loads(path.read_bytes()))
    found = look_up()
    if found and found.good:
        with contextlib.suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(astuple(found)), encoding="ascii")
    return found
