"""GitHub's REST API: pages, rate limits, and a token that goes to one server only."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests

from runner.errors import InputError, RepromatrixError
from runner.redact import MASK
from runner.version import __version__

_TIMEOUT = 30
_MOST_TRIES = 8
_MOST_TRIES_WHILE_DOWN = 3
_SECONDARY_WAIT = 60  # what GitHub asks for when it names no time


class GitHubError(RepromatrixError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # None: no answer, or one that says nothing about the request


class Client:
    def __init__(
        self,
        root: str,
        token: str,
        *,
        max_wait: float,
        notice: Callable[[str], None],
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        """`max_wait` is how many seconds, in all, may be spent waiting for rate limits."""
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError("the token holds a space or a character that no token has; copy it again")
        self._root, self._token = root, token
        self._wait_left, self._notice, self._sleep = max_wait, notice, sleep
        self._session = requests.Session()
        # As a plain header, the token would lose to an entry in ~/.netrc.
        self._session.auth = self._authorise
        self._session.headers.update(
            {"Accept": "application/vnd.github+json", "User-Agent": f"repromatrix/{__version__}"}
        )

    def close(self) -> None:
        self._session.close()

    def call(self, method: str, path: str, body: Mapping[str, str] | None = None) -> dict[str, Any]:
        content: dict[str, Any] = self._content(self._request(method, self._root + path, body), dict)
        return content

    def listing(self, path: str) -> Iterator[dict[str, Any]]:
        url: str | None = f"{self._root}{path}?per_page=100"
        seen = set()
        while url and url not in seen:
            seen.add(url)
            response = self._request("GET", url, None)
            yield from self._content(response, list)
            following = response.links.get("next")
            url = urljoin(url, following["url"]) if following else None

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _request(self, method: str, url: str, body: Mapping[str, str] | None) -> requests.Response:
        for attempt in count(1):
            response = self._send(method, url, body)
            if attempt == _MOST_TRIES:
                break
            if response.is_redirect:  # a renamed repository or a transferred issue
                url = urljoin(url, response.headers["Location"])
            elif (seconds := _rate_limit_wait(response, attempt)) is not None:
                self._wait(seconds)
            # A POST that failed on GitHub's side may still have made its comment.
            elif response.status_code >= 500 and method != "POST" and attempt < _MOST_TRIES_WHILE_DOWN:
                self._sleep(attempt)
            else:
                break
        if response.status_code >= 300:
            status = response.status_code if _rate_limit_wait(response, attempt) is None else None
            message = f"GitHub answered {response.status_code}: {_error_message(response)}"
            raise GitHubError(self._redacted(message), status)
        return response

    def _send(self, method: str, url: str, body: Mapping[str, str] | None) -> requests.Response:
        if urlsplit(url)[:2] != urlsplit(self._root)[:2]:
            elsewhere = f"{self._root} pointed to another server, {urlsplit(url).netloc}"
            raise GitHubError(self._redacted(f"{elsewhere}, which must not see the token"))
        try:
            return self._session.request(method, url, json=body, timeout=_TIMEOUT, allow_redirects=False)
        except requests.RequestException as error:
            reason = f"cannot reach {self._root} ({type(error).__name__})"
            raise GitHubError(self._redacted(f"{reason}; check the network and $GITHUB_API_URL")) from None

    def _wait(self, seconds: float) -> None:
        if seconds > self._wait_left:
            raise GitHubError(
                f"GitHub's rate limit lasts another {seconds:.0f} s; try again then, or raise --max-wait"
            )
        self._wait_left -= seconds
        self._notice(f"waiting {seconds:.0f} s for GitHub's rate limit")
        self._sleep(seconds)

    def _content(self, response: requests.Response, kind: type) -> Any:
        content = _json(response)
        if not isinstance(content, kind):
            raise GitHubError(
                self._redacted(f"{self._root} does not answer like GitHub; check $GITHUB_API_URL")
            )
        return content

    def _redacted(self, message: str) -> str:
        return message.replace(self._token, MASK)


def _rate_limit_wait(response: requests.Response, attempt: int) -> float | None:
    """Seconds to wait, or None if the answer is no rate limit: 403 also means a missing permission."""
    if response.status_code not in (403, 429):
        return None
    retry_after, reset = (response.headers.get(name, "") for name in ("retry-after", "x-ratelimit-reset"))
    if retry_after.isdecimal():
        return float(retry_after)
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    if response.status_code == 429 or "rate limit" in _error_message(response).lower():
        return _SECONDARY_WAIT * 2.0 ** (attempt - 1)
    return None


def _json(response: requests.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        return None


def _error_message(response: requests.Response) -> str:
    content = _json(response)
    if not isinstance(content, dict):
        return response.reason
    details = [error.get("message") for error in content.get("errors") or () if isinstance(error, dict)]
    return " ".join(": ".join(map(str, filter(None, [content.get("message"), *details]))).split())
