"""The probes that run inside an environment: their source, and what `runner/agent/probe.py` printed."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from runner import agent
from runner.errors import BuildFailed
from runner.model import Environment


@cache
def probe_source(name: str) -> str:
    return Path(agent.__file__).with_name(name).read_text(encoding="utf-8")


def parse_environment(key: str, handle: str, output: str) -> Environment:
    """Take the probe's line from `output`, which may also hold warnings and an image's banner."""
    for line in reversed(output.splitlines()):
        try:
            facts = json.loads(line)
        except ValueError:
            continue
        if isinstance(facts, dict) and "packages" in facts:
            return environment_from(key, handle, facts)
    raise BuildFailed("probe", output)


def environment_from(key: str, handle: str, facts: Mapping[str, Any]) -> Environment:
    return Environment(
        key=key,
        handle=handle,
        python=facts.get("python"),
        os=facts.get("os"),
        glibc=facts.get("glibc"),
        torch_cuda=facts.get("torch_cuda"),
        toolkit=facts.get("toolkit"),
        packages=facts["packages"],
        requires={name: tuple(needs) for name, needs in facts.get("requires", {}).items()},
    )
