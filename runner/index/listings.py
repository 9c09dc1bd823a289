"""Turning a floating version into the one that an installer would take.

The files that an index lists for a project, whatever form its page takes.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cache
from urllib.parse import unquote, urldefrag, urljoin

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from runner.catalog.numbers import numbers
from runner.model import Platform

_PLATFORM_WORDS = {"linux": "linux", "windows": "win", "macos": "macosx"}
_ARCH_WORDS = {"x86_64": ("x86_64", "amd64", "universal2"), "aarch64": ("aarch64", "arm64", "universal2")}


class Unreachable(Exception):
    """An index gave no usable answer, so nothing is known about what it has."""


@dataclass(frozen=True)
class Target:
    platform: Platform = "linux"
    arch: str = "x86_64"


@dataclass(frozen=True)
class Distribution:
    """One wheel or source archive."""

    name: str
    version: Version
    url: str
    tags: frozenset[Tag] = frozenset()  # none on a source archive
    requires_python: str | None = None
    yanked: bool = False
    uploaded: datetime | None = None

    def suits(self, python: str | None, target: Target | None) -> bool:
        """Whether it can be installed there. None stands for any."""
        if python and self.requires_python and not _admits(self.requires_python, python):
            return False
        return not self.tags or any(
            (python is None or _suits_python(tag, python)) and (target is None or _suits_target(tag, target))
            for tag in self.tags
        )


def distribution(
    url: str, requires_python: str | None = None, yanked: bool = False, uploaded: str | None = None
) -> Distribution | None:
    """None for a file that no installer would take, such as an egg."""
    url = urldefrag(url).url
    filename = unquote(url.partition("?")[0].rpartition("/")[2])
    tags: frozenset[Tag] = frozenset()
    try:
        if filename.endswith(".whl"):
            name, version, _, tags = parse_wheel_filename(filename)
        else:
            name, version = parse_sdist_filename(filename)
    except ValueError:
        return None
    return Distribution(name, version, url, tags, requires_python, yanked, _moment(uploaded))


def parse_page(body: bytes, url: str) -> list[Distribution]:
    """A project's page as JSON (PEP 691) or HTML (PEP 503). Raises ValueError if it is neither."""
    found = _json_files(body, url) if body.lstrip().startswith(b"{") else _html_files(body, url)
    return [each for each in found if each]


def _json_files(body: bytes, url: str) -> Iterator[Distribution | None]:
    try:
        for file in json.loads(body)["files"]:
            where, yanked = urljoin(url, file["url"]), bool(file.get("yanked"))
            yield distribution(where, file.get("requires-python"), yanked, file.get("upload-time"))
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError("not a project page") from error


def _html_files(body: bytes, url: str) -> Iterator[Distribution | None]:
    from pypi_simple import RepositoryPage, UnsupportedRepoVersionError

    try:
        links = RepositoryPage.from_html(body, url).links
    except UnsupportedRepoVersionError as error:
        raise ValueError(str(error)) from error
    for link in links:
        facts = {name: str(value) for name, value in link.attrs.items()}
        yanked = "data-yanked" in facts
        yield distribution(link.url, facts.get("data-requires-python"), yanked, facts.get("data-upload-time"))


def _moment(text: str | None) -> datetime | None:
    with contextlib.suppress(ValueError):
        if text:
            moment = datetime.fromisoformat(re.sub(r"\.\d+", "", text).replace("Z", "+00:00"))
            return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    return None


@cache
def _admits(requires_python: str, python: str) -> bool:
    newest_patch = ".".join(map(str, (*numbers(python), 99, 99)[:3]))
    try:
        return SpecifierSet(requires_python).contains(newest_patch)
    except InvalidSpecifier:
        return True  # installers ignore it too


def _suits_python(tag: Tag, python: str) -> bool:
    found, wanted = re.fullmatch(r"(py|cp)(\d)(\d*)", tag.interpreter), numbers(python)[:2]
    if found is None or len(wanted) < 2:
        return len(wanted) < 2
    built_for = (int(found[2]), int(found[3] or 0))
    if found[1] == "py" or tag.abi == "abi3":
        return built_for[0] == wanted[0] and built_for <= wanted
    return built_for == wanted and tag.abi.endswith("t") == python.endswith("t")


def _suits_target(tag: Tag, target: Target) -> bool:
    return tag.platform == "any" or (
        _PLATFORM_WORDS[target.platform] in tag.platform
        and not tag.platform.startswith("musl")
        and tag.platform.endswith(_ARCH_WORDS.get(target.arch, (target.arch,)))
    )


def available(files: Iterable[Distribution], before: datetime | None) -> list[Distribution]:
    """The files that are not yanked and were there by that moment."""
    kept = [file for file in files if not file.yanked]
    if before is None:
        return kept
    if kept and not any(file.uploaded for file in kept):
        raise Unreachable("the index gives no upload times")
    return [file for file in kept if file.uploaded and file.uploaded <= before]


def newest(
    files: Iterable[Distribution], specifier: str, python: str | None, target: Target
) -> Version | None:
    """A pre-release counts only where the specifier names one, or nothing else fits."""
    versions = {file.version for file in files if file.suits(python, target)}
    wanted = SpecifierSet(specifier)
    fitting = [version for version in versions if wanted.contains(version, prereleases=True)]
    final = [version for version in fitting if wanted.prereleases or not version.is_prerelease]
    return max(final or fitting, default=None)
