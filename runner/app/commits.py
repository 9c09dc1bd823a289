"""Prepares a matrix for a bisection of commits."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from runner.axes.kinds import package_of
from runner.axes.requirements import requirement_name
from runner.axes.space import Space
from runner.errors import InputError
from runner.model import COMMIT, Matrix, Repo
from runner.plan.commits import expand_commits, history_of, open_repository, package_name
from runner.repo.git import Git
from runner.search.clean_builds import CleanBuilds
from runner.search.commits import CommitBisection
from runner.search.strategy import Strategy
from runner.spec.repo import name_of


def checked_by_clean_builds(
    matrix: Matrix, make: Callable[[], Strategy], budget: int | None = None
) -> Strategy:
    return CleanBuilds(make, Space(matrix).axes[COMMIT], budget) if matrix.repo else make()


def without_kept_tree(matrix: Matrix) -> Matrix:
    """For a strategy that holds the commit, and so would confirm none."""
    return replace(matrix, repo=matrix.repo and replace(matrix.repo, clean=True))


def with_sha(matrix: Matrix, assignment: str) -> str:
    """`commit=REF` as the axis spells that commit, which in a range is by its SHA."""
    axis, _, ref = assignment.partition("=")
    if axis.strip() != COMMIT or matrix.repo is None or ref in matrix.repo.commits:
        return assignment
    return f"{COMMIT}={Git.of(matrix.repo).resolve(ref.strip())}"


def over_history(
    matrix: Matrix,
    bisect: Callable[[Matrix, Mapping[str, str], Mapping[str, int]], Strategy],
    budget: int | None,
) -> tuple[Matrix, Strategy]:
    """The matrix with every commit between its first and its last, and the strategy that bisects them.

    `bisect` gives the strategy for one list: that of a matrix, with other axes held at the given values,
    and with each commit's place in the whole history.
    """
    assert matrix.repo is not None
    git, values = Git.of(matrix.repo), Space(matrix).axes[COMMIT]
    first, last = (matrix.repo.commits[value] for value in (values[0], values[-1]))
    if first == last:
        raise InputError("bisect needs two commits; write the axis as commit: GOOD..BAD", matrix.path)
    history = history_of(git, *((last, first) if git.is_ancestor(last, first) else (first, last)))
    only = {axis: chosen for axis, chosen in matrix.only.items() if axis != COMMIT}
    include = tuple(box for box in matrix.include if COMMIT not in box)
    typed = matrix.document.get("axes", {})
    if COMMIT in matrix.only or len(typed.get(COMMIT, ())) != 1:
        typed = {**typed, COMMIT: (f"{history.start}..{history.end}",)}
    matrix = replace(matrix, only=only, include=include, document={**matrix.document, "axes": typed})

    def along(commits: Sequence[str]) -> Matrix:
        return replace(matrix, axes={**matrix.axes, COMMIT: tuple(commits)})

    def make() -> Strategy:
        return CommitBisection(history, lambda line, held: bisect(along(line), held, places), describe)

    describe, places = cache(git.commit), {sha: at for at, sha in enumerate(history.commits)}
    return along(history.commits), CleanBuilds(make, history.commits, budget)


def between_releases(matrix: Matrix, place: Path | str, package: str, good: str, bad: str) -> Matrix:
    """The matrix with the package built from its repository, from the older release to the newer.

    `place` is a path or an address that the user gave, so it may lie anywhere. Other axes stay as they are.
    """
    repo = _given(place)
    git, name = open_repository(repo)[0], canonicalize_name(package)
    span = "..".join(release_ref(git, package, each) for each in sorted((good, bad), key=Version))

    def without_package(box: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        return {axis: values for axis, values in box.items() if package_of(axis) != name}

    def unrelated(
        boxes: Sequence[Mapping[str, tuple[str, ...]]],
    ) -> tuple[Mapping[str, tuple[str, ...]], ...]:
        return tuple(box for box in boxes if without_package(box) == box)

    axes = {**without_package(matrix.axes), COMMIT: (span,)}
    packages = tuple(text for text in matrix.packages if requirement_name(text) != name)
    changed = {
        "axes": axes,
        "packages": list(packages),
        "repo": {"url": repo.url} if repo.url else {"path": str(repo.path)},
    }
    prepared = replace(
        matrix,
        axes=axes,
        packages=packages,
        repo=repo,
        only=without_package(matrix.only),
        exclude=unrelated(matrix.exclude),
        include=unrelated(matrix.include),
        document={key: value for key, value in {**matrix.document, **changed}.items() if value},
    )
    return expand_commits(prepared, None)


def package_in(place: str) -> str:
    """The name of the package that a repository builds."""
    repo = _given(place)
    return package_name(open_repository(repo)[0], "HEAD", repo)


def _given(place: Path | str) -> Repo:
    url, path = (str(place), None) if "://" in str(place) else (None, Path(place).resolve())
    return Repo(name_of(path or str(place)), path, url, roots=None)


def release_ref(git: Git, package: str, version: str) -> str:
    """Its tag, such as v1.2.3, 1.2.3, name-1.2.3 or rel_1_2_3; or the commit that set its version."""
    wanted = Version(Version(version).public)
    own, ranked = set(canonicalize_name(package).split("-")), []
    for tag in git.text("for-each-ref", "--format=%(refname:lstrip=2)", "refs/tags").split():
        for number in re.finditer(r"(?<![\d.])\d", tag):
            words = set(re.findall(r"[a-z\d]+", re.sub(r"v\W?$", "", tag[: number.start()].lower())))
            words -= {"rel", "release", "releases", "version"}
            # In a repository of several packages, another's tag may have the same number.
            if words <= own | {"py", "python"} and _is_version(tag[number.start() :], wanted):
                ranked.append((words != own, len(words), tag))
    if ranked:
        return min(ranked)[2]
    escaped = str(wanted).replace(".", r"\.")
    setting = f"-G^[[:space:]]*_*version_*[[:space:]]*=[[:space:]]*[\"']?{escaped}[\"']?,?[[:space:]]*$"
    log = ("log", "--format=%H", "--no-show-signature", "--no-textconv", "--no-ext-diff", "--no-patch")
    if changed := git.text(*log, setting, "HEAD").split():
        return changed[-1]
    raise InputError(
        f"the repository has no tag or commit for {package} {version}; run `git fetch --tags` there"
    )


def _is_version(text: str, wanted: Version) -> bool:
    try:
        return Version(re.sub(r"(?<=\d)_(?=\d)", ".", text)) == wanted
    except InvalidVersion:
        return False
