"""`search` and `bisect`: a run whose strategy picks few cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from runner.errors import InputError
from runner.execute.session import execute
from runner.execute.setting import Options, Setting
from runner.model import Cell, Matrix, Report
from runner.plan.ranges import versions_between
from runner.plan.space import Space
from runner.search.adaptive import AdaptiveSearch
from runner.search.bisect import Bisection
from runner.spec.selection import parse_assignments, require_axis


@dataclass(frozen=True)
class Goal:
    start: Sequence[str] = ()  # --from AXIS=VALUE
    budget: int | None = None
    confidence: float | None = None
    steady: bool = False


def search(setting: Setting, options: Options, goal: Goal) -> Report:
    space = setting.space()
    strategy = AdaptiveSearch(
        space,
        start=_start(goal, setting.matrix),
        budget=goal.budget,
        confidence=goal.confidence,
        steady=goal.steady,
        repeat=setting.matrix.repeat,
    )
    return execute(setting, options, strategy, "search", steady=goal.steady)


def bisect(setting: Setting, options: Options, goal: Goal, axis: str) -> Report:
    axis = _widen(setting, axis)
    space = setting.space()
    strategy = Bisection(
        space,
        axis,
        start=_start(goal, setting.matrix),
        budget=goal.budget,
        confidence=goal.confidence,
        steady=goal.steady,
        repeat=setting.matrix.repeat,
    )
    return execute(setting, options, strategy, "bisect", steady=goal.steady)


def _widen(setting: Setting, typed: str) -> str:
    """Gives the axis every candidate between its lowest and highest value, and returns its full name."""
    matrix = setting.matrix
    listed = Space(matrix).axes
    axis = require_axis(typed, listed)
    if axis.startswith("arg."):
        return axis
    narrowed = replace(
        matrix,
        axes={**matrix.axes, axis: listed[axis]},
        only={name: values for name, values in matrix.only.items() if name != axis},
    )
    candidates = versions_between(narrowed, axis, setting.indexes(setting.fleet.site))
    if len(candidates) < 2:
        return axis  # the bisection will say what it needs
    # The commands in the report name values that the file does not list.
    has_ranges = axis in ("torch", "date") or axis.startswith("pip.")
    values = (
        f"{candidates[0]}..{candidates[-1]}" if has_ranges and len(candidates) > 8 else ", ".join(candidates)
    )
    setting.matrix = replace(
        narrowed, axes={**matrix.axes, axis: candidates}, flags=(*matrix.flags, "--set", f"{axis}=[{values}]")
    )
    return axis


def _start(goal: Goal, matrix: Matrix) -> Cell:
    chosen = parse_assignments("--from", goal.start, Space(matrix).axes)
    for axis, values in chosen.items():
        if len(values) > 1:
            raise InputError(
                f"--from names one failing cell, but gives {axis} {len(values)} values; keep one"
            )
    start = Cell((axis, values[0]) for axis, values in chosen.items())
    if not Space(replace(matrix, only={**matrix.only, **chosen})).size:
        raise InputError(f"--from names {start.describe()}, which the matrix excludes")
    return start
