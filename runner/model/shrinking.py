"""What `shrink` concludes. A change is an axis on which its good and its bad cell differ."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from runner.model.matrix import Axes, Cell

FAILURE, OUTPUT = "failure", "output"  # the symptoms that are no numbers


@dataclass(frozen=True)
class Cause:
    """Changes that together give the good cell the symptom."""

    parts: tuple[tuple[str, ...], ...]  # the changes within one part cannot be installed apart
    required: tuple[str, ...] = ()  # further changes, without which the parts cannot be installed
    unproven: tuple[str, ...] = ()  # leaving out their part gave a result that is like neither end

    @property
    def changes(self) -> tuple[str, ...]:
        return (*(axis for part in self.parts for axis in part), *self.required)


@dataclass(frozen=True)
class Shrinking:
    good: Cell
    bad: Cell
    symptom: str | None = None  # FAILURE, OUTPUT or a number's name; None unless the two cells differ
    causes: tuple[Cause, ...] = ()  # any of them is enough
    suspects: tuple[str, ...] = ()  # the fewest changes that were seen to have the symptom
    undone: tuple[Cell, ...] = ()  # the bad cell less one part of each cause
    mended: tuple[Cell, ...] = ()  # those of them that behave as the good cell does
    confidence: float | None = None  # None until the causes are confirmed
    further: tuple[Shrinking, ...] = ()  # for another error, which undoing the causes brought out

    @classmethod
    def between(cls, axes: Axes) -> Shrinking:
        """Nothing yet but the two ends: each axis has its good value first and its bad one last."""
        good, bad = (Cell((axis, values[end]) for axis, values in axes.items()) for end in (0, -1))
        return cls(good, bad)

    @property
    def changes(self) -> tuple[str, ...]:
        return self.changes_in(self.bad)

    def changes_in(self, cell: Cell) -> tuple[str, ...]:
        return tuple(axis for axis, value in self.good.items() if cell.get(axis, value) != value)

    def cell(self, changes: Collection[str]) -> Cell:
        """The good cell with these changes."""
        return Cell((axis, self.bad[axis] if axis in changes else value) for axis, value in self.good.items())


@dataclass(frozen=True)
class Culprit:
    name: str  # a package, or another axis
    good: str | None  # None: absent
    bad: str | None
    required_by: tuple[str, ...] = ()  # set where it had to move for these culprits to be installed
