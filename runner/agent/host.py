"""The operations that a back end may ask of a host."""

from __future__ import annotations

import base64
import os
import platform
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from threading import Event, Lock
from typing import Any

from . import nvidia, probe, wheels
from .building import Builder, check_system_packages, uv_command
from .environments import Built, Environments, digest, forget_environment
from .errors import AgentError, Unsupported
from .files import children, locked, remove, size_of, write_json
from .orders import BuildOrder, RunOrder
from .processes import Write, ask
from .pythons import Python, Pythons
from .runs import Runner
from .session import Session, clear
from .trees import build_commit
from .usage import Usage, wheel_parts
from .variables import SCRIPTS, WINDOWS

ARCHIVE = str(Path(__file__).parent.parent)  # where the agent was shipped: its zip

_UV = "uv.exe" if WINDOWS else "uv"
_OLDEST_UV = (0, 10)


class HostAgent:
    """Each public method is an operation. Those that take long also take `write` and `cancel`."""

    def __init__(
        self, root: str, python: str | None = None, uv: str | None = None, sessions: str | None = None
    ) -> None:
        self._root = Path(root)
        self._uv = uv
        self._session = Session(Path(sessions) if sessions else self._root / "runs")
        self._pythons = Pythons(self._root / "pythons", python)
        self._environments = Environments(self._root / "envs", self._session)
        self._runner = Runner(self._environments, self._session)
        self._usage = Usage(self._root / "usage", self._session)
        self._rebuilt: set[str] = set()  # what commits are built on is rebuilt once for all of them
        self._rebuilding = Lock()

    def call(self, operation: str, arguments: dict[str, Any], write: Write, cancel: Event) -> Any:
        method = getattr(self, operation)
        if "cancel" in method.__annotations__:
            arguments = {**arguments, "write": write, "cancel": cancel}
        try:
            return method(**arguments)
        except OSError as error:
            raise AgentError(str(error)) from error

    def describe(self) -> dict[str, Any]:
        return {
            "platform": {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux"),
            "os": probe.operating_system(),
            "arch": platform.machine(),
            "python": self._pythons.own().version,
            "cpus": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
            "visible_gpus": nvidia.visible_here(),
        }

    def query(self, argv: list[str]) -> tuple[int, str, str]:
        return ask(argv)

    def uv_wanted_for(self) -> list[str] | None:
        """The kind of machine that this is, if it has no uv."""
        return None if self._find_uv() else [sys.platform, platform.machine()]

    def adopt_uv(self, source: str) -> None:
        (self._root / "tools").mkdir(exist_ok=True)
        Path(source).chmod(0o755)
        Path(source).replace(self._root / "tools" / _UV)

    def receive(self, name: str, offset: int, data: str) -> str:
        """Add to a file that lasts as long as the session, and return its path."""
        path = self._session.folder / f"received.{name}"
        with path.open("ab") as file:
            if file.tell() != offset:
                raise AgentError("the link was lost while a file was being sent")
            file.write(base64.b64decode(data))
        return str(path)

    def find(self, order: dict[str, Any]) -> dict[str, Any] | None:
        wanted = BuildOrder(**order)
        python = self._interpreter(wanted)
        built = self._environments.find(_key(wanted, python)) if python else None
        return vars(built) if built else None

    def build(
        self, order: dict[str, Any], rebuild: bool, limit: int | None, write: Write, cancel: Event
    ) -> dict[str, Any]:
        """Then removes the least recently used environments, until the cache holds `limit` bytes."""
        wanted = BuildOrder(**order)
        check_system_packages(wanted.apt)
        found = self._find_uv()
        uv = uv_command(found, self._root / "uv") if found else None
        with self._session.scratch() as scratch:
            python = self._interpreter(wanted) or self._pythons.fetch(
                wanted, self._uv, scratch, write, cancel
            )

            def make(folder: Path) -> Built:
                if uv:
                    self._mend_cache(cancel)
                builder = Builder(wanted, python, uv, folder, scratch, write, cancel)
                facts = builder.build()
                return Built(
                    str(folder), facts, str(builder.site_packages.relative_to(folder)), wanted.inherit
                )

            def install(folder: Path, log: Write) -> None:
                Builder(wanted, python, uv, folder, scratch, log, cancel).install_commit(self._root / "pip")

            def make_with_commit(folder: Path) -> Built:
                assert wanted.checkout is not None
                key = _key(replace(wanted, key=wanted.checkout["base"]), python)
                with self._rebuilding:
                    base = self._environments.obtain(key, make, rebuild and key not in self._rebuilt, cancel)
                    self._rebuilt.add(key)
                with self._usage.using(base.folder.name):
                    build_commit(base, wanted.checkout, folder, install, self._session, write, cancel)
                facts = Builder(wanted, python, uv, folder, scratch, write, cancel).probe()
                return Built(str(folder), facts, base.site_packages, wanted.inherit)

            maker = make_with_commit if wanted.checkout else make
            built = self._environments.obtain(_key(wanted, python), maker, rebuild, cancel)
        with self._usage.using(built.folder.name):
            if limit:
                self._trim(limit, cancel)
        return vars(built)

    def run(self, order: dict[str, Any], write: Write, cancel: Event) -> dict[str, Any]:
        with self._usage.using(Path(order["folder"]).name):
            return vars(self._runner.run(RunOrder(**order), write, cancel))

    def shell(self, order: dict[str, Any]) -> int:
        with self._usage.using(Path(order["folder"]).name):
            return self._runner.shell(RunOrder(**order))

    def prepare_shell(self, order: dict[str, Any], scheduled: bool = False) -> list[str]:
        """Python, the agent's zip and the request for it, for a second connection that has a terminal."""
        self._environments.open(order["folder"])
        request = self._session.folder / "shell.json"
        write_json(request, {"root": str(self._root), "order": order, "scheduled": scheduled})
        return [sys.executable, ARCHIVE, str(request)]

    def recover(self, run_id: str) -> None:
        self._session.recover(run_id)

    def leftovers(self) -> list[dict[str, Any]]:
        return [{"kind": kind, "path": str(path), "size": size_of(path)} for kind, path in self._removable()]

    def discard(self, kind: str, path: str) -> None:
        """Remove a leftover, unless it has come into use since it was listed."""
        if (kind, Path(path)) in self._removable():
            {"environment": forget_environment, "remains of a run": clear}.get(kind, remove)(Path(path))
            self._usage.forget(Path(path).name)

    def close(self) -> None:
        self._session.close()

    def _mend_cache(self, cancel: Event) -> None:
        cache = self._root / "uv"
        for built in self._environments.that_changed_the_cache():
            with locked(cache / ".lock", cancel):
                wheels.remove_edited(cache, built.edited_inodes())
            remove(built.folder.with_suffix(".json"))

    def _trim(self, limit: int, cancel: Event) -> None:
        envs, cache = self._root / "envs", self._root / "uv"

        def measure(name: str) -> dict[str, int]:
            described = wheels.describe(envs / name, envs / name / "venv")
            return {name: described["own"], **wheel_parts(described)}

        def discard(name: str, parts: list[str]) -> bool:
            forget_environment(envs / name)
            return True

        self._usage.track(lambda: [path.stem for path in envs.glob("*-*.json")], measure)
        if self._usage.trim(limit, discard):
            with locked(cache / ".lock", cancel):  # uv holds it while it installs
                wheels.remove_unused(cache, list(envs.glob("*/venv")))

    def _removable(self) -> list[tuple[str, Path]]:
        found = [("environment", folder) for folder in self._environments.unused()]
        found += [("remains of a run", folder) for folder in self._session.abandoned()]
        if not self._session.in_use():
            shared = {
                "uv": "package cache",
                "conda": "conda's cache",
                "pip": "pip's cache",
                "pythons": "fetched Pythons",
                "tools": "copy of uv",
            }
            found += [(shared[path.name], path) for path in children(self._root) if path.name in shared]
        return found

    def _find_uv(self) -> str | None:
        if self._uv is None:
            own = Path(self._pythons.own().executable).parent
            folders = (self._root / "tools", own, own / SCRIPTS, Path.home() / ".local" / "bin")
            candidates = [shutil.which(_UV), *(str(folder / _UV) for folder in folders)]
            self._uv = next((uv for uv in candidates if uv and _is_recent_uv(uv)), None)
        return self._uv

    def _interpreter(self, order: BuildOrder) -> Python | None:
        if not order.inherit:
            return self._pythons.find(order.python)
        own = self._pythons.own()
        if order.python and not own.is_version(order.python):
            raise Unsupported(f"the host's own packages are for Python {own.version}, not {order.python}")
        return own


def _key(order: BuildOrder, python: Python) -> str:
    # Installing or removing one of the host's own packages touches its folder.
    inherited = [(folder, Path(folder).stat().st_mtime_ns) for folder in python.folders if order.inherit]
    # A home folder may be shared between hosts that differ.
    return digest(
        order.key, python.executable, python.version, inherited, probe.operating_system(), platform.machine()
    )


def _is_recent_uv(uv: str) -> bool:
    code, output, _ = ask([uv, "--version"], seconds=15)
    numbers = "".join(output.split()[1:2]).split(".")[:2]
    return code == 0 and all(map(str.isdigit, numbers)) and tuple(map(int, numbers)) >= _OLDEST_UV
