"""`shrink`: the fewest changes that make a good cell behave as a bad one does.

The search is written as if it could run cells itself. Where it lacks a result it raises `_Wanted`, and it
starts again from the top once that has come. So it resumes, and a late failure undoes what rested on a pass.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, combinations, islice, product
from math import copysign, exp, log

from runner.analysis.inference.likelihood import BISECTING
from runner.analysis.packages import pointed_at
from runner.axes.kinds import package_of
from runner.axes.space import Space
from runner.model import Cause, Cell, Observation, Outcome, SearchSummary, Shrinking
from runner.search.mixtures import Mixture, Mixtures, Need, needs_between
from runner.search.state import SearchState, Stop
from runner.search.strategy import CostModel
from runner.search.symptoms import Failure, Runs, Symptom

DEFAULT_CONFIDENCE = 0.99

_GOOD: Mixture = frozenset()
_TO_GO_ON = log(9)  # the log odds that a step takes. A wrong one shows when the answer is confirmed
_TO_TRUST = log(199)  # before the search builds more on a result
_MOST_RUNS = 40  # of one mixture
_MOST_UNCLEAR = 3  # halves without evidence, before the search goes on from one of them
_MOST_CAUSES = 4
_MOST_CHECKS = 14  # of one kind; four parts have that many proper subsets


class _Wanted(Exception):
    """One more run of any of these mixtures, the first if possible."""

    def __init__(self, *mixtures: Mixture) -> None:
        self.mixtures = mixtures


class Shrink:
    def __init__(
        self,
        space: Space,
        symptoms: Callable[[Runs, Runs], Sequence[Symptom]],
        *,
        needs: Iterable[Need] = (),
        budget: int | None = None,
        confidence: float | None = None,
        steady: bool = False,
        repeat: int = 1,
    ) -> None:
        """Each axis has its good value first and its bad one last.

        `symptoms` gives the ways in which the runs of the bad end may differ from those of the good one.
        """
        self._state = SearchState(space, BISECTING, budget, confidence or DEFAULT_CONFIDENCE, steady, repeat)
        self._symptoms, self._needs = symptoms, tuple(needs)
        self._ends = self._result = Shrinking.between(space.axes)
        self._bad = frozenset(self._ends.changes)
        self._runs: dict[Mixture, list[Observation]] = {}
        self._order: list[Mixture] = []
        self._mixtures: Mixtures | None = None
        self._has_own_budget = budget is not None

    def observe(self, observation: Observation) -> None:
        self._state.observe(observation)
        self._order.append(frozenset(self._ends.changes_in(observation.cell)))
        self._runs.setdefault(self._order[-1], []).append(observation)

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        step = self._advance()
        if isinstance(step, _Wanted):
            cells = [cell for cell in map(self._ends.cell, step.mixtures) if cell not in pending]
            if pending and len(cells) == len(step.mixtures):
                return []  # what is running may change the plan
            if not cells or self._state.has_budget(pending):
                return cells[:1]
            step = "budget"
        self._state.stopped = step
        return []

    def runs_left(self) -> None:
        return None

    def summary(self) -> SearchSummary:
        self._advance()
        return replace(self._state.summary(2 ** len(self._bad), ()), shrinking=self._result)

    def _advance(self) -> _Wanted | Stop:
        searches: list[_Search] = []
        try:
            if (symptom := self._symptom()) is None:
                return "exhausted" if self._state.has_failure else "no-failure"
            searches.append(self._search(symptom, self._bad))
            stop = searches[0].run()
            if behind := self._other_error(searches[0].result):
                error = Failure(self._runs[behind], pools=False, steady=self._state.steady)
                searches.append(self._search(error, behind))
                searches[1].run()
        except _Wanted as wanted:
            return wanted
        finally:
            first, *further = [search.result for search in searches] or [self._ends]
            self._result = replace(first, further=tuple(further))
        return stop

    def _symptom(self) -> Symptom | None:
        """The first of the ways in which the two ends differ."""
        ends = (self._bad, _GOOD)
        if not all(end in self._runs for end in ends):
            raise _Wanted(*([end for end in ends[::-1] if end not in self._runs]))
        symptoms = self._symptoms(*(self._runs[end] for end in ends))
        counted = {one: [list(filter(one.counts, self._runs[end])) for end in ends] for one in symptoms}
        for one, runs in counted.items():
            if all(runs) and one.score(*runs) >= _TO_GO_ON:
                return one
        short = [
            end
            for one, runs in counted.items()
            if all(_can_tell(one, self._runs[end], self._state.steady) for end in ends)
            for end, some, enough in zip(ends, runs, one.runs_at_ends(*runs), strict=True)
            if len(some) < max(enough, self._state.repeat)
            or (self._has_own_budget and end and not self._state.has_failure and not self._state.steady)
        ]
        if short:
            raise _Wanted(min(short, key=lambda end: len(self._runs[end])))
        return None

    def _search(self, symptom: Symptom, bad: Mixture) -> "_Search":
        if self._mixtures is None:
            changes, ends = self._ends.changes, (self._runs[_GOOD], self._runs[self._bad])
            built = [next((seen.environment for seen in runs if seen.environment), None) for runs in ends]
            found = needs_between(changes, built[0], built[1]) if built[0] and built[1] else ()
            self._mixtures = Mixtures(changes, (*self._needs, *found))
        sides = _Sides(symptom, bad, self._runs, self._order, self._state.steady)
        result = Shrinking(self._ends.good, self._ends.cell(bad), symptom.name)
        return _Search(result, self._mixtures, sides, self._state.confidence)

    def _other_error(self, result: Shrinking) -> Mixture | None:
        """The bad end with the causes undone, if that fails in another way."""
        undone = (frozenset(result.changes_in(cell)) for cell in result.undone)
        failing = (one for one in undone if one and all(seen.failures for seen in self._runs[one]))
        return None if result.mended or len(result.causes) == _MOST_CAUSES else next(failing, None)


def _can_tell(symptom: Symptom, runs: Runs, steady: bool) -> bool:
    """Whether another run may give evidence. Another error gets a second try, since it may be flaky."""
    if runs and not runs[-1].runs and runs[-1].outcome is not Outcome.OTHER:
        return False
    counted = sum(map(symptom.counts, runs))
    return len(runs) - counted < counted + (1 if steady else 2)


class _Sides:
    """Which end each mixture resembles, given all the runs so far."""

    def __init__(
        self,
        symptom: Symptom,
        bad: Mixture,
        runs: Mapping[Mixture, Runs],
        order: Sequence[Mixture],
        steady: bool,
    ) -> None:
        self.tried, self.steady = runs, steady
        self._symptom, self._bad, self._order = symptom, bad, order
        self._counted = defaultdict(list, {one: list(filter(symptom.counts, runs[one])) for one in runs})
        # Mixtures that clearly resemble one end tell how flaky or noisy that side is.
        self._pools = ([bad], [_GOOD])
        others = [one for one in runs if one not in (bad, _GOOD) and not self._is_unlike(one)]
        for mixture, odds in [(one, self._log_odds(one)) for one in others]:
            if abs(odds) >= _TO_GO_ON:
                self._pools[odds < 0].append(mixture)
        self._log_odds = cache(self._log_odds)  # type: ignore[method-assign]  # the pools are settled

    def is_bad(self, mixture: Mixture, odds: float = _TO_GO_ON) -> bool | None:
        """None if it resembles neither end."""
        if mixture in (self._bad, _GOOD):
            return bool(mixture)
        found = 0.0 if self._is_unlike(mixture) else self._log_odds(mixture)
        if abs(found) < odds and self.can_repeat(mixture):
            raise _Wanted(mixture)
        return found > 0 if abs(found) >= _TO_GO_ON else None

    def can_repeat(self, mixture: Mixture) -> bool:
        runs, counted = self.tried.get(mixture, ()), self._counted[mixture]
        if len(counted) >= (1 if self.steady else 3) and self._is_unlike(mixture):
            return False
        return len(runs) < _MOST_RUNS and _can_tell(self._symptom, runs, self.steady)

    def doubt(self, mixture: Mixture) -> float:
        return _probability(-abs(self._log_odds(mixture)))

    def doubt_of_any_cause(self, bad: Iterable[Mixture], good: Iterable[Mixture], rivals: float) -> float:
        """The probability that these sides are chance. `rivals` is the log of how many answers there were."""
        return _probability(rivals - self._symptom.score(self._runs_of(bad), self._runs_of(good)))

    def check_good_end_after(self, mixture: Mixture) -> None:
        """If the machine broke in between, every mixture since looks bad, and so will the good end."""
        if _GOOD not in self._order[self._order.index(mixture) :] and self.can_repeat(_GOOD):
            raise _Wanted(_GOOD)

    def _is_unlike(self, mixture: Mixture) -> bool:
        runs = self._counted[mixture]
        return not runs or self._symptom.is_between(runs, self._counted[self._bad], self._counted[_GOOD])

    def _log_odds(self, mixture: Mixture) -> float:
        bad, good = (self._runs_of(one for one in pool if one != mixture) for pool in self._pools)
        runs = self._counted[mixture]
        odds = self._symptom.score(bad + runs, good) - self._symptom.score(bad, good + runs)
        return copysign(min(abs(odds), self._symptom.most_odds(runs)), odds)

    def _runs_of(self, mixtures: Iterable[Mixture]) -> list[Observation]:
        return [seen for mixture in mixtures for seen in self._counted[mixture]]


class _Search:
    """One pass over the results so far. `result` holds what is known wherever it stops."""

    def __init__(self, ends: Shrinking, mixtures: Mixtures, sides: _Sides, confidence: float) -> None:
        self.result = replace(ends, suspects=ends.changes)
        self._mixtures, self._sides, self._confidence = mixtures, sides, confidence
        self._bad = frozenset(ends.changes)
        self._deciding: dict[Mixture, bool | None] = {}  # the mixtures that the answer rests on

    def run(self) -> Stop:
        """Finds a cause, undoes it in the bad end, and looks for another while that is still bad."""
        sides, high, undone = self._sides, self._bad, []
        while len(self.result.causes) < _MOST_CAUSES:
            found = self._smallest(self._sufficient(high))
            self.result = replace(self.result, causes=(*self.result.causes, self._cause(found)))
            if not sides.steady:
                sides.check_good_end_after(found)
            undone = list(islice(self._undone(), _MOST_CHECKS))
            still_bad = next(
                (one for one in undone if sides.is_bad(one) and sides.is_bad(one, _TO_TRUST)), None
            )
            if still_bad is None:
                break
            sides.check_good_end_after(still_bad)
            high = still_bad
        else:
            undone = [high]
        self._deciding |= {one: sides.is_bad(one) for one in undone}
        cells = {self.result.cell(one): self._deciding[one] for one in undone}
        mended = tuple(cell for cell, is_bad in cells.items() if is_bad is False)
        self.result = replace(self.result, undone=tuple(cells), mended=mended)
        return self._confirm()

    def _sufficient(self, high: Mixture) -> Mixture:
        """Halves the changes down to a needed one, and again below it while those found are not enough."""
        found = _GOOD
        while not self._sides.is_bad(found):
            low, high = self._narrowed(found, high)
            found |= self._mixtures.completed(high - low)
            if not self._sides.is_bad(found):
                # A wrong step leads here too, and repeats cost less than the builds of another round.
                for mixture in (low, high, found):
                    self._sides.is_bad(mixture, _TO_TRUST)
        return found

    def _narrowed(self, low: Mixture, high: Mixture) -> tuple[Mixture, Mixture]:
        """Two mixtures that differ in one group, of which only the larger is bad."""
        while len(self._mixtures.groups(high - low)) > 1:
            # From a mixture without evidence, the search is for what it lacks, and any half will do.
            tries = 1 if self._sides.is_bad(low) is None else _MOST_UNCLEAR
            unclear: list[Mixture] = []
            for middle in self._middles(low, high):
                if self._sides.is_bad(middle) is not None:
                    break
                unclear += [middle] * (middle not in unclear)
                if len(unclear) == tries:
                    break
            low, high = (low, middle) if self._sides.is_bad(middle) else (middle, high)
            if len(high) < len(self.result.suspects):
                self.result = replace(self.result, suspects=self._mixtures.in_order(high))
        return low, high

    def _middles(self, low: Mixture, high: Mixture) -> Iterator[Mixture]:
        """Those that were tried come first, so that each pass takes the way of the last."""
        failure = next((seen for seen in self._sides.tried[self._bad] if seen.failures), None)

        def named() -> Iterator[Mixture]:
            packages = {axis: package_of(axis) for axis in high - low}
            yield low | self._mixtures.completed(
                axis for axis, name in packages.items() if failure and name and pointed_at(name, failure)
            )

        candidates = chain(self._sides.tried, named(), self._mixtures.halves(low, high))
        return (middle for middle in candidates if low < middle < high)

    def _smallest(self, found: Mixture) -> Mixture:
        """Drops each group that the others are bad without."""
        smaller = [found - group for group in self._mixtures.removable(found)]
        if any(self._sides.is_bad(one) is None for one in smaller):
            # Two may be here only because neither works without the other.
            groups = self._mixtures.groups(found)
            subsets = (some for size in range(1, len(groups)) for some in combinations(groups, size))
            completed = (self._mixtures.completed(chain(*some)) for some in subsets)
            smaller += [one for one in islice(completed, _MOST_CHECKS) if one < found]
        enough = next((one for one in smaller if self._sides.is_bad(one, _TO_TRUST)), None)
        return found if enough is None else self._smallest(enough)

    def _cause(self, found: Mixture) -> Cause:
        parts, in_order = self._mixtures.removable(found), self._mixtures.in_order
        self._deciding |= {one: self._sides.is_bad(one) for one in (found, *(found - part for part in parts))}
        unproven = _GOOD.union(*(part for part in parts if self._deciding[found - part] is None))
        return Cause(tuple(map(in_order, parts)), in_order(found.difference(*parts)), in_order(unproven))

    def _undone(self) -> Iterator[Mixture]:
        """The bad end less one part of each cause, in every way. Unproven parts are undone together."""
        choices = (
            dict.fromkeys(cause.unproven if part[0] in cause.unproven else part for part in cause.parts)
            for cause in self.result.causes
        )
        return (self._mixtures.without(self._bad, frozenset(chain(*parts))) for parts in product(*choices))

    def _confirm(self) -> Stop:
        """Repeats the most doubtful of the mixtures that the answer rests on."""
        sides, known = self._sides, {**self._deciding, self._bad: True, _GOOD: False}
        bad, good = ([one for one in known if known[one] is side] for side in (True, False))
        doubts = [(sides.doubt(one), one) for one in (*bad, *good) if one not in (self._bad, _GOOD)]
        rivals = log(len(self._bad)) * sum(len(cause.parts) for cause in self.result.causes)
        least_run = min((*bad, *good), key=lambda one: len(sides.tried[one]))
        doubts.append((sides.doubt_of_any_cause(bad, good, rivals), least_run))
        confidence = 1 - sum(doubt for doubt, _ in doubts)
        if confidence >= self._confidence:
            self.result = replace(self.result, confidence=round(confidence, 4))
            return "confidence"
        _, doubtful = max(doubts, key=lambda pair: pair[0])
        if sides.can_repeat(doubtful):
            raise _Wanted(doubtful)
        return "exhausted"


def _probability(log_odds: float) -> float:
    return 1 / (1 + exp(min(-log_odds, 700)))
