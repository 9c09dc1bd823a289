"""Judges finished runs by other bounds on their metric, without running them again."""

from dataclasses import replace
from math import inf

from runner.errors import InputError
from runner.judge.run import judge
from runner.model import Completion, Evidence, Metric, Observation, Outcome, Output


def with_bounds(evidence: Evidence, low: float | None, high: float | None) -> Evidence:
    if evidence.metric is None:
        raise InputError(
            f"--min and --max bound a metric, and {evidence.name} has none; add `metric` and run it"
        )
    if not (-inf if low is None else low) <= (inf if high is None else high):
        raise InputError("--min and --max leave no number that passes; --min must be the lower one")
    metric = replace(evidence.metric, min=low, max=high)
    observations = tuple(within_bounds(seen, evidence.metric, metric) for seen in evidence.observations)
    note = "These bounds were set afterwards. Put them under `metric` in the matrix for further runs."
    return replace(evidence, metric=metric, observations=observations, notes=(*evidence.notes, note))


def within_bounds(seen: Observation, before: Metric | None, now: Metric) -> Observation:
    """The run as judged by `now`, if it passed or only the bounds of `before` failed it."""
    if seen.metric is None or not seen.runs:
        return seen
    old, new = (
        judge(Completion(0), Output("", metric=seen.metric), expect=None, metric=metric, on_gpu=False)
        for metric in (before, now)
    )
    if seen.failures and (old.outcome is Outcome.PASS or seen.signature != old.signature):
        return seen
    failures = seen.runs * (new.outcome is Outcome.FAIL)
    excerpt = seen.excerpt if failures else None
    return replace(seen, outcome=new.outcome, failures=failures, signature=new.signature, excerpt=excerpt)
