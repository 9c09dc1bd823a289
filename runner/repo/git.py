"""Runs git on a repository that a stranger may have written, or named.

Only commands that read are run in it. They get none of the user's git settings, logins or keys, and the
repository's own settings can start no program.
"""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from runner.errors import InputError
from runner.model import Commit, Repo
from runner.paths import cache_folder
from runner.wording import near_miss, quote

SCHEMES = ("https", "http", "git")

_PASSED = re.compile(r"(?i)PATH|SYSTEMROOT|TMPDIR|TE?MP|LD_LIBRARY_PATH|\w+_PROXY|(GIT_)?SSL_C(A|ERT)\w+")
_ISOLATED = {
    "HOME": os.devnull,  # and so no .netrc
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ALLOW_PROTOCOL": "",  # a partial clone would fetch what it lacks, by a command of its choosing
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_LITERAL_PATHSPECS": "1",
}
_ADDRESS = re.compile(
    r"(?:https?://|git://|ssh://|(?=[^/]+@))(?:[^/]*@)?([\w.-]+\.\w+)(?::\d+(?=/))?[:/]([\w./~-]+?)(?:\.git)?/*"
)


class GitError(InputError):
    """git refused. The message is its last line."""


def git(*words: str | Path, stdin: bytes = b"", variables: Mapping[str, str] = {}) -> bytes:
    passed = {name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)}
    argv = ["git", "-c", "core.fsmonitor=false", *map(str, words)]
    try:
        done = subprocess.run(
            argv, input=stdin, capture_output=True, env={**passed, **_ISOLATED, **variables}
        )
    except FileNotFoundError:
        raise InputError("`repo` needs git on this machine; install it") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        raise GitError(lines[-1].removeprefix("fatal: ") if lines else f"git exited with {done.returncode}")
    return done.stdout


def web_address(url: str) -> str | None:
    """The https address of a repository on a server, however it is cloned, and without any login."""
    match = _ADDRESS.fullmatch(url)
    return match and f"https://{match[1]}/{match[2]}"


class Git:
    """One repository, by its git folder."""

    def __init__(self, folder: Path, url: str | None = None, ca_bundle: Path | None = None) -> None:
        self.folder, self.url, self._ca_bundle = folder, url, ca_bundle

    @classmethod
    def of(cls, repo: Repo) -> Git:
        """For a repository that `local` or `remote` has accepted."""
        assert repo.path is not None
        return cls(_git_folder(repo.path), repo.url, repo.ca_bundle)

    @classmethod
    def local(cls, path: Path, roots: tuple[Path, ...] | None) -> Git:
        """The repository at `path`, which with all that it refers to must lie within `roots`."""
        _confine(path, roots)
        folder = _git_folder(path)
        for part in _parts(folder, set()) if roots is not None else ():
            _confine(part, roots, f"{path} keeps a part of its history in ")
        if not (folder / "HEAD").is_file():
            raise InputError(f"{path} is not the top folder of a git repository")
        return cls(folder)

    @classmethod
    def remote(cls, url: str, ca_bundle: Path | None) -> Git:
        """The cache's copy of the repository, which is empty until `fetch`."""
        folder = cache_folder() / "repositories" / hashlib.sha256(url.encode()).hexdigest()[:16]
        return cls(folder, url, ca_bundle)

    def __call__(self, *words: str | Path, stdin: bytes = b"") -> bytes:
        return git(f"--git-dir={self.folder}", *words, stdin=stdin)

    def text(self, *words: str) -> str:
        return self(*words).decode(errors="replace").strip()

    def maybe(self, *words: str) -> str | None:
        try:
            return self.text(*words)
        except GitError:
            return None

    def fetch(self, ref: str | None = None) -> None:
        """Brings the cache's copy up to date, or adds a ref that no branch or tag holds."""
        assert self.url is not None
        everything = ["+HEAD:refs/default", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
        name = "fetched/" * bool(re.fullmatch(r"[0-9a-f]{40,}", ref or "")) + (ref or "").removeprefix(
            "refs/"
        )
        variables = {"GIT_ALLOW_PROTOCOL": ":".join(SCHEMES)}
        variables |= {"GIT_SSL_CAINFO": str(self._ca_bundle)} if self._ca_bundle else {}
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.folder}.lock"):
            git("init", "--quiet", "--bare", "--template=", self.folder)
            self("symbolic-ref", "HEAD", "refs/default")
            try:
                git(
                    f"--git-dir={self.folder}", "-c", "gc.auto=0", "-c", "http.lowSpeedLimit=1",
                    "-c", "http.lowSpeedTime=120", "fetch", "--quiet", "--update-head-ok", "--", self.url,
                    *([f"+{ref}:refs/{name}"] if ref else everything), variables=variables,
                )  # fmt: skip
            except GitError as error:
                advice = "No login is used: clone a private repository yourself, and give its path"
                raise GitError(f"{self.url} could not be fetched: {error}. {advice}") from None

    def find(self, ref: str) -> str | None:
        """The commit's SHA. A branch that a clone has only from its origin counts too."""
        spellings = (f"{name}^{{commit}}" for name in (ref, f"origin/{ref}"))
        found = (
            self.maybe("rev-parse", "--verify", "--quiet", "--end-of-options", name) for name in spellings
        )
        return next(filter(None, found), None)

    def resolve(self, ref: str) -> str:
        if not (sha := self.find(ref)) and self.url and re.fullmatch(r"[0-9a-f]{40}|[\w-]+/[\w/-]+", ref):
            self.fetch(ref)
            sha = self.find(ref)
        if sha:
            return sha
        names = self.text("for-each-ref", "--format=%(refname:short)").split()
        closest = f"v{ref}" if f"v{ref}" in names else near_miss(ref, names)
        advice = f"did you mean {quote(closest)}?" if closest else "name a tag, a branch or a SHA"
        if self.is_shallow:
            advice = "it is a shallow clone, so run `git fetch --unshallow --tags` in it"
        raise InputError(f"the repository has no commit {quote(ref)}; {advice}")

    @property
    def is_shallow(self) -> bool:
        return self.text("rev-parse", "--is-shallow-repository") == "true"

    def is_ancestor(self, first: str, second: str) -> bool:
        return self.maybe("merge-base", "--is-ancestor", first, second) is not None

    def commit(self, sha: str) -> Commit:
        described = self.text("rev-list", "--max-count=1", "--encoding=UTF-8", "--format=%an%n%aI%n%s", sha)
        _, author, date, subject, *_ = [*described.split("\n"), ""]
        web = web_address(self.origin or "")
        return Commit(sha, subject, author, date, web and f"{web}/commit/{sha}")

    @cached_property
    def origin(self) -> str | None:
        """Where the repository came from. A fork's `upstream` comes first."""
        remotes = (self.maybe("config", f"remote.{name}.url") for name in ("upstream", "origin"))
        return self.url or next(filter(None, remotes), None)


def _git_folder(path: Path) -> Path:
    entry = path / ".git"
    if entry.is_file():  # of a worktree or a submodule
        return path / _lines(entry)[0].removeprefix("gitdir:").strip()
    return entry if entry.exists() else path


def _parts(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """The folder, and all that git would follow from it. The caller checks each before it is entered."""
    yield folder
    if (real := folder.resolve()) in seen or not real.is_dir():
        return
    seen.add(real)
    for parent, folders, files in os.walk(real):
        folders[:] = [name for name in folders if name not in ("hooks", "modules", "lfs")]
        for path in (Path(parent, name) for name in (*folders, *files)):
            if path.is_symlink():
                yield from _parts(path, seen)
            if path.name in ("commondir", "alternates") and path.is_file():
                start = path.parent if path.name == "commondir" else path.parent.parent
                for line in filter(None, _lines(path)):
                    # git would read a line in quotes as a C string, which could spell any path.
                    yield from _parts(Path(path.anchor) if line[0] == '"' else start / line, seen)


def _lines(path: Path) -> list[str]:
    return [line.rstrip("\r") for line in os.fsdecode(path.read_bytes()).replace("\0", "\n").split("\n")]


def _confine(path: Path, roots: tuple[Path, ...] | None, lead: str = "") -> None:
    real = Path(os.path.realpath(path))
    if roots is not None and not any(real.is_relative_to(root) for root in roots):
        raise InputError(
            f"{lead}{real}{', which' * bool(lead)} is outside the matrix file's folder; "
            "clone it there, or allow a wider folder with --files-root"
        )
