"""A finding in sentences: what was seen, and how much it is worth."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from runner.analysis.account import FailureAnalysis
from runner.analysis.caveats import caveats
from runner.analysis.confounding import moved_together
from runner.analysis.inference import rates
from runner.analysis.inference.explanations import exact_test
from runner.analysis.inference.rows import Row
from runner.analysis.wording import axis_name, axis_names
from runner.axes.kinds import label
from runner.wording import counted, series


def headline(account: FailureAnalysis) -> str:
    reading, texts = account.reading, [one.text for one in account.explanations]
    if reading.status == "everywhere":
        if account.group.masked:
            count = len(account.group.rows)
            total = counted(count + len(account.group.masked), account.unit)
            return f"Nothing passed: {count:,} of {total} failed this way."
        return f"Fails in every {account.unit} that gave evidence: nothing passed."
    if reading.status == "unexplained" and account.confounders:
        return f"No axis explains this failure, but it goes with the {label(account.confounders[0].fact)}."
    if reading.status == "unexplained":
        return "No axis explains this failure better than chance."
    if reading.status == "ambiguous":
        others = f"; {len(texts) - 3} more fit too" if len(texts) > 3 else ""
        return f"The evidence cannot tell these apart: fails when {', or when '.join(texts[:3])}{others}."
    best = reading.candidates[0]
    if reading.status == "tentative":
        return f"May fail {'' if best.is_exact else 'more often '}when {texts[0]}, but that could be chance."
    if not best.is_complete:
        return f"Fails mostly when {texts[0]}."
    return f"Fails {'sometimes ' if _is_intermittent(account) else ''}when {texts[0]}."


def notes(account: FailureAnalysis) -> tuple[str, ...]:
    status = account.reading.status
    if status == "everywhere":
        found = [*_variety(account)]
    elif status == "unexplained":
        found = [*_chance(account)]
    else:
        found = [*_support(account), *_doubt(account), *_no_difference(account)]
    return (*found, *caveats(account))


def _is_intermittent(account: FailureAnalysis) -> bool:
    """Whether passes inside the condition are common, rather than one flaky cell among steady ones."""
    inside = account.rows(account.reading.candidates[0].surely)
    return any(not row.failed for row in inside) or 2 * sum(row.passed for row in inside) > len(inside)


def _runs(rows: Sequence[Row]) -> str:
    counts = sorted({row.runs for row in rows})
    if counts == [0]:
        return "reported without run counts"
    if any(row.reports for row in rows):
        return "some reported without run counts"
    if len(counts) == 1 < len(rows):
        return f"{counted(counts[0], 'run')} each"
    return f"{counted(sum(row.runs for row in rows), 'run')} in all"


def _tally(rows: Sequence[Row]) -> tuple[int, int]:
    return sum(row.failures for row in rows), sum(row.runs for row in rows)


def _variety(account: FailureAnalysis) -> Iterator[str]:
    rows, table = account.group.rows, account.reading.table
    yield f"{counted(len(rows), account.unit)}, {_runs(rows)}."
    varied = [
        f"{axis_name(axis)} ({series(sorted(values, key=_placer(account.evidence.axes[axis])))})"
        for axis, values in account.irrelevant.items()
    ]
    if varied:
        yield f"Varied: {series(varied, most=10)}."
    elif not account.group.masked:
        yield "Nothing was varied, so no axis is ruled in or out."
    fixed = {
        axis: values.pop()
        for axis in account.evidence.axes
        if len(values := {row.values[axis] for row in table.rows if axis in row.values}) == 1
    }
    if fixed:
        yield f"Only ever seen with {series(f'{axis_name(axis)} {value}' for axis, value in fixed.items())}."
    if account.group.masked:
        yield f"The other {account.unit}s failed in another way, which may hide this failure."
    elif varied:
        yield "The failure may track something that was not varied."


def _chance(account: FailureAnalysis) -> Iterator[str]:
    rows = account.group.rows
    failing = [row for row in rows if row.failed]
    yield f"It showed in {len(failing):,} of {counted(len(rows), account.unit)}, {_runs(rows)}."
    if len(rows) == 1:
        yield "Nothing was varied, so no axis is ruled in or out."
    failures, runs = _tally(rows)
    if not failures or account.confounders:
        return
    if all(not row.passed and row.runs > 1 for row in failing):
        cells = series((row.cell.describe() for row in failing), most=3)
        yield f"Every run failed with {cells}: it may track a longer condition, or an unlisted axis."
        return
    yield f"Overall it failed in {rates.describe(failures, runs)}."
    yield from _worth_of_a_pass(failures / runs, [row for row in rows if not row.failed])


def _support(account: FailureAnalysis) -> Iterator[str]:
    best, unit = account.reading.candidates[0], account.unit
    rows, inside, outside = account.group.rows, account.rows(best.surely), account.rows(~best.possibly)
    is_tie = len(account.explanations) > 1
    unplaced = int((best.possibly & ~best.surely).sum())
    if best.is_exact and unplaced:
        subject = "them" if is_tie else "it"
        yield f"None of the {counted(len(rows), unit)} contradicts {subject} ({_runs(rows)})."
    elif best.is_exact:
        verb = "Each fits" if is_tie else "Fits"
        others = " and did not fail in another way" if account.group.masked else ""
        yield f"{verb} all {counted(len(rows), unit)} that gave evidence{others}, {_runs(rows)}."
    else:
        where = f"When {account.explanations[0].text}" if is_tie else "Where that holds"
        failures, runs = _tally(inside)
        seen = f"{sum(row.failed for row in inside):,} of {counted(len(inside), unit)}"
        yield f"{where}, it showed in {seen}" + (
            f" and in {rates.describe(failures, runs)}." if runs else "."
        )
        strays = [row for row in outside if row.failed]
        if strays:
            examples = series((row.cell.describe() for row in strays), most=3)
            yield f"Failures in {counted(len(strays), unit)} outside it remain unexplained: {examples}."
        elif clean := _tally(outside)[1]:
            yield f"Elsewhere it never showed, in {counted(clean, 'run')}."
        if 0 < failures < runs:
            yield from _worth_of_a_pass(failures / runs, [row for row in outside if not row.failed])
    if unplaced:
        subject = f"“{account.explanations[0].text}”" if is_tie else "it"
        yield f"A missing value leaves {counted(unplaced, unit)} neither for nor against {subject}."


def _worth_of_a_pass(rate: float, passing: Sequence[Row]) -> Iterator[str]:
    needed = f"a cell needs about {counted(rates.runs_to_show(rate), 'clean run')} before its pass means much"
    fewest = min((row.runs for row in passing if row.runs), default=0)
    if fewest and (luck := (1 - rate) ** fewest) > 0.05:
        runs = counted(fewest, "run")
        yield f"At that rate {runs} would miss it {rates.percent(luck)} of the time: {needed}."
    else:
        yield f"At that rate {needed}."


def _doubt(account: FailureAnalysis) -> Iterator[str]:
    reading = account.reading
    best, is_tentative = reading.candidates[0], reading.status == "tentative"
    failing = [row for row in account.rows(best.surely) if row.failed]
    failures, reports = _tally(failing)[0], sum(row.failed_reports for row in failing)
    if failures + reports == 1:
        yield f"It rests on one failing {'report' if reports else 'run'}, which may be a flake."
    elif failures and _tally(account.rows(~best.possibly))[1] and (is_tentative or not best.is_exact):
        luck = exact_test(reading.table, best, per_report=0)  # on counted runs alone
        picked = ", but this one was picked from many" if is_tentative and luck < 0.05 else ""
        yield (
            f"By chance, a condition named beforehand would do this well {rates.percent(luck)} of the time "
            f"(one-sided exact test){picked}."
        )
    if reading.status == "ambiguous":
        columns = sorted({column for one in reading.candidates for column in one.columns})
        shared = frozenset.intersection(*(one.columns for one in reading.candidates))
        together = moved_together(reading.table, columns)
        for axes in together:
            yield f"These changed together: {axis_names(axes)}."
        if not together:
            axes = [reading.table.dimensions[column].axis for column in columns if column not in shared]
            yield f"No {account.unit} so far separates the part played by {axis_names(axes)}."


def _no_difference(account: FailureAnalysis) -> Iterator[str]:
    axes = account.evidence.axes
    whole = [axis for axis, seen in account.irrelevant.items() if len(seen) >= len(axes[axis])]
    if whole:
        yield f"Made no difference: {axis_names(whole)}."
    partial = [
        f"{axis_name(axis)} {series(sorted(seen, key=_placer(axes[axis])), most=4)}"
        for axis, seen in account.irrelevant.items()
        if axis not in whole
    ]
    if partial:
        yield f"Fails alike with {'; '.join(partial)}."


def _placer(values: Sequence[str]) -> Callable[[str], int]:
    places = {value: place for place, value in enumerate(values)}
    return lambda value: places.get(value, len(places))
