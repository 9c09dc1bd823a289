"""Finding the GPUs of an engine's host."""

import subprocess
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from runner.backends import nvidia
from runner.backends.base import Job
from runner.backends.docker.containers import Containers
from runner.backends.docker.engine import Engine
from runner.backends.ssh import ssh_command
from runner.catalog.numbers import numbers
from runner.errors import HostFault
from runner.model import Environment, Gpu, Problem, Recipe

_SECONDS = 60
_PODMAN_WITH_GPUS = (5, 4)
_ALL_GPUS = Gpu("all", "every GPU")


def podman_version(version: Mapping[str, Any]) -> str | None:
    """From an engine's answer about its version. None if the engine is not Podman."""
    return version["Version"] if "podman" in str(version.get("Components")).lower() else None


class GpuFinder:
    """Runs nvidia-smi beside the engine where there is a way to, and otherwise in a container."""

    def __init__(self, engine: Engine, containers: Containers, info: Mapping[str, Any]) -> None:
        self._engine, self._containers = engine, containers
        self._has_toolkit = "nvidia" in (info.get("Runtimes") or {}) or nvidia.RESOURCE in str(
            info.get("DiscoveredDevices")
        )

    def find(self) -> tuple[tuple[Gpu, ...], tuple[Problem, ...]]:
        gpus, problems = nvidia.find_gpus(self._ask)
        if gpus and (problem := self._old_podman()):
            return (), (problem,)
        return gpus, self._toolkit_problems(gpus[0]) if gpus else problems

    def busy(self) -> dict[str, str]:
        return nvidia.busy_gpus(self._ask)

    def _old_podman(self) -> Problem | None:
        """Before 5.4, Podman's Docker API drops every request for a GPU, and starts the container even so."""
        with self._engine.faults():
            version = podman_version(self._engine.api.version())
        if version is None or numbers(version) >= _PODMAN_WITH_GPUS:
            return None
        return Problem(
            f"Podman {version} would run cells without their GPU",
            "upgrade to Podman 5.4 or later, or use a `native` host",
        )

    def _toolkit_problems(self, gpu: Gpu) -> tuple[Problem, ...]:
        """Try a GPU container, since `--gpus` can work on an engine that advertises no toolkit."""
        try:
            if not self._has_toolkit and (image := self._any_image()):
                self._in_container(image, gpu, ["true"])
        except HostFault as fault:
            return (nvidia.diagnose(str(fault)),)
        return ()

    def _ask(self, command: Sequence[str]) -> tuple[int, str]:
        url = self._engine.url
        if url.startswith(("unix://", "npipe://", "ssh://")):
            status, text = _call([*(ssh_command(url) if url.startswith("ssh://") else ()), *command])
            if status != nvidia.NOT_FOUND or not self._has_toolkit:
                return status, text
        if not (image := self._any_image()):
            hint = "the engine has no image to run nvidia-smi in: pull any Debian or Ubuntu image there"
            return (1, hint) if self._has_toolkit else (nvidia.NOT_FOUND, "")
        try:
            return self._in_container(image, _ALL_GPUS, command)
        except HostFault as fault:
            return (1 if self._has_toolkit else nvidia.NOT_FOUND), str(fault)

    def _any_image(self) -> str | None:
        """An image to run nvidia-smi in. That needs glibc, which the largest image most likely has."""
        with self._engine.faults():
            images = self._engine.api.images()
        return max(images, key=lambda image: image["Size"])["Id"] if images else None

    def _in_container(self, image: str, gpu: Gpu, command: Sequence[str]) -> tuple[int, str]:
        job = Job(
            "discovery", "discovery", Recipe(), Environment("", image), "", gpus=(gpu,), timeout=_SECONDS
        )
        return self._containers.output_of(job, command, threading.Event())


def _call(command: Sequence[str]) -> tuple[int, str]:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS, start_new_session=True
        )
    except FileNotFoundError:
        return nvidia.NOT_FOUND, ""
    except subprocess.TimeoutExpired:
        return 1, f"nvidia-smi gave no answer in {_SECONDS} s"
    return done.returncode, (done.stdout + done.stderr).decode(errors="replace")
