"""Sorts the errors of a run into failures: which are one, and where one hides another."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from runner.analysis.failure import FailureAnalysis
from runner.analysis.inference.rows import Observed, Signatures, group_of, signature_groups
from runner.analysis.inference.table import encode
from runner.model import Evidence, Observation, Outcome

_SHARED_WORDS = 0.75
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`""")
_NAME = re.compile(rf"{_QUOTED.pattern}|\b\w+(?:[._]\w+|[A-Z\d]\w*)+")
_FRAME = re.compile(r'File "(?:[^"]*[/\\])?([^"/\\]*)", line (\d+)|^(\S+\.py):(\d+): ', re.MULTILINE)


def failures(evidence: Evidence, observed: Observed) -> list[FailureAnalysis]:
    """Analyses each error, and joins those that are one error in other words."""

    def analysed(signatures: Signatures) -> FailureAnalysis:
        return FailureAnalysis(evidence, group_of(observed, signatures))

    wordings: list[list[FailureAnalysis]] = []
    # A bisection follows pass and fail, whatever the wording, and its finding must say the same.
    pooled = evidence.expect is not None or evidence.mode.pools_failures
    for failure in map(analysed, signature_groups(observed, pooled)):
        alike = next((some for some in wordings if any(_are_one(one, failure) for one in some)), None)
        if alike is None:
            wordings.append([failure])
        else:
            alike.append(failure)
    found = [
        some[0] if len(some) == 1 else analysed(tuple(text for one in some for text in one.group.signatures))
        for some in wordings
    ]
    return [_where_it_shows(failure, found, observed) for failure in found]


def _are_one(first: FailureAnalysis, second: FailureAnalysis) -> bool:
    return _follow_one_condition(first, second) and read_alike(_example(first), _example(second))


def _follow_one_condition(first: FailureAnalysis, second: FailureAnalysis) -> bool:
    """Whether two errors track the same axes, which do not tell them apart."""
    statuses = {first.conclusion.status, second.conclusion.status}
    if statuses == {"everywhere"}:
        return _failing_at(first, None) == _failing_at(second, None)
    if not first.conclusion.candidates or not second.conclusion.candidates:
        return False
    axes = _tracked(first)
    if axes != _tracked(second):
        return False
    here, there = _failing_at(first, axes), _failing_at(second, axes)
    return 2 * len(here & there) >= min(len(here), len(there))


def _tracked(failure: FailureAnalysis) -> list[str]:
    best = failure.conclusion.candidates[:1]
    return sorted(failure.table.dimensions[column].axis for one in best for column in one.columns)


def _failing_at(failure: FailureAnalysis, axes: Sequence[str] | None) -> set[object]:
    rows = failure.rows(failure.table.failures > 0)
    return {row.cell if axes is None else tuple(map(row.values.get, axes)) for row in rows}


def _example(failure: FailureAnalysis) -> Observation:
    return next(seen for row in failure.group.rows for seen in row.observations if seen.failures)


def read_alike(first: Observation, second: Observation) -> bool:
    """Whether one place raised both with other data, or they have the same names and most of their words."""
    if first.signature is None or second.signature is None:
        return True  # somebody saw a failure under the same condition, and quoted no error
    short, long = sorted((first.signature, second.signature), key=len)
    frames = _FRAME.findall(first.excerpt or "")
    if frames and frames == _FRAME.findall(second.excerpt or ""):
        is_check = short.startswith("AssertionError") and long.startswith("AssertionError")
        if is_check or _QUOTED.sub("", short) == _QUOTED.sub("", long):
            return True
    if not set(_NAME.findall(short)) <= set(_NAME.findall(long)):
        return False
    few, many = (re.findall(r"\w+", text.partition(": ")[2] or text) for text in (short, long))
    shared = sum(block.size for block in SequenceMatcher(None, few, many).get_matching_blocks())
    return shared == len(few) or shared >= _SHARED_WORDS * len(many)


def _where_it_shows(
    failure: FailureAnalysis, every: Sequence[FailureAnalysis], observed: Observed
) -> FailureAnalysis:
    """An error that lies within a wider one's condition, with the axes that tell the two apart.

    The wider error's cells would otherwise be left out, and both errors be given its condition.
    """
    wider = {
        signature
        for other in every
        if other is not failure and _lies_within(failure, other)
        for signature in other.group.signatures
    }
    if not wider:
        return failure
    counted = {cell: [_counted_against(seen, wider) for seen in runs] for cell, runs in observed.items()}
    narrowed = FailureAnalysis(failure.evidence, group_of(counted, failure.group.signatures))
    is_exact = any(one.is_exact for one in narrowed.conclusion.candidates[:1])
    return narrowed if is_exact and not set(_tracked(narrowed)) <= set(_tracked(failure)) else failure


def _lies_within(failure: FailureAnalysis, other: FailureAnalysis) -> bool:
    cells = [row.values for row in failure.group.rows if row.failed]
    if not other.conclusion.candidates or len(cells) > len(_failing_at(other, None)):
        return False
    holds = other.table.holds(encode(other.table.dimensions, cells))
    return bool(other.conclusion.candidates[0].covers(holds).all())


def _counted_against(seen: Observation, wider: Collection[str | None]) -> Observation:
    """A run that ended in a wider error, as one that did not show this error. It is no pass."""
    if seen.failures and seen.signature in wider:
        return replace(seen, outcome=Outcome.OTHER, failures=0)
    return seen
