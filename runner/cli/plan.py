from __future__ import annotations

from typing import Any

import click

from runner.cli import options


@click.command("plan", epilog="\b\nExample:\n  repromatrix plan vit_h_14 --hosts hosts.yaml")
@options.matrix_argument
@options.matrix_options
@options.host_options
@options.format_option
def command(**given: Any) -> None:
    """List the cells of MATRIX, their environments and hosts, and what cannot run. Builds nothing."""
    from runner.app.preview import plan
    from runner.cli import output, progress

    output.emit(
        plan(options.context_from(given), options.options_from(given, progress.Lines())), given["format"]
    )
