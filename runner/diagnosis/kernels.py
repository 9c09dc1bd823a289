"""Compares the kernels that two cells ran."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from runner.diagnosis.recording import Recording, readable
from runner.model.diagnosis import Kernels, KernelTime

_MOST_NAMED = 40
_MOST_SLOWER = 8
_LEAST_GROWTH = 1.1
_LEAST_SHARE = 0.02  # of the failing cell's kernel time


def times(recording: Recording) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for part in recording.noted("kernels"):
        for name, seconds in part.items():
            totals[readable(name)] += seconds
    return totals


def compare(
    passing: Sequence[Recording], failing: Sequence[Recording], *, on_gpu: bool, timed: bool
) -> Kernels:
    """A kernel counts as one cell's own if all its runs have it, since autotuning varies from run to run."""
    good, bad = [times(run) for run in passing], [times(run) for run in failing]

    def only(ours: list[dict[str, float]], theirs: list[dict[str, float]]) -> tuple[str, ...]:
        names = set(ours[0]).intersection(*ours).difference(*theirs)
        return tuple(sorted(names, key=lambda name: (-ours[0][name], name))[:_MOST_NAMED])

    # The slowest passing run against the fastest failing one, so that noise is no growth.
    before = {name: max(run.get(name, 0.0) for run in good) for name in bad[0]}
    after = {name: min(run.get(name, 0.0) for run in bad) for name in bad[0]}
    growth = Counter({name: after[name] - before[name] for name in after if timed})
    slower = tuple(
        KernelTime(name, round(before[name], 6), round(after[name], 6))
        for name, more in growth.most_common(_MOST_SLOWER)
        if after[name] > _LEAST_GROWTH * before[name] and more > _LEAST_SHARE * sum(after.values())
    )
    return Kernels(only(good, bad), only(bad, good), slower, on_gpu)
