"""Which NVIDIA GPUs a command sees. `gpu_probe` checks that from inside an environment."""

from __future__ import annotations

import os
import sys
from typing import Mapping

_VISIBLE, _ORDER = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"


def visible_here() -> str | None:
    """The GPUs that this process was given, or None for all."""
    return os.environ.get(_VISIBLE)


def numbering_here() -> dict[str, str]:
    """The variable that says what the numbers in `visible_here` mean, if it is set."""
    return {_ORDER: os.environ[_ORDER]} if _ORDER in os.environ else {}


def restricted_to(gpus: list[str], variables: Mapping[str, str | None]) -> dict[str, str]:
    """The variable that hides other GPUs. A job's own value counts among `gpus`, as in a container."""
    wanted = variables.get(_VISIBLE)
    if wanted is not None:
        by_position = {str(position): gpu for position, gpu in enumerate(gpus)}
        gpus = [by_position[item.strip()] for item in wanted.split(",") if item.strip() in by_position]
    return {_VISIBLE: ",".join(gpus) or ("-1" if sys.platform == "win32" else "")}  # empty is unset there
