"""`init` and `schema`, which help to write a matrix."""

from pathlib import Path

import click

from runner.cli.options import hosts_option


@click.command("init")
@click.argument("pastes", nargs=-1, metavar="[PASTE]...", type=click.Path(allow_dash=True, path_type=Path))
@click.option("--vary", multiple=True, metavar="PACKAGE", help="With one paste: give this package an axis.")
@hosts_option
def init_command(pastes: tuple[Path, ...], vary: tuple[str, ...], hosts: Path | None) -> None:
    """Print a draft matrix, from nothing or from a bug report.

    A PASTE is a file, or - for standard input, with the output of `python -m torch.utils.collect_env` or
    `pip freeze` somewhere in it. One gives the reporter's versions and their neighbours. Two, the working
    one first, give their differences.

    \b
    Examples:
      repromatrix init > bug.yaml
      repromatrix init issue.txt > bug.yaml
      pip freeze | repromatrix init - --vary numpy > bug.yaml
      repromatrix init works.txt fails.txt > bug.yaml
    """
    from runner.draft.compose import draft_matrix
    from runner.spec.hosts import load_fleet

    click.echo(draft_matrix(pastes, load_fleet(hosts).site, vary), nl=False)


@click.command("schema")
@click.argument("kind", type=click.Choice(["matrix", "hosts"], case_sensitive=False))
def schema_command(kind: str) -> None:
    """Print the JSON Schema of the matrix or hosts file, for editors.

    \b
    Example:
      repromatrix schema matrix > matrix.schema.json

    \b
    Then start the matrix with this line:
      # yaml-language-server: $schema=matrix.schema.json
    """
    from runner.spec.schema import schema_text

    click.echo(schema_text(kind), nl=False)
