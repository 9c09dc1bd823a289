"""What an axis value means however it is spelled: its identity, its order, and what follows from it."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import pairwise

from packaging.version import Version

from runner.axes.days import parse_date
from runner.axes.kinds import AxisKind, kind_of, named_kind
from runner.axes.syntax import as_version, plain
from runner.catalog.cuda import toolkits
from runner.catalog.numbers import minor, numbers
from runner.catalog.torch import nightly_day, releases


@cache
def canonical(axis: str, value: str) -> str:
    """One text for all spellings of a value. It is for comparing: reports show what the user typed."""
    return _spelled_as(axis).canonical(value)


@cache
def order_key(axis: str, value: str) -> tuple[Version, ...]:
    """The value's place on its axis. Empty, and so first, if it has none."""
    kind = _spelled_as(axis)
    if kind.order is None:
        return ()
    version = kind.version(value) if kind.version else as_version(kind.canonical(value))
    return (version,) if version else ()


def in_order(axis: str, values: Iterable[str]) -> list[str]:
    return sorted(values, key=lambda value: order_key(axis, value))


def derived(axis: str, value: str) -> dict[str, str]:
    """Further axes whose values follow from this one."""
    return {name: fact for name, derive in _spelled_as(axis).derives.items() if (fact := derive(value))}


def are_neighbours(axis: str, first: str, second: str) -> bool:
    """Whether no value lies between the two, going by their numbers and by the catalog."""
    days = nightly_day(first), nightly_day(second)
    if days[0] and days[1]:
        return abs((days[0] - days[1]).days) <= 1
    if first.isdecimal() and second.isdecimal() and kind_of(axis).order != "version":
        return abs(int(first) - int(second)) <= 1
    # Only there is the canonical spelling used: between a package's 2.1 and 2.2 there may be a 2.1.1.
    by_minor = kind_of(axis).step == "minor"
    for ends in [(first, second), *([(canonical(axis, first), canonical(axis, second))] * by_minor)]:
        texts = [plain(end).partition("+")[0] for end in ends]
        if all(re.fullmatch(r"\d+(\.\d+)+", text) for text in texts):
            (*stem, last), (*other_stem, other_last) = map(numbers, texts)
            if stem == other_stem and (by_minor or len(stem) > 1) and abs(last - other_last) <= 1:
                return True
    return _follow_in_catalog(_spelled_as(axis).name, *in_order(axis, (first, second)))


def _follow_in_catalog(kind: str, low: str, high: str) -> bool:
    if kind == "torch":
        low, high = (plain(end).partition("+")[0] for end in (low, high))
        return (low, high) in pairwise(releases()) and not releases()[low].open
    if kind in ("cuda", "toolkit"):
        # The catalog has the last version of each major, but not every other.
        low, high = (minor(f"{canonical(kind, end)}.0") for end in (low, high))
        return (low, high) in pairwise(toolkits()) and high.endswith(".0")
    return False


def split_range(axis: str, value: str) -> tuple[str, str] | None:
    """The ends of `A..B`, on the axes that have ranges."""
    if ".." not in value or "://" in value or not kind_of(axis).has_ranges:
        return None
    low, _, high = value.partition("..")
    return low.strip(), high.strip()


def within(axis: str, span: str, value: str) -> bool:
    """Whether the range `span` holds the value. A range of days holds no releases."""
    ends, has_days = split_range(axis, span), kind_of(axis).has_days
    if ends is None or split_range(axis, value):
        return False
    if kind_of(axis).step == "commit":  # only the repository can tell, once it is opened
        return True
    if has_days and (first := parse_date(ends[0])) and (last := parse_date(ends[1])):
        day = nightly_day(value.partition("T")[0])
        return day is not None and first <= day <= last
    low, key, high = (order_key(axis, each) for each in (ends[0], value, ends[1]))
    if not (low and key and high) or (has_days and parse_date(value)):
        return False
    # Up to torch 2.1 means up to its newest patch.
    return low <= key <= high or (has_days and value.startswith(f"{ends[1]}."))


def _spelled_as(axis: str) -> AxisKind:
    """`pip.torch` is installed like any package, but its versions are written as torch's."""
    return named_kind(axis) or kind_of(axis)
