"""Where the product keeps its own files."""

import os
from pathlib import Path

import platformdirs

RETURNED = "returned"  # in a run's folder: the files that runs brought back, each named by its digest
STEPS = "steps"  # in the folder of a triage: the runs of its later steps
DIAGNOSIS = "diagnosis"  # in a run's folder: the logs and records of instrumented runs

_PACKAGE = Path(__file__).resolve().parent


def bundled(name: str) -> Path:
    """The `dockerfiles` or `matrices` folder: inside the wheel, or at the top of a checkout."""
    installed = _PACKAGE / "bundled" / name
    return installed if installed.is_dir() else _PACKAGE.parent / name


def cache_folder() -> Path:
    moved = os.environ.get("REPROMATRIX_CACHE")
    return (
        Path(moved).expanduser().resolve()
        if moved
        else platformdirs.user_cache_path("repromatrix", appauthor=False)
    )


def config_folder() -> Path:
    return platformdirs.user_config_path("repromatrix", appauthor=False)
