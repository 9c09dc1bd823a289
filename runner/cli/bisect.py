from __future__ import annotations

from typing import Any

import click

from runner.cli import options
from runner.cli.search import run_search


@click.command(
    "bisect",
    epilog="""\b
Examples:
  repromatrix bisect flask_werkzeug --axis pip.flask --only pip.werkzeug=3.0.0
  repromatrix bisect bug.yaml --axis torch --set 'torch=[2023-11-01, 2023-12-01]'""",
)
@options.matrix_argument
@click.option(
    "--axis", required=True, help="torch, pip.NAME, date, cuda, toolkit, python, or arg.NAME as listed."
)
@options.search_options
@options.matrix_options
@options.run_options
def command(**given: Any) -> None:
    """Find where, on one axis of MATRIX, the failure begins or ends.

    Every release, nightly or day between the axis's lowest and highest value is a candidate.
    """
    run_search(given)
