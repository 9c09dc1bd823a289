"""Reads the name of an axis and its values, as a matrix or an argument gives them."""

import re

from packaging.version import Version

from runner.axes.days import parse_date, parse_time, standard_day
from runner.axes.kinds import KINDS, MATRIX_KINDS, AxisKind, kind_of, named_kind, package_of, variable_of
from runner.axes.spellings import split_range
from runner.axes.syntax import is_version
from runner.errors import InputError
from runner.wording import listing, near_miss, quote

MAX_VALUE_LENGTH = 500  # but for the values of variables


def parse_axis_name(text: str) -> str:
    """The name as the rest of the product knows it: lower-case, but for what follows a prefix."""
    name = text.strip()
    head, dot, rest = name.partition(".")
    kind = KINDS.get(head.lower() + dot)
    if kind is None or kind.parse is None:
        raise InputError(f"unknown axis {quote(name)}; {_axis_advice(name)}")
    return kind.name + kind.parse_name(rest)


def axis_identity(axis: str) -> str:
    """Equal for two names that would set the same package or the same variable."""
    package, variable = axis if axis == "triton" else package_of(axis), variable_of(axis)
    return f"package {package}" if package else f"variable {variable}" if variable else axis


def _axis_advice(name: str) -> str:
    prefixes = [kind.name[:-1] for kind in MATRIX_KINDS if kind.is_prefix]
    if name.lower() in prefixes:
        return f"write one axis for each name, as in {name.lower()}.NAME: [...]"
    if not re.fullmatch(r"[\w.-]{1,60}", name):
        return f"the axes are {listing(kind.usage for kind in MATRIX_KINDS)}"
    if match := re.fullmatch(rf"({'|'.join(prefixes)})(?:s?[-_]|s\.)(.+)", name):
        return f'did you mean "{match[1]}.{match[2]}"?'
    plain = [kind for kind in MATRIX_KINDS if not kind.is_prefix]
    meant = (kind.name for kind in plain if kind is named_kind(name) or name.lower() in kind.near_names)
    closest = next(meant, None) or near_miss(name, (kind.name for kind in plain))
    prefixed = f'"pip.{name}" for a package, or "env.{name}" for a variable'
    return f'did you mean "{closest}"? Otherwise write {prefixed}' if closest else f"write {prefixed}"


def parse_axis_value(axis: str, text: str, day_order: str | None = None) -> str:
    """The value as typed, but with keywords in lower case and unusual spellings of days made standard."""
    kind = kind_of(axis)
    if kind.sets == "variable":
        return text
    value = text.strip()
    if len(value) > MAX_VALUE_LENGTH:
        raise InputError(f"{quote(value)} is longer than the limit of {MAX_VALUE_LENGTH} characters")
    if not (ends := split_range(axis, value)):
        return _parse_one(kind, value, day_order)
    if not all(ends) or ends[1].startswith(".") or ".." in ends[1]:
        raise InputError(f"{quote(value)} is not a range; give both ends, with two dots between them")
    return _join_range(kind, *(_parse_one(kind, end, day_order) for end in ends))


def _parse_one(kind: AxisKind, text: str, day_order: str | None) -> str:
    assert kind.parse is not None
    if text.lower() in kind.keywords:
        return text.lower()
    day = standard_day(text, day_order) if kind.has_days and not parse_time(text) else None
    return kind.parse(day or text)


def _join_range(kind: AxisKind, low: str, high: str) -> str:
    if kind.step == "commit":
        return f"{low}..{high}"
    days = (parse_date(low), parse_date(high)) if kind.has_days else (None, None)
    if days[0] and days[1]:
        backwards = days[0] > days[1]
    elif not any(days) and is_version(low) and is_version(high):
        backwards = Version(low) > Version(high)
    else:
        allowed = ["two versions"] * (kind.sets is not None) + ["two days"] * kind.has_days
        raise InputError(f"{quote(f'{low}..{high}')} is not a range; its ends must be {' or '.join(allowed)}")
    if backwards:
        raise InputError(f'the range {low}..{high} runs backwards; write "{high}..{low}"')
    return f"{low}..{high}"
