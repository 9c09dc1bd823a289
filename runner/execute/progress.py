"""The interface through which a run reports its progress."""

from collections.abc import Callable

from runner.model import COMMIT, Cell, Observation
from runner.wording import short_shas


def _name(cell: Cell) -> str:
    return Cell({**cell, COMMIT: short_shas(cell[COMMIT])} if COMMIT in cell else cell).describe()


class Progress:
    """Receives progress events and ignores them. The command line has subclasses that print."""

    name: Callable[[Cell], str] = staticmethod(_name)  # `shrink` has too many axes to list

    def planned(self, runs: int | None) -> None:
        """How many runs there will be, where that is known."""

    def began(self, task: object, description: str, *, building: bool) -> None:
        """A build or a run has started."""

    def reached(self, task: object, status: str) -> None:
        """A build's step, bytes and log. Called from the build's own thread."""

    def ended(self, task: object) -> None:
        """That build or run is over."""

    def result(self, observation: Observation) -> None:
        """One of the planned runs has its final outcome."""

    def notice(self, text: str) -> None:
        """Something that the user should know now."""
