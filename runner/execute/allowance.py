"""The runs and the time that are left to a command which runs several strategies in turn."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass

from runner.model import Observation, Outcome

_FREE = (Outcome.UNSUPPORTED, Outcome.NO_HOST, Outcome.NOT_RUN)


class LimitReached(Exception):
    """Its text names the limit."""


@dataclass
class Allowance:
    runs: float = math.inf
    deadline: float = math.inf  # by time.monotonic
    reached: LimitReached | None = None

    def spend(self, observations: Iterable[Observation]) -> None:
        """A failed build costs as much as a run."""
        self.runs -= sum(seen.outcome not in _FREE for seen in observations)

    def room(self, wanted: int, pending: int) -> int:
        """How many of the wanted runs may start. After a refusal, none may."""
        room = int(max(0, min(wanted, self.runs - pending)))
        if room < wanted:
            self.reached = LimitReached("its budget")
        return room

    def check(self, *, is_busy: bool) -> None:
        """Runs that are under way may end within the budget, but not after the deadline."""
        if time.monotonic() > self.deadline:
            self.reached = LimitReached("its time limit")
            raise self.reached
        if self.reached and not is_busy:
            raise self.reached
