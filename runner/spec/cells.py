"""The part of a matrix that says which cells there are: axes, exclude, include, --set and --only."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from runner.axes.days import shared_order
from runner.axes.kinds import KINDS, kind_of, variable_of
from runner.axes.parsing import axis_identity, parse_axis_name, parse_axis_value
from runner.axes.requirements import parse_requirement
from runner.axes.values import parse_switch, parse_url
from runner.errors import InputError
from runner.model import Axes, Extra
from runner.spec.schema import EXTRA_KEYS, MATRIX_KEYS
from runner.spec.selection import (
    Listed,
    argument_items,
    find_axis,
    parse_assignments,
    require_axis,
    require_values,
    split_assignment,
    value_identity,
)
from runner.spec.yaml_tree import Fields, Node, duplicate
from runner.wording import quote


@dataclass(frozen=True)
class CellDefinition:
    axes: Axes
    extras: dict[str, Extra]
    exclude: tuple[Axes, ...]
    include: tuple[Axes, ...]
    only: Axes
    notes: tuple[str, ...]


def read_cells(fields: Fields, overrides: Sequence[str], only: Sequence[str]) -> CellDefinition:
    extras = _Extras()
    written = _read_axes(fields["axes"], extras)
    replaced = _read_overrides(overrides, written, extras)
    axes = {**written, **replaced}
    if not axes:
        raise fields["axes"].error("axes is empty; name at least one, such as python: [3.11, 3.12]")

    # An entry is no mistake for naming a value that --set dropped. It just matches nothing now.
    ever_listed = {axis: Listed(axis, (*written.get(axis, ()), *axes[axis])) for axis in axes}
    exclude = tuple(
        {axis: _named_values(ever_listed[axis], items) for axis, items in _entry(node, "exclude", axes)}
        for node in fields.items_of("exclude")
    )

    listed = {axis: Listed(axis, values) for axis, values in axes.items()}
    entries = [_read_include(node, listed, replaced, extras) for node in fields.items_of("include")]
    include = tuple(entry for entry in entries if all(entry.values()))
    everything = {axis: values.values for axis, values in listed.items()}
    used_extras = {name: extras[name] for name in everything.get("extra", ()) if name != "none"}
    return CellDefinition(
        axes,
        used_extras,
        exclude,
        include,
        parse_assignments("--only", only, everything),
        tuple(_doubts(fields["axes"])),
    )


def _doubts(axes: Node) -> Iterator[str]:
    """A note on each variable whose one value looks like a list without its brackets."""
    for key, values in axes.entries("axes", ""):
        is_list = values.bare and re.fullmatch(r"[^\s,]+(, +[^\s,]+)+", str(values.value))
        if is_list and variable_of(axis := parse_axis_name(key.text("axes"))):
            yield f"{axis} has one value with commas. Write [{values.value}] for several, or quote it."


class _Extras(dict[str, Extra]):
    def read(self, item: Node, *, replace: bool = False) -> str:
        """Note what an `extra` value installs, and give its label."""
        if isinstance(item.value, dict):
            extra = _read_extra(item)
            if not replace and self.get(extra.name, extra) != extra:
                raise item.error(f"two different extras are named {quote(extra.name)}; rename one")
            self[extra.name] = extra
            return extra.name
        label = item.parse("extra", partial(parse_axis_value, "extra"))
        if label != "none" and label not in self:
            self[label] = Extra(label, (item.parse("extra", parse_requirement),))
        return label


def _read_extra(node: Node) -> Extra:
    fields = node.fields("an extra", EXTRA_KEYS)
    packages = fields.parse_each("packages", parse_requirement)
    if not packages:
        raise node.error("this extra installs nothing; add packages: [NAME, ...]")
    return Extra(
        name=fields.parse("name", _parse_label) or " ".join(packages),
        packages=packages,
        index=fields.parse("index", partial(parse_url, schemes=("https", "http"))),
        no_deps=bool(fields.parse("no_deps", parse_switch)),
        no_build_isolation=bool(fields.parse("no_build_isolation", parse_switch)),
    )


def _parse_label(text: str) -> str:
    label = parse_axis_value("extra", text)
    if label in ("", "none") or not label.isprintable():
        raise InputError(f'{quote(text)} cannot label an extra; use one line of text other than "none"')
    return label


def _read_axes(node: Node, extras: _Extras) -> dict[str, tuple[str, ...]]:
    axes: dict[str, tuple[str, ...]] = {}
    keys: dict[str, Node] = {}
    for key, values in node.entries("axes", "{python: [3.11, 3.12]}"):
        if (name := key.text("axes")) in MATRIX_KEYS and name not in KINDS:
            raise key.error(f"{name} is a key of the matrix, not an axis; move it left, in line with axes")
        axis = key.parse("axes", parse_axis_name)
        if (first := keys.setdefault(axis_identity(axis), key)) is not key:
            raise duplicate("axis", key, first)
        axes[axis] = _read_values(axis, key, values.items(), extras)
    return axes


def _read_overrides(arguments: Sequence[str], written: Axes, extras: _Extras) -> dict[str, tuple[str, ...]]:
    replaced: dict[str, tuple[str, ...]] = {}

    def parse_name(name: str) -> str:
        known = [*written, *replaced]
        axis = find_axis(name, set(known)) or parse_axis_name(name)
        return next((other for other in known if axis_identity(other) == axis_identity(axis)), axis)

    for argument in arguments:
        name, text = split_assignment("--set", argument)
        key = Node(name, "--set")
        axis = key.parse(quote(argument), parse_name)
        replaced[axis] = _read_values(axis, key, argument_items("--set", axis, text), extras, replace=True)
    return replaced


def _read_values(
    axis: str, key: Node, items: list[Node], extras: _Extras, *, replace: bool = False
) -> tuple[str, ...]:
    if not items:
        raise key.error(f"{axis} has no values; list at least one, or leave the axis out")
    has_days = kind_of(axis).has_days
    order = shared_order(end for item in items for end in item.text(axis).split("..")) if has_days else None
    parse = partial(parse_axis_value, axis, day_order=order)
    values: dict[str, Node] = {}
    for item in items:
        if item.is_blank:
            raise item.error(f'{axis} has an empty item; remove it, or write "" for empty text')
        value = extras.read(item, replace=replace) if axis == "extra" else item.parse(axis, parse)
        node = Node(value, item.source, item.line)
        if (first := values.setdefault(value_identity(axis, value), node)) is not node:
            raise duplicate(f"{axis} value", node, first)
    return tuple(node.text(axis) for node in values.values())


def _entry(node: Node, what: str, axes: Axes | dict[str, Listed]) -> Iterator[tuple[str, list[Node]]]:
    """The axes that an exclude or include entry names, each with its values."""
    pairs = node.entries(f"an entry of {what}", "{AXIS: VALUE, AXIS: [V1, V2]}")
    if not pairs:
        raise node.error(f"an empty entry of {what} stands for every cell; name an axis, or remove it")
    keys: dict[str, Node] = {}
    for key, values in pairs:
        axis = key.parse(what, partial(require_axis, axes=axes))
        if (first := keys.setdefault(axis, key)) is not key:
            raise duplicate("axis", key, first)
        if not values.items():
            raise key.error(f"{what}: {axis} has no values; list at least one, or leave the axis out")
        yield axis, values.items()


def _named_values(listed: Listed, items: list[Node]) -> tuple[str, ...]:
    labels = [
        Node(_read_extra(item).name, item.source, item.line)
        if listed.axis == "extra" and isinstance(item.value, dict)
        else item
        for item in items
    ]
    return tuple(dict.fromkeys(value for label in labels for value in require_values(listed, label)))


def _read_include(node: Node, listed: dict[str, Listed], replaced: Axes, extras: _Extras) -> Axes:
    """The entry's values, added to `listed`. It brings none to an axis whose values --set chose."""
    entry = {axis: _read_values(axis, node, items, extras) for axis, items in _entry(node, "include", listed)}
    for axis in entry.keys() & replaced.keys():
        entry[axis] = tuple(found for value in entry[axis] for found in listed[axis].find(value))
    if not all(entry.values()):
        return entry
    return {axis: tuple(listed[axis].add(value) for value in values) for axis, values in entry.items()}
