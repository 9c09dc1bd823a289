"""Which issue is meant, and which server may see the token."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from runner.errors import InputError
from runner.redact import scrub

PUBLIC_API = "https://api.github.com"

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_REPOSITORY = r"(?P<repository>[\w-]+/(?!\.\.?(?:[/#]|$))[\w.-]+)"
_NUMBER = r"(?P<number>[1-9][0-9]{0,11})"
_URL = re.compile(rf"https?://(?P<host>[\w.-]+)(?::\d+)?/{_REPOSITORY}/(?:issues|pull)/{_NUMBER}(?:[/?#].*)?")
_SHORT = re.compile(rf"(?:{_REPOSITORY}#|#)?{_NUMBER}")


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
    """Only the user's own setting chooses the server: a pasted URL never does."""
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
