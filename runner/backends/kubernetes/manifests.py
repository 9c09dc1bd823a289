"""A cell's run as a Job and the Secret that holds its scripts.

Everything that came from the user is in the Secret. That keeps it from those who may only read pods, and
from the expansion of `$(NAME)` that Kubernetes applies to commands and variables.
"""

import base64
import hashlib
import json
import secrets
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from runner.backends import nvidia
from runner.backends.base import DEFAULT_SHM, Job
from runner.backends.kubernetes.api import Object
from runner.backends.kubernetes.install import PRIVATE_VARIABLE, Install
from runner.backends.kubernetes.nodes import ARCH_LABEL, OS_LABEL, parse_selector
from runner.build.script import exports
from runner.model import Site

CONTAINER = "cell"
MANAGED_LABEL, MANAGER = "app.kubernetes.io/managed-by", "repromatrix"
RUN_LABEL = "repromatrix/run"
OWNER_LABEL = "repromatrix/owner"

_CONTENT_ANNOTATION = "repromatrix/content"
_SCRIPTS = "/run/repromatrix"
_PRIVATE_KEY = "private"
_CPU_REQUEST = "500m"
_KEEP_FINISHED_SECONDS = 24 * 3600  # for --resume; a client that is alive deletes the Job at once
_POD_ANNOTATIONS = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
    "sidecar.istio.io/inject": "false",
}


@dataclass(frozen=True)
class Workload:
    job: Job
    site: Site
    arch: str  # as Kubernetes spells it
    install: Install | None = None
    interactive: bool = False
    terminal: bool = False
    overlay: Mapping[str, Any] = field(default_factory=dict)  # the host's `pod`

    @property
    def image(self) -> str:
        return (self.job.recipe.base_image or "") if self.install else self.job.environment.handle

    @property
    def digest(self) -> str:
        """Equal for workloads that give the same evidence, so that one may stand in for the other."""
        job = self.job
        content = (self.image, job.recipe.key, job.script, job.variables, job.timeout, job.offline)
        resources = (job.memory, job.shm, [gpu.id for gpu in job.gpus])
        return label_value(json.dumps([content, resources], sort_keys=True, default=dict))


def label_value(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def job_manifest(workload: Workload, owner: str) -> Object:
    labels = {MANAGED_LABEL: MANAGER, RUN_LABEL: label_value(workload.job.run_id), OWNER_LABEL: owner}
    overlay = dict(workload.overlay)
    metadata = _merged(overlay.pop("metadata", {}), {"labels": labels})
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": workload.job.name,
            "labels": labels,
            "annotations": {_CONTENT_ANNOTATION: workload.digest},
        },
        "spec": {
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": _KEEP_FINISHED_SECONDS,
            "template": {
                "metadata": _merged({"annotations": _POD_ANNOTATIONS}, metadata),
                "spec": _with_overlay(_pod(workload), overlay),
            },
        },
    }


def secret_manifest(workload: Workload, submitted: Object) -> Object:
    """The Job's Secret. The Job owns it, so both are deleted together even if the client dies."""
    metadata = submitted["metadata"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": metadata["name"], "uid": metadata["uid"]}
    name = submitted["spec"]["template"]["spec"]["volumes"][0]["secret"]["secretName"]
    texts = _scripts(workload)
    if workload.install:
        texts[_PRIVATE_KEY] = workload.install.private_settings()
    data = {
        key: base64.b64encode(text.encode(errors="surrogateescape")).decode() for key, text in texts.items()
    }
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": {MANAGED_LABEL: MANAGER}, "ownerReferences": [owner]},
        "immutable": True,
        "data": data,
    }


def is_ours(submitted: Object) -> bool:
    return bool(submitted["metadata"].get("labels", {}).get(MANAGED_LABEL) == MANAGER)


def is_equivalent(submitted: Object, workload: Workload) -> bool:
    metadata = submitted["metadata"]
    same = metadata.get("annotations", {}).get(_CONTENT_ANNOTATION) == workload.digest
    return same and "deletionTimestamp" not in metadata


def _scripts(workload: Workload) -> dict[str, str]:
    job = workload.job
    arguments = [] if workload.interactive else ["-eo", "pipefail", "-c", job.script]
    scripts = {
        "supervise.sh": Path(__file__).with_name("supervise.sh").read_text(encoding="utf-8"),
        "run.sh": exports(job.all_variables) + f'exec -a bash "$BASH" {shlex.join(arguments)}\n',
    }
    if workload.install:
        scripts["install.sh"] = workload.install.script()
    return scripts


def _pod(workload: Workload) -> Object:
    job = workload.job
    # A name of its own: the Secret of an earlier Job of this name may be about to be collected.
    secret = f"{job.name}-{secrets.token_hex(4)}"
    scripts = [{"key": name, "path": name} for name in _scripts(workload)]
    volumes: list[Object] = [
        {"name": "scripts", "secret": {"secretName": secret, "items": scripts}},
        {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": str(job.shm or DEFAULT_SHM)}},
    ]
    mounts: list[Object] = [
        {"name": "scripts", "mountPath": _SCRIPTS},
        {"name": "shm", "mountPath": "/dev/shm"},
    ]
    for number, mount in enumerate(workload.site.mounts):
        volumes.append({"name": f"site-{number}", **_volume(mount.source)})
        mounts.append({"name": f"site-{number}", "mountPath": mount.target, "readOnly": mount.read_only})
    gpu_selector = parse_selector(job.gpus[0].id) if job.gpus else {}
    return {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostNetwork": workload.site.network == "host",
        "nodeSelector": {OS_LABEL: "linux", ARCH_LABEL: workload.arch, **gpu_selector},
        # Without a GPU too: a cluster may have no other nodes.
        "tolerations": [{"key": nvidia.RESOURCE, "operator": "Exists", "effect": "NoSchedule"}],
        "volumes": volumes,
        "containers": [{**_container(workload, secret), "volumeMounts": mounts}],
    }


def _with_overlay(pod: Object, overlay: Object) -> Object:
    """Lays the host's settings over the pod's. Those under `containers` are for the cell's container."""
    (container,) = pod["containers"]
    container = reduce(_merged, overlay.get("containers", ()), container)
    return {**_merged(pod, overlay), "containers": [container]}


def _merged(ours: Any, theirs: Any) -> Any:
    """Mappings are merged, lists are joined, and any other value of theirs replaces ours."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours | {key: _merged(ours.get(key), value) for key, value in theirs.items()}
    return ours + theirs if isinstance(ours, list) and isinstance(theirs, list) else theirs


def _volume(source: str) -> Object:
    if source.startswith("/"):
        return {"hostPath": {"path": source}}
    return {"persistentVolumeClaim": {"claimName": source}}


def _container(workload: Workload, secret: str) -> Object:
    job = workload.job
    limits = {name: str(n) for name, n in (("memory", job.memory), (nvidia.RESOURCE, len(job.gpus))) if n}
    variables: list[Object] = [
        {"name": name, "value": value} for name, value in nvidia.container_variables(job.gpus).items()
    ]
    command = [
        f"{_SCRIPTS}/supervise.sh",
        "interactive" if workload.interactive else f"{job.timeout:f}",
        "offline" if job.offline or workload.site.network == "none" else "online",
        str(job.returned_bytes),
    ]
    security: Object = {"allowPrivilegeEscalation": False}
    if workload.install:
        command.insert(0, f"{_SCRIPTS}/install.sh")
        source = {"secretKeyRef": {"name": secret, "key": _PRIVATE_KEY}}
        variables.append({"name": PRIVATE_VARIABLE, "valueFrom": source})
        security["runAsUser"] = 0
    return {
        "name": CONTAINER,
        "image": workload.image,
        "command": ["bash", *command],
        "env": variables,
        "resources": {"requests": {"cpu": _CPU_REQUEST}, "limits": limits},
        "securityContext": security,
        "stdin": workload.interactive,
        "stdinOnce": workload.interactive,
        "tty": workload.terminal,
    }
