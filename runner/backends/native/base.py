"""What the back ends that work through `runner.agent` share, wherever the agent runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

from runner.backends import nvidia
from runner.backends.base import Job, Leftover, Write, canonical_arch, discard
from runner.backends.native.orders import build_order, lookup_order, run_order
from runner.backends.probe import environment_from
from runner.build.lock import make_again
from runner.errors import BuildFailed, Cancelled, Displaced, HostFault, NoHost, Unsupported
from runner.model import Completion, Environment, Host, HostInfo, Recipe, Sources

Result = TypeVar("Result")

_TRIES = 4  # in a full cache, another build may remove an environment before its run starts


class StaleEnvironment(Displaced):
    """The environment was changed or removed after it was built, and the job has not started."""


_ERRORS = (BuildFailed, Unsupported, NoHost, Cancelled, StaleEnvironment, Displaced)


def from_agent(name: str, arguments: Sequence[Any]) -> Exception:
    """The error that corresponds to the agent's error of that name."""
    return next((error for error in _ERRORS if error.__name__ == name), HostFault)(*arguments)


class AgentBackend(ABC):
    def __init__(self, host: Host, sources: Sources) -> None:
        self._host = host
        self._sources = sources
        self._replacements: dict[str, str] = {}  # an invalidated environment's handle → its replacement's
        self._has_gpus = False
        # A cluster's queued jobs need their environments long after they were handed over.
        self._cache_size = host.site.cache_size if host.kind == "native" else None

    @abstractmethod
    def _send(self, operation: str, arguments: dict[str, Any], write: Write, cancel: Event) -> Any:
        """Call a method of the host's agent."""

    @abstractmethod
    def _deliver(self, path: Path) -> str:
        """Make a file of this machine readable on the host, and return its path there."""

    def _call(
        self, operation: str, write: Write = discard, cancel: Event | None = None, **arguments: Any
    ) -> Any:
        return self._send(operation, arguments, write, cancel or Event())

    def _describe(self) -> dict[str, Any]:
        facts = self._call("describe")
        return {**facts, "arch": canonical_arch(facts["arch"])}

    def discover(self) -> HostInfo:
        facts = self._describe()
        visible = facts.pop("visible_gpus")
        gpus, problems = nvidia.find_gpus(self._query)
        self._has_gpus = bool(gpus)
        return HostInfo(
            self._host.name,
            self._host.kind,
            containers=False,
            gpus=nvidia.only_visible(gpus, visible),
            problems=problems,
            **facts,
        )

    def _query(self, command: Sequence[str]) -> tuple[int, str]:
        code, output, errors = self._call("query", argv=list(command))
        return code, output + errors

    def busy_gpus(self) -> dict[str, str]:
        return nvidia.busy_gpus(self._query) if self._has_gpus else {}

    def has(self, recipe: Recipe) -> bool:
        try:
            return self._find(recipe) is not None
        except Unsupported:
            return False

    def build(self, recipe: Recipe, log: Write, cancel: Event, *, rebuild: bool = False) -> Environment:
        built = (None if rebuild else self._find(recipe)) or self._make(recipe, log, cancel, rebuild)
        return environment_from(recipe.key, built["path"], built["facts"])

    def _find(self, recipe: Recipe) -> Any:
        return self._call("find", order=lookup_order(recipe, self._sources))

    def _make(self, recipe: Recipe, log: Write, cancel: Event, rebuild: bool) -> Any:
        order = build_order(recipe, self._sources, self._deliver)
        return self._call("build", log, cancel, order=order, rebuild=rebuild, limit=self._cache_size)

    def run(self, job: Job, output: Write, cancel: Event) -> Completion:
        def attempt(folder: str) -> Completion:
            return Completion(**self._call("run", output, cancel, order=run_order(job, folder)))

        return self._in_environment(job, attempt, cancel)

    def _in_environment(self, job: Job, attempt: Callable[[str], Result], cancel: Event) -> Result:
        """Call `attempt` with the environment's folder, making it again if it was changed or removed."""
        handle = job.environment.handle
        for _ in range(_TRIES - 1):
            with suppress(StaleEnvironment):
                return attempt(self._replacements.get(handle, handle))
            build = partial(self.build, log=discard, cancel=cancel)
            self._replacements[handle] = make_again(job.recipe, job.environment, build).handle
        return attempt(self._replacements[handle])

    def recover(self, run_id: str) -> None:
        self._call("recover", run_id=run_id)

    def leftovers(self) -> list[Leftover]:
        return [
            Leftover(
                f"{item['kind']} {item['path']}",
                item["size"],
                partial(self._call, "discard", kind=item["kind"], path=item["path"]),
            )
            for item in self._call("leftovers")
        ]
