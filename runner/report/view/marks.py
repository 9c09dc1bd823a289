"""What one place of the grid says about the cells in it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from runner.model import CellResult, Outcome
from runner.report.text import distinct, measure
from runner.report.view.blocks import Line, Span, Tone
from runner.report.view.index import ReportIndex

_MARKS: dict[Outcome, tuple[str, Tone]] = {
    Outcome.PASS: ("pass", "pass"),
    Outcome.FAIL: ("fail", "fail"),
    Outcome.FLAKY: ("flaky", "mixed"),
    Outcome.SKIP: ("skip", "quiet"),
    Outcome.OTHER: ("other", "trouble"),
    Outcome.ERROR: ("error", "trouble"),
    Outcome.UNBUILDABLE: ("unbuildable", "trouble"),
    Outcome.UNSUPPORTED: ("n/a", "quiet"),
    Outcome.NO_HOST: ("no-host", "quiet"),
    Outcome.NOT_RUN: ("not run", "quiet"),
}
UNTRIED = Span("untried", tone="quiet")
ABSENT = Span("–", tone="quiet")
MIXED = Span("mixed", "strong", "mixed")
DISPUTED = Span("disputed", "strong", "mixed")


def mark(subject: ReportIndex, outcome: Outcome) -> Span:
    if outcome is Outcome.NOT_RUN and subject.mode.is_plan:
        return Span("can run")
    if outcome is Outcome.NOT_RUN and subject.mode.is_sample:
        return UNTRIED
    word, tone = _MARKS[outcome]
    return Span(word, "strong" if tone in ("fail", "mixed") else "plain", tone)


def entry(subject: ReportIndex, results: Sequence[CellResult]) -> Line:
    """The evidence as one word with its counts, then every cell that gave none, then the metric."""
    evidence = [result for result in results if result.outcome.is_evidence]
    line = _evidence(subject, evidence) if evidence else []
    others = Counter(result.outcome for result in results if not result.outcome.is_evidence)
    for outcome, cells in others.items():
        line += [", " if line else "", mark(subject, outcome), f" ×{cells:,}" if len(results) > 1 else ""]
    metrics = sorted(result.metric for result in results if result.metric is not None)
    if metrics:
        line.append(
            " · " + " to ".join(distinct([measure(metrics[end], subject.evidence.metric) for end in (0, -1)]))
        )
    return line


def _evidence(subject: ReportIndex, results: Sequence[CellResult]) -> list[Span | str]:
    outcomes = {result.outcome for result in results}
    if any(result.disputed for result in results):
        word = DISPUTED
    else:
        word = mark(subject, results[0].outcome) if len(outcomes) == 1 else MIXED
    line: list[Span | str] = [word]
    letters = distinct(letter for result in results for letter in subject.letters_of.get(result.cell, ()))
    if letters:
        line.append(" " + "+".join(sorted(letters)[:3]) + ("+…" if len(letters) > 3 else ""))
    runs = sum(result.runs for result in results)
    if runs > 1:
        line.append(f" {sum(result.failures for result in results):,}/{runs:,}")
    return line
