"""What a report leaves for the next step to narrow down, whichever the symptom."""

from collections.abc import Iterator

from runner.analysis.difference import difference
from runner.axes.kinds import package_of
from runner.catalog.torch import follows_torch
from runner.model import Boundary, Cell, Difference, Gap, Outcome, Report
from runner.model.findings import Finding, Shift


def edges(report: Report) -> Iterator[Gap]:
    """The tried values on either side of each threshold that the report is sure of."""
    results: list[Finding | Shift] = [*report.findings, *report.shifts]
    sure = [one.explanations[0] for one in results if one.status == "tracks"]
    if (compared := report.comparison) and compared.status == "tracks":
        sure += [group.explanation for group in compared.groups if group.explanation]
    # A bisection counts every error alike, so it needs one end that passes.
    failed = {result.cell for result in report.cells if result.outcome is Outcome.FAIL}
    for explanation in sure:
        yield from (gap for gap in explanation.edges if Cell({**gap.held, gap.axis: gap.good}) not in failed)


def nearest(report: Report) -> Difference | None:
    """Between the nearest cells with and without the symptom."""
    results = (*report.findings, report.comparison, *report.shifts)
    return next((one.difference for one in results if one and one.difference), None)


def across(report: Report, boundary: Boundary) -> Difference:
    results = {result.cell: result for result in report.cells}
    good, bad = (
        results[Cell({**boundary.held, boundary.axis: str(end)})] for end in (boundary.good, boundary.bad)
    )
    return difference(good, bad)


def unnamed_packages(found: Difference) -> list[str]:
    """The packages that changed though no axis asked for it. Torch's own libraries count as torch."""
    moved = [axis for axis in found.failing if found.passing.get(axis) != found.failing[axis]]
    names = [change.name for change in found.changes if change.kind == "package"]
    if "torch" in names and {"torch", "cuda"} & set(moved):
        names = [name for name in names if name != "torch" and not follows_torch(name)]
    return [name for name in names if name not in map(package_of, moved)]
