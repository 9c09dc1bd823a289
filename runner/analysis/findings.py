"""One finding for each way in which cells failed."""

from collections.abc import Callable, Mapping, Sequence

from runner.analysis.conditions import example_rows
from runner.analysis.confounding import named, pin
from runner.analysis.difference import difference
from runner.analysis.errors import failures
from runner.analysis.failure import FailureAnalysis
from runner.analysis.sentences import IN_HEADLINE, Doubt, headline, lead, notes, rival
from runner.analysis.suggestions import Proposals, repeats, suggest
from runner.model import Cell, CellResult, Difference, Evidence, Finding

_MOST_WORDINGS = 20


def findings(
    evidence: Evidence, results: Sequence[CellResult], runnable: Callable[[Cell], bool] | None
) -> tuple[Finding, ...]:
    observed = {result.cell: result.observations for result in results}
    proposals = Proposals(evidence, results, runnable)
    by_cell = {result.cell: result for result in results}
    return tuple(_finding(failure, proposals, by_cell) for failure in failures(evidence, observed))


def _finding(failure: FailureAnalysis, proposals: Proposals, results: Mapping[Cell, CellResult]) -> Finding:
    group, conclusion, evidence = failure.group, failure.conclusion, proposals.evidence
    table, explanations = failure.table, failure.explanations
    next_cells, repeat = suggest(conclusion, explanations[0].gaps if explanations else (), proposals)
    pinned = pin(failure.confounders)
    if pinned:
        is_settled = conclusion.status == "tracks"
        next_cells = (pinned.cell, *next_cells) if is_settled else (*next_cells, pinned.cell)
    boundary = evidence.boundary
    passing, example = example_rows(conclusion, boundary.axis if boundary else None)
    shown = [seen for seen in table.rows[example].observations if seen.failures]
    shown.sort(key=lambda seen: seen.signature != group.signatures[0])
    failing = [shown[0].cell, *(row.cell for row in table.rows if row.failed)]
    changes = None
    if passing is not None and explanations:
        changes = _changes(results[table.rows[passing].cell], results[failing[0]])
    said = notes(failure)
    return Finding(
        signature=group.signatures[0],
        status=conclusion.status,
        headline=headline(failure),
        explanations=explanations,
        in_headline=min(len(explanations), IN_HEADLINE),
        irrelevant=tuple(failure.irrelevant),
        confounded_with=(
            *(one.fact for one in named(failure.confounders)),
            *["time"] * failure.follows_order,
        ),
        next=next_cells,
        next_repeat=repeat,
        pin=pinned,
        to_repeat=repeats(conclusion),
        lead=lead(failure),
        notes=tuple(map(str, said)),
        doubts=tuple(str(note) for note in said if isinstance(note, Doubt)),
        rival=next(rival(failure), None),
        other_signatures=tuple(filter(None, group.signatures[1:]))[:_MOST_WORDINGS],
        failing=tuple(dict.fromkeys(failing)),
        excerpt=next((seen.excerpt for seen in shown if seen.excerpt), None),
        difference=changes,
    )


def _changes(passing: CellResult, failing: CellResult) -> Difference | None:
    """The difference between two cells; None if one failed in another way, or was not recorded."""
    is_recorded = all(
        any(seen.environment or seen.resolved for seen in result.observations)
        for result in (passing, failing)
    )
    return difference(passing, failing) if is_recorded and passing.failures < passing.runs else None
