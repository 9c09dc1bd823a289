"""The protocol that every back end speaks.

The scheduler calls a back end from several threads. It decides what runs where and when, hands out
GPUs, retries, and judges results; a back end only builds and runs. Any method may raise `HostFault`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from threading import Event
from typing import Protocol

from runner.model import Completion, Environment, Gpu, HostInfo, Recipe

Write = Callable[[bytes], None]

DEFAULT_SHM = 8 << 30  # only a ceiling; a container's usual 64 MiB kills DataLoader workers


def discard(chunk: bytes) -> None:
    """A `Write` for output that nobody reads."""


def canonical_arch(name: str) -> str:
    """A processor architecture as `HostInfo.arch` spells it."""
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name.lower(), name.lower())


@dataclass(frozen=True)
class Job:
    """One run of a script, in a fresh copy of the environment's working folder."""

    run_id: str  # the same after --resume
    name: str  # unique, a DNS label, and the same after --resume: a cluster adopts the job of that name
    recipe: Recipe
    environment: Environment
    script: str  # for `bash -eo pipefail`, or PowerShell; the environment's `python` is first on PATH
    variables: Mapping[str, str | None] = field(default_factory=dict)  # None: must be unset
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)  # from --env; never stored or shown
    gpus: tuple[Gpu, ...] = ()  # exactly these GPUs; on a cluster, one entry for each GPU wanted
    timeout: float = 600.0  # counts from the script's start, never time in a queue or pulling an image
    memory: int | None = None
    shm: int | None = None
    offline: bool = False
    returned_bytes: int = 0  # at most so much of the output's end is files, which no limit on logs may cut

    @property
    def all_variables(self) -> dict[str, str | None]:
        """What the script gets, on every back end. A secret wins over a variable of the same name."""
        return {**self.variables, **self.secrets}


@dataclass(frozen=True)
class Leftover:
    """Something the product made that `clean` can remove."""

    description: str
    size: int  # bytes
    remove: Callable[[], None]


class Backend(Protocol):
    def discover(self) -> HostInfo:
        """Describe the host. Called before anything else, and again after a fault, to see if it is back."""

    def has(self, recipe: Recipe) -> bool:
        """Whether the environment is already built here. Cheap."""

    def build(self, recipe: Recipe, log: Write, cancel: Event, *, rebuild: bool = False) -> Environment:
        """Make the environment, or find it made. A half-built one is never reused.

        Raises `BuildFailed`, `Unsupported`, `NoHost` or `Cancelled`.
        """

    def run(self, job: Job, output: Write, cancel: Event) -> Completion:
        """Run the job, with no standard input, passing on its merged output. Leaves nothing behind.

        Raises `Displaced`, `NoHost` or `Cancelled`.
        """

    def shell(self, job: Job) -> int:
        """Give the user's terminal a shell in place of the job's script, and return its exit code."""

    def busy_gpus(self) -> Mapping[str, str]:
        """The id of each GPU that is in use now → its processes, in words. Empty on a cluster."""

    def recover(self, run_id: str) -> None:
        """End what a killed invocation of this run left running. A cluster keeps its jobs to adopt."""

    def leftovers(self) -> list[Leftover]:
        """Environments and remains of runs, leaving out what a live invocation is using."""

    def close(self) -> None:
        """Release connections and threads, and cancel recovered jobs that were never adopted."""
