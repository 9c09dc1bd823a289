"""Where to read what changed between two releases of a package, or two nightlies of torch."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from runner.index.client import Indexes
from runner.index.listings import Unreachable
from runner.model import SourceRange

_GITHUB_API = "https://api.github.com"
_PYTORCH = "pytorch/pytorch"
_GIT_VERSION = re.compile(rb"(?m)^git_version\b.*= *[\"']([0-9a-f]{40})")
_NIGHTLY_SUBJECT = re.compile(r".*nightly release \(([0-9a-f]{40})\)")
_REPOSITORY = re.compile(
    r"https?://(?:www\.)?(github\.com|gitlab\.com|codeberg\.org)/(?!sponsors/|orgs/|users/)"
    r"([\w.-]+/[\w.-]+?)(?:\.git)?(?:[/#?]|$)"
)
_LABELS = ("source", "repo", "code", "git", "home", "tracker", "issue", "bug", "change", "download")
_TAG = re.compile(r"((?:[\w./@-]*?[-_/@])??v?)(\d[\w.-]*)")


def torch_range(
    good: str | None, bad: str | None, indexes: Indexes, *, is_fixed: bool = False
) -> SourceRange:
    """The commits between two of torch's wheels, which are given by address."""
    try:
        if not (good and bad):
            raise Unreachable("the index does not list both wheels")
        built = [_git_version(wheel, indexes) for wheel in (good, bad)]
    except Unreachable as error:
        return SourceRange(f"The commits of these builds of torch could not be looked up: {error}.")
    nightly = [".dev" in wheel.rpartition("/")[2] for wheel in (good, bad)]
    try:
        ends = [_on_main(sha, indexes) if copy else sha for sha, copy in zip(built, nightly, strict=True)]
    except Unreachable as error:
        text = (
            f"The commits on main could not be looked up: {error}. The wheels name {built[0][:7]} and "
            f"{built[1][:7]}; a nightly's is a copy, whose subject gives the commit on main:"
        )
        return SourceRange(text, url=_compare("github.com", _PYTORCH, built, is_fixed))
    if ends[0] == ends[1]:
        text = f"Both were built from commit {ends[0][:7]}, so they differ only in their builds or pins."
        return SourceRange(text, *ends)
    first, last = (sha[:7] for sha in (ends[::-1] if is_fixed else ends))
    text = (
        f"The commits on main between these nightlies are {first}..{last}:"
        if all(nightly)
        else f"These were built from commits {first} and {last}; a release's may be on its release branch:"
    )
    return SourceRange(text, ends[0], ends[1], _compare("github.com", _PYTORCH, ends, is_fixed))


def release_range(name: str, good: str, bad: str, indexes: Indexes) -> SourceRange | None:
    """The comparison of two releases. None if the package's metadata names no repository."""
    is_fixed = Version(good) > Version(bad)
    repository = _repository(name, (good, bad) if is_fixed else (bad, good), indexes)
    if repository is None:
        return None
    site, path = repository
    try:
        if site != "github.com":
            raise Unreachable(f"{site} was not asked")
        listed = [
            each["ref"].removeprefix("refs/tags/")
            for each in _github(f"{path}/git/matching-refs/tags", indexes)
        ]
    except Unreachable:
        plain, with_v = (_compare(site, path, [start + good, start + bad], is_fixed) for start in ("", "v"))
        text = f"What changed in {name} is probably at one of these; its tags were not checked:"
        return SourceRange(text, url=plain, other_url=with_v)
    tags = [_tag_of(name, Version(version), listed, path) for version in (good, bad)]
    if not (tags[0] and tags[1]):
        untagged = " or ".join(version for version, tag in zip((good, bad), tags, strict=True) if not tag)
        return SourceRange(
            f"No tag for {name} {untagged} was found in its repository:", url=f"https://{site}/{path}"
        )
    url = _compare(site, path, [tags[0], tags[1]], is_fixed)
    return SourceRange(f"What changed between these releases of {name}:", tags[0], tags[1], url)


def _compare(site: str, repository: str, ends: Sequence[str], is_fixed: bool) -> str:
    page = "-/compare" if site == "gitlab.com" else "compare"
    return f"https://{site}/{repository}/{page}/{'...'.join(ends[::-1] if is_fixed else ends)}"


def _git_version(wheel: str, indexes: Indexes) -> str:
    if found := _GIT_VERSION.search(indexes.file_in(wheel, r"torch/version\.py")):
        return found[1].decode()
    raise Unreachable("a wheel names no commit")


def _on_main(copy: str, indexes: Indexes) -> str:
    """Wheels are built from a copy of main's tree, which is committed to the nightly branch."""
    commit = _github(f"{_PYTORCH}/git/commits/{copy}", indexes, by_default=not indexes.has_torch_mirror)
    if found := _NIGHTLY_SUBJECT.match(commit["message"]):
        return found[1]
    raise Unreachable(f"the subject of {copy[:7]} names none")


def _github(path: str, indexes: Indexes, *, by_default: bool = False) -> Any:
    """Public data, without a token. A site may have no way to GitHub, and a package may be private."""
    root = os.environ.get("GITHUB_API_URL", "").strip().rstrip("/") or (by_default and _GITHUB_API)
    if not root:
        raise Unreachable("$GITHUB_API_URL is not set")
    try:
        return json.loads(indexes.page(f"{root}/repos/{path}", accept="application/vnd.github+json"))
    except ValueError:
        raise Unreachable("GitHub refused, or does not have it") from None


def _repository(name: str, versions: Sequence[str], indexes: Indexes) -> tuple[str, str] | None:
    """The site and the path. The newer release is asked first, since repositories move."""
    from packaging.metadata import parse_email  # slow to import

    for wheel in filter(None, (indexes.wheel_of(f"{name}=={version}") for version in versions)):
        fields = parse_email(indexes.metadata(wheel))[0]
        urls = {"home": fields.get("home_page", ""), "download": fields.get("download_url", "")}
        urls |= fields.get("project_urls", {})
        for url in (url for word in _LABELS for label, url in urls.items() if word in label.lower()):
            if found := _REPOSITORY.match(url.strip()):
                return found[1], found[2]
    return None


def _tag_of(name: str, version: Version, tags: Sequence[str], repository: str) -> str | None:
    """Where a repository holds several packages, a tag that names another is not this one's."""
    by_prefix = {}
    for found in filter(None, map(_TAG.fullmatch, tags)):
        prefix = canonicalize_name(found[1].removesuffix("v").replace("/", "-").replace("@", "-")).strip("-")
        try:
            if Version(found[2].replace("_", ".")) == version:
                by_prefix[prefix] = found[0]
        except InvalidVersion:
            continue
    has_own = any(canonicalize_name(tag).startswith(f"{name}-{version.major}") for tag in tags)
    shared = ("", "release", "rel", "version", canonicalize_name(repository.partition("/")[2]))
    return next((by_prefix[each] for each in (name, *(() if has_own else shared)) if each in by_prefix), None)
