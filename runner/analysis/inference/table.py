"""Rows and terms as arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from runner.analysis.inference.likelihood import outcomes, tallies
from runner.analysis.inference.rows import EvidenceRow
from runner.analysis.inference.terms import Dimension, Tally, Terms, ValueSet, dimension, is_short, terms_of
from runner.analysis.inference.timeline import Timeline
from runner.model import Axes

Bools = NDArray[np.bool_]
Ints = NDArray[np.intp]

UNKNOWN = -1
_ANY_OTHER = ""  # stands for the values of an axis that no row gives
MOST_TERMS = 4
# A condition is a cause × term array of term numbers. These two fill the places that it does not use.
ALWAYS, NEVER = 0, 1


def dimensions_of(axes: Axes, rows: Sequence[EvidenceRow]) -> list[Dimension]:
    """The axes that can tell rows apart, in an order that does not depend on the order of the rows."""
    capabilities = {
        row.values["gpu"]: seen.resolved["gpu.sm"]
        for row in rows
        for seen in row.observations
        if "gpu.sm" in seen.resolved and "gpu" in row.values
    }
    found = []
    for axis, listed in axes.items():
        values = {row.values.get(axis) for row in rows}
        # Where rows leave an axis out, a value without evidence would let any term on it excuse those rows.
        if None not in values:
            values.update(value for value in listed if (axis, value.lower()) != ("gpu", "any"))
        if len(known := [value for value in values if value is not None]) > 1:
            found.append(dimension(axis, known, axes, capabilities))
        elif _is_only_given_by_failures(axis, rows):
            found.append(replace(dimension(axis, [*known, _ANY_OTHER]), stands_alone=True))
    return found


def _is_only_given_by_failures(axis: str, rows: Sequence[EvidenceRow]) -> bool:
    """People name what they suspect when it fails, and leave it blank when all is well."""
    giving = [row for row in rows if axis in row.values]
    return 1 < len(giving) < len(rows) and not any(row.passed for row in giving)


def encode(dimensions: Sequence[Dimension], cells: Iterable[Mapping[str, str]]) -> Ints:
    """Cell × dimension: the position of each value."""
    listed = list(cells)
    codes = np.empty((len(listed), len(dimensions)), dtype=np.intp)
    for column, one in enumerate(dimensions):
        axis, position = one.axis, one.positions.get
        codes[:, column] = [position(cell[axis], UNKNOWN) if axis in cell else UNKNOWN for cell in listed]
    return codes


class EvidenceTable:
    """One failure's rows as arrays, with the terms that can be stated on each axis."""

    def __init__(self, dimensions: Sequence[Dimension], rows: Sequence[EvidenceRow]) -> None:
        self.dimensions = dimensions
        self.rows = rows
        self.codes = encode(dimensions, (row.values for row in rows))
        self.tallies = tallies(rows)
        self.timeline = Timeline(rows)
        self.failures, self.passes = outcomes(self.tallies)
        self.has_unknowns = bool((self.codes == UNKNOWN).any())
        self._terms = [self._terms_on(column) for column in range(len(dimensions))]
        sizes = [len(terms.value_sets) for terms in self._terms]
        self.column_of = np.concatenate([[-1, -1], np.repeat(np.arange(len(sizes)), sizes)]).astype(np.intp)
        self.log_priors = np.concatenate([[0.0, 0.0], *(terms.log_priors for terms in self._terms)])
        self.stands_alone = np.array([*(one.stands_alone for one in dimensions), False])[self.column_of]
        self._value_sets = [value_set for terms in self._terms for value_set in terms.value_sets]
        self.surely = self.holds(self.codes)
        self.possibly = self.holds(self.codes, if_unknown=True) if self.has_unknowns else self.surely

    @property
    def is_steady(self) -> bool:
        """Whether every cell was run three times or more, and always ended the same way."""
        return all(row.runs >= 3 and row.failures in (0, row.runs) for row in self.rows)

    def value_set(self, term: int) -> ValueSet:
        return self._value_sets[term - 2]

    def rows_where(self, which: Bools) -> list[EvidenceRow]:
        return list(compress(self.rows, which))

    def holds(self, codes: Ints, if_unknown: bool = False) -> Bools:
        """Term × cell: whether the term holds in the cell."""
        blocks = [np.ones((1, len(codes)), dtype=bool), np.zeros((1, len(codes)), dtype=bool)]
        for column, terms in enumerate(self._terms):
            block = terms.masks[:, codes[:, column]]
            block[:, codes[:, column] == UNKNOWN] = if_unknown
            blocks.append(block)
        return np.concatenate(blocks)

    def _terms_on(self, column: int) -> Terms:
        one = self.dimensions[column]
        if is_short(one):
            return terms_of(one)
        known = self.codes[:, column] != UNKNOWN
        failures, runs = (
            tuple(np.bincount(self.codes[known, column], weights[known], len(one.values)).tolist())
            for weights in (self.failures, self.failures + self.passes)
        )
        return terms_of(one, Tally(failures, runs))


def covered(holds: Bools, conditions: Ints) -> Bools:
    """Condition × cell: whether the cell meets the condition. `holds` is term × cell."""
    inside = all_hold(holds, conditions[:, 0])
    for place in range(1, conditions.shape[1]):
        if (used := conditions[:, place, 0] != NEVER).any():
            inside[used] |= all_hold(holds, conditions[used, place])
    return inside


def all_hold(holds: Bools, causes: Ints) -> Bools:
    inside: Bools = holds[causes[:, -1]]
    for terms in causes.T[:-1]:
        if terms.any():  # most causes are short, and filled up with ALWAYS
            inside &= holds[terms]
    return inside
