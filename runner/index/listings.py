"""The files that an index lists for a project, and the choice among them that an installer would make."""

import json
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import cache
from typing import Literal
from urllib.parse import unquote, urldefrag

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from runner.catalog.numbers import numbers
from runner.model import Platform

Channel = Literal["nightly", "test"]  # of PyTorch's index, beside that of its releases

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
    url: str, requires_python: str | None = None, yanked: bool = False, uploaded: datetime | None = None
) -> Distribution | None:
    """Describes the file at a URL from its name. None if no installer would take it, as with an egg."""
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
    uploaded = uploaded and uploaded.replace(microsecond=0, tzinfo=uploaded.tzinfo or timezone.utc)
    return Distribution(name, version, url, tags, requires_python, yanked, uploaded)


def parse_page(body: bytes, url: str) -> list[Distribution]:
    """The files on a project's page, in JSON (PEP 691) or HTML (PEP 503). ValueError if it is neither."""
    import pypi_simple  # slow to import, and most plans look nothing up

    warnings.simplefilter("ignore", pypi_simple.UnexpectedRepoVersionWarning)
    try:
        if body.lstrip().startswith(b"{"):
            files = pypi_simple.ProjectPage.from_json_data(json.loads(body), url).packages
        else:
            # ProjectPage.from_html would drop the upload times that mirrors put in their links.
            files = [
                replace(
                    pypi_simple.DistributionPackage.from_link(link),
                    upload_time=_upload_time(link.get_str_attrib("data-upload-time")),
                )
                for link in pypi_simple.RepositoryPage.from_html(body, url).links
            ]
    except pypi_simple.UnsupportedRepoVersionError as error:
        raise ValueError(str(error)) from error
    found = (distribution(file.url, file.requires_python, file.is_yanked, file.upload_time) for file in files)
    return [each for each in found if each]


def _upload_time(text: str | None) -> datetime | None:
    try:
        # Python 3.10 reads neither the Z nor every number of decimals.
        return datetime.fromisoformat(re.sub(r"\.\d+", "", text or "").replace("Z", "+00:00"))
    except ValueError:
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
    """The files that are not yanked and were uploaded by `before`."""
    kept = [file for file in files if not file.yanked]
    if before is None:
        return kept
    if kept and not any(file.uploaded for file in kept):
        raise Unreachable("the index gives no upload times")
    return [file for file in kept if file.uploaded and file.uploaded <= before]


def newest(
    files: Iterable[Distribution], specifier: str, python: str | None, target: Target | None
) -> Version | None:
    """The newest version that fits. A pre-release counts only if the specifier names one or no other fits."""
    versions = {file.version for file in files if file.suits(python, target)}
    wanted = SpecifierSet(specifier)
    fitting = [version for version in versions if wanted.contains(version, prereleases=True)]
    final = [version for version in fitting if wanted.prereleases or not version.is_prerelease]
    return max(final or fitting, default=None)
