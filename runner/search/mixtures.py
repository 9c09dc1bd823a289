"""Which mixtures of two environments can be installed, as the packages' own requirements tell."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from runner.analysis.requirements import applies, meets, requirements_of
from runner.axes.kinds import package_of
from runner.model import Environment

Mixture = frozenset[str]  # the changes that are made to the good environment, each by its axis
Need = tuple[str, str]  # the first change cannot be made without the second

_ORDERS = 4


class Mixtures:
    """A mixture is valid if it holds all that its changes need. Changes that need each other are a group."""

    def __init__(self, changes: Sequence[str], needs: Iterable[Need]) -> None:
        self._changes = changes
        direct = defaultdict(set)
        for change, needed in needs:
            if needed in changes:
                direct[change].add(needed)
        self._needs: dict[str, Mixture] = {}
        for change in changes:
            found, new = {change}, {change}
            while new := {needed for each in new for needed in direct[each]} - found:
                found |= new
            self._needs[change] = frozenset(found)
        self._group = {
            change: frozenset(other for other in needed if change in self._needs[other])
            for change, needed in self._needs.items()
        }

    def completed(self, changes: Iterable[str]) -> Mixture:
        """The changes with all that they need."""
        return frozenset().union(*(self._needs[change] for change in changes))

    def without(self, mixture: Mixture, changes: Mixture) -> Mixture:
        """The mixture less the changes, and less all that needs them."""
        return frozenset(change for change in mixture if self._needs[change].isdisjoint(changes))

    def in_order(self, changes: Mixture) -> tuple[str, ...]:
        return tuple(change for change in self._changes if change in changes)

    def groups(self, changes: Mixture) -> list[Mixture]:
        return list(dict.fromkeys(self._group[change] for change in self.in_order(changes)))

    def removable(self, mixture: Mixture) -> list[Mixture]:
        """The groups that nothing else in the mixture needs."""
        return [group for group in self.groups(mixture) if self.without(mixture, group) == mixture - group]

    def halves(self, low: Mixture, high: Mixture) -> Iterator[Mixture]:
        """Valid mixtures halfway between two: one half, then the other, then halves of other orders."""
        groups = self.groups(high - low)
        rng = random.Random(len(groups))
        for order in (groups, groups[::-1], *(rng.sample(groups, len(groups)) for _ in range(_ORDERS))):
            # Each group follows what it needs, so every start of this chain is valid.
            chain = dict.fromkeys(
                needed
                for group in order
                for needed in sorted(self.groups(self.completed(group) - low), key=self._depth)
            )
            yield low.union(*list(chain)[: len(groups) // 2])

    def _depth(self, group: Mixture) -> int:
        return len(self.completed(group))


def needs_between(changes: Sequence[str], good: Environment, bad: Environment) -> Iterator[Need]:
    """A requirement that one end meets, and the other end's version does not, ties two changes."""
    axes = {package: axis for axis in changes if (package := package_of(axis))}
    for own, other in ((good, bad), (bad, good)):
        for owner, name, wanted in requirements_of(own):
            reason = axes.get(owner) if applies(wanted, other) else "python"
            if reason and name in axes and meets(own, wanted) and not meets(other, wanted):
                yield (axes[name], reason) if own is good else (reason, axes[name])
