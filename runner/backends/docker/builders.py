"""One build step as one image: with BuildKit where the client has it, and with the SDK otherwise."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from threading import Event, Thread
from typing import Any, Protocol

from runner.backends.base import Write
from runner.backends.docker.engine import Engine
from runner.build.context import Context, context_archive, private_build_arguments, private_settings
from runner.build.dockerfile import render_steps
from runner.build.steps import PACKAGE_CACHE, Run, Step
from runner.errors import Cancelled, HostFault
from runner.model import Site, Sources

_STEP_CONTAINER = re.compile(r"---> Running in (\w+)")
# BuildKit numbers every line, and times those of a command.
_COMMAND_OUTPUT = re.compile(rb"#\d+ \d+\.\d+ (.*\n)")
_ENGINES_OWN = re.compile(r"Driver: +docker\s.*Status: +running", re.DOTALL)
_BUILDKIT_NETWORKS = (None, "default", "host", "none")


@dataclass(frozen=True)
class Build:
    step: Step  # it starts with FROM, and the engine has that image
    context: Context
    tag: str
    arguments: Mapping[str, str]


class Builder(Protocol):
    def build(self, build: Build, log: Write, cancel: Event) -> bool:
        """Make the image. False if the step failed, and the log then says why."""

    def drop_cache(self) -> None:
        """Let go of the layers of images that have been removed."""


def choose_builder(engine: Engine, site: Site, sources: Sources) -> Builder:
    wanted = os.environ.get("DOCKER_BUILDKIT") != "0" and site.build_network in _BUILDKIT_NETWORKS
    if wanted and shutil.which("docker") and _has_buildkit(engine):
        return BuildKit(engine, site, sources)
    return SdkBuilder(engine, site, sources)


@dataclass
class BuildKit:
    engine: Engine
    site: Site
    sources: Sources

    def build(self, build: Build, log: Write, cancel: Event) -> bool:
        if not any(isinstance(action, Run) for action in build.step.actions):
            # Mounts serve only commands, and BuildKit would keep two more copies of the files.
            return SdkBuilder(self.engine, self.site, self.sources).build(build, log, cancel)
        mounts = ["--mount=type=secret,id=site"]
        if build.step.part == "packages":
            mounts.append(f"--mount=type=cache,id=repromatrix,target={PACKAGE_CACHE}")
        context = {**build.context, "Dockerfile": render_steps([build.step], mounts).encode()}
        arguments = {**self.sources.proxies, **build.arguments}
        command = _buildx_command(
            self.engine, "build", "--progress=plain", "--provenance=false", "--shm-size=1g",
            f"--tag={build.tag}", f"--network={self.site.build_network or 'default'}",
            "--secret=id=site,env=REPROMATRIX_SITE", *(f"--build-arg={name}" for name in arguments), "-",
        )  # fmt: skip
        variables = {**os.environ, **arguments, "REPROMATRIX_SITE": private_settings(self.sources) or "\n"}
        with (
            context_archive(context) as archive,
            subprocess.Popen(
                command, stdin=archive, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=variables,
                start_new_session=True,
            ) as process,
        ):  # fmt: skip
            Thread(target=_end_on_cancel, args=(process, cancel), daemon=True).start()
            errors = []
            for line in process.stdout or ():
                if output := _COMMAND_OUTPUT.fullmatch(line):
                    log(output[1])
                elif line.lower().startswith(b"error"):
                    errors.append(line.decode(errors="replace").strip())
        if cancel.is_set():
            raise Cancelled
        if process.returncode and not any("exit code: " in error for error in errors):
            raise HostFault(f"BuildKit failed: {' '.join(errors)}")
        if process.returncode:
            log(f"The command 'RUN' returned a non-zero code: {errors[-1].split()[-1]}\n".encode())
        return not process.returncode

    def drop_cache(self) -> None:
        """Prunes the records of our commands with those beneath them, and none of the user's builds."""
        with self.engine.faults(), self.engine.new_client(None) as api:
            records = {record["ID"]: record for record in api.df()["BuildCache"] or ()}
            ours = [name for name, record in records.items() if "with-site" in record["Description"]]
            for name in ours:
                parents = records[name].get("Parents") or [records[name].get("Parent")]
                ours += [parent for parent in parents if parent in records and parent not in ours]
            if ours:
                api.prune_builds(filters={"id": "|".join(ours)}, all=True)  # type: ignore[arg-type]


@dataclass
class SdkBuilder:
    engine: Engine
    site: Site
    sources: Sources

    def build(self, build: Build, log: Write, cancel: Event) -> bool:
        context = {**build.context, "Dockerfile": render_steps([build.step]).encode()}
        arguments = {**private_build_arguments(self.sources), **build.arguments}
        container, worked = "none", True
        try:
            with context_archive(context) as archive, self.engine.streaming(cancel) as api:
                # The SDK would run every credential helper, though a build pulls nothing:
                # https://github.com/docker/compose/issues/6435
                api._set_auth_headers = lambda headers: None  # type: ignore[attr-defined]
                for message in api.build(
                    fileobj=archive, custom_context=True, tag=build.tag, rm=True, forcerm=True, decode=True,
                    buildargs=arguments, network_mode=self.site.build_network, shmsize=1 << 30,
                ):  # fmt: skip
                    text = message.get("stream", "")
                    if error := first_error([message]):
                        worked, text = False, f"{error}\n"
                    if started := _STEP_CONTAINER.search(text):
                        container = started[1]
                    log(text.encode(errors="replace"))
        except Cancelled:
            # The engine removes it too, but only after this process may have gone.
            with contextlib.suppress(HostFault), self.engine.faults():
                self.engine.api.remove_container(container, force=True)
            raise
        return worked

    def drop_cache(self) -> None:
        """Its cache is the images themselves."""


def first_error(messages: Iterable[Mapping[str, Any]]) -> str | None:
    """The first error in the stream of a pull, push or build, which answer HTTP 200 even so."""
    errors = (message.get("errorDetail", {}).get("message") or message.get("error") for message in messages)
    return next(filter(None, errors), None)


def _buildx_command(engine: Engine, *arguments: str) -> list[str]:
    # Only the engine's own builder sees its images.
    return [*engine.command_line(), "buildx", "--builder=default", *arguments]


def _has_buildkit(engine: Engine) -> bool:
    command = _buildx_command(engine, "inspect")
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    return bool(_ENGINES_OWN.search(done.stdout))


def _end_on_cancel(process: subprocess.Popen[bytes], cancel: Event) -> None:
    while process.poll() is None:
        if cancel.wait(0.1):
            # The docker command passes no signal on to its plug-in.
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGTERM) if os.name == "posix" else process.terminate()
            return
