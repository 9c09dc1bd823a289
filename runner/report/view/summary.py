"""The top of a report: the findings, or why there are none."""

from collections import Counter

from runner.model import Boundary, Finding, Outcome, SearchSummary
from runner.report.text import distinct, one_line
from runner.report.view.blocks import Block, Limits, Line, bullets, code, say, sentence, strong
from runner.report.view.grid import mark
from runner.report.view.index import ReportIndex, shown
from runner.wording import counted, series

_STOPPED = {
    "confidence": "reached its confidence after",
    "budget": "stopped at its budget, short of its confidence, after",
    "exhausted": "had nothing left to run after",
    "no-failure": "found no failure in",
    "interrupted": "was interrupted after",
}
_CUT_SHORT = ("budget", "interrupted")


def summary(index: ReportIndex, limits: Limits) -> list[Block]:
    blocks = _boundary(index, index.boundary, limits) if index.boundary else []
    named = list(zip(index.letters, index.findings, strict=True))
    for letter, finding in named[: limits.findings]:
        blocks += _finding(index, letter, finding, limits)
    blocks += bullets(
        [_brief(letter, finding, limits) for letter, finding in named[limits.findings :]], limits.headlines
    )
    if not index.findings:
        blocks.append(_plan(index) if index.mode.is_plan else _no_finding(index))
    if index.evidence.search:
        blocks.append(_search(index, index.evidence.search, limits))
    blocks += _partial(index)
    warnings = index.report.warnings
    blocks += [
        say(strong("Warning:"), " ", one_line(text, 2 * limits.width)) for text in warnings[: limits.items]
    ]
    if len(warnings) > limits.items:
        blocks.append(say(f"results.json has {counted(len(warnings) - limits.items, 'more warning')}."))
    return blocks


def tally(index: ReportIndex) -> str:
    words = Counter(
        mark(index, outcome, result.cell).text
        for outcome in Outcome
        for result in index.cells
        if result.outcome is outcome
    )
    return ", ".join(f"{count:,} {word}" for word, count in words.items())


def _finding(index: ReportIndex, letter: str, finding: Finding, limits: Limits) -> list[Block]:
    start = finding.lead or finding.headline
    headline = strong(f"{letter}: {start}" if letter else start)
    error: Line = (
        [" Its error: ", code(one_line(finding.signature, limits.width)), "."]
        if letter and finding.signature
        else []
    )
    notes = [f" {one_line(note, 2 * limits.width)}" for note in finding.notes[: limits.items]]
    blocks: list[Block] = [say(headline, *error, *notes)]
    if finding.lead:
        causes = [[one_line(cause, 2 * limits.width)] for cause in finding.explanations[0].causes]
        blocks = [say(headline), *bullets(causes, limits.headlines), say(*error, *notes)]
    if finding.status == "ambiguous" and finding.in_headline < len(finding.explanations):
        items = [[one_line(explanation.text, limits.width)] for explanation in finding.explanations]
        blocks += [say("These fit, the simplest first:"), *bullets(items, limits.items)]
    if finding.difference and _tells_more_than_the_axes(index, finding):
        blocks.append(say("From the nearest pass to a failure, ", finding.difference.summary, "."))
    return blocks


def _tells_more_than_the_axes(index: ReportIndex, finding: Finding) -> bool:
    changes = finding.difference.changes if finding.difference else ()
    axes = {index.label(axis).lower() for axis in index.columns}
    return len(changes) <= 3 and any(c.kind == "package" and c.name.lower() not in axes for c in changes)


def _brief(letter: str, finding: Finding, limits: Limits) -> Line:
    error: Line = [" ", code(one_line(finding.signature, limits.width // 2))] if finding.signature else []
    return [f"{letter}: {one_line(finding.headline, limits.width)}", *error]


def _boundary(index: ReportIndex, boundary: Boundary, limits: Limits) -> list[Block]:
    axis = index.label(boundary.axis)
    if boundary.good is None or boundary.bad is None or boundary.direction is None:
        is_open = index.evidence.search and index.evidence.search.stopped in _CUT_SHORT
        headline = f"No boundary was {'confirmed' if is_open else 'found'} on {axis}."
        return [say(strong(headline))] if index.findings else []
    blocks = [_one_boundary(index, one, limits) for one in (boundary, *boundary.further)[: limits.items]]
    if boundary.further:
        count = 1 + len(boundary.further)
        rest = " results.json has them all." if count > len(blocks) else ""
        blocks.insert(
            0, say(strong(f"There is more than one boundary on {axis}: {count:,} were found."), rest)
        )
    return blocks


def _one_boundary(index: ReportIndex, boundary: Boundary, limits: Limits) -> Block:
    axis, good, bad = index.label(boundary.axis), shown(boundary.good), shown(boundary.bad)
    if boundary.direction == "broke":
        headline = f"Broke between {axis} {good} (passes) and {bad} (fails)."
    else:
        headline = f"Fixed between {axis} {bad} (fails) and {good} (passes)."
    search = index.evidence.search
    if search and search.stopped in _CUT_SHORT:
        headline = f"Not yet confirmed: {headline[0].lower()}{headline[1:]}"
    notes = []
    if boundary.untestable:
        hidden = series([shown(value) for value in boundary.untestable], most=limits.items)
        notes.append(f" Could not be tested: {hidden}.")
    if boundary.confidence is not None:
        # Rounded down, since 99.6% is not certainty.
        notes.append(f" Confidence: {min(99, int(boundary.confidence * 100))}%.")
    return say(strong(headline), *notes)


def _no_finding(index: ReportIndex) -> Block:
    cells, passed = len(index.cells), index.outcomes[Outcome.PASS]
    if not index.has_evidence:
        detail = f" Of {counted(cells, 'cell')}: {tally(index)}." if cells else ""
        return say(strong("No evidence: no cell passed or failed."), detail)
    runs = sum(result.runs for result in index.cells)
    in_runs = f", in {counted(runs, 'run')}" if runs > passed else ""
    if passed == cells:
        everything = "The only cell" if cells == 1 else f"All {cells:,} cells"
        tried = " tried" if index.evidence.search else ""
        return say(strong("Nothing failed."), f" {everything}{tried} passed{in_runs}.")
    if index.outcomes[Outcome.OTHER]:
        headline = "The expected failure did not appear, but other errors did."
    else:
        headline = "Nothing failed in the cells that gave evidence."
    return say(strong(headline), f" Of {counted(cells, 'cell')}: {tally(index)}.")


def _plan(index: ReportIndex) -> Block:
    ready = [result for result in index.cells if result.outcome is Outcome.NOT_RUN]
    cells = counted(len(index.cells), "cell")
    if not ready:
        return say(strong("Plan: no cell can run."), f" Of {cells}: {tally(index)}." if index.cells else "")
    keys = {seen.environment.key for result in ready for seen in result.observations if seen.environment}
    hosts = distinct(result.host for result in ready)
    where = (f", in {counted(len(keys), 'environment')}" if keys else "") + (
        f" on {series(hosts)}" if hosts else ""
    )
    runs = counted(len(ready) * index.evidence.repeat, "run")
    sure = len(ready) - len(index.unchecked)
    headline = f"{sure:,} of {cells} can run" if sure else f"{len(ready):,} of {cells} may run"
    headline += f" and {len(index.unchecked):,} more may" if sure and index.unchecked else ""
    return say(strong(f"Plan: {headline}{where}."), f" That is {runs}. Nothing was built.")


def _search(index: ReportIndex, search: SearchSummary, limits: Limits) -> Block:
    text = f"The {index.mode.noun} {_STOPPED[search.stopped]} {counted(search.runs, 'run')}."
    tried = len(index.cells) - index.outcomes[Outcome.NOT_RUN]
    # A bisection's grid is one line, and it may have tried others before it found the line to hold.
    total = f" of {counted(search.grid_cells, 'cell')}" if tried <= search.grid_cells else " cells"
    text += f" It tried {tried:,}{total}"
    saved = 0 if search.stopped == "interrupted" else search.grid_runs - search.runs
    text += (
        f", and saved {saved:,} of the full grid's {counted(search.grid_runs, 'run')}." if saved > 0 else "."
    )
    return say(text, " ", *sentence(" ".join(search.notes), 4 * limits.width)) if search.notes else say(text)


def _partial(index: ReportIndex) -> list[Block]:
    missing = 0 if index.mode.is_plan or index.mode.is_sample else index.outcomes[Outcome.NOT_RUN]
    facts = ["The run was interrupted."] if index.evidence.interrupted else []
    if missing:
        facts.append(f"{missing:,} of {counted(len(index.cells), 'cell')} did not run.")
    return [say(strong("Partial results."), " ", " ".join(facts))] if facts else []
