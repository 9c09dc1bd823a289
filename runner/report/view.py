"""Puts a report's parts in the order in which they are read."""

from __future__ import annotations

from runner.report.advice import advice
from runner.report.blocks import Line, Room, View
from runner.report.details import sections
from runner.report.grid import grid
from runner.report.legend import legend
from runner.report.subject import Subject, shown
from runner.report.summary import summary, tally
from runner.report.text import count, distinct


def build_view(subject: Subject, room: Room) -> View:
    return View(
        summary=summary(subject, room),
        grid=grid(subject, room),
        legend=legend(subject, room),
        advice=advice(subject, room),
        sections=sections(subject, room),
        footer=_footer(subject),
    )


def _footer(subject: Subject) -> Line:
    evidence = subject.evidence
    cells = count(len(subject.cells), "cell") + (f": {tally(subject)}" if subject.cells else "")
    started = evidence.started and evidence.started[:16].replace("T", " ") + " UTC"
    maker = " ".join(distinct(["repromatrix", evidence.version]))
    return [" · ".join(distinct([shown(evidence.name), cells, started, maker]))]
