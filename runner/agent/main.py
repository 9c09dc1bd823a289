"""How a shipped agent starts: to serve a back end, as a Slurm job, or for a user's shell."""

from __future__ import annotations

import base64
import os
import signal
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any

from . import wire
from .errors import AgentError
from .files import read_json
from .host import HostAgent

_CLEANING_SECONDS = 20.0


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


class Server:
    """Answers a back end over standard input and output, and leaves nothing running once it is gone."""

    def __init__(self, agent: HostAgent) -> None:
        self._agent = agent
        self._calls: dict[int, tuple[Thread, Event]] = {}
        self._sending = Lock()
        self._heard = time.monotonic()
        self._ended = Event()

    def serve(self) -> None:
        for name in ("SIGHUP", "SIGTERM"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), lambda *_: self._ended.set())
        for task in (self._listen, self._send_heartbeats):
            Thread(target=task, daemon=True).start()
        while not self._ended.wait(0.5) and time.monotonic() - self._heard < wire.SILENCE_SECONDS:
            pass
        self._ended.set()
        calls = list(self._calls.values())
        for _, cancel in calls:
            cancel.set()
        deadline = time.monotonic() + _CLEANING_SECONDS
        for thread, _ in calls:
            thread.join(max(deadline - time.monotonic(), 0))
        self._agent.close()
        os._exit(0)  # other threads may be stuck on the dead link

    def _listen(self) -> None:
        with suppress(OSError):
            for message in map(wire.decode, sys.stdin.buffer):
                self._heard = time.monotonic()
                if message and "call" in message and not self._ended.is_set():
                    cancel = Event()
                    thread = Thread(target=self._answer, args=(message, cancel), daemon=True)
                    self._calls[message["id"]] = thread, cancel
                    thread.start()
                elif message:
                    with suppress(KeyError):  # it has just finished
                        self._calls[message["id"]][1].set()
        self._ended.set()

    def _send_heartbeats(self) -> None:
        self._send({})
        while not self._ended.wait(wire.HEARTBEAT_SECONDS):
            self._send({})

    def _answer(self, request: dict[str, Any], cancel: Event) -> None:
        def write(chunk: bytes) -> None:
            self._send({"id": request["id"], "output": base64.b64encode(chunk).decode()})

        try:
            reply = {"result": self._agent.call(request["call"], request["arguments"], write, cancel)}
        except AgentError as error:
            reply = {"error": type(error).__name__, "arguments": error.args}
        except Exception:  # the caller would otherwise wait for ever
            reply = {"error": "", "arguments": [f"the agent failed: {traceback.format_exc(limit=-3)}"]}
        self._send({"id": request["id"], **reply})
        del self._calls[request["id"]]

    def _send(self, message: dict[str, Any]) -> None:
        while not self._sending.acquire(timeout=0.5):
            if self._ended.is_set():
                return
        try:
            if not self._ended.is_set():
                sys.stdout.buffer.write(wire.encode(message))
                sys.stdout.buffer.flush()
        except OSError:
            self._ended.set()
        finally:
            self._sending.release()
