"""A conda package's releases, from this machine's own conda, which knows the site's mirrors."""

import json
import subprocess
from functools import cache

from runner.agent.pythons import find_conda
from runner.index.listings import Unreachable

_SECONDS = 300


@cache
def conda_versions(name: str, channels: tuple[str, ...]) -> tuple[str, ...]:
    """To conda 2.1 means any 2.1.x, so a release that another one extends is given as 2.1.0."""
    conda = find_conda()
    if conda is None:
        raise Unreachable("this machine has no micromamba, mamba or conda to list them")
    argv = [
        conda,
        "search",
        "--json",
        "--override-channels",
        *(f"--channel={each}" for each in channels),
        name,
    ]
    try:
        found = json.loads(subprocess.run(argv, capture_output=True, timeout=_SECONDS).stdout)
        builds = (
            found["result"].get("pkgs", ()) if "result" in found else found[name]
        )  # mamba's form, or conda's
        versions = {str(build["version"]) for build in builds}
    except (OSError, subprocess.TimeoutExpired, ValueError, KeyError, TypeError):
        raise Unreachable(f"`conda search {name}` gave no list") from None
    extended = {version.rpartition(".")[0] for version in versions}
    return tuple(sorted(f"{version}.0" if version in extended else version for version in versions))
