"""The keys of the matrix and hosts files. The readers take their names, and editors their JSON Schemas."""

import json
import re
from collections.abc import Iterable
from typing import Any

from runner.axes.kinds import FLAVORS, KINDS, MATRIX_KINDS
from runner.model import MEASURES, HostKind

Schema = dict[str, Any]

# An editor's YAML parser makes numbers and booleans of what the product reads as text.
_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_SWITCH: Schema = {"type": ["boolean", "string"]}
_NUMBER: Schema = {"type": ["number", "string"]}
_NAME_AFTER_PREFIX = {"package": "[A-Za-z0-9][A-Za-z0-9._-]*", "variable": "[A-Za-z_][A-Za-z0-9_]*"}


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


_AXES = {"$ref": "#/definitions/axes"}
_FLAVOR = {"description": KINDS["flavor"].help, "enum": list(FLAVORS)}
EXTRA_KEYS = {
    "name": _text("The label of this value."),
    "packages": _several(_text("Requirements.")),
    "index": _text("The URL of an index to install them from."),
    "no_deps": {"description": "Install none of their dependencies.", **_SWITCH},
    "no_build_isolation": {"description": "Build against what is installed already.", **_SWITCH},
}
METRIC_KEYS = {
    "pattern": _text("A regular expression. Its first group, in the last match, is the number."),
    "max": {"description": "A run fails above this.", **_NUMBER},
    "min": {"description": "A run fails below this.", **_NUMBER},
    "timed": {"description": "False if it is no time, so that runs may share a machine.", **_SWITCH},
}
COMPARE_KEYS = {
    "file": _text("A file that the run writes: text, JSON, .npy, .npz or safetensors. Default: its output."),
    "rtol": {"description": "The relative tolerance for numbers. Default: 0.", **_NUMBER},
    "atol": {"description": "The absolute tolerance for numbers. Default: 0.", **_NUMBER},
}
BUG_PLACES = ("run", "install")
REPO_KEYS = {
    "path": _text("A clone, which is only read."),
    "url": _text("Its address, if no login is needed."),
    "install": _script("Runs in the checkout of each commit. Default: pip install ."),
    "wheels": _text("An index or a wheel's address with {commit} in it, used instead of a build."),
    "keep": _mapping("Paths to take from another ref, such as {tests: main}.", _TEXT),
    "clean": {"description": "Build no commit on what another's build left.", **_SWITCH},
}
MATRIX_KEYS = {
    "name": _text("Default: the file's stem."),
    "run": _script("The reproducer. Exit 0 passes, and 125 skips."),
    "axes": _AXES,
    "expect": _text("A regular expression: which failure is the bug."),
    "bug_in": {"description": "With install, a failed install is the failure.", "enum": list(BUG_PLACES)},
    "metric": {
        "description": "A number to read from the output.",
        "anyOf": [_TEXT, _record(METRIC_KEYS, ["pattern"])],
    },
    "measure": _several({"enum": list(MEASURES)}, "Numbers to take of each run."),
    "compare": {
        "description": "Groups the cells by what they print, or by a file that they write.",
        "anyOf": [{"enum": ["output"]}, _record(COMPARE_KEYS)],
    },
    "files": _several(_text("Files, folders and globs beside this file, copied into the working folder.")),
    "folder": _text("Where the paths of this matrix start. Default: beside this file."),
    "packages": _several(_text("Requirements for every cell.")),
    "requirements": _several(
        _text("A requirements file, pylock.toml or uv.lock. An axis overrides its pin.")
    ),
    "project": _several(_text("A local project to install. An axis overrides its pin.", ".[test]")),
    "conda": _text("A conda environment file.", "environment.yml"),
    "override": _several(_text("Packages whose version here wins over what other packages require.")),
    "requires_python": _text("The Pythons that will do for cells that name none.", ">=3.10"),
    "repo": {
        "description": "The git repository of the `commit` axis: its path or address.",
        "anyOf": [_TEXT, _record(REPO_KEYS)],
    },
    "apt": _several(_text("System packages for every cell.")),
    "setup": _script("Runs once, when the environment is built. It has pip and the network, but no GPU."),
    "env": _mapping("Variables for setup and every run.", _TEXT),
    "exclude": _several(_AXES, "Removes each cell that matches all the keys of an entry."),
    "include": _several(_AXES, "Adds cells. An axis that an entry leaves out takes all its values."),
    "repeat": _count("Runs of each cell. Default: one, and a few more to confirm a finding."),
    "timeout": _text("The limit for one run. Default: 10m.", "90s", "10m", "1h30m"),
    "flavor": _FLAVOR,
    "gpus": _count("How many GPUs a cell needs.", least=0),
    "memory": _text("The memory limit of a run.", "512m", "8g"),
    "shm": _text("The size of /dev/shm.", "8g"),
    "network": {"description": "Run without a network.", "enum": ["none"]},
}
MOUNT_KEYS = {
    "source": _text("An absolute path on the host, or a volume's name."),
    "target": _text("Where cells see it. Default: the same path."),
    "read_only": {"description": "Default: true.", **_SWITCH},
}
SITE_KEYS = {
    "images": _mapping("Replaces the base image for an os value or an image reference.", _TEXT),
    "build_network": _text("The Docker network for builds.", "host"),
    "network": _text("The Docker network for runs.", "host", "none"),
    "mounts": _several(
        {"anyOf": [_TEXT, _record(MOUNT_KEYS, ["source"])]}, "SOURCE:/TARGET, with :rw to write."
    ),
    "ca_bundle": _text("A file of CA certificates for install steps."),
    "index_url": _text("The package index to install from."),
    "torch_index_url": _text("A mirror of PyTorch's wheel index."),
    "registry": _text("Where images are pushed for clusters.", "registry.example.com/team"),
    "jobs": _count("How many cells run at once."),
    "cache_size": _text("How much disk a Docker or native host's environments may take.", "50g"),
}
KEYS_BY_KIND: dict[HostKind, tuple[str, ...]] = {
    "docker": ("tls",),
    "native": ("python", "workdir"),
    "slurm": ("gpus", "partition", "account", "options", "runtime", "builder", "python", "workdir"),
    "kubernetes": ("gpus", "namespace", "builder", "pod"),
}
RUNTIMES = ("apptainer", "native")
_HOST_KEYS = {
    "docker": _text("A Docker engine: a URL or a context's name.", "unix:///var/run/docker.sock", "ssh://"),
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
    "pod": _mapping("Fields of a pod's spec, and its metadata, to lay over those of every pod.", {}),
    "builder": _text("The Docker engine that builds the cluster's images.", "none"),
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


def _matrix() -> Schema:
    values = {kind.name: _several(_text(kind.help, *kind.examples)) for kind in MATRIX_KINDS}
    extra = {"anyOf": [{**_TEXT, "examples": ["none"]}, _record(EXTRA_KEYS, ["packages"])]}
    values |= {"extra": _several(extra, KINDS["extra"].help), "flavor": _several(_FLAVOR)}
    axes = {
        "description": "Each axis with its values.",
        "type": "object",
        "properties": {kind.name: values[kind.name] for kind in MATRIX_KINDS if not kind.is_prefix},
        "patternProperties": {
            f"^{re.escape(kind.name)}{_NAME_AFTER_PREFIX.get(kind.sets or '', '.+')}$": values[kind.name]
            for kind in MATRIX_KINDS
            if kind.is_prefix
        },
        "additionalProperties": False,
        "minProperties": 1,
    }
    needs_run = {
        "if": {"required": ["bug_in"], "properties": {"bug_in": {"const": "install"}}},
        "else": {"required": ["run"]},
    }
    return {**_record(MATRIX_KEYS, ["axes"]), **needs_run, "definitions": {"axes": axes}}


def _hosts() -> Schema:
    site = {key: {"$ref": f"#/properties/{key}"} for key in SITE_KEYS}
    kinds = [
        {"required": [kind], "propertyNames": {"anyOf": [{"enum": [kind, *keys, *site]}, {"pattern": "^x-"}]}}
        for kind, keys in KEYS_BY_KIND.items()
    ]
    host = {**_record({**_HOST_KEYS, **site}), "oneOf": kinds}
    return _record(
        {"hosts": _mapping("Each host by its name. Default: this machine alone.", host), **SITE_KEYS}
    )
