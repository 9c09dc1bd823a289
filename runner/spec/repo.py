"""The `repo` key of a matrix."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from runner.agent.files import read_json
from runner.axes.syntax import parse_ref
from runner.axes.values import parse_switch, parse_url
from runner.errors import InputError
from runner.files import file_digest
from runner.model import Matrix, Repo, Script
from runner.paths import cache_folder
from runner.spec.schema import REPO_KEYS
from runner.spec.yaml_tree import ARGUMENT, Fields, Node
from runner.wording import quote

_SCHEMES = ("https", "http", "git")
_SSH = re.compile(r"ssh://|[\w.-]+@[\w.-]+:")


def read_repo(
    node: Node,
    folder: Path,
    matrix: Path,
    files_root: Path | None,
    read_script: Callable[[str, Node], Script],
) -> Repo:
    """Whether git may read the path is checked when it first does."""
    fields = node.fields("repo", REPO_KEYS) if isinstance(node.value, dict) else Fields(path=node)
    places = [fields[key] for key in ("path", "url") if key in fields]
    if len(places) != 1:
        raise node.error("repo needs either a path or a url, as in repo: {path: click}")
    if "install" in fields and "wheels" in fields:
        raise fields["wheels"].error("wheels are used instead of a build; leave out either it or install")
    is_typed = node.source == ARGUMENT  # by the user, who may name any folder
    place = places[0].parse("repo", partial(_parse_place, Path() if is_typed else folder))
    roots = None if is_typed else [folder, files_root] if files_root else [folder]
    if not is_typed and matrix.is_file() and _permit(matrix).exists():
        roots = read_json(_permit(matrix))["roots"]
    install = read_script("install", fields["install"]) if "install" in fields else Script()
    kept = fields["keep"].entries("keep", "{tests: main}") if "keep" in fields else []
    return Repo(
        name=places[0].parse("repo", lambda _: name_of(place)),
        path=place if isinstance(place, Path) else None,
        url=place if isinstance(place, str) else None,
        roots=None if roots is None else tuple(Path(root).resolve() for root in roots),
        install=install.linux,
        install_on_windows=install.windows,
        wheels=fields.parse("wheels", _parse_wheels),
        clean=bool(fields.parse("clean", parse_switch)),
        keep={path.parse("keep", _parse_kept): ref.parse("keep", parse_ref) for path, ref in kept},
    )


def name_of(place: Path | str) -> str:
    steps = (place.as_posix() if isinstance(place, Path) else place).rstrip("/").removesuffix(".git")
    name = PurePosixPath(steps).name
    if not re.fullmatch(r"[\w.][\w .+@-]*", name) or not name.strip("."):
        raise InputError(f"{quote(name)} cannot name the checkout's folder; rename the repository")
    return name


def with_place(matrix: Matrix, place: str) -> Matrix:
    """The matrix, to be written with its local repository at another path."""
    if matrix.repo is None or matrix.repo.url:
        return matrix
    written = matrix.document["repo"]
    others = (
        {key: value for key, value in written.items() if key != "url"} if isinstance(written, dict) else {}
    )
    return replace(
        matrix, document={**matrix.document, "repo": others | {"path": place} if others else place}
    )


def permit(matrix: Path, repo: Repo) -> None:
    """Lets the matrix in a run's folder read the repository that the run did, though that lies outside."""
    path = _permit(matrix)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"roots": repo.roots and list(map(str, repo.roots))}))


def _permit(matrix: Path) -> Path:
    name = hashlib.sha256(ascii((str(matrix.resolve()), file_digest(matrix))).encode()).hexdigest()
    return cache_folder() / "permits" / name


def _parse_place(folder: Path, text: str) -> Path | str:
    text = text.strip()
    if _SSH.match(text):
        raise InputError("a matrix gets no login; give the https address, or the path of your own clone")
    if "://" in text and not text.startswith("file://"):
        return parse_url(text, _SCHEMES)
    if not text.isprintable():
        raise InputError(f"{quote(text)} is not a path")
    typed = text.removeprefix("file://")
    return (folder / (Path.home() / typed[2:] if typed.startswith("~/") else typed)).resolve()


def _parse_wheels(text: str) -> str:
    if "{commit}" not in text:
        raise InputError("wheels needs {commit} in its address, where each commit's full SHA goes")
    parse_url(text.replace("{commit}", "0"), ("https", "http"))
    return text.strip()


def _parse_kept(text: str) -> str:
    path = PurePosixPath(text.strip().replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or not path.name or not text.strip().isprintable():
        raise InputError(f"{quote(text)} is not a path in the repository; write one such as tests")
    return str(path)
