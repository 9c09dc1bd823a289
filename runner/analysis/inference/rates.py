"""Failure rates, their intervals, and what a pass is worth beside them."""

from math import ceil, floor, lgamma, log, log1p, log10, sqrt

_Z = 1.96
_MISS = 0.05


def interval(failures: int, runs: int) -> tuple[float, float]:
    """Wilson's 95% interval."""
    centre = failures + _Z**2 / 2
    spread = _Z * sqrt(failures * (runs - failures) / runs + _Z**2 / 4)
    return max(0.0, (centre - spread) / (runs + _Z**2)), min(1.0, (centre + spread) / (runs + _Z**2))


def describe(failures: int, runs: int) -> str:
    rate = failures / runs
    scale, unit = (1e6, " per million") if 0 < rate < 1e-3 else (100, "%")
    middle, low, high = (_number(scale * value) for value in (rate, *interval(failures, runs)))
    return f"{failures:,} of {runs:,} runs ({middle}{unit}; 95% interval {low} to {high}{unit})"


def runs_to_show(rate: float) -> int:
    """How many runs show a failure of this rate 19 times in 20, to two digits."""
    if rate >= 1:
        return 1
    runs = ceil(log(_MISS) / log1p(-rate))
    return int(round(runs, 1 - floor(log10(runs))))


def log_choose(count: int, chosen: int) -> float:
    return lgamma(count + 1) - lgamma(chosen + 1) - lgamma(count - chosen + 1)


def percent(share: float) -> str:
    return "under 0.1%" if share < 1e-3 else f"{_number(100 * share)}%"


def _number(value: float) -> str:
    if 99 < value < 100:
        return f"{floor(value * 10) / 10}"
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
