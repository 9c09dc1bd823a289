"""Groups cells by their results. Each group is put to the model of the findings as if it were a failure."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise, zip_longest

from runner.analysis.confounding import named, prime_suspect
from runner.analysis.contents import (
    DIFFERS,
    Mismatch,
    agree,
    as_failure,
    content_of,
    has_tolerance,
    is_readable,
    mismatch,
)
from runner.analysis.difference import difference
from runner.analysis.failure import FailureAnalysis
from runner.analysis.inference.rows import group_of
from runner.analysis.suggestions import repeats
from runner.axes.kinds import label, title
from runner.axes.spellings import in_order, order_key
from runner.model import (
    Cell,
    CellResult,
    Compare,
    Comparison,
    Content,
    Evidence,
    Explanation,
    Observation,
    ResultGroup,
)
from runner.wording import counted, series, short_shas

_MOST_EXPLAINED = 8  # groups; each costs a fit
_MOST_PAIRED = 200  # cells of a group among which the nearest pair is looked for


@dataclass(frozen=True)
class _Member:
    """A cell, with its runs that gave a result."""

    result: CellResult
    runs: Sequence[Observation]
    contents: Sequence[Content]

    @property
    def cell(self) -> Cell:
        return self.result.cell


@dataclass(frozen=True)
class _Fit:
    """What sets some cells apart from the others."""

    analysis: FailureAnalysis

    @property
    def explanations(self) -> Sequence[Explanation]:
        """Only those that pick these cells and no others."""
        pairs = zip(self.analysis.explanations, self.analysis.conclusion.candidates, strict=True)
        return [explanation for explanation, candidate in pairs if candidate.is_exact]

    @property
    def is_sure(self) -> bool:
        return bool(self.explanations) and self.analysis.conclusion.status == "tracks"

    @property
    def axes(self) -> list[str]:
        return [term.axis for one in self.explanations[:1] for terms in one.when for term in terms]


def comparison(evidence: Evidence, results: Sequence[CellResult]) -> Comparison:
    return _Comparer(evidence, results).comparison()


class _Comparer:
    def __init__(self, evidence: Evidence, results: Sequence[CellResult]) -> None:
        self._evidence, self._results = evidence, results
        self._compare = evidence.compare or Compare()
        self._unit = "row" if evidence.mode.is_hand_made else "combination"
        self._subject = self._compare.file or (
            "The metric" if evidence.metric and not evidence.compare else "The output"
        )
        self._members = sorted(
            (
                _Member(result, runs, [seen.content for seen in runs if seen.content])
                for result in results
                if (runs := list(filter(content_of, result.observations)))
            ),
            key=lambda member: self._position(member.cell),
        )

    def _position(self, cell: Cell) -> list[int]:
        """Oldest first, so that a result is told as a change from an earlier one."""
        return [places.get(cell.get(axis), 0) for axis, places in self._places.items()]

    @cached_property
    def _places(self) -> dict[str, dict[str, int]]:
        return {
            axis: {value: at for at, value in enumerate(sorted(values, key=lambda one: order_key(axis, one)))}
            if all(order_key(axis, value) for value in values)
            else {value: at for at, value in enumerate(values)}
            for axis, values in self._evidence.axes.items()
        }

    def _disagreeing(self, member: _Member) -> list[tuple[Observation, Observation]]:
        pairs = combinations(zip(member.runs, member.contents, strict=True), 2)
        return [(one, other) for (one, old), (other, new) in pairs if not agree(old, new, self._compare)]

    @cached_property
    def _unstable(self) -> list[_Member]:
        varied = (member for member in self._members if len({one.digest for one in member.contents}) > 1)
        return [member for member in varied if self._disagreeing(member)]

    @cached_property
    def _groups(self) -> list[list[_Member]]:
        """Each cell that agrees with itself joins the first group whose first cell it agrees with."""
        groups: list[list[_Member]] = []
        unstable = {member.cell for member in self._unstable}
        for member in (member for member in self._members if member.cell not in unstable):
            alike = (one for one in groups if agree(one[0].contents[0], member.contents[0], self._compare))
            if group := next(alike, None):
                group.append(member)
            else:
                groups.append([member])
        return groups

    def _fit(self, observed: Mapping[Cell, list[Observation]]) -> _Fit:
        runs = tuple(seen for some in observed.values() for seen in some)
        return _Fit(
            FailureAnalysis(replace(self._evidence, observations=runs), group_of(observed, (DIFFERS,)))
        )

    def _fit_of(self, group: Sequence[_Member]) -> _Fit:
        inside = {member.cell for member in group}
        steady = (member for some in self._groups for member in some)
        return self._fit(
            {one.cell: [as_failure(seen, one.cell in inside) for seen in one.runs] for one in steady}
        )

    @cached_property
    def _instability(self) -> _Fit:
        """A repeat counts as a failure if it differs from the run before it."""

        def repeats_of(member: _Member) -> list[Observation]:
            pairs = zip(member.runs[1:], pairwise(member.contents), strict=True)
            return [as_failure(seen, not agree(*pair, self._compare)) for seen, pair in pairs]

        return self._fit({member.cell: repeats_of(member) for member in self._members if member.runs[1:]})

    @cached_property
    def _fits(self) -> dict[int, _Fit]:
        """By the group's place, for the largest. Where any cell may be unsteady, groups may be luck."""
        if (
            len(self._groups) < 2
            or self._evidence.mode.finds_culprits
            or (self._unstable and not self._instability.is_sure)
        ):
            return {}
        return {at: self._fit_of(self._groups[at]) for at in self._by_size[:_MOST_EXPLAINED]}

    @cached_property
    def _by_size(self) -> list[int]:
        return sorted(range(len(self._groups)), key=lambda at: -len(self._groups[at]))

    @cached_property
    def _main(self) -> list[int]:
        """The two groups that the report is about, the earlier first: a boundary's sides, or the largest."""
        places = {member.cell: at for at, group in enumerate(self._groups) for member in group}
        if (found := self._evidence.boundary) and found.good and found.bad:
            sides = {
                places.get(Cell({**found.held, found.axis: value}), -1) for value in (found.good, found.bad)
            }
            if len(sides - {-1}) == 2:
                return sorted(sides)
        return sorted(self._by_size[:2])

    @cached_property
    def _nearest(self) -> tuple[_Member, _Member]:
        """A cell of each main group, which differ in the fewest axes and by the fewest steps."""

        def distance(pair: tuple[_Member, _Member]) -> tuple[int, int]:
            steps = [abs(a - b) for a, b in zip(*(self._position(one.cell) for one in pair), strict=True)]
            return sum(map(bool, steps)), sum(steps)

        first, second = (self._groups[at] for at in self._main)
        return min(
            ((old, new) for old in first[-_MOST_PAIRED:] for new in second[:_MOST_PAIRED]), key=distance
        )

    @cached_property
    def _telling(self) -> _Fit | None:
        """Of two groups, the fit with the shorter condition, or else the later group's."""
        fits = [self._fits[at] for at in reversed(self._main) if at in self._fits]
        return min(fits, key=lambda fit: (not fit.explanations, len(fit.axes)), default=None)

    def comparison(self) -> Comparison:
        fits, is_split = self._fits, len(self._groups) > 1
        shown = [self._instability] if self._unstable else []
        shown += [self._telling] if self._telling and len(self._groups) == 2 else fits.values()
        suspect = prime_suspect(self._telling.analysis.confounders) if self._telling else None
        rival = None
        if suspect and suspect.axis:
            rival = (
                f"the cause may be {label(suspect.fact)}, whose version changed with {title(suspect.axis)}"
            )
        status, headline = self._headline()
        return Comparison(
            status,
            f"{headline}, but {rival}." if rival and not self._unstable else f"{headline}.",
            groups=tuple(map(self._group, range(len(self._groups)))),
            nondeterministic=tuple(member.cell for member in self._unstable),
            tracked=tuple(dict.fromkeys(axis for fit in shown for axis in fit.axes)),
            details=(*self._within_a_cell(), *self._between_groups(), *self._doubts(), *self._problems()),
            notes=tuple(self._notes()),
            rival=rival,
            difference=difference(*(one.result for one in self._nearest)) if fits and is_split else None,
            to_repeat=tuple(self._to_repeat(shown)),
            subject=self._subject,
        )

    def _group(self, at: int) -> ResultGroup:
        group, first = self._groups[at], self._groups[0][0].contents[0]
        best = next(iter(self._fits[at].explanations), None) if at in self._fits else None
        where = mismatch(first, group[0].contents[0], self._compare) if 0 < at < _MOST_PAIRED else None
        cells, content = tuple(member.cell for member in group), group[0].contents[0]
        return ResultGroup(cells, str(content.digest), content.sample, best, str(where) if where else None)

    def _to_repeat(self, fits: Sequence[_Fit]) -> Iterator[Cell]:
        if self._unstable:  # which other cells are unsteady shows only in further runs
            unstable = {member.cell for member in self._unstable}
            return (one.cell for one in self._members if one.cell not in unstable and len(one.runs) < 5)
        in_turn = (one for some in zip_longest(*self._groups) for one in some if one)
        if len(self._groups) > 1 and (single := [one.cell for one in in_turn if len(one.runs) == 1]):
            return iter(single)
        return iter(dict.fromkeys(cell for fit in fits for cell in repeats(fit.analysis.conclusion)))

    def _headline(self) -> tuple[str, str]:
        subject, count = self._subject, len(self._members)
        if not count:
            return "missing", "Nothing could be compared"
        if self._unstable:
            return "nondeterministic", self._nondeterministic()
        if count == 1:
            return "missing", f"Only one {self._unit} gave a result, so there is nothing to compare it with"
        if len(self._groups) == 1:
            every = "both" if count == 2 else f"all {count:,}"
            return "same", f"{subject} is the same in {every} {self._unit}s compared{self._within}"
        fits = list(self._fits.values())
        if len(self._groups) > 2:
            start = f"{subject} comes out in {len(self._groups):,} different ways"
            axes = dict.fromkeys(title(axis) for fit in fits for axis in fit.axes)
            if len(fits) < len(self._groups) or not all(fit.explanations for fit in fits):
                return "unexplained", start
            if all(fit.is_sure for fit in fits):
                return "tracks", f"{start}, depending on {series(axes)}"
            return "tentative", f"{start}, which may depend on {series(axes)}"
        if not self._telling or not (texts := [one.text for one in self._telling.explanations]):
            return (
                "unexplained",
                f"{subject} comes out in two ways, and no condition was found that separates them",
            )
        status = self._telling.analysis.conclusion.status
        if status == "ambiguous" and len(texts) > 1:
            others = f"; {len(texts) - 3} more fit too" if texts[3:] else ""
            return (
                status,
                f"{subject} differs when {', or when '.join(texts[:3])}: the results fit each{others}",
            )
        if status == "tracks":
            return status, f"{subject} differs when {texts[0]}"
        return "tentative", f"{subject} differs when {texts[0]}, though that could be chance"

    @property
    def _within(self) -> str:
        bounds = (f"{name} {value:g}" for name in ("rtol", "atol") if (value := getattr(self._compare, name)))
        return f", within {series(bounds)}" if has_tolerance(self._compare) else ""

    @cached_property
    def _self_disagreement(self) -> tuple[Observation, Observation]:
        """Two runs of one cell that differ, from one machine if there are any such."""
        pairs = [pair for member in self._unstable for pair in self._disagreeing(member)]
        return min(pairs, key=lambda pair: _origin(pair[0]) != _origin(pair[1]))

    def _nondeterministic(self) -> str:
        first, second = map(_origin, self._self_disagreement)
        if self._evidence.mode.is_hand_made and not self._self_disagreement[0].host:
            return "Equal rows gave different outputs: something else matters, or it is nondeterministic"
        if first != second:
            old, new = next(pair for pair in zip(first, second, strict=True) if pair[0] != pair[1])
            return (
                f"{self._subject} differs between {old} and {new} in the same {self._unit}: "
                "it depends on where it ran, or is nondeterministic"
            )
        where = f" when {self._instability.explanations[0].text}" if self._instability.is_sure else ""
        return f"{self._subject} is nondeterministic{where}: it changes from run to run"

    def _where(self, first: Observation, second: Observation) -> Mismatch | None:
        return (
            mismatch(first.content, second.content, self._compare)
            if first.content and second.content
            else None
        )

    def _within_a_cell(self) -> Iterator[str]:
        if not self._unstable:
            return
        repeated = sum(len(member.runs) > 1 for member in self._members)
        if repeated > 1:
            yield f"That showed in {len(self._unstable):,} of {repeated:,} repeated {self._unit}s."
        if where := self._where(*self._self_disagreement):
            yield f"Two results with {self._self_disagreement[0].cell.describe()} first differ at {where}."
            if not self._evidence.mode.is_hand_made:
                remedy = (
                    "set a seed, or allow for noise with `rtol`"
                    if where.is_numeric
                    else "leave out what varies"
                )
                yield f"To compare across {self._unit}s, {remedy}."

    def _between_groups(self) -> Iterator[str]:
        if not self._fits:
            return
        old, new = self._nearest
        if self._unstable:
            texts = [one.text for one in self._telling.explanations] if self._telling else []
            is_told = len(self._groups) == 2 and self._telling and self._telling.is_sure
            yield f"Where it is steady, it {f'differs when {texts[0]}' if is_told else 'differs too'}."
        changed = {axis: value for axis, value in new.cell.items() if old.cell.get(axis) not in (None, value)}
        steps = series(
            (short_shas(f"{title(axis)} {old.cell[axis]} to {value}") for axis, value in changed.items()),
            most=3,
        )
        if where := self._where(old.runs[0], new.runs[0]):
            yield f"{f'From {steps}, it first differs' if steps else 'It first differs'} at {where}."
        elif is_readable(old.contents[0]) and is_readable(new.contents[0]):
            yield f"From {steps} it stays within the tolerance: it changes by small steps."

    def _doubts(self) -> Iterator[str]:
        if len(self._groups) < 2 or not self._fits:
            return
        if all(len(member.runs) == 1 for member in self._members):
            yield f"No {self._unit} was repeated, so it may also be nondeterministic."
        for one in named(self._telling.analysis.confounders) if self._telling else ():
            if one.fact in ("host", "gpu", "driver", "os", "python", "cuda") or one.axis is None:
                sides = f"{series(one.passing)} against {series(one.failing)}"
                yield f"The {label(one.fact)} separates the results as well: {sides}."
        sources = {seen.source for member in self._members for seen in member.runs}
        are_at_hand = all(is_readable(group[0].contents[0]) for group in self._groups)
        if has_tolerance(self._compare) and len(sources) > 1 and not are_at_hand:
            yield "The tolerance was not applied between the merged runs: that needs their folders."

    def _problems(self) -> Iterator[str]:
        cells: Counter[str] = Counter()
        example: dict[str, Cell] = {}
        for result in self._results:
            for problem in {seen.content.problem for seen in result.observations if seen.content}:
                if problem:
                    cells[problem] += 1
                    example.setdefault(problem, result.cell)
        for problem, count in cells.most_common(3):
            where = f"in {counted(count, self._unit)}, such as" if count > 1 else "with"
            yield f"Not compared {where} {example[problem].describe()}: {problem}."

    def _notes(self) -> Iterator[str]:
        if not self._members:
            return
        runs = sum(len(member.runs) for member in self._members)
        exactly = self._within or ", exactly"
        yield f"Compared: {counted(runs, 'result')} of {counted(len(self._members), self._unit)}{exactly}."
        if self._telling and len(self._groups) == 2 and self._telling.explanations:
            analysis = self._telling.analysis
            if analysis.irrelevant and not self._unstable:
                yield f"Made no difference: {series(map(title, analysis.irrelevant), most=10)}."
            gaps = self._telling.explanations[0].gaps if not self._evidence.boundary else ()
            if spans := [
                f"{title(gap.axis)} between {series(in_order(gap.axis, (gap.good, gap.bad)))}" for gap in gaps
            ]:
                yield f"Untested: {'; '.join(dict.fromkeys(spans))}."


def _origin(seen: Observation) -> tuple[str | None, ...]:
    return seen.resolved.get("gpu"), seen.host, seen.source
