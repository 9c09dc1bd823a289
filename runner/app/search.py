"""`search` and `bisect`. Each prepares its matrix in steps from `Matrix` to `Matrix`, then runs."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from runner.analysis.numbers.readings import METRIC, watched
from runner.app.commits import checked_by_clean_builds, over_history, with_sha, without_kept_tree
from runner.app.context import Options, RunContext
from runner.app.run import execute
from runner.axes.kinds import kind_of
from runner.axes.space import Space
from runner.errors import InputError
from runner.execute.hosts import open_hosts
from runner.index.client import Indexes
from runner.model import COMMIT, Cell, Compare, Fleet, HostInfo, Matrix, Report
from runner.plan.ranges import versions_between
from runner.plan.request import needs_gpu
from runner.search.adaptive import AdaptiveSearch
from runner.search.bisect import Bisection
from runner.search.lines import lines_of
from runner.search.number_bisect import NumberBisection
from runner.search.number_search import FailuresFirst, NumberSearch
from runner.search.outputs import Differing, Results, past_a_change, unlike_most
from runner.search.strategy import Strategy
from runner.spec.selection import parse_assignments, require_axis
from runner.wording import series


@dataclass(frozen=True)
class Goal:
    """The flags that say where a search starts and when it stops."""

    start: Sequence[str] = ()  # --from AXIS=VALUE
    budget: int | None = None
    confidence: float | None = None
    steady: bool = False


def search(context: RunContext, options: Options, goal: Goal) -> Report:
    make = partial(AdaptiveSearch, context.space(), **_arguments(goal, context.matrix))

    def first() -> Strategy:
        if not (names := _followed(context.matrix)):
            return make()
        evidence = replace(context.evidence([], options), command="search")
        numbers = NumberSearch(context.space(), evidence, names, **_arguments(goal, context.matrix))
        return FailuresFirst(numbers, make(), lambda cell: True)

    strategy = checked_by_clean_builds(
        context.matrix, lambda: _comparing(first(), context.matrix, goal, make, unlike_most), goal.budget
    )
    return execute(context, options, strategy, "search", steady=goal.steady)


def bisect(context: RunContext, options: Options, goal: Goal, axis: str | None = None) -> Report:
    discover = partial(discovered, context, options)
    axis = bisected_axis(context.matrix, axis, goal)
    matrix = with_candidates(context.matrix, axis, context.indexes(context.fleet.site))
    context = replace(context, matrix=with_machine_axis(matrix, axis, context.fleet, discover))
    context.space()  # raises if no cell is left
    matrix, strategy = bisection(context.matrix, goal, axis)
    return execute(replace(context, matrix=matrix), options, strategy, "bisect", steady=goal.steady)


def bisected_axis(matrix: Matrix, given: str | None, goal: Goal | None = None) -> str:
    """The axis that --axis names, or else the only one that varies."""
    axes = Space(matrix).axes
    if given is not None:
        return require_axis(given, axes)
    varying = [axis for axis, values in axes.items() if len(values) > 1]
    held = start_of(goal, matrix) if goal and len(varying) > 1 else ()
    if len(free := [axis for axis in varying if axis not in held]) == 1:
        return free[0]
    if varying:
        raise InputError(f"{series(varying)} vary; say which to bisect, as in --axis {varying[0]}")
    raise InputError("bisect needs an axis with two values, or with a range such as 1.0..2.0")


def bisection(matrix: Matrix, goal: Goal, axis: str) -> tuple[Matrix, Strategy]:
    """The strategy, and the matrix with all the values that it may try."""
    arguments = _arguments(goal, matrix)

    def along(listed: Matrix, held: Mapping[str, str], places: Mapping[str, int]) -> Strategy:
        space, start = Space(listed), {**arguments["start"], **held}
        make = partial(Bisection, space, axis, places=places, **{**arguments, "start": start})
        first: Strategy = make()
        if names := _followed(listed):
            numbers = NumberBisection(space, axis, names, **{**arguments, "start": start})
            first = FailuresFirst(numbers, first, numbers.is_end)
        return _comparing(first, listed, goal, make, partial(past_a_change, lines_of(space, axis, start)))

    return (
        over_history(matrix, along, goal.budget)
        if axis == COMMIT
        else (without_kept_tree(matrix), along(matrix, {}, {}))
    )


def _followed(matrix: Matrix) -> list[str]:
    """The numbers to follow while nothing fails. `expect` or a bound says that the bug is a failure."""
    names = watched(matrix)
    return [] if matrix.expect or (matrix.metric and METRIC not in names) else names


def _comparing(
    strategy: Strategy,
    matrix: Matrix,
    goal: Goal,
    make: Callable[[], Strategy],
    mark: Callable[[Results], set[Cell]],
) -> Strategy:
    """Only the runs can tell whether a metric is text, which is then compared too."""
    if not (matrix.compare or matrix.metric):
        return strategy
    return Differing(make, mark, matrix.compare or Compare(), strategy, goal.budget)


def discovered(context: RunContext, options: Options) -> list[HostInfo]:
    with open_hosts(context.fleet, options.backend, allow_native=lambda: None) as hosts:
        return [host.info for host in hosts]


def with_candidates(matrix: Matrix, axis: str, indexes: Indexes) -> Matrix:
    """Gives the axis every version between its lowest and highest value."""
    if kind_of(axis).step in (None, "commit"):
        return matrix
    candidates = versions_between(_with_axis(matrix, axis, Space(matrix).axes[axis]), axis, indexes)
    if len(candidates) < 2:
        return matrix  # the bisection will say what it needs
    has_ranges = kind_of(axis).has_ranges
    values = (
        f"{candidates[0]}..{candidates[-1]}" if has_ranges and len(candidates) > 8 else ", ".join(candidates)
    )
    return _with_axis(matrix, axis, candidates, written=f"[{values}]")


def with_machine_axis(
    matrix: Matrix, bisected: str, fleet: Fleet, discover: Callable[[], Sequence[HostInfo]]
) -> Matrix:
    """Makes unlike GPUs or hosts an axis. A bisection holds it, so a change of machine is no boundary."""
    axes = Space(matrix).axes
    first = {axis: values[0] for axis, values in axes.items()}
    on_gpu = any(needs_gpu(matrix, {**first, bisected: value}) for value in axes[bisected])
    on_any_gpu = on_gpu and "any" in map(str.lower, axes.get("gpu", ["any"]))
    if "host" in axes or not (on_any_gpu or len(fleet.hosts) > 1):
        return matrix
    infos = [info for info in discover() if info.usable and (info.gpus or not on_gpu)]
    gpus = tuple(dict.fromkeys(gpu.name for info in infos for gpu in info.gpus))
    if on_any_gpu and len(gpus) > 1:
        return _with_axis(matrix, "gpu", gpus, written=json.dumps(gpus))
    kinds = {(info.arch, None if info.containers else (info.os, info.python)) for info in infos}
    if len(infos if matrix.is_timed and _followed(matrix) else kinds) > 1:  # no two hosts are equally fast
        names = tuple(info.name for info in infos)
        return _with_axis(matrix, "host", names, written=json.dumps(names))
    return matrix


def _with_axis(matrix: Matrix, axis: str, values: tuple[str, ...], written: str | None = None) -> Matrix:
    """Replaces an axis's values. The report's commands repeat that with `--set AXIS=written`."""
    return replace(
        matrix,
        axes={**matrix.axes, axis: values},
        only={name: chosen for name, chosen in matrix.only.items() if name != axis},
        flags=(*matrix.flags, "--set", f"{axis}={written}") if written else matrix.flags,
    )


def _arguments(goal: Goal, matrix: Matrix) -> dict[str, Any]:
    """The keyword arguments that every searching strategy takes."""
    return {**asdict(goal), "start": start_of(goal, matrix), "repeat": matrix.repeat}


def start_of(goal: Goal, matrix: Matrix) -> Cell:
    chosen = parse_assignments("--from", [with_sha(matrix, each) for each in goal.start], Space(matrix).axes)
    for axis, values in chosen.items():
        if len(values) > 1:
            raise InputError(
                f"--from names one failing cell, but gives {axis} {len(values)} values; keep one"
            )
    start = Cell((axis, values[0]) for axis, values in chosen.items())
    if not Space(replace(matrix, only={**matrix.only, **chosen})).size:
        raise InputError(f"--from names {start.describe()}, which the matrix excludes")
    return start
