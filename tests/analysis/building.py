"""Evidence in a few words."""

from benchmarks.planted import cells_of
from runner.analysis.analyse import analyse
from runner.model import Cell, Evidence, Observation, Outcome


def seen(cell, result, **more):
    """`result` is True or False, an Outcome, an error's signature, or (failures, runs)."""
    cell = Cell(cell)
    if isinstance(result, Outcome):
        return Observation(cell, result, **more)
    if isinstance(result, str):
        return Observation(cell, Outcome.FAIL, 1, 1, signature=result, **more)
    failures, runs = result if isinstance(result, tuple) else (int(result), 1)
    outcome = Outcome.of(runs, failures)
    return Observation(cell, outcome, runs, failures, signature="boom" if failures else None, **more)


def grid_run(axes, result, repeat=1, facts=lambda cell: {}, **more):
    """Every cell of the grid; a result of None leaves it not run."""
    axes = {axis: tuple(values.split()) for axis, values in axes.items()}
    cells = tuple(cells_of(axes))
    observations = tuple(
        seen(cell, result(*cell.values()), **facts(cell))
        for _ in range(repeat)
        for cell in cells
        if result(*cell.values()) is not None
    )
    return Evidence("grid", axes, observations, cells, repeat=repeat, **more)


def by_hand(table):
    """A header and rows, split at `|`. The last column is pass, fail, skip, error, k/n or an error's text."""
    header, *lines = ([part.strip() for part in line.split("|")] for line in table.strip().splitlines())
    observations = []
    for *values, result in lines:
        cell = {axis: value for axis, value in zip(header, values, strict=False) if value}
        if "/" in result:
            observations.append(seen(cell, tuple(map(int, result.split("/")))))
        elif result in ("skip", "error"):
            observations.append(seen(cell, Outcome(result)))
        else:
            result = {"pass": False, "fail": True}.get(result, result)
            observations.append(seen(cell, result, reported=True, source="thread"))
    return Evidence("thread", {}, tuple(observations), command="explain")


def finding_of(evidence, runnable=None):
    (finding,) = analyse(evidence, runnable).findings
    return finding


def texts(finding):
    return [explanation.text for explanation in finding.explanations]


def prose(finding):
    return " ".join((finding.headline, *finding.notes))
