"""Reads from a Job and its pod whether it has ended, was evicted, or is pending and why."""

import contextlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from kubernetes.utils import parse_quantity

from runner.backends.kubernetes.api import Object
from runner.backends.kubernetes.manifests import CONTAINER
from runner.backends.kubernetes.nodes import could_hold, parse_selector, untolerated_taints
from runner.errors import Displaced, HostFault, NoHost, RepromatrixError, Unsupported

# How long a pod may stay pending for each kind of reason, in seconds.
AUTOSCALER_TIMEOUT = 60.0
RECOVERY_TIMEOUT = 120.0
NEW_NODE_TIMEOUT = 30 * 60.0
QUEUE_TIMEOUT = 4 * 3600.0

_SCALING_UP = ("TriggeredScaleUp", "Nominated")  # the cluster autoscaler's and Karpenter's events
_SETUP_FAILURES = ("FailedMount", "FailedCreatePodSandBox", "NetworkNotReady")
_NO_SUCH_IMAGE = re.compile(r"not found|manifest unknown|repository does not exist|no match for platform")
_QUOTA = re.compile(r"exceeded quota: .*requested: (\S+), used: \S+, limited: (\S+)")


@dataclass(frozen=True)
class Snapshot:
    job: Object
    pod: Object | None = None
    # These two are looked up only while the pod has not started.
    events: Sequence[Object] = ()
    nodes: Sequence[Object] | None = None

    @property
    def container(self) -> Object:
        """One of `waiting`, `running` and `terminated`, with its details; empty before a node has the pod."""
        statuses = self.pod["status"].get("containerStatuses", ()) if self.pod else ()
        return next((status["state"] for status in statuses if status["name"] == CONTAINER), {})

    @property
    def started(self) -> bool:
        return "running" in self.container or "terminated" in self.container


@dataclass(frozen=True)
class Termination:
    pod: str
    node: str | None
    exit_code: int
    out_of_memory: bool
    report: Object = field(default_factory=dict)  # the termination message of the pod's scripts


@dataclass(frozen=True)
class PendingReason:
    error: RepromatrixError  # raised once the timeout has passed
    timeout: float


def termination(snapshot: Snapshot) -> Termination | None:
    """How the container ended, once it has. Raises `Displaced` if the cluster ended it."""
    pod = snapshot.pod
    if pod is None:
        if any(_condition(snapshot.job, name) for name in ("FailureTarget", "Failed", "Complete")):
            raise Displaced("the pod was deleted")
        return None
    _check_not_displaced(pod)
    state = snapshot.container.get("terminated")
    if state is None:
        return None
    if state.get("reason") in ("StartError", "ContainerCannotRun"):
        raise HostFault(f"the container could not start: {state.get('message')}")
    report, out_of_memory = _report(state), state.get("reason") == "OOMKilled"
    if not report and not out_of_memory:
        raise Displaced(f"the container was stopped from outside (exit code {state['exitCode']})")
    return Termination(
        pod["metadata"]["name"], pod["spec"].get("nodeName"), state["exitCode"], out_of_memory, report
    )


def pending_reason(snapshot: Snapshot) -> PendingReason | None:
    """What keeps the pod from starting. None if it has, or if it only waits its turn."""
    if snapshot.started or snapshot.job["spec"].get("suspend"):  # a queue such as Kueue suspends Jobs
        return None
    if snapshot.pod is None:
        return _why_no_pod(snapshot)
    scheduled = _condition(snapshot.pod, "PodScheduled", "False")
    if scheduled and scheduled.get("reason") == "Unschedulable":
        return _why_unplaced(snapshot, snapshot.pod, scheduled.get("message", ""))
    return _why_not_set_up(snapshot)


def _check_not_displaced(pod: Object) -> None:
    status = pod["status"]
    if disruption := _condition(pod, "DisruptionTarget"):
        raise Displaced(f"the pod was taken away: {disruption.get('message') or disruption.get('reason')}")
    if "deletionTimestamp" in pod["metadata"]:
        raise Displaced("the pod was deleted")
    if status.get("phase") == "Failed" and status.get("reason"):
        raise Displaced(f"the node gave up the pod ({status['reason']}): {status.get('message', '')}")


def _why_no_pod(snapshot: Snapshot) -> PendingReason | None:
    rejection = _last_message(snapshot, "FailedCreate")
    if rejection is None:
        return PendingReason(HostFault("the cluster has made no pod for the Job"), NEW_NODE_TIMEOUT)
    if quota := _QUOTA.search(rejection):
        wanted, limits = map(parse_selector, quota.groups())
        if all(parse_quantity(wanted[name]) <= parse_quantity(limit) for name, limit in limits.items()):
            return None
    # A new namespace lacks its service account and its quota's status for a moment.
    lasting = "forbidden" in rejection and not re.search(r"service ?account|status unknown", rejection)
    if lasting:
        return PendingReason(
            NoHost(f"the cluster refuses the pod: {rejection.rpartition('is forbidden: ')[2]}"), 0
        )
    return PendingReason(HostFault(f"the cluster cannot make the pod: {rejection}"), RECOVERY_TIMEOUT)


def _why_unplaced(snapshot: Snapshot, pod: Object, message: str) -> PendingReason | None:
    reason = re.split(r" (?:no new claims|preemption:)", message)[0]
    error = NoHost(f"no node can take the pod: {reason}")
    if snapshot.nodes is None and "Insufficient" in reason:
        return PendingReason(error, QUEUE_TIMEOUT)  # busy and too small look the same from here
    fitting = [node for node in snapshot.nodes or () if could_hold(node, pod)]
    if any(not untolerated_taints(node, pod) for node in fitting):
        return None
    coming = fitting or _last_message(snapshot, *_SCALING_UP) is not None
    return PendingReason(error, NEW_NODE_TIMEOUT if coming else AUTOSCALER_TIMEOUT)


def _why_not_set_up(snapshot: Snapshot) -> PendingReason | None:
    waiting = snapshot.container.get("waiting", {})
    reason, message = waiting.get("reason", "ContainerCreating"), waiting.get("message", "")
    if reason == "InvalidImageName" or ("ImagePull" in reason and _NO_SUCH_IMAGE.search(message)):
        return PendingReason(Unsupported(message), 0)
    if reason not in ("ContainerCreating", "PodInitializing"):
        return PendingReason(HostFault(f"the pod cannot start ({reason}): {message}"), RECOVERY_TIMEOUT)
    failure = _last_message(snapshot, *_SETUP_FAILURES)
    if failure and _last_message(snapshot, "Pulling", "Pulled") is None:  # pulling comes after the set-up
        return PendingReason(HostFault(f"the pod cannot be set up: {failure}"), RECOVERY_TIMEOUT)
    return None


def _report(state: Object) -> Object:
    with contextlib.suppress(ValueError):
        if isinstance(report := json.loads(state.get("message", "")), dict):
            return report
    return {}


def _condition(subject: Object, name: str, status: str = "True") -> Object | None:
    conditions = subject.get("status", {}).get("conditions") or ()
    return next((each for each in conditions if (each["type"], each["status"]) == (name, status)), None)


def _last_message(snapshot: Snapshot, *reasons: str) -> str | None:
    events = [event for event in snapshot.events if event.get("reason") in reasons]
    latest = max(events, key=lambda event: event.get("lastTimestamp") or "", default=None)
    return None if latest is None else str(latest.get("message", ""))
