"""What moved together with the tracked axes, and so may be the cause in their place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from runner.analysis.conditions import nearest_pair
from runner.analysis.inference.explanations import Candidate, Conclusion, contrasts
from runner.analysis.inference.table import Bools, EvidenceTable
from runner.analysis.packages import Suspicion, suspects
from runner.axes.kinds import is_plain_package, kind_of, label, package_of
from runner.axes.spellings import derived, order_key
from runner.model import Cell, Observation, Outcome, Pin

_FACTS = ("host", "driver", "gpu", "os", "python", "cuda", "torch")
_MOST_PACKAGES = 3


@dataclass(frozen=True)
class Confounder:
    """A fact that is no axis, and separates the failing runs from the passing ones as well as `axis` does."""

    fact: str
    axis: str | None  # None where no axis separates them as well
    failing: tuple[str, ...]
    passing: tuple[str, ...]
    suspicion: Suspicion
    pin: Pin | None  # where the fact is a package


def confounders(table: EvidenceTable, best: Candidate) -> list[Confounder]:
    """The facts that fit as well as a term of the condition, or that separate the runs inside it."""
    found = {one.fact: one for one in hidden_causes(table, best.surely)}
    for cause in best.causes:
        for contrast in contrasts(table, best, cause):
            good, bad = contrast.outside & (table.passes > 0), contrast.inside & (table.failures > 0)
            if not good.any() or not bad.any():
                continue
            passing, failing = (table.rows[row].observations for row in nearest_pair(table, good, bad))
            failed = [one for one in (*failing, *_observations(table, bad)) if one.failures]
            passed = [one for one in (*passing, *_observations(table, good)) if not one.failures]
            for confounder in _separating(table, table.dimensions[contrast.column].axis, failed, passed):
                if confounder.fact != contrast.value_set.form.axis:
                    found.setdefault(confounder.fact, confounder)
    return sorted(found.values(), key=lambda one: (is_plain_package(one.fact), -one.suspicion))


def named(found: Sequence[Confounder]) -> list[Confounder]:
    """Those that a finding names: every other fact, and the most suspect packages."""
    packages = [one for one in found if is_plain_package(one.fact)]
    return [one for one in found if one not in packages[_MOST_PACKAGES:]]


def prime_suspect(found: Sequence[Confounder]) -> Confounder | None:
    """The package that the failure points at or that the reproducer asked for, if one moved."""
    return next((one for one in found if one.axis and one.suspicion >= Suspicion.ASKED_FOR), None)


def pin(found: Sequence[Confounder]) -> Pin | None:
    """How to test the most suspect package."""
    return next((one.pin for one in sorted(found, key=lambda one: -one.suspicion) if one.pin), None)


def hidden_causes(table: EvidenceTable, rows: Bools | None = None) -> list[Confounder]:
    """The facts that tell every failing run from every passing one, in these rows or in all."""
    seen = _observations(table, np.ones(len(table.rows), dtype=bool) if rows is None else rows)
    failed, passed = [one for one in seen if one.failures], [one for one in seen if one.failures < one.runs]
    return list(_separating(table, None, failed, passed))


def unexplained_passes(conclusion: Conclusion) -> Bools:
    """Passing rows inside the condition, where no cell was seen to be flaky: another axis may spare them."""
    table = conclusion.table
    failing, passing = table.failures > 0, table.passes > 0
    if not conclusion.candidates or (conclusion.candidates[0].surely & failing & passing).any():
        return np.zeros(len(table.rows), dtype=bool)
    return conclusion.candidates[0].surely & passing


def moved_together(table: EvidenceTable, columns: Sequence[int]) -> list[list[str]]:
    """Sets of axes of which one never changed without the other, wherever both are known."""
    groups: list[list[int]] = []
    for column in columns:
        partner = next((group for group in groups if _is_tied(table, group[0], column)), None)
        if partner is None:
            groups.append([column])
        else:
            partner.append(column)
    return [[table.dimensions[column].axis for column in group] for group in groups if len(group) > 1]


def _is_tied(table: EvidenceTable, first: int, second: int) -> bool:
    both = table.codes[:, [first, second]]
    pairs = np.unique(both[(both >= 0).all(axis=1)], axis=0)
    distinct = [len(set(values)) for values in pairs.T.tolist()]
    return min(distinct) > 1 and len(pairs) == max(distinct)


def _observations(table: EvidenceTable, rows: Bools) -> list[Observation]:
    return [seen for row in table.rows_where(rows) for seen in row.observations]


def _separating(
    table: EvidenceTable, axis: str | None, failed: Sequence[Observation], passed: Sequence[Observation]
) -> Iterator[Confounder]:
    """The first of `failed` and of `passed` are the pair in which a package would be pinned."""
    passed = [seen for seen in passed if seen.outcome is not Outcome.OTHER]
    if not failed or not passed:
        return
    varied = {label(one.axis).lower() for one in table.dimensions}
    varied |= {"torch"} if any(one.axis.startswith("conda.pytorch") for one in table.dimensions) else set()
    facts = dict.fromkeys((fact for fact in _FACTS if fact not in varied), Suspicion.MOVED)
    is_torch_a_rival = "torch" in facts and not kind_of(axis or "").brings_packages
    facts |= {"torch": Suspicion.ASKED_FOR} if is_torch_a_rival else {}
    for fact, suspicion in (facts | suspects(axis, failed[0], passed)).items():
        if _fact(failed[0], fact) == _fact(passed[0], fact):
            continue
        failing, passing = ({_fact(seen, fact) for seen in side} for side in (failed, passed))
        if not failing & passing and "" not in failing | passing:
            sides = _in_order(fact, failing), _in_order(fact, passing)
            can_pin = is_torch_a_rival if fact == "torch" else is_plain_package(fact)
            pinned = _pin(fact, failed[0], passed[0]) if can_pin else None
            yield Confounder(fact, axis, *sides, suspicion, pinned)


def _pin(fact: str, *pair: Observation) -> Pin | None:
    """The older version in the cell that had the newer. The other would have had it if it could."""
    older, newer = sorted(pair, key=lambda seen: order_key(fact, _fact(seen, fact)))
    if newer.cell.get(fact) == "installed":
        return None
    return Pin(fact, Cell({**newer.cell, fact: _fact(older, fact)}), _fact(newer, fact))


def _in_order(fact: str, values: set[str]) -> tuple[str, ...]:
    return tuple(sorted(values, key=lambda value: (order_key(fact, value), value)))


def _fact(seen: Observation, name: str) -> str:
    """The run's value of a fact, or empty if unknown. A build's suffix is cut: it repeats `cuda`."""
    value = seen.host if name == "host" else seen.resolved.get(name)
    if value is None and name == "cuda":
        value = next(filter(None, (derived(*pair).get("cuda") for pair in seen.cell.items())), None)
    if value is None and is_plain_package(name) and seen.environment:
        value = seen.environment.packages.get(label(name))
    return (value or "").partition("+")[0] if package_of(name) else value or ""
