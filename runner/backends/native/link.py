"""One connection to an agent in another process, shared by all threads. See `runner.agent.wire`."""

import base64
import hashlib
import io
import itertools
import queue
import subprocess
import time
import zipfile
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import resources
from threading import Event, Lock, Thread
from typing import IO, Any, cast

from runner.agent import wire
from runner.backends.base import Write
from runner.backends.native.base import from_agent
from runner.errors import Cancelled, HostFault

# With these characters only, inside double quotes, it means the same to sh, csh, cmd and PowerShell.
LOADER = "import sys; exec(sys.stdin.buffer.readline())"

_SSH_FAILED = 255
_MAIN = "import sys\nfrom agent.main import main\nsys.exit(main(*sys.argv[1:]))\n"


class NotStarted(HostFault):
    """The host was reached, but this command did not start an agent there."""


@cache
def _archive() -> bytes:
    """The agent as a zip that Python can import from, and run. The same sources give the same bytes."""
    files = resources.files("runner.agent").iterdir()
    members = {
        f"agent/{file.name}": file.read_bytes() for file in files if file.name.endswith((".py", ".ps1"))
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted({**members, "__main__.py": _MAIN.encode()}.items()):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def opening_line(role: str, workdir: str) -> bytes:
    """The line of code that `LOADER` reads and runs: it unpacks the agent and starts it."""
    source = (resources.files("runner.agent") / "bootstrap.py").read_text(encoding="utf-8")
    name = hashlib.sha256(_archive()).hexdigest()[:16] + ".zip"
    arguments = (name, base64.b64encode(_archive()).decode(), workdir, role)
    return f"exec({source!a}); start(*{arguments!a})\n".encode()


class Link:
    def __init__(self, argv: Sequence[str], opening: bytes) -> None:
        try:
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # Ctrl-C must leave the link up, to carry the cancellations.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            raise HostFault(f"cannot start {argv[0]}: {error.strerror}") from error
        self._numbers = itertools.count()
        self._replies: dict[int, queue.Queue[dict[str, Any]]] = {}
        self._stderr_lines: deque[str] = deque(maxlen=20)
        self._sending = Lock()
        self._heard = time.monotonic()
        self._silent = False
        self._answered, self._ended = Event(), Event()
        self._stderr_reader = Thread(target=self._read_stderr, daemon=True)
        self._stderr_reader.start()
        for task in (self._listen, self._watch):
            Thread(target=task, name="agent-link", daemon=True).start()
        self._open(opening)

    def _open(self, opening: bytes) -> None:
        try:
            self._send(opening)
            while not self._answered.wait(0.02):
                if self._ended.is_set():
                    reached = not self._silent and self._process.returncode != _SSH_FAILED
                    raise (NotStarted if reached else HostFault)(self._cause())
        except BaseException:
            self._process.kill()
            raise
        Thread(target=self._send_heartbeats, name="agent-link", daemon=True).start()

    @property
    def is_up(self) -> bool:
        return not self._ended.is_set()

    def call(self, operation: str, arguments: dict[str, Any], write: Write, cancel: Event) -> Any:
        number = next(self._numbers)
        # Bounded, so that a job that prints without end waits for its reader and fills no memory.
        replies = self._replies[number] = queue.Queue(maxsize=16)
        try:
            self._send(wire.encode({"id": number, "call": operation, "arguments": arguments}))
            reply = self._await(number, replies, write, cancel)
        except BaseException:
            del self._replies[number]
            self._send(wire.encode({"id": number, "cancel": True}))
            raise
        del self._replies[number]
        if "error" in reply:
            raise from_agent(reply["error"], reply["arguments"])
        return reply["result"]

    def _await(
        self, number: int, replies: queue.Queue[dict[str, Any]], write: Write, cancel: Event
    ) -> dict[str, Any]:
        cancel_sent = False
        while self.is_up or not replies.empty():
            if cancel.is_set() and not cancel_sent:
                cancel_sent = True
                self._send(wire.encode({"id": number, "cancel": True}))
            try:
                reply = replies.get(timeout=0.05)
            except queue.Empty:
                continue
            if "output" not in reply:
                return reply
            write(base64.b64decode(reply["output"]))
        raise Cancelled if cancel.is_set() else HostFault(f"the link was lost: {self._cause()}")

    def close(self) -> None:
        """Close the agent's input, which makes it clean up and exit."""
        with self._sending, suppress(OSError):
            cast(IO[bytes], self._process.stdin).close()
        if not self._ended.wait(wire.SILENCE_SECONDS):
            self._process.kill()

    def _send(self, line: bytes) -> None:
        stream = cast(IO[bytes], self._process.stdin)
        with self._sending, suppress(OSError, ValueError):  # `_listen` reports the lost link
            stream.write(line)
            stream.flush()

    def _listen(self) -> None:
        with cast(IO[bytes], self._process.stdout) as stream:
            for line in stream:
                message = wire.decode(line)
                if message is None:
                    self._stderr_lines.append(line[:500].decode(errors="replace"))
                    continue
                self._heard = time.monotonic()
                self._answered.set()
                while replies := self._replies.get(message.get("id", -1)):
                    with suppress(queue.Full):
                        replies.put(message, timeout=0.1)
                        break
        self._process.wait()
        self._stderr_reader.join(1)
        self._ended.set()

    def _read_stderr(self) -> None:
        with cast(IO[bytes], self._process.stderr) as stream:
            self._stderr_lines.extend(line[:500].decode(errors="replace") for line in stream)

    def _send_heartbeats(self) -> None:
        while not self._ended.wait(wire.HEARTBEAT_SECONDS):
            self._send(wire.encode({}))

    def _watch(self) -> None:
        while not self._ended.wait(0.5):
            # A first login can take long: a cold home folder, a slow start-up file.
            allowed = wire.SILENCE_SECONDS * (1 if self._answered.is_set() else 3)
            if time.monotonic() - self._heard > allowed:
                self._silent = True
                self._process.kill()
                self._process.wait()
                self._ended.set()

    def _cause(self) -> str:
        if self._silent:
            return "the host went silent"
        lines = [line.strip() for line in list(self._stderr_lines) if line.strip()]
        return " ".join(lines[-2:]) or "the connection closed"
