"""Look-ups in the site's package indexes and in PyTorch's. Each is made once per run."""

from __future__ import annotations

import io
import threading
import zipfile
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from runner.catalog.cuda import variant
from runner.index.listings import Channel, Distribution, Unreachable, parse_page
from runner.model import Sources
from runner.redact import Secrets

if TYPE_CHECKING:
    from runner.index.http import Fetcher

Answer = TypeVar("Answer")

PYTORCH_INDEX = "https://download.pytorch.org/whl"
_PARALLEL_PROBES = 8


class Indexes:
    """Looks things up, or raises `Unreachable`. Both are cached, so all cells of a run see the same files."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._answers: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    @property
    def addresses(self) -> tuple[str | None, ...]:
        sources = self._sources
        return sources.index_url, sources.torch_index_url, *sources.extra_index_urls, *sources.find_links

    @property
    def has_torch_mirror(self) -> bool:
        return self._sources.torch_index_url is not None

    def torch_url(self, cuda: str | None, *, channel: Channel | None = None) -> str:
        """The index of one build, or with None the folder that holds them all."""
        root = (self._sources.torch_index_url or PYTORCH_INDEX).rstrip("/")
        return "/".join(filter(None, [root, channel, cuda and variant(cuda)]))

    def project(self, name: str) -> tuple[Distribution, ...]:
        """A project's files on all of the site's indexes together."""
        name, sources = canonicalize_name(name), self._sources

        def look_up() -> tuple[Distribution, ...]:
            indexes = (sources.index_url or _default_index(), *sources.extra_index_urls)
            pages = [*(f"{index.rstrip('/')}/{name}/" for index in indexes), *sources.find_links]
            files = [file for page in pages for file in self._listing(page) if file.name == name]
            return _with_required_pythons(files)

        return self._cached(("project", name), look_up)

    def torch_project(
        self, name: str, cuda: str, *, channel: Channel | None = None
    ) -> tuple[Distribution, ...]:
        files = self._listing(f"{self.torch_url(cuda, channel=channel)}/{name}/")
        # A proxy that forbids the whole site answers 403 as well, and that must not read as "no such wheel".
        if not files and not self.has_torch_mirror and not self._listing(f"{self.torch_url('cpu')}/torch/"):
            raise Unreachable("PyTorch's index refuses every request")
        return files

    def listed(self, index_url: str, name: str) -> tuple[Distribution, ...]:
        """A project's files on one index."""
        return self._listing(f"{index_url.rstrip('/')}/{name}/")

    def wheel_of(self, pin: str, index_url: str | None = None) -> str | None:
        """The address of a wheel, for any system, that meets `NAME==VERSION` or `NAME @ URL`."""
        wanted = Requirement(pin)
        if wanted.url:
            return wanted.url
        files = self.listed(index_url, wanted.name) if index_url else self.project(wanted.name)
        wheels = (file for file in files if file.tags and wanted.specifier.contains(file.version, True))
        return next((file.url for file in wheels), None)

    def page(self, url: str, accept: str = "*/*") -> bytes:
        """What is at an address, or nothing."""

        def look_up() -> bytes:
            page = self._fetcher.fetch(url, accept=accept)
            return page.body if page else b""

        return self._cached(("page", url), look_up)

    def file_in(self, wheel_url: str, pattern: str) -> bytes:
        """The file whose path in the wheel matches, or nothing. A large wheel is not downloaded."""
        return self._cached(("file", wheel_url, pattern), lambda: self._fetcher.file_in(wheel_url, pattern))

    def metadata(self, wheel_url: str) -> bytes:
        """A wheel's METADATA, or nothing."""
        return self.page(f"{wheel_url}.metadata") or self.file_in(wheel_url, r"[^/]+\.dist-info/METADATA")

    def first_existing(self, urls: Sequence[str]) -> str | None:
        """The first of the URLs that exists, for files that an index does not list."""

        def exists(url: str) -> bool:
            return self._fetcher.fetch(url, body=False) is not None

        def look_up() -> str | None:
            with ThreadPoolExecutor(_PARALLEL_PROBES) as pool:
                for start in range(0, len(urls), _PARALLEL_PROBES):
                    batch = urls[start : start + _PARALLEL_PROBES]
                    found = [url for url, there in zip(batch, pool.map(exists, batch), strict=True) if there]
                    if found:
                        return found[0]
            return None

        return self._cached(("probe", tuple(urls)), look_up)

    def size_of(self, url: str) -> int | None:
        """A file's bytes, if its server tells them."""

        def look_up() -> int | None:
            page = self._fetcher.fetch(url, body=False)
            return page.size if page else None

        return self._cached(("size", url), look_up)

    def requirements(self, wheel_url: str, *, small: bool = False) -> tuple[Requirement, ...]:
        """What a wheel requires, from the metadata file beside it. Lacking that, a small wheel is opened."""

        def look_up() -> tuple[Requirement, ...]:
            if page := self._fetcher.fetch(f"{wheel_url}.metadata"):
                return requirements_in(page.body)
            wheel = self._fetcher.fetch(wheel_url) if small else None
            return requirements_in(_metadata_in(wheel.body)) if wheel else ()

        return self._cached(("requirements", wheel_url, small), look_up)

    def _listing(self, url: str) -> tuple[Distribution, ...]:
        def look_up() -> tuple[Distribution, ...]:
            page = self._fetcher.fetch(url)
            try:
                return tuple(parse_page(page.body, page.url)) if page else ()
            except ValueError as error:
                raise Unreachable(f"{url} is not a package index") from error

        return self._cached(("listing", url), look_up)

    def _cached(self, key: Hashable, look_up: Callable[[], Answer]) -> Answer:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._answers:
                try:
                    self._answers[key] = look_up()
                except Unreachable as error:
                    self._answers[key] = Unreachable(Secrets(self._sources.secrets).mask(str(error)))
        if isinstance(self._answers[key], Unreachable):
            raise Unreachable(*self._answers[key].args)
        answer: Answer = self._answers[key]
        return answer

    @cached_property
    def _fetcher(self) -> Fetcher:
        from runner.index.http import Fetcher  # most plans look nothing up, and `requests` is slow to import

        return Fetcher(self._sources)


def _with_required_pythons(files: Sequence[Distribution]) -> tuple[Distribution, ...]:
    """Fills in `requires_python` from other files of the same release: a folder of wheels gives none."""
    needs = {file.version: file.requires_python for file in files if file.requires_python}
    return tuple(
        file if file.requires_python else replace(file, requires_python=needs.get(file.version))
        for file in files
    )


def _default_index() -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return PYPI_SIMPLE_ENDPOINT


def _metadata_in(wheel: bytes) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
            names = [name for name in archive.namelist() if name.endswith(".dist-info/METADATA")]
            return archive.read(names[0]) if names else b""
    except zipfile.BadZipFile:
        return b""


def requirements_in(metadata: bytes) -> tuple[Requirement, ...]:
    from packaging.metadata import parse_email  # slow to import

    found = []
    for line in parse_email(metadata)[0].get("requires_dist", []):
        try:
            found.append(Requirement(line))
        except InvalidRequirement:
            continue
    return tuple(found)
