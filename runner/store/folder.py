"""Writes a run's folder. Each result is on disk as soon as it is known."""

import contextlib
import json
import os
import re
import secrets
import shutil
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from runner.errors import InputError, RepromatrixError
from runner.files import file_digest
from runner.judge.revision import revision
from runner.model import Axes, Cell, Environment, Evidence, Neighbours
from runner.model.diagnosis import Diagnosis
from runner.paths import DIAGNOSIS, RETURNED, STEPS
from runner.spec.files import RUN_CULPRITS, RUN_FILES, RUN_MATRICES, RUN_MATRIX_START, is_run_matrix
from runner.store.format import FORMAT, to_plain
from runner.store.open import RECORDS, latest_run, read_run
from runner.store.records import Attempt, End, Start, StoredRun

_RUN_FILES = (RECORDS, "report.md", "results.json")
_LARGEST_COPIED = 16 * 2**20


class StoreError(RepromatrixError):
    """The run's folder cannot be written. Carrying on would spend GPU time and keep nothing."""

    exit_code = 3


def new_folder(name: str) -> Path:
    stem = _results_folder(name) / datetime.now().strftime("%Y%m%d-%H%M%S")
    with _writing(stem):
        stem.parent.mkdir(parents=True, exist_ok=True)
        return _make_unique_folder(stem)


def latest_folder(name: str) -> Path | None:
    return latest_run(_results_folder(name))


class Store:
    """Locks a run's folder and appends records to it. Safe to use from several threads."""

    def __init__(self, folder: Path, *, resume: bool) -> None:
        self.folder = folder
        self._mutex = threading.RLock()
        self._environments: dict[tuple[str, str], str] = {}
        self._numbers: defaultdict[Cell, set[int]] = defaultdict(set)
        if folder.exists() and not folder.is_dir():
            raise InputError(f"--out {folder} is a file; name a folder")
        with _writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = _lock(folder)
            self.earlier = self._reopen() if resume else None
            if self.earlier is None:
                self._move_earlier_run()
            (folder / "logs").mkdir(exist_ok=True)
            self._file = (folder / RECORDS).open("ab", buffering=0)
        self.run_id = self.earlier.start.run_id if self.earlier else secrets.token_hex(4)

    def start(self, evidence: Evidence, reproducer: str, extras: Mapping[str, str] | None = None) -> None:
        """Begins an invocation. `reproducer` and `extras` are the digests that `resume` compares."""
        # A label that is left out this time keeps its results, and may come back.
        extras = {**(self.earlier.start.extras if self.earlier else {}), **(extras or {})}
        if self.earlier:
            before, axes = self.earlier.start.evidence, _with_earlier_values(evidence.axes, self.earlier)
            whole = [axis for axis in before.gapless if axes.get(axis) == before.axes[axis]]
            evidence = replace(evidence, axes=axes, gapless=tuple(dict.fromkeys([*evidence.gapless, *whole])))
        start = Start(FORMAT, self.run_id, reproducer, evidence, extras, revision())
        self.run = self.earlier.continued(start) if self.earlier else StoredRun(start)
        for attempt in self.run.attempts:
            if attempt.number is not None:
                self._numbers[attempt.observation.cell].add(attempt.number)
        self._append("start", to_plain(start))

    def keep_matrix(self, text: str, files: Mapping[str, Path], originals: Mapping[str, Path]) -> None:
        """Stores the matrix and its files. A large one is a hard link to its original, to save room."""
        for name, taken in files.items():
            if (path := self.folder / RUN_FILES / name).exists() and file_digest(path) == file_digest(taken):
                continue
            with _writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)
                if taken.stat().st_size > _LARGEST_COPIED:
                    with contextlib.suppress(OSError):
                        os.link(originals[name], path)
                if not path.exists():
                    shutil.copy(taken, path)
        paths = (self.folder / name for name in RUN_MATRICES)
        if free := next((path for path in paths if is_run_matrix(path) or not path.exists()), None):
            self.replace(free.name, RUN_MATRIX_START + text + f"folder: {RUN_FILES}\n" * bool(files))

    @staticmethod
    def matrix_in(folder: Path) -> Path | None:
        return next(filter(is_run_matrix, (folder / name for name in RUN_MATRICES)), None)

    def next_number(self, cell: Cell) -> int:
        """The cell's lowest free job number, so that an unfinished job keeps its name after --resume."""
        with self._mutex:
            taken = self._numbers[cell]
            number = len(taken) + 1 if max(taken, default=0) == len(taken) else _lowest_missing(taken)
            taken.add(number)
            return number

    def record(self, attempt: Attempt) -> None:
        seen, host = attempt.observation, attempt.observation.host or ""
        with self._mutex:
            self.run.attempts.append(attempt)
            identity = self._environment_id(seen.environment, host) if seen.environment else None
            stored = replace(attempt, observation=replace(seen, environment=None), environment=identity)
            self._append("attempt", to_plain(stored))

    def record_neighbours(self, neighbours: Neighbours) -> None:
        self.run.neighbours.append(neighbours)
        self._append("neighbours", to_plain(neighbours))

    def record_diagnosis(self, diagnosis: Diagnosis) -> None:
        """Adds to the earlier run, without an invocation of its own."""
        assert self.earlier is not None
        self.earlier.diagnosis = diagnosis
        self._append("diagnosis", to_plain(diagnosis))

    def drop_records(self) -> None:
        """For runs that are no evidence: without records, no command takes the folder for a run."""
        self._file.close()
        (self.folder / RECORDS).unlink(missing_ok=True)

    def end(self, end: End) -> None:
        self.run.end = end
        self._append("end", to_plain(end))
        with _writing(self.folder):
            os.fsync(self._file.fileno())

    def write(self, name: str, content: bytes) -> str:
        path = self.folder / name
        with _writing(path):
            if not name.startswith("logs/"):
                path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return name

    def write_once(self, name: str, content: bytes) -> Path:
        """For a file that is named after its content, and that other threads may be reading."""
        with self._mutex:
            if not (self.folder / name).exists():
                self.replace(name, content)
        return self.folder / name

    def replace(self, name: str, content: str | bytes) -> None:
        """Writes a file atomically."""
        self.write(f"{name}.new", content.encode(errors="replace") if isinstance(content, str) else content)
        with _writing(self.folder / name):
            (self.folder / f"{name}.new").replace(self.folder / name)

    def close(self) -> None:
        self._file.close()
        self._lock.release()

    def _environment_id(self, environment: Environment, host: str) -> str:
        if (key := (host, environment.key)) not in self._environments:
            identity = secrets.token_hex(6)
            self._append("environment", {"id": identity, **to_plain(environment)})
            self._environments[key] = identity
        return self._environments[key]

    def _append(self, kind: str, record: dict[str, Any]) -> None:
        line = (json.dumps({"kind": kind, **record}) + "\n").encode()
        with self._mutex, _writing(self.folder / RECORDS):
            size = self._file.tell()
            try:
                written = 0
                while written < len(line):
                    written += self._file.write(line[written:])
            except OSError:
                self._file.truncate(size)
                self._file.seek(size)
                raise

    def _reopen(self) -> StoredRun | None:
        path = self.folder / RECORDS
        content = path.read_bytes() if path.exists() else b""
        if whole := content.rfind(b"\n") + 1:
            os.truncate(path, whole)  # drops a torn last record
            return read_run(self.folder)
        path.unlink(missing_ok=True)
        return None

    def _move_earlier_run(self) -> None:
        """Moves what the folder holds to earlier/, since a new run neither reuses nor destroys results."""
        names = [name for name in _RUN_FILES if (self.folder / name).exists()]
        if RECORDS in names:
            folders = ("logs", "dockerfiles", "locks", DIAGNOSIS, RETURNED, STEPS, RUN_FILES, RUN_CULPRITS)
            names += [name for name in folders if (self.folder / name).exists()]
            names += [name for name in RUN_MATRICES if is_run_matrix(self.folder / name)]
        if names:
            (self.folder / "earlier").mkdir(exist_ok=True)
            kept = _make_unique_folder(self.folder / "earlier" / "run")
            for name in names:
                (self.folder / name).rename(kept / name)


def _with_earlier_values(axes: Axes, earlier: StoredRun) -> Axes:
    """Values that have results keep their places, though --only may leave them out this time."""
    tried = {pair for attempt in earlier.attempts for pair in attempt.observation.cell.items()}
    merged = {}
    for axis, values in axes.items():
        kept = [value for value in earlier.start.evidence.axes.get(axis, ()) if (axis, value) in tried]
        merged[axis] = values if set(kept) <= set(values) else tuple(dict.fromkeys([*kept, *values]))
    return merged


def _results_folder(name: str) -> Path:
    return Path("results", re.sub(r"[^\w.-]+", "-", name).strip(".-") or "matrix")


def _make_unique_folder(stem: Path) -> Path:
    """Makes a folder that nobody else has, even if two invocations start in the same second."""
    candidates = (stem if number == 1 else stem.with_name(f"{stem.name}-{number}") for number in count(1))
    while True:
        with contextlib.suppress(FileExistsError):
            (folder := next(candidates)).mkdir()
            return folder


def _lowest_missing(numbers: set[int]) -> int:
    return next(number for number in count(1) if number not in numbers)


def _lock(folder: Path) -> FileLock:
    lock = FileLock(folder / ".lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another repromatrix is writing to {folder}; wait, or name another --out") from None
    return lock


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"cannot write {path}: {error.strerror}. What finished is kept: fix that, then use --resume"
        ) from error


def write_culprits(folder: Path, text: str, *, has_files: bool) -> None:
    """Stores a second matrix in a finished run's folder, which uses that run's files."""
    with _writing(path := folder / RUN_CULPRITS):
        path.write_text(text + f"folder: {RUN_FILES}\n" * has_files, encoding="utf-8")
