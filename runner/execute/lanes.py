"""Runs that are waiting, grouped by where they can go."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

from runner.execute.labels import false_label
from runner.execute.load import Load
from runner.execute.stations import Route, Station
from runner.execute.worker import Refusal
from runner.model import Cell, Environment, Gpu, Outcome, Placement, Verdict

_LOOK_AHEAD = 16


@dataclass
class Ticket:
    """One run that a strategy asked for."""

    cell: Cell
    faulted_on: tuple[Station, ...] = ()
    displaced: int = 0


@dataclass(eq=False)
class Lane:
    route: Route
    avoid: frozenset[Station]
    loads: Mapping[Station, Load]
    tickets: deque[Ticket] = field(default_factory=deque)
    _label_problems: dict[Station, str | None] = field(default_factory=dict)
    _had: defaultdict[object, Counter[object]] = field(default_factory=lambda: defaultdict(Counter))

    def placement(self, load: Load) -> Placement:
        return self.route.placements[load.station]

    def environment(self, load: Load) -> Environment | None:
        built = load.environments.get(self.placement(load).recipe.key)
        return built if isinstance(built, Environment) else None

    def take(self, load: Load, gpus: tuple[Gpu, ...]) -> Ticket:
        """The waiting run least like those that this host and card have had.

        Taken in order, runs would alternate between two hosts in step with an axis, which then gets the
        blame for what one host does.
        """
        placements = self.route.placements.values()
        if len(placements) == 1 and len({gpu.name for each in placements for gpu in each.gpus}) < 2:
            return self.tickets.popleft()
        had = self._had[load.station, gpus[0].name if gpus else None]
        near = islice(self.tickets, _LOOK_AHEAD)
        ticket = min(near, key=lambda each: (had[each.cell], sum(had[item] for item in each.cell.items())))
        self.tickets.remove(ticket)
        had.update([ticket.cell, *ticket.cell.items()])
        return ticket

    def hosts(self) -> list[Load]:
        """The best class of hosts left: one that has faulted is used only when there is no other."""
        loads = [self.loads[station] for station in self.route.placements]
        refusals = [self._refusal(load) for load in loads]
        # Packages that cannot be installed are the cell's own doing: no other host is tried.
        if any(each and each.verdict.outcome is Outcome.UNBUILDABLE for each in refusals):
            loads = [load for load in loads if self.environment(load)]
        willing = [load for load in loads if not self._refusal(load)]
        ranks = [(load.is_benched, load.station in self.avoid) for load in willing]
        return [load for load, rank in zip(willing, ranks, strict=True) if rank == min(ranks)]

    def dead_end(self) -> tuple[Refusal, Load]:
        """Why no host is left, in the words of the one that came closest."""
        order = (Outcome.UNBUILDABLE, Outcome.ERROR, Outcome.UNSUPPORTED, Outcome.NO_HOST)
        loads = (self.loads[station] for station in self.route.placements)
        refusals = [(refusal, load) for load in loads if (refusal := self._refusal(load))]
        return min(refusals, key=lambda pair: order.index(pair[0].verdict.outcome))

    def _refusal(self, load: Load) -> Refusal | None:
        placement = self.placement(load)
        built = load.environments.get(placement.recipe.key)
        if isinstance(built, Refusal):
            return built
        if built and load.station not in self._label_problems:
            self._label_problems[load.station] = false_label(placement.labels, built)
        reason = self._label_problems.get(load.station) or load.lost
        return Refusal(Verdict(Outcome.ERROR, reason=reason)) if reason else None
