"""Adds to a bisection's boundaries where to read what changed. It is stored, so reports need no network."""

from dataclasses import replace

from runner.axes.kinds import package_of
from runner.axes.spellings import order_key
from runner.execute.hosts import Router
from runner.index.changes import release_range, torch_range
from runner.index.client import Indexes
from runner.model import Boundary, Cell, Placement, SourceRange

_MOST_LOOKED_UP = 4  # GitHub answers 60 requests an hour without a token


def with_sources(boundary: Boundary, router: Router, indexes: Indexes, earlier: Boundary | None) -> Boundary:
    """`earlier` is the boundary of the run that this one resumes, whose look-ups still hold."""
    known = (
        {(one.axis, one.good, one.bad): one.source for one in (earlier, *earlier.further)} if earlier else {}
    )

    def sourced(one: Boundary) -> Boundary:
        source = known.get((one.axis, one.good, one.bad))
        return replace(one, source=source if source and source.good else source_of(one, router, indexes))

    further = (*map(sourced, boundary.further[:_MOST_LOOKED_UP]), *boundary.further[_MOST_LOOKED_UP:])
    return replace(sourced(boundary), further=further)


def source_of(boundary: Boundary, router: Router, indexes: Indexes) -> SourceRange | None:
    """None unless the boundary lies between two builds of a package whose source is known."""
    axis = boundary.axis
    if boundary.good is None or boundary.bad is None:
        return None
    routes = (router.route(Cell({**boundary.held, axis: value})) for value in (boundary.good, boundary.bad))
    ends = [placed for route in routes for placed in list(route.placements.values())[:1]]
    name = package_of(axis) or (ends and ends[0].labels.components.get(axis))
    if not name or len(ends) < 2:
        return None
    try:
        if name == "torch":
            is_fixed = order_key(axis, boundary.good) > order_key(axis, boundary.bad)
            good, bad = (_torch_wheel(end, indexes) for end in ends)
            return torch_range(good, bad, indexes, is_fixed=is_fixed)
        good, bad = (end.labels.packages[name].removeprefix("==") for end in ends)
        return release_range(name, good, bad, indexes)
    except Exception as error:  # whatever a server sends, the run's result is worth more than this link
        return SourceRange(f"The source of {name} could not be looked up: {error or type(error).__name__}.")


def _torch_wheel(placement: Placement, indexes: Indexes) -> str | None:
    step = next(step for step in placement.recipe.steps if step.name == "torch")
    index = step.index_url or next(iter(step.extra_index_urls), None)
    return indexes.wheel_of(step.requirements[0], index)
