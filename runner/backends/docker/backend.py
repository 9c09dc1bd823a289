"""The back-end protocol on one Docker engine."""

import contextlib
import socket
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import docker

from runner.backends.base import Job, Leftover, Write, canonical_arch
from runner.backends.docker.containers import OWNER_LABEL, RUN_LABEL, Containers
from runner.backends.docker.engine import Engine
from runner.backends.docker.gpus import GpuFinder
from runner.backends.docker.images import REPOSITORY, Images, first_error
from runner.backends.probe import PROBE_COMMAND, parse_environment
from runner.build.steps import IMAGE_LABEL
from runner.catalog.systems import canonical_os
from runner.errors import BuildFailed, HostFault
from runner.model import Completion, Environment, Host, HostInfo, Recipe, Sources
from runner.paths import cache_folder


class DockerBackend:
    def __init__(self, host: Host, sources: Sources) -> None:
        self._host, self._sources = host, sources
        self._engine = Engine(host)
        self._run_id: str | None = None
        self._unremoved: set[str] = set()

    def discover(self) -> HostInfo:
        self._engine.connect()
        with self._engine.faults():
            info, version = self._engine.api.info(), self._engine.api.version()
        if info.get("OSType") == "windows":
            raise HostFault("this engine runs Windows containers, which have no CUDA; use a `native` host")
        podman = "podman" in str(version.get("Components")).lower()
        arch = canonical_arch(info["Architecture"])
        self._images = Images(self._engine, self._host.site, self._sources, arch)
        self._containers = Containers(self._engine, self._host.site, self._unremoved, podman=podman)
        for container in list(self._unremoved):  # it may still be holding a GPU
            with contextlib.suppress(HostFault):
                self._containers.remove(container)
        self._gpus = GpuFinder(self._engine, self._containers, info)
        gpus, problems = self._gpus.find()
        return HostInfo(
            self._host.name,
            "docker",
            containers=True,
            os=canonical_os(info.get("OperatingSystem") or "linux"),
            arch=arch,
            cpus=info.get("NCPU") or 1,
            gpus=gpus,
            engine=f"{'Podman' if podman else 'Docker'} {version['Version']}",
            problems=problems,
        )

    def has(self, recipe: Recipe) -> bool:
        return self._images.find(recipe) is not None

    def build(self, recipe: Recipe, log: Write, cancel: Event, *, rebuild: bool = False) -> Environment:
        found = None if rebuild else self._images.find(recipe)
        image = found or self._images.build(recipe, log, cancel, rebuild=rebuild)
        return parse_environment(recipe.key, image, self._probe(recipe, image, cancel))

    def run(self, job: Job, output: Write, cancel: Event) -> Completion:
        # The engine keeps the two streams apart, which would reorder their lines.
        command = ["bash", "-eo", "pipefail", "-c", f"exec 2>&1; {job.script}"]
        return self._containers.run(job, command, output, cancel)

    def shell(self, job: Job) -> int:
        return self._containers.shell(job)

    def busy_gpus(self) -> dict[str, str]:
        return self._gpus.busy()

    def recover(self, run_id: str) -> None:
        self._run_id = run_id
        with self._engine.faults():
            for container in self._engine.api.containers(
                all=True, filters={"label": f"{RUN_LABEL}={run_id}"}
            ):
                self._containers.remove(container["Id"])

    def leftovers(self) -> list[Leftover]:
        with self._engine.faults():
            containers = self._engine.api.containers(all=True, size=True, filters={"label": RUN_LABEL})
            of_our_images = self._engine.api.containers(all=True, size=True, filters={"label": IMAGE_LABEL})
            containers += filter(_is_build_step, of_our_images)
            images = self._engine.api.images(filters={"label": IMAGE_LABEL})
            shared = {image["Id"]: max(image["SharedSize"], 0) for image in self._engine.api.df()["Images"]}
        found = [
            Leftover(
                f"container {each['Id'][:12]}",
                each.get("SizeRw", 0),
                partial(self._containers.remove, each["Id"]),
            )
            for each in containers
            if _abandoned(each)
        ]
        for image in images:
            # The label is inherited, so an image that the user built on one of ours has it too.
            names = [name for name in image.get("RepoTags") or () if name != "<none>:<none>"] or [image["Id"]]
            size = image["Size"] - shared.get(image["Id"], 0)
            found += [
                Leftover(f"image {name}", size, partial(self._remove_image, name))
                for name in names
                if name == image["Id"] or name.rpartition(":")[0].endswith(REPOSITORY)
            ]
        return found

    def image_tag(self, recipe: Recipe) -> str | None:
        """A name that changes with all that the image is made from. None until its base has been pulled."""
        return self._images.tag_for(recipe)

    def push(self, environment: Environment, registry: str, cancel: Event) -> str:
        """Publish a built environment for a cluster's nodes, and return its reference."""
        repository, tag = f"{registry.rstrip('/')}/{REPOSITORY}", environment.handle[-16:]
        with self._engine.streaming(cancel) as api:
            api.tag(environment.handle, repository, tag)
            failure = first_error(api.push(repository, tag, stream=True, decode=True))
        if failure:
            raise HostFault(f"could not push to {registry}: {failure}")
        return f"{repository}:{tag}"

    def save(self, environment: Environment, path: Path, cancel: Event) -> None:
        """Write a built environment as a docker-archive."""
        with self._engine.streaming(cancel) as api, path.open("wb") as archive:
            archive.writelines(api.get_image(environment.handle))

    def close(self) -> None:
        # An engine that was down when a run ended may still hold its container.
        if self._run_id:
            with contextlib.suppress(HostFault):
                self.recover(self._run_id)
        self._engine.close()

    def _probe(self, recipe: Recipe, image: str, cancel: Event) -> str:
        """What the probe prints in the image. It is cached, since an image never changes."""
        saved = cache_folder() / "probes" / image.replace(":", "-")
        with contextlib.suppress(OSError):
            if (text := saved.read_text(encoding="utf-8")).endswith("}\n"):
                return text
        job = Job(self._run_id or "probe", "probe", recipe, Environment(recipe.key, image), "", offline=True)
        exit_code, text = self._containers.output_of(job, ["sh", "-c", PROBE_COMMAND], cancel)
        if exit_code:
            raise BuildFailed("python", text)
        with contextlib.suppress(OSError):
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_text(text, encoding="utf-8")
        return text

    def _remove_image(self, name: str) -> None:
        with self._engine.faults(), contextlib.suppress(docker.errors.NotFound):
            self._engine.api.remove_image(name)


def _is_build_step(container: dict[str, Any]) -> bool:
    """Whether it is a step of a build, which an engine leaves behind when it is killed."""
    is_step = "with-site " in container["Command"] or "#(nop) " in container["Command"]
    return is_step and container["Image"].startswith("sha256:") and RUN_LABEL not in container["Labels"]


def _abandoned(container: dict[str, Any]) -> bool:
    """Whether the container's owner has gone. For an owner on another machine: whether it has stopped."""
    machine, _, pid = container["Labels"].get(OWNER_LABEL, "").rpartition(":")
    if machine == socket.gethostname() and Path("/proc/self").exists():
        return not Path("/proc", pid).exists()
    return bool(container["State"] != "running")
