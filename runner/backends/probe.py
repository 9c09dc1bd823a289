"""The probes that run inside an environment: their source, and what `runner/agent/probe.py` printed."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from runner import agent
from runner.build.steps import TOOLS
from runner.errors import BuildFailed
from runner.model import Environment

# For `sh`, in a built image. A user's own image need not have Python.
PROBE_COMMAND = f"""if command -v python >/dev/null; then python {TOOLS}/probe.py
else echo '{{"packages": {{}}}}'; fi"""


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
    versions = {name: facts.get(name) for name in ("python", "os", "glibc", "torch_cuda", "toolkit")}
    requires, requirements = (
        {name: tuple(needs) for name, needs in facts.get(key, {}).items()}
        for key in ("requires", "requirements")
    )
    urls = facts.get("urls", {})
    return Environment(
        key,
        handle,
        packages=facts["packages"],
        requires=requires,
        requirements=requirements,
        urls=urls,
        conda=facts.get("conda", {}),
        commit=facts.get("commit"),
        is_incremental=facts.get("incremental", False),
        **versions,
    )
