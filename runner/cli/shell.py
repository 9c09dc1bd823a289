from __future__ import annotations

import sys
from typing import Any

import click

from runner.cli import options


@click.command(
    "shell",
    epilog="\b\nExample:\n  repromatrix shell flask_werkzeug --only flask=2.2.2 --only werkzeug=3.0.0",
)
@options.matrix_argument
@options.matrix_options
@options.host_options
@options.build_options
def command(**given: Any) -> None:
    """Open a shell in one cell of MATRIX, with its files, variables and GPU. Choose it with --only."""
    from runner.app.shell import open_shell
    from runner.cli import progress

    sys.exit(open_shell(options.context_from(given), options.options_from(given, progress.Lines())))
