"""`search` and `bisect`: a run whose strategy picks few cells."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from runner.app.context import Options, RunContext
from runner.app.run import execute
from runner.axes.space import Space
from runner.errors import InputError
from runner.execute.hosts import open_hosts, wants_gpu
from runner.model import Cell, Matrix, Report
from runner.plan.ranges import versions_between
from runner.search.adaptive import AdaptiveSearch
from runner.search.bisect import Bisection
from runner.spec.selection import parse_assignments, require_axis


@dataclass(frozen=True)
class Goal:
    start: Sequence[str] = ()  # --from AXIS=VALUE
    budget: int | None = None
    confidence: float | None = None
    steady: bool = False


def search(context: RunContext, options: Options, goal: Goal) -> Report:
    space = context.space()
    strategy = AdaptiveSearch(
        space,
        start=_start(goal, context.matrix),
        budget=goal.budget,
        confidence=goal.confidence,
        steady=goal.steady,
        repeat=context.matrix.repeat,
    )
    return execute(context, options, strategy, "search", steady=goal.steady)


def bisect(context: RunContext, options: Options, goal: Goal, axis: str) -> Report:
    axis = _widen(context, axis)
    _hold_the_machine(context, options)
    space = context.space()
    strategy = Bisection(
        space,
        axis,
        start=_start(goal, context.matrix),
        budget=goal.budget,
        confidence=goal.confidence,
        steady=goal.steady,
        repeat=context.matrix.repeat,
    )
    return execute(context, options, strategy, "bisect", steady=goal.steady)


def _widen(context: RunContext, typed: str) -> str:
    """Gives the axis every candidate between its lowest and highest value, and returns its full name."""
    matrix = context.matrix
    listed = Space(matrix).axes
    axis = require_axis(typed, listed)
    if axis.startswith("arg."):
        return axis
    narrowed = replace(
        matrix,
        axes={**matrix.axes, axis: listed[axis]},
        only={name: values for name, values in matrix.only.items() if name != axis},
    )
    candidates = versions_between(narrowed, axis, context.indexes(context.fleet.site))
    if len(candidates) < 2:
        return axis  # the bisection will say what it needs
    # The commands in the report name values that the file does not list.
    has_ranges = axis in ("torch", "date") or axis.startswith("pip.")
    values = (
        f"{candidates[0]}..{candidates[-1]}" if has_ranges and len(candidates) > 8 else ", ".join(candidates)
    )
    context.matrix = replace(
        narrowed, axes={**matrix.axes, axis: candidates}, flags=(*matrix.flags, "--set", f"{axis}=[{values}]")
    )
    return axis


def _hold_the_machine(context: RunContext, options: Options) -> None:
    """Unlike cards or hosts become an axis, which is then held: a change of machine is no boundary."""
    matrix = context.matrix
    axes = Space(matrix).axes
    takes_any = "any" in map(str.lower, axes.get("gpu", ["any"]))
    needs_card = bool(matrix.gpus) or wants_gpu(Cell((axis, values[0]) for axis, values in axes.items()))
    if "host" in axes or not ((needs_card and takes_any) or len(context.fleet.hosts) > 1):
        return
    with open_hosts(context.fleet, options.backend, allow_native=lambda: None) as hosts:
        infos = [each.info for each in hosts if each.info.usable and (each.info.gpus or not needs_card)]
    cards = tuple(dict.fromkeys(gpu.name for info in infos for gpu in info.gpus))
    systems = {(info.arch, None if info.containers else (info.os, info.python)) for info in infos}
    if needs_card and takes_any and len(cards) > 1:
        name, values = "gpu", cards
    elif len(systems) > 1:
        name, values = "host", tuple(info.name for info in infos)
    else:
        return
    context.matrix = replace(
        matrix,
        axes={**matrix.axes, name: values},
        only={axis: chosen for axis, chosen in matrix.only.items() if axis != name},
        flags=(*matrix.flags, "--set", f"{name}={json.dumps(values)}"),
    )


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
