"""The `commit` axis: its refs and ranges as commits, and the last step of a cell's recipe."""

import re
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from runner.axes.spellings import split_range
from runner.errors import InputError
from runner.model import COMMIT, Axes, Checkout, Matrix, Placement, Platform, Repo
from runner.repo.git import Git, GitError
from runner.repo.history import History
from runner.wording import quote

_NAMES = {
    "pyproject.toml": r"(?ms)^\[(?:project|tool\.poetry)\](?:(?!^\[).)*?^name *= *[\"']([\w.-]+)",
    "setup.cfg": r"(?ms)^\[metadata\](?:(?!^\[).)*?^name *= *([\w.-]+)",
    "setup.py": r"(?s)\bsetup\(.*?\bname *= *[\"']([\w.-]+)",
}


def expand_commits(matrix: Matrix, ca_bundle: Path | None) -> Matrix:
    """Opens the repository, and resolves every ref once, so that a branch that moves changes no cell."""
    if matrix.repo is None or matrix.repo.commits:
        return matrix
    try:
        return _expanded(matrix, replace(matrix.repo, ca_bundle=ca_bundle))
    except InputError as error:
        raise InputError(f"repo: {error}", matrix.path) from None


def _expanded(matrix: Matrix, repo: Repo) -> Matrix:
    git, notes = open_repository(repo)
    commits: dict[str, str] = {}

    def listed(value: str) -> dict[str, str]:
        if ends := split_range(COMMIT, value):
            return {sha: sha for sha in history_of(git, *ends).main_line()}
        return {value: git.resolve(value)}

    def growing(box: Axes) -> Axes:
        found = {value: sha for typed in box.get(COMMIT, ()) for value, sha in listed(typed).items()}
        commits.update(found)
        return {**box, COMMIT: tuple(found)} if found else box

    def selecting(box: Axes) -> Axes:
        wanted = {sha for typed in box.get(COMMIT, ()) for sha in listed(typed).values()}
        chosen = tuple(value for value, sha in commits.items() if sha in wanted)
        return {**box, COMMIT: (*chosen, *sorted(wanted))} if wanted else box

    axes, include = growing(matrix.axes), tuple(map(growing, matrix.include))
    keep = {path: git.resolve(ref) for path, ref in repo.keep.items()}
    for path, sha in keep.items():
        if not git.text("ls-tree", sha, "--", path):
            raise InputError(f"keep: {repo.keep[path]} has no {quote(path)}; paths start at the top folder")
    if clash := next((name for name in matrix.files if name.partition("/")[0] == repo.name), None):
        raise InputError(f"the checkout goes where `files` puts {quote(clash)}; leave that out")
    place = git.folder if repo.url else repo.path
    return replace(
        matrix,
        axes=axes,
        include=include,
        exclude=tuple(map(selecting, matrix.exclude)),
        only=selecting(matrix.only),
        notes=(*matrix.notes, *notes),
        repo=replace(
            repo,
            path=place,
            keep=keep,
            commits=commits,
            clean=repo.clean or len(commits) == 1,
            package=package_name(git, commits[axes[COMMIT][-1]], repo),
        ),
    )


def open_repository(repo: Repo) -> tuple[Git, tuple[str, ...]]:
    """Checks a path, or fetches an address. With a note if an earlier fetch has to serve."""
    if repo.url is None:
        assert repo.path is not None
        return Git.local(repo.path, repo.roots), ()
    git = Git.remote(repo.url, repo.ca_bundle)
    try:
        git.fetch()
    except GitError:
        if not git.find("HEAD"):
            raise
        return git, (f"{repo.url} could not be fetched, so its branches are as they were at an earlier run.",)
    return git, ()


def history_of(git: Git, first: str, last: str) -> History:
    history = History.between(git, git.resolve(first), git.resolve(last))
    if not history.parents and history.before:
        raise InputError(f'the range {first}..{last} runs backwards; write "{last}..{first}"')
    if not all(history.parents.values()) and git.is_shallow:
        raise InputError(
            f"a shallow clone lacks a part of {first}..{last}; run `git fetch --unshallow` in it"
        )
    return history


def package_name(git: Git, sha: str, repo: Repo) -> str:
    texts = ((git.maybe("cat-file", "blob", f"{sha}:{name}"), pattern) for name, pattern in _NAMES.items())
    found = (match[1] for text, pattern in texts if (match := re.search(pattern, text or "")))
    return canonicalize_name(next(found, repo.name))


def built_clean(placement: Placement) -> Placement:
    recipe = placement.recipe
    return replace(
        placement, recipe=replace(recipe, checkout=recipe.checkout and replace(recipe.checkout, clean=True))
    )


def checkout_of(matrix: Matrix, value: str, platform: Platform, *, inherits: bool) -> Checkout:
    repo = matrix.repo
    assert repo is not None
    sha, package = repo.commits.get(value, value), repo.package or repo.name
    install = repo.install_on_windows if platform == "windows" else repo.install
    if repo.wheels:
        address = repo.wheels.replace("{commit}", sha)
        is_file = address.partition("#")[0].endswith(".whl")
        wanted, source = (address, "") if is_file else (package, f"--pre --index-url '{address}' ")
        # Apart from its dependencies, so that no release of the same name can win.
        install = f"pip install --force-reinstall --no-deps {source}'{wanted}'\npip install '{wanted}'"
    elif install is None:
        # uv is several times faster, but sees no inherited packages, and refuses some old projects.
        install = (
            "pip install ." if inherits or platform == "windows" else "uv pip install . || pip install ."
        )
    others = ascii((matrix.run, matrix.setup, matrix.packages, matrix.extras, package))
    keeps_pip = "pip.pip" in matrix.axes or bool(re.search(r"(?:\b|\\n)pip3?\b", others))
    return Checkout(repo.name, sha, install, package, repo, repo.keep, repo.clean, keeps_pip)
