"""Puts a report's parts in the order in which they are read.

The top is for a stranger: a new kind of result adds its sentence to `summary.summary`, its folded section to
`details.sections`, its statistics to `certainty.certainty`, and its cell to `reproduce.examples`.
"""

from runner.model import Report
from runner.report.text import distinct
from runner.report.view.advice import advice
from runner.report.view.blocks import Limits, Line, Paragraph, Section, View, spans
from runner.report.view.culprits import culprit_grid
from runner.report.view.details import sections
from runner.report.view.grid import grid
from runner.report.view.groups import group_legend
from runner.report.view.index import ReportIndex, shown
from runner.report.view.legend import legend
from runner.report.view.reproduce import reproduce, reproducer
from runner.report.view.summary import summary, tally
from runner.wording import counted


def build_view(index: ReportIndex, limits: Limits) -> View:
    folded = sections(index, limits)
    if (files := reproducer(index, limits)).blocks:
        folded.insert(sum(section.title == "Error output" for section in folded), files)
    return View(
        summary=summary(index, limits),
        grid=culprit_grid(index, index.shrinking) if index.shrinking else grid(index, limits),
        legend=[*group_legend(index, limits), *legend(index, limits)],
        reproduce=reproduce(index, limits),
        sections=folded,
        advice=Section("Next steps", advice(index, limits), folded=index.has_evidence),
        footer=_footer(index),
    )


def first_sentences(report: Report) -> str:
    """What the top of the report sets in bold."""
    lines = (block.line for block in summary(ReportIndex(report), Limits()) if isinstance(block, Paragraph))
    return " ".join(
        f"{span.text.rstrip('.')}." for line in lines for span in spans(line) if span.style == "strong"
    )


def _footer(index: ReportIndex) -> Line:
    evidence = index.evidence
    cells = counted(len(index.cells), index.unit) + (f": {tally(index)}" if index.cells else "")
    started = evidence.started and evidence.started[:16].replace("T", " ") + " UTC"
    maker = " ".join(distinct(["repromatrix", evidence.version]))
    return [" · ".join(distinct([shown(evidence.name), cells, started, maker]))]
