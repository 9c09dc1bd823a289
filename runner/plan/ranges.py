"""Every value between two: for `A..B` in a matrix, and for the candidates of a bisection."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, timedelta

from packaging.version import Version

from runner.axes.days import last_moment
from runner.axes.kinds import bare_name, conda_package_of, is_component, kind_of, package_of
from runner.axes.spellings import canonical, in_order, order_key, split_range, within
from runner.axes.syntax import cuda_version, wheel_cuda
from runner.catalog.cuda import toolkits
from runner.catalog.numbers import minor, numbers
from runner.catalog.torch import nightly_day, releases
from runner.errors import HostFault, InputError
from runner.index.client import Indexes
from runner.index.conda import conda_versions
from runner.index.listings import Distribution, Unreachable, available
from runner.model import Axes, Conda, Matrix
from runner.plan.components import component_releases, settled_component
from runner.plan.torch.nightlies import days_of

_MOST_DAYS = 10_000


def expand_ranges(matrix: Matrix, indexes: Indexes) -> Matrix:
    unlisted: list[str] = []

    def expanded(axis: str, value: str) -> list[str]:
        ends = split_range(axis, value)
        if ends is None:
            return [value]
        try:
            values = _between(matrix, axis, *ends, indexes)
        except Unreachable as error:
            unlisted.append(f"Only the ends of {axis} {value} are planned: {error}.")
            return list(ends)
        if not values:
            raise InputError(f"{axis}: the index has no release in {value}; check both ends", matrix.path)
        return values

    def growing(box: Axes) -> Axes:
        return {
            axis: _distinct(axis, (each for value in values for each in expanded(axis, value)))
            if any(split_range(axis, value) for value in values)
            else values
            for axis, values in box.items()
        }

    axes, include = growing(matrix.axes), tuple(map(growing, matrix.include))

    def selecting(entry: Axes) -> Axes:
        """A range in `exclude` or `--only` picks among the values that there are."""
        return {
            axis: (
                *values,
                *_picked(axis, values, (each for box in (axes, *include) for each in box.get(axis, ()))),
            )
            for axis, values in entry.items()
        }

    return replace(
        matrix,
        axes=axes,
        include=include,
        exclude=tuple(map(selecting, matrix.exclude)),
        only=selecting(matrix.only),
        unchecked=(*matrix.unchecked, *unlisted),
    )


def versions_between(matrix: Matrix, axis: str, indexes: Indexes) -> tuple[str, ...]:
    """The axis's own values and every other between its lowest and its highest, in order."""
    try:
        own = _in_order(axis, (_settled(matrix, axis, value, indexes) for value in matrix.axes[axis]))
        if len(own) < 2:
            return own
        between = _between(matrix, axis, own[0], own[-1], indexes, holes=True)
        if axis == "torch":
            # Among releases, nightlies are candidates only between two nightlies that the user named.
            days = [value for value in own if nightly_day(value)]
            between += _between(matrix, axis, days[0], days[-1], indexes, holes=True) if len(days) > 1 else []
    except Unreachable as error:
        raise HostFault(f"the releases of {axis} cannot be listed: {error}") from error
    places = {order_key(axis, value) for value in own}
    if kind_of(axis).step == "minor":
        places |= {order_key(axis, minor(canonical(axis, value))) for value in own}
    return _in_order(axis, [*own, *(value for value in between if order_key(axis, value) not in places)])


def has_nothing_between(matrix: Matrix, axis: str, low: str, high: str, indexes: Indexes) -> bool:
    """Whether the index lists both of a package's releases and none between them. False if it cannot tell."""
    if (
        not (package_of(axis) or conda_package_of(axis) or is_component(axis))
        or nightly_day(low)
        or nightly_day(high)
    ):
        return False
    try:
        low, high = (_settled(matrix, axis, end.partition("+")[0], indexes) for end in (low, high))
        listed = _between(matrix, axis, low, high, indexes)
        if axis == "torch" and len(listed) == 2:  # the catalog may lack the newest patches
            listed = _spanned(axis, low, high, [*listed, *_final(indexes.project(axis))])
    except Unreachable:
        return False
    return [order_key(axis, each) for each in listed] == [order_key(axis, low), order_key(axis, high)]


def _between(
    matrix: Matrix, axis: str, low: str, high: str, indexes: Indexes, holes: bool = False
) -> list[str]:
    """`holes` keeps the days without a nightly, of which a bisection must tell."""
    if axis == "date":
        first, last = last_moment(low), last_moment(high)
        days = _days(axis, first.date(), last.date()) if first and last else []
        return _spanned(axis, low, high, map(str, days))
    if axis == "torch":
        return _torches(matrix, low, high, indexes, holes)
    if axis in ("cuda", "toolkit"):
        builds = [cuda for release in releases().values() for cuda in release.cudas]
        real = [version for version, entry in toolkits().items() if entry.driver or entry.systems]
        return _spanned(axis, low, high, [*real, *builds])
    if axis == "python":
        (major, oldest), (_, newest) = ((*numbers(canonical(axis, end)), 0)[:2] for end in (low, high))
        if oldest == newest:
            patches = (*numbers(canonical(axis, high)), 0, 0)[2]
            return _spanned(axis, low, high, (f"{major}.{oldest}.{patch}" for patch in range(patches + 1)))
        return _spanned(axis, low, high, (f"{major}.{each}" for each in range(oldest, newest + 1)))
    if is_component(axis):
        top = settled_component(matrix, axis, high, indexes)  # up to the newest 9.5.x
        return _spanned(axis, low, top, component_releases(matrix, axis, indexes))
    if name := conda_package_of(axis):
        listed = conda_versions(name, (matrix.conda or Conda()).channels)
        return _spanned(axis, low, high, (each for each in listed if re.fullmatch(r"[\d.]+", each)))
    if package_of(axis):
        files = indexes.project(bare_name(axis))
        ends = {order_key(axis, low), order_key(axis, high)}
        named = [file.version for file in files if order_key(axis, str(file.version)) in ends]
        wants_early = any(version.is_prerelease for version in named)
        # Yanked releases stay: a pin installs them, and the release that broke is often one.
        versions = [file.version.public for file in files if wants_early or not file.version.is_prerelease]
        return _spanned(axis, low, high, [*versions, *map(str, named)])
    return []


def _torches(matrix: Matrix, low: str, high: str, indexes: Indexes, holes: bool) -> list[str]:
    first, last, build = nightly_day(low), nightly_day(high), wheel_cuda(low)
    suffix = "".join(low.partition("+")[1:]) if build and build == wheel_cuda(high) else ""
    cudas = (
        [build] if suffix and build else [cuda_version(value) for value in matrix.axes.get("cuda", ["cpu"])]
    )
    if first and last:
        days = _days("torch", first, last) if holes else _nightly_days(first, last, cudas, indexes)
        return [f"{day}{suffix}" for day in days]
    versions = list(releases())
    try:
        if indexes.has_torch_mirror:
            versions = [
                each for cuda in cudas for each in _final(indexes.torch_project("torch", cuda))
            ] or versions
        elif numbers(high)[:2] >= numbers(versions[-1])[:2]:
            versions += _final(indexes.project("torch"))
    except Unreachable:
        versions += [end.partition("+")[0] for end in (low, high) if len(numbers(end)) == 3]
    top = f"{high}.999" if high == minor(high) else high  # up to the newest patch of 2.1
    return [version + suffix for version in _spanned("torch", low, top, versions)]


def _nightly_days(first: date, last: date, cudas: Sequence[str], indexes: Indexes) -> list[date]:
    """Within the stretch that the index lists, a missing day had no nightly. Before it, any day may have."""
    days = _days("torch", first, last)
    try:
        listed = days_of(
            file for cuda in cudas for file in indexes.torch_project("torch", cuda, channel="nightly")
        )
    except Unreachable:
        return days
    return [day for day in days if not listed or day < listed[0] or day in listed] or days


def _settled(matrix: Matrix, axis: str, value: str, indexes: Indexes) -> str:
    """`latest`, or a torch without its patch, as the version that it means: that has a place in the order."""
    if axis == "torch" and value == minor(value):
        return max((each for each in releases() if minor(each) == value), key=Version, default=value)
    if is_component(axis):
        return settled_component(matrix, axis, value, indexes)
    if value == "latest" and package_of(axis):
        return max(_final(indexes.project(bare_name(axis))), key=Version, default=value)
    return value


def _final(files: Iterable[Distribution]) -> list[str]:
    return [file.version.public for file in available(files, None) if not file.version.is_prerelease]


def _days(axis: str, first: date, last: date) -> list[date]:
    if (last - first).days > _MOST_DAYS:
        raise InputError(f"{axis}: {first}..{last} is more than {_MOST_DAYS:,} days; narrow it")
    return [first + timedelta(offset) for offset in range((last - first).days + 1)]


def _spanned(axis: str, low: str, high: str, values: Iterable[str]) -> list[str]:
    lowest, highest = order_key(axis, low), order_key(axis, high)
    return [value for value in _in_order(axis, values) if lowest <= order_key(axis, value) <= highest]


def _in_order(axis: str, values: Iterable[str]) -> tuple[str, ...]:
    """Only those that are versions."""
    return tuple(in_order(axis, (value for value in _distinct(axis, values) if order_key(axis, value))))


def _distinct(axis: str, values: Iterable[str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for value in values:
        first.setdefault(canonical(axis, value), value)
    return tuple(first.values())


def _picked(axis: str, asked: Sequence[str], values: Iterable[str]) -> list[str]:
    spans = [span for span in asked if split_range(axis, span)]
    return [value for value in values if any(within(axis, span, value) for span in spans)] if spans else []
