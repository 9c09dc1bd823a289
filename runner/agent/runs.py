"""Run a job in a built environment, so that it can affect no other run."""

from __future__ import annotations

import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from threading import Event
from typing import Iterator

from . import shells, variables
from .environments import Built, Environments
from .errors import Disturbed, Refused
from .files import copy_tree
from .orders import RunOrder
from .processes import Command, Ending, Write, ask, end_marked, supervise
from .session import Scratch, Session

_INSTALLS = re.compile(r"\b(pip[\d.]*|uv|setup\.py)\b.*\b(install|uninstall|sync|develop)\b")
_CHECKING_SHARE = 0.05  # of a run's time, for looking at every file of its environment


class Runner:
    def __init__(self, environments: Environments, session: Session) -> None:
        self._environments = environments
        self._session = session
        self._checking_seconds: dict[tuple[str, str], float] = {}
        self._editable: dict[str, bool] = {}

    def run(self, order: RunOrder, write: Write, cancel: Event) -> Ending:
        built = self._environments.open(order.folder)
        confinement = _confinement(order)
        place = self._place(order, built, self._needs_copy(built, order))
        with place as (scratch, folder, given), shells.script_command(order.script, scratch) as argv:
            command = Command(confinement + argv, folder, given, scratch.mark, order.timeout, order.memory)
            ending = supervise(command, write, cancel)
        if self._was_changed(built, order.script, ending.seconds):
            self._environments.spoil(built)
            raise Disturbed("a run changed the shared environment; from now on each run gets its own copy")
        return ending

    def shell(self, order: RunOrder) -> int:
        built = self._environments.open(order.folder)
        with self._place(order, built, private=True) as (scratch, folder, given):
            terminal = variables.overlay(given, variables.terminal())
            argv = [*_confinement(order), *shells.interactive_command(scratch)]
            try:
                return subprocess.call(argv, cwd=folder, env=terminal)
            finally:
                end_marked(scratch.mark)

    @contextmanager
    def _place(
        self, order: RunOrder, built: Built, private: bool
    ) -> Iterator[tuple[Scratch, Path, dict[str, str]]]:
        with ExitStack() as stack:
            scratch = stack.enter_context(self._session.scratch(order.run_id))
            if private:
                own = shared = stack.enter_context(self._environments.private_copy(built))
            else:
                own, shared = scratch.folder, built.folder
                for name in ("work", "home"):
                    copy_tree(f"{shared}/{name}", f"{own}/{name}")
            given = variables.controlled(shared / "venv", built.inherit, own / "home", scratch.temporary)
            yield scratch, own / "work", variables.overlay(given, variables.of_job(order))

    def _needs_copy(self, built: Built, order: RunOrder) -> bool:
        if built.path not in self._editable:
            name = built.folder.name.encode()
            self._editable[built.path] = any(name in path.read_bytes() for path in built.path_files())
        # A wrapper may carry the user's script in a variable.
        installs = any(_INSTALLS.search(text or "") for text in (order.script, *order.variables.values()))
        return self._editable[built.path] or installs or self._environments.is_unshared(built)

    def _was_changed(self, built: Built, script: str, seconds: float) -> bool:
        """Every file is checked after a script's first run, and after any long enough to pay for it."""
        if built.current_listing() != built.listing:
            return True
        if self._checking_seconds.get((built.path, script), 0) > seconds * _CHECKING_SHARE:
            return False
        started = time.monotonic()
        changed = built.current_contents() != built.contents
        self._checking_seconds[built.path, script] = time.monotonic() - started
        return changed


def _confinement(order: RunOrder) -> list[str]:
    """What to put before the command to keep the job's limits. A limit that cannot be kept is refused."""
    if sys.platform != "linux" and (order.memory or order.offline):
        raise Refused("`memory` and `network: none` need Linux or a container")
    if sys.platform != "linux" or not (order.offline or order.shm):
        return []
    return _namespaces(order.offline, order.shm)


@lru_cache(maxsize=None)
def _namespaces(offline: bool, shm: int | None) -> list[str]:
    source = shells.resource("confine.py").decode()
    argv = [sys.executable, "-I", "-S", "-c", source, "offline" if offline else "online", str(shm or "-")]
    code, _, errors = ask([*argv, "true"])
    if code:
        limit = "`network: none`" if offline else "`shm`"
        cause = errors.strip().rpartition("\n")[2]
        raise Refused(f"{limit} needs a container or user namespaces, which this host denies: {cause}")
    return argv
