"""Run a job in a built environment, so that it can affect no other run."""

from __future__ import annotations

import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Event
from typing import Iterator

from . import apptainer, shells, variables
from .bytecode import SharedBytecode
from .environments import Built, Environments
from .errors import AgentError, Displaced, NeverStarted, NoHost
from .files import copy_tree
from .orders import RunOrder, calls_an_installer
from .processes import Command, Completion, Write, ask, end_marked, supervise
from .session import Scratch, Session

_FIRST_OUTPUT_BYTES = 400


@dataclass(frozen=True)
class _Launch:
    scratch: Scratch
    folder: Path
    variables: dict[str, str]
    prefix: list[str]  # goes before the shell
    shell: str


class Runner:
    def __init__(self, environments: Environments, session: Session) -> None:
        self._environments = environments
        self._session = session
        self._linked_to: set[str] = set()  # environments of which a private copy was made
        self._editable: dict[str, bool] = {}
        self._bytecode = SharedBytecode()

    def run(self, order: RunOrder, write: Write, cancel: Event) -> Completion:
        built = self._environments.open(order.folder)
        is_first = self._environments.take_if_new(built)
        if is_first:
            self._bytecode.offer(built)
        first_output = bytearray()

        def relay(chunk: bytes) -> None:
            first_output.extend(chunk[: _FIRST_OUTPUT_BYTES - len(first_output)])
            write(chunk)

        started = self._session.file_time()
        try:
            completion = self._supervise(order, built, relay, cancel)
        except NeverStarted as failure:
            raise AgentError(
                f"{failure}: {' '.join(first_output.decode(errors='replace').split())}"
            ) from failure
        if self._was_changed(built, started):
            self._environments.invalidate(built)
            raise Displaced("a run changed the shared environment; from now on each run gets its own copy")
        if is_first:
            self._bytecode.collect(built)
        return completion

    def _supervise(self, order: RunOrder, built: Built, write: Write, cancel: Event) -> Completion:
        preparing = self._prepare(order, built, self._needs_copy(built, order))
        with preparing as launch, shells.script_command(order.script, launch.scratch, launch.shell) as argv:
            limits = order.timeout, order.memory
            command = Command(
                _forked(launch.prefix + argv),
                launch.folder,
                launch.variables,
                launch.scratch.mark,
                *limits,
                minds_pauses=True,
            )
            return supervise(command, write, cancel)

    def shell(self, order: RunOrder) -> int:
        built = self._environments.open(order.folder)
        with self._prepare(order, built, private=True) as launch:
            argv = launch.prefix + shells.interactive_command(launch.scratch, launch.shell)
            try:
                return subprocess.call(
                    argv, cwd=launch.folder, env={**launch.variables, **variables.terminal()}
                )
            finally:
                end_marked(launch.scratch.mark)

    @contextmanager
    def _prepare(self, order: RunOrder, built: Built, private: bool) -> Iterator[_Launch]:
        prefix = _confinement(order, in_container=built.container is not None)
        with ExitStack() as stack:
            scratch = stack.enter_context(self._session.scratch(order.run_id))
            if private and built.container is None:
                self._linked_to.add(built.path)
                own = shared = stack.enter_context(self._environments.private_copy(built))
            else:
                own, shared = scratch.folder, built.folder
                for name in ("work", "home"):
                    copy_tree(f"{shared}/{name}", f"{own}/{name}")
            if built.container is not None:
                entry, given = stack.enter_context(apptainer.entered(built.container, order, scratch))
                yield _Launch(scratch, own / "work", given, prefix + entry, "bash")
            else:
                given = variables.controlled(shared / "venv", built.inherit, own / "home", scratch.temporary)
                given = variables.overlay(given, variables.of_job(order))
                yield _Launch(scratch, own / "work", given, prefix, shells.program())

    def _needs_copy(self, built: Built, order: RunOrder) -> bool:
        if built.path not in self._editable:
            name = built.folder.name.encode()
            self._editable[built.path] = any(name in path.read_bytes() for path in built.path_files())
        # A wrapper may carry the user's script in a variable.
        installs = any(calls_an_installer(text or "") for text in (order.script, *order.variables.values()))
        return self._editable[built.path] or installs or self._environments.is_unshared(built)

    def _was_changed(self, built: Built, since: int) -> bool:
        """Whether this run or another changed the environment, and this one may have seen it."""
        contents = built.current_contents(since, is_linked_to=built.path in self._linked_to)
        return (built.current_listing(), contents) != (built.listing, built.contents)


def _forked(argv: list[str]) -> list[str]:
    """The command as a child of a small shell. Linux starts a process's ru_maxrss at its parent's peak."""
    if sys.platform != "linux":
        return argv
    # The shell outlasts the signals that end a run, and adds no line of its own about a crash.
    script = 'trap : TERM ABRT INT HUP; exec 3>&2 2>/dev/null; (exec "$@" 2>&3 3>&-); exit'
    return ["/bin/sh", "-c", script, "sh", *argv]


def _confinement(order: RunOrder, in_container: bool) -> list[str]:
    """What to put before the command to keep the job's limits. A limit that cannot be kept is refused."""
    if sys.platform != "linux" and (order.memory or order.offline):
        raise NoHost("`memory` and `network: none` need Linux or a container")
    offline = order.offline and not in_container  # Apptainer has its own way, which needs no permission
    return _namespaces(offline, order.shm) if sys.platform == "linux" and (offline or order.shm) else []


@lru_cache(maxsize=None)
def _namespaces(offline: bool, shm: int | None) -> list[str]:
    source = shells.resource("confine.py").decode()
    argv = [sys.executable, "-I", "-S", "-c", source, "offline" if offline else "online", str(shm or "-")]
    code, _, errors = ask([*argv, "true"])
    if code:
        limit = "`network: none`" if offline else "`shm`"
        cause = errors.strip().rpartition("\n")[2]
        raise NoHost(f"{limit} needs a container or user namespaces, which this host denies: {cause}")
    return argv
