"""`repromatrix schema`."""

from __future__ import annotations

import click

from runner.spec.schema import schema_text


@click.command("schema")
@click.argument("kind", type=click.Choice(["matrix", "hosts"], case_sensitive=False))
def command(kind: str) -> None:
    """Print the JSON Schema of the matrix or hosts file, for editors.

    \b
    Example:
      repromatrix schema matrix > matrix.schema.json

    \b
    Then start the matrix with this line:
      # yaml-language-server: $schema=matrix.schema.json
    """
    click.echo(schema_text(kind), nl=False)
