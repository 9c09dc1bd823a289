"""The back-end protocol on one Docker engine."""

import contextlib
import hashlib
import re
import socket
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

import docker

from runner.backends.base import Job, Leftover, Write, canonical_arch, discard
from runner.backends.docker.builders import first_error
from runner.backends.docker.containers import MOUNTED, OWNER_LABEL, RUN_LABEL, Containers
from runner.backends.docker.engine import Engine
from runner.backends.docker.gpus import GpuFinder, podman_version
from runner.backends.docker.images import REPOSITORY, Images
from runner.backends.docker.volume import BUILD_RUN_ID, VOLUME
from runner.backends.probe import PROBE_COMMAND, parse_environment
from runner.build.lock import make_again
from runner.build.steps import IMAGE_LABEL, PACKAGE_CACHE
from runner.catalog.systems import canonical_os
from runner.errors import BuildFailed, Displaced, HostFault
from runner.model import Completion, Environment, Host, HostInfo, Recipe, Sources
from runner.paths import cache_folder

Result = TypeVar("Result")

_GONE = re.compile(r"no such image|image not known|source path does not exist|statfs .*no such file", re.I)
_READ_ONLY = b"Read-only file system"


class DockerBackend:
    def __init__(self, host: Host, sources: Sources) -> None:
        self._host, self._sources = host, sources
        self._engine = Engine(host)
        self._run_id: str | None = None
        self._unremoved: set[str] = set()
        self._images = Images(self._engine, host.site, sources, self._probe)
        self._recipes: dict[str, Recipe] = {}  # by key
        self._replacements: dict[tuple[str, bool], str] = {}  # by a handle, and whether it must be an image
        self._removed_images = False
        self._runs_write = False  # a run has tried to write to a mounted environment

    def discover(self) -> HostInfo:
        self._engine.connect()
        with self._engine.faults():
            info, version = self._engine.api.info(), self._engine.api.version()
        if info.get("OSType") == "windows":
            raise HostFault("this engine runs Windows containers, which have no CUDA; use a `native` host")
        podman = podman_version(version) is not None
        arch = canonical_arch(info["Architecture"])
        self._images.connect(info, arch, podman=podman)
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
        return self._images.has(recipe)

    def build(self, recipe: Recipe, log: Write, cancel: Event, *, rebuild: bool = False) -> Environment:
        self._recipes[recipe.key] = recipe
        with self._images.environment(recipe, log, cancel, rebuild=rebuild) as environment:
            return environment

    def run(self, job: Job, output: Write, cancel: Event) -> Completion:
        # The engine keeps the two streams apart, which would reorder their lines.
        command = ["bash", "-eo", "pipefail", "-c", f"exec 2>&1; {job.script}"]
        tail, was_refused = b"", False

        def watch(chunk: bytes) -> None:
            nonlocal tail, was_refused
            was_refused |= _READ_ONLY in tail + chunk
            tail = (tail + chunk)[-len(_READ_ONLY) :]
            output(chunk)

        def run(job: Job) -> Completion:
            completion = self._containers.run(job, command, watch, cancel)
            if was_refused and MOUNTED in job.environment.handle:
                self._runs_write = True
                raise Displaced("a run tried to change the shared packages; from now on they are in an image")
            return completion

        return self._in_environment(job, run, cancel, whole=self._runs_write)

    def shell(self, job: Job) -> int:
        return self._in_environment(job, self._containers.shell, Event(), whole=True)

    def busy_gpus(self) -> dict[str, str]:
        return self._gpus.busy()

    def recover(self, run_id: str) -> None:
        self._run_id = run_id
        with self._engine.faults():
            for container in self._engine.api.containers(all=True, filters={"label": RUN_LABEL}):
                labels = container["Labels"]
                is_from_here = labels.get(OWNER_LABEL, "").startswith(f"{socket.gethostname()}:")
                is_dead_build = labels[RUN_LABEL] == BUILD_RUN_ID and is_from_here and _abandoned(container)
                if labels[RUN_LABEL] == run_id or is_dead_build:
                    self._containers.remove(container["Id"])

    def leftovers(self) -> list[Leftover]:
        with self._engine.faults():
            containers = self._engine.api.containers(all=True, size=True, filters={"label": RUN_LABEL})
            of_our_images = self._engine.api.containers(all=True, size=True, filters={"label": IMAGE_LABEL})
            containers += filter(_is_build_step, of_our_images)
            images = self._engine.api.images(filters={"label": IMAGE_LABEL})
            usage = self._engine.api.df()
        shared = {image["Id"]: max(image["SharedSize"], 0) for image in usage["Images"] or ()}
        abandoned = list(filter(_abandoned, containers))
        found = [
            Leftover(
                f"container {each['Id'][:12]}",
                each.get("SizeRw", 0),
                partial(self._containers.remove, each["Id"]),
            )
            for each in abandoned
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
        return found + [
            Leftover(f"volume {VOLUME}", max(volume["UsageData"]["Size"], 0), self._remove_volume)
            for volume in usage["Volumes"] or ()
            if volume["Name"] == VOLUME and abandoned == containers
        ]

    def image_tag(self, recipe: Recipe) -> str | None:
        """A name that changes with all that the image is made from. None until its base has been pulled."""
        return self._images.tag_for(recipe)

    def push(self, environment: Environment, registry: str, cancel: Event) -> str:
        """Publish a built environment for a cluster's nodes, and return its reference."""
        repository = f"{registry.rstrip('/')}/{REPOSITORY}"
        with self._as_image(environment, cancel) as image, self._engine.streaming(cancel) as api:
            tag, login = image[-16:], self._engine.login_for(repository, discard)
            api.tag(image, repository, tag)
            failure = first_error(api.push(repository, tag, stream=True, decode=True, auth_config=login))
        if failure:
            raise HostFault(f"could not push to {registry}: {failure}")
        return f"{repository}:{tag}"

    def save(self, environment: Environment, path: Path, cancel: Event) -> None:
        """Write a built environment as a docker-archive."""
        with (
            self._as_image(environment, cancel) as image,
            self._engine.streaming(cancel) as api,
            path.open("wb") as archive,
        ):
            archive.writelines(api.get_image(image))

    def close(self) -> None:
        # An engine that was down when a run ended may still hold its container.
        if self._run_id:
            with contextlib.suppress(HostFault):
                self.recover(self._run_id)
        if self._removed_images:
            with contextlib.suppress(HostFault):
                self._images.builder.drop_cache()
        self._images.close()
        self._engine.close()

    def _in_environment(
        self, job: Job, use: Callable[[Job], Result], cancel: Event, *, whole: bool
    ) -> Result:
        """Call `use` with the job in its environment, which is made again if it has been removed."""
        key = (job.environment.handle, whole)
        handle = self._replacements.get(key, job.environment.handle)
        if not (whole and MOUNTED in handle):
            try:
                with self._images.using(handle):
                    return use(replace(job, environment=replace(job.environment, handle=handle)))
            except HostFault as fault:
                if not _GONE.search(str(fault)):
                    raise
                self._images.forget(handle)
        with self._made_again(job.recipe, job.environment, cancel, whole=whole) as again:
            self._replacements[key] = again.handle
            return use(replace(job, environment=again))

    @contextlib.contextmanager
    def _made_again(
        self, recipe: Recipe, environment: Environment, cancel: Event, *, whole: bool
    ) -> Iterator[Environment]:
        """The same environment, kept until the block ends. With `whole`, as an image that needs no mount."""
        with contextlib.ExitStack() as kept:

            def build(recipe: Recipe) -> Environment:
                return kept.enter_context(self._images.environment(recipe, discard, cancel, whole=whole))

            yield make_again(recipe, environment, build)

    @contextlib.contextmanager
    def _as_image(self, environment: Environment, cancel: Event) -> Iterator[str]:
        with self._made_again(self._recipes[environment.key], environment, cancel, whole=True) as whole:
            yield whole.handle

    def _probe(self, recipe: Recipe, handle: str, cancel: Event) -> Environment:
        """What the probe finds in the environment. It is cached, since an environment never changes."""
        saved = cache_folder() / "probes" / hashlib.sha256(handle.encode()).hexdigest()
        with contextlib.suppress(OSError):
            if (text := saved.read_text(encoding="utf-8")).endswith("}\n"):
                return parse_environment(recipe.key, handle, text)
        job = Job(self._run_id or "probe", "probe", recipe, Environment(recipe.key, handle), "", offline=True)
        exit_code, text = self._containers.output_of(job, ["sh", "-c", PROBE_COMMAND], cancel)
        if exit_code:
            raise BuildFailed("python", text)
        with contextlib.suppress(OSError):
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_text(text, encoding="utf-8")
        return parse_environment(recipe.key, handle, text)

    def _remove_volume(self) -> None:
        with self._engine.faults(), contextlib.suppress(docker.errors.NotFound):
            self._engine.api.remove_volume(VOLUME)

    def _remove_image(self, name: str) -> None:
        with self._engine.faults(), contextlib.suppress(docker.errors.NotFound):
            self._engine.api.remove_image(name)
        self._removed_images = True


def _is_build_step(container: dict[str, Any]) -> bool:
    """Whether it is a step of a build, which an engine leaves behind when it is killed."""
    is_step = any(sign in container["Command"] for sign in ("with-site ", "#(nop) ", PACKAGE_CACHE))
    return is_step and container["Image"].startswith("sha256:") and RUN_LABEL not in container["Labels"]


def _abandoned(container: dict[str, Any]) -> bool:
    """Whether the container's owner has gone. For an owner on another machine: whether it has stopped."""
    machine, _, pid = container["Labels"].get(OWNER_LABEL, "").rpartition(":")
    if machine == socket.gethostname() and Path("/proc/self").exists():
        return not Path("/proc", pid).exists()
    return bool(container["State"] != "running")
