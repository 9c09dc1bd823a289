"""Reach a host through the user's own ssh, so that their config, agent and known hosts all apply."""

import os
import re
from urllib.parse import unquote, urlsplit

from runner.errors import InputError

_OPTIONS = (
    "BatchMode=yes",  # nobody is there to type a password or to accept a host key
    "ConnectTimeout=15",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=6",
    # These may be set for interactive logins, and would each break a program's session.
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
)
_HOST = re.compile(r"[\w:][\w.:%+-]*")
_USER = re.compile(r"\w[\w.@\\ +-]*")


def ssh_command(url: str, *, terminal: bool = False) -> list[str]:
    """The arguments for `ssh://[USER@]HOST[:PORT]`, up to and including the destination."""
    user, host, port = _parse(url)
    command = ["ssh", "-t" if terminal else "-T"]
    if config := os.environ.get("REPROMATRIX_SSH_CONFIG"):
        command += ["-F", config]
    for option in _OPTIONS:
        command += ["-o", option]
    if user:
        command += ["-l", user]
    if port:
        command += ["-p", str(port)]
    return [*command, "--", host]


def _parse(url: str) -> tuple[str, str, int | None]:
    problem = InputError(f"{url!r} is no ssh address; write ssh://USER@HOST or ssh://USER@HOST:PORT")
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise problem from None
    if parts.password is not None:
        raise InputError("an ssh address cannot hold a password; use a key or an ssh agent")
    # `hostname` would lower the case, and aliases in an ssh config are case-sensitive.
    host = parts.netloc.rpartition("@")[2]
    host = (host.rpartition(":")[0] if port is not None else host).strip("[]")
    user = unquote(parts.username or "")
    if parts.scheme != "ssh" or not _HOST.fullmatch(host) or (user and not _USER.fullmatch(user)):
        raise problem
    return user, host, port
