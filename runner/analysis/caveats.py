"""What a finding leaves open: untested values, rivals, and axes that the evidence is silent on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from runner.analysis.account import FailureAnalysis
from runner.analysis.conditions import contrasts, positions_in, ranked_labels
from runner.analysis.inference.table import encode
from runner.analysis.suggestions import capabilities_between
from runner.analysis.wording import axis_name
from runner.axes.kinds import label
from runner.axes.spellings import derived, order_key
from runner.model import Gap
from runner.wording import counted, series

_ONLY_FAILING = "It was seen to fail only with {items}, which may matter too."
_NO_PASS = "It was seen only with {items}, which no passing {unit} rules out."
_NO_FAILURE = "No failing {unit} gives {items}, which may matter too."
_ONE_ROW = "Given in one {unit} only, and so not judged: {items}."
_ONE_VALUE = "Unresolved: {items}."


def caveats(account: FailureAnalysis) -> Iterator[str]:
    if account.reading.candidates:
        yield from _limits(account)
    yield from _confounding(account)
    yield from _pooling(account)
    yield from _unjudged(account)


def _limits(account: FailureAnalysis) -> Iterator[str]:
    reading, table = account.reading, account.reading.table
    best = reading.candidates[0]
    if reading.status != "ambiguous":
        found = account.evidence.boundary  # it tells of its own gap
        gaps = [gap for gap in account.explanations[0].gaps if not found or gap.good != found.good]
        untested = [*filter(None, map(_between, gaps)), *_open_ends(account)]
        if untested:
            yield f"Untested: {'; '.join(dict.fromkeys(untested))}."
    if account.group.masked:
        hidden = best.covers(table.holds(encode(table.dimensions, account.group.masked)))
        if hidden.any():
            yield f"Another failure may hide this one in {counted(int(hidden.sum()), account.unit)}."


def _between(gap: Gap) -> str | None:
    low, high = sorted((gap.good, gap.bad), key=lambda value: order_key(gap.axis, value) or ())
    if gap.axis == "gpu.sm":
        inner = sorted(capabilities_between(gap), key=float)
        return f"{axis_name(gap.axis)} {series(inner)}" if inner else None
    return f"{axis_name(gap.axis)} between {low} and {high}"


def _open_ends(account: FailureAnalysis) -> Iterator[str]:
    """A threshold on the GPU generation invites a claim about cards that nobody tried."""
    table, best = account.reading.table, account.reading.candidates[0]
    for cause in best.causes:
        for contrast in contrasts(table, best, cause):
            choice = contrast.choice
            if choice.form.axis != "gpu.sm" or choice.has_min == choice.has_max:
                continue
            if seen := ranked_labels(choice, positions_in(table.codes[contrast.inside, contrast.column])):
                beyond = f"above {seen[-1][1]}" if choice.has_min else f"below {seen[0][1]}"
                yield f"{axis_name('gpu.sm')} {beyond}"


def _confounding(account: FailureAnalysis) -> Iterator[str]:
    for one in account.confounders:
        name = label(one.fact)
        sides = f"{name} {series(one.failing)} failed, {series(one.passing)} passed"
        subject = f"The {name}" if name == one.fact else f"The installed {name}"
        if one.axis is None:
            where = " where that holds" if account.explanations else ""
            yield f"{subject} is no axis here, but separates the runs{where}: {sides}."
        else:
            yield f"{subject} changed along with {axis_name(one.axis)}, so it fits as well: {sides}."


def _pooling(account: FailureAnalysis) -> Iterator[str]:
    errors = len(set(account.group.signatures) - {None})
    if account.evidence.mode.pools_failures and account.evidence.expect is None and errors > 1:
        yield f"That counts {errors} different errors alike; set `expect` to follow one of them."


def _unjudged(account: FailureAnalysis) -> Iterator[str]:
    reading = account.reading
    if reading.status == "everywhere":
        return
    named = {reading.table.dimensions[column].axis for one in reading.candidates for column in one.columns}
    by_sentence = defaultdict(list)
    for axis in account.evidence.axes:
        if doubt := _doubt_about(axis, account, is_unnamed=bool(named) and axis not in named):
            by_sentence[doubt[0]].append(doubt[1])
    for sentence in filter(by_sentence.get, (_ONLY_FAILING, _NO_PASS, _NO_FAILURE, _ONE_ROW, _ONE_VALUE)):
        items = series(by_sentence[sentence], "or" if sentence == _NO_FAILURE else "and")
        yield sentence.format(items=items, unit=account.unit)


def _doubt_about(axis: str, account: FailureAnalysis, is_unnamed: bool) -> tuple[str, str] | None:
    """The sentence, and the axis's part in it, where a reader may wrongly think that it was tried."""
    name, values = axis_name(axis), account.evidence.axes[axis]
    rows = [row for row in account.group.rows if axis in row.values]
    given = {row.values[axis] for row in rows}
    failed = {row.values[axis] for row in rows if row.failed}
    if not failed:
        return _NO_FAILURE, name
    if len(values) > 1 and len(given) == 1:
        builds = {derived(axis, value).get("cuda") for value in values} - {None}
        return (
            _ONE_VALUE,
            f"{name}{' and its CUDA' if len(builds) > 1 else ''} (only {given.pop()} gave evidence)",
        )
    if len(rows) == 1 < len(account.group.rows):
        return _ONE_ROW, name
    if not is_unnamed or len(failed) > 1:
        return None
    if not any(row.passed for row in rows):
        return _NO_PASS, f"{name} {failed.pop()}"
    return (_ONLY_FAILING, f"{name} {failed.pop()}") if len(given) > 1 else None
