"""`plan` and `render`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from runner.cli import options
from runner.errors import InputError


@click.command("plan", epilog="\b\nExample:\n  repromatrix plan vit_h_14 --hosts hosts.yaml")
@options.matrix_argument
@options.matrix_options
@options.host_options
@options.format_option
def plan_command(**given: Any) -> None:
    """List the cells of MATRIX, their environments and hosts, and what cannot run. Builds nothing."""
    from runner.app.preview import plan
    from runner.cli import output, progress

    output.emit(
        plan(options.context_from(given), options.options_from(given, progress.Lines())), given["format"]
    )


@click.command("render", epilog="\b\nExample:\n  repromatrix render vit_h_14 --out contexts --only cuda=11.8")
@options.matrix_argument
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DIR")
@options.matrix_options
@options.hosts_option
def render_command(out: Path, **given: Any) -> None:
    """Write a folder for each environment of MATRIX, which `docker build FOLDER` builds."""
    from runner.app.preview import write_contexts
    from runner.cli.progress import one_line

    context = options.context_from(given)
    try:
        rendered = write_contexts(context, out)
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}; name another --out") from error
    for folder, cells in rendered.contexts.items():
        others = f" (and {len(cells) - 1} more in cells.txt)" if len(cells) > 1 else ""
        click.echo(f"{folder / 'Dockerfile'}  {one_line(cells[0].describe())}{others}")
    for blocked, count in Counter(rendered.blocked.values()).items():
        click.echo(f"left out {count} {blocked.outcome.value}: {one_line(blocked.reason)}", err=True)
    for sentence in rendered.notes:
        click.echo(one_line(sentence), err=True)
