"""Pulling base images, and making environments on them.

Each step is an image of its own, named after its parent and its inputs, so that environments share as many
as they can. Packages are installed in the engine's volume, and mounted where nothing needs them in an image.
"""

import contextlib
import hashlib
import re
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import docker

from runner.agent.checkout import RETRYING
from runner.agent.files import read_json, write_json
from runner.agent.probe import normalise
from runner.agent.session import Session
from runner.agent.usage import Usage, wheel_parts
from runner.backends.base import Write
from runner.backends.docker.builders import Build, Builder, choose_builder, first_error
from runner.backends.docker.containers import MOUNTED
from runner.backends.docker.engine import Engine, explanation
from runner.backends.docker.podman import PodmanBuilder
from runner.backends.docker.volume import Volume
from runner.build.context import Context, build_context, file_mode
from runner.build.lock import shared_layers
from runner.build.script import STEP_HEADING
from runner.build.steps import Copy, ImageSetting, Step, build_steps
from runner.errors import BuildFailed, Cancelled, HostFault, Unsupported
from runner.files import file_digest
from runner.model import COMMIT, Environment, Recipe, Site, Sources
from runner.paths import cache_folder
from runner.repo.archive import archive_of

REPOSITORY = "repromatrix/environment"

_NO_SUCH_IMAGE = re.compile(
    r"manifest unknown|not found|repository does not exist|no matching manifest|name unknown|"
    r"invalid reference format",
    re.IGNORECASE,
)
_OUTPUT_KEPT = 64_000
_MOST_STACKED_COMMITS = 16  # each takes two of the 125 layers that an image may have

Probe = Callable[[Recipe, str, threading.Event], Environment]


@dataclass(frozen=True)
class _Image:
    tag: str
    id: str
    size: int


@dataclass(frozen=True)
class _Work:
    """One environment that is being made."""

    name: str
    recipe: Recipe
    context: Context
    log: Write
    cancel: threading.Event
    rebuild: bool


class Images:
    def __init__(self, engine: Engine, site: Site, sources: Sources, probe: Probe) -> None:
        self._engine, self._site, self._sources, self._probe = engine, site, sources, probe
        self._volume = Volume(engine, site, sources)
        self._session: Session | None = None
        self._names: dict[str, str] = {}  # by handle
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        # One value for the whole invocation, so that rebuilt environments still share their layers.
        self._rebuild_token = secrets.token_hex(4)
        self._rebuilt: set[str] = set()
        self._commits: defaultdict[str, list[_Image]] = defaultdict(list)  # each lies on the one before

    def connect(self, info: dict[str, Any], arch: str, *, podman: bool) -> None:
        """Take what the engine says of itself. Its `ID` will not do: Podman's differs at each call."""
        if self._session is None:
            self._arch, self._is_podman = arch, podman
            self._notes = cache_folder() / "engines" / _digest(info.get("Name"), info.get("DockerRootDir"))
            self._session = Session(self._notes / "sessions")
            self._usage = Usage(self._notes / "usage", self._session)

    @cached_property
    def builder(self) -> Builder:
        if self._is_podman:
            return PodmanBuilder(self._engine, self._site, self._sources)
        return choose_builder(self._engine, self._site, self._sources)

    def tag_for(self, recipe: Recipe) -> str | None:
        """A name that changes with all that the environment is made from. None until its base is pulled."""
        base = self._image(recipe.base_image or "")
        return _name(base, build_context(recipe, self._sources, self._arch)) if base else None

    def has(self, recipe: Recipe) -> bool:
        """Whether the environment has been made on the current base image."""
        tag = self.tag_for(recipe)
        return bool(tag and self._find(tag))

    @contextlib.contextmanager
    def environment(
        self,
        recipe: Recipe,
        log: Write,
        cancel: threading.Event,
        *,
        rebuild: bool = False,
        whole: bool = False,
    ) -> Iterator[Environment]:
        """Find or make it, and keep it until the block ends. With `whole`, as an image with no mount."""
        base = self._pull(recipe.base_image or "", log, cancel)
        context = build_context(recipe, self._sources, self._arch)
        name = _name(base, context) + ("-whole" if whole and _can_mount(recipe) else "")
        with self._usage.using(name):
            handle = None if rebuild else self._find(name)
            if handle is None:
                handle = self._make(_Work(name, recipe, context, log, cancel, rebuild), base, whole)
                write_json(self._notes / f"{name}.json", {"handle": handle, "volume": self._volume_created()})
                self._trim(handle.partition(MOUNTED)[0], cancel)
            self._names[handle] = name
            yield self._probe(recipe, handle, cancel)

    def using(self, handle: str) -> contextlib.AbstractContextManager[None]:
        """Keeps the environment from being removed to make room."""
        return self._usage.using(self._names[handle]) if handle in self._names else contextlib.nullcontext()

    def forget(self, handle: str) -> None:
        """Note that the engine lacks a part of the environment."""
        (self._notes / f"{self._names.get(handle)}.json").unlink(missing_ok=True)

    def close(self) -> None:
        if self._session:
            self._session.close()

    def _find(self, name: str) -> str | None:
        note = read_json(self._notes / f"{name}.json")
        if note is None:
            return None
        image, _, folder = note["handle"].partition(MOUNTED)
        is_there = self._image(image) and (not folder or note["volume"] == self._volume_created())
        return str(note["handle"]) if is_there else None

    def _make(self, work: _Work, image: _Image, whole: bool) -> str:
        steps, mount = build_steps(work.recipe, self._sources), ""
        packages = [step for step in steps if step.part == "packages"]
        if packages and not (work.recipe.inherit or work.recipe.conda):
            for step in (step for step in steps if step.part == "system"):
                image = self._add_step(work, image, step)
            folder, wheels = self._install(work, image, packages)
            mount = MOUNTED + self._volume.path_of(folder)
            if whole or not _can_mount(work.recipe):
                environment = self._probe(work.recipe, image.id + mount, work.cancel)
                image, mount = self._add_packages(work, image, folder, wheels, environment), ""
            steps = [step for step in steps if step.part == "files"]
        for step in steps:
            image = (self._add_commit if step.name == COMMIT else self._add_step)(work, image, step)
        return image.id + mount

    def _add_commit(self, work: _Work, parent: _Image, step: Step) -> _Image:
        """Builds on the last commit's image, which has the dependencies and the build tree."""
        checkout = work.recipe.checkout
        if checkout is None or checkout.clean:
            return self._add_step(work, parent, step)
        key = _digest(parent.id, work.recipe.setup_variables, archive_of(checkout).dependencies)
        with self._alone(key, work.cancel):
            stack = self._commits[key]
            if len(stack) == _MOST_STACKED_COMMITS:
                del stack[1:]
            if stack and self._image(stack[-1].tag):
                sizes = {
                    f"image {one.tag}": one.size - below.size for below, one in pairwise([parent, *stack])
                }
                self._usage.add(work.name, sizes)
                try:
                    stack.append(self._add_step(work, stack[-1], step))
                except BuildFailed:
                    work.log(f"{RETRYING}\n".encode())
                else:
                    return stack[-1]
            stack[:] = [self._add_step(work, parent, step)]
            return stack[0]

    def _install(self, work: _Work, image: _Image, steps: list[Step]) -> tuple[str, dict[str, Any]]:
        key = _digest(image.id, steps)
        self._usage.add(work.name, {f"folder {key}": 0})
        with self._alone(key, work.cancel):
            described = self._volume.install(image.id, steps, key, work.log, work.cancel)
        self._usage.add(work.name, {f"folder {key}": described["own"], **wheel_parts(described)})
        return described["folder"], described["wheels"]

    def _add_packages(
        self, work: _Work, image: _Image, folder: str, wheels: dict[str, Any], environment: Environment
    ) -> _Image:
        by_name = {normalise(wheel.rpartition("-")[0]): wheel for wheel in wheels}
        sizes = {name: wheels[wheel]["size"] for name, wheel in by_name.items()}
        for wheel in [*(by_name[name] for name in shared_layers(work.recipe, environment, sizes)), None]:
            copy = partial(self._volume.copy_to_layer, image.id, folder, wheel, cancel=work.cancel)
            inputs = (wheel, wheels[wheel]["checksum"]) if wheel else folder
            image = self._layer(work, image, f"layer of {wheel or 'packages'}", inputs, copy)
        return image

    def _add_step(self, work: _Work, parent: _Image, step: Step) -> _Image:
        folders = tuple(action.folder for action in step.actions if isinstance(action, Copy))
        context = {name: content for name, content in work.context.items() if name.startswith(folders)}
        start = (
            () if step.name == "base" else (ImageSetting(f"FROM {parent.tag}"), ImageSetting("ARG REBUILD"))
        )
        arguments = {"REBUILD": self._rebuild_token} if work.rebuild else {}
        output = bytearray()

        def log(data: bytes) -> None:
            work.log(data)
            output.extend(data)
            del output[:-_OUTPUT_KEPT]

        def make(tag: str) -> None:
            build = Build(replace(step, actions=(*start, *step.actions)), context, tag, arguments)
            if not self.builder.build(build, log, work.cancel):
                raise BuildFailed(step.name, output.decode(errors="replace"))

        return self._layer(work, parent, step.name, (step, _fingerprint(context)), make)

    def _layer(
        self, work: _Work, parent: _Image, title: str, inputs: object, make: Callable[[str], None]
    ) -> _Image:
        """The image that these inputs make of the parent. A build waits while another is making it."""
        tag = f"{REPOSITORY}:{_digest(parent.id, inputs)}"
        self._usage.add(work.name, {f"image {tag}": 0})
        with self._alone(tag, work.cancel):
            image = None if work.rebuild and tag not in self._rebuilt else self._image(tag)
            if image is None:
                work.log(f"{STEP_HEADING}{title}\n".encode())
                make(tag)
                self._rebuilt.add(tag)
                image = self._image(tag)
        if image is None:
            raise HostFault("the engine stopped in the middle of a build")
        self._usage.add(work.name, {f"image {tag}": image.size - parent.size})
        return image

    @contextlib.contextmanager
    def _alone(self, name: str, cancel: threading.Event) -> Iterator[None]:
        lock = self._locks[name]
        while not lock.acquire(timeout=0.05):
            if cancel.is_set():
                raise Cancelled
        try:
            yield
        finally:
            lock.release()

    def _trim(self, image: str, cancel: threading.Event) -> None:
        """Keep the cache under its size. `image` serves to reach the volume."""

        def discard(name: str, parts: list[str]) -> bool:
            folders = [part.split()[1] for part in parts if part.startswith("folder ")]
            with self._engine.faults():
                mounted = str([each["Mounts"] for each in self._engine.api.containers(all=True)])
                if any(folder in mounted for folder in folders):  # by a client on another machine
                    return False
                (self._notes / f"{name}.json").unlink(missing_ok=True)
                for tag in reversed([part.split()[1] for part in parts if part.startswith("image ")]):
                    try:
                        self._engine.api.remove_image(tag)
                    except docker.errors.NotFound:
                        pass
                    except docker.errors.APIError:  # a container has it
                        return False
            if folders:
                self._volume.remove(image, folders, cancel)
            return True

        if self._usage.trim(self._site.cache_size, discard):
            self._volume.remove_unused_wheels(image, cancel)
            self.builder.drop_cache()

    def _volume_created(self) -> str | None:
        return (self._volume.inspect() or {}).get("CreatedAt")

    def _image(self, reference: str) -> _Image | None:
        with self._engine.faults():
            try:
                found = self._engine.api.inspect_image(reference)  # type: ignore[no-untyped-call]
            except docker.errors.APIError as error:
                if error.is_client_error():
                    return None
                raise
        return _Image(reference, found["Id"], found["Size"])

    def _pull(self, reference: str, log: Write, cancel: threading.Event) -> _Image:
        if image := self._image(reference):
            return image
        log(f"{STEP_HEADING}pulling {reference}\n".encode())
        with self._engine.streaming(cancel) as api:
            try:
                login = self._engine.login_for(reference, log)
                messages = api.pull(reference, stream=True, decode=True, auth_config=login)
                failure = first_error(_announcing_layers(messages, log))
            except docker.errors.APIError as error:
                failure = explanation(error)
        if image := self._image(reference):
            return image
        log(f"{failure}\n".encode())
        if _NO_SUCH_IMAGE.search(failure or ""):
            raise Unsupported(f"there is no image {reference}, or it needs `docker login`")
        raise BuildFailed("base", f"could not pull {reference}: {failure}")


def _announcing_layers(messages: Iterable[dict[str, Any]], log: Write) -> Iterator[dict[str, Any]]:
    """A pull's messages. Each layer's download is logged as uv logs a wheel's."""
    announced = set()
    for message in messages:
        layer, size = message.get("id"), message.get("progressDetail", {}).get("total")
        if message.get("status") == "Downloading" and size and layer not in announced:
            announced.add(layer)
            log(f"Downloading {layer} ({size / 2**20:.1f}MiB)\n".encode())
        elif message.get("status") == "Download complete":
            log(f" Downloaded {layer}\n".encode())
        yield message


def _can_mount(recipe: Recipe) -> bool:
    """Whether there are packages in a virtual environment, and no script means to change them."""
    is_local = any(step.reads_files for step in recipe.steps)
    return bool(recipe.steps) and not (
        is_local or recipe.conda or recipe.inherit or recipe.needs_pip or recipe.setup is not None
    )


def _name(base: _Image, context: Context) -> str:
    return _digest(base.id, _fingerprint(context))


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _fingerprint(context: Context) -> str:
    return _digest(
        [
            (name, file_mode(name, content), file_digest(content) if isinstance(content, Path) else content)
            for name, content in sorted(context.items())
        ]
    )
