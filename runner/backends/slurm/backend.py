"""The back-end protocol on one Slurm cluster. Builds happen on the login node."""

from __future__ import annotations

import base64
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from threading import Event, Semaphore
from typing import TYPE_CHECKING, Any

from runner.agent.environments import digest
from runner.backends.base import Job, Write
from runner.backends.cluster import Poller, open_builder
from runner.backends.native.link import LOADER, Link, NotStarted
from runner.backends.native.orders import run_order
from runner.backends.native.remote import RemoteBackend
from runner.backends.slurm.cluster import NODE_QUERY, Cluster
from runner.backends.slurm.tracker import JobTracker, Status
from runner.backends.ssh import ssh_command
from runner.errors import Cancelled, HostFault, NoHost
from runner.model import Completion, Host, HostInfo, Problem, Recipe, Sources

if TYPE_CHECKING:
    from runner.backends.docker import DockerBackend

_JOBS_IN_FLIGHT = 32  # unless the hosts file's `jobs` says otherwise
_BUILDS_AT_ONCE = 2  # a login node is shared
_QUEUE_FULL = re.compile(r"(Max|Grp)SubmitJob", re.IGNORECASE)
_QUEUE_FULL_PAUSE = 20.0
_QUEUE_FULL_TRIES = 180


class SlurmBackend(RemoteBackend):
    _role = "slurm"

    def __init__(self, host: Host, sources: Sources) -> None:
        super().__init__(host, sources)
        self._builder_sources = sources
        self._builder: DockerBackend | None = None
        self._building = Semaphore(_BUILDS_AT_ONCE)
        self._cluster: Cluster | None = None
        self._poller: Poller[Status] = Poller(self._statuses)
        self._ids: dict[str, str] = {}  # of the jobs being watched, by name
        self._unclaimed: set[str] = set()  # jobs that nobody waits for

    def _connect(self, opening: bytes) -> Link:
        if self._host.address != "local":
            return super()._connect(opening)
        # In a process of its own, so that a submission is recorded even if this one is killed.
        python = Path(self._host.python or shutil.which("python3") or sys.executable).expanduser()
        try:
            return Link([str(python), "-c", LOADER], opening)
        except NotStarted:
            if self._host.python:
                raise
            return Link([sys.executable, "-c", LOADER], opening)  # the system's may be too old

    def discover(self) -> HostInfo:
        facts = self._describe()
        cluster = self._read_cluster()
        if not cluster.has_nodes:
            raise HostFault(f"sinfo lists no node in the partition {self._host.partition or 'of this user'}")
        gpus, problems = cluster.gpu_types()
        if self._cluster is None:
            self._runtime_problems = self._choose_runtime(facts["arch"])
        self._cluster = cluster
        info = HostInfo(
            self._host.name,
            "slurm",
            containers=self._builder is not None,
            queues=True,
            os=facts["os"],
            arch=facts["arch"],
            python=facts["python"],
            cpus=_JOBS_IN_FLIGHT,
            gpus=gpus,
            engine="Slurm " + self._ask("sinfo", "--version").split()[-1],
            problems=problems + self._runtime_problems,
        )
        return replace(info, python=None) if info.containers else info

    def _read_cluster(self) -> Cluster:
        return Cluster(self._host, self._ask(*NODE_QUERY, *(["--all"] if self._host.partition else [])))

    def _ask(self, *argv: str) -> str:
        code, output, errors = self._call("query", argv=argv)
        if code:
            raise HostFault(f"Slurm does not answer on this host: {errors.strip()}")
        return str(output)

    def _choose_runtime(self, arch: str) -> tuple[Problem, ...]:
        asked = self._host.runtime
        if asked == "native":
            return ()
        if not self._call("container_runtime"):
            if asked:
                raise HostFault(
                    "apptainer is not on the login node's PATH; load it in the shell's start-up file"
                )
            return ()
        self._builder = open_builder(self._host, self._builder_sources, arch)
        if self._builder is not None or (self._host.builder == "none" and not asked):
            return ()
        problem = Problem(
            "no Docker engine can build images for Apptainer",
            "name one with `builder`, or set `runtime: native`",
        )
        if asked:
            raise HostFault(f"{problem.what}; {problem.fix}")
        return (replace(problem, what=f"{problem.what}, so cells run without containers"),)

    def _find(self, recipe: Recipe) -> Any:
        if self._builder is None:
            return super()._find(recipe)
        tag = self._builder.image_tag(recipe)
        return tag and self._call("find_image", key=digest(tag))

    def _make(self, recipe: Recipe, log: Write, cancel: Event, rebuild: bool) -> Any:
        with self._building:
            if cancel.is_set():
                raise Cancelled
            if self._builder is None:
                return super()._make(recipe, log, cancel, rebuild)
            return self._make_image(self._builder, recipe, log, cancel, rebuild)

    def _make_image(
        self, builder: DockerBackend, recipe: Recipe, log: Write, cancel: Event, rebuild: bool
    ) -> Any:
        environment = builder.build(recipe, log, cancel, rebuild=rebuild)
        if self._host.site.registry:
            source = "docker://" + builder.push(environment, self._host.site.registry, cancel)
        else:
            with tempfile.TemporaryDirectory(prefix="repromatrix-") as folder:
                builder.save(environment, Path(folder, "image.tar"), cancel)
                source = "docker-archive:" + self._upload(Path(folder, "image.tar"), cancel)
        key = digest(builder.image_tag(recipe))
        return self._call(
            "add_image", log, cancel, key=key, source=source, facts=asdict(environment), rebuild=rebuild
        )

    def run(self, job: Job, output: Write, cancel: Event) -> Completion:
        return self._in_environment(job, lambda folder: self._run(job, folder, output, cancel), cancel)

    def _run(self, job: Job, folder: str, output: Write, cancel: Event) -> Completion:
        self._unclaimed.add(job.name)
        try:
            self._ids[job.name] = self._submit(job, folder, cancel)
            completion = self._follow(job, output, cancel)
        except BaseException:
            # If the link is down, `close` has another try.
            with suppress(HostFault):
                self._call("withdraw", names=[job.name])
                self._unclaimed.discard(job.name)
            raise
        finally:
            self._ids.pop(job.name, None)
        with suppress(HostFault):
            self._call("forget", name=job.name)
            self._unclaimed.discard(job.name)
        return completion

    def _submit(self, job: Job, folder: str, cancel: Event) -> str:
        # The order is written to the shared disk, so the secrets travel beside it.
        public = {name: value for name, value in job.all_variables.items() if name not in job.secrets}
        request: dict[str, Any] = {
            "order": {**self._order(job, folder), "variables": public},
            "secrets": dict(job.secrets),
            "options": self._options(job),
        }
        for tries_left in reversed(range(_QUEUE_FULL_TRIES)):
            if cancel.is_set():
                break
            try:
                return str(self._call("submit", name=job.name, **request))
            except NoHost as refusal:
                if not tries_left or not _QUEUE_FULL.search(str(refusal)):
                    raise
            cancel.wait(_QUEUE_FULL_PAUSE)
        raise Cancelled

    def _options(self, job: Job) -> list[str]:
        assert self._cluster is not None
        return self._cluster.options(job)

    def _order(self, job: Job, folder: str) -> dict[str, Any]:
        mounts = [
            f"{mount.source}:{mount.target}:{'ro' if mount.read_only else 'rw'}"
            for mount in self._host.site.mounts
        ]
        return {**run_order(job, folder), "mounts": mounts}

    def _follow(self, job: Job, output: Write, cancel: Event) -> Completion:
        name, collected = job.name, 0
        tracker = JobTracker(self._ids[name], lambda: self._read_cluster().is_down_for(job))
        with closing(self._poller.watch(name, cancel)) as statuses:
            for status in filter(None, statuses):
                collected = self._collect(name, collected, status["size"], output, cancel)
                if completion := tracker.completion(status, collected):
                    return completion
        raise AssertionError("a watch ends only by raising")

    def _collect(self, name: str, offset: int, size: int, output: Write, cancel: Event) -> int:
        # The job outlives a dropped link; the poller decides when to give up.
        with suppress(HostFault):
            while offset < size and not cancel.is_set():
                piece = base64.b64decode(self._call("read_output", name=name, offset=offset))
                if not piece:
                    break
                output(piece)
                offset += len(piece)
        return offset

    def _statuses(self, names: frozenset[str]) -> dict[str, Status]:
        ids = {name: job_id for name, job_id in self._ids.copy().items() if name in names}
        return dict(self._call("statuses", ids=ids))

    def shell(self, job: Job) -> int:
        def attempt(folder: str) -> int:
            order = self._order(job, folder)
            python, archive, request = self._call("prepare_shell", order=order, scheduled=True)
            argv = ["srun", *self._options(job), "--pty", python, "-I", archive, "shell", request]
            if self._host.address != "local":
                argv = [*ssh_command(self._host.address, terminal=True), shlex.join(argv)]
            return subprocess.call(argv)

        return self._in_environment(job, attempt, Event())

    def recover(self, run_id: str) -> None:
        super().recover(run_id)
        self._unclaimed.update(self._call("jobs_of", run_id=run_id))

    def close(self) -> None:
        if self._unclaimed:
            with suppress(HostFault):
                self._call("withdraw", names=sorted(self._unclaimed))
        if self._builder is not None:
            self._builder.close()
        super().close()
