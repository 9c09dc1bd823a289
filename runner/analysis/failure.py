"""Fits the model to one failure, and works out what a finding says about it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import prod

from runner.analysis.conditions import explanation
from runner.analysis.confounding import Confounder, confounders, hidden_causes
from runner.analysis.inference.explanations import Candidate, Conclusion, conclude
from runner.analysis.inference.likelihood import BISECTING, CONTROLLED, STEADY, USUAL, Priors
from runner.analysis.inference.posterior import fit
from runner.analysis.inference.rows import EvidenceRow, Group
from runner.analysis.inference.table import Bools, EvidenceTable, dimensions_of, encode
from runner.analysis.inference.terms import Dimension, in_listed_order
from runner.analysis.irrelevance import irrelevant, still_failing
from runner.axes.kinds import kind_of
from runner.model import COMMIT, Boundary, Cell, Evidence, Explanation

_LIKELY = 0.9
_NEARLY_ALL = 0.75  # real grids have holes


class FailureAnalysis:
    """What is known about one failure. Each part is computed once, when it is first needed."""

    def __init__(self, evidence: Evidence, group: Group) -> None:
        self.evidence = evidence
        self.group = group
        self.table = EvidenceTable(_dimensions(evidence, group), group.rows)

    @cached_property
    def conclusion(self) -> Conclusion:
        found = conclude(fit(self.table, _priors(self.evidence, self.table)))
        is_partial = found.candidates and not found.candidates[0].is_exact
        # Where the machine decides, an axis that fits only some runs does so by the luck of their placement.
        if is_partial and any(one.fact in ("host", "gpu") for one in self._hidden_causes):
            return Conclusion(found.posterior, "unexplained")
        if found.status == "tracks" and not self._agrees_with_bisection(found.candidates[0]):
            return replace(found, status="tentative")
        return found

    def _agrees_with_bisection(self, candidate: Candidate) -> bool:
        """A condition on the bisected axis needs a confirmed boundary, and must part the sides of each."""
        boundary, dimensions = self.evidence.boundary, self.table.dimensions
        if not boundary or all(dimensions[column].axis != boundary.axis for column in candidate.columns):
            return True
        inside = {row.cell for row in self.rows(candidate.surely)}
        return all(
            one.good is not None
            and one.bad is not None
            and Cell({**one.held, one.axis: one.good}) not in inside
            and Cell({**one.held, one.axis: one.bad}) in inside
            for one in (boundary, *boundary.further)
        )

    @cached_property
    def explanations(self) -> tuple[Explanation, ...]:
        masked = encode(self.table.dimensions, self.group.masked)
        return tuple(
            explanation(self.table, one, self.evidence, masked) for one in self.conclusion.candidates
        )

    @cached_property
    def irrelevant(self) -> list[str]:
        observed = defaultdict(list)
        for seen in self.evidence.observations:
            observed[seen.cell].append(seen)
        return irrelevant(self.conclusion, observed)

    @cached_property
    def still_failing(self) -> dict[str, list[str]]:
        return still_failing(self.conclusion)

    @property
    def follows_order(self) -> bool:
        """Whether the order of the runs explains the failure better than any axis, and than chance."""
        return self.conclusion.status == "unexplained" and self.conclusion.posterior.order > _LIKELY

    @cached_property
    def confounders(self) -> list[Confounder]:
        candidates = self.conclusion.candidates
        return confounders(self.table, candidates[0]) if candidates else self._hidden_causes

    @cached_property
    def unit(self) -> str:
        """What the sentences call one row of the table."""
        if self.evidence.mode.is_hand_made:
            return "row"
        splits_cells = len({row.cell for row in self.group.rows}) < len(self.group.rows)
        return "per-GPU result" if splits_cells else "combination"

    @cached_property
    def _hidden_causes(self) -> list[Confounder]:
        return hidden_causes(self.table)

    def count(self, rows: Sequence[EvidenceRow], *, failing: bool = False) -> int:
        """How many units these rows are, or how many of them failed. Equal rows by hand count as given."""
        if self.evidence.mode.is_hand_made:
            return sum(bool(seen.failures) or not failing for row in rows for seen in row.observations)
        return sum(row.failed or not failing for row in rows)

    def rows(self, which: Bools) -> list[EvidenceRow]:
        return self.table.rows_where(which)


def _dimensions(evidence: Evidence, group: Group) -> list[Dimension]:
    boundary = evidence.boundary
    return [
        _as_bisected(one, boundary, evidence.axes[one.axis])
        if boundary and one.axis == boundary.axis
        else in_listed_order(one, evidence.axes[COMMIT])
        if one.axis == COMMIT and COMMIT in evidence.gapless
        else one
        for one in dimensions_of(evidence.axes, group.rows)
    ]


def _as_bisected(one: Dimension, boundary: Boundary, listed: Sequence[str]) -> Dimension:
    """In the bisection's order, and with the stretches between its boundaries, which `fit` may not list."""
    one = in_listed_order(one, listed) if kind_of(one.axis).order == "listed" else one
    ranks = dict(zip(one.values, one.forms[0].ranks, strict=True))
    found = (boundary, *boundary.further)
    edges = [rank for each in found if each.bad is not None and (rank := ranks.get(each.bad)) is not None]
    if len(edges) < 2:
        return one
    edges = [0] * (boundary.direction == "fixed") + edges + [one.forms[0].levels - 1]
    return replace(one, spans=tuple(zip(edges[::2], edges[1::2], strict=False)))


def _priors(evidence: Evidence, table: EvidenceTable) -> Priors:
    if evidence.mode.finds_boundary:
        is_refuted = any(row.failed and row.passed for row in table.rows)
        return STEADY if evidence.steady and not is_refuted else BISECTING
    if evidence.steady:
        return STEADY
    hosts = {seen.host for row in table.rows for seen in row.observations}
    is_whole = len(table.rows) >= _NEARLY_ALL * prod(len(one.values) for one in table.dimensions)
    is_controlled = is_whole and len(hosts) == 1 and None not in hosts
    return CONTROLLED if is_controlled and table.is_steady else USUAL
