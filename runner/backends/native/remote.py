"""Virtual environments on a host that is reached over ssh, and needs nothing but Python."""

import base64
import platform
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from secrets import token_hex
from threading import Event, Lock
from typing import Any

from uv import find_uv_bin

from runner.backends.base import Job, Write
from runner.backends.native.base import AgentBackend
from runner.backends.native.link import LOADER, Link, NotStarted, opening_line
from runner.backends.native.orders import run_order
from runner.backends.ssh import ssh_command
from runner.build.installer import without_local_paths
from runner.errors import Cancelled, HostFault, InputError
from runner.model import Host, Recipe, Sources

# Relative to the home folder. Not `native`: a shared home may hold a local cache there too.
_DEFAULT_WORKDIR = ".cache/repromatrix/remote"
_FIRST_PIECE, _LARGEST_PIECE = 256 << 10, 4 << 20


class RemoteBackend(AgentBackend):
    _role = "native"

    def __init__(self, host: Host, sources: Sources) -> None:
        super().__init__(host, sources if host.address == "local" else without_local_paths(sources))
        self._link: Link | None = None
        self._connecting = Lock()
        self._failure: HostFault | None = None
        self._python_command: str | None = None
        self._delivering = Lock()
        self._delivered: dict[tuple[Link, Path], str] = {}
        self._providing_uv = Lock()
        self._offered_uv: Link | None = None

    def _send(self, operation: str, arguments: dict[str, Any], write: Write, cancel: Event) -> Any:
        return self._connected().call(operation, arguments, write, cancel)

    def _connected(self) -> Link:
        failed_before = self._failure
        with self._connecting:
            if self._link is not None and self._link.is_up:
                return self._link
            # Threads that waited for a failing attempt share its failure, or each would wait again.
            if self._failure is not failed_before:
                raise HostFault(str(self._failure))
            try:
                self._link = self._connect(opening_line(self._role, self._host.workdir or _DEFAULT_WORKDIR))
            except HostFault as failure:
                self._failure = failure
                raise
            return self._link

    def _connect(self, opening: bytes) -> Link:
        """Start the agent, trying each command for Python, since the host's system and shell are unknown."""
        failures = []
        for python in [self._python_command] if self._python_command else _python_commands(self._host.python):
            try:
                link = Link([*ssh_command(self._host.address), f'{python} -c "{LOADER}"'], opening)
            except NotStarted as failure:
                failures.append(failure)
            else:
                self._python_command = python
                return link
        advice = "install one, or set `python` in the hosts file"
        raise HostFault(f"no Python 3.7 or later started there ({failures[0]}); {advice}")

    def _deliver(self, path: Path) -> str:
        with self._delivering:
            key = (self._connected(), path)
            if key not in self._delivered:
                self._delivered[key] = self._upload(path, Event())
            return self._delivered[key]

    def _upload(self, path: Path, cancel: Event) -> str:
        name, size = token_hex(6), _FIRST_PIECE
        with path.open("rb") as file:
            while not cancel.is_set():
                started, offset, piece = time.monotonic(), file.tell(), file.read(size)
                target = self._call(
                    "receive", name=name, offset=offset, data=base64.b64encode(piece).decode()
                )
                if len(piece) < size:
                    return str(target)
                # Large pieces hide latency; small ones let heartbeats through a slow connection.
                if time.monotonic() - started < 0.5:
                    size = min(size * 2, _LARGEST_PIECE)
        raise Cancelled

    def _make(self, recipe: Recipe, log: Write, cancel: Event, rebuild: bool) -> Any:
        self._provide_uv(recipe, cancel)
        return super()._make(recipe, log, cancel, rebuild)

    def _provide_uv(self, recipe: Recipe, cancel: Event) -> None:
        """Copy our uv to a host of the same platform that has none. Other hosts without uv use pip."""
        with self._providing_uv:
            needed = recipe.steps or recipe.needs_pip or recipe.python
            if self._offered_uv is self._connected() or not needed:
                return
            if self._call("uv_wanted_for") == [sys.platform, platform.machine()]:
                self._call("adopt_uv", source=self._upload(Path(find_uv_bin()), cancel))
            self._offered_uv = self._link

    def shell(self, job: Job) -> int:
        def attempt(folder: str) -> int:
            _, archive, request = self._call("prepare_shell", order=run_order(job, folder))
            command = f"{self._python_command} {_quoted(archive)} shell {_quoted(request)}"
            return subprocess.call([*ssh_command(self._host.address, terminal=True), command])

        return self._in_environment(job, attempt, Event())

    def close(self) -> None:
        if self._link is not None:
            self._link.close()


def _python_commands(python: str | None) -> Iterator[str]:
    if python is None:
        yield from ("python3", "python", "py -3")
        return
    yield _quoted(python)
    if _quoted(python).startswith('"'):
        yield f"& {_quoted(python)}"  # where PowerShell is the host's login shell


def _quoted(path: str) -> str:
    if path.startswith("~/"):
        return f"~/{shlex.quote(path[2:])}"
    if path.startswith("/") or shlex.quote(path) == path:
        return shlex.quote(path)
    # Inside double quotes, these would still mean something to cmd, PowerShell or sh.
    if any(character in path for character in '"%$`\n') or path.endswith("\\"):
        raise InputError(f'{path!r} cannot be passed to a remote shell; use a full path without " % $ or `')
    return f'"{path}"'
