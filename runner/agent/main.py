"""The ways in which a shipped agent starts."""

from __future__ import annotations

import signal
import sys
from pathlib import Path

from .errors import AgentError
from .files import read_json
from .host import HostAgent
from .serving import Server


def serve_role(role: str, root: str) -> None:
    """Serve a back end. The Python that the login shell started counts as the host's own."""
    if role == "slurm":
        from .slurm import SlurmAgent

        Server(SlurmAgent(root, sys.executable)).serve()
    else:
        Server(HostAgent(root, sys.executable)).serve()


def main(action: str, path: str) -> int:
    """`python AGENT.zip batch FOLDER` is a Slurm job; `python AGENT.zip shell FILE` a user's shell."""
    if action == "batch":
        from .batch import run_batch

        return run_batch(Path(path))
    request = read_json(Path(path))
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the shell
    if request["scheduled"]:
        from .batch import as_scheduled

        request["order"] = as_scheduled(request["order"])
    agent = HostAgent(request["root"], sessions=str(Path(path).with_suffix(".runs")))
    try:
        return agent.shell(request["order"])
    except AgentError as error:
        sys.exit(str(error))
    finally:
        agent.close()
