"""From single observations to one result per cell."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import isnan
from statistics import median

from runner.analysis.numbers.readings import METRIC, number_in
from runner.model import Cell, CellResult, Evidence, Observation, Outcome

# These tell of one shard's fleet or progress, not of the cell.
_ABSENT = (Outcome.NO_HOST, Outcome.NOT_RUN)
_DISPUTES_NAMED = 5


def cell_results(evidence: Evidence) -> tuple[CellResult, ...]:
    by_cell: dict[Cell, list[Observation]] = {cell: [] for cell in evidence.cells}
    for observation in evidence.observations:
        by_cell.setdefault(observation.cell, []).append(observation)
    return tuple(_result(cell, observations) for cell, observations in by_cell.items())


def sorted_metrics(metrics: Iterable[float | None]) -> list[float]:
    """The numbers, lowest first. NaN has no place in an order, so it stays only where there is no other."""
    known = [metric for metric in metrics if metric is not None]
    return sorted(metric for metric in known if not isnan(metric)) or known


def values_of(result: CellResult, name: str) -> list[float]:
    """A number in each of the cell's runs: those that are evidence, if any are."""
    runs = [seen for seen in result.observations if seen.runs] or result.observations
    return [value for seen in runs if (value := number_in(seen, name)) is not None]


def median_of(result: CellResult, name: str) -> float | None:
    if name == METRIC:
        return result.metric
    values = values_of(result, name)
    return median(values) if values else None


def dispute_warnings(results: Sequence[CellResult]) -> list[str]:
    disputed = [result for result in results if result.disputed]
    warnings = [_dispute(result) for result in disputed[:_DISPUTES_NAMED]]
    if len(disputed) > _DISPUTES_NAMED:
        warnings.append(f"The sources disagree on {len(disputed) - _DISPUTES_NAMED:,} more combinations.")
    return warnings


def _result(cell: Cell, observations: Sequence[Observation]) -> CellResult:
    if not observations:
        return CellResult(cell, Outcome.NOT_RUN)
    evidence = [seen for seen in observations if seen.runs]
    failed = [seen for seen in evidence if seen.failures]
    runs = sum(seen.runs for seen in evidence)
    failures = sum(seen.failures for seen in failed)
    tried = [seen for seen in observations if seen.outcome not in _ABSENT]
    hostless = [seen for seen in observations if seen.outcome is Outcome.NO_HOST]
    example = (failed or evidence or tried or hostless or observations)[-1]
    metrics = sorted_metrics(seen.metric for seen in evidence or observations)
    return CellResult(
        cell,
        Outcome.of(runs, failures) if evidence else example.outcome,
        runs,
        failures,
        signature=_commonest_signature(failed) if evidence else example.signature,
        reason=None if evidence else example.reason,
        host=example.host,
        metric=median(metrics) if metrics else None,
        resolved=example.resolved,
        disputed=0 < failures < runs and all(_sides(evidence)),
        observations=tuple(observations),
    )


def _commonest_signature(failed: Sequence[Observation]) -> str | None:
    counts: Counter[str] = Counter()
    for seen in failed:
        if seen.signature:
            counts[seen.signature] += seen.failures
    return max(sorted(counts), key=counts.__getitem__, default=None)


def _sides(evidence: Sequence[Observation]) -> tuple[list[str], list[str]]:
    """The sources in which the cell only passed, and those in which it only failed."""
    by_source: dict[tuple[str, int], list[Observation]] = {}
    for position, seen in enumerate(evidence):
        # Each reported row is somebody else's word, though they share a file.
        by_source.setdefault((seen.source or "a report", position if seen.reported else -1), []).append(seen)
    passed = [name for (name, _), group in by_source.items() if not any(seen.failures for seen in group)]
    failed = [name for (name, _), group in by_source.items() if all(s.failures == s.runs for s in group)]
    return passed, failed


def _dispute(result: CellResult) -> str:
    passed, failed = _sides([seen for seen in result.observations if seen.runs])
    where = f" (passed in {passed[0]}, failed in {failed[0]})" if passed[0] != failed[0] else ""
    return (
        f"The sources disagree on {result.cell.describe() or 'a row without values'}{where}. Both count: "
        "either the failure is flaky, or they differ in something that is no axis."
    )
