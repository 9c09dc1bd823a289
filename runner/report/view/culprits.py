"""The parts of a report that tell of `shrink`."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from runner.analysis.culprits import conclusion
from runner.axes.kinds import kind_of, label, package_of
from runner.axes.syntax import as_version
from runner.model import Shrinking
from runner.report.text import clean, one_line
from runner.report.view.blocks import (
    Block,
    Limits,
    Line,
    Listing,
    Section,
    code,
    say,
    sentence,
    strong,
    table,
)
from runner.report.view.grid import entry
from runner.report.view.index import ReportIndex, shown
from runner.report.view.mixtures import MIXTURE, deciding_cells
from runner.spec.files import RUN_CULPRITS
from runner.wording import counted


def culprit_summary(index: ReportIndex, found: Shrinking, limits: Limits) -> list[Block]:
    whole = index.whole
    return culprit_sentences(
        conclusion(whole.evidence, found, {result.cell: result for result in whole.cells}), limits
    )


def culprit_sentences(sentences: Sequence[str], limits: Limits) -> list[Block]:
    headline, *rest = sentences
    lead = strong(one_line(headline, 2 * limits.width))
    return [say(lead, " ", *sentence(" ".join(rest), 4 * limits.width))]


def culprit_grid(index: ReportIndex, found: Shrinking) -> list[Block]:
    tried = {result.cell for result in index.whole.cells}
    results = index.cells[: len(tried.intersection(deciding_cells(found)))]
    rows: list[list[Line]] = [[[shown(result.cell[MIXTURE])], entry(index, [result])] for result in results]
    return table([[MIXTURE], ["result"]], rows, len(rows))


def all_changes(index: ReportIndex, limits: Limits) -> list[Section]:
    if not (found := index.shrinking) or not limits.can_fold:
        return []
    rows: list[list[Line]] = [
        [[shown(label(axis))], [shown(found.good[axis])], [shown(found.bad[axis])]]
        for axis in found.changes[: limits.rows]
    ]
    blocks = table([["what"], ["good"], ["bad"]], rows, len(found.changes))
    return [Section("What differs between the two environments", blocks)]


def culprit_certainty(index: ReportIndex, found: Shrinking) -> Iterator[str]:
    if found.symptom:
        unclear = sum(not result.outcome.is_evidence for result in index.cells)
        without = f", of which {unclear:,} gave no result" if unclear else ""
        yield f"It tried both ends and {counted(len(index.cells) - 2, 'mixture')} of them{without}."
    if found.confidence:
        yield f"Confidence: {min(99, int(found.confidence * 100))}%."


def culprit_advice(index: ReportIndex) -> list[Block]:
    """From `shrink` on to the release, or to `shrink` from a finding behind which packages moved."""
    folder = index.whole.evidence.folder
    is_shown = index.evidence.folder is not None
    run = shlex.quote(clean(Path(folder).as_posix())) if folder and is_shown else "RUN"
    where: Line = [] if is_shown else [", with this run's folder for ", code("RUN")]
    if (found := index.shrinking) and found.causes:
        varied = list(dict.fromkeys(part[0] for cause in found.causes for part in cause.parts))
        lines = [
            f"repromatrix bisect {run}/{RUN_CULPRITS} --axis {shlex.quote(axis)}"
            for axis in varied
            if kind_of(axis).step and as_version(found.good[axis]) and as_version(found.bad[axis])
        ]
        purpose = "To find the exact release" if lines else "To run just these changes again"
        return [
            say(purpose, *where, ":"),
            Listing("\n".join(lines or [f"repromatrix run {run}/{RUN_CULPRITS}"]), "sh"),
        ]
    if folder and not index.triage and _hides_packages(index):
        lead = "To find which of the packages that changed is the cause"
        return [say(lead, *where, ":"), Listing(f"repromatrix shrink {run}", "sh")]
    return []


def _hides_packages(index: ReportIndex) -> bool:
    """Whether several packages differ between the nearest cells, beyond those that an axis names."""
    nearest = next(filter(None, (finding.difference for finding in index.findings)), None)
    nearest = nearest or (index.report.comparison.difference if index.report.comparison else None)
    nearest = nearest or next((shift.difference for shift in index.report.shifts), None)
    if nearest is None or any(
        nearest.passing.get(axis) != nearest.failing.get(axis) for axis in ("torch", "cuda", "image")
    ):
        return False
    moved = [change.name for change in nearest.changes if change.kind == "package"]
    return len(moved) > 1 and not set(moved) <= set(map(package_of, nearest.failing))
