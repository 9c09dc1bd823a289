from __future__ import annotations

from typing import Any

import click

from runner.axes.kinds import MATRIX_KINDS
from runner.cli import options
from runner.cli.search import run_search
from runner.wording import series

_BISECTABLE = [kind.usage + " as listed" * (not kind.step) for kind in MATRIX_KINDS if kind.is_bisectable]


@click.command(
    "bisect",
    epilog="""\b
Examples:
  repromatrix bisect flask_werkzeug --axis pip.flask --only pip.werkzeug=3.0.0
  repromatrix bisect bug.yaml --axis torch --set 'torch=[2023-11-01, 2023-12-01]'""",
)
@options.matrix_argument
@click.option("--axis", required=True, help=f"{series(_BISECTABLE, 'or', most=20)}.")
@options.search_options
@options.matrix_options
@options.run_options
def command(**given: Any) -> None:
    """Find where, on one axis of MATRIX, the failure begins or ends.

    Every release, nightly or day between the axis's lowest and highest value is a candidate.
    """
    run_search(given)
