"""`bisect` over a history: along first parents, and then into the merge that is to blame.

It only ever bisects one list, with whichever strategy suits the symptom. Where the boundary in that list is
not yet one commit beside all its parents, it adds commits to the list and bisects again, keeping all runs.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from runner.model import COMMIT, Boundary, Cell, Commit, Observation, SearchSummary
from runner.repo.history import History
from runner.search.strategy import CostModel, Strategy
from runner.wording import short_shas

# The strategy for a list of commits, given the values at which other axes are held.
BisectList = Callable[[Sequence[str], Mapping[str, str]], Strategy]


@dataclass(frozen=True)
class _OneBuildAtATime:
    """A commit that is chosen before the last one's result is in tells less, and costs a build."""

    costs: CostModel
    chosen: set[str]

    def cost(self, cell: Cell) -> float | None:
        return self.costs.cost(cell)

    def can_start(self, cell: Cell) -> bool:
        return cell[COMMIT] in self.chosen and self.costs.can_start(cell)


class CommitBisection:
    def __init__(self, history: History, bisect: BisectList, describe: Callable[[str], Commit]) -> None:
        self._history, self._bisect, self._describe = history, bisect, describe
        self._observations: list[Observation] = []
        self._chosen = {history.start, history.end}
        self._size = len(history.parents) + 1
        self._line = history.main_line()
        self._inner = bisect(self._line, Cell())
        self._moved: set[tuple[str, str]] = set()  # a parent that was put just before its child
        self._merges: list[Boundary] = []  # those that were entered, the outermost first
        self._settled: SearchSummary | None = None  # where a merge's own commits could not tell
        self._is_final = False
        # A blamed commit, its revert, and the result up to then.
        self._reverted: tuple[str, str, SearchSummary | None] | None = None

    def observe(self, observation: Observation) -> None:
        self._observations.append(observation)
        self._chosen.add(observation.cell[COMMIT])
        self._inner.observe(observation)

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        while self._settled is None:
            cells = self._inner.propose(_OneBuildAtATime(costs, self._chosen), pending)
            if cells or pending:
                return cells
            summary = self._inner.summary()
            boundary = summary and summary.boundary and self._in_effect(summary.boundary)
            if not (summary and boundary and boundary.direction) or summary.stopped == "budget":
                break
            alike = (one for one in (boundary, *boundary.further) if one.direction == boundary.direction)
            if not (any(map(self._after_revert, alike)) or self._go_on(summary, boundary)):
                self._is_final = True
                break
        return []

    def runs_left(self) -> None:
        return None

    def summary(self) -> SearchSummary | None:
        summary = self._settled or self._inner.summary()
        if summary is None or summary.boundary is None:
            return summary
        earlier = self._reverted[2] if self._reverted else None
        if earlier and summary.stopped == "exhausted" and not summary.boundary.direction:  # it did not help
            return replace(earlier, runs=summary.runs)
        boundary, size = summary.boundary if self._settled else self._in_effect(summary.boundary), self._size
        named, own = self._named(boundary), tuple(map(short_shas, self._notes(boundary)))
        if named.commit:
            named, own = replace(named, commit=replace(named.commit, notes=own)), ()
        return replace(
            summary,
            boundary=replace(named, further=tuple(map(self._named, boundary.further))),
            grid_cells=size,
            grid_runs=summary.grid_runs // max(summary.grid_cells, 1) * size,
            notes=(*own, *map(short_shas, summary.notes)),
        )

    def _sides(self, boundary: Boundary) -> list[str]:
        """The earlier commit and the later."""
        sides = [boundary.good or "", boundary.bad or ""]
        return sides[::-1] if boundary.direction == "fixed" else sides

    def _in_effect(self, boundary: Boundary) -> Boundary:
        """Of a failure that came, went and came again, the last boundary is the one that the end has."""
        if boundary.direction not in ("broke", "fixed") or not boundary.further or len(boundary.further) % 2:
            return boundary
        *others, last = (replace(boundary, further=()), *boundary.further)
        return replace(last, further=tuple(others), widest_missed=boundary.widest_missed)

    def _after_revert(self, boundary: Boundary) -> bool:
        """If the commit was reverted, the end fails for a later one."""
        late = self._sides(boundary)[1]
        revert = self._history.reverts.get(late)
        if revert not in self._history.parents or revert in (None, self._history.end):
            return False
        self._reverted = (late, str(revert), self.summary())
        self._history, self._moved, self._merges = self._history.since(str(revert)), set(), []
        return self._use(self._history.main_line(), boundary.held)

    def _go_on(self, summary: SearchSummary, boundary: Boundary) -> bool:
        """Changes the list, unless the boundary is final."""
        history, (early, late) = self._history, self._sides(boundary)
        low, high = self._line.index(early), self._line.index(late)
        if any(parent == late for parent, _ in self._moved) and history.is_behind(late, self._line[:high]):
            return self._behind_the_fork(summary, late)
        # A commit that could not be tested clears none before it, though it stands before a good one.
        tested = {seen.cell[COMMIT] for seen in self._observations if seen.runs}
        good = [sha for sha in self._line[: low + 1] if sha in tested]
        suspects = history.only_in(late, good)
        line = sorted(self._line[: low + 1], key=suspects.__contains__)
        # Nor is it a suspect if it lies on another branch.
        line += sorted(self._line[low + 1 : high + 1], key=lambda sha: not history.is_behind(sha, [late]))
        if line != self._line[: high + 1]:
            return self._use([*line, *self._line[high + 1 :]], boundary.held)
        for place in range(high, low, -1):  # the commits that could not be tested are suspects too
            for parent in history.parents_of(self._line[place]):
                branch = [] if parent in self._line else history.branch(parent, good)
                if branch := [sha for sha in branch if sha not in self._line]:
                    self._merges += [boundary] * (early in history.parents_of(late) and high == low + 1)
                    return self._use([*self._line[:place], *branch, *self._line[place:]], boundary.held)
        # So far a branch was taken to behave, where it forks, as the commit before it in the list does.
        parents = history.parents_of(late)
        is_beside = not set(parents).isdisjoint(self._line[low:high])
        for parent in parents:
            if (parent, late) not in self._moved and not (is_beside and parent in self._chosen):
                self._moved.add((parent, late))
                line = [sha for sha in self._line if sha != parent]
                line.insert(line.index(late), parent)
                first = next(at for at, sha in enumerate(line) if sha in self._chosen)
                return self._use(line[first:], boundary.held)
        return False

    def _behind_the_fork(self, summary: SearchSummary, fork: str) -> bool:
        """A branch differs from the start already where it forks, so none of its own commits is to blame."""
        if self._merges:
            self._settled = replace(summary, boundary=self._merges[-1])
        elif fork in self._history.before[:-1] and self._history.end in self._line and summary.boundary:
            before = self._history.before
            self._moved.clear()
            return self._use(list(before[before.index(fork) :]), summary.boundary.held)
        return False

    def _use(self, line: list[str], held: Cell) -> bool:
        self._line, self._inner = line, self._bisect(line, held)
        for observation in self._observations:
            self._inner.observe(observation)
        return True

    def _named(self, boundary: Boundary) -> Boundary:
        """With its commit, if it is down to one."""
        early, late = self._sides(boundary)
        is_one = early in self._history.parents_of(late) and not boundary.untestable
        if not is_one:
            return boundary
        is_merge = len(self._history.parents_of(late)) > 1
        notes = ("It is a merge, whose own commits were not bisected.",) * is_merge
        return replace(boundary, commit=replace(self._describe(late), notes=notes))

    def _notes(self, boundary: Boundary) -> Iterator[str]:
        if boundary.direction is None:
            return
        history, late = self._history, self._sides(boundary)[1]
        parents = history.parents_of(late)
        if self._settled:
            yield (
                f"{late} is a merge. Its own commits cannot be told apart, since their branch forks from a "
                "commit that already behaves as the merge does."
            )
        elif len(parents) > 1 and self._named(boundary).commit:
            if self._is_final:
                yield f"{late} is a merge, and no parent of it shows the change: it comes of joining them."
            else:
                yield f"{late} is a merge, whose own commits were not bisected."
        merges = (self._sides(each)[1] for each in self._merges)
        if merge := next((each for each in merges if each != late and history.is_behind(late, [each])), None):
            yield f"It came in with the merge {merge}, `{self._describe(merge).subject.replace('`', '')}`."
        if self._reverted:
            yield f"Earlier, {self._reverted[0]} did the same, until {self._reverted[1]} reverted it."
        if history.end not in self._line:
            yield (
                f"{history.start} is no ancestor of {history.end}. Where they part, the history behaves as "
                f"{history.end} does, which lacks this commit."
            )
