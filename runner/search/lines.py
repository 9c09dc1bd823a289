"""The cells that a bisection walks along: one axis in order, with the other axes held."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, product
from math import prod

from runner.analysis.inference.terms import dimension
from runner.axes.kinds import kind_of
from runner.axes.space import Space
from runner.axes.spellings import order_key
from runner.errors import InputError
from runner.model import Cell

CellLine = Sequence[Cell]

_MOST_LINES = 16
_ONE_BY_ONE = 3  # untestable values to step over singly, before the steps start to double


def lines_of(space: Space, axis: str, start: Mapping[str, str]) -> list[CellLine]:
    """One line for each way to hold the other axes."""
    if axis not in space.axes:
        raise InputError(f"--axis {axis}: the matrix has no such axis; it has {', '.join(space.axes)}")
    ordered = _in_order(axis, space.axes[axis])
    options = {
        name: (start[name],) if name in start else values
        for name, values in space.axes.items()
        if name != axis
    }
    if prod(map(len, options.values())) > _MOST_LINES:
        example = " ".join(
            f"--from {name}={values[-1]}" for name, values in options.items() if len(values) > 1
        )
        raise InputError(f"bisect holds the other axes still; say where the failure shows, as in {example}")
    lines: list[CellLine] = []
    for values in product(*options.values()):
        held = dict(zip(options, values, strict=True))
        line = [Cell((name, held.get(name, value)) for name in space.axes) for value in ordered]
        if sum(cell in space for cell in line) > 1:
            lines.append(line)
    if not lines:
        raise InputError(f"--axis {axis}: the matrix excludes all but one of the cells to bisect over")
    return lines


def ends_of(line: CellLine, can_run: Callable[[Cell], bool]) -> Iterator[Cell]:
    """The newest and the oldest cell, stepping inward past those that cannot run."""
    for inward in (line[::-1], line):
        position, skipped = 0, 0
        while position < len(line):
            if can_run(inward[position]):
                yield inward[position]
                break
            skipped += 1
            remaining = (len(line) - position) // 4
            position += max(1, min(remaining, 2 ** max(0, skipped - _ONE_BY_ONE)))


def gaps_between(positions: Iterable[int]) -> list[range]:
    """The stretches that lie between these positions, the widest first."""
    gaps = (range(low + 1, high) for low, high in pairwise(sorted(set(positions))))
    return sorted(filter(None, gaps), key=len, reverse=True)


def _in_order(axis: str, values: Sequence[str]) -> Sequence[str]:
    """The values, oldest first. An `arg.` axis, such as a list of commits, keeps its listed order."""
    if kind_of(axis).order == "listed" and len(values) > 1:
        return values
    keys = {value: key for value in values if (key := order_key(axis, value))}
    if len(set(keys.values())) < 2 or not dimension(axis, keys).forms[0].levels:
        raise InputError(
            f"--axis {axis}: bisect needs an ordered axis with two or more versions or dates; use search"
        )
    return sorted(keys, key=keys.__getitem__)
