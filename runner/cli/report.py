"""`report` and `explain`."""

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
@click.option("--min", type=float, metavar="N", help="Count a run whose metric is below N as a failure.")
@click.option("--max", type=float, metavar="N", help="Count a run whose metric is above N as a failure.")
@options.format_option
@options.check_option
def report_command(
    runs: tuple[Path, ...], min: float | None, max: float | None, format: str | None, check: bool
) -> None:
    """Report on stored runs, merging several.

    A RUN is a run's folder or its results.json; results/NAME stands for the latest run there.
    """
    from runner.api import open_runs
    from runner.cli import output

    output.finish(open_runs(runs, min=min, max=max), format, check=check, live=False)


@click.command(
    "explain",
    epilog="""\b
Examples:
  repromatrix explain thread.md --ignore reporter
  repromatrix explain rows.csv results/vit_h_14""",
)
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--ignore", multiple=True, metavar="COLUMN", help="A column that is no axis.")
@click.option("--expect", metavar="REGEX", help="Which of the rows' errors is the bug, even out of memory.")
@options.format_option
def explain_command(
    files: tuple[Path, ...], ignore: tuple[str, ...], expect: str | None, format: str | None
) -> None:
    """Analyse results that were gathered by hand, alone or together with stored runs.

    A FILE holds rows as YAML, JSON, CSV or a Markdown table, each with an `outcome`. `-` is standard input.
    """
    from runner.api import explain
    from runner.cli import output

    output.finish(explain(files, ignore=ignore, expect=expect), format, live=False)
