"""The cells of a matrix, as a set that can be counted and asked about without being listed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import product

from runner.axes.kinds import named_kind
from runner.axes.spellings import canonical, derived
from runner.catalog.compatibility import driver_problem, gpu_problem
from runner.catalog.gpus import is_other_vendors
from runner.catalog.numbers import minor, numbers
from runner.catalog.torch import releases
from runner.model import Axes, Cell, Matrix


def matches(entry: Axes, cell: Mapping[str, str]) -> bool:
    """Whether the cell has, on each of the entry's axes, one of the entry's values in any spelling."""
    return all(axis in cell and _is_among(axis, cell[axis], values) for axis, values in entry.items())


class Space:
    """The grid, less `exclude`, plus `include`, narrowed by `only`.

    The grid and each entry are boxes: a set of values on every axis. Each value carries one bit per box
    that admits it, so the boxes that hold a cell are the AND of its values' bits.
    """

    def __init__(self, matrix: Matrix) -> None:
        spelled = {axis: list(values) for axis, values in matrix.axes.items()}
        self.grid = narrowed(matrix.axes, matrix.only)
        boxes = (narrowed(_box(entry, matrix.axes, spelled), matrix.only) for entry in matrix.include)
        self.additions = [box for box in boxes if all(box.values())]
        sources = [self.grid, *self.additions]
        inhabited = [box for box in sources if all(box.values())] or sources
        self.axes: Axes = {
            axis: tuple(dict.fromkeys(value for box in inhabited for value in box[axis]))
            for axis in matrix.axes
        }
        exclusions = [
            narrowed(self.axes, entry) for entry in matrix.exclude if entry.keys() <= self.axes.keys()
        ]
        self._bits = {axis: dict.fromkeys(values, 0) for axis, values in self.axes.items()}
        for position, box in enumerate([*sources, *exclusions]):
            for axis, bits in self._bits.items():
                for value in bits.keys() & box[axis]:
                    bits[value] |= 1 << position
        self._added_bits = (1 << len(sources)) - 2
        self._all_bits = (1 << len(sources) + len(exclusions)) - 1

    def cells(self) -> Iterator[Cell]:
        """The grid's cells in order, then those that `include` adds."""
        yield from (cell for cell in _cells_of(self.grid) if self._is_in_grid(self._boxes(cell)))
        yield from self.included

    def __contains__(self, cell: object) -> bool:
        if not isinstance(cell, Mapping) or len(cell) != len(self._bits):
            return False
        return self._is_member(self._boxes(cell))

    @cached_property
    def size(self) -> int:
        """Counted an axis at a time, merging partial cells that lie in the same boxes."""
        counts = Counter({self._all_bits: 1})
        for bits in self._bits.values():
            longer: Counter[int] = Counter()
            for (boxes, count), (admitting, values) in product(
                counts.items(), Counter(bits.values()).items()
            ):
                longer[boxes & admitting] += count * values
            counts = longer
        return sum(count for boxes, count in counts.items() if self._is_member(boxes))

    @cached_property
    def included(self) -> tuple[Cell, ...]:
        """The cells that are here only because of `include`."""
        cells = dict.fromkeys(cell for box in self.additions for cell in _cells_of(box))
        return tuple(cell for cell in cells if not self._is_in_grid(self._boxes(cell)))

    def _boxes(self, cell: Mapping[str, str]) -> int:
        boxes = self._all_bits
        for axis, value in cell.items():
            boxes &= self._bits.get(axis, {}).get(value, 0)
        return boxes

    def _is_in_grid(self, boxes: int) -> bool:
        return boxes & ~self._added_bits == 1

    def _is_member(self, boxes: int) -> bool:
        return bool(boxes & self._added_bits) or self._is_in_grid(boxes)


def _is_among(axis: str, value: str, values: tuple[str, ...]) -> bool:
    return value in values or any(canonical(axis, value) == canonical(axis, other) for other in values)


def narrowed(box: Axes, entry: Axes) -> Axes:
    return {
        axis: tuple(value for value in values if axis not in entry or _is_among(axis, value, entry[axis]))
        for axis, values in box.items()
    }


def _box(entry: Axes, listed: Axes, spelled: dict[str, list[str]]) -> Axes:
    """An `include` entry with every axis filled in. A value met before keeps its first spelling."""

    def spelling(axis: str, value: str) -> str:
        if value in spelled[axis]:
            return value
        known = next((other for other in spelled[axis] if _is_among(axis, value, (other,))), None)
        if known is None:
            spelled[axis].append(value)
        return value if known is None else known

    return {
        axis: tuple(spelling(axis, value) for value in entry[axis]) if axis in entry else values
        for axis, values in listed.items()
    }


def _cells_of(box: Axes) -> Iterator[Cell]:
    return (Cell(zip(box, values, strict=True)) for values in product(*box.values()))


def is_feasible(cell: Mapping[str, str]) -> bool:
    """Whether the catalog allows the cell, for reports made where there is no planner to ask."""
    cell = {kind.name if (kind := named_kind(axis)) else axis: value for axis, value in cell.items()}
    facts = {axis: canonical(axis, value) for axis, value in cell.items()}
    for axis, value in cell.items():
        for name, implied in derived(axis, value).items():
            # A wheel's name settles its CUDA, whatever a column beside it says.
            if facts.setdefault(name, implied) != implied:
                return False
    cuda, torch, python, driver, capability = (
        text if numbers(text := facts.get(name, "")) else None
        for name in ("cuda", "torch", "python", "driver", "gpu.sm")
    )
    has_no_cuda = facts.get("os.family") == "macos" or is_other_vendors(cell.get("gpu", ""))
    if has_no_cuda and (cuda or capability):
        return False
    release = releases().get(torch.partition("+")[0]) if torch else None
    if release and cuda and not release.open and minor(cuda) not in release.cudas:
        return False
    if release and python and minor(python) not in (*release.pythons, *release.pythons_alone):
        return False
    wheel = release.version if release else None
    return not gpu_problem(cuda, capability, wheel) and not driver_problem(cuda, driver, "linux")
