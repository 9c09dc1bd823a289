"""Puts a report's parts in the order in which they are read."""

from __future__ import annotations

from runner.report.text import distinct
from runner.report.view.advice import advice
from runner.report.view.blocks import Limits, Line, View
from runner.report.view.details import sections
from runner.report.view.grid import grid
from runner.report.view.index import ReportIndex, shown
from runner.report.view.legend import legend
from runner.report.view.summary import summary, tally
from runner.wording import counted


def build_view(subject: ReportIndex, room: Limits) -> View:
    return View(
        summary=summary(subject, room),
        grid=grid(subject, room),
        legend=legend(subject, room),
        advice=advice(subject, room),
        sections=sections(subject, room),
        footer=_footer(subject),
    )


def _footer(subject: ReportIndex) -> Line:
    evidence = subject.evidence
    cells = counted(len(subject.cells), "cell") + (f": {tally(subject)}" if subject.cells else "")
    started = evidence.started and evidence.started[:16].replace("T", " ") + " UTC"
    maker = " ".join(distinct(["repromatrix", evidence.version]))
    return [" · ".join(distinct([shown(evidence.name), cells, started, maker]))]
