"""The top of a report: what was found, in plain words, with each doubt that changes its meaning."""

from collections.abc import Iterator

from runner.model import COMMIT, Boundary, Finding, Outcome, Triage
from runner.report.text import distinct, one_line, without_folders
from runner.report.view.blocks import (
    Block,
    Limits,
    Line,
    Paragraph,
    bullets,
    code,
    link,
    said,
    say,
    sentence,
    strong,
)
from runner.report.view.culprits import culprit_sentences, culprit_summary
from runner.report.view.diagnosis import diagnosis_summary
from runner.report.view.grid import marks
from runner.report.view.groups import group_summary
from runner.report.view.index import ReportIndex, shown
from runner.report.view.installs import expected_installs
from runner.report.view.numbers import number_boundary, number_summary
from runner.wording import HIDDEN_ERRORS, counted, series

_CUT_SHORT = ("budget", "interrupted")


def summary(index: ReportIndex, limits: Limits) -> list[Block]:
    triage = index.triage
    # Each kind of result has its sentence here, the most precise first. Its statistics go in `certainty`.
    results = [
        *expected_installs(index),
        *(culprit_sentences(triage.on_culprits, limits) if triage and triage.on_culprits else []),
        *(_boundary(index, index.boundary, limits) if index.boundary else []),
        *(culprit_summary(index, index.shrinking, limits) if index.shrinking else _findings(index, limits)),
        *group_summary(index, limits),
        *number_summary(index, limits),
    ]
    if not results:
        results = [_plan(index) if index.mode.is_plan else _no_finding(index)]
    return [
        *results,
        *(_steps(index, triage, limits) if triage else []),
        *diagnosis_summary(index, limits),
        *(said(triage.notes, limits) if triage else []),
        *_unfinished(index, limits),
        *_warnings(index, limits),
    ]


def lacks_boundary(index: ReportIndex) -> bool:
    """Whether a bisection found none. Its notes then say why, and belong at the top."""
    return index.mode.finds_boundary and not (index.boundary and index.boundary.direction)


def repeats_boundary(index: ReportIndex, finding: Finding) -> bool:
    """Whether the boundary's sentence says all that the finding's headline does."""
    boundary, triage = index.boundary, index.triage
    if triage and triage.on_culprits and not finding.rival:  # the culprits lead, so the finding need not
        on_axis = [one for one in triage.boundaries if [one.axis] == index.tracked]
        boundary = on_axis[0] if len(on_axis) == 1 and _has_sentence(index, triage, on_axis[0]) else None
    if not (boundary and boundary.direction) or len(index.findings) > 1:
        return False
    if boundary.axis == COMMIT and not index.outcomes[Outcome.FLAKY]:  # a condition knows no branches
        return set(index.tracked) == {COMMIT}
    if finding.status != "tracks":
        return False
    is_clean = not index.outcomes[Outcome.FLAKY] and finding.headline.startswith("Fails when")
    return is_clean and index.tracked == [boundary.axis]


def tally(index: ReportIndex) -> str:
    order = list(Outcome)
    words = marks(index, sorted(index.cells, key=lambda result: order.index(result.outcome)))
    return ", ".join(f"{count:,} {word.text}" for word, count in words.items())


def _findings(index: ReportIndex, limits: Limits) -> list[Block]:
    named = list(zip(index.letters, index.findings, strict=True))
    shared = [HIDDEN_ERRORS] * any(HIDDEN_ERRORS in finding.doubts for finding in index.findings)
    blocks = [block for pair in named[: limits.findings] for block in _finding(index, *pair, limits)]
    blocks += said(shared, limits)
    return blocks + bullets(
        [_brief(index, *pair, limits) for pair in named[limits.findings :]], limits.headlines
    )


def _finding(index: ReportIndex, letter: str, finding: Finding, limits: Limits) -> list[Block]:
    start = finding.lead or finding.headline
    headline = strong(f"{letter}: {start}" if letter else start)
    doubts = [doubt for doubt in finding.doubts[: limits.items] if doubt != HIDDEN_ERRORS]
    has_culprits = index.triage and index.triage.on_culprits
    if finding.difference and not has_culprits and _tells_more_than_the_axes(index, finding):
        doubts.append(f"Between the closest pass and failure, {without_folders(finding.difference.summary)}.")
    if repeats_boundary(index, finding):
        return said(doubts, limits)
    if finding.lead:
        causes = [[one_line(cause, 2 * limits.width)] for cause in finding.explanations[0].causes]
        return [say(headline), *bullets(causes, limits.headlines), *said(doubts, limits)]
    blocks: list[Block] = [say(headline, *(f" {one_line(doubt, 2 * limits.width)}" for doubt in doubts))]
    if finding.status == "ambiguous" and finding.in_headline < len(finding.explanations):
        items = [[one_line(explanation.text, limits.width)] for explanation in finding.explanations]
        blocks += [say("These fit, the simplest first:"), *bullets(items, limits.items)]
    return blocks


def _tells_more_than_the_axes(index: ReportIndex, finding: Finding) -> bool:
    changes = finding.difference.changes if finding.difference else ()
    axes = {index.label(axis).lower() for axis in index.columns}
    return len(changes) <= 3 and any(
        c.kind in ("package", "build") and c.name.lower() not in axes for c in changes
    )


def _brief(index: ReportIndex, letter: str, finding: Finding, limits: Limits) -> Line:
    signature = finding.signature
    error: Line = [" ", code(one_line(index.error(signature), limits.width // 2))] if signature else []
    return [f"{letter}: {one_line(finding.headline, limits.width)}", *error]


def _boundary(index: ReportIndex, boundary: Boundary, limits: Limits) -> list[Block]:
    axis = index.label(boundary.axis)
    if boundary.good is None or boundary.bad is None or boundary.direction is None:
        is_open = index.evidence.search and index.evidence.search.stopped in _CUT_SHORT
        headline = f"No boundary was {'confirmed' if is_open else 'found'} on {axis}."
        return [say(strong(headline))] if index.findings else []
    blocks = [
        block
        for one in (boundary, *boundary.further)[: limits.items]
        for block in (
            *_commit(index, one, limits),
            _one_boundary(index, one, limits, leads=not one.commit),
            *_source(one, limits),
        )
    ]
    if boundary.further:
        count = 1 + len(boundary.further)
        rest = " results.json has them all." if count > limits.items else ""
        blocks.insert(
            0, say(strong(f"There is more than one boundary on {axis}: {count:,} were found."), rest)
        )
    return blocks


def _steps(index: ReportIndex, triage: Triage, limits: Limits) -> Iterator[Block]:
    """The commit first, where there is one: it makes a link to the whole range needless."""
    commits = [block for one in triage.boundaries for block in _commit(index, one, limits)]
    yield from commits
    for one in [one for one in triage.boundaries if not one.commit][: limits.items]:
        if _has_sentence(index, triage, one):
            yield _one_boundary(index, one, limits, leads=False)
        yield from [] if commits else _source(one, limits)


def _has_sentence(index: ReportIndex, triage: Triage, boundary: Boundary) -> bool:
    """Whether neither a commit's sentence nor the culprits' tells of the boundary already."""
    change = f"{index.label(boundary.axis)} {boundary.good} → {boundary.bad}"
    return not boundary.commit and change not in "".join(triage.on_culprits[:1])


def _one_boundary(index: ReportIndex, boundary: Boundary, limits: Limits, leads: bool = True) -> Paragraph:
    axis, good, bad = index.label(boundary.axis), shown(boundary.good), shown(boundary.bad)
    if boundary.direction == "broke":
        headline = f"Broke between {axis} {good} (passes) and {bad} (fails)."
    elif boundary.metric:
        headline = number_boundary(index, boundary, f"between {axis} {good} and {bad}")
    elif boundary.direction == "changed" and (compared := index.report.comparison):
        headline = f"{compared.subject} changed between {axis} {good} and {bad}"
        headline += f", but {compared.rival}." if compared.rival else "."
    else:
        headline = f"Fixed between {axis} {bad} (fails) and {good} (passes)."
    # In a triage the finding stands above, and says it.
    if not index.triage and (rival := next((one.rival for one in index.findings if one.rival), None)):
        headline = f"{headline[:-1]}, but {rival}."
    search = index.evidence.search
    if search and search.stopped in _CUT_SHORT:
        headline = f"Not yet confirmed: {headline[0].lower()}{headline[1:]}"
    notes = []
    if boundary.untestable:
        hidden = series([shown(value) for value in boundary.untestable], most=limits.items)
        notes.append(f" Could not be tested: {hidden}.")
    return say(strong(headline) if leads else headline, *notes)


def _commit(index: ReportIndex, boundary: Boundary, limits: Limits) -> list[Block]:
    if (commit := boundary.commit) is None:
        return []
    what = {"broke": "First bad commit", "fixed": "Fixed by commit"}.get(
        str(boundary.direction), "Changed by commit"
    )
    if index.evidence.search and index.evidence.search.stopped in _CUT_SHORT:
        what = f"Not yet confirmed. {what}"
    subject, author = one_line(commit.subject, limits.width), one_line(commit.author, limits.width)
    named: Line = [
        strong(f"{what}: {shown(commit.sha)}"),
        " ",
        code(subject),
        f", by {author} on {commit.date[:10]}.",
    ]
    address: Line = [" ", link(commit.url)] if commit.url else []
    return [say(*named, *address), *said(commit.notes, limits)]


def _source(boundary: Boundary, limits: Limits) -> list[Block]:
    if (source := boundary.source) is None:
        return []
    return [*said([source.text], limits), *(say(link(url)) for url in (source.url, source.other_url) if url)]


def _no_finding(index: ReportIndex) -> Block:
    cells, passed, search = len(index.cells), index.outcomes[Outcome.PASS], index.evidence.search
    in_all = f" Of {counted(cells, index.unit)}: {tally(index)}." if cells else ""
    if not index.has_evidence:
        return say(strong("No result: nothing passed or failed."), in_all)
    runs = sum(result.runs for result in index.cells)
    in_runs = f", in {counted(runs, 'run')}" if runs > passed else ""
    untried = search.grid_cells - cells if search else 0
    left = f" Another {untried:,} went untried." if untried > 0 else ""
    if passed == cells:
        everything = {1: f"The only {index.unit}", 2: f"Both {index.unit}s"}
        every = everything.get(cells, f"All {counted(cells, index.unit)}")
        return say(strong("Nothing failed."), f" {every}{' tried' if search else ''} passed{in_runs}.", left)
    if index.outcomes[Outcome.OTHER]:
        headline = "The expected failure did not appear, but other errors did."
    else:
        headline = "Nothing that could be tested failed."
    return say(strong(headline), in_all, left)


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


def _unfinished(index: ReportIndex, limits: Limits) -> list[Block]:
    search = index.evidence.search
    missing = 0 if index.mode.is_plan or index.mode.is_sample else index.outcomes[Outcome.NOT_RUN]
    facts = ["The run was interrupted."] if index.evidence.interrupted else []
    if search and search.stopped == "budget" and not (index.triage and index.triage.notes):
        facts.append(f"The {index.mode.noun} stopped at its budget, before it was sure.")
    if missing:
        facts.append(f"{missing:,} of {counted(len(index.cells), index.unit)} did not run.")
    why = said(search.notes, limits) if search and lacks_boundary(index) else []
    return [*why, *([say(strong("Partial results."), " ", " ".join(facts))] if facts else [])]


def _warnings(index: ReportIndex, limits: Limits) -> list[Block]:
    warnings = index.report.warnings
    blocks: list[Block] = [
        say(strong("Warning:"), " ", *sentence(index.without_sources(text), 2 * limits.width))
        for text in warnings[: limits.items]
    ]
    if len(warnings) > limits.items:
        blocks.append(say(f"results.json has {counted(len(warnings) - limits.items, 'more warning')}."))
    return blocks
