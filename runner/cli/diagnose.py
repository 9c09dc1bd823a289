"""The `diagnose` command."""

from pathlib import Path
from typing import Any

import click

from runner.cli import options


@click.command(
    "diagnose",
    epilog="""\b
Examples:
  repromatrix diagnose results/bug
  repromatrix diagnose results/bug --with operators,kernels --from torch=2.1.0""",
)
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "--with",
    "instruments",
    multiple=True,
    metavar="NAMES",
    help="Of backtrace, operators, kernels and sanitizer [those that suit the symptom].",
)
@click.option(
    "--only", multiple=True, metavar="AXIS=VALUE", help="Choose both cells among those with this value."
)
@click.option("--from", "start", multiple=True, metavar="AXIS=VALUE", help="The failing cell to look into.")
@options.host_options
@options.share_option
@options.jobs_option
@options.env_option
@options.format_option
def diagnose_command(**given: Any) -> None:
    """Run the nearest passing and failing cells of RUN under instruments, and add what they show to it.

    RUN is a run's folder. The reproducer needs no change.
    """
    from runner.app.diagnose import diagnose
    from runner.cli import output, progress

    names = [name for listed in given["instruments"] for name in listed.replace(",", " ").split()]
    with progress.shown() as shown:
        how = options.options_from(given, shown)
        report = diagnose(given["run"], how, names, given["only"], given["start"])
    output.finish(report, given["format"], live=False)
