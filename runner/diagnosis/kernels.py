"""Compares the kernels that two cells ran."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from runner.diagnosis.recording import Recording, readable
from runner.diagnosis.subject import Subject
from runner.model.diagnosis import Kernels, KernelTime

Times = Sequence[dict[str, float]]  # of each run

_MOST_NAMED = 40
_MOST_SLOWER = 8
_LEAST_GROWTH = 1.2
_LEAST_SHARE = 0.02  # of the failing cell's kernel time
_LEAST_OF_SLOWDOWN = 0.1


def times(recording: Recording) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for part in recording.noted("kernels"):
        for name, seconds in part.items():
            totals[readable(name)] += seconds
    return totals


def compare(
    passing: Sequence[Recording], failing: Sequence[Recording], subject: Subject, *, on_gpu: bool
) -> Kernels:
    good, bad = [times(run) for run in passing], [times(run) for run in failing]
    least = (subject.rise or 0) * _LEAST_OF_SLOWDOWN if subject.symptom == "time" else 0
    slower = [KernelTime(*each) for each in _grown(good, bad, least)] if subject.may_be_slower else []
    if subject.symptom == "metric":  # which may be a speed, so that the higher cell is the faster
        slower += [KernelTime(name, after, before) for name, before, after in _grown(bad, good, least)]
    slower.sort(key=lambda each: -abs(each.failing - each.passing))
    return Kernels(_only(good, bad), _only(bad, good), tuple(slower[:_MOST_SLOWER]), on_gpu)


def _only(ours: Times, theirs: Times) -> tuple[str, ...]:
    """A kernel counts as one cell's own if all its runs have it, since autotuning varies from run to run."""
    names = set(ours[0]).intersection(*ours).difference(*theirs)
    return tuple(sorted(names, key=lambda name: (-ours[0][name], name))[:_MOST_NAMED])


def _grown(fast: Times, slow: Times, least: float) -> Iterator[tuple[str, float, float]]:
    """Sets one cell's slowest run against the other's fastest, so that noise is no growth."""
    if fmean(sum(run.values()) for run in slow) <= fmean(sum(run.values()) for run in fast):
        return
    least = max(least, _LEAST_SHARE * sum(slow[0].values()))
    for name in slow[0]:
        before, after = max(run.get(name, 0.0) for run in fast), min(run.get(name, 0.0) for run in slow)
        if after > max(_LEAST_GROWTH * before, before + least):
            yield name, round(before, 6), round(after, 6)
