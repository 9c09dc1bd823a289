"""Finds the hosts file and reads it: each host with its address, and the site settings."""

import json
import os
import re
import shlex
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

from runner.axes.parsing import parse_axis_value
from runner.axes.syntax import parse_image
from runner.axes.values import matching, one_of, parse_count, parse_size, parse_switch, parse_url
from runner.errors import InputError
from runner.files import MIB, read_text, source_name
from runner.model import Fleet, Host, HostKind, Mount, Site
from runner.paths import config_folder
from runner.spec.schema import KEYS_BY_KIND, MOUNT_KEYS, RUNTIMES, SITE_KEYS
from runner.spec.yaml_tree import Fields, Node, duplicate, parse_document
from runner.wording import listing, quote

_SSH = re.compile(
    r"ssh://(\w[\w.@+\\-]*@)?(\w[\w.-]*|\[[0-9A-Fa-f:.]+\])(:(?P<port>[0-9]{1,5}))?/?", re.ASCII
)
_SSH_SHAPE = "ssh://[USER@]HOST[:PORT]"

_parse_kubernetes_context = matching(r"\w[\w.:/@-]*", "the name of a context in your kubeconfig")
_parse_docker_context = matching(
    r"\w[\w.+-]*", f"an engine: write unix:///PATH, {_SSH_SHAPE}, tcp://HOST:PORT or a Docker context's name"
)

_MOUNT = re.compile(r"(?P<source>(?:[A-Za-z]:[\\/])?[^:]+)(?::(?P<target>/[^:]*))?(?::(?P<mode>ro|rw))?")

_parse_network_name = matching(r"\w[\w.:-]*", "a Docker network, such as host, none or a network's name")
_parse_registry = matching(
    r"[a-z0-9][\w.-]*(:[0-9]+)?(/[a-z0-9][\w.-]*)*/?",
    "a registry such as registry.example.com/team, without https://",
)
_parse_index = partial(parse_url, schemes=("https", "http", "file"), credentials=True)
MAX_BYTES = 4 * MIB
KINDS: tuple[HostKind, ...] = get_args(HostKind)

_KIND_KEYS = tuple(dict.fromkeys(key for keys in KEYS_BY_KIND.values() for key in keys))
_HOST_HINTS = {
    "ssh": 'write docker: "ssh://..." or native: "ssh://..."',
    "k8s": 'did you mean "kubernetes"?',
    "context": "write kubernetes: CONTEXT or docker: CONTEXT",
}

_TEXT_MAPPINGS = ("requests", "limits", "nodeSelector", "labels", "annotations")
_SET_FOR_EACH_CELL = ("restartPolicy", "name", "image", "command", "args")

_parse_slurm_name = matching(r"\w[\w.,@+-]*", "a name of Slurm's: letters, digits and . , @ + _ -")
_parse_namespace = matching(r"[a-z0-9][a-z0-9-]{0,62}", "a namespace: up to 63 letters, digits and -")
_parse_gpu_request = matching(
    r"[\w\[(][\w.:=,/&|*+()\[\]-]*",
    "a gres such as gpu:a100, a constraint, or a selector such as label=value",
)


def parse_address(kind: HostKind, text: str) -> str:
    """Where a host is, in a form that ssh can never take for an option."""
    address = re.sub(r"^\w+://|(?i:^local$)", lambda start: start[0].lower(), text.strip())
    if kind == "kubernetes":
        return _parse_kubernetes_context(address)
    if address.startswith("ssh://"):
        return _parse_ssh(address)
    if kind == "docker":
        return _parse_engine(address)
    if address != "local":
        raise InputError(f"{quote(text)} is not an address; write local or {_SSH_SHAPE}")
    return address


def parse_builder(text: str) -> str:
    return "none" if text.strip().lower() == "none" else parse_address("docker", text)


def _parse_ssh(address: str) -> str:
    if re.match(r"ssh://[^@]*:.*@", address, re.DOTALL):
        raise InputError("the address holds a password; remove it, and log in with a key or an agent")
    match = _SSH.fullmatch(address)
    if not match or not 0 < int(match["port"] or 22) < 2**16:
        raise InputError(f"{quote(address)} is not {_SSH_SHAPE}; anything further belongs in ~/.ssh/config")
    return address.rstrip("/")


def _parse_engine(address: str) -> str:
    if address.startswith("/"):
        address = f"unix://{address}"
    if address.startswith(("unix://", "npipe://")) and address.isprintable():
        return address
    return (
        parse_url(address, ("tcp", "https", "http")) if "://" in address else _parse_docker_context(address)
    )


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
        cache_size=fields.parse("cache_size", parse_size) or base.cache_size,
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
    return Fleet(tuple(hosts), site)


def _default_path() -> Path | None:
    if named := os.environ.get("REPROMATRIX_HOSTS"):
        path = Path(named).expanduser()
        if not path.exists():
            raise InputError(f"{quote(named)} does not exist; correct or unset it", "$REPROMATRIX_HOSTS")
        return path
    candidates = (config_folder() / name for name in ("hosts.yaml", "hosts.yml"))
    return next((path for path in candidates if path.is_file()), None)


def _read_host(key: Node, node: Node, site: Site, folder: Path) -> Host:
    name = key.parse("hosts", partial(parse_axis_value, "host"))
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
        pod=_read_pod(fields["pod"]) if "pod" in fields else {},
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
        gpus[key.parse("gpus", partial(parse_axis_value, "gpu"))] = request.parse("gpus", _parse_gpu_request)
    return gpus


def _read_pod(node: Node) -> dict[str, Any]:
    """Checks only what would stop a cell from running as labelled. The cluster checks the rest."""
    pod = {key.text("a key"): value for key, value in node.entries("pod", "{runtimeClassName: nvidia}")}
    if "spec" in pod:
        raise pod["spec"].error("pod: write the fields of `spec` directly under `pod`")
    containers = pod["containers"].items() if "containers" in pod else []
    if len(containers) > 1:
        raise containers[1].error(
            "pod: `containers` takes one entry, the cell's; a sidecar goes in initContainers"
        )
    for part in (node, *containers):
        for key, _ in part.entries("pod: a container", "{resources: {requests: {cpu: 4}}}"):
            if key.value in _SET_FOR_EACH_CELL:
                raise key.error(f"pod: {key.value} is set for each cell; remove it")
    for name in pod.keys() & {"metadata", "nodeSelector"}:
        pod[name].entries(f"pod: {name}", "{KEY: VALUE}")
    read = {name: _typed(value, name in _TEXT_MAPPINGS) for name, value in pod.items() if not value.is_null}
    return read | ({"containers": list(map(_typed, containers))} if containers else {})


def _typed(node: Node, as_text: bool = False) -> Any:
    """Plain data as Kubernetes reads it: without quotes, whole numbers and booleans are not text."""
    if isinstance(node.value, dict):
        given = {name: value for name, (_, value) in node.value.items() if not value.is_null}
        return {name: _typed(value, as_text or name in _TEXT_MAPPINGS) for name, value in given.items()}
    if isinstance(node.value, list):
        return list(map(_typed, node.value))
    is_typed = node.bare and not as_text and re.fullmatch(r"true|false|0|-?[1-9][0-9]{0,18}", node.value)
    return json.loads(node.value) if is_typed else node.value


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
