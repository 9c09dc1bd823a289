"""Progress on a terminal: a tally, and a line for each build and run that is under way."""

from collections import Counter

from rich import progress
from rich.console import Console
from rich.table import Column

from runner.cli.progress import one_line
from runner.execute.progress import Progress
from runner.model import Observation

_MOST_LINES = 12


class Live(Progress):
    def __init__(self) -> None:
        self._display = progress.Progress(
            progress.SpinnerColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn(
                "{task.description}{task.fields[status]}",
                markup=False,
                table_column=Column(no_wrap=True, overflow="ellipsis", ratio=1),
            ),
            console=Console(stderr=True),
            transient=True,
            expand=True,
            redirect_stdout=False,
        )
        self._summary = self._display.add_task("starting", total=None, status="")
        self._tasks: dict[object, progress.TaskID] = {}
        self._outcomes: Counter[str] = Counter()
        self._total: int | None = None

    def planned(self, runs: int | None) -> None:
        self._total = runs
        self._summarise()
        self._display.start()

    def began(self, task: object, description: str, *, building: bool) -> None:
        if len(self._tasks) < _MOST_LINES:
            doing = "preparing" if building else "running"
            self._tasks[task] = self._display.add_task(
                f"  {doing} {one_line(description)}", total=None, status=""
            )

    def reached(self, task: object, status: str) -> None:
        if (line := self._tasks.get(task)) is not None:
            self._display.update(line, status=f"\n    {one_line(status)}")

    def ended(self, task: object) -> None:
        if task in self._tasks:
            self._display.remove_task(self._tasks.pop(task))

    def result(self, observation: Observation) -> None:
        self._outcomes[observation.outcome.value] += 1
        self._summarise()

    def notice(self, text: str) -> None:
        self._display.console.print(
            one_line(text), markup=False, highlight=False, emoji=False, soft_wrap=True
        )

    def close(self) -> None:
        self._display.stop()

    def _summarise(self) -> None:
        runs, total = self._outcomes.total(), self._total
        done = f"{runs} of {total} runs" if total and runs <= total else f"{runs} runs"
        counts = (f"{count} {outcome}" for outcome, count in self._outcomes.most_common())
        self._display.update(self._summary, description=" · ".join([done, *counts]))
