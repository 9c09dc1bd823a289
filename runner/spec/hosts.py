"""Finding the hosts file and reading it."""

from __future__ import annotations

import os
import re
import shlex
from functools import partial
from pathlib import Path
from typing import get_args

from runner.errors import InputError
from runner.model import Fleet, Host, HostKind, Site
from runner.paths import config_folder
from runner.spec.addresses import parse_address, parse_builder
from runner.spec.axis_values import parse_gpu_name, parse_host_name
from runner.spec.messages import listing, quote
from runner.spec.node import Fields, Node, duplicate
from runner.spec.site import SITE_KEYS, local_path, read_site
from runner.spec.text import MIB, read_text, source_name
from runner.spec.values import matching, one_of
from runner.spec.yaml_tree import parse_document

MAX_BYTES = 4 * MIB
KINDS: tuple[HostKind, ...] = get_args(HostKind)
KEYS_BY_KIND: dict[HostKind, tuple[str, ...]] = {
    "docker": ("tls",),
    "native": ("python", "workdir"),
    "slurm": ("gpus", "partition", "account", "options", "runtime", "builder", "python", "workdir"),
    "kubernetes": ("gpus", "namespace", "builder"),
}
RUNTIMES = ("apptainer", "native")

_KIND_KEYS = tuple(dict.fromkeys(key for keys in KEYS_BY_KIND.values() for key in keys))
_HOST_HINTS = {
    "ssh": 'write docker: "ssh://..." or native: "ssh://..."',
    "k8s": 'did you mean "kubernetes"?',
    "context": "write kubernetes: CONTEXT or docker: CONTEXT",
}

_parse_slurm_name = matching(r"\w[\w.,@+-]*", "a name of Slurm's: letters, digits and . , @ + _ -")
_parse_namespace = matching(r"[a-z0-9][a-z0-9-]{0,62}", "a namespace: up to 63 letters, digits and -")
_parse_gpu_request = matching(
    r"[\w\[(][\w.:=,/&|*+()\[\]-]*",
    "a gres such as gpu:a100, a constraint, or a selector such as label=value",
)


def load_fleet(path: Path | None) -> Fleet:
    """Read `path`, else $REPROMATRIX_HOSTS, else the config folder's hosts.yaml if there is one."""
    path = path or _default_path()
    if path is None:
        return Fleet()
    root = parse_document(read_text(path, MAX_BYTES), source_name(path))
    hints = dict.fromkeys(
        (*KINDS, *_KIND_KEYS), "that belongs to one host, as in hosts: {NAME: {docker: URL}}"
    )
    fields = root.fields("the hosts file", ("hosts", *SITE_KEYS), hints)
    site = read_site(fields, Site(), path.parent)
    entries = fields["hosts"].entries("hosts", "{here: {native: local}}") if "hosts" in fields else []
    hosts = []
    names: dict[str, Node] = {}
    for key, node in entries:
        hosts.append(_read_host(key, node, site, path.parent))
        if (first := names.setdefault(hosts[-1].name.lower(), key)) is not key:
            raise duplicate("host", key, first)
    return Fleet(tuple(hosts), site, path)


def _default_path() -> Path | None:
    if named := os.environ.get("REPROMATRIX_HOSTS"):
        path = Path(named).expanduser()
        if not path.exists():
            raise InputError(f"{quote(named)} does not exist; correct or unset it", "$REPROMATRIX_HOSTS")
        return path
    candidates = (config_folder() / name for name in ("hosts.yaml", "hosts.yml"))
    return next((path for path in candidates if path.is_file()), None)


def _read_host(key: Node, node: Node, site: Site, folder: Path) -> Host:
    name = key.parse("hosts", parse_host_name)
    fields = node.fields(f"host {name}", (*KINDS, *_KIND_KEYS, *SITE_KEYS), _HOST_HINTS)
    kind = _kind(key, fields)
    return Host(
        name=name,
        kind=kind,
        address=fields[kind].parse(kind, partial(parse_address, kind)),
        site=read_site(fields, site, folder),
        python=fields.parse("python", _parse_host_path),
        workdir=fields.parse("workdir", _parse_host_path),
        tls=fields.parse("tls", partial(local_path, folder, kind="folder")),
        gpus=_read_gpus(fields["gpus"]) if "gpus" in fields else {},
        partition=fields.parse("partition", _parse_slurm_name),
        account=fields.parse("account", _parse_slurm_name),
        options=_read_options(fields["options"]) if "options" in fields else (),
        runtime=fields.parse("runtime", one_of(*RUNTIMES)),
        namespace=fields.parse("namespace", _parse_namespace),
        builder=fields.parse("builder", parse_builder),
    )


def _kind(key: Node, fields: Fields) -> HostKind:
    kinds = [kind for kind in KINDS if kind in fields]
    if not kinds:
        raise key.error(
            f"host {key.value} has no address; give it one of {listing(KINDS)}, as in native: local"
        )
    if len(kinds) > 1:
        raise key.error(f"host {key.value} is both {kinds[0]} and {kinds[1]}; declare one host for each")
    for name, node in fields.items():
        if name in _KIND_KEYS and name not in KEYS_BY_KIND[kinds[0]]:
            owners = " and ".join(kind for kind, keys in KEYS_BY_KIND.items() if name in keys)
            raise node.error(f"{name} is for {owners} hosts, and {key.value} is a {kinds[0]} host; remove it")
    return kinds[0]


def _parse_host_path(text: str) -> str:
    path = text.strip()
    if not path or not path.isprintable() or path.startswith("-") or '"' in path:
        raise InputError(
            f"{quote(text)} is not a path; write one line, without double quotes or a dash first"
        )
    return path


def _read_gpus(node: Node) -> dict[str, str]:
    gpus = {}
    for key, request in node.entries("gpus", '{A100: "gpu:a100"}'):
        if isinstance(request.value, dict):  # a node selector, as Kubernetes itself writes one
            labels = [f"{label}={value.text(label)}" for label, (_, value) in request.value.items()]
            request = Node(",".join(labels), request.source, request.line)
        gpus[key.parse("gpus", parse_gpu_name)] = request.parse("gpus", _parse_gpu_request)
    return gpus


def _read_options(node: Node) -> tuple[str, ...]:
    words = " ".join(item.text("options") for item in node.items())
    return Node(words, node.source, node.line).parse("options", _parse_options)


def _parse_options(text: str) -> tuple[str, ...]:
    """sbatch options as one word each, so that `--qos high` cannot be taken for a script's name."""
    mistake = InputError(f"{quote(text)} is not an option of sbatch; write it on one line, like --qos=high")
    try:
        words = shlex.split(text)
    except ValueError:
        raise mistake from None
    options: list[str] = []
    for word in words:
        if re.match(r"--?[A-Za-z]", word):
            options.append(word)
        elif options and re.fullmatch(r"--[\w-]+|-\w", options[-1]):
            options[-1] += f"={word}" if options[-1].startswith("--") else word
        else:
            raise mistake
    if not text.strip().isprintable():
        raise mistake
    return tuple(options)
