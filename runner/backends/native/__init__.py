"""Cells in virtual environments, on this machine or over ssh."""

from runner.backends.native.local import NativeBackend
from runner.backends.native.remote import RemoteBackend

__all__ = ["NativeBackend", "RemoteBackend"]
