"""Progress on standard error: live on a terminal, plain lines anywhere else."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator

import click

from runner.execute.progress import Progress
from runner.model import Observation, Outcome

_QUIET_SECONDS = 5  # between two lines about one build, so that a short one gets none


class Lines(Progress):
    def __init__(self) -> None:
        self.total: int | None = None
        self.done = 0
        self._builds: dict[object, str] = {}
        self._unsaid: dict[object, str] = {}
        self._reasons: set[str] = set()

    def planned(self, runs: int | None) -> None:
        self.total = runs

    def began(self, task: object, description: str, *, building: bool) -> None:
        if building:
            self._builds[task] = f"preparing {description}"
            self.notice(self._builds[task])

    def reached(self, task: object, status: str) -> None:
        is_due = task in self._unsaid
        self._unsaid[task] = status
        if not is_due:
            timer = threading.Timer(_QUIET_SECONDS, self._say_status, [task])
            timer.daemon = True
            timer.start()

    def ended(self, task: object) -> None:
        self._builds.pop(task, None)

    def _say_status(self, task: object) -> None:
        status = self._unsaid.pop(task, None)
        if status and (build := self._builds.get(task)):
            self.notice(f"{build}: {status}")

    def result(self, observation: Observation) -> None:
        self.done += 1
        if observation.outcome in (Outcome.UNSUPPORTED, Outcome.NO_HOST):
            line = f"{observation.outcome.value}: {observation.reason}"
            if line not in self._reasons:
                self._reasons.add(line)
                self.notice(line)
            return
        count = f"{self.done}/{self.total}" if self.total else self.done
        if self.total and self.done > self.total:
            count = f"confirming {self.done - self.total}"
        why = observation.signature or observation.reason
        line = f"[{count}] {observation.outcome.value}: {self.name(observation.cell)}"
        self.notice(f"{line} ({why})" if why else line)

    def notice(self, text: str) -> None:
        # After a closed terminal or pipe, the run must still be stored.
        with contextlib.suppress(OSError):
            sys.stderr.write(f"{one_line(text)}\n")


@contextlib.contextmanager
def shown() -> Iterator[Progress]:
    if not sys.stderr.isatty() or os.environ.get("CI") or os.environ.get("TERM") == "dumb":
        yield Lines()
        return
    from runner.cli.live import Live

    with contextlib.closing(Live()) as live:
        yield live


def asker() -> Callable[[str], bool] | None:
    """A function that asks the user yes or no, if there is a terminal."""
    if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
        return lambda question: click.confirm(question, err=True)
    return None


def one_line(text: str) -> str:
    """Blanks out terminal escapes, and new lines that a CI runner would read as commands."""
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)
