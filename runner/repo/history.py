"""The commits between two, as a graph."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from runner.repo.git import Git


@dataclass(frozen=True)
class History:
    start: str
    end: str
    parents: Mapping[str, tuple[str, ...]]  # of each commit that the end has and the start lacks
    # Where the start is no ancestor of the end: its first parents, from where the two part.
    before: tuple[str, ...] = ()
    reverts: Mapping[str, str] = field(default_factory=dict)  # a commit → the one that says it reverts it

    @classmethod
    def between(cls, git: Git, start: str, end: str) -> "History":
        def listed(*words: str) -> dict[str, tuple[str, ...]]:
            rows = map(str.split, git.text("rev-list", "--parents", "--topo-order", *words).splitlines())
            return {sha: tuple(parents) for sha, *parents in rows}

        parents, apart = listed(end, f"^{start}"), listed("--first-parent", start, f"^{end}")
        before = [*apart, *apart[next(reversed(apart))][:1]] if apart else []
        messages = git.text("rev-list", "--grep=This reverts commit", "--format=%B%x00", end, f"^{start}")
        reverts = {
            reverted: message.split()[1]
            for message in messages.split("\0")
            for reverted in re.findall(r"This reverts commit ([0-9a-f]{40,})", message)
        }
        return cls(start, end, parents, tuple(reversed(before)), reverts)

    @cached_property
    def commits(self) -> tuple[str, ...]:
        """All that a bisection may try, oldest first. A branch comes just before its merge."""
        inside = list(self._ancestors([self.end]))
        forks = (parent for sha in inside for parent in self.parents[sha] if parent not in self.parents)
        own = (*self.before, self.start)
        return tuple(dict.fromkeys([*(fork for fork in forks if fork not in own), *own, *inside]))

    def main_line(self) -> list[str]:
        return [self.start, *self.branch(self.end, [])]

    def branch(self, tip: str, known: Collection[str]) -> list[str]:
        """The first parents up to `tip` that neither the start nor any of `known` has, oldest first.

        A parent that has the start goes before one that lacks it, which may fail for an older reason.
        """
        excluded, line = set(self._ancestors(known)), []
        while tip in self.parents and tip not in excluded:
            line.append(tip)
            tip = min(self.parents[tip], key=lambda sha: sha not in self._from_start, default="")
        return line[::-1]

    def only_in(self, tip: str, known: Collection[str]) -> set[str]:
        """The commits before `tip` that neither the start nor any of `known` has."""
        return set(self._ancestors([tip])) - {tip, *self._ancestors(known)}

    def since(self, start: str) -> "History":
        """The part after one of its commits."""
        behind = set(self._ancestors([start]))
        parents = {sha: each for sha, each in self.parents.items() if sha not in behind}
        return History(start, self.end, parents, reverts=self.reverts)

    @cached_property
    def _from_start(self) -> set[str]:
        found = {self.start}
        for sha in self.commits:
            if not found.isdisjoint(self.parents.get(sha, ())):
                found.add(sha)
        return found

    def is_behind(self, sha: str, tips: Collection[str]) -> bool:
        """Whether the start or one of the tips has the commit."""
        return sha not in self.parents or sha in self._ancestors(tips)

    def parents_of(self, sha: str) -> tuple[str, ...]:
        if sha in self.before[1:]:
            return (self.before[self.before.index(sha) - 1],)
        return self.parents.get(sha, ())

    def _ancestors(self, tips: Iterable[str]) -> Iterator[str]:
        """With the tips themselves, and each after its parents."""
        seen, stack = set(), [(tip, False) for tip in tips]
        while stack:
            sha, is_done = stack.pop()
            if is_done:
                yield sha
            elif sha in self.parents and sha not in seen:
                seen.add(sha)
                stack += [(sha, True), *((parent, False) for parent in reversed(self.parents[sha]))]
