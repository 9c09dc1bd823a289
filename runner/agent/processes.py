"""Run one command to its end, passing on its output and leaving none of its processes behind."""

from __future__ import annotations

import math
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any, Callable

from .errors import BuildFailed, Cancelled
from .pauses import Pauses

if sys.platform == "win32":
    from .tree_windows import Tree, end_marked
else:
    from .tree_posix import Tree, end_marked

__all__ = ["Command", "Completion", "Write", "ask", "end_marked", "run_step", "supervise"]

Write = Callable[[bytes], Any]

_TICK = 0.05
_GRACE = 2.0  # before SIGKILL
_KILLED = 137
_BETWEEN_STOP_CHECKS = 0.25
_KEPT_OUTPUT = 64 << 10


@dataclass(frozen=True)
class Command:
    argv: list[str]
    folder: Path
    variables: dict[str, str]
    mark: int  # tells this command's processes from all others
    timeout: float = math.inf
    memory: int | None = None
    minds_pauses: bool = False  # a failure after a pause raises `Displaced`


@dataclass(frozen=True)
class Completion:
    exit_code: int
    seconds: float
    timed_out: bool
    out_of_memory: bool


class _Watch:
    def __init__(self, command: Command, write: Write) -> None:
        self.tree = Tree(command.argv, command.folder, command.variables, command.mark)
        self._write = write
        self._memory = command.memory
        self._next_memory_check = 0.0
        self._output_open = True
        self._pause = 0.0001
        self._last_stop_check = time.monotonic()
        self.stopped = 0.0  # seconds
        self.out_of_memory = False

    def until(self, deadline: float, cancel: Event | None = None) -> bool:
        """Pass output on until the command ends. False when it is still running."""
        while self.tree.process.poll() is None:
            if time.monotonic() >= deadline or (cancel is not None and cancel.is_set()):
                return False
            if self._output_open:
                self._forward(_TICK / 5 if self._memory else _TICK)
            else:
                # The exit usually follows the end of the output within microseconds.
                time.sleep(self._pause)
                self._pause = min(self._pause * 2, _TICK / 5)
            self._check_memory()
            self._check_stopped()
        return True

    def until_quiet(self, deadline: float) -> None:
        """Pass output on until it ends: a signalled shell dies at once, but its children may still print."""
        while self._output_open and time.monotonic() < deadline:
            self._forward(_TICK)

    def drain(self) -> None:
        # The deadline is for a process that escaped and goes on writing.
        deadline = time.monotonic() + 10
        while self._output_open and self._forward(1.0) and time.monotonic() < deadline:
            pass

    def _forward(self, seconds: float) -> bool:
        chunk = self.tree.read(seconds)
        if chunk:
            self._write(chunk)
        elif chunk is not None:
            self._output_open = False
        return bool(chunk)

    def _check_stopped(self) -> None:
        elapsed = time.monotonic() - self._last_stop_check
        if elapsed >= _BETWEEN_STOP_CHECKS:
            self._last_stop_check += elapsed
            self.stopped += elapsed if self.tree.is_stopped() else 0

    def _check_memory(self) -> None:
        started = time.monotonic()
        if self._memory is None or started < self._next_memory_check:
            return
        if self.tree.uses_more_than(self._memory):
            self.out_of_memory = True
            self.tree.kill()
        self._next_memory_check = started + 10 * (time.monotonic() - started)  # a tenth of one core at most


def supervise(command: Command, write: Write, cancel: Event) -> Completion:
    if cancel.is_set():
        raise Cancelled
    started, pauses = time.monotonic(), Pauses()
    watch = _Watch(command, write)
    try:
        try:
            ended = watch.until(started + command.timeout, cancel)
            seconds = time.monotonic() - started
            if not ended:
                (watch.tree.terminate if cancel.is_set() else watch.tree.abort)()
                watch.until_quiet(time.monotonic() + _GRACE)
        finally:
            watch.tree.kill()
            code = watch.tree.process.poll()
        watch.drain()
    finally:
        watch.tree.close()
    if not ended and cancel.is_set():
        raise Cancelled
    if code is None or (code == 0 and (watch.out_of_memory or not ended)):
        code = _KILLED
    if code and command.minds_pauses:
        pauses.check(seconds, watch.stopped)
    return Completion(128 - code if code < 0 else code, seconds, not ended, watch.out_of_memory)


def run_step(name: str, command: Command, log: Write, cancel: Event) -> str:
    """Run a step of a build, and return the end of its output."""
    tail = bytearray()

    def keep(chunk: bytes) -> None:
        tail.extend(chunk)
        del tail[:-_KEPT_OUTPUT]
        log(chunk)

    completion = supervise(command, keep, cancel)
    output = tail.decode(errors="replace")
    if completion.exit_code:
        is_telling = completion.exit_code > 128 or not output  # a killed step has no last words
        raise BuildFailed(name, f"{output}\nexit code {completion.exit_code}" if is_telling else output)
    return output


def ask(
    argv: list[str], variables: dict[str, str] | None = None, text: str = "", seconds: float = 60
) -> tuple[int, str, str]:
    """A short query's exit code, output and errors; 127 when it cannot start, 124 when it hangs."""
    try:
        done = subprocess.run(argv, input=text.encode(), capture_output=True, env=variables, timeout=seconds)
    except OSError as error:
        return 127, "", f"{argv[0]}: {error.strerror}"
    except subprocess.TimeoutExpired:
        return 124, "", f"{argv[0]} gave no answer in {seconds:g} s"
    return done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
