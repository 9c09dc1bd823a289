"""Which axes were shown to make no difference, and with which values the failure was merely seen."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from runner.analysis.conditions import positions_in
from runner.analysis.inference.explanations import Conclusion, own_failures
from runner.analysis.inference.rows import Observed
from runner.model import Cell

# In a sample, an axis may well matter among the cells that were left out. Real grids have holes, though.
_NEARLY_ALL = 0.75


def still_failing(conclusion: Conclusion) -> dict[str, list[str]]:
    """The axes that no explanation names, with the two or more values at which the failure was seen."""
    table = conclusion.table
    failing = table.failures > 0
    if conclusion.candidates:
        failing &= conclusion.candidates[0].surely
    named = {column for candidate in conclusion.candidates for column in candidate.columns}
    return {
        one.axis: [one.values[position] for position in seen]
        for column, one in enumerate(table.dimensions)
        if column not in named and len(seen := positions_in(table.codes[failing, column])) > 1
    }


def irrelevant(conclusion: Conclusion, observed: Observed) -> list[str]:
    """The axes along which otherwise equal cells always ended alike, if every failure is explained."""
    table = conclusion.table
    if conclusion.status == "everywhere":
        causes = [table.failures > 0]
    elif conclusion.candidates and conclusion.candidates[0].is_exact:
        causes = list(own_failures(table, conclusion.candidates[0]))
    else:
        return []
    endings = {
        cell: ending
        for cell, runs in observed.items()
        if (
            ending := frozenset(seen.signature or "" if seen.failures else None for seen in runs if seen.runs)
        )
    }
    failing = [{row.cell for row in table.rows_where(own)} for own in causes]
    return [axis for axis in still_failing(conclusion) if _was_varied_alone(axis, endings, failing)]


def _was_varied_alone(axis: str, endings: Mapping[Cell, object], causes: Sequence[set[Cell]]) -> bool:
    """Whether nearly every cell, and one for each cause, was tried with all values, and none differed."""
    lines = defaultdict(list)
    for cell in (cell for cell in endings if axis in cell):
        lines[frozenset(item for item in cell.items() if item[0] != axis)].append(cell)
    if any(endings[cell] != endings[line[0]] for line in lines.values() for cell in line):
        return False
    values = len({cell[axis] for line in lines.values() for cell in line})
    matched = {cell for line in lines.values() if len(line) == values > 1 for cell in line}
    return len(matched) >= _NEARLY_ALL * len(endings) and all(cells & matched for cells in causes)
