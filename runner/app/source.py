"""What the indexes tell about a result: whether a gap holds a release, and where to read what changed.

The answers are stored with the run, so reports need no network.
"""

import contextlib
import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import date
from functools import partial
from typing import Any

from runner.app.context import RunContext
from runner.axes.kinds import package_of
from runner.axes.spellings import in_order, order_key
from runner.execute.hosts import Router
from runner.index.changes import release_range, torch_range
from runner.index.client import Indexes
from runner.model import Boundary, Cell, Neighbours, Placement, Report, SearchSummary, SourceRange
from runner.paths import cache_folder
from runner.plan.ranges import has_nothing_between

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
            return _range(wheels, lambda: torch_range(wheels[0], wheels[1], indexes, is_fixed=is_fixed))
        versions = [end.labels.packages[name].removeprefix("==") for end in ends]
        wheels = [indexes.wheel_of(f"{name}=={version}") for version in versions]
        return _range([*versions, *wheels], lambda: release_range(name, versions[0], versions[1], indexes))
    except Exception:  # an end that is no release, or whatever a server sends: a link is not worth the result
        return None


def _torch_wheel(placement: Placement, indexes: Indexes) -> str | None:
    steps = placement.recipe.steps
    if step := next((step for step in steps if step.name == "torch"), None):
        index = step.index_url or next(iter(step.extra_index_urls), None)
        return indexes.wheel_of(step.requirements[0], index)
    return indexes.wheel_of(f"torch{placement.labels.packages['torch']}")


def _range(key: object, look_up: Callable[[], SourceRange | None]) -> SourceRange | None:
    """A range that was checked never changes, so it is kept."""
    fields = _kept(key, lambda: (found := look_up()) and asdict(found), lambda found: found and found["good"])
    return SourceRange(**fields) if fields else None


def neighbours(report: Report, context: RunContext) -> list[Neighbours]:
    """The gaps of the report's results in which the index has no release."""
    explanations = [one for finding in report.findings for one in finding.explanations]
    explanations += [one for shift in report.shifts for one in shift.explanations]
    groups = report.comparison.groups if report.comparison else ()
    explanations += [group.explanation for group in groups if group.explanation]
    gaps = (gap for one in explanations for gap in one.gaps)
    pairs = dict.fromkeys(Neighbours(gap.axis, *in_order(gap.axis, (gap.good, gap.bad))) for gap in gaps)
    matrix, indexes = context.matrix, context.indexes(context.fleet.site)

    def is_closed(pair: Neighbours) -> bool:
        # A backport may fill the gap, so the answer is kept for the day alone.
        key = pair, matrix.axes.get("cuda"), matrix.axes.get("torch"), indexes.addresses, date.today()
        look_up = partial(has_nothing_between, matrix, pair.axis, pair.low, pair.high, indexes)
        return bool(_kept(key, look_up, lambda _: True))

    return list(filter(is_closed, pairs))


def _kept(key: object, look_up: Callable[[], Any], lasts: Callable[[Any], object]) -> Any:
    """The answer from the cache, where it is put if it lasts. File errors only cost time."""
    path = cache_folder() / "sources" / hashlib.sha256(ascii(key).encode()).hexdigest()[:16]
    with contextlib.suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    if lasts(found := look_up()):
        with contextlib.suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(found), encoding="ascii")
    return found
