"""What a back end asks of the agent. Every field is a JSON value."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class BuildOrder:
    key: str  # covers the recipe and the indexes; the agent adds the interpreter
    python: str | None = None
    conda: dict[str, Any] | None = None  # the arguments of `conda create`, and cuda
    inherit: bool = False
    keep: list[str] = field(default_factory=list)  # inherited packages that no step may replace
    apt: list[str] = field(default_factory=list)
    # Each has name, requirements, constraints, uv_options, and pip_options unless only uv can do it.
    steps: list[dict[str, Any]] = field(default_factory=list)
    pip_step: dict[str, Any] | None = None  # installs pip itself
    remove: list[str] = field(default_factory=list)
    files: list[dict[str, Any]] = field(default_factory=list)  # name, source, executable
    setup: str | None = None
    setup_variables: dict[str, str | None] = field(default_factory=dict)
    # The key of the order without it, name, sha, package, install, clean, keeps_pip, archive, repository,
    # dependencies and variables.
    checkout: dict[str, Any] | None = None
    network: dict[str, str] = field(default_factory=dict, repr=False)  # proxies and time-outs
    netrc: str = field(default="", repr=False)
    ca_bundle: str | None = None


@dataclass(frozen=True)
class RunOrder:
    run_id: str
    folder: str  # the environment's
    script: str
    variables: dict[str, str | None] = field(default_factory=dict, repr=False)
    gpus: list[str] = field(default_factory=list)
    timeout: float = 600.0
    memory: int | None = None
    shm: int | None = None
    offline: bool = False
    mounts: list[str] = field(default_factory=list)  # for a container: SOURCE:TARGET:MODE


def calls_an_installer(script: str) -> bool:
    return bool(re.search(r"\b(pip[\d.]*|uv|setup\.py)\b.*\b(install|uninstall|sync|develop)\b", script))
