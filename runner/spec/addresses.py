"""Where a host is. An address can never be taken for an option of ssh."""

from __future__ import annotations

import re

from runner.errors import InputError
from runner.model import HostKind
from runner.spec.messages import quote
from runner.spec.values import matching, parse_url

_SSH = re.compile(
    r"ssh://(\w[\w.@+\\-]*@)?(\w[\w.-]*|\[[0-9A-Fa-f:.]+\])(:(?P<port>[0-9]{1,5}))?/?", re.ASCII
)
_SSH_SHAPE = "ssh://[USER@]HOST[:PORT]"

_parse_kubernetes_context = matching(r"\w[\w.:/@-]*", "the name of a context in your kubeconfig")
_parse_docker_context = matching(
    r"\w[\w.+-]*", f"an engine: write unix:///PATH, {_SSH_SHAPE}, tcp://HOST:PORT or a Docker context's name"
)


def parse_address(kind: HostKind, text: str) -> str:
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
