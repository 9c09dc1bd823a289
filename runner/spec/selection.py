"""Finding the axis and the value that somebody means, however they spelled them."""

import re
from collections.abc import Collection, Iterable, Sequence

from packaging.utils import canonicalize_name

from runner.axes.kinds import bare_name, conda_package_of, variable_of
from runner.axes.parsing import parse_axis_value
from runner.axes.spellings import canonical, split_range, within
from runner.axes.values import parse_size
from runner.errors import InputError
from runner.model import Axes
from runner.redact import scrub
from runner.spec.yaml_tree import Node, parse_document
from runner.wording import listing, near_miss, quote


class Listed:
    """One axis's values, looked up by any of their spellings."""

    def __init__(self, axis: str, values: Iterable[str]) -> None:
        self.axis = axis
        self._by_identity = {value_identity(axis, value): value for value in values}
        self._ranges = [value for value in self._by_identity.values() if split_range(axis, value)]

    @property
    def values(self) -> tuple[str, ...]:
        return tuple(self._by_identity.values())

    def spelling(self, value: str) -> str | None:
        return self._by_identity.get(value_identity(self.axis, value))

    def add(self, value: str) -> str:
        """The spelling that the value has from now on."""
        return self._by_identity.setdefault(value_identity(self.axis, value), value)

    def find(self, value: str) -> list[str]:
        """What the value stands for: a listed one, one inside a listed range, or those inside its range."""
        if (spelling := self.spelling(value)) is not None:
            return [spelling]
        if "~" in value and (shown := [listed for listed in self.values if scrub(listed) == value]):
            return shown  # a report's commands have ~ for a home folder
        ends = split_range(self.axis, value)
        if any(within(self.axis, span, end) for span in self._ranges for end in ends or (value,)):
            return [value]
        return [listed for listed in self.values if within(self.axis, value, listed)] if ends else []

    def complaint(self, value: str) -> str:
        return f"{self.axis} has no value {quote(value)}; its values are {listing(self.values)}"


def value_identity(axis: str, value: str) -> str:
    """Equal for two spellings of one value."""
    if ends := split_range(axis, value):
        return "..".join(canonical(axis, end) for end in ends)
    return str(parse_size(value)) if axis == "shm" else canonical(axis, value)


def find_axis(name: str, axes: Collection[str]) -> str | None:
    """The axis with that name, in any letter case, with or without its prefix."""
    name = name.strip()
    if name in axes:
        return name
    for fold in (str, canonicalize_name):
        whole = [axis for axis in axes if fold(axis) == fold(name)]
        found = whole or [axis for axis in axes if fold(bare_name(axis)) == fold(name)]
        if len(found) > 1:
            raise InputError(f"{quote(name)} can be {' or '.join(found)}; write the whole name")
        if found:
            return found[0]
    return None


def require_axis(name: str, axes: Collection[str]) -> str:
    if axis := find_axis(name, axes):
        return axis
    spelled = {bare_name(axis): axis for axis in axes} | {axis: axis for axis in axes}
    closest = spelled.get(near_miss(name, spelled) or "")
    advice = f"did you mean {quote(closest)}?" if closest else f"its axes are {listing(axes)}"
    raise InputError(f"the matrix has no axis {quote(name)}; {advice}")


def split_assignment(option: str, argument: str) -> tuple[str, str]:
    name, equals, text = argument.partition("=")
    if not equals or not name.strip():
        raise InputError(f"{quote(argument)} is not AXIS=VALUE or 'AXIS=[V1, V2]'", option)
    return name, text


def argument_items(option: str, axis: str, text: str) -> list[Node]:
    """The values in an argument: `V`, `[V1, V2]`, or `V1,V2` where a comma cannot be part of a value."""
    spelled = text.strip()
    if spelled.startswith("[") or (axis == "extra" and spelled.startswith("{")):
        # YAML gives these first characters a meaning, but here they can only start a version specifier.
        quoted = re.sub(r"""("[^"]*"|'[^']*')|(?<=[\[,]) *([>!*][^,\]]*)""", _quote_specifier, spelled)
        try:
            return [_unplaced(item) for item in parse_document(quoted, option).items()]
        except InputError as error:
            problem = str(error).removeprefix(f"{option}:{error.line}: ")
            raise InputError(f"{quote(text)}: {problem}", option) from None
    specifier = r"[<>!~]" if conda_package_of(axis) else r"[<>=(]"  # to conda, = also starts a build
    whole = axis == "extra" or variable_of(axis) or re.search(specifier, text)
    return [Node(part, option) for part in ([text] if whole else text.split(","))]


def _quote_specifier(match: re.Match[str]) -> str:
    return match[1] or f' "{match[2].strip()}"'


def _unplaced(node: Node) -> Node:
    """The node without line numbers, which mean nothing in an argument."""
    node.line = None
    if isinstance(node.value, dict):
        for key, value in node.value.values():
            _unplaced(key)
            _unplaced(value)
    elif isinstance(node.value, list):
        for item in node.value:
            _unplaced(item)
    return node


def parse_assignments(option: str, arguments: Sequence[str], axes: Axes) -> dict[str, tuple[str, ...]]:
    """`AXIS=VALUE` arguments as values of the matrix. Those for one axis add up."""
    chosen: dict[str, dict[str, None]] = {}
    for argument in arguments:
        name, text = split_assignment(option, argument)
        axis = Node(name, option).parse(quote(argument), lambda name: require_axis(name, axes))
        listed = Listed(axis, axes[axis])
        items = [Node(text, option)] if text in axes[axis] else argument_items(option, axis, text)
        if not items:
            raise InputError(f"{quote(argument)} names no value; {axis} has {listing(axes[axis])}", option)
        for item in items:
            chosen.setdefault(axis, {}).update(dict.fromkeys(require_values(listed, item)))
    return {axis: tuple(values) for axis, values in chosen.items()}


def require_values(listed: Listed, item: Node) -> list[str]:
    text = item.text(listed.axis)
    try:
        found = listed.find(parse_axis_value(listed.axis, text))
    except InputError:
        found = []
    if not found:
        raise item.error(listed.complaint(text))
    return found
