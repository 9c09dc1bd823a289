"""The back-end protocol on one namespace of one cluster."""

from __future__ import annotations

import contextlib
import secrets
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from threading import Event, Lock
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from runner.backends.base import Job, Leftover, Write, canonical_arch
from runner.backends.cluster import open_builder
from runner.backends.kubernetes import nodes
from runner.backends.kubernetes.api import IN_CLUSTER, Api
from runner.backends.kubernetes.install import Install, split_log
from runner.backends.kubernetes.jobs import Jobs
from runner.backends.kubernetes.manifests import CONTAINER, OWNER_LABEL, RUN_LABEL, Workload, label_value
from runner.backends.kubernetes.status import Termination
from runner.backends.probe import parse_environment
from runner.build.script import STEP_HEADING
from runner.errors import BuildFailed, Displaced, HostFault, InputError, NoHost
from runner.model import Completion, Environment, Host, HostInfo, Problem, Recipe, Sources
from runner.paths import cache_folder

if TYPE_CHECKING:
    from runner.backends.docker import DockerBackend

_FEWEST_IN_FLIGHT, _MOST_IN_FLIGHT = 4, 32
_NEEDED = (
    "create jobs", "get jobs", "list jobs", "delete jobs", "create secrets", "list pods", "get pods/log",
)  # fmt: skip
_NEEDED_TO_INSTALL = ("get pods/exec", "create pods/exec")
_NAME_THE_GPUS = "name them in the hosts file, as in gpus: {A100: LABEL=VALUE}"
_BUILD_TRIES = 3
_BUILD_OUTPUT_KEPT = 64_000


class KubernetesBackend:
    def __init__(self, host: Host, sources: Sources) -> None:
        self._host, self._sources = host, sources
        self._builder: DockerBackend | None = None
        self._info: HostInfo | None = None
        self._arch = "amd64"
        self._built: dict[str, Environment] = {}
        self._recovered: set[str] = set()
        self._run_locks = _RunLocks(label_value(host.name))
        self._build_id = secrets.token_hex(4)
        self._owner = label_value(f"{socket.gethostname()} {cache_folder()} {host.name}")

    @cached_property
    def _api(self) -> Api:
        return Api(self._host.address, self._host.namespace)

    def discover(self) -> HostInfo:
        version = self._api.version()
        # Asked again after a fault, it only checks: environments already built suit the first answer.
        self._info = self._info or self._describe(version)
        return self._info

    def has(self, recipe: Recipe) -> bool:
        return recipe.key in self._built or bool(self._builder and self._builder.has(recipe))

    def build(self, recipe: Recipe, log: Write, cancel: Event, *, rebuild: bool = False) -> Environment:
        if rebuild or recipe.key not in self._built:
            if self._builder and self._host.site.registry:
                local = self._builder.build(recipe, log, cancel, rebuild=rebuild)
                log(f"pushing to {self._host.site.registry}\n".encode())
                built = replace(local, handle=self._builder.push(local, self._host.site.registry, cancel))
            else:
                built = self._try_install(recipe, log, cancel)
            self._built[recipe.key] = built
        return self._built[recipe.key]

    def run(self, job: Job, output: Write, cancel: Event) -> Completion:
        """Run the job in a pod. Without a builder the pod installs first, which may raise `BuildFailed`."""
        workload = self._workload(job)
        termination, log = self._jobs.complete(workload, cancel)
        if workload.install:
            installed, log = _split_install(termination, log)
            _check_same_environment(job.environment, installed)
        if termination.report.get("networked"):
            raise NoHost("`network: none` needs user namespaces, `unshare` and Python in the pod")
        output(log)
        return _completion(termination, job.timeout)

    def shell(self, job: Job) -> int:
        if not shutil.which("kubectl"):
            raise InputError("`shell` on a Kubernetes host needs the kubectl command on this machine")
        workload = replace(self._workload(job), interactive=True, terminal=sys.stdin.isatty())
        with self._jobs.submitted(workload, Event()) as snapshots:
            context = [] if self._host.address == IN_CLUSTER else [f"--context={self._host.address}"]
            pod = (next(snapshots).pod or {}).get("metadata", {}).get("name", job.name)
            attach = ["attach", "--stdin", f"--tty={workload.terminal}", f"--container={CONTAINER}", pod]
            code = subprocess.call(["kubectl", *context, f"--namespace={self._api.namespace}", *attach])
            terminations = (snapshot.container.get("terminated") for snapshot in snapshots)
            return code or int(next(filter(None, terminations))["exitCode"])

    def busy_gpus(self) -> dict[str, str]:
        return {}

    def recover(self, run_id: str) -> None:
        self._run_locks.hold(label_value(run_id))
        found = self._api.jobs(f"{RUN_LABEL}={label_value(run_id)}")
        self._recovered |= {job["metadata"]["name"] for job in found}

    def leftovers(self) -> list[Leftover]:
        """This machine's abandoned Jobs. For other machines' Jobs, it cannot tell whether they are in use."""
        jobs = [job["metadata"] for job in self._api.jobs(f"{OWNER_LABEL}={self._owner}")]
        abandoned = [
            Leftover(f"Job {job['name']}", 0, partial(self._api.delete_job, job["name"]))
            for job in jobs
            if not self._run_locks.is_held(job["labels"][RUN_LABEL])
        ]
        # This machine's own engine is cleaned as a host in its own right.
        return abandoned + (self._builder.leftovers() if self._builder and self._host.builder else [])

    def close(self) -> None:
        with contextlib.suppress(HostFault):
            while self._recovered:  # those that were adopted are gone already
                self._api.delete_job(self._recovered.pop())
        self._run_locks.release()
        if self._builder:
            self._builder.close()
        if "_api" in vars(self):
            self._api.close()

    @property
    def _machine(self) -> str:
        return canonical_arch(self._arch)

    def _describe(self, version: str) -> HostInfo:
        listed = self._api.nodes()
        linux = nodes.selected(
            listed or (), {nodes.OS_LABEL: "linux", **self._host.pod.get("nodeSelector", {})}
        )
        self._arch = nodes.common_arch(linux)
        usable = nodes.selected(linux, {nodes.ARCH_LABEL: self._arch})
        if self._host.site.registry:
            self._builder = open_builder(self._host, self._sources, self._machine)
        self._jobs = Jobs(self._api, self._owner)
        gpus, lacking = nodes.gpu_types(self._host, usable), self._lacking_permissions()
        problems = list(self._problems(lacking, nodes_listed=listed is not None))
        if any(gpu.name == nodes.UNNAMED_GPU for gpu in gpus):
            problems.append(Problem("some GPU nodes have no label that names the GPU", _NAME_THE_GPUS))
        return HostInfo(
            self._host.name,
            "kubernetes",
            containers=True,
            queues=True,
            arch=self._machine,
            cpus=min(max(nodes.cpu_count(usable), _FEWEST_IN_FLIGHT), _MOST_IN_FLIGHT),
            gpus=gpus,
            engine=f"Kubernetes {version}",
            problems=tuple(problems),
            usable=not lacking,
        )

    def _lacking_permissions(self) -> list[str]:
        needed = _NEEDED + (() if self._builder else _NEEDED_TO_INSTALL)
        return [permission for permission in needed if not self._api.allows(*permission.split())]

    def _problems(self, lacking: list[str], *, nodes_listed: bool) -> Iterator[Problem]:
        if lacking:
            what = f"in the namespace {self._api.namespace} you may not {', '.join(lacking)}"
            yield Problem(what, "ask for the role in docs/kubernetes.md, or set `namespace`")
        if not nodes_listed and not self._host.gpus:
            yield Problem("you may not list the nodes, so their GPUs are unknown", _NAME_THE_GPUS)
        if self._host.site.registry and not self._builder and self._host.builder != "none":
            what = f"no Docker engine here builds {self._machine} images, so every pod installs for itself"
            yield Problem(what, "set `builder` to an engine, or to `none`")

    def _workload(self, job: Job) -> Workload:
        self._run_locks.hold(label_value(job.run_id))
        install = None if self._builder else Install(job.recipe, self._sources, self._machine)
        return Workload(job, self._host.site, self._arch, install, overlay=self._host.pod)

    def _try_install(self, recipe: Recipe, log: Write, cancel: Event) -> Environment:
        """Install once in a pod that runs nothing, to learn whether that works and what it installs."""
        name = f"repromatrix-build-{recipe.key}-{self._build_id}"
        workload = self._workload(Job(self._build_id, name, recipe, Environment(recipe.key), "true"))
        log(f"installing in the pod of Job {name}\n".encode())
        for _ in range(_BUILD_TRIES - 1):
            with contextlib.suppress(Displaced):
                termination, text = self._jobs.complete(workload, cancel)
                break
        else:
            termination, text = self._jobs.complete(workload, cancel)
        log(text)
        return parse_environment(recipe.key, workload.image, _split_install(termination, text)[0] or "")


class _RunLocks:
    """File locks on this invocation's runs, by which `clean` tells them from abandoned ones."""

    def __init__(self, host: str) -> None:
        self._folder = cache_folder() / "kubernetes" / host
        self._held: dict[str, FileLock] = {}
        self._guard = Lock()

    def hold(self, run: str) -> None:
        with self._guard, contextlib.suppress(Timeout):
            if run not in self._held:
                lock = self._lock(run)
                lock.acquire()
                self._held[run] = lock

    def is_held(self, run: str) -> bool:
        with contextlib.suppress(Timeout), self._lock(run):
            return False
        return True

    def release(self) -> None:
        while self._held:
            self._held.popitem()[1].release()

    def _lock(self, run: str) -> FileLock:
        self._folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self._folder / f"{run}.lock", timeout=0, thread_local=False)


def _split_install(termination: Termination, log: bytes) -> tuple[str | None, bytes]:
    """The install's output, unless the kubelet has dropped it, and the run's. Raises `BuildFailed`."""
    parts = split_log(log)
    if parts is None and "exit_code" not in termination.report:
        text = log.decode(errors="replace").rpartition(STEP_HEADING)[2][-_BUILD_OUTPUT_KEPT:]
        killed = "\nKilled: out of memory" if termination.out_of_memory else ""
        raise BuildFailed(str(termination.report.get("failed_step", "install")), text + killed)
    return (parts[0].decode(errors="replace"), parts[1]) if parts else (None, log)


def _check_same_environment(promised: Environment, install_output: str | None) -> None:
    """Raise if a pod's packages differ from the first install's, on which the labels were checked."""
    if install_output is None:
        return
    found = parse_environment(promised.key, promised.handle, install_output)
    before, after = ({**each.packages, "python": each.python}.items() for each in (promised, found))
    if changed := sorted({name for name, _ in before ^ after}):
        raise HostFault(f"this pod installed other versions than the first one did: {', '.join(changed)}")


def _completion(termination: Termination, timeout: float) -> Completion:
    report = termination.report
    if "exit_code" not in report:  # with cgroup v2, running out of memory kills the supervisor too
        return Completion(
            termination.exit_code, out_of_memory=termination.out_of_memory, node=termination.node
        )
    seconds = round(report["ended"] - report["began"], 2)
    out_of_memory = bool(report["exit_code"] and (termination.out_of_memory or report["oom_kills"]))
    # The pod's clock counts hundredths.
    timed_out = seconds >= timeout - 0.01
    return Completion(report["exit_code"], seconds, timed_out, out_of_memory, termination.node)
