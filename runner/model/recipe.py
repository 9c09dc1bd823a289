"""How to make one environment, in terms that every back end can follow, and what came of it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from runner.model.hosts import Gpu
from runner.model.project import Conda
from runner.model.repo import Checkout


@dataclass(frozen=True)
class Sources:
    """Where installs get their packages. No URL holds a credential: those are in `logins`."""

    index_url: str | None = None  # None: the installer's own default
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    trusted_hosts: tuple[str, ...] = ()
    torch_index_url: str | None = None  # the mirror's `/whl` folder
    ca_bundle: Path | None = None
    proxies: Mapping[str, str] = field(default_factory=dict, repr=False)  # HTTPS_PROXY and its kin
    tuning: Mapping[str, str] = field(default_factory=dict, repr=False)  # UV_HTTP_TIMEOUT and its kin
    logins: Mapping[str, tuple[str, str]] = field(default_factory=dict, repr=False)  # host → name, password
    secrets: tuple[str, ...] = field(default=(), repr=False)  # texts to strike from every log

    @property
    def netrc(self) -> str:
        """The logins as a netrc file, which is how installers take them."""
        return "".join(
            f"machine {host} login {_netrc_token(name)} password {_netrc_token(password)}\n"
            for host, (name, password) in self.logins.items()
        )


def _netrc_token(text: str) -> str:
    # Pythons before 3.11 do not read quotes in a netrc file, so quote only where it is needed.
    if text and not any(character.isspace() or character in '"\\' for character in text):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


@dataclass(frozen=True)
class InstallStep:
    """One installer call. With neither index field set, it uses the site's `Sources` as they are."""

    name: str  # "torch", "packages" or "extra"
    requirements: tuple[str, ...]
    constraints: tuple[str, ...] = ()  # what earlier steps installed, which this one must not move
    index_url: str | None = None  # replaces the site's indexes
    extra_index_urls: tuple[str, ...] = ()  # searched together with the others, as pip does
    exclude_newer: str | None = None  # an RFC 3339 time
    undated: tuple[str, ...] = ()  # pinned packages, which `exclude_newer` does not apply to
    no_deps: bool = False
    no_build_isolation: bool = False
    optional: bool = False  # the build goes on if it fails
    # Each replaces whatever is asked of its package, extras included, but installs nothing by itself.
    overrides: tuple[str, ...] = ()
    variables: tuple[tuple[str, str | None], ...] = ()  # for the installer and what it builds; None unsets
    is_tested: bool = False  # its failure may be the bug, so it takes nothing from a cache
    options: tuple[str, ...] = ()  # a project's own, as both pip and uv take them
    reads_files: bool = False  # it needs the working folder


@dataclass(frozen=True)
class File:
    name: str  # POSIX path inside the working folder
    source: Path = field(metadata={"keyed": False})
    digest: str
    executable: bool = False


@dataclass(frozen=True)
class Recipe:
    base_image: str | None = None  # None on a host without containers
    os: str | None = None  # the `os` value behind `base_image`; None for the user's own image
    python: str | None = None  # "3.10" or "3.10.13"; None takes what the image or host has
    conda: Conda | None = None  # in place of a virtual environment; it brings the Python
    inherit: bool = False  # keep the image's or the host's own Python and packages
    keep: tuple[str, ...] = ()  # inherited packages that no step may replace
    for_torch: bool = False  # the base image gets a C compiler, and loses its own driver library
    apt: tuple[str, ...] = ()
    steps: tuple[InstallStep, ...] = ()
    remove: tuple[str, ...] = ()  # `pip.NAME: none`; uninstalled after the steps
    needs_pip: bool = False  # `setup` or `run` may call pip
    files: tuple[File, ...] = ()
    setup: str | None = None
    setup_variables: Mapping[str, str | None] = field(default_factory=dict)  # None: must be unset
    checkout: Checkout | None = None  # its install gets `setup_variables` too
    is_tested: bool = False  # `bug_in: install`: each run makes the environment anew
    with_gdb: bool = False  # a container gets it last, so that all below stays as it is
    freshness: str | None = None  # differs from run to run while a floating value could not be pinned

    @cached_property
    def key(self) -> str:
        """Equal for recipes that make the same environment, wherever their files lie."""
        content = json.dumps(self, default=_keyed_fields, sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:16]


def _keyed_fields(record: Any) -> dict[str, object]:
    """The fields that differ from their defaults, so that a new field changes no existing key."""
    return {
        each.name: getattr(record, each.name)
        for each in fields(record)
        if each.metadata.get("keyed", True)
        and getattr(record, each.name)
        != (each.default if each.default_factory is MISSING else each.default_factory())
    }


@dataclass(frozen=True)
class Labels:
    """What the cell's values promise about the finished environment."""

    packages: Mapping[str, str] = field(default_factory=dict)  # normalised name → specifier, "" for any
    absent: tuple[str, ...] = ()
    conda: Mapping[str, str] = field(default_factory=dict)  # name → the value of its axis
    python: str | None = None
    os: str | None = None
    torch_cuda: str | None = None  # "11.8" or "cpu"
    toolkit: str | None = None
    cuda: str | None = None  # with no torch planned: that of a torch that is there anyway, else the toolkit
    components: Mapping[str, str] = field(default_factory=dict)  # axis → the package that it swaps in


@dataclass(frozen=True)
class Placement:
    """A cell fitted to one host. The same for all cells that differ only in run-time axes."""

    recipe: Recipe
    labels: Labels = Labels()
    gpus: tuple[Gpu, ...] = ()  # the host's GPUs that suit the cell
    gpu_count: int = 0
    resolved: Mapping[str, str] = field(default_factory=dict)  # axis → what floated or was chosen for it
    unchecked: tuple[str, ...] = ()  # what planning could not verify, a sentence each


@dataclass(frozen=True)
class Environment:
    """What is really in a built environment. Past `handle`, the fields are the probe's JSON."""

    key: str  # the recipe's
    handle: str = ""  # the back end's own name for it: an image id, a folder
    python: str | None = None
    os: str | None = None  # as an `os` value
    glibc: str | None = None
    torch_cuda: str | None = None  # "11.8" or "cpu"; None without torch
    toolkit: str | None = None
    packages: Mapping[str, str] = field(default_factory=dict)  # normalised name → version
    requires: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # name → what it pulled in
    requirements: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the same, as it asks for them
    urls: Mapping[str, str] = field(default_factory=dict)  # of the packages that came from no index
    conda: Mapping[str, str] = field(default_factory=dict)  # name → version and build: "1.26.4 py310_0"
    commit: str | None = None
    is_incremental: bool = field(default=False, compare=False)  # built on what another commit's build left
