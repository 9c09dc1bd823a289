"""A Slurm job, on its node. It talks to the login node through files in its folder.

order.json      what to run
started, ended  empty marks
output          what the script prints
result.json     how the script ended; absent when Slurm ended the job
"""

from __future__ import annotations

import json
import os
import signal
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Any

from . import nvidia, probe
from .errors import AgentError, Cancelled
from .files import read_json, write_json
from .host import HostAgent

SECRETS_VARIABLE = "REPROMATRIX_SECRETS"  # Slurm carries it, so that no file on a shared disk holds them

_SIGNALLED = (128 + signal.SIGTERM, 137)


def as_scheduled(order: dict[str, Any]) -> dict[str, Any]:
    """The order with the GPUs that Slurm handed out, and the secrets that it carried."""
    count = len(order["gpus"])
    given = nvidia.visible_here()
    gpus = list(map(str, range(count))) if given is None else given.split(",")
    secrets = json.loads(os.environ.get(SECRETS_VARIABLE, "{}"))
    numbering = nvidia.numbering_here() if count else {}
    return {
        **order,
        "gpus": gpus if count else [],
        "variables": {**numbering, **order["variables"], **secrets},
    }


def run_batch(folder: Path) -> int:
    cancel = Event()
    signal.signal(signal.SIGTERM, lambda *_: cancel.set())
    try:
        (folder / "started").touch(exist_ok=False)
    except FileExistsError:
        return 1  # a requeue, or a submission that was repeated after a time-out
    try:
        result = _run(folder, cancel)
        # Slurm signals all of a job's processes, and the script may have died of it first.
        if cancel.wait(2 if result.get("completion", {}).get("exit_code") in _SIGNALLED else 0):
            return 1
        size = (folder / "output").stat().st_size
        write_json(
            folder / "result.json", {**result, "size": size, "node": os.environ.get("SLURMD_NODENAME")}
        )
    except Cancelled:
        return 1
    finally:
        with suppress(OSError):
            (folder / "ended").touch()
    return 0


def _run(folder: Path, cancel: Event) -> dict[str, Any]:
    request = read_json(folder / "order.json")
    agent = HostAgent(request["root"], sessions=str(folder / "runs"))
    with (folder / "output").open("wb") as output:

        def write(chunk: bytes) -> None:
            output.write(chunk)
            output.flush()

        try:
            if request["os"] not in (None, probe.operating_system()):
                raise AgentError(
                    f"the node runs {probe.operating_system()}, and the login node {request['os']}"
                )
            return {"completion": agent.call("run", {"order": as_scheduled(request["order"])}, write, cancel)}
        except Cancelled:
            raise
        except AgentError as error:
            return {"error": type(error).__name__, "arguments": error.args}
        finally:
            agent.close()
