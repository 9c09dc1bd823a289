"""Turns a Slurm job's states into a completion or an error."""

import re
import time
from collections.abc import Callable, Mapping
from typing import Any

from runner.backends.native.base import from_agent
from runner.errors import Displaced, HostFault, NoHost
from runner.model import Completion

Status = Mapping[str, Any]  # from `SlurmAgent.statuses`

# A pending job's reason → the seconds until it is given up. For other reasons, its turn will come.
_PENDING_TIMEOUTS = (
    (
        re.compile(
            r"Partition(Config|TimeLimit|NodeLimit|Inactive)|BadConstraints|Invalid(Account|QOS)"
            r"|(Account|QOS)NotAllowed|NeverSatisfied|Per(Job|Node)|QOSMin"
        ),
        3.0,
    ),
    (re.compile(r"PartitionDown|JobHeld"), 3600.0),
)
# Slurm also gives these reasons where the nodes are merely in use, or reserved for another partition.
_NODES_UNAVAILABLE = re.compile(r"ReqNodeNotAvail|DOWN, DRAINED")
_NODES_DOWN_SECONDS = 3600.0
_DISPLACED = {
    "CANCELLED": "was cancelled from outside",
    "PREEMPTED": "was preempted",
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "got a node that did not boot",
}
_DISK_LAG_SECONDS = 60.0  # NFS shows another machine's writes that much later
_KILLED = 137


class JobTracker:
    """Follows one job from status to status."""

    def __init__(self, job_id: str, nodes_are_down: Callable[[], bool]) -> None:
        self._id, self._nodes_are_down = job_id, nodes_are_down
        self._first_seen: dict[str, float] = {}

    def completion(self, status: Status, collected: int) -> Completion | None:
        """How the job ended, or None until then. `collected` is how much output has been passed on."""
        state, result = status["state"], status["result"]
        if not status["over"]:
            self._check_waiting(status)
            return None
        if state in _DISPLACED:
            raise Displaced(f"Slurm job {self._id} {_DISPLACED[state]}")
        if result is not None and collected >= result["size"]:
            return _from_result(result, state)
        if (state == "COMPLETED" or result is not None) and self._seconds_in("over") < _DISK_LAG_SECONDS:
            return None
        if state == "OUT_OF_MEMORY":
            return Completion(_KILLED, out_of_memory=True)
        if state == "FORGOTTEN":
            raise Displaced(f"Slurm job {self._id} left the queue without a result")
        cause = status["log"] or "check that the nodes share `workdir` and `python` with the login node"
        raise HostFault(f"Slurm job {self._id} ended as {state} without a result: {cause}")

    def _check_waiting(self, status: Status) -> None:
        reason = status["reason"] if status["state"] == "PENDING" else ""
        seconds = self._seconds_in(reason)
        if status["state"] in ("SUSPENDED", "STOPPED"):
            # Its clock would run on, and the pause would look like a hang.
            raise Displaced(f"Slurm job {self._id} was suspended")
        for pattern, timeout in _PENDING_TIMEOUTS:
            if pattern.search(reason) and seconds >= timeout:
                raise NoHost(f"Slurm cannot place the job: {reason}")
        if _NODES_UNAVAILABLE.search(reason) and seconds >= _NODES_DOWN_SECONDS:
            if self._nodes_are_down():
                raise NoHost(f"every node that fits the job is down or drained: {reason}")
            self._first_seen.clear()

    def _seconds_in(self, situation: str) -> float:
        self._first_seen = {situation: self._first_seen.get(situation, time.monotonic())}
        return time.monotonic() - self._first_seen[situation]


def _from_result(result: Mapping[str, Any], state: str) -> Completion:
    if "error" in result:
        raise from_agent(result["error"], result["arguments"])
    completion = dict(result["completion"])
    completion["out_of_memory"] |= state == "OUT_OF_MEMORY" and completion["exit_code"] != 0
    return Completion(**completion, node=result["node"])
