"""The agent on a Slurm login node. Each job has a folder, on a disk that the nodes share."""

from __future__ import annotations

import base64
import json
import os
import re
import shlex
import sys
import time
from pathlib import Path
from threading import Event
from typing import Any

from . import apptainer, probe
from .batch import SECRETS_VARIABLE
from .environments import Built
from .errors import AgentError, NoHost
from .files import children, read_json, remove, write_json
from .host import ARCHIVE, HostAgent
from .processes import Write, ask

_PIECE = 1 << 20
_ENDING_SECONDS = 15
_FINAL = (
    "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY",
    "NODE_FAIL", "BOOT_FAIL", "DEADLINE", "PREEMPTED",
)  # fmt: skip
# The controller could not be asked. Any other failure of sbatch is its answer.
_UNREACHABLE = r"timed out|unable to contact|connection refused|zero bytes|temporarily|gave no answer"
_NOT_PASSED_ON = r"SQUEUE_|SCANCEL_|SLURM_MEM_|SLURM_CPU_BIND|SBATCH_WAIT|SBATCH_ARRAY|CUDA_VISIBLE"


class SlurmAgent(HostAgent):
    def container_runtime(self) -> str | None:
        return apptainer.find_program()

    def find_image(self, key: str) -> dict[str, Any] | None:
        built = self._environments.find(key)
        return vars(built) if built else None

    def add_image(
        self, key: str, source: str, facts: dict[str, Any], rebuild: bool, write: Write, cancel: Event
    ) -> dict[str, Any]:
        program = apptainer.find_program()
        assert program is not None

        def make(folder: Path) -> Built:
            with self._session.scratch() as scratch:
                return Built(
                    str(folder),
                    facts,
                    container=apptainer.convert(program, source, folder, scratch, write, cancel),
                )

        try:
            return vars(self._environments.obtain(key, make, rebuild, cancel))
        finally:
            if source.startswith("docker-archive:"):
                remove(Path(source.partition(":")[2]))

    def submit(self, name: str, order: dict[str, Any], secrets: dict[str, str], options: list[str]) -> str:
        """Return the job's id. A job that an earlier invocation submitted for the same order is kept."""
        built = self._environments.open(order["folder"])
        folder = self._job(name)
        request = {
            "root": str(self._root),
            "order": order,
            "os": None if built.container else probe.operating_system(),
        }
        if read_json(folder / "order.json") == request and read_json(folder / "id.json"):
            return str(read_json(folder / "id.json"))
        self.withdraw([name])
        folder.mkdir(mode=0o700, parents=True)
        write_json(folder / "order.json", request)
        script = "#!/bin/sh\nexec " + " ".join(
            map(shlex.quote, [sys.executable, "-I", ARCHIVE, "batch", str(folder)])
        )
        own = [
            f"--job-name={name}",
            f"--chdir={folder}",
            "--output=slurm.log",
            "--error=slurm.log",
            "--export=ALL",
            "--no-requeue",
        ]
        given = {**_slurm_variables(), SECRETS_VARIABLE: json.dumps(secrets)}
        code, output, errors = ask(
            ["sbatch", *options, *own, "--parsable"], given, script + "\n", seconds=120
        )
        job_id = output.strip().rpartition("\n")[2].partition(";")[0]
        if code or not job_id.isdigit():
            remove(folder)  # should Slurm have taken the job after all, it finds nothing to run
            message = " ".join((errors or output).replace("sbatch: error:", "").split())
            transient = code == 127 or re.search(_UNREACHABLE, message.lower())
            raise (AgentError if transient else NoHost)(f"Slurm refused the job: {message}")
        write_json(folder / "id.json", job_id)
        return job_id

    def statuses(self, ids: dict[str, str]) -> dict[str, dict[str, Any]]:
        """All jobs' states from one squeue call, and from their folders, which outlast Slurm's memory."""
        queue = _queue()
        return {name: self._status(name, queue.get(job_id)) for name, job_id in ids.items()}

    def _status(self, name: str, row: tuple[str, str] | None) -> dict[str, Any]:
        state, reason = row or ("FORGOTTEN", "")
        over = row is None or state in _FINAL
        folder = self._job(name)
        present = {path.name for path in children(folder)}  # listing also refreshes a network disk's cache
        log = (folder / "slurm.log").read_text(errors="replace") if over and "slurm.log" in present else ""
        return {
            "state": state,
            "reason": reason,
            "over": over,
            "size": (folder / "output").stat().st_size if "output" in present else 0,
            "result": read_json(folder / "result.json") if over else None,
            "log": log.strip().rpartition("\n")[2],
        }

    def read_output(self, name: str, offset: int) -> str:
        with (self._job(name) / "output").open("rb") as file:
            file.seek(offset)
            return base64.b64encode(file.read(_PIECE)).decode()

    def forget(self, name: str) -> None:
        remove(self._job(name))

    def withdraw(self, names: list[str]) -> None:
        """Cancel the jobs and remove their folders."""
        folders = [self._job(name) for name in names if self._job(name).exists()]
        for folder in folders:
            # By name, since an id may be missing, or have gone to another job since.
            code, _, errors = ask(
                ["scancel", f"--user={os.getuid()}", f"--name={folder.name}"], _slurm_variables()
            )
            if code:
                raise AgentError(f"scancel failed: {errors.strip()}")
        deadline = time.monotonic() + _ENDING_SECONDS
        for folder in folders:
            while (
                (folder / "started").exists()
                and not (folder / "ended").exists()
                and time.monotonic() < deadline
            ):
                time.sleep(0.1)
            remove(folder)

    def jobs_of(self, run_id: str) -> list[str]:
        requests = {folder.name: read_json(folder / "order.json") for folder in children(self._root / "jobs")}
        return [
            name for name, request in requests.items() if request and request["order"]["run_id"] == run_id
        ]

    def _job(self, name: str) -> Path:
        return self._root / "jobs" / name

    def _removable(self) -> list[tuple[str, Path]]:
        jobs = children(self._root / "jobs")
        queue = _queue() if jobs else {}
        active = {job_id for job_id, (state, _) in queue.items() if state not in _FINAL}
        # A job that outlives its invocation still needs its environment.
        if any(read_json(folder / "id.json") in active for folder in jobs):
            return []
        collected = [] if self._session.in_use() else [("uncollected job", folder) for folder in jobs]
        return super()._removable() + collected


def _queue() -> dict[str, tuple[str, str]]:
    argv = ["squeue", "--noheader", "--all", f"--user={os.getuid()}", "--states=all", "--format=%A|%T|%r"]
    code, output, errors = ask(argv, _slurm_variables())
    if code:
        raise AgentError(f"squeue failed: {errors.strip()}")
    rows = (line.strip().split("|", 2) for line in output.splitlines())
    return {row[0]: (row[1], row[2]) for row in rows if len(row) == 3}


def _slurm_variables() -> dict[str, str]:
    """Our variables, less the user's display filters and those of a job that we may be running in."""
    return {name: value for name, value in os.environ.items() if not re.match(_NOT_PASSED_ON, name)}
