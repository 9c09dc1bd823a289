from __future__ import annotations

from typing import Any

import click

from runner.cli import options


@click.command(
    "run",
    epilog="""\b
Examples:
  repromatrix run vit_h_14 --hosts hosts.yaml
  repromatrix run bug.yaml --only cuda=11.8 --set 'torch=[2.0.0, 2.0.1]' --repeat 5
  repromatrix run bug.yaml --resume --format html > report.html""",
)
@options.matrix_argument
@options.matrix_options
@options.run_options
def command(**given: Any) -> None:
    """Run every cell of MATRIX, and report what the failure tracks.

    MATRIX is a path, or a name in matrices/ or among the bundled examples.
    """
    from runner.app.run import run_grid
    from runner.cli import output, progress

    with progress.shown() as shown:
        report = run_grid(options.context_from(given), options.options_from(given, shown))
    output.finish(report, given["format"], check=given["check"])
