"""What a report says of a shrinking: the culprits, the sentences, and the finding where it is a failure."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from statistics import median

from runner.analysis.contents import agree, content_of, mismatch
from runner.analysis.difference import difference
from runner.analysis.numbers.readings import amounts, readings, title_of, watched
from runner.analysis.requirements import unmet
from runner.axes.kinds import label, package_of
from runner.model import (
    FAILURE,
    OUTPUT,
    Cause,
    Cell,
    CellResult,
    Compare,
    Content,
    Culprit,
    Evidence,
    Explanation,
    Finding,
    Outcome,
    Report,
    Shrinking,
    Term,
)
from runner.wording import counted, series

Results = Mapping[Cell, CellResult]

_LONGEST_NAME = 40


def culprits(found: Shrinking | None) -> list[Culprit]:
    """Each needed change, once the answer is confirmed. Those that only had to move along come last."""
    causes = found.causes if found and found.confidence else ()
    needers = {axis: () for cause in causes for part in cause.parts for axis in part} | {
        axis: tuple(label(part[0]) for part in cause.parts)
        for cause in causes
        for axis in cause.required
        if not any(axis in part for other in causes for part in other.parts)
    }
    return [
        Culprit(label(axis), _value(found.good, axis), _value(found.bad, axis), names)
        for axis, names in needers.items()
        if found
    ]


def name_of(ends: Shrinking, cell: Cell) -> str:
    """A mixture by how it differs from the nearer end."""
    made = ends.changes_in(cell)
    left = [axis for axis in ends.changes if axis in cell and axis not in made]
    if not made or not left:
        return "bad" if made else "good"
    end, changes = ("good", made) if len(made) <= len(left) else ("bad", left)
    values = (
        f"{label(axis)} {cell[axis]}" if _value(cell, axis) else f"no {label(axis)}" for axis in changes
    )
    name = f"{end}, but {', '.join(values)}"
    return name if len(name) <= _LONGEST_NAME else f"{end}, but {counted(len(changes), 'change')}"


def shrink_report(report: Report, found: Shrinking) -> Report:
    results = {result.cell: result for result in report.cells}
    findings = _findings(report.evidence, found, results)
    return replace(report, findings=findings, warnings=(*report.warnings, *_warnings(found, results)))


def _warnings(found: Shrinking, results: Results) -> Iterator[str]:
    for end, cell in (("good", found.good), ("bad", found.bad)):
        runs = results[cell].observations if cell in results else ()
        if problems := next((unmet(seen.environment) for seen in runs if seen.environment), None):
            yield f"The {end} environment breaks its own requirements: {series(problems, most=3)}."


def _findings(evidence: Evidence, found: Shrinking, results: Results) -> tuple[Finding, ...]:
    bad = results.get(found.bad)
    if not (bad and bad.failures and found.symptom in (FAILURE, None)):
        return ()
    headline, *notes = conclusion(evidence, found, results)
    cells = [found.cell(cause.changes) for cause in found.causes]
    shown = results[cells[0]] if cells else bad
    when = tuple(tuple(Term(axis, (found.bad[axis],)) for axis in cause.changes) for cause in found.causes)
    text = ", or ".join(_changes(found, cause.changes) for cause in found.causes)
    same = (cell for cell, result in results.items() if result.failures and result.signature == bad.signature)
    finding = Finding(
        signature=bad.signature,
        status="tracks" if found.confidence else "tentative" if cells else "unexplained",
        headline=headline,
        explanations=(Explanation(text, found.confidence or 0.0, when),) if cells else (),
        in_headline=len(cells[:1]),
        notes=tuple(notes),
        failing=tuple(dict.fromkeys([*cells, found.bad, *same])),
        excerpt=next((seen.excerpt for seen in shown.observations if seen.failures), None),
        difference=difference(results[found.good], shown) if found.symptom else None,
    )
    return (finding,)


def conclusion(evidence: Evidence, found: Shrinking, results: Results) -> list[str]:
    """A headline, and the sentences that must stand beside it."""
    if found.symptom is None:
        return _without_difference(evidence, found, results)
    subject = {FAILURE: "the failure", OUTPUT: "the other output", "metric": "the change in the metric"}.get(
        found.symptom, f"the change in {title_of(found.symptom)}"
    )
    total = counted(len(found.changes), "difference")
    if not found.causes:
        if len(found.suspects) == len(found.changes):
            return [f"Not finished: {subject} may come from any of {total}."]
        return [
            f"Not finished: {len(found.suspects)} of {total} are enough for {subject}.",
            f"They are {series(map(label, found.suspects), most=24)}.",
        ]
    headline = f"{subject} comes from {', and also from '.join(_cause(found, one) for one in found.causes)}."
    return [
        headline[0].upper() + headline[1:] if found.confidence else f"Not confirmed: {headline}",
        *_both_ways(found, results),
        *(sentence for cause in found.causes for sentence in _limits(found, cause)),
        *_size(found, results),
        *_first_difference(evidence, found, results),
    ]


def _cause(found: Shrinking, cause: Cause) -> str:
    def any_of(axes: tuple[str, ...]) -> str:
        return {1: "", 2: "one or both of "}.get(len(axes), "one or more of ") + _changes(found, axes)

    # A number may need each change for a share of its step.
    unproven = cause.unproven if found.symptom in (FAILURE, OUTPUT) else ()
    needed = [part for part in cause.parts if part[0] not in unproven]
    if not needed:
        return any_of(unproven)
    text = any_of(needed[0]) if len(needed) == 1 else f"{_changes(found, chain(*needed))} together"
    return f"{text}, perhaps with {_changes(found, unproven)}" if unproven else text


def _both_ways(found: Shrinking, results: Results) -> Iterator[str]:
    if len(found.changes) == 1:
        yield "Nothing else differs between the two environments."
        return
    one, *more = found.causes
    that = "each of these alone" if more else "that" if one.required else "that alone"
    breaks, mends = (
        ("breaks the good environment", "mends the bad one")
        if found.symptom == FAILURE
        else ("makes the good environment like the bad one", "makes the bad one like the good one")
    )
    start = f"Of {counted(len(found.changes), 'difference')}, {that} {breaks}"
    if found.mended:
        undone = set(found.changes) - set(found.changes_in(found.mended[0]))
        along = [axis for axis in found.changes if axis in undone and not _is_part(found, axis)]
        is_any = len(found.mended) == len(found.undone) > 1 and not more
        named = series(label(axis) for axis in found.changes if axis in undone and axis not in along)
        which = (
            "any one of them"
            if is_any
            else named
            if more or len(undone) - len(along) != 1 or len(one.parts) > 1
            else "it"
        )
        yield f"{start}, and undoing {which} {mends}."
        if along:
            yield f"To undo it, {series(map(label, along))} had to go back too."
    elif not found.undone:
        yield f"{start}."
    elif (left := results[found.undone[0]]).signature not in (None, results[found.bad].signature):
        yield f"{start}. With that undone, the bad one stops at another error: `{left.signature}`."
        for other in (other for other in found.further if other.confidence):
            causes = ", and also from ".join(_cause(other, cause) for cause in other.causes)
            yield f"That error comes from {causes}{'; with all this undone it passes' * bool(other.mended)}."
    elif left.outcome.is_evidence:
        yield f"{start}. Undoing that is not enough for the bad one, so there are further causes."
    else:
        yield f"{start}. Whether undoing it {mends} could not be tested ({left.outcome.value})."


def _is_part(found: Shrinking, axis: str) -> bool:
    return any(axis in part for cause in found.causes for part in cause.parts)


def _limits(found: Shrinking, cause: Cause) -> Iterator[str]:
    """What the runs could not tell apart."""
    for part in (part for part in cause.parts if len(part) > 1):
        yield f"{series(map(label, part))} require each other's versions, so it may be just one of them."
    if cause.required:
        needers = series(label(part[0]) for part in cause.parts)
        yield (
            f"Changing {needers} requires {_changes(found, cause.required)} too, "
            f"which may play a part{'' if cause.unproven else ', but is not enough'}."
        )
    if cause.unproven:
        what = (
            "only a part of it shows"
            if found.symptom not in (FAILURE, OUTPUT)
            else "the result is like neither end"
        )
        yield f"Without the change to {series(map(label, cause.unproven), 'or')}, {what}."
    elif len(cause.parts) > 1:
        yield "Neither is enough alone." if len(cause.parts) == 2 else "It takes every one of them."


def _size(found: Shrinking, results: Results) -> Iterator[str]:
    if found.symptom and found.symptom not in (FAILURE, OUTPUT):
        cells = (found.good, found.bad, *(found.cell(cause.changes) for cause in found.causes))
        good, bad, *changed = _levels(found.symptom, (results[cell] for cell in cells))
        yield f"It goes from {good} to {series(changed)}; the bad environment has {bad}."


def _levels(name: str, results: Iterable[CellResult]) -> list[str]:
    return amounts(name, [median(readings(result.observations, name)) for result in results])


def _first_difference(evidence: Evidence, found: Shrinking, results: Results) -> Iterator[str]:
    old, new = (_content(results[cell]) for cell in (found.good, found.bad))
    if (
        found.symptom == OUTPUT
        and old
        and new
        and (where := mismatch(old, new, evidence.compare or Compare()))
    ):
        yield f"It first differs at {where}."


def _content(result: CellResult) -> Content | None:
    return next(filter(None, map(content_of, result.observations)), None)


def _without_difference(evidence: Evidence, found: Shrinking, results: Results) -> list[str]:
    good, bad = (results.get(cell, CellResult(cell, Outcome.NOT_RUN)) for cell in (found.good, found.bad))
    is_cut_short = evidence.search is None or evidence.search.stopped in ("budget", "interrupted")
    if untested := [end for end, one in (("good", good), ("bad", bad)) if not one.outcome.is_evidence]:
        which = "Neither environment" if len(untested) > 1 else f"The {untested[0]} environment"
        return [f"{which} gave {'a' if len(untested) > 1 else 'no'} result, so nothing was compared."]
    rates = [f"{one.failures} of {counted(one.runs, 'run')}" for one in (good, bad)]
    counts = f"The good one failed in {rates[0]}, the bad one in {rates[1]}."
    if is_cut_short:
        return ["The two environments have not been shown to differ yet.", counts]
    if good.failures and not bad.failures:
        return [
            "The good environment fails and the bad one does not, so nothing was compared.",
            counts,
            "Are the two swapped?",
        ]
    if good.failures and good.signature != bad.signature:
        return ["The good environment fails too, with another error, so nothing was compared."]
    if bad.failures:
        alike = "both fail" if good.failures else "the failure is too rare to follow"
        return [f"The two environments were not shown to differ: {alike}.", counts]
    if (
        (old := _content(good))
        and (new := _content(bad))
        and not agree(old, new, evidence.compare or Compare())
    ):
        return ["The two environments gave different results, but not steadily enough to follow."]
    if numbers := [
        name for name in watched(evidence) if all(readings(one.observations, name) for one in (good, bad))
    ]:
        levels = (f"{title_of(name)} {' against '.join(_levels(name, (good, bad)))}" for name in numbers)
        return [
            "The two environments were not shown to differ: both pass, and no number clearly moved.",
            f"In {counted(good.runs + bad.runs, 'run')}, the medians were {series(levels)}.",
        ]
    return [
        "The two environments do not differ here: both pass.",
        f"The bad one passed in {counted(bad.runs, 'run')}, so the cause may lie outside its packages.",
    ]


def _changes(found: Shrinking, axes: Iterable[str]) -> str:
    def change(axis: str) -> str:
        name, old, new = label(axis), _value(found.good, axis), _value(found.bad, axis)
        return (
            f"{name} {old} → {new}"
            if old and new
            else f"adding {name} {new}"
            if new
            else f"removing {name} {old}"
        )

    return series(map(change, axes))


def _value(cell: Cell, axis: str) -> str | None:
    return None if cell[axis] == "none" and package_of(axis) else cell[axis]
