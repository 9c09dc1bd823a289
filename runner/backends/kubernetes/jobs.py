"""A Job from submission to deletion."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from threading import Event

from runner.backends.cluster import Poller
from runner.backends.kubernetes import manifests, status
from runner.backends.kubernetes.api import Api, Object
from runner.backends.kubernetes.manifests import CONTAINER, MANAGED_LABEL, MANAGER, Workload
from runner.backends.kubernetes.status import Snapshot, Termination
from runner.errors import Cancelled, Displaced, HostFault, Unsupported

_OURS = f"{MANAGED_LABEL}={MANAGER}"
_REFRESH_SECONDS = 5.0
_REPLACE_TRIES = 60
_UPLOAD_TRIES = 3


class Jobs:
    def __init__(self, api: Api, owner: str) -> None:
        self._api, self._owner = api, owner
        self._poller = Poller(self._query)
        self._refresh_due = 0.0
        self._events: defaultdict[str, list[Object]] = defaultdict(list)
        self._nodes: list[Object] | None = None

    def complete(self, workload: Workload, cancel: Event) -> tuple[Termination, bytes]:
        """Run the workload, or adopt the Job that already does, and return how it ended and its log."""
        with self.submitted(workload, cancel) as snapshots:
            termination = next(filter(None, map(status.termination, snapshots)))
            try:
                return termination, self._api.log(termination.pod, CONTAINER)
            except HostFault as fault:
                # Without its output, a run cannot be judged.
                raise Displaced(f"the pod's log is gone: {fault}") from fault

    @contextlib.contextmanager
    def submitted(self, workload: Workload, cancel: Event) -> Iterator[Iterator[Snapshot]]:
        """Gives the Job's states from when its container has started, and deletes the Job afterwards."""
        job = self._submit(workload, cancel)
        try:
            self._api.ensure_secret(manifests.secret_manifest(workload, job))
            with contextlib.closing(self._poller.watch(job["metadata"]["uid"], cancel)) as states:
                snapshots = map(_require_job, states)
                self._await_start(workload, snapshots, cancel)
                yield snapshots
        finally:
            # A result must not be lost to a failed deletion; the Job expires, and `clean` finds it.
            with contextlib.suppress(HostFault):
                self._api.delete_job(workload.job.name)

    def _submit(self, workload: Workload, cancel: Event) -> Object:
        name = workload.job.name
        for _ in range(_REPLACE_TRIES):
            if cancel.is_set():
                raise Cancelled
            job = self._api.ensure_job(manifests.job_manifest(workload, self._owner))
            if job and not manifests.is_ours(job):
                raise HostFault(f"somebody else's Job is named {name}")
            if job and manifests.is_equivalent(job, workload):
                return job
            self._api.delete_job(name)
            cancel.wait(0.5)
        raise HostFault(f"an older Job named {name} does not go away")

    def _await_start(self, workload: Workload, snapshots: Iterator[Snapshot], cancel: Event) -> None:
        check_pending = _pending_check(workload)
        failed_uploads = 0
        for snapshot in snapshots:
            if status.termination(snapshot):
                return
            check_pending(status.pending_reason(snapshot))
            if snapshot.pod is None or not snapshot.started:
                continue
            try:
                if workload.install:
                    workload.install.send_context(
                        self._api, snapshot.pod["metadata"]["name"], CONTAINER, cancel
                    )
                return
            except HostFault:
                # The next snapshot tells whether the pod has gone in the meantime.
                failed_uploads += 1
                if failed_uploads == _UPLOAD_TRIES:
                    raise

    def _query(self, uids: frozenset[str]) -> dict[str, Snapshot]:
        # Jobs first: a Job seen as finished had its pod before the pods are listed, so no pod means deleted.
        jobs = [job for job in self._api.jobs(_OURS) if job["metadata"]["uid"] in uids]
        pods = {
            owner["uid"]: pod
            for pod in sorted(self._api.pods(_OURS), key=lambda pod: pod["metadata"]["creationTimestamp"])
            for owner in pod["metadata"].get("ownerReferences", ())
        }
        snapshots = {job["metadata"]["uid"]: Snapshot(job, pods.get(job["metadata"]["uid"])) for job in jobs}
        return {
            uid: each if each.started else self._with_events_and_nodes(each)
            for uid, each in snapshots.items()
        }

    def _with_events_and_nodes(self, snapshot: Snapshot) -> Snapshot:
        if time.monotonic() >= self._refresh_due:
            self._nodes = self._api.nodes()
            self._events.clear()
            for event in self._api.events():
                self._events[event["involvedObject"].get("uid")].append(event)
            self._refresh_due = time.monotonic() + _REFRESH_SECONDS
        subject = snapshot.pod or snapshot.job
        return replace(snapshot, events=self._events.get(subject["metadata"]["uid"], ()), nodes=self._nodes)


def _require_job(snapshot: Snapshot | None) -> Snapshot:
    if snapshot is None:
        raise Displaced("the Job was deleted")
    return snapshot


def _pending_check(workload: Workload) -> Callable[[status.PendingReason | None], None]:
    """A check that raises a pending reason's error once its timeout has passed."""
    kind: float | None = None
    since = 0.0

    def check(reason: status.PendingReason | None) -> None:
        nonlocal kind, since
        timeout = reason.timeout if reason else None
        if timeout != kind:
            kind, since = timeout, time.monotonic()
        if reason is None or time.monotonic() - since < reason.timeout:
            return
        if not isinstance(reason.error, Unsupported):
            raise reason.error
        if workload.install:
            raise Unsupported(f"there is no image {workload.image}, or the cluster may not pull it")
        raise HostFault(f"the nodes cannot pull the pushed image; do they have a pull secret? {reason.error}")

    return check
