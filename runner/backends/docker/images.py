"""Pulling base images and building environments on them."""

import contextlib
import hashlib
import re
import secrets
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import docker

from runner.backends.base import Write
from runner.backends.docker.engine import Engine, explanation
from runner.build.context import Context, build_context, context_archive, file_mode, private_build_arguments
from runner.build.steps import Copy, Step, build_steps
from runner.errors import BuildFailed, Cancelled, HostFault, Unsupported
from runner.files import file_digest
from runner.model import Recipe, Site, Sources

REPOSITORY = "repromatrix/environment"

_STEP = re.compile(r"step (\d+)/\d+ ?:", re.IGNORECASE)
_STEP_CONTAINER = re.compile(r"---> Running in (\w+)")
_NO_SUCH_IMAGE = re.compile(
    r"manifest unknown|not found|repository does not exist|no matching manifest|name unknown|"
    r"invalid reference format",
    re.IGNORECASE,
)
_OUTPUT_KEPT = 64_000


class Images:
    def __init__(self, engine: Engine, site: Site, sources: Sources, arch: str) -> None:
        self._engine, self._site, self._sources, self._arch = engine, site, sources, arch
        self._layer_locks = _LayerLocks()
        # One value for the whole invocation, so that rebuilt environments still share their layers.
        self._rebuild_token = secrets.token_hex(4)

    def tag_for(self, recipe: Recipe) -> str | None:
        """The tag of the recipe's image on the current base image. None until that has been pulled."""
        base = self._id_of(recipe.base_image or "")
        return base and _tag(build_context(recipe, self._sources, self._arch), base)

    def find(self, recipe: Recipe) -> str | None:
        """The id of the recipe's image, if it has been built on the current base image."""
        tag = self.tag_for(recipe)
        return tag and self._id_of(tag)

    def build(self, recipe: Recipe, log: Write, cancel: threading.Event, *, rebuild: bool) -> str:
        context = build_context(recipe, self._sources, self._arch)
        tag = _tag(context, self._pull(recipe.base_image or "", log, cancel))
        arguments = private_build_arguments(self._sources)
        if rebuild:
            arguments["REBUILD"] = self._rebuild_token
        self._build(build_steps(recipe, self._sources), context, tag, arguments, log, cancel)
        if image := self._id_of(tag):
            return image
        raise HostFault("the engine stopped in the middle of a build")

    def _id_of(self, reference: str) -> str | None:
        with self._engine.faults():
            try:
                return str(self._engine.api.inspect_image(reference)["Id"])  # type: ignore[no-untyped-call]
            except docker.errors.APIError as error:
                if error.is_client_error():
                    return None
                raise

    def _pull(self, reference: str, log: Write, cancel: threading.Event) -> str:
        if image := self._id_of(reference):
            return image
        log(f"pulling {reference}\n".encode())
        with self._engine.streaming(cancel) as api:
            try:
                failure = first_error(api.pull(reference, stream=True, decode=True))
            except docker.errors.APIError as error:
                failure = explanation(error)
        if image := self._id_of(reference):
            return image
        log(f"{failure}\n".encode())
        if _NO_SUCH_IMAGE.search(failure or ""):
            raise Unsupported(f"there is no image {reference}, or it needs `docker login`")
        raise BuildFailed("base", f"could not pull {reference}: {failure}")

    def _build(
        self,
        steps: list[Step],
        context: Context,
        tag: str,
        arguments: dict[str, str],
        log: Write,
        cancel: threading.Event,
    ) -> None:
        progress = _Progress(log)
        layers = _layer_keys(steps, context)
        try:
            with (
                self._layer_locks.hold(layers, cancel) as held,
                context_archive(context) as archive,
                self._engine.streaming(cancel) as api,
            ):
                for message in api.build(
                    fileobj=archive, custom_context=True, tag=tag, rm=True, forcerm=True, decode=True,
                    buildargs=arguments, network_mode=self._site.build_network, shmsize=1 << 30,
                ):  # fmt: skip
                    progress.read(message)
                    self._layer_locks.release(held, made=layers[: progress.index])
        except Cancelled:
            # The engine removes it too, but only after this process may have gone.
            with contextlib.suppress(HostFault), self._engine.faults():
                self._engine.api.remove_container(progress.container or "none", force=True)
            raise
        if progress.failed:
            names = [step.name for step in steps for _ in step.actions]
            raise BuildFailed(names[progress.index], progress.output)


def first_error(messages: Iterable[Mapping[str, Any]]) -> str | None:
    """The first error in the stream of a pull, push or build, which answer HTTP 200 even so."""
    errors = (message.get("errorDetail", {}).get("message") or message.get("error") for message in messages)
    return next(filter(None, errors), None)


class _Progress:
    """Follows a build's stream: which instruction it is at, and what that one has printed."""

    def __init__(self, log: Write) -> None:
        self._log = log
        self.index = 0
        self.output = ""
        self.container: str | None = None
        self.failed = False

    def read(self, message: Mapping[str, Any]) -> None:
        text = message.get("stream", "")
        if error := first_error([message]):
            self.failed, text = True, f"{error}\n"
        self._log(text.encode(errors="replace"))
        if (step := _STEP.match(text)) and int(step[1]) == self.index + 2:
            self.index, self.output = self.index + 1, ""
        elif container := _STEP_CONTAINER.search(text):
            self.container = container[1]
        else:
            self.output = (self.output + text)[-_OUTPUT_KEPT:]


class _LayerLocks:
    """Makes a build wait while another is making a layer that both need.

    The engine would make such a layer twice, and the images would then not share it.
    """

    def __init__(self) -> None:
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._made: set[str] = set()

    @contextlib.contextmanager
    def hold(self, layers: list[str], cancel: threading.Event) -> Iterator[set[str]]:
        held: set[str] = set()
        try:
            for layer in layers:  # every build goes from its base outward, so none can deadlock
                while layer not in self._made and layer not in held:
                    if self._locks[layer].acquire(timeout=0.05):
                        held.add(layer)
                    elif cancel.is_set():
                        raise Cancelled
                self.release(held, made=self._made & held)
            yield held
        finally:
            for layer in held:
                self._locks[layer].release()

    def release(self, held: set[str], made: Iterable[str]) -> None:
        for layer in held.intersection(made):
            self._made.add(layer)
            held.remove(layer)
            self._locks[layer].release()


def _layer_keys(steps: list[Step], context: Context) -> list[str]:
    """One key for each action, equal in two builds that would make the same layer."""
    keys, digest = [], hashlib.sha256()
    for action in (action for step in steps for action in step.actions):
        digest.update(ascii(action).encode())
        if isinstance(action, Copy):
            digest.update(_fingerprint(context, action.folder))
        keys.append(digest.hexdigest())
    return keys


def _tag(context: Context, base_id: str) -> str:
    return f"{REPOSITORY}:{hashlib.sha256(base_id.encode() + _fingerprint(context)).hexdigest()[:16]}"


def _fingerprint(context: Context, folder: str = "") -> bytes:
    digest = hashlib.sha256()
    for name in sorted(name for name in context if name.startswith(folder)):
        content = context[name]
        digest.update(f"{name}\0{file_mode(name, content)}\0".encode())
        if isinstance(content, Path):
            content = bytes.fromhex(file_digest(content))
        digest.update(content)
    return digest.digest()
