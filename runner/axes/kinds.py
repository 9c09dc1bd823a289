"""The names of the axes, and what kind of thing each one changes."""

from __future__ import annotations

from functools import cache

PLAIN_AXES = (
    "gpu", "driver", "host", "cuda", "toolkit", "os", "image", "python", "torch", "extra", "date",
    "flavor", "gpus", "shm",
)  # fmt: skip
PREFIXES = ("pip.", "env.", "arg.")

_ORDERED = frozenset({"cuda", "toolkit", "python", "torch", "driver", "date", "gpu.sm"})


def is_ordered(axis: str) -> bool:
    return axis in _ORDERED or axis.startswith("pip.")


@cache
def is_run_time(axis: str) -> bool:
    """Whether cells that differ only in this axis share their environment and their placement."""
    return axis == "shm" or axis.startswith("env.")


def label(axis: str) -> str:
    """The axis as reports name it."""
    return axis.removeprefix("pip.") if axis.startswith("pip.") else axis.removeprefix("env.")
