"""How sure a report is: the counts, rates and tests behind its sentences, and the run's notes."""

from collections.abc import Iterator

from runner.model import Outcome, SearchSummary
from runner.report.view.blocks import Block, Limits, said
from runner.report.view.culprits import culprit_certainty
from runner.report.view.index import ReportIndex, shown
from runner.report.view.legend import remarks, shows_remarks
from runner.report.view.numbers import number_certainty
from runner.report.view.summary import lacks_boundary, repeats_boundary
from runner.wording import counted

_STOPPED = {
    "confidence": "reached its confidence after",
    "budget": "stopped at its budget, short of its confidence, after",
    "exhausted": "had nothing left to run after",
    "no-failure": "found no failure in",
    "interrupted": "was interrupted after",
}


def certainty(index: ReportIndex, limits: Limits) -> list[Block]:
    search = index.evidence.search
    paragraphs = [
        list(_boundaries(index)),
        *_findings(index, limits),
        *number_certainty(index),
        list(index.report.comparison.notes if index.report.comparison else ()),
        _search(index, search) if search else [],
    ]
    blocks = [block for sentences in paragraphs for block in said(sentences, limits)]
    return blocks + ([] if shows_remarks(index) else remarks(index, limits))


def _boundaries(index: ReportIndex) -> Iterator[str]:
    own = (index.boundary, *index.boundary.further) if index.boundary else ()
    for one in index.triage.boundaries if index.triage else own:
        if one.direction and one.confidence is not None:
            # Rounded down, since 99.6% is not certainty.
            percent = min(99, int(one.confidence * 100))
            ends = f"{shown(one.good)} and {shown(one.bad)}"
            yield f"Confidence in the boundary between {index.label(one.axis)} {ends}: {percent}%."


def _findings(index: ReportIndex, limits: Limits) -> Iterator[list[str]]:
    for letter, finding in list(zip(index.letters, index.findings, strict=True))[: limits.findings]:
        notes = [finding.headline] if repeats_boundary(index, finding) else []
        notes += [note for note in finding.notes if note not in finding.doubts]
        yield [f"{letter}:", *notes] if letter and notes else notes


def _search(index: ReportIndex, search: SearchSummary) -> list[str]:
    stopped = f"The {index.mode.noun} {_STOPPED[search.stopped]} {counted(search.runs, 'run')}."
    if index.triage:  # `stopped` and the notes are those of its first step
        return [f"All steps together took {counted(search.runs, 'run')}.", *search.notes]
    if index.shrinking:
        return [stopped, *culprit_certainty(index, index.shrinking)]
    tried = len(index.cells) - index.outcomes[Outcome.NOT_RUN]
    # A bisection's grid is one line, and it may have tried others before it found the line to hold.
    share = f"{tried:,} of " if tried <= search.grid_cells else ""
    saved = 0 if search.stopped == "interrupted" else search.grid_runs - search.runs
    saving = (
        f", and saved {saved:,} of the full grid's {counted(search.grid_runs, 'run')}" if saved > 0 else ""
    )
    return [
        stopped,
        f"It tried {share}{counted(max(tried, search.grid_cells), index.unit)}{saving}.",
        *([] if lacks_boundary(index) else search.notes),
    ]
