"""Hosts as the user declared them, and as they turn out to be."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from runner.model.matrix import Platform

HostKind = Literal["docker", "native", "slurm", "kubernetes"]


@dataclass(frozen=True)
class Mount:
    source: str
    target: str
    read_only: bool = True


@dataclass(frozen=True)
class Site:
    """Settings that stand at the top of the hosts file, or on one host."""

    images: Mapping[str, str] = field(default_factory=dict)  # os value or image reference → replacement
    build_network: str | None = None
    network: str | None = None
    mounts: tuple[Mount, ...] = ()
    ca_bundle: Path | None = None
    index_url: str | None = None
    torch_index_url: str | None = None
    registry: str | None = None
    jobs: int | None = None
    cache_size: int = 50 << 30  # bytes


@dataclass(frozen=True)
class Host:
    name: str
    kind: HostKind
    address: str  # the value of the kind's key: a URL, `local`, or a context's name
    site: Site = Site()  # the top-level settings with this host's own laid over them
    python: str | None = None  # native, slurm: the host's own interpreter
    workdir: str | None = None  # native over ssh, slurm: where environments and runs are kept
    tls: Path | None = None  # docker: a folder with ca.pem, cert.pem and key.pem
    gpus: Mapping[str, str] = field(default_factory=dict)  # clusters: GPU → gres, constraint or selector
    partition: str | None = None  # slurm
    account: str | None = None  # slurm
    options: tuple[str, ...] = ()  # slurm: further sbatch options
    runtime: str | None = None  # slurm: `apptainer` or `native`; discovered when left out
    namespace: str | None = None  # kubernetes
    builder: str | None = None  # clusters: the Docker engine that builds their images, or `none`
    pod: Mapping[str, Any] = field(default_factory=dict)  # kubernetes: laid over each pod's spec


@dataclass(frozen=True)
class Fleet:
    """A hosts file. With no hosts in it, the only host is this machine."""

    hosts: tuple[Host, ...] = ()
    site: Site = Site()


@dataclass(frozen=True)
class Gpu:
    """One GPU. On a cluster it is one type of GPU, and `id` is what asks the cluster for it."""

    id: str  # the UUID
    name: str
    capability: str | None = None  # "8.6"
    driver: str | None = None
    index: int | None = None
    memory_mib: int | None = None


@dataclass(frozen=True)
class Problem:
    what: str
    fix: str


@dataclass(frozen=True)
class HostInfo:
    name: str
    kind: HostKind
    containers: bool  # cells run in an image, so any Linux `os` and any `image` fit
    queues: bool = False  # a cluster: it hands out GPUs itself
    platform: Platform = "linux"
    os: str | None = None  # as an `os` value: "debian12", "windows"
    arch: str = "x86_64"  # or "aarch64"
    python: str | None = None  # without containers: the version a cell gets when it names none
    cpus: int = 1
    gpus: tuple[Gpu, ...] = ()
    engine: str | None = None  # "Docker 26.1.5", "Slurm 22.05"
    problems: tuple[Problem, ...] = ()
    usable: bool = True  # false when the host could not be reached at all

    @property
    def driver(self) -> str | None:
        return next((gpu.driver for gpu in self.gpus if gpu.driver), None)
