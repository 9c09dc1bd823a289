"""Opening stored runs: a run's folder, or the `results.json` that somebody sent."""

from __future__ import annotations

import codecs
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.errors import InputError
from runner.model import Evidence
from runner.store.document import from_document
from runner.store.records import RECORDS, latest_run, read_run


def is_stored_run(path: Path) -> bool:
    if path.is_dir() or path.name == RECORDS:
        return True
    try:
        return path.suffix.lower() == ".json" and _is_document(_read_json(path))
    except InputError:
        return False  # the reader of hand-made rows will say what is wrong with it


def open_run(path: Path) -> Evidence:
    if path.name == RECORDS or (path.name == "report.md" and path.is_file()):
        path = path.parent
    if path.is_dir():
        path = _run_inside(path)
    evidence = read_run(path).evidence() if path.is_dir() else _open_document(path)
    observations = tuple(
        each if each.source else replace(each, source=str(path)) for each in evidence.observations
    )
    return replace(evidence, observations=observations, folder=str(path) if path.is_dir() else None)


def _run_inside(folder: Path) -> Path:
    """The folder's own run, or the latest below it, as in `results/NAME`."""
    if (folder / RECORDS).is_file():
        return folder
    if (folder / "results.json").is_file():
        return folder / "results.json"
    latest = latest_run(folder)
    if latest is None:
        raise InputError(
            "there is no run here; a run's folder is results/NAME/TIME, or what --out named", folder
        )
    return latest


def _open_document(path: Path) -> Evidence:
    document = _read_json(path)
    if not _is_document(document):
        raise InputError(
            "this is no results.json; for rows gathered by hand, use `repromatrix explain`", path
        )
    try:
        return from_document(document)
    except InputError as error:
        raise InputError(str(error), path) from error


def _is_document(content: object) -> bool:
    return isinstance(content, dict) and {"format", "cells"} <= content.keys()


def _read_json(path: Path) -> Any:
    try:
        # Given bytes, json detects the UTF-16 that PowerShell's `>` writes.
        return json.loads(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except OSError as error:
        raise InputError(f"{error.strerror}; name a run's folder or its results.json", path) from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            "this is not whole JSON; name a run's folder or its results.json, "
            "or use `repromatrix explain` for rows gathered by hand",
            path,
            getattr(error, "lineno", None),
        ) from error
