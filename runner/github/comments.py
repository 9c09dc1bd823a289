"""One comment for each matrix on an issue, brought up to date by every later post."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from runner.errors import InputError
from runner.github.client import Client, GitHubError
from runner.github.issues import Issue
from runner.redact import scrub

LONGEST_BODY = 65_536
_LONGEST_NAME = 100
_WORKFLOW_AUTHOR = "github-actions[bot]"
_ADVICE = {
    401: "the token is wrong or has expired",
    403: "this needs `issues: write` (for a pull request, `pull-requests: write`) and an unlocked issue",
    404: "check the issue's number, and that the token can see the repository",
}


@dataclass(frozen=True)
class Comment:
    name: str  # the matrix's
    markdown: str

    @property
    def marker(self) -> str:
        return f"<!-- repromatrix: {quote(self.name[:_LONGEST_NAME], safe='')} -->"

    def body(self) -> str:
        body = f"{self.marker}\n\n{scrub(self.markdown)}"
        if len(body) > LONGEST_BODY:
            raise InputError(
                f"the comment has {len(body):,} characters, and GitHub takes {LONGEST_BODY:,}; "
                "shorten it, or post the run itself, whose report is folded to fit"
            )
        return body


@dataclass(frozen=True)
class Posted:
    url: str
    updated: bool


def post(client: Client, issue: Issue, comment: Comment, *, author: str | None, new: bool = False) -> Posted:
    """`author` is the token's login, for a token that cannot ask for its own."""
    body = {"body": comment.body()}
    issues = f"/repos/{issue.repository}/issues"
    comments = f"{issues}/{issue.number}/comments"
    try:
        earlier = None if new else _own_comment(client, comments, comment.marker, author)
        if earlier:
            answer = client.call("PATCH", f"{issues}/comments/{earlier['id']}", body)
        else:
            answer = client.call("POST", comments, body)
    except GitHubError as error:
        advice = _ADVICE.get(error.status or 0)
        raise GitHubError(f"{issue}: {error}" + (f"; {advice}" if advice else ""), error.status) from None
    return Posted(answer.get("html_url") or str(issue), updated=earlier is not None)


def _own_comment(client: Client, path: str, marker: str, author: str | None) -> dict[str, Any] | None:
    """A maintainer's token may edit anybody's comment, so the marker alone is not enough."""
    marked = [comment for comment in client.listing(path) if (comment.get("body") or "").startswith(marker)]
    if not marked:
        return None
    login = (author or _login(client)).lower()
    own = [comment for comment in marked if (comment.get("user") or {}).get("login", "").lower() == login]
    return own[-1] if own else None


def _login(client: Client) -> str:
    try:
        return str(client.call("GET", "/user").get("login"))
    except GitHubError as error:
        if error.status in (403, 404):  # a workflow's token belongs to no user
            return _WORKFLOW_AUTHOR
        raise
