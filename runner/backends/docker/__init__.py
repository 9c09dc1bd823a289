"""Cells in containers, on a Docker engine reached by socket, ssh, TLS or context."""

from runner.backends.docker.backend import DockerBackend

__all__ = ["DockerBackend"]
