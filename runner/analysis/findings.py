"""One finding for each way in which cells failed."""

from collections.abc import Callable, Mapping, Sequence

from runner.analysis.conditions import example_rows
from runner.analysis.difference import difference
from runner.analysis.failure import FailureAnalysis
from runner.analysis.inference.rows import Signatures, group_of, signature_groups
from runner.analysis.sentences import IN_HEADLINE, headline, lead, notes
from runner.analysis.suggestions import Proposals, repeats, suggest
from runner.model import Cell, CellResult, Difference, Evidence, Finding

_MOST_WORDINGS = 20


def findings(
    evidence: Evidence, results: Sequence[CellResult], runnable: Callable[[Cell], bool] | None
) -> tuple[Finding, ...]:
    """Analyses each error, and joins those that prove to be one failure in different words."""
    observed = {result.cell: result.observations for result in results}

    def analysed(signatures: Signatures) -> FailureAnalysis:
        return FailureAnalysis(evidence, group_of(observed, signatures))

    wordings: list[list[FailureAnalysis]] = []
    # A bisection follows pass and fail, whatever the wording, and its finding must say the same.
    pooled = evidence.expect is not None or evidence.mode.pools_failures
    for failure in map(analysed, signature_groups(observed, pooled)):
        alike = next((some for some in wordings if any(_are_alike(one, failure) for one in some)), None)
        if alike is None:
            wordings.append([failure])
        else:
            alike.append(failure)
    failures = [
        some[0] if len(some) == 1 else analysed(tuple(text for one in some for text in one.group.signatures))
        for some in wordings
    ]
    proposals = Proposals(evidence, results, runnable)
    by_cell = {result.cell: result for result in results}
    return tuple(_finding(failure, proposals, by_cell) for failure in failures)


def _are_alike(first: FailureAnalysis, second: FailureAnalysis) -> bool:
    """Whether two errors are one failure: they track the same axes, which do not tell them apart."""
    statuses = {first.conclusion.status, second.conclusion.status}
    if statuses == {"everywhere"}:
        return _failing_at(first, None) == _failing_at(second, None)
    if not first.conclusion.candidates or not second.conclusion.candidates:
        return False
    axes, other_axes = (
        sorted(failure.table.dimensions[column].axis for column in failure.conclusion.candidates[0].columns)
        for failure in (first, second)
    )
    if axes != other_axes:
        return False
    here, there = _failing_at(first, axes), _failing_at(second, axes)
    return 2 * len(here & there) >= min(len(here), len(there))


def _failing_at(failure: FailureAnalysis, axes: Sequence[str] | None) -> set[object]:
    rows = failure.rows(failure.table.failures > 0)
    return {row.cell if axes is None else tuple(map(row.values.get, axes)) for row in rows}


def _finding(failure: FailureAnalysis, proposals: Proposals, results: Mapping[Cell, CellResult]) -> Finding:
    group, conclusion, evidence = failure.group, failure.conclusion, proposals.evidence
    table, explanations = failure.table, failure.explanations
    next_cells, repeat = suggest(conclusion, explanations[0].gaps if explanations else (), proposals)
    boundary = evidence.boundary
    passing, example = example_rows(conclusion, boundary.axis if boundary else None)
    shown = [seen for seen in table.rows[example].observations if seen.failures]
    shown.sort(key=lambda seen: seen.signature != group.signatures[0])
    failing = [shown[0].cell, *(row.cell for row in table.rows if row.failed)]
    changes = None
    if passing is not None and explanations:
        changes = _changes(results[table.rows[passing].cell], results[failing[0]])
    return Finding(
        signature=group.signatures[0],
        status=conclusion.status,
        headline=headline(failure),
        explanations=explanations,
        in_headline=min(len(explanations), IN_HEADLINE),
        irrelevant=tuple(failure.irrelevant),
        confounded_with=(*(one.fact for one in failure.confounders), *["time"] * failure.follows_order),
        next=next_cells,
        next_repeat=repeat,
        to_repeat=repeats(conclusion),
        lead=lead(failure),
        notes=notes(failure),
        other_signatures=tuple(filter(None, group.signatures[1:]))[:_MOST_WORDINGS],
        failing=tuple(dict.fromkeys(failing)),
        excerpt=next((seen.excerpt for seen in shown if seen.excerpt), None),
        difference=changes,
    )


def _changes(passing: CellResult, failing: CellResult) -> Difference | None:
    """The difference between two cells; None where their environments were not recorded."""
    is_recorded = all(
        any(seen.environment or seen.resolved for seen in result.observations)
        for result in (passing, failing)
    )
    return difference(passing, failing) if is_recorded else None
