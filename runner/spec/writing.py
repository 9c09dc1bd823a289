"""Writes a matrix as a file that gives the same cells."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import yaml

from runner.axes.space import Space, narrowed
from runner.model import Axes, Matrix
from runner.spec.yaml_tree import Node

_WIDTH = 110


class _Null(str):
    """Nothing, `~` or `null` without quotes, which some keys take as text and others as nothing."""


def plain(node: Node) -> Any:
    """The node as text, lists and dicts."""
    if isinstance(node.value, dict):
        return {name: plain(value) for name, (_, value) in node.value.items()}
    if isinstance(node.value, list):
        return [plain(item) for item in node.value]
    return _Null(node.value) if node.is_null else node.value


def matrix_text(matrix: Matrix, tried: Axes | None = None) -> str:
    """The matrix with --set and --only applied. `tried` adds the values of a resumed run's earlier cells."""
    keys = {key: value for key, value in matrix.document.items() if key not in ("axes", "exclude", "include")}
    document = {"name": matrix.name} | keys | _cells(matrix, tried or {})
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_WIDTH)


def _cells(matrix: Matrix, tried: Axes) -> dict[str, Any]:
    space = Space(matrix)
    has_grid = all(space.grid.values())
    first, *added = [space.grid] * (has_grid or not space.additions) + space.additions
    earlier = {axis: [each for each in tried.get(axis, ()) if each not in space.axes[axis]] for axis in first}
    axes = {axis: (*earlier[axis], *values) for axis, values in first.items()}
    include = [{axis: values for axis, values in box.items() if values != axes[axis]} or box for box in added]
    entries = (narrowed(axes, entry) for entry in matrix.exclude if has_grid)
    exclude = [entry for entry in entries if all(entry.values())]

    # A range stays one unless something picks among its values.
    picked = {axis for entry in (matrix.only, *exclude, *matrix.include) for axis in entry}
    for axis, typed in matrix.document.get("axes", {}).items():
        if axis in axes and axis not in picked and not earlier[axis] and _has_range(typed, axes[axis]):
            axes[axis] = typed

    def spelled(box: Axes) -> dict[str, list[Any]]:
        return {
            axis: [_extra(matrix, value) if axis == "extra" else value for value in values]
            for axis, values in box.items()
        }

    cells = {"axes": spelled(axes), "exclude": exclude, "include": list(map(spelled, include))}
    return {key: value for key, value in cells.items() if value}


def _has_range(typed: tuple[str, ...], values: tuple[str, ...]) -> bool:
    """Whether the values are what a typed range became, and not a choice that a strategy made."""
    return len(values) > 2 and any(".." in value and value not in values for value in typed)


def _extra(matrix: Matrix, label: str) -> str | dict[str, Any]:
    keys = asdict(matrix.extras[label]) if label in matrix.extras else {}
    given = {key: value for key, value in keys.items() if value}
    return label if given in ({}, {"name": label, "packages": (label,)}) else given


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)

    def null(self, text: _Null) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:null", str(text))

    def items(self, items: Any) -> yaml.Node:
        is_flat = not any(isinstance(item, Mapping) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_flat)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(_Null, _Dumper.null)
_Dumper.add_representer(list, _Dumper.items)
_Dumper.add_representer(tuple, _Dumper.items)
