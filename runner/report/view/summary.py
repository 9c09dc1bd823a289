"""The top of a report: the findings, or why there are none."""

from __future__ import annotations

from runner.model import Boundary, Finding, Outcome, SearchSummary
from runner.report.text import distinct, one_line
from runner.report.view.blocks import Block, Limits, Line, bullets, code, say, sentence, strong
from runner.report.view.index import ReportIndex, shown
from runner.report.view.marks import mark
from runner.wording import counted, series

_STOPPED = {
    "confidence": "reached its confidence after",
    "budget": "stopped at its budget, short of its confidence, after",
    "exhausted": "had nothing left to run after",
    "no-failure": "found no failure in",
    "interrupted": "was interrupted after",
}


def summary(subject: ReportIndex, room: Limits) -> list[Block]:
    blocks = _boundary(subject, subject.boundary, room) if subject.boundary else []
    named = list(zip(subject.letters, subject.findings, strict=True))
    for letter, finding in named[: room.findings]:
        blocks += _finding(subject, letter, finding, room)
    blocks += bullets(
        [_brief(letter, finding, room) for letter, finding in named[room.findings :]], room.headlines
    )
    if not subject.findings:
        blocks.append(_plan(subject) if subject.mode.is_plan else _no_finding(subject))
    if subject.evidence.search:
        blocks.append(_search(subject, subject.evidence.search, room))
    blocks += _partial(subject)
    warnings = subject.report.warnings
    blocks += [
        say(strong("Warning:"), " ", one_line(text, 2 * room.width)) for text in warnings[: room.items]
    ]
    if len(warnings) > room.items:
        blocks.append(say(f"results.json has {counted(len(warnings) - room.items, 'more warning')}."))
    return blocks


def tally(subject: ReportIndex) -> str:
    return ", ".join(
        f"{subject.outcomes[outcome]:,} {mark(subject, outcome).text}"
        for outcome in Outcome
        if subject.outcomes[outcome]
    )


def _finding(subject: ReportIndex, letter: str, finding: Finding, room: Limits) -> list[Block]:
    headline = strong(f"{letter}: {finding.headline}" if letter else finding.headline)
    error: Line = (
        [" Its error: ", code(one_line(finding.signature, room.width)), "."]
        if letter and finding.signature
        else []
    )
    notes = [f" {one_line(note, 2 * room.width)}" for note in finding.notes[: room.items]]
    blocks: list[Block] = [say(headline, *error, *notes)]
    if finding.status == "ambiguous":
        told = " ".join([finding.headline, *finding.notes])
        if not all(explanation.text in told for explanation in finding.explanations):
            items = [[one_line(explanation.text, room.width)] for explanation in finding.explanations]
            blocks += [say("These fit, the simplest first:"), *bullets(items, room.items)]
    if finding.difference and _tells_more_than_the_axes(subject, finding):
        blocks.append(say("From the nearest pass to a failure, ", finding.difference.summary, "."))
    return blocks


def _tells_more_than_the_axes(subject: ReportIndex, finding: Finding) -> bool:
    changes = finding.difference.changes if finding.difference else ()
    axes = {subject.label(axis).lower() for axis in subject.columns}
    return len(changes) <= 3 and any(c.kind == "package" and c.name.lower() not in axes for c in changes)


def _brief(letter: str, finding: Finding, room: Limits) -> Line:
    error: Line = [" ", code(one_line(finding.signature, room.width // 2))] if finding.signature else []
    return [f"{letter}: {one_line(finding.headline, room.width)}", *error]


def _boundary(subject: ReportIndex, boundary: Boundary, room: Limits) -> list[Block]:
    axis = subject.label(boundary.axis)
    if boundary.good is None or boundary.bad is None or boundary.direction is None:
        return [say(strong(f"No boundary was found on {axis}."))] if subject.findings else []
    if boundary.direction == "broke":
        headline = f"Broke between {axis} {shown(boundary.good)} (passes) and {shown(boundary.bad)} (fails)."
    else:
        headline = f"Fixed between {axis} {shown(boundary.bad)} (fails) and {shown(boundary.good)} (passes)."
    search = subject.evidence.search
    if search and search.stopped in ("budget", "interrupted"):
        headline = f"Not yet confirmed: {headline[0].lower()}{headline[1:]}"
    notes = []
    if boundary.untestable:
        hidden = series([shown(value) for value in boundary.untestable], most=room.items)
        notes.append(f" Could not be tested: {hidden}.")
    if boundary.confidence is not None:
        # Rounded down, since 99.6% is not certainty.
        notes.append(f" Confidence: {min(99, int(boundary.confidence * 100))}%.")
    return [say(strong(headline), *notes)]


def _no_finding(subject: ReportIndex) -> Block:
    cells, passed = len(subject.cells), subject.outcomes[Outcome.PASS]
    if not subject.has_evidence:
        detail = f" Of {counted(cells, 'cell')}: {tally(subject)}." if cells else ""
        return say(strong("No evidence: no cell passed or failed."), detail)
    runs = sum(result.runs for result in subject.cells)
    in_runs = f", in {counted(runs, 'run')}" if runs > passed else ""
    if passed == cells:
        everything = "The only cell" if cells == 1 else f"All {cells:,} cells"
        tried = " tried" if subject.evidence.search else ""
        return say(strong("Nothing failed."), f" {everything}{tried} passed{in_runs}.")
    if subject.outcomes[Outcome.OTHER]:
        headline = "The expected failure did not appear, but other errors did."
    else:
        headline = "Nothing failed in the cells that gave evidence."
    return say(strong(headline), f" Of {counted(cells, 'cell')}: {tally(subject)}.")


def _plan(subject: ReportIndex) -> Block:
    ready = [result for result in subject.cells if result.outcome is Outcome.NOT_RUN]
    cells = counted(len(subject.cells), "cell")
    if not ready:
        return say(
            strong("Plan: no cell can run."), f" Of {cells}: {tally(subject)}." if subject.cells else ""
        )
    keys = {seen.environment.key for result in ready for seen in result.observations if seen.environment}
    hosts = distinct(result.host for result in ready)
    where = (f", in {counted(len(keys), 'environment')}" if keys else "") + (
        f" on {series(hosts)}" if hosts else ""
    )
    runs = counted(len(ready) * subject.evidence.repeat, "run")
    return say(
        strong(f"Plan: {len(ready):,} of {cells} can run{where}."), f" That is {runs}. Nothing was built."
    )


def _search(subject: ReportIndex, search: SearchSummary, room: Limits) -> Block:
    text = f"The {subject.mode.noun} {_STOPPED[search.stopped]} {counted(search.runs, 'run')}."
    tried = len(subject.cells) - subject.outcomes[Outcome.NOT_RUN]
    # A bisection's grid is one line, and it may have tried others before it found the line to hold.
    total = f" of {counted(search.grid_cells, 'cell')}" if tried <= search.grid_cells else " cells"
    text += f" It tried {tried:,}{total}"
    saved = 0 if search.stopped == "interrupted" else search.grid_runs - search.runs
    text += (
        f", and saved {saved:,} of the full grid's {counted(search.grid_runs, 'run')}." if saved > 0 else "."
    )
    return say(text, " ", *sentence(" ".join(search.notes), 4 * room.width)) if search.notes else say(text)


def _partial(subject: ReportIndex) -> list[Block]:
    missing = 0 if subject.mode.is_plan or subject.mode.is_sample else subject.outcomes[Outcome.NOT_RUN]
    facts = ["The run was interrupted."] if subject.evidence.interrupted else []
    if missing:
        facts.append(f"{missing:,} of {counted(len(subject.cells), 'cell')} did not run.")
    return [say(strong("Partial results."), " ", " ".join(facts))] if facts else []
