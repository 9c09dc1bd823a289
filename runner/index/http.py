"""Requests to indexes, with the site's logins, proxies and certificates, and short timeouts."""

import io
import re
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests
from urllib3.exceptions import InsecureRequestWarning

from runner.index.listings import Unreachable
from runner.model import Sources

_TIMEOUT = (3.0, 8.0)  # to connect, and between two pieces of an answer
_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, */*;q=0.1"
_LARGEST_BODY = 64 * 2**20
_SMALL_ZIP = 2**20  # less than the list of files in a wheel of torch
# PyTorch's index is a storage bucket, which answers 403 for what it does not have.
_MISSING = (403, 404, 410)


class Refused(Unreachable):
    """An index answered, with a status that is neither a page nor its absence."""


@dataclass(frozen=True)
class Page:
    url: str  # after redirects
    body: bytes
    size: int | None = None  # as the server announced it


class Fetcher:
    def __init__(self, sources: Sources, missing: tuple[int, ...] = _MISSING) -> None:
        self._missing = missing
        self._sources = sources
        self._session = requests.Session()
        self._answering: set[str] = set()
        self._unreachable: set[str] = set()

    def fetch(self, url: str, *, body: bool = True, accept: str = _ACCEPT) -> Page | None:
        """The page at a URL or local path, or None if there is none. Without `body`, only checks for it."""
        if "://" not in url or url.startswith("file:"):
            return _read(url, body)
        server = urlsplit(url).netloc
        # A server that has answered before gets a second try; one that never has is given up at once.
        for _ in range(2):
            if server in self._unreachable:
                break
            try:
                return self._request(url, body, accept)
            except requests.RequestException:
                if server not in self._answering:
                    break
        self._unreachable.add(server)
        raise Unreachable(f"{server} could not be reached")

    def file_in(self, url: str, pattern: str) -> bytes:
        """The first file in a zip whose path matches, or nothing. A large zip is read in HTTP ranges."""
        page = self.fetch(url, body=False)
        if page is None:
            return b""
        try:
            with self._open_zip(url, page) as archive:
                names = [name for name in archive.namelist() if re.fullmatch(pattern, name)]
                return archive.read(names[0]) if names else b""
        except Exception as error:  # of requests, urllib3, remotezip, zipfile and zlib
            raise Unreachable(f"a wheel could not be read in parts ({type(error).__name__})") from error

    def _open_zip(self, url: str, page: Page) -> zipfile.ZipFile:
        if page.url.startswith("file:"):
            return zipfile.ZipFile(url2pathname(urlsplit(page.url).path))
        if page.size is not None and page.size <= _SMALL_ZIP and (whole := self.fetch(url)):
            return zipfile.ZipFile(io.BytesIO(whole.body))
        from remotezip import RemoteZip

        # Not every server takes a range that counts from the end.
        options = {**self._options(url), "allow_redirects": True, "headers": {"Accept-Encoding": "identity"}}
        archive: zipfile.ZipFile = RemoteZip(
            url, session=self._session, support_suffix_range=False, **options
        )
        return archive

    def _options(self, url: str) -> dict[str, Any]:
        parts, sources = urlsplit(url), self._sources
        trusted = not {parts.hostname, parts.netloc}.isdisjoint(sources.trusted_hosts)
        if trusted:
            warnings.simplefilter("ignore", InsecureRequestWarning)
        exempt = requests.utils.should_bypass_proxies(url, sources.proxies.get("no_proxy"))
        proxy = sources.proxies.get(f"{parts.scheme}_proxy")
        return {
            "auth": sources.logins.get(parts.hostname or ""),
            "proxies": {parts.scheme: proxy} if proxy and not exempt else None,
            "verify": not trusted and (str(sources.ca_bundle) if sources.ca_bundle else True),
            "timeout": _TIMEOUT,
        }

    def _request(self, url: str, body: bool, accept: str) -> Page | None:
        parts = urlsplit(url)
        # GET even to probe: some mirrors refuse HEAD, and a streamed body that is not read costs nothing.
        with self._session.get(
            url, headers={"Accept": accept}, stream=True, **self._options(url)
        ) as response:
            self._answering.add(parts.netloc)
            if response.status_code in self._missing:
                return None
            if response.status_code >= 500 or response.status_code == 429:
                response.raise_for_status()
            if not response.ok:
                raise Refused(f"{parts.netloc} answered {response.status_code}")
            length = response.headers.get("Content-Length", "")
            size = int(length) if length.isdigit() else None
            return Page(response.url, _content(response) if body else b"", size)


def _content(response: requests.Response) -> bytes:
    content = bytearray()
    for chunk in response.iter_content(2**16):
        content += chunk
        if len(content) > _LARGEST_BODY:
            raise Unreachable(f"{urlsplit(response.url).netloc} sent too large an answer")
    return bytes(content)


def _read(url: str, body: bool) -> Page | None:
    """Reads a local file. A folder reads as its index.html, or else as links to its files."""
    path = Path(url2pathname(urlsplit(url).path) if url.startswith("file:") else url).expanduser().absolute()
    if (path / "index.html").is_file():
        path /= "index.html"
    try:
        if path.is_dir():
            links = "".join(f'<a href="{file.as_uri()}"></a>' for file in path.iterdir())
            return Page(path.as_uri(), f"<html>{links}</html>".encode())
        return Page(path.as_uri(), path.read_bytes() if body else b"") if path.is_file() else None
    except OSError as error:
        raise Unreachable(f"{path} could not be read") from error
