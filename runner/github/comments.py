"""Posts a report on an issue: one comment for each matrix, which every later post updates."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

from runner.errors import InputError
from runner.github.client import Client, GitHubError
from runner.redact import scrub

PUBLIC_API = "https://api.github.com"
LONGEST_BODY = 65_536

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_REPOSITORY = r"(?P<repository>[\w-]+/(?!\.\.?(?:[/#]|$))[\w.-]+)"
_NUMBER = r"(?P<number>[1-9][0-9]{0,11})"
_URL = re.compile(rf"https?://(?P<host>[\w.-]+)(?::\d+)?/{_REPOSITORY}/(?:issues|pull)/{_NUMBER}(?:[/?#].*)?")
_SHORT = re.compile(rf"(?:{_REPOSITORY}#|#)?{_NUMBER}")
_LONGEST_NAME = 100
_WORKFLOW_AUTHOR = "github-actions[bot]"
_ADVICE = {
    401: "the token is wrong or has expired",
    403: "this needs `issues: write` (for a pull request, `pull-requests: write`) and an unlocked issue",
    404: "check the issue's number, and that the token can see the repository",
}


@dataclass(frozen=True)
class Issue:
    repository: str  # OWNER/NAME
    number: int
    host: str | None = None  # where a URL named one

    def __str__(self) -> str:
        return f"{self.repository}#{self.number}"


def parse_issue(text: str, repository: str | None = None, default_repository: str | None = None) -> Issue:
    """An issue's URL, `OWNER/NAME#NUMBER`, or a number in the given repository."""
    match = _URL.fullmatch(text.strip()) or _SHORT.fullmatch(text.strip())
    if not match:
        raise InputError(f"{scrub(text)!r} is no issue; give its URL, OWNER/NAME#NUMBER, or its number")
    named = match["repository"]
    if named and repository and named.lower() != repository.lower():
        raise InputError(f"the issue is in {named}, but --repo says {scrub(repository)}; leave out --repo")
    repository = named or repository or default_repository
    if not repository:
        raise InputError(f"issue {match['number']} of which repository? Add --repo OWNER/NAME")
    if not re.fullmatch(_REPOSITORY, repository):
        raise InputError(f"--repo takes OWNER/NAME, not {scrub(repository)!r}")
    return Issue(repository, int(match["number"]), match.groupdict().get("host"))


def api_root(issue: Issue, configured: str | None) -> str:
    """The server that gets the token. Only the user's own setting chooses it: a pasted URL never does."""
    root = (configured or PUBLIC_API).strip().rstrip("/")
    try:
        parts = urlsplit(root)
    except ValueError:
        parts = urlsplit("")
    if parts.hostname in _LOOPBACK and parts.scheme in ("http", "https"):
        return root  # a tunnel or a proxy, which may lead to any site
    if parts.scheme != "https" or not parts.hostname:
        raise InputError(f"$GITHUB_API_URL is {scrub(root)!r}; it must start with https://")
    site = issue.host and issue.host.lower().removeprefix("www.")
    if site and site != parts.hostname.removeprefix("api."):
        wanted = PUBLIC_API if site == "github.com" else f"https://{site}/api/v3"
        raise InputError(
            f"the issue is on {site}, but the token is for {parts.hostname}; "
            f"if that site is right, set GITHUB_API_URL={wanted}"
        )
    return root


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
    """Adds or updates the comment. `author` is the token's login, if the token cannot ask for its own."""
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
    """Our latest comment with the marker. A maintainer's token could also edit somebody else's."""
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
