"""Places where cells run, behind the protocol in `base`."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runner.backends.base import Backend
    from runner.model import Host, Sources


def open_backend(host: Host, sources: Sources) -> Backend:
    """The host's back end. Each is imported only when needed, since client libraries are slow to load."""
    if host.kind == "docker":
        from runner.backends.docker import DockerBackend

        return DockerBackend(host, sources)
    if host.kind == "slurm":
        from runner.backends.slurm import SlurmBackend

        return SlurmBackend(host, sources)
    if host.kind == "kubernetes":
        from runner.backends.kubernetes import KubernetesBackend

        return KubernetesBackend(host, sources)
    from runner.backends.native import NativeBackend, RemoteBackend

    return (NativeBackend if host.address == "local" else RemoteBackend)(host, sources)
