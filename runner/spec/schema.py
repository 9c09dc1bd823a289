"""JSON Schemas of the matrix and hosts files, for completion in editors. The readers check far more."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from runner.axes.parsing import FLAVORS
from runner.spec.hosts import KEYS_BY_KIND, KINDS, RUNTIMES

Schema = dict[str, Any]

# An editor's YAML parser makes numbers and booleans of what the product reads as text.
_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_SWITCH: Schema = {"type": ["boolean", "string"]}
_NUMBER: Schema = {"type": ["number", "string"]}
_VARIABLE = "[A-Za-z_][A-Za-z0-9_]*"

_AXES = {
    "gpu": ("Picks a host and a card.", "A100", "H100", "RTX 4090", "sm86", "any", "none"),
    "driver": ("Picks a host with this NVIDIA driver.", "535"),
    "host": ("A name from the hosts file.",),
    "cuda": ("The CUDA that the code runs: torch's variant, and the base image's.", "11.8", "cu121", "cpu"),
    "toolkit": ("The base image's CUDA alone.", "11.8", "12.1"),
    "os": ("The base image, or a native host that has it.", "ubuntu22.04", "debian12", "windows", "linux"),
    "image": ("An image with its own Python and packages.", "default"),
    "python": ("The interpreter. Two parts mean the newest patch.", "3.11", "3.12.4"),
    "torch": ("A release, a nightly's day, or a range A..B.", "2.0.1", "2023-11-30", "nightly", "installed"),
    "date": ("Unpinned packages resolve as of the end of this day, UTC.", "2022-03-28"),
    "gpus": ("How many GPUs a cell needs.", "1", "2"),
    "shm": ("The size of /dev/shm.", "64m", "8g"),
}
_PREFIXED_AXES = {
    r"^pip\.[A-Za-z0-9][A-Za-z0-9._-]*$": ("A version, a specifier or a range A..B.", "latest", "none", "<2"),
    rf"^env\.{_VARIABLE}$": ("A variable at run time. Such cells share one environment.", "unset"),
    rf"^arg\.{_VARIABLE}$": ("A variable for setup and the run, such as a git ref.",),
}


def schema_text(kind: str) -> str:
    """The schema of a `matrix` or a `hosts` file, as its committed copy has it."""
    body = _matrix() if kind == "matrix" else _hosts()
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": f"repromatrix {kind} file",
        **body,
    }
    return json.dumps(schema, indent=2) + "\n"


def _text(description: str, *examples: str) -> Schema:
    return {"description": description, **_TEXT, **({"examples": list(examples)} if examples else {})}


def _count(description: str, least: int = 1) -> Schema:
    return {
        "description": description,
        "type": ["integer", "string"],
        "minimum": least,
        "pattern": "^[0-9]+$",
    }


def _several(item: Schema, description: str | None = None) -> Schema:
    """A list, for which one item may stand."""
    bare = {key: value for key, value in item.items() if key != "description"}
    return {
        "description": description or item["description"],
        "anyOf": [bare, {"type": "array", "items": bare}],
    }


def _mapping(description: str, values: Schema) -> Schema:
    return {"description": description, "type": "object", "additionalProperties": values}


def _record(properties: Schema, required: Iterable[str] = ()) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "patternProperties": {r"^(x-|\$schema$)": {}},
        "additionalProperties": False,
        **({"required": list(required)} if required else {}),
    }


def _script(description: str) -> Schema:
    by_platform = {"linux": _text("For bash -eo pipefail."), "windows": _text("For PowerShell.")}
    return {"description": description, "anyOf": [_TEXT, {**_record(by_platform), "minProperties": 1}]}


def _axes(flavor: Schema) -> Schema:
    extra = {
        "name": _text("The label of this value."),
        "packages": _several(_text("Requirements.")),
        "index": _text("The URL of an index to install them from."),
        "no_deps": {"description": "Install none of their dependencies.", **_SWITCH},
        "no_build_isolation": {"description": "Build against what is installed already.", **_SWITCH},
    }
    extras = {"anyOf": [{**_TEXT, "examples": ["none"]}, _record(extra, ["packages"])]}
    return {
        "description": "Each axis with its values.",
        "type": "object",
        "properties": {
            **{axis: _several(_text(*about)) for axis, about in _AXES.items()},
            "extra": _several(extras, "Installed last, in its own step."),
            "flavor": _several(flavor),
        },
        "patternProperties": {pattern: _several(_text(*about)) for pattern, about in _PREFIXED_AXES.items()},
        "additionalProperties": False,
        "minProperties": 1,
    }


def _matrix() -> Schema:
    flavor = {"description": "Which nvidia/cuda image to start from.", "enum": list(FLAVORS)}
    metric = {
        "pattern": _text("A regular expression. Its first group, in the last match, is the number."),
        "max": {"description": "A run fails above this.", **_NUMBER},
        "min": {"description": "A run fails below this.", **_NUMBER},
    }
    axes = {"$ref": "#/definitions/axes"}
    properties = {
        "name": _text("Default: the file's stem."),
        "run": _script("The reproducer. Exit 0 passes, and 125 skips."),
        "axes": axes,
        "expect": _text("A regular expression: which failure is the bug."),
        "metric": {
            "description": "A number to read from the output.",
            "anyOf": [_TEXT, _record(metric, ["pattern"])],
        },
        "files": _several(
            _text("Files, folders and globs beside this file, copied into the working folder.")
        ),
        "packages": _several(_text("Requirements for every cell.")),
        "apt": _several(_text("System packages for every cell.")),
        "setup": _script("Runs once, when the environment is built. It has pip and the network, but no GPU."),
        "env": _mapping("Variables for setup and every run.", _TEXT),
        "exclude": _several(axes, "Removes each cell that matches all the keys of an entry."),
        "include": _several(axes, "Adds cells. An axis that an entry leaves out takes all its values."),
        "repeat": _count("Runs of each cell. Default: 1."),
        "timeout": _text("The limit for one run. Default: 10m.", "90s", "10m", "1h30m"),
        "flavor": flavor,
        "gpus": _count("How many GPUs a cell needs.", least=0),
        "memory": _text("The memory limit of a run.", "512m", "8g"),
        "shm": _text("The size of /dev/shm.", "8g"),
        "network": {"description": "Run without a network.", "enum": ["none"]},
    }
    return {**_record(properties, ["run", "axes"]), "definitions": {"axes": _axes(flavor)}}


def _site() -> Schema:
    mount = {
        "source": _text("An absolute path on the host, or a volume's name."),
        "target": _text("Where cells see it. Default: the same path."),
        "read_only": {"description": "Default: true.", **_SWITCH},
    }
    return {
        "images": _mapping("Replaces the base image for an os value or an image reference.", _TEXT),
        "build_network": _text("The Docker network for builds.", "host"),
        "network": _text("The Docker network for runs.", "host", "none"),
        "mounts": _several(
            {"anyOf": [_TEXT, _record(mount, ["source"])]}, "SOURCE:/TARGET, with :rw to write."
        ),
        "ca_bundle": _text("A file of CA certificates for install steps."),
        "index_url": _text("The package index to install from."),
        "torch_index_url": _text("A mirror of PyTorch's wheel index."),
        "registry": _text("Where images are pushed for clusters.", "registry.example.com/team"),
        "jobs": _count("How many cells run at once."),
    }


def _host() -> Schema:
    properties = {
        "docker": _text(
            "A Docker engine: a URL or a context's name.", "unix:///var/run/docker.sock", "ssh://"
        ),
        "native": _text("A machine that runs cells without containers.", "local", "ssh://"),
        "slurm": _text("A Slurm cluster's login node.", "local", "ssh://"),
        "kubernetes": _text("A context in your kubeconfig."),
        "tls": _text("A folder with ca.pem, cert.pem and key.pem."),
        "python": _text("The host's own interpreter."),
        "workdir": _text("Where environments and runs are kept on the host."),
        "gpus": _mapping(
            "For each GPU, the gres, constraint or node selector that asks for it.",
            {"anyOf": [_TEXT, {"type": "object", "additionalProperties": _TEXT}]},
        ),
        "partition": _text("The Slurm partition."),
        "account": _text("The Slurm account."),
        "options": _several(_text("Further options of sbatch.", "--qos=high")),
        "runtime": {
            "description": "How cells run on the nodes. Default: discovered.",
            "enum": list(RUNTIMES),
        },
        "namespace": _text("The Kubernetes namespace."),
        "builder": _text("The Docker engine that builds the cluster's images.", "none"),
    }
    site = {key: {"$ref": f"#/properties/{key}"} for key in _site()}
    allowed = {kind: [kind, *KEYS_BY_KIND[kind], *site] for kind in KINDS}
    kinds = [
        {"required": [kind], "propertyNames": {"anyOf": [{"enum": keys}, {"pattern": "^x-"}]}}
        for kind, keys in allowed.items()
    ]
    return {**_record({**properties, **site}), "oneOf": kinds}


def _hosts() -> Schema:
    return _record(
        {"hosts": _mapping("Each host by its name. Default: this machine alone.", _host()), **_site()}
    )
