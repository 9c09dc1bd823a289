"""Site settings, which stand at the top of the hosts file or on one host."""

from __future__ import annotations

import os
import re
from functools import partial
from pathlib import Path
from typing import Literal

from runner.errors import InputError
from runner.model import Mount, Site
from runner.spec.axis_values import parse_image
from runner.spec.messages import quote
from runner.spec.node import Fields, Node
from runner.spec.values import matching, parse_count, parse_switch, parse_url

SITE_KEYS = (
    "images", "build_network", "network", "mounts", "ca_bundle", "index_url", "torch_index_url",
    "registry", "jobs",
)  # fmt: skip
MOUNT_KEYS = ("source", "target", "read_only")

_MOUNT = re.compile(r"(?P<source>(?:[A-Za-z]:[\\/])?[^:]+)(?::(?P<target>/[^:]*))?(?::(?P<mode>ro|rw))?")

_parse_network_name = matching(r"\w[\w.:-]*", "a Docker network, such as host, none or a network's name")
_parse_registry = matching(
    r"[a-z0-9][\w.-]*(:[0-9]+)?(/[a-z0-9][\w.-]*)*/?",
    "a registry such as registry.example.com/team, without https://",
)
_parse_index = partial(parse_url, schemes=("https", "http", "file"), credentials=True)


def read_site(fields: Fields, base: Site, folder: Path) -> Site:
    """The settings among `fields`, laid over `base`. Images and mounts add to those of `base`."""
    mounts = [*base.mounts, *map(_read_mount, fields.items_of("mounts"))]
    registry = fields.parse("registry", _parse_registry)
    return Site(
        images={**base.images, **(_read_images(fields["images"]) if "images" in fields else {})},
        build_network=fields.parse("build_network", _parse_network) or base.build_network,
        network=fields.parse("network", _parse_network) or base.network,
        mounts=tuple({mount.target: mount for mount in mounts}.values()),
        ca_bundle=fields.parse("ca_bundle", partial(local_path, folder, kind="file")) or base.ca_bundle,
        index_url=fields.parse("index_url", _parse_index) or base.index_url,
        torch_index_url=fields.parse("torch_index_url", _parse_index) or base.torch_index_url,
        registry=registry.rstrip("/") if registry else base.registry,
        jobs=fields.parse("jobs", parse_count) or base.jobs,
    )


def local_path(folder: Path, text: str, kind: Literal["file", "folder"]) -> Path:
    """Something on this machine. A relative path starts at the hosts file's folder."""
    # os.path answers where pathlib raises: for an unknown user, or a name that is too long.
    path = (folder / os.path.expanduser(text.strip())).absolute()  # noqa: PTH111
    if not (os.path.isfile if kind == "file" else os.path.isdir)(path):
        raise InputError(f"found no {kind} {quote(text)}; a relative path starts at the hosts file's folder")
    return path


def _parse_network(text: str) -> str:
    name = _parse_network_name(text)
    return name.lower() if name.lower() in ("host", "none", "bridge", "default") else name


def _read_images(node: Node) -> dict[str, str]:
    entries = node.entries("images", '{debian12: "local/debian:12"}')
    return {key.text("a key").strip(): image.parse("images", parse_image) for key, image in entries}


def _read_mount(node: Node) -> Mount:
    if not isinstance(node.value, dict):
        return node.parse("mounts", _parse_mount)
    fields = node.fields("a mount", MOUNT_KEYS)
    if "source" not in fields:
        raise node.error("a mount needs a source, as in {source: /data, target: /data, read_only: true}")
    paths = [fields[key].text(key) for key in ("source", "target") if key in fields]
    mode = "rw" if fields.parse("read_only", parse_switch) is False else "ro"
    return Node(":".join([*paths, mode]), node.source, node.line).parse("mounts", _parse_mount)


def _parse_mount(text: str) -> Mount:
    match = _MOUNT.fullmatch(text.strip())
    if not match or not text.isprintable() or not (match["target"] or match["source"]).startswith("/"):
        raise InputError(f"{quote(text)} is not a mount; write SOURCE:/TARGET, and add :rw to allow writing")
    if not re.match(r"/|[A-Za-z]:|\w[\w.-]*$", match["source"]):
        # The path is the host's, so neither this machine's home nor its current folder applies.
        raise InputError(f"{quote(match['source'])} is not a volume's name or an absolute path on the host")
    return Mount(match["source"], match["target"] or match["source"], read_only=match["mode"] != "rw")
