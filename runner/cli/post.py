"""`post`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from runner.errors import InputError

if TYPE_CHECKING:
    from runner.github.comments import Comment


@click.command(
    "post",
    epilog="""\b
Examples:
  repromatrix post results/bug https://github.com/OWNER/NAME/issues/12 --dry-run
  repromatrix post a100/results.json l4/results.json --repo OWNER/NAME --issue 12
  repromatrix explain rows.csv | repromatrix post - --name rows --issue OWNER/NAME#12""",
)
@click.argument(
    "sources", metavar="RUN... [ISSUE_URL]", nargs=-1, required=True, type=click.Path(readable=False)
)
@click.option("--issue", metavar="ISSUE", help="Its URL, OWNER/NAME#NUMBER, or its number.")
@click.option("--repo", metavar="OWNER/NAME", help="The issue's repository [$GITHUB_REPOSITORY].")
@click.option("--name", help="Which of your comments to update [the matrix's name].")
@click.option("--new", is_flag=True, help="Add a comment, even if there is one to update.")
@click.option("--author", metavar="LOGIN", help="Who the token posts as, if it is a GitHub App's.")
@click.option(
    "--max-wait", type=click.IntRange(0), default=600, metavar="SECONDS", help="For rate limits [600]."
)
@click.option("--dry-run", is_flag=True, help="Print the comment and send nothing. Needs no token.")
def post_command(sources: tuple[str, ...], **given: Any) -> None:
    """Put a report in an issue comment, or update the one you posted there for the same matrix.

    RUN is a run's folder or results.json; several are merged. A Markdown file, or - for standard input,
    is posted as it stands. The token comes from $GITHUB_TOKEN or $GH_TOKEN.
    """
    from runner.github.client import Client
    from runner.github.comments import api_root, parse_issue, post

    urls = [source for source in sources if source.startswith(("https://", "http://"))]
    named = [*urls, *filter(None, [given["issue"]])]
    if len(named) != 1:
        raise InputError("name one issue: by its URL, or with --repo OWNER/NAME --issue NUMBER")
    issue = parse_issue(named[0], given["repo"], os.environ.get("GITHUB_REPOSITORY"))
    root = api_root(issue, os.environ.get("GITHUB_API_URL"))
    comment = _comment([source for source in sources if source not in urls], given["name"])
    if given["dry_run"]:
        click.echo(comment.body())
        _notice(f"dry run: nothing was sent to {issue}")
        return
    with contextlib.closing(Client(root, _token(), max_wait=given["max_wait"], notice=_notice)) as client:
        posted = post(client, issue, comment, author=given["author"], new=given["new"])
    click.echo(f"{'updated' if posted.updated else 'posted'} {posted.url}")


def _notice(text: str) -> None:
    click.echo(text, err=True)


def _token() -> str:
    for variable in ("GITHUB_TOKEN", "GH_TOKEN"):
        if token := os.environ.get(variable, "").strip():
            return token
    raise InputError(
        "there is no token; set GITHUB_TOKEN, for instance to $(gh auth token), or use --dry-run"
    )


def _comment(sources: Sequence[str], name: str | None) -> Comment:
    from runner.api import open_runs, render
    from runner.github.comments import Comment

    if len(sources) == 1 and (sources[0] == "-" or sources[0].lower().endswith((".md", ".markdown"))):
        path = Path(sources[0])
        return Comment(name or _name_of(path), _read_markdown(path))
    report = open_runs(sources)
    return Comment(name or report.evidence.name, render(report, "md"))


def _name_of(path: Path) -> str:
    """A run's own report, edited or not, stands for the same comment as the run."""
    from runner.store.open import open_run

    if path.name == "report.md" and (path.parent / "results.json").is_file():
        return open_run(path.parent).name
    return "report" if path.name == "-" else path.stem


def _read_markdown(path: Path) -> str:
    from runner.files import read_text

    text = read_text(path)
    if not text.strip():
        raise InputError("this is empty, so there is nothing to post", path)
    return text
