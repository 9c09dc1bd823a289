"""What moved together with the tracked axes, and so may be the cause in their place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from runner.analysis.inference.explanations import Candidate, Conclusion, contrasts
from runner.analysis.inference.table import Bools, EvidenceTable
from runner.axes.kinds import Stage, is_plain_package, kind_of, label, package_of
from runner.axes.spellings import derived, order_key
from runner.model import Observation

_FACTS = ("host", "driver", "gpu", "os", "python", "cuda", "torch")
_MOST_PACKAGES = 3


@dataclass(frozen=True)
class Confounder:
    """A fact that is no axis, and separates the failing runs from the passing ones as well as `axis` does."""

    fact: str
    axis: str | None  # None where no axis separates them as well
    failing: tuple[str, ...]
    passing: tuple[str, ...]


def confounders(table: EvidenceTable, best: Candidate) -> list[Confounder]:
    """The facts that fit as well as a term of the condition, or that separate the runs inside it."""
    found = {one.fact: one for one in hidden_causes(table, best.surely)}
    for cause in best.causes:
        for contrast in contrasts(table, best, cause):
            failed = [one for one in _observations(table, contrast.inside) if one.failures]
            passed = [one for one in _observations(table, contrast.outside) if not one.failures]
            for confounder in _separating(table, table.dimensions[contrast.column].axis, failed, passed):
                if confounder.fact != contrast.value_set.form.axis:
                    found.setdefault(confounder.fact, confounder)
    return list(found.values())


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
    if not failed or not passed:
        return
    varied = {label(one.axis).lower() for one in table.dimensions}
    facts = [fact for fact in _FACTS if fact not in varied]
    packages = (_confounder(fact, axis, failed, passed) for fact in _packages(axis, failed[0], passed))
    yield from filter(None, (_confounder(fact, axis, failed, passed) for fact in facts))
    yield from islice(filter(None, packages), _MOST_PACKAGES)


def _packages(axis: str | None, failure: Observation, passed: Sequence[Observation]) -> list[str]:
    """The packages whose version may have changed under one label such as `latest`, or between two runs.

    What an axis such as `date` installs is part of that axis, and no rival to it.
    """
    named = [name for name in failure.cell if is_plain_package(name)]
    floating = [
        name
        for name in named
        if axis != "date" and any(seen.cell.get(name) == failure.cell[name] for seen in passed)
    ]
    installs = axis is not None and kind_of(axis).stage not in (Stage.HOST, Stage.RUN)
    if installs or failure.environment is None:
        return floating
    known = {"torch", *map(package_of, named)}
    return [*floating, *(f"pip.{name}" for name in sorted(failure.environment.packages.keys() - known))]


def _confounder(
    fact: str, axis: str | None, failed: Sequence[Observation], passed: Sequence[Observation]
) -> Confounder | None:
    if _fact(failed[0], fact) == _fact(passed[0], fact):
        return None
    failing, passing = ({_fact(seen, fact) for seen in side} for side in (failed, passed))
    if failing & passing or "" in failing | passing:
        return None
    return Confounder(fact, axis, _in_order(fact, failing), _in_order(fact, passing))


def _in_order(fact: str, values: set[str]) -> tuple[str, ...]:
    return tuple(sorted(values, key=lambda value: (order_key(fact, value), value)))


def _fact(seen: Observation, name: str) -> str:
    """The run's value of a fact, or empty if unknown. torch's suffix is cut, as it repeats `cuda`."""
    value = seen.host if name == "host" else seen.resolved.get(name)
    if value is None and name == "cuda":
        value = next(filter(None, (derived(*pair).get("cuda") for pair in seen.cell.items())), None)
    if value is None and is_plain_package(name) and seen.environment:
        value = seen.environment.packages.get(label(name))
    return (value or "").partition("+")[0] if name == "torch" else value or ""
