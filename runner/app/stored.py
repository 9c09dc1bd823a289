"""The matrix in a run's folder: writing it, and starting from it again."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from runner.app.context import RunContext
from runner.axes.space import Space
from runner.errors import InputError
from runner.files import read_text
from runner.model import Evidence, Matrix
from runner.redact import Secrets, scrub
from runner.spec.matrix import find_matrix, load_matrix
from runner.spec.repo import permit, with_place
from runner.spec.writing import matrix_text
from runner.store.folder import Store
from runner.store.open import open_run
from runner.store.resume import reproducer_digest

_MOST_SHOWN_FILES = 6
_LARGEST_SHOWN = 16_000  # bytes
_SOURCE_SUFFIXES = (".py", ".sh", ".ps1", ".c", ".cc", ".cpp", ".h", ".cu", ".cuh", ".pyx")


def with_reproducer(evidence: Evidence, matrix: Matrix, secrets: Iterable[str]) -> Evidence:
    """The evidence with the text of the matrix and of its small files, for reports to show."""
    known = Secrets(secrets)
    texts = {name: text for name in _worth_showing(matrix) if (text := _text(matrix.files[name])) is not None}
    return replace(
        evidence,
        matrix_text=scrub(
            known.mask(matrix_text(with_place(matrix, matrix.repo.name) if matrix.repo else matrix))
        ),
        files={name: scrub(known.mask(text)) for name, text in texts.items()},
        files_not_shown=len(matrix.files) - len(texts),
    )


def keep_matrix(store: Store, matrix: Matrix, originals: Mapping[str, Path]) -> None:
    """Writes the matrix that repeats the run, with the files as they were taken from `originals`."""
    placed = with_place(matrix, str(matrix.repo.path)) if matrix.repo else matrix
    store.keep_matrix(matrix_text(placed, store.run.start.evidence.axes), matrix.files, originals)
    if matrix.repo and (kept := Store.matrix_in(store.folder)):
        permit(kept, matrix.repo)


def context_of_run(run: Path, hosts: Path | None = None) -> tuple[RunContext, Evidence]:
    """What runs a stored run's cells again, and its evidence, whose `folder` takes further results.

    The matrix has the run's own reproducer, and every value that the run tried.
    """
    evidence = open_run(run)
    if evidence.folder is None:
        raise InputError("only results are here, without the reproducer; name the run's own folder", run)
    stored = Store.matrix_in(Path(evidence.folder))
    matrix = load_matrix(stored) if stored else _original(evidence)
    context = RunContext.of(replace(matrix, argument=evidence.matrix, flags=_matrix_flags(evidence)), hosts)
    listed = Space(context.matrix).axes
    # A bisection tries values between those that its matrix lists.
    axes = {
        axis: tried if set(tried := evidence.axes.get(axis, ())) - set(listed[axis]) else values
        for axis, values in context.matrix.axes.items()
    }
    if reproducer_digest(context.matrix) != evidence.reproducer:
        raise InputError(
            f"{matrix.path} or one of its files has changed since this run; undo that, or make a new run", run
        )
    return replace(context, matrix=replace(context.matrix, axes=axes)), evidence


def _original(evidence: Evidence) -> Matrix:
    """For a run from before matrices were stored."""
    flags = _pairs(evidence)
    root = dict(flags).get("--files-root")
    try:
        return load_matrix(
            find_matrix(evidence.matrix or evidence.name),
            overrides=[value for flag, value in flags if flag == "--set"],
            files_root=Path(root) if root else None,
        )
    except InputError as error:
        raise InputError(
            f"this run has no matrix.yaml, and its original does not load here ({error}); "
            "go to the folder where it was started, or make a new run",
            evidence.folder,
        ) from None


def _pairs(evidence: Evidence) -> list[tuple[str, str]]:
    return list(zip(evidence.flags[::2], evidence.flags[1::2], strict=False))


def _matrix_flags(evidence: Evidence) -> tuple[str, ...]:
    """The run's flags less those for hosts, which the next command has its own of."""
    return tuple(word for pair in _pairs(evidence) if pair[0] in ("--set", "--files-root") for word in pair)


def _worth_showing(matrix: Matrix) -> list[str]:
    """The files that the matrix names, and among few files the sources. Data may be private."""
    named = {key: value for key, value in matrix.document.items() if key not in ("files", "axes", "env")}
    words = set(re.findall(r"[\w.+-]+", matrix_text(replace(matrix, document=named))))
    is_few = len(matrix.files) <= _MOST_SHOWN_FILES
    scripts = " ".join(filter(None, (matrix.run.linux, matrix.run.windows)))
    paths = [
        path
        for path in map(PurePosixPath, matrix.files)
        if (path.suffix in _SOURCE_SUFFIXES and (is_few or str(path) in scripts))
        or (str(path) in words and path.suffix in (*_SOURCE_SUFFIXES, ".txt", ".yml", ".yaml", ".in"))
    ]
    return sorted(map(str, paths), key=lambda name: name not in scripts)[:_MOST_SHOWN_FILES]


def _text(path: Path) -> str | None:
    try:
        return read_text(path) if path.stat().st_size <= _LARGEST_SHOWN else None
    except InputError:
        return None
