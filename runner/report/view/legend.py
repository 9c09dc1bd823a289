"""Under the grid: each error, why cells gave no evidence, who disagrees, and the run's notes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from runner.model import CellResult, Outcome
from runner.report.text import distinct, one_line
from runner.report.view.blocks import Block, Limits, Line, Span, bullets, code, sentence
from runner.report.view.index import ReportIndex
from runner.report.view.marks import DISPUTED, mark
from runner.wording import counted

_RAN_WITHOUT_EVIDENCE = (Outcome.SKIP, Outcome.OTHER, Outcome.ERROR)


def legend(subject: ReportIndex, room: Limits) -> list[Block]:
    lines = [*_errors(subject, room), *_disputes(subject, room)]
    for outcome in Outcome:
        if not outcome.is_evidence and subject.outcomes[outcome]:
            lines += _reasons(subject, outcome, room)
    lines += _uncounted_runs(subject, room)
    lines += _notes(subject, room)
    return bullets(lines, len(lines))


def _errors(subject: ReportIndex, room: Limits) -> Iterator[Line]:
    for letter, finding in list(zip(subject.letters, subject.findings, strict=True))[: room.findings]:
        signatures = distinct([finding.signature, *finding.other_signatures])
        if not signatures:
            continue
        line: list[Span | str] = [mark(subject, Outcome.FAIL), f" {letter}: " if letter else ": "]
        # A bisection counts every failure alike, without having shown that they are one.
        joint = ", or " if subject.mode.pools_failures else ", also worded "
        for index, signature in enumerate(signatures[:3]):
            line += [joint if index else "", code(one_line(signature, room.width))]
        yield [*line, f", and in {counted(len(signatures) - 3, 'more way')}" if signatures[3:] else ""]


def _disputes(subject: ReportIndex, room: Limits) -> Iterator[Line]:
    disputed = [result for result in subject.cells if result.disputed]
    for result in disputed[: room.items]:
        yield [DISPUTED, f": {subject.name(result.cell)}: {one_line(_sides(result), room.width)}"]
    if len(disputed) > room.items:
        yield [DISPUTED, f": {counted(len(disputed) - room.items, 'more cell')}"]


def _sides(result: CellResult) -> str:
    sides = defaultdict(list)
    for seen in result.observations:
        if seen.runs:
            sides[" on ".join(distinct([seen.source, seen.host]))].append(seen)
    return "; ".join(
        f"{sum(seen.failures for seen in side)} of {counted(sum(seen.runs for seen in side), 'run')} failed"
        + (f" in {source}" if source else "")
        for source, side in sides.items()
    )


def _reasons(subject: ReportIndex, outcome: Outcome, room: Limits) -> Iterator[Line]:
    groups = defaultdict(list)
    for result in subject.cells:
        if result.outcome is outcome and (result.reason or result.signature):
            groups[result.reason, result.signature].append(result)
    largest = sorted(groups, key=lambda key: -len(groups[key]))
    for reason, signature in largest[: room.items]:
        where = _where(subject, groups[reason, signature], reason or "")
        line: list[Span | str] = [mark(subject, outcome), f" ({where}): " if where else ": "]
        line += sentence(reason or "", room.width)
        if signature and signature not in (reason or ""):
            line += [": " if reason else "", code(one_line(signature, room.width))]
        yield line
    if rest := largest[room.items :]:
        cells = sum(len(groups[key]) for key in rest)
        yield [mark(subject, outcome), f": {counted(cells, 'more cell')}, with their reasons in results.json"]


def _where(subject: ReportIndex, results: list[CellResult], reason: str) -> str:
    common = subject.common(results)
    cells = counted(len(results), "cell")
    if all(value in reason for value in common.values()):
        return cells if len(results) > 1 else ""
    return subject.describe(common) if len(results) == 1 else f"{cells} with {subject.describe(common)}"


def _uncounted_runs(subject: ReportIndex, room: Limits) -> Iterator[Line]:
    """Runs that gave no evidence in cells where others did, which the grid cannot show."""
    groups = defaultdict(list)
    for result in subject.cells:
        for seen in result.observations if result.runs else ():
            if seen.outcome in _RAN_WITHOUT_EVIDENCE:
                groups[seen.outcome, seen.reason or seen.signature].append(result)
    for (outcome, reason), results in list(groups.items())[: room.items]:
        common = subject.describe(subject.common(results))
        runs = counted(len(results), "run") + (f" with {common}" if common else "")
        why = [": ", *sentence(reason, room.width)] if reason else []
        yield [mark(subject, outcome), f" ({runs}, not counted)", *why]


def _notes(subject: ReportIndex, room: Limits) -> Iterator[Line]:
    notes = list(subject.evidence.notes)
    if not subject.mode.is_hand_made:
        notes += [seen.note for result in subject.cells for seen in result.observations if seen.note]
    notes = distinct(notes)
    for note in notes[: room.items]:
        yield sentence(note, 2 * room.width)
    if len(notes) > room.items:
        yield [f"{counted(len(notes) - room.items, 'more note')}, in results.json"]
