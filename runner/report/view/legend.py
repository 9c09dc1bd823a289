"""Under the grid: each error, why cells gave no evidence, and who disagrees. Also the run's notes."""

import re
from collections import defaultdict
from collections.abc import Iterator

from runner.model import CellResult, Outcome
from runner.report.text import distinct, one_line
from runner.report.view.blocks import Block, Limits, Line, Paragraph, Span, bullets, code, say, sentence
from runner.report.view.grid import DISPUTED, mark
from runner.report.view.index import ReportIndex
from runner.wording import counted, series

_Groups = dict[tuple[str | None, str | None], list[CellResult]]  # by reason and signature

_RAN_WITHOUT_EVIDENCE = (Outcome.SKIP, Outcome.OTHER, Outcome.ERROR)


def legend(index: ReportIndex, limits: Limits) -> list[Block]:
    errors = list(_errors(index, limits))
    blocks: list[Block] = [Paragraph(errors[0])] if len(errors) == 1 else bullets(errors, len(errors))
    reasons = [
        line
        for outcome in Outcome
        if not outcome.is_evidence and index.outcomes[outcome]
        for line in _reasons(index, outcome, limits)
    ]
    if reasons and index.has_evidence:
        blocks.append(say("These count neither as a pass nor as a failure:"))
    blocks += bullets(reasons, len(reasons))
    blocks += map(Paragraph, _disputes(index, limits))
    return blocks + (remarks(index, limits) if shows_remarks(index) else [])


def shows_remarks(index: ReportIndex) -> bool:
    """Whether they stay at the top. How a table was read decides what its report is worth."""
    return index.mode.is_hand_made or not index.has_evidence


def remarks(index: ReportIndex, limits: Limits) -> list[Block]:
    lines = [*_uncounted_runs(index, limits), *_notes(index, limits)]
    return bullets(lines, len(lines))


def _errors(index: ReportIndex, limits: Limits) -> Iterator[Line]:
    for letter, finding in list(zip(index.letters, index.findings, strict=True))[: limits.findings]:
        signatures = distinct([finding.signature, *finding.other_signatures])
        if not signatures:
            continue
        line: list[Span | str] = [mark(index, Outcome.FAIL), f" {letter}: "] if letter else []
        for position, signature in enumerate(signatures[:3]):
            line += [", or " if position else "", code(one_line(index.error(signature), limits.width))]
        yield [*line, f", or {counted(len(signatures) - 3, 'other')}" if signatures[3:] else ""]


def _disputes(index: ReportIndex, limits: Limits) -> Iterator[Line]:
    disputed = [result for result in index.cells if result.disputed]
    for result in disputed[: limits.items]:
        sides = one_line(index.without_sources(_sides(result)), limits.width)
        yield [DISPUTED, f": {index.name(result.cell)}: {sides}"]
    if len(disputed) > limits.items:
        yield [DISPUTED, f": {counted(len(disputed) - limits.items, f'more {index.unit}')}"]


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


def _reasons(index: ReportIndex, outcome: Outcome, limits: Limits) -> Iterator[Line]:
    groups: _Groups = defaultdict(list)
    for result in index.cells:
        if result.outcome is outcome and (result.reason or result.signature):
            groups[result.reason, result.signature].append(result)
    if outcome in (Outcome.UNSUPPORTED, Outcome.NO_HOST):
        groups = min((groups, *(_merged(groups, axis) for axis in index.varied)), key=len)
    largest = sorted(groups, key=lambda key: -len(groups[key]))
    for reason, signature in largest[: limits.items]:
        where = _where(index, groups[reason, signature], reason or "")
        line: list[Span | str] = [mark(index, outcome), f" ({where}): " if where else ": "]
        line += sentence(reason or "", limits.width)
        if signature and signature not in (reason or ""):
            line += [": " if reason else "", code(one_line(index.error(signature), limits.width))]
        yield line
    if rest := largest[limits.items :]:
        cells = sum(len(groups[key]) for key in rest)
        yield [mark(index, outcome), f": {cells:,} more, with their reasons in results.json"]


def _merged(groups: _Groups, axis: str) -> _Groups:
    """Reasons that differ only in naming the axis's value, as one: "no host has the GPU A100 or L4"."""
    alike = defaultdict(list)
    for (reason, signature), results in groups.items():
        value, *others = {result.cell.get(axis) for result in results}
        parts = (
            re.split(rf"(?<!\S){re.escape(value)}(?!\S)", reason) if value and reason and not others else []
        )
        alike[tuple(parts) if len(parts) == 2 else reason, signature].append((value, results))
    merged: _Groups = {}
    for (text, signature), members in alike.items():
        if isinstance(text, tuple):
            text = series((str(value) for value, _ in members), "or", most=len(members)).join(text)
        merged[text, signature] = [result for _, results in members for result in results]
    return merged


def _where(index: ReportIndex, results: list[CellResult], reason: str) -> str:
    common = index.common(results)
    cells = counted(len(results), index.unit)
    if all(value in reason for value in common.values()):
        return cells if len(results) > 1 else ""
    return index.describe(common) if len(results) == 1 else f"{cells} with {index.describe(common)}"


def _uncounted_runs(index: ReportIndex, limits: Limits) -> Iterator[Line]:
    """Runs that gave no evidence in cells where others did, which the grid cannot show."""
    groups = defaultdict(list)
    for result in index.cells:
        for seen in result.observations if result.runs else ():
            if seen.outcome in _RAN_WITHOUT_EVIDENCE:
                groups[seen.outcome, seen.reason or seen.signature].append(result)
    for (outcome, reason), results in list(groups.items())[: limits.items]:
        common = index.describe(index.common(results))
        runs = counted(len(results), "run") + (f" with {common}" if common else "")
        why = [": ", *sentence(reason, limits.width)] if reason else []
        yield [mark(index, outcome), f" ({runs}, not counted)", *why]


def _notes(index: ReportIndex, limits: Limits) -> Iterator[Line]:
    notes = list(index.evidence.notes)
    if not index.mode.is_hand_made:
        notes += [seen.note for result in index.cells for seen in result.observations if seen.note]
    reasons = distinct(result.reason for result in index.cells if result.cell in index.unchecked)
    notes = [note for note in distinct(notes) if not any(note in reason for reason in reasons)]
    for note in notes[: limits.items]:
        yield sentence(index.without_sources(note), 2 * limits.width)
    if len(notes) > limits.items:
        yield [f"{counted(len(notes) - limits.items, 'more note')}, in results.json"]
