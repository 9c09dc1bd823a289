"""The functions that `runner` offers, and that the commands share."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from runner.errors import InputError
from runner.model import Evidence, Matrix, Report

PathLike = str | os.PathLike[str]


def load(
    matrix: PathLike,
    *words: str,
    only: Sequence[str] = (),
    set: Sequence[str] = (),
    repeat: int | None = None,
    files_root: PathLike | None = None,
) -> Matrix:
    """Read a matrix or a reproducer, with the words that may follow it. `only` and `set` are as the flags."""
    from runner.spec.matrix import find_matrix, load_matrix

    argument = os.fspath(matrix)
    loaded = load_matrix(
        find_matrix(argument),
        only=_listed(only),
        overrides=_listed(set),
        words=words,
        repeat=repeat,
        files_root=_path(files_root),
    )
    flags = ("--files-root", os.fspath(files_root)) if files_root else ()
    return replace(loaded, argument=argument, flags=(*loaded.flags, *flags))


def run(
    matrix: Matrix | PathLike,
    *,
    hosts: PathLike | None = None,
    backend: str | None = None,
    jobs: int | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    rebuild: bool = False,
    env: Sequence[str] = (),
    share_gpu: int | None = None,
    steady: bool = False,
    confirm: bool = True,
) -> Report:
    """Run every cell, as `repromatrix run` does. Ctrl-C stores the partial report, then propagates."""
    from runner.app.context import Options, RunContext
    from runner.app.run import run_grid

    if backend not in (None, "docker", "native"):
        raise InputError(f"backend is {backend!r}; it can be 'docker', 'native' or None")
    for name, count in (("jobs", jobs), ("share_gpu", share_gpu)):
        if count is not None and count < 1:
            raise InputError(f"{name} is {count}; it must be at least 1")
    options = Options(_path(hosts), backend, jobs, _path(out), resume, rebuild, _listed(env), share_gpu)
    report = run_grid(
        RunContext.of(matrix if isinstance(matrix, Matrix) else load(matrix), options.hosts),
        options,
        steady=steady,
        confirm=confirm,
    )
    if report.evidence.interrupted:
        raise KeyboardInterrupt
    return report


def explain(
    paths: PathLike | Sequence[PathLike], *, ignore: Sequence[str] = (), expect: str | None = None
) -> Report:
    """Analyse rows gathered by hand, stored runs, or both together."""
    from runner.axes.values import parse_pattern
    from runner.spec.observations.reader import load_observations
    from runner.store.open import is_stored_run, open_run

    expect = None if expect is None else parse_pattern(expect)
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    stored = [path for path in given if is_stored_run(path)]
    rows = [path for path in given if path not in stored]
    gathered = [load_observations(rows, _listed(ignore), expect)] if rows else []
    return _merge_and_analyse([*map(open_run, stored), *gathered])


def open_runs(paths: Sequence[PathLike], *, min: float | None = None, max: float | None = None) -> Report:
    """Analyse stored runs, merged into one report. `min` and `max` replace the bounds of their metric."""
    from runner.judge.bounds import with_bounds
    from runner.store.open import open_run

    runs = [open_run(Path(path)) for path in paths]
    return _merge_and_analyse(
        runs if (min, max) == (None, None) else [with_bounds(run, min, max) for run in runs]
    )


def render(report: Report, format: str = "md") -> str:
    """The report as `md`, `json`, `html`, `junit` or `csv`."""
    from runner.report import formats

    return formats.render(report, format)


def _merge_and_analyse(parts: Sequence[Evidence]) -> Report:
    from runner.analysis.analyse import analyse
    from runner.analysis.merge import boundary_note, merge

    if not parts:
        raise InputError("there is nothing to read; name at least one file or stored run")
    merged = merge(parts)
    notes = (
        boundary_note(part.observations[0].source or part.name, part.boundary)
        for part in parts
        if part.boundary and part.observations and not merged.boundary
    )
    return analyse(replace(merged, notes=(*merged.notes, *notes)))


def _listed(texts: Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)
