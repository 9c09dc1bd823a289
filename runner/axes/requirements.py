"""Requirements that an installer can only read as requirements: never as an option or a local path."""

import re

from packaging.utils import canonicalize_name

from runner.axes.values import parse_url
from runner.errors import InputError
from runner.wording import quote

_SCHEMES = ("https", "http", "git+https", "git+http")
_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"
_PLAIN = re.compile(rf"{_NAME}(==[0-9]+(\.[0-9]+)*)?")
# pip and uv take a name with such an ending for a file.
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma|zst)$", re.IGNORECASE)
_LIST_OF_PACKAGES = re.compile(
    r"(?i)([\w./-]*/)?([\w.-]+\.(txt|toml)|requirements[\w.-]*\.in|(uv|poetry|pdm|pipfile)\.lock|environment\.ya?ml)"
)
_LOCAL_ADVICE = "to install something local, name it under project"


def is_url(text: str) -> bool:
    return re.match(r"[A-Za-z][A-Za-z0-9+]*://", text) is not None


def is_package_name(text: str) -> bool:
    return re.fullmatch(_NAME, text) is not None and not _ARCHIVE.search(text)


def requirement_name(requirement: str) -> str | None:
    """The normalised name of the package, or None for a bare URL."""
    match = None if is_url(requirement) else re.match(_NAME, requirement)
    return canonicalize_name(match[0]) if match else None


def parse_package_url(text: str) -> str:
    url = parse_url(text, _SCHEMES)
    if url.startswith("git+") and "@-" in url:
        raise InputError(f"the git ref in {quote(url)} starts with a dash; name a branch, tag or commit")
    return url


def parse_requirement(text: str) -> str:
    """A PEP 508 requirement, or the bare URL of a repository or an archive."""
    requirement = text.strip()
    if is_url(requirement):
        return parse_package_url(requirement)
    if _LIST_OF_PACKAGES.fullmatch(requirement):
        raise InputError(
            f"{quote(text)} is a file, not a package; name it under requirements, project or conda"
        )
    if re.search(r"(^|\s)-", requirement):
        advice = "an extra takes index, no_deps and no_build_isolation, and setup can run any pip command"
        raise InputError(f"{quote(text)} holds an option, not just a requirement; {advice}")
    name = re.match(_NAME, requirement)
    if re.match(r"[./~\\]|[A-Za-z]:[\\/]|file:", requirement) or (name and _ARCHIVE.search(name[0])):
        raise InputError(f"{quote(text)} is a local path; {_LOCAL_ADVICE}")
    if not _PLAIN.fullmatch(requirement):
        _check_in_full(requirement)
    return requirement


def _check_in_full(requirement: str) -> None:
    # This import takes as long as loading a whole matrix, and plain pins do not need it.
    from packaging.requirements import InvalidRequirement, Requirement

    advice = 'write one per item, like numpy, "numpy>=1.24,<2" or "name @ git+https://host/repo@ref"'
    mistake = InputError(f"{quote(requirement)} is not a requirement; {advice}")
    try:
        parsed = Requirement(requirement)
    except (InvalidRequirement, RecursionError, SyntaxError, ValueError):
        raise mistake from None
    if parsed.url and (not is_url(parsed.url) or parsed.url.lower().startswith("file:")):
        raise InputError(f"{quote(requirement)} names a local path; {_LOCAL_ADVICE}")
    if parsed.url:
        parse_package_url(parsed.url)
    # A marker's quoted text and the version after `===` may hold anything at all.
    if not re.fullmatch(r"""[\w .,;:/?#@!&+=%~<>*()\[\]'"-]+""", requirement, re.A) or " #" in requirement:
        raise mistake
