"""A script that installs packages may make its cell's label false, so its environment is probed again."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Sequence
from dataclasses import replace

from runner.agent.orders import calls_an_installer
from runner.backends.base import Job
from runner.backends.probe import parse_environment, probe_source
from runner.errors import BuildFailed
from runner.model import Environment, Platform

_PROBED = """script=$REPROMATRIX_SCRIPT probe=$REPROMATRIX_PROBE status=0
unset REPROMATRIX_SCRIPT REPROMATRIX_PROBE
{ bash -eo pipefail -c "$script" 2>&1; } 2>/dev/null || status=$?
set +e
echo
echo "repromatrix-fact environment $(cd / && python -c "$probe" 2>/dev/null)"
exit $status
"""


def probed_afterwards(job: Job, platform: Platform) -> Job:
    if platform == "windows" or not calls_an_installer(job.script):
        return job
    source = probe_source("probe.py")
    variables = {**job.variables, "REPROMATRIX_SCRIPT": job.script, "REPROMATRIX_PROBE": source}
    return replace(job, script=_PROBED, variables=variables)


def environment_after(built: Environment, facts: Sequence[str]) -> Environment:
    """As the run left it, under a key of its own if that is not as it was built."""
    with contextlib.suppress(BuildFailed):
        found = parse_environment(built.key, built.handle, "\n".join(facts))
        if found.packages != built.packages:
            digest = hashlib.sha256(ascii(sorted(found.packages.items())).encode()).hexdigest()[:8]
            changed = {name: getattr(found, name) for name in ("packages", "requires", "torch_cuda")}
            return replace(built, key=f"{built.key}-{digest}", **changed)
    return built
