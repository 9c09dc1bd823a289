"""Which numbers a run watches, how one is read from a run, and how it is written."""

from collections.abc import Iterable, Sequence
from math import isfinite

from runner.model import Evidence, Matrix, Observation

METRIC = "metric"
_TITLES = {"memory": "peak memory", "gpu-memory": "peak GPU memory"}
_UNITS = {"time": " s", "memory": " MiB", "gpu-memory": " MiB"}
_SMALLEST_MEASURED = 0.02


def watched(source: Matrix | Evidence) -> list[str]:
    """The numbers in which to look for shifts. A metric with a bound makes failures instead."""
    metric = source.metric
    has_metric = metric is not None and metric.min is None and metric.max is None
    if metric is None and isinstance(source, Evidence):
        # In rows gathered by hand, a number beside failures only describes them.
        runs = source.observations
        has_metric = any(seen.metric is not None for seen in runs) and not any(seen.failures for seen in runs)
    return [METRIC] * has_metric + list(source.measure)


def number_in(seen: Observation, name: str | None) -> float | None:
    return seen.metric if name == METRIC else seen.measured.get(str(name))


def reading(seen: Observation, name: str) -> float | None:
    """The number where it is evidence. A run that failed may have ended early."""
    value = number_in(seen, name)
    return value if value is not None and seen.runs and not seen.failures and isfinite(value) else None


def readings(runs: Iterable[Observation], name: str) -> list[float]:
    return [value for seen in runs if (value := reading(seen, name)) is not None]


def smallest_change(name: str) -> float:
    """The share below which a change is not worth a sentence. Only the user knows that of a metric."""
    return 0.0 if name == METRIC else _SMALLEST_MEASURED


def title_of(name: str) -> str:
    return _TITLES.get(name, name)


def unit_of(name: str) -> str:
    return _UNITS.get(name, "")


def digits_to_differ(values: Iterable[float], fewest: int = 3) -> int:
    """The significant digits at which unequal values read differently."""
    unequal = set(values)
    return next((n for n in range(fewest, 17) if len({f"{v:.{n}g}" for v in unequal}) == len(unequal)), 17)


def written(value: float, digits: int) -> str:
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"


def amounts(name: str, values: Sequence[float]) -> list[str]:
    digits = digits_to_differ(values)
    return [written(value, digits) + unit_of(name) for value in values]


def factor(ratio: float, interval: Sequence[float] | None = None) -> str:
    """Such as `2.0× (1.9 to 2.1)`, with the decimals that show its distance from 1."""
    decimals = next(
        (n for n in range(int(ratio < 10), 16) if min(ratio / 2, abs(ratio - 1)) * 10**n >= 4.5), 16
    )
    decimals += bool(interval and len({round(end, decimals) for end in interval}) == 1)
    middle, *ends = (
        f"{one:,.{decimals}f}" if one < 1e6 else f"{one:.1e}" for one in (ratio, *(interval or ()))
    )
    return f"{middle}× ({ends[0]} to {ends[1]})" if ends and ends[0] != ends[1] else f"{middle}×"


def percent(share: float) -> str:
    return f"{share:,.0%}" if share >= 0.0095 else f"{100 * share:.1g}%"
