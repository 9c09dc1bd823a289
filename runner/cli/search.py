from __future__ import annotations

from typing import Any

import click

from runner.cli import options


@click.command(
    "search",
    epilog="""\b
Examples:
  repromatrix search bug.yaml --budget 40
  repromatrix search bug.yaml --from gpu=A10G --from cuda=11.8 --steady""",
)
@options.matrix_argument
@options.search_options
@options.matrix_options
@options.run_options
def command(**given: Any) -> None:
    """Reach the finding for MATRIX in as few runs as possible."""
    run_search(given)


def run_search(given: dict[str, Any]) -> None:
    from runner.app.search import Goal, bisect, search
    from runner.cli import output, progress

    goal = Goal(given["start"], given["budget"], given["confidence"], given["steady"])
    with progress.shown() as shown:
        context, how = options.context_from(given), options.options_from(given, shown)
        report = bisect(context, how, goal, given["axis"]) if "axis" in given else search(context, how, goal)
    output.finish(report, given["format"], check=given["check"])
