"""A shrinking's cells on one axis, each under a short name: their own axes would fill the page."""

from collections import Counter
from dataclasses import replace

from runner.analysis.culprits import name_of
from runner.axes.kinds import is_plain_package
from runner.model import Cell, Report, Shrinking

MIXTURE = "environment"


def deciding_cells(found: Shrinking) -> list[Cell]:
    """Those that the answer rests on, from the good end to the bad one."""
    cells = [found.good]
    for one in (found, *found.further):
        for cause in one.causes:
            partial = (one.cell(set(cause.changes) - set(part)) for part in reversed(cause.parts))
            cells += [*partial, one.cell(cause.changes)]
    return [
        *dict.fromkeys([*cells, *(cell for one in (*found.further, found) for cell in one.undone), found.bad])
    ]


def by_mixture(report: Report, found: Shrinking) -> Report:
    """The deciding cells come first. It has no commands, since the new axis is in no matrix."""
    results = {result.cell: result for result in report.cells}
    named: dict[Cell, Cell] = {}
    taken: Counter[str] = Counter()
    for cell in dict.fromkeys([*(cell for cell in deciding_cells(found) if cell in results), *results]):
        taken[name := name_of(found, cell)] += 1
        named[cell] = Cell({MIXTURE: name if taken[name] == 1 else f"{name} ({taken[name]})"})
    cells = tuple(
        replace(
            results[cell],
            cell=name,
            resolved={
                axis: value for axis, value in results[cell].resolved.items() if not is_plain_package(axis)
            },
        )
        for cell, name in named.items()
    )
    findings = tuple(
        replace(
            one,
            explanations=(),
            notes=(),
            difference=None,
            failing=tuple(named[cell] for cell in one.failing),
        )
        for one in report.findings
    )
    axes = {MIXTURE: tuple(name[MIXTURE] for name in named.values())}
    evidence = replace(report.evidence, axes=axes, matrix=None)
    if compared := report.comparison:
        groups = tuple(
            replace(one, cells=tuple(named[cell] for cell in one.cells)) for one in compared.groups
        )
        unsteady = tuple(named[cell] for cell in compared.nondeterministic)
        report = replace(report, comparison=replace(compared, groups=groups, nondeterministic=unsteady))
    return replace(report, evidence=evidence, cells=cells, findings=findings)
