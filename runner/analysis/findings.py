"""One finding for each way in which cells failed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod

from runner.analysis.account import FailureAnalysis
from runner.analysis.conditions import explanation
from runner.analysis.confounding import confounders, hidden_causes, irrelevant
from runner.analysis.difference import difference
from runner.analysis.examples import example_rows
from runner.analysis.inference.explanations import Reading, read
from runner.analysis.inference.likelihood import CONTROLLED, STEADY, USUAL, Priors
from runner.analysis.inference.posterior import fit
from runner.analysis.inference.rows import Group, Signatures, group_of, signature_groups
from runner.analysis.inference.table import Table, dimensions_of, encode
from runner.analysis.inference.terms import Dimension, in_listed_order
from runner.analysis.notes import headline, notes
from runner.analysis.suggestions import Proposals, suggest
from runner.model import Cell, CellResult, Difference, Evidence, Finding

_MOST_WORDINGS = 20
_NEARLY_ALL = 0.75  # real grids have holes


@dataclass(frozen=True)
class _Failure:
    group: Group
    reading: Reading


def findings(
    evidence: Evidence, results: Sequence[CellResult], runnable: Callable[[Cell], bool] | None
) -> tuple[Finding, ...]:
    observed = {result.cell: result.observations for result in results}

    def study(signatures: Signatures) -> _Failure:
        group = group_of(observed, signatures)
        table = Table(_dimensions(evidence, group), group.rows)
        reading = read(fit(table, _priors(evidence, table)))
        if reading.candidates and not reading.candidates[0].is_exact and _follows_the_machine(table):
            reading = Reading(reading.posterior, "unexplained")
        return _Failure(group, reading)

    wordings: list[list[_Failure]] = []
    # A bisection follows pass and fail, whatever the wording, and its finding must say the same.
    pooled = evidence.expect is not None or evidence.mode.pools_failures
    for failure in map(study, signature_groups(observed, pooled)):
        twins = next((some for some in wordings if any(_are_alike(one, failure) for one in some)), None)
        if twins is None:
            wordings.append([failure])
        else:
            twins.append(failure)
    failures = [
        some[0] if len(some) == 1 else study(tuple(text for one in some for text in one.group.signatures))
        for some in wordings
    ]
    proposals = Proposals(evidence, results, runnable)
    by_cell = {result.cell: result for result in results}
    return tuple(_finding(failure, proposals, by_cell) for failure in failures)


def _dimensions(evidence: Evidence, group: Group) -> list[Dimension]:
    boundary = evidence.boundary
    listed = boundary.axis if boundary and boundary.axis.startswith("arg.") else None
    return [
        in_listed_order(one, evidence.axes[one.axis]) if one.axis == listed else one
        for one in dimensions_of(evidence.axes, group.rows)
    ]


def _follows_the_machine(table: Table) -> bool:
    """Then an axis that fits only some of the runs does so by the luck of their placement."""
    return any(one.fact in ("host", "gpu") for one in hidden_causes(table))


def _priors(evidence: Evidence, table: Table) -> Priors:
    if evidence.steady:
        return STEADY
    hosts = {seen.host for row in table.rows for seen in row.observations}
    is_whole = len(table.rows) >= _NEARLY_ALL * prod(len(one.values) for one in table.dimensions)
    is_controlled = is_whole and len(hosts) == 1 and None not in hosts
    return CONTROLLED if is_controlled and table.is_steady else USUAL


def _are_alike(first: _Failure, second: _Failure) -> bool:
    """Two wordings are one failure if they track the same axes, and those axes do not tell them apart."""
    statuses = {first.reading.status, second.reading.status}
    if statuses == {"everywhere"}:
        return _failing_at(first, None) == _failing_at(second, None)
    if not first.reading.candidates or not second.reading.candidates:
        return False
    axes, other_axes = (
        sorted(
            failure.reading.table.dimensions[column].axis for column in failure.reading.candidates[0].columns
        )
        for failure in (first, second)
    )
    if axes != other_axes:
        return False
    here, there = _failing_at(first, axes), _failing_at(second, axes)
    return 2 * len(here & there) >= min(len(here), len(there))


def _failing_at(failure: _Failure, axes: Sequence[str] | None) -> set[object]:
    table = failure.reading.table
    rows = table.rows_where(table.failures > 0)
    return {row.cell if axes is None else tuple(map(row.values.get, axes)) for row in rows}


def _finding(failure: _Failure, proposals: Proposals, results: Mapping[Cell, CellResult]) -> Finding:
    group, reading, evidence = failure.group, failure.reading, proposals.evidence
    table = reading.table
    masked = encode(table.dimensions, group.masked)
    explanations = tuple(explanation(table, one, evidence, masked) for one in reading.candidates)
    account = FailureAnalysis(
        evidence, group, reading, explanations, irrelevant(reading), confounders(reading)
    )
    next_cells, repeat = suggest(reading, explanations[0].gaps if explanations else (), proposals)
    boundary = evidence.boundary
    passing, example = example_rows(reading, boundary.axis if boundary else None)
    shown = [seen for seen in table.rows[example].observations if seen.failures]
    shown.sort(key=lambda seen: seen.signature != group.signatures[0])
    failing = [shown[0].cell, *(row.cell for row in table.rows if row.failed)]
    changes = None
    if passing is not None and explanations:
        changes = _changes(results[table.rows[passing].cell], results[failing[0]])
    return Finding(
        signature=group.signatures[0],
        status=reading.status,
        headline=headline(account),
        explanations=explanations,
        irrelevant=tuple(account.irrelevant),
        confounded_with=tuple(one.fact for one in account.confounders),
        next=next_cells,
        next_repeat=repeat,
        notes=notes(account),
        other_signatures=tuple(filter(None, group.signatures[1:]))[:_MOST_WORDINGS],
        failing=tuple(dict.fromkeys(failing)),
        excerpt=next((seen.excerpt for seen in shown if seen.excerpt), None),
        difference=changes,
    )


def _changes(passing: CellResult, failing: CellResult) -> Difference | None:
    """Rows gathered by hand say nothing beyond their own columns."""
    is_recorded = all(
        any(seen.environment or seen.resolved for seen in result.observations)
        for result in (passing, failing)
    )
    return difference(passing, failing) if is_recorded else None
