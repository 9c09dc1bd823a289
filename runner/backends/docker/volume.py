"""The engine's volume for packages: uv's cache, and virtual environments that hard-link to it."""

import contextlib
import json
import os
import secrets
import shlex
import socket
from collections.abc import Iterator, Mapping, Sequence
from threading import Event
from typing import Any

import docker
from docker.types import LogConfig, Mount

from runner.backends.base import Write
from runner.backends.docker.containers import OWNER_LABEL, RUN_LABEL
from runner.backends.docker.engine import Engine
from runner.build.context import private_build_arguments
from runner.build.script import STEP_HEADING, render_script
from runner.build.steps import PACKAGE_CACHE, TOOLS, VENV, Step
from runner.errors import BuildFailed, HostFault
from runner.model import Site, Sources

VOLUME = "repromatrix-packages"
BUILD_RUN_ID = "build"  # an environment belongs to no one run

_FOLDERS = f"{PACKAGE_CACHE}/envs"
_WHEELS = f"python -I {TOOLS}/wheels.py"
_OUTPUT_KEPT = 64_000
# Hard links do not cross mounts, so the environment is reached through a symbolic link. Its folder's name is
# never used twice, since the same steps may install other packages later; `$link` marks it as finished.
_INSTALL = f"""\
failed() {{ rm -rf "$new"; exit 1; }}
build_step() {{ /bin/sh -c "$1" || {{ echo "The command 'RUN' returned a non-zero code: $?"; false; }}; }}
if [ ! -d "$link" ]; then
new=$link.$unique
mkdir -p {_FOLDERS} && cp -a {VENV} "$new" && rm -r {VENV} && ln -s "$new" {VENV} || failed
%s
ln -sT "$new" "$link" 2>/dev/null || {{ ln -sfn "$link" {VENV}; rm -rf "$new"; }}
fi
echo; {_WHEELS} describe "$(readlink "$link")"
"""


class Volume:
    def __init__(self, engine: Engine, site: Site, sources: Sources) -> None:
        self._engine, self._site, self._sources = engine, site, sources

    def inspect(self) -> dict[str, Any] | None:
        with self._engine.faults(), contextlib.suppress(docker.errors.NotFound):
            return dict(self._engine.api.inspect_volume(VOLUME))
        return None

    def path_of(self, folder: str) -> str:
        """Where the engine's machine has the folder."""
        return f"{(self.inspect() or {}).get('Mountpoint')}/envs/{folder}"

    def install(self, image: str, steps: Sequence[Step], key: str, log: Write, cancel: Event) -> Any:
        """Follow the steps in a copy of the image's environment. Returns what `wheels.describe` finds."""
        script = f"link={_FOLDERS}/{key} unique={secrets.token_hex(4)}\n" + _INSTALL % render_script(
            steps, ""
        )
        output, heading = bytearray(), STEP_HEADING.encode()
        name = steps[0].name

        def write(line: bytes) -> None:
            nonlocal name
            if line.startswith(heading):
                name = line.removeprefix(heading).decode(errors="replace").strip()
                output.clear()
            output.extend(line)
            del output[:-_OUTPUT_KEPT]
            if not line.startswith(b'{"folder"'):
                log(line)

        variables = private_build_arguments(self._sources)
        with self._container(image, script, self._site.build_network, variables) as container:
            if self._finish(container, write, cancel):
                raise BuildFailed(name, output.decode(errors="replace"))
        return json.loads(output.splitlines()[-1])

    def copy_to_layer(self, image: str, folder: str, wheel: str | None, tag: str, cancel: Event) -> None:
        """Make an image that adds one wheel of the folder to `image`, or with None all that it lacks."""
        source = f"{_FOLDERS}/{folder}"
        script = (
            f"{_WHEELS} copy {source} {shlex.quote(wheel)} {VENV}" if wheel else f"cp -au {source}/. {VENV}"
        )
        # An image takes over the labels of the container that it was made from, so this one has none.
        with self._container(image, script, labelled=False) as container:
            self._check(container, cancel)
            with self._engine.faults(), self._engine.new_client(None) as api:
                repository, version = tag.split(":")
                api.commit(container, repository, version, changes=["ENTRYPOINT []", 'CMD ["bash"]'])

    def remove(self, image: str, keys: Sequence[str], cancel: Event) -> None:
        # Renamed first, so that no container starts in a half-removed one.
        script = "".join(
            f'rm -f {link}; for each in {link}.*; do mv "$each" "$each.removed"; done; rm -rf {link}.*\n'
            for link in (f"{_FOLDERS}/{key}" for key in keys)
        )
        with self._container(image, script) as container:
            self._check(container, cancel)

    def remove_unused_wheels(self, image: str, cancel: Event) -> None:
        """Waits for installs that are under way: uv holds the same lock."""
        script = f"for uv in {PACKAGE_CACHE}/uv-*; do flock $uv/.lock {_WHEELS} remove $uv {_FOLDERS}; done"
        with self._container(image, script) as container:
            self._finish(container, lambda _: None, cancel)  # an image without Python leaves it to the next

    @contextlib.contextmanager
    def _container(
        self,
        image: str,
        script: str,
        network: str | None = "none",
        variables: Mapping[str, str] | None = None,
        *,
        labelled: bool = True,
    ) -> Iterator[str]:
        labels = {RUN_LABEL: BUILD_RUN_ID, OWNER_LABEL: f"{socket.gethostname()}:{os.getpid()}"}
        with self._engine.faults():
            api = self._engine.api
            container = api.create_container(
                image,
                command=["bash", "-c", f"exec 2>&1\n{script}"],
                entrypoint=[""],
                environment=dict(variables or {}),
                labels=labels if labelled else {},
                healthcheck={"test": ["NONE"]},
                use_config_proxy=network != "none",
                host_config=api.create_host_config(
                    mounts=[Mount(PACKAGE_CACHE, VOLUME)],
                    network_mode=network,
                    shm_size=1 << 30,
                    log_config=LogConfig(type="none"),
                ),
            )["Id"]
        try:
            yield container
        finally:
            with contextlib.suppress(HostFault), self._engine.faults():
                api.remove_container(container, force=True, v=True)

    def _finish(self, container: str, write: Write, cancel: Event) -> int:
        """Start the container, pass on its output line by line, and return its exit code."""
        with self._engine.streaming(cancel) as api:
            stream, rest = api.attach(container, stream=True), b""
            api.start(container)
            for chunk in stream:
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    write(line + b"\n")
        with self._engine.faults():
            code = int(self._engine.api.wait(container, timeout=30)["StatusCode"])
        if code >= 128:  # the script ends with 1 when a step is killed
            raise HostFault("the container of a build was stopped from outside")
        return code

    def _check(self, container: str, cancel: Event) -> None:
        output = bytearray()
        if self._finish(container, output.extend, cancel):
            raise HostFault(
                f"in the volume {VOLUME}: {' '.join(output.decode(errors='replace').split()[-40:])}"
            )
