from __future__ import annotations

from pathlib import Path

import click

from runner.cli import options


@click.command(
    "report",
    epilog="""\b
Examples:
  repromatrix report results/vit_h_14 --format html > report.html
  repromatrix report results/vit_h_14 from-a-colleague/results.json""",
)
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.format_option
@options.check_option
def command(runs: tuple[Path, ...], format: str | None, check: bool) -> None:
    """Report on stored runs, merging several.

    A RUN is a run's folder or its results.json; results/NAME stands for the latest run there.
    """
    from runner.api import open_runs
    from runner.cli import output

    output.finish(open_runs(runs), format, check=check, live=False)
