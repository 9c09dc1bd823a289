"""One commit's files as an archive for a build: a shallow clone, with its submodules and the kept paths."""

import hashlib
import re
import tarfile
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urljoin

from runner.agent.checkout import NOT_THE_COMMIT, PROBLEM
from runner.agent.files import remove
from runner.errors import InputError
from runner.model import Checkout, Repo
from runner.paths import cache_folder
from runner.repo.git import SCHEMES, Git, git, web_address

_PACKAGING = ("pyproject.toml", "setup.py", "setup.cfg", "*requirements*.txt", "requirements/*")
# The project's own version, and the settings of tools.
_NOT_DEPENDENCIES = re.compile(
    rb"\bversion *= *[\"']?[\w.+!-]+|^\[+tool\.(?:(?!^\[|dependenc).)*(?=^\[|\Z)", re.MULTILINE | re.DOTALL
)
_DESCRIBED = re.compile(r"(.*?)(\d+(?:\.\d+)+)((?:a|b|rc)\d+)?\S*-(\d+)-g[0-9a-f]+")
_VERSION_VARIABLES = ("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION")

_making = threading.Lock()


@dataclass(frozen=True)
class Archive:
    path: Path
    dependencies: str  # a digest that differs where two commits may need other packages
    variables: Mapping[str, str]  # for the install


_made: dict[object, Archive] = {}


def archive_of(checkout: Checkout) -> Archive:
    """Made at first use, and removed when the process ends."""
    key = (cache_folder(), checkout.sha, *checkout.keep.items())
    with _making:
        if key not in _made:
            _made[key] = _make(checkout, Path(tempfile.mkdtemp(dir=_scratch(cache_folder()).name)))
        return _made[key]


@cache
def _scratch(cache: Path) -> "tempfile.TemporaryDirectory[str]":
    (cache / "files").mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=cache / "files")


def _make(checkout: Checkout, folder: Path) -> Archive:
    source, tree = Git.of(checkout.repo), folder.resolve() / "tree"
    # Many builds take their version from the tags, which a shallow clone lacks, or an image has no git for.
    prefix, version = _version(source, checkout.sha)
    try:
        clone = _check_out(source, checkout.sha, tree, checkout.repo, checkout.keep)
        if version:
            clone.maybe("update-ref", f"refs/tags/{prefix}{version}", checkout.sha)
    except InputError as error:  # the build then fails, like that of any commit that cannot be had
        remove(tree)
        (tree / PROBLEM).parent.mkdir(parents=True)
        (tree / PROBLEM).write_text(f"{NOT_THE_COMMIT} {checkout.sha[:8]}, but {error}", encoding="utf-8")
    packaging = (path for name in _PACKAGING for up in ("", "*/") for path in sorted(tree.glob(up + name)))
    texts = [
        path.read_bytes() for path in packaging if path.is_file() and path.resolve().is_relative_to(tree)
    ]
    with tarfile.open(folder / "commit.tar", "w", format=tarfile.GNU_FORMAT) as archive:
        archive.add(tree, "", filter=_plain)
    remove(tree)
    return Archive(
        folder / "commit.tar",
        hashlib.sha256(b"".join(_NOT_DEPENDENCIES.sub(b"", text) for text in texts)).hexdigest()[:16],
        dict.fromkeys(_VERSION_VARIABLES, version) if version else {},
    )


def _plain(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Without what differs from one making to the next, since the archive is part of an image's key."""
    entry.mtime, entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, 0, "", ""
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


def _check_out(source: Git, sha: str, tree: Path, repo: Repo, keep: Mapping[str, str]) -> Git:
    clone, commits = Git(tree / ".git"), sorted({sha, *keep.values()})
    git("init", "--quiet", "--template=", *["--object-format=sha256"] * (len(sha) > 40), tree)
    try:
        objects = source("rev-list", "--objects", "--no-walk", *commits)
        pack = source("pack-objects", "--quiet", "--stdout", "--window=0", stdin=objects)
    except InputError as error:
        raise InputError(f"its files cannot be read ({error}); a partial clone will not do") from None
    clone("index-pack", "--stdin", stdin=pack)
    (clone.folder / "shallow").write_bytes("".join(f"{each}\n" for each in commits).encode())
    (clone.folder / "HEAD").write_bytes(f"{sha}\n".encode())
    clone("-C", tree, "read-tree", "--reset", "-u", sha)
    for path, ref in keep.items():
        clone("-C", tree, "checkout", "--quiet", "--no-overlay", ref, "--", path)
    entries = clone("-C", tree, "ls-files", "--stage", "-z").decode(errors="surrogateescape")
    for commit, path in re.findall(r"(?:^|\0)160000 (\w+) 0\t([^\0]+)", entries):
        if found := _submodule(source, tree, path, commit, repo):
            _check_out(found, commit, tree / path, repo, {})
    (clone.folder / "index").unlink(missing_ok=True)  # it holds the files' times
    clone("read-tree", sha)
    return clone


def _submodule(parent: Git, tree: Path, path: str, sha: str, repo: Repo) -> Git | None:
    """The repository that has a submodule's commit: the clone's own copy, or else the one at its address."""
    if (tree / ".gitmodules").is_symlink():
        return None
    listed = parent.maybe("config", "--file", str(tree / ".gitmodules"), "--list", "--null") or ""
    settings = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
    key = next((key[:-5] for key, value in settings.items() if key.endswith(".path") and value == path), None)
    if key is None or settings.get(f"{key}.update") == "none":
        return None  # git leaves these empty too
    url, name = settings.get(f"{key}.url", ""), key.removeprefix("submodule.")
    top = parent.folder.parent if parent.folder.name == ".git" else parent.folder
    roots = () if parent.url else repo.roots
    for place in () if parent.url else (parent.folder / "modules" / name, top / path / ".git"):
        if place.exists() and (own := Git.local(place.parent if place.is_file() else place, roots)).find(sha):
            return own
    if url.startswith(("./", "../")):
        base = parent.origin or str(top)
        base = base if base.startswith(SCHEMES) and "://" in base else web_address(base) or base
        url = urljoin(f"{base.rstrip('/')}/", url) if "://" in base else f"{base}/{url}"
    url = url if url.partition("://")[0] in SCHEMES else web_address(url) or url
    if url.partition("://")[0] not in SCHEMES:
        found = Git.local(top / url.removeprefix("file://"), roots)
    elif not (found := Git.remote(re.sub(r"//[^/]*@", "//", url), repo.ca_bundle)).find(sha):
        found.fetch()
    try:
        found.resolve(sha)
    except InputError:
        raise InputError(f"the submodule {path} has no commit {sha}") from None
    return found


def _version(source: Git, sha: str) -> tuple[str, str | None]:
    """The nearest tag's prefix, and the version that setuptools-scm would derive from it."""
    match = _DESCRIBED.fullmatch(
        source.maybe("describe", "--tags", "--long", "--match=*[0-9].[0-9]*", sha) or ""
    )
    if match is None:
        return "", None
    prefix, release, distance = match[1], match[2] + (match[3] or ""), int(match[4])
    following = re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), release)
    return prefix, f"{following}.dev{distance}" if distance else release
