"""The parts of a report that tell of `compare`. Groups are numbered as in the grid."""

from runner.model import Comparison, ResultGroup
from runner.report.text import excerpt, one_line, without_folders
from runner.report.view.blocks import (
    Block,
    Limits,
    Line,
    Listing,
    Section,
    said,
    say,
    sentence,
    strong,
    table,
)
from runner.report.view.index import ReportIndex
from runner.wording import counted

_SAMPLE_LINES = 12
_SAMPLES = 4


def group_summary(index: ReportIndex, limits: Limits) -> list[Block]:
    found = index.report.comparison
    if found is None or (index.findings and not found.groups and not found.details):
        return []
    if index.shrinking and not found.nondeterministic:  # the culprits say it
        return []
    details = list(found.details)
    axes = {index.label(axis).lower() for axis in index.columns}
    moved = (
        {one.name for one in found.difference.changes if one.kind == "package"} if found.difference else ()
    )
    if found.difference and len(moved) <= 3 and not axes.issuperset(moved):
        details.append(f"Between those, {without_folders(found.difference.summary)}.")
    has_boundary = index.boundary and index.boundary.direction == "changed"
    if has_boundary and len(found.groups) == 2 and not found.nondeterministic:
        return said(details, limits)
    headline = strong(one_line(found.headline, 2 * limits.width))
    return [say(headline, " " * bool(details), *sentence(" ".join(details), 5 * limits.width))]


def group_legend(index: ReportIndex, limits: Limits) -> list[Block]:
    """With more than two results, what each is."""
    found = index.report.comparison
    if not found or len(found.groups) < 3 or not _are_steady(found):
        return []
    rows: list[list[Line]] = [
        [
            [str(number)],
            [one_line(_where(index, group), limits.width)],
            [one_line(without_folders(group.first_difference or ""), limits.width)],
        ]
        for number, group in enumerate(found.groups[: limits.items], 1)
    ]
    return table([["result"], ["when"], ["first difference from result 1"]], rows, len(found.groups))


def _where(index: ReportIndex, group: ResultGroup) -> str:
    if group.explanation:
        return group.explanation.text
    more = f", and {len(group.cells) - 1:,} more" if group.cells[1:] else ""
    return index.name(group.cells[0]) + more


def _are_steady(found: Comparison) -> bool:
    """Whether the groups mean anything. Beside nondeterministic cells they may be luck."""
    return not found.nondeterministic or found.difference is not None


def group_samples(index: ReportIndex, limits: Limits) -> list[Section]:
    found, blocks = index.report.comparison, list[Block]()
    if not found or not found.groups or not limits.can_fold:
        return []
    for number, group in enumerate(found.groups[:_SAMPLES], 1):
        name = f"Result {number}" if found.groups[1:] else "The result"
        start = "\n".join(group.sample.splitlines()[:_SAMPLE_LINES])
        blocks.append(say(f"{name}, in {counted(len(group.cells), index.unit)}, begins:"))
        blocks.append(Listing(excerpt(without_folders(start), _SAMPLE_LINES)))
    return [Section("What was compared", blocks)]
