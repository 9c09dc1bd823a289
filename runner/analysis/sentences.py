"""The sentences of a finding: what was seen, how much it is worth, and what it leaves open."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from runner.analysis.conditions import positions_in, ranked_labels
from runner.analysis.confounding import Confounder, moved_together, prime_suspect
from runner.analysis.failure import FailureAnalysis
from runner.analysis.inference import rates
from runner.analysis.inference.explanations import calling_for, contrasts, exact_test, own_failures
from runner.analysis.inference.rows import EvidenceRow
from runner.analysis.inference.table import encode
from runner.analysis.suggestions import capabilities_between
from runner.axes.kinds import is_plain_package, label, title
from runner.axes.spellings import derived, in_order
from runner.model import Gap, Outcome
from runner.wording import HIDDEN_ERRORS, counted, series

IN_HEADLINE = 3  # tied explanations that a headline states

_MOST_LISTED_AXES = 6
_STEADY_RUNS = 8  # so many failures in one cell and passes in another are no luck
_ONLY_FAILING = "It was seen to fail only with {items}, which may matter too."
_NO_PASS = "It was seen only with {items}, which no passing {unit} rules out."
_NO_FAILURE = "No failing {unit} gives {items}, which may matter too."
_ONE_ROW = "Given in one {unit} only, and so not judged: {items}."
_ONE_VALUE = "Unresolved: {items}."


class Doubt(str):
    """A note that changes what the headline means. A report has it at the top, so it needs plain words."""


def headline(failure: FailureAnalysis) -> str:
    conclusion, texts = failure.conclusion, [one.text for one in failure.explanations]
    if conclusion.status == "everywhere":
        if failure.group.masked:
            count = failure.count(failure.group.rows)
            total = counted(count + len(failure.group.masked), failure.unit)
            return f"Nothing passed: {count:,} of {total} failed this way."
        return f"Fails in every {failure.unit} that was tested: nothing passed."
    if conclusion.status == "unexplained" and (failure.confounders or failure.follows_order):
        facts = [f"the {label(one.fact)}" for one in failure.confounders[:1]]
        facts += ["when the runs were made"] * failure.follows_order
        return f"Nothing that was varied explains this failure, but it goes with {', and with '.join(facts)}."
    if conclusion.status == "unexplained":
        return "Nothing that was varied explains this failure better than chance."
    if conclusion.status == "ambiguous":
        stated, rest = texts[:IN_HEADLINE], texts[IN_HEADLINE:]
        others = f"; {len(rest)} more fit too" if rest else ""
        return f"The results cannot tell these apart: fails when {', or when '.join(stated)}{others}."
    if start := lead(failure):
        return f"{start} {'; '.join(failure.explanations[0].causes)}."
    doubts = [*["that could be chance"] * (conclusion.status == "tentative"), *rival(failure)]
    doubt = f", but {', and '.join(doubts)}" if doubts else ""
    return f"{_verb(failure)} when {texts[0]}{_elsewhere(failure)}{doubt}."


def rival(failure: FailureAnalysis) -> Iterator[str]:
    one = prime_suspect(failure.confounders)
    if one and one.axis:
        yield f"the cause may be {label(one.fact)}, whose version changed with {title(one.axis)}"


def lead(failure: FailureAnalysis) -> str | None:
    """The start of the headline, where the causes are too many for one sentence."""
    if len(failure.explanations) != 1 or (count := len(failure.explanations[0].causes)) < 3:
        return None
    doubts = [*["some could be chance"] * (failure.conclusion.status == "tentative"), *rival(failure)]
    doubt = f", though {', and '.join(doubts)}" if doubts else ""
    return f"{_verb(failure)} when any of these {count} holds{_elsewhere(failure)}{doubt}:"


def _verb(failure: FailureAnalysis) -> str:
    best = failure.conclusion.candidates[0]
    if failure.conclusion.status == "tentative":
        return "May fail" if best.is_exact else "May fail more often"
    if not _is_intermittent(failure):
        return "Fails"
    return "Fails sometimes" if best.is_complete else "Fails more often"


def _elsewhere(failure: FailureAnalysis) -> str:
    is_partial = not failure.conclusion.candidates[0].is_complete and _verb(failure) == "Fails"
    return ", and also elsewhere" if is_partial else ""


def notes(failure: FailureAnalysis) -> tuple[str, ...]:
    """The sentences that follow the headline."""
    status = failure.conclusion.status
    if status == "everywhere":
        found = [*_variety(failure)]
    elif failure.follows_order:
        found = [*_order(failure)]
    elif status == "unexplained":
        found = [*_chance(failure)]
    else:
        found = [
            *_support(failure),
            *_doubt(failure),
            *islice(_single_rows(failure), 2),
            *_no_difference(failure),
        ]
    return (*found, *_caveats(failure))


def _is_intermittent(failure: FailureAnalysis) -> bool:
    """Whether passes inside the condition are common, rather than one flaky cell among steady ones."""
    inside = failure.rows(failure.conclusion.candidates[0].surely)
    return any(not row.failed for row in inside) or 2 * sum(row.passed for row in inside) > len(inside)


def _runs(rows: Sequence[EvidenceRow]) -> str:
    counts = sorted({row.runs for row in rows})
    if counts == [0]:
        return "reported without run counts"
    if any(row.reports for row in rows):
        return "some reported without run counts"
    if len(counts) == 1 < len(rows):
        return f"{counted(counts[0], 'run')} each"
    return f"{counted(sum(row.runs for row in rows), 'run')} in all"


def _tally(rows: Sequence[EvidenceRow]) -> tuple[int, int]:
    return sum(row.failures for row in rows), sum(row.runs for row in rows)


def _examples(rows: Sequence[EvidenceRow]) -> str:
    return series(
        (row.cell.describe() for row in rows), most=3 if len(rows[0].cell) <= _MOST_LISTED_AXES else 2
    )


def _variety(failure: FailureAnalysis) -> Iterator[str]:
    rows, table = failure.group.rows, failure.table
    yield f"{counted(failure.count(rows), failure.unit)}, {_runs(rows)}."
    varied = [
        f"{title(axis)} ({series(sorted(values, key=_listed_order(failure.evidence.axes[axis])))})"
        for axis, values in failure.still_failing.items()
    ]
    if varied:
        yield f"Varied: {series(varied, most=10)}."
    elif not failure.group.masked:
        yield "Nothing was varied, so no axis is ruled in or out."
    fixed = {
        axis: values.pop()
        for axis in failure.evidence.axes
        if len(values := {row.values[axis] for row in table.rows if axis in row.values}) == 1
    }
    if fixed:
        yield f"Only ever seen with {series(f'{title(axis)} {value}' for axis, value in fixed.items())}."
    if failure.group.masked:
        yield Doubt(HIDDEN_ERRORS)
    elif varied:
        yield Doubt("The cause may be something that was not varied.")


def _order(failure: FailureAnalysis) -> Iterator[str]:
    timeline = failure.table.timeline
    runs = series(
        f"{first:,} to {last:,}" if first < last else f"{first:,}" for first, last in timeline.stretches()
    )
    count = f"{len(timeline.failed):,} runs that passed or failed this way"
    yield f"In the order in which they began, of the {count}, those that failed were {runs}."
    yield "Look for what changes over time, such as a warm-up, a full disk or a shared service."


def _chance(failure: FailureAnalysis) -> Iterator[str]:
    rows = failure.group.rows
    failing, total = [row for row in rows if row.failed], counted(failure.count(rows), failure.unit)
    yield f"It showed in {failure.count(rows, failing=True):,} of {total}, {_runs(rows)}."
    if len(rows) == 1:
        yield "Nothing was varied, so no axis is ruled in or out."
    failures, runs = _tally(rows)
    if not failures or failure.confounders:
        return
    if all(not row.passed and row.runs > 1 for row in failing):
        cells = _examples(failing)
        yield Doubt(f"Every run failed with {cells}: the cause may have several parts, or was not varied.")
        return
    worst, best = (pick(rows, key=lambda row: 2 * row.failures - row.runs) for pick in (max, min))
    if min(worst.runs, best.runs) >= _STEADY_RUNS and not worst.passed and not best.failed:
        yield Doubt(
            f"Yet results differ: all {worst.runs:,} runs failed with {worst.cell.describe()}, "
            f"and none of {best.runs:,} with {best.cell.describe()}. There may be several causes."
        )
        return
    yield f"Overall it failed in {rates.describe(failures, runs)}."
    yield from _worth_of_a_pass(failures / runs, [row for row in rows if not row.failed])


def _support(failure: FailureAnalysis) -> Iterator[str]:
    best, unit = failure.conclusion.candidates[0], failure.unit
    rows, inside, outside = failure.group.rows, failure.rows(best.surely), failure.rows(~best.possibly)
    is_tie = len(failure.explanations) > 1
    unplaced = failure.count(failure.rows(best.possibly & ~best.surely))
    if best.is_exact and unplaced:
        pronoun = "them" if is_tie else "it"
        yield f"None of the {counted(failure.count(rows), unit)} contradicts {pronoun} ({_runs(rows)})."
    elif best.is_exact:
        verb = "Each fits" if is_tie else "Fits"
        others = " that did not fail in another way" if failure.group.masked else ""
        every = "both" if failure.count(rows) == 2 else f"all {failure.count(rows):,}"
        yield f"{verb} {every} tested {unit}s{others}, {_runs(rows)}."
    else:
        where = f"When {failure.explanations[0].text}" if is_tie else "Where that holds"
        failures, runs = _tally(inside)
        seen = f"{failure.count(inside, failing=True):,} of {counted(failure.count(inside), unit)}"
        yield f"{where}, it showed in {seen}" + (
            f" and in {rates.describe(failures, runs)}." if runs else "."
        )
        strays = [row for row in outside if row.failed]
        if strays:
            examples = _examples(strays)
            count = counted(failure.count(strays, failing=True), unit)
            yield Doubt(f"Failures in {count} outside it remain unexplained: {examples}.")
            if len(strays) > 1 and not failure.table.timeline.alternates(~best.possibly, ~best.possibly):
                yield "Those go with when the runs were made."
        elif clean := _tally(outside)[1]:
            yield f"Elsewhere it never showed, in {counted(clean, 'run')}."
        if 0 < failures < runs:
            yield from _worth_of_a_pass(failures / runs, [row for row in outside if not row.failed])
    if unplaced:
        pronoun = f"“{failure.explanations[0].text}”" if is_tie else "it"
        yield f"A missing value leaves {counted(unplaced, unit)} neither for nor against {pronoun}."


def _worth_of_a_pass(rate: float, passing: Sequence[EvidenceRow]) -> Iterator[str]:
    if rates.runs_to_show(rate) == 1:
        return
    needed = f"it takes about {counted(rates.runs_to_show(rate), 'clean run')} before a pass means much"
    fewest = min((row.runs for row in passing if row.runs), default=0)
    if fewest and (luck := (1 - rate) ** fewest) > 0.05:
        runs = counted(fewest, "run")
        yield f"At that rate {runs} would miss it {rates.percent(luck)} of the time: {needed}."
    else:
        yield f"At that rate {needed}."


def _doubt(failure: FailureAnalysis) -> Iterator[str]:
    conclusion = failure.conclusion
    best, is_tentative = conclusion.candidates[0], conclusion.status == "tentative"
    failing = [row for row in failure.rows(best.surely) if row.failed]
    failures, reports = _tally(failing)[0], sum(row.failed_reports for row in failing)
    if failures + reports == 1:
        yield Doubt(f"It rests on one failing {'report' if reports else 'run'}, which may be a flake.")
    elif failures and _tally(failure.rows(~best.possibly))[1] and (is_tentative or not best.is_exact):
        luck = exact_test(conclusion.table, best, with_reports=False)
        picked = ", but this one was picked from many" if is_tentative and luck < 0.05 else ""
        yield (
            f"By chance, a condition named beforehand would fit as closely {rates.percent(luck)} of the time "
            f"(one-sided exact test){picked}."
        )
    owns = own_failures(conclusion.table, best)
    if failures > 1 and not all(conclusion.table.timeline.alternates(own, ~best.possibly) for own in owns):
        yield Doubt("The failing runs or the passing ones came in one stretch of time, which fits as well.")
    if conclusion.status == "ambiguous":
        columns = sorted({column for one in conclusion.candidates for column in one.columns})
        shared = frozenset.intersection(*(one.columns for one in conclusion.candidates))
        together = moved_together(conclusion.table, columns)
        for axes in together:
            yield f"These changed together: {_axis_names(axes)}."
        if not together:
            axes = [conclusion.table.dimensions[column].axis for column in columns if column not in shared]
            yield f"No {failure.unit} so far separates the part played by {_axis_names(axes)}."


def _single_rows(failure: FailureAnalysis) -> Iterator[str]:
    """The parts of an explanation that would go if one result were wrong."""
    conclusion, table = failure.conclusion, failure.table
    best = conclusion.fuller or conclusion.candidates[0]
    if conclusion.status == "ambiguous" or best.size == 1:
        return
    for terms, rows in calling_for(table, best):
        if len(terms) < best.size and (table.failures + table.passes)[rows].sum() == 1:
            axes = _axis_names(table.dimensions[table.column_of[term]].axis for term in terms)
            (row,) = failure.rows(rows)
            part = "A further term" if conclusion.fuller else "The part"
            verb = "would fit every result, but rests" if conclusion.fuller else "rests"
            text = (
                f"{part} on {axes} {verb} on one {failure.unit}, which may be wrong: {row.cell.describe()}."
            )
            yield text if conclusion.fuller else Doubt(text)


def _no_difference(failure: FailureAnalysis) -> Iterator[str]:
    axes, earned, merely_seen = failure.evidence.axes, [], []
    for axis, seen in failure.still_failing.items():
        values = series(sorted(seen, key=_listed_order(axes[axis])), most=4)
        if axis not in failure.irrelevant:
            merely_seen.append(f"{title(axis)} {values}")
        else:
            earned.append(title(axis) if len(seen) >= len(axes[axis]) else f"{title(axis)} ({values})")
    if earned:
        yield f"Made no difference: {series(earned, most=10)}."
    if merely_seen and len(merely_seen) <= _MOST_LISTED_AXES:
        yield f"Still fails with {'; '.join(merely_seen)}."


def _listed_order(values: Sequence[str]) -> Callable[[str], int]:
    places = {value: place for place, value in enumerate(values)}
    return lambda value: places.get(value, len(places))


def _axis_names(axes: Iterable[str], word: str = "and") -> str:
    return series(map(title, axes), word, most=10)


def _caveats(failure: FailureAnalysis) -> Iterator[str]:
    if failure.conclusion.candidates:
        yield from _limits(failure)
    yield from _confounding(failure)
    yield from _pooling(failure)
    yield from _unjudged(failure)


def _limits(failure: FailureAnalysis) -> Iterator[str]:
    conclusion, table = failure.conclusion, failure.table
    best = conclusion.candidates[0]
    if conclusion.status != "ambiguous":
        found = failure.evidence.boundary  # it tells of its own gap
        gaps = [gap for gap in failure.explanations[0].gaps if not found or gap.good != found.good]
        untested = [*filter(None, map(_between, gaps)), *_open_ends(failure)]
        if untested:
            yield f"Untested: {'; '.join(dict.fromkeys(untested))}."
    if wider := sum(all(seen.outcome is Outcome.OTHER for seen in row.observations) for row in table.rows):
        more = counted(wider, f"more {failure.unit}")
        yield Doubt(f"It may also occur in {more}, where another error comes first.")
    if failure.group.masked:
        hidden = best.covers(table.holds(encode(table.dimensions, failure.group.masked)))
        if hidden.any():
            yield Doubt(f"Another failure may hide this one in {counted(int(hidden.sum()), failure.unit)}.")


def _between(gap: Gap) -> str | None:
    low, high = in_order(gap.axis, (gap.good, gap.bad))
    if gap.axis == "gpu.sm":
        inner = sorted(capabilities_between(gap), key=float)
        return f"{title(gap.axis)} {series(inner)}" if inner else None
    return f"{title(gap.axis)} between {low} and {high}"


def _open_ends(failure: FailureAnalysis) -> Iterator[str]:
    """The untested side of a threshold on the GPU generation, which a reader may take as tested."""
    table, best = failure.table, failure.conclusion.candidates[0]
    for cause in best.causes:
        for contrast in contrasts(table, best, cause):
            value_set = contrast.value_set
            if value_set.form.axis != "gpu.sm" or value_set.has_min == value_set.has_max:
                continue
            if seen := ranked_labels(value_set, positions_in(table.codes[contrast.inside, contrast.column])):
                beyond = f"above {seen[-1][1]}" if value_set.has_min else f"below {seen[0][1]}"
                yield f"{title('gpu.sm')} {beyond}"


def _confounding(failure: FailureAnalysis) -> Iterator[str]:
    packages: dict[str | None, list[Confounder]] = defaultdict(list)
    is_tie = failure.conclusion.status == "ambiguous"
    for one in failure.confounders:
        if is_plain_package(one.fact):
            packages[one.axis].append(one)
        else:
            yield Doubt(_fits_as_well(one, failure))
    for first, *others in packages.values():
        # A package that only moved is a side remark, and a suspect one is in the headline.
        is_unsaid = first.axis is None or (first == prime_suspect(failure.confounders) and is_tie)
        yield (Doubt if is_unsaid else str)(_fits_as_well(first, failure))
        if others:
            names = series((label(one.fact) for one in others), most=3)
            yield f"The same holds for {names}."


def _fits_as_well(one: Confounder, failure: FailureAnalysis) -> str:
    name = label(one.fact)
    sides = f"{name} {series(one.failing)} failed, {series(one.passing)} passed"
    what = f"The {name}" if name == one.fact else f"The installed {name}"
    if one.axis is not None:
        return f"{what} changed along with {title(one.axis)}, so it fits as well: {sides}."
    where = " where that holds" if failure.explanations else ""
    return f"{what} was not varied on purpose, but separates the runs{where}: {sides}."


def _pooling(failure: FailureAnalysis) -> Iterator[str]:
    errors, evidence = len(set(failure.group.signatures) - {None}), failure.evidence
    if errors > 1 and evidence.expect is not None:
        yield f"That counts {errors} different errors alike, since `expect` matches them all."
    elif errors > 1 and evidence.mode.pools_failures:
        yield f"That counts {errors} different errors alike; set `expect` to follow one of them."


def _unjudged(failure: FailureAnalysis) -> Iterator[str]:
    conclusion = failure.conclusion
    if conclusion.status == "everywhere":
        return
    named = {
        conclusion.table.dimensions[column].axis for one in conclusion.candidates for column in one.columns
    }
    unchecked = {one.axis for one in conclusion.table.dimensions if one.stands_alone}
    by_sentence = defaultdict(list)
    for axis in failure.evidence.axes:
        if doubt := _doubt_about(axis, failure, is_unnamed=bool(named) and axis not in named - unchecked):
            by_sentence[doubt[0]].append(doubt[1])
    for sentence in filter(by_sentence.get, (_ONLY_FAILING, _NO_PASS, _NO_FAILURE, _ONE_ROW, _ONE_VALUE)):
        items = series(by_sentence[sentence], "or" if sentence == _NO_FAILURE else "and")
        text = sentence.format(items=items, unit=failure.unit)
        yield Doubt(text) if sentence in (_ONLY_FAILING, _NO_PASS, _ONE_VALUE) else text


def _doubt_about(axis: str, failure: FailureAnalysis, is_unnamed: bool) -> tuple[str, str] | None:
    """The sentence, and the axis's part in it, where a reader may wrongly think that it was tried."""
    name, values = title(axis), failure.evidence.axes[axis]
    rows = [row for row in failure.group.rows if axis in row.values]
    given = {row.values[axis] for row in rows}
    failed = {row.values[axis] for row in rows if row.failed}
    if not failed:
        return _NO_FAILURE, name
    if len(values) > 1 and len(given) == 1:
        builds = {derived(axis, value).get("cuda") for value in values} - {None}
        return (
            _ONE_VALUE,
            f"{name}{' and its CUDA' if len(builds) > 1 else ''} (only {given.pop()} could be tested)",
        )
    if len(rows) == 1 < len(failure.group.rows):
        return _ONE_ROW, name
    if not is_unnamed or len(failed) > 1:
        return None
    if not any(row.passed for row in rows):
        return _NO_PASS, f"{name} {failed.pop()}"
    return (_ONLY_FAILING, f"{name} {failed.pop()}") if len(given) > 1 else None
