"""One command in one fresh container."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import docker
from docker.types import DeviceRequest, LogConfig, Ulimit

from runner.backends import nvidia
from runner.backends.base import DEFAULT_SHM, Job, Write
from runner.backends.docker.engine import Engine, explanation
from runner.build.steps import VENV
from runner.errors import Cancelled, Displaced, HostFault, InputError
from runner.model import Completion, Gpu, Mount, Site

RUN_LABEL = "org.repromatrix.run"
OWNER_LABEL = "org.repromatrix.owner"
MOUNTED = "+"  # in a handle, between an image and the host's folder that holds its virtual environment

_GRACE_SECONDS = 2
_MOST_LAG_SECONDS = 15  # between a container's end and that of its output
_GPU_REQUEST_REFUSED = re.compile(r"could not select device driver|CDI|GPU vendor")


class Containers:
    def __init__(self, engine: Engine, site: Site, unremoved: set[str], *, podman: bool) -> None:
        self._engine, self._site = engine, site
        self._unremoved = unremoved  # containers that could not be removed, since the engine was down
        # Podman silently drops any request that is not CDI:
        # https://github.com/podman-container-tools/podman/issues/22645
        self._gpu_styles = ["cdi", "cdi-index"] if podman else ["gpus", "cdi", "cdi-index"]

    def run(self, job: Job, command: Sequence[str], output: Write, cancel: threading.Event) -> Completion:
        """Run the command. Tries each way to request GPUs, and remembers the first that works."""
        refusals = []
        for style in list(self._gpu_styles):
            with self._engine.faults(), self._created(job, command, style) as container:
                try:
                    completion = self._watch(container, job.timeout, output, cancel)
                except docker.errors.APIError as error:
                    refusal = explanation(error)
                    if "executable file not found" in refusal or f'exec: "{command[0]}"' in refusal:
                        output(f"{command[0]}: command not found\n".encode())
                        return Completion(127)
                    if not (job.gpus and _GPU_REQUEST_REFUSED.search(refusal)):
                        raise
                    refusals.append(refusal)
                    continue
            if job.gpus:
                self._gpu_styles = [style]
            return completion
        raise HostFault(refusals[0])

    def output_of(self, job: Job, command: Sequence[str], cancel: threading.Event) -> tuple[int, str]:
        output = bytearray()
        return self.run(job, command, output.extend, cancel).exit_code, output.decode(errors="replace")

    def shell(self, job: Job) -> int:
        if not shutil.which("docker"):
            raise InputError("`shell` needs the docker command on this machine; install Docker's CLI")
        if job.gpus:
            self.run(job, ["true"], lambda _: None, threading.Event())  # learns how to ask for the GPUs
        with (
            self._engine.faults(),
            self._created(job, ["bash"], self._gpu_styles[0], shell=True) as container,
        ):
            return subprocess.call([*self._engine.command_line(), "start", "-ai", container])

    def remove(self, container: str) -> None:
        with self._engine.faults(), contextlib.suppress(docker.errors.NotFound):
            self._engine.api.remove_container(container, force=True, v=True)
        self._unremoved.discard(container)

    @contextlib.contextmanager
    def _created(self, job: Job, command: Sequence[str], style: str, *, shell: bool = False) -> Iterator[str]:
        api = self._engine.api
        # To Docker a bare name means unset, but to Podman the engine's own value.
        unset = [word for name, value in job.all_variables.items() if value is None for word in ("-u", name)]
        container = api.create_container(
            job.environment.handle.partition(MOUNTED)[0],
            command=["env", *unset, *command] if unset else list(command),
            entrypoint=[""],
            environment=_variables(job, style),
            labels={RUN_LABEL: job.run_id, OWNER_LABEL: f"{socket.gethostname()}:{os.getpid()}"},
            host_config=api.create_host_config(**self._limits(job, style, shell)),
            healthcheck={"test": ["NONE"]},
            stdin_open=shell,
            tty=shell and sys.stdin.isatty(),
            use_config_proxy=False,
        )["Id"]
        try:
            yield container
        finally:
            self._unremoved.add(container)
            # A result must not be lost to a failed removal.
            with contextlib.suppress(HostFault):
                self.remove(container)

    def _limits(self, job: Job, style: str, shell: bool) -> dict[str, Any]:
        venvs = [Mount(folder, VENV) for folder in job.environment.handle.split(MOUNTED, 1)[1:]]
        return {
            "init": True,
            "shm_size": job.shm or DEFAULT_SHM,
            "mem_limit": job.memory,
            "memswap_limit": job.memory,
            "network_mode": "none" if job.offline else self._site.network,
            "security_opt": ["no-new-privileges"],
            "cap_add": ["SYS_PTRACE"] if shell else None,  # for gdb
            "ulimits": [Ulimit(name="core", soft=0, hard=0)],
            "log_config": LogConfig(type="none"),  # output is streamed; a copy could fill the host's disk
            "device_requests": [_device_request(job.gpus, style)] if job.gpus else None,
            "mounts": [
                docker.types.Mount(mount.target, mount.source, type="bind", read_only=mount.read_only)
                for mount in (*venvs, *self._site.mounts)
            ],
        }

    def _watch(self, container: str, timeout: float, output: Write, cancel: threading.Event) -> Completion:
        api, broken_links = self._engine.api, self._engine.broken_links()
        stream = api.attach(container, stream=True)
        ended = threading.Event()

        def relay() -> None:
            try:
                for chunk in stream:
                    output(chunk)
            finally:
                ended.set()

        try:
            api.start(container)
            started = time.monotonic()
            threading.Thread(target=relay, daemon=True).start()
            while not ended.wait(0.1) and time.monotonic() - started < timeout:
                if cancel.is_set():
                    raise Cancelled
            seconds, timed_out = time.monotonic() - started, not ended.is_set()
            if timed_out:
                self._stop(container, ended)
            exit_code = api.wait(container, timeout=30)["StatusCode"]
        finally:
            with contextlib.suppress(AttributeError, OSError, docker.errors.DockerException):
                stream.close()
        state = api.inspect_container(container)["State"]
        # A stream that was cut or went silent looks like one that ended, or like a hang.
        gap = seconds - (float(_epoch(state["FinishedAt"])) - float(_epoch(state["StartedAt"])))
        if self._engine.broken_links() > broken_links or (gap if timed_out else abs(gap)) > _MOST_LAG_SECONDS:
            raise HostFault("the connection broke during the run, and its output may be incomplete")
        # The flag is also set when the command outlived the killing of one of its children.
        out_of_memory = bool(exit_code and state.get("OOMKilled"))
        # The engine kills containers when it shuts down: that is not the bug.
        if exit_code >= 128 and not timed_out and not out_of_memory and self._met("kill", container, state):
            raise HostFault("the container was stopped from outside")
        if timed_out and self._met("pause", container, state):
            raise Displaced("the container was paused")
        return Completion(exit_code, seconds, timed_out, out_of_memory)

    def _stop(self, container: str, ended: threading.Event) -> None:
        api = self._engine.api
        with contextlib.suppress(docker.errors.APIError):  # it may just have ended
            # Python's fault handler then shows where the hang is. The init would not pass this signal on.
            api.exec_start(api.exec_create(container, ["sh", "-c", "kill -ABRT -1"])["Id"], detach=True)
        if not ended.wait(_GRACE_SECONDS):
            with contextlib.suppress(docker.errors.APIError):
                api.kill(container)
            ended.wait(30)

    def _met(self, event: str, container: str, state: dict[str, Any]) -> bool:
        """Whether the engine did that to the container while it ran."""
        since, until = (_epoch(state[moment]) for moment in ("StartedAt", "FinishedAt"))
        # A new connection: an engine on its way down still answers on old ones.
        with self._engine.new_client() as api:
            return any(api.events(since, until, filters={"container": container, "event": event}))


def _epoch(timestamp: str) -> Any:
    """The engine's own clock, to the nanosecond, in the form that its event filter takes."""
    whole, fraction, zone = re.split(r"(\.\d+|(?=Z|[+-]\d\d:\d\d$))", timestamp, maxsplit=1)
    moment = datetime.fromisoformat(whole + zone.replace("Z", "+00:00"))
    return f"{int(moment.timestamp())}.{fraction[1:]:0<9}"


def _variables(job: Job, style: str) -> list[str]:
    by_hook = job.gpus and style == "gpus"
    visible = ",".join(gpu.id for gpu in job.gpus) if by_hook else "void"
    variables = {**nvidia.container_variables(job.gpus), **job.all_variables, nvidia.VISIBLE_DEVICES: visible}
    return [f"{name}={value}" for name, value in variables.items() if value is not None]


def _device_request(gpus: Sequence[Gpu], style: str) -> DeviceRequest:
    if style == "gpus":
        return DeviceRequest(device_ids=[gpu.id for gpu in gpus], capabilities=[["gpu"]])
    names = [gpu.index if style == "cdi-index" and gpu.index is not None else gpu.id for gpu in gpus]
    return DeviceRequest(driver="cdi", device_ids=[f"{nvidia.RESOURCE}={name}" for name in names])
