"""Timing a command, and a run of repromatrix, in a folder of their own."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import yaml

BIN = Path(sys.executable).parent


def seconds(command: str, folder: Path, statuses: tuple[int, ...] = (0,)) -> float:
    variables = {
        **os.environ,
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "REPROMATRIX_CACHE": str(folder / "cache"),
        "REPROMATRIX_HOSTS": str(folder / "hosts.yaml"),
    }
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    variables.pop("UV_CACHE_DIR", None)
    started = time.perf_counter()
    done = subprocess.run(["bash", "-c", command], cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode not in statuses:
        raise RuntimeError(f"{command} exited {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return time.perf_counter() - started


def write_matrix(
    folder: Path, run: str, axes: dict[str, list[str]], hosts: dict | None = None, **keys: str
) -> None:
    (folder / "bug.yaml").write_text(yaml.safe_dump({"run": run, "axes": axes, **keys}))
    (folder / "hosts.yaml").write_text(yaml.safe_dump(hosts or {"hosts": {"here": {"native": "local"}}}))


def our_run(folder: Path, passes: int) -> float:
    """Each cell runs once, as it does for the peers."""
    taken = seconds("repromatrix run bug.yaml --no-confirm --jobs 2 --out out > report.md", folder)
    cells = json.loads((folder / "out" / "results.json").read_text())["cells"]
    if (passed := sum(cell["outcome"] == "pass" for cell in cells)) != passes:
        raise RuntimeError(f"{passed} cells passed, not {passes}, so the time means nothing")
    shutil.rmtree(folder / "out")
    return taken
