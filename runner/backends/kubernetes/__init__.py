"""Cells as Kubernetes Jobs. The cluster queues and places them; this submits, watches and collects."""

from runner.backends.kubernetes.backend import KubernetesBackend

__all__ = ["KubernetesBackend"]
