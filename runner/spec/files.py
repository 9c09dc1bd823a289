"""The `files` of a matrix: which files they are, and that none of them lies outside its folder."""

import glob
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import TypeVar

from runner.errors import InputError
from runner.spec.yaml_tree import ARGUMENT, Node
from runner.wording import near_miss, quote

T = TypeVar("T")

MAX_FILES = 20_000
# What a run's folder holds of its matrix. The second name is for a folder where the user has the first.
RUN_MATRICES = ("matrix.yaml", "matrix-of-run.yaml")
RUN_MATRIX_START = "# Written by repromatrix: it repeats the run in this folder.\n"
RUN_FILES = "matrix-files"
RUN_CULPRITS = "culprits.yaml"  # what `shrink` narrowed its matrix to

_LEFT_OUT = frozenset({".git", ".hg", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})
# Only files travel, so an empty folder gets one. git needs its empty `refs`, and ignores hidden files there.
_PLACEHOLDER_NAME = ".gitkeep"
_PLACEHOLDER = Path(__file__).with_name("empty_folder")
_RUN_START = b'{"kind": "start"'
_RUN_ENTRIES = (
    "records.jsonl", "results.json", "report.md", "logs", "dockerfiles", "locks", "earlier", ".lock",
    RUN_CULPRITS, RUN_FILES,
)  # fmt: skip
_GIT_LOGIN = re.compile(rb"(?i)https?://[^/\s]+@|extraheader|password")


def is_run_matrix(path: Path) -> bool:
    return path.name in RUN_MATRICES and _starts_with(path, RUN_MATRIX_START.encode())


def copy_files(files: Mapping[str, Path], folder: Path) -> dict[str, Path]:
    """Copies of the files in `folder`, which later edits do not reach."""
    copies = {name: folder / str(number) for number, name in enumerate(files)}
    for name, path in files.items():
        try:
            shutil.copyfile(path, copies[name])
            copies[name].chmod(0o600 | path.stat().st_mode & 0o100)
        except OSError as error:
            problem = f"cannot be copied to {folder}" if os.access(path, os.R_OK) else "cannot be read"
            raise InputError(f"{quote(name)} {problem}: {error.strerror}", "files") from None
    return copies


class Collector:
    """Gathers a matrix's files. `with_history` keeps folders' .git."""

    def __init__(self, folder: Path, root: Path | None, *, with_history: bool) -> None:
        if root is not None and not root.is_dir():
            raise InputError(f"{quote(str(root))} is not a folder", "--files-root")
        self.files: dict[str, Path] = {}  # real paths, by their POSIX paths in the working folder
        self.folder = folder.resolve()
        self._roots: tuple[Path, ...] = (self.folder, root.resolve()) if root else (self.folder,)
        self._with_history = with_history
        self._visited = 0
        self._skip: Callable[[Path], bool] | None = None

    def start_at(self, text: str) -> None:
        if not (folder := self._real(self.folder / text.strip())).is_dir():
            raise InputError(f"found no folder {quote(text)} in {self.folder}")
        self.folder = folder

    def read(self, node: Node, what: str, reader: Callable[[str], T]) -> T:
        """As `Node.parse`, for a path. A typed one starts at the current folder, and may lie anywhere."""
        typed, bracket, rest = node.text(what).partition("[")
        if node.source != ARGUMENT or not (found := glob.glob(os.path.expanduser(typed))):  # noqa: PTH111, PTH207
            return node.parse(what, reader)
        roots, places = self._roots, (Path(each).resolve() for each in found)
        self._roots += (Path.cwd(), *(place if place.is_dir() else place.parent for place in places))
        path = Path(typed).expanduser()
        entry = os.path.relpath(path.parent.resolve() / path.name, self.folder)
        try:
            return Node(entry + bracket + rest, ARGUMENT).parse(what, reader)
        finally:
            self._roots = roots

    def find(self, text: str) -> Path:
        """The real place of one file or folder, which is not added."""
        first, *more = self._matches(text.strip().replace("\\", "/") or ".")
        if more:
            raise InputError(f"{quote(text)} matches several files; list each of them")
        return self._real(first)

    def add(self, text: str, skip: Callable[[Path], bool] | None = None) -> str:
        """Adds a file, a folder or a pattern, and spells it as the working folder has it."""
        entry = text.strip().replace("\\", "/")
        if not entry:
            raise InputError("an item is empty; name a file, a folder or a pattern such as *.py")
        self._skip = skip
        try:
            for path in self._matches(entry):
                self._add_path(path, ())
        except OSError as error:
            raise InputError(f"{quote(entry)} cannot be read: {error.strerror}") from None
        return self._name(self.folder / entry) or "."

    def _matches(self, entry: str) -> list[Path]:
        parts = PurePosixPath(entry).parts
        fixed = tuple(takewhile(lambda part: not glob.has_magic(part), parts))
        self._real(self.folder.joinpath(*fixed))
        if os.path.lexists(self.folder / entry):
            return [self.folder / entry]
        if fixed != parts and (
            found := sorted(self._glob(self.folder.joinpath(*fixed), parts[len(fixed) :]))
        ):
            return found
        parent = self.folder.joinpath(*parts[:-1])
        closest = near_miss(parts[-1], (path.name for path in parent.iterdir())) if parent.is_dir() else None
        advice = f"did you mean {quote(closest)}?" if closest else "paths start at the matrix file's folder"
        raise InputError(f"found no {quote(entry)} in {self.folder}; {advice}")

    @staticmethod
    def _glob(start: Path, pattern: tuple[str, ...]) -> Iterator[Path]:
        if any(part == ".." or ("**" in part and part != "**") for part in pattern):
            raise InputError("in a pattern, .. can only come first and ** stands alone, as in src/**/*.py")
        wants_hidden = any(part.startswith(".") for part in pattern)
        for path in start.glob("/".join(pattern)):
            steps = [step for step in (path, *path.parents) if start in step.parents]
            if not any(_is_left_out(step) or (step.name[0] == "." and not wants_hidden) for step in steps):
                yield path

    def _add_path(self, path: Path, ancestors: tuple[Path, ...]) -> None:
        self._visited += 1
        if self._visited > MAX_FILES:
            raise InputError(f"more than the limit of {MAX_FILES:,} files; fetch large trees in setup")
        real = self._real(path)
        if real.is_dir():
            if real not in ancestors:  # a link back up the tree adds nothing
                self._add_folder(path, (*ancestors, real))
            return
        name = self._name(path)
        if not real.is_file():
            raise InputError(f"{quote(name)} is a broken link, a socket or a device; leave it out")
        self._add_file(name, real)

    def _add_folder(self, path: Path, ancestors: tuple[Path, ...]) -> None:
        children = sorted(path.iterdir())
        if not children:
            self._add_file(self._name(path / _PLACEHOLDER_NAME), _PLACEHOLDER)
        for child in children:
            is_history = self._with_history and child.name == ".git"
            if self._skip and self._skip(child):
                continue
            if is_history or not (_is_left_out(child) or _holds_git_login(child)):
                self._add_path(child, ancestors)

    def _add_file(self, name: str, real: Path) -> None:
        if not name.isprintable() or "\\" in name:
            raise InputError(f"the name {quote(name)} holds a backslash or a control character; rename it")
        if self.files.setdefault(name, real) != real:
            raise InputError(f"{real} and {self.files[name]} would both be copied to {name}; rename one")

    def _real(self, path: Path) -> Path:
        real = Path(os.path.realpath(path))
        if not any(real.is_relative_to(root) for root in self._roots):
            shown = path.relative_to(self.folder) if path.is_relative_to(self.folder) else path
            where = "the matrix file's folder" + (" and --files-root" if len(self._roots) > 1 else "")
            raise InputError(
                f"{quote(str(shown))} leads outside {where}; copy it there, or allow a wider folder "
                "with --files-root"
            )
        return real

    def _name(self, path: Path) -> str:
        """The path from the matrix's folder, without the `..` that a file outside it starts with."""
        steps = Path(os.path.relpath(path, self.folder)).parts
        return "/".join(step for step in steps if step != "..")


def _is_left_out(path: Path) -> bool:
    """A virtual environment does not survive copying, and stored runs would change every new recipe."""
    if path.name in _LEFT_OUT or (path / "pyvenv.cfg").is_file() or _holds_run(path):
        return True
    if (path.name in _RUN_ENTRIES or is_run_matrix(path)) and _holds_run(path.parent):  # as after `--out .`
        return True
    return path.name == "results" and path.is_dir() and any(path.glob("*/*/results.json"))


def _holds_run(folder: Path) -> bool:
    return _starts_with(folder / "records.jsonl", _RUN_START)


def _starts_with(path: Path, start: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(start)) == start


def _holds_git_login(path: Path) -> bool:
    """A repository works without its config, and a token in it must not reach an image."""
    is_config = path.name == "config" and path.is_file() and path.with_name("HEAD").is_file()
    return is_config and bool(_GIT_LOGIN.search(path.read_bytes()))
