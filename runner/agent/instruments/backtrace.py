"""Runs a command, and has gdb show the stacks of any of its processes that crashes or hangs.

gdb follows a tree of processes badly. So this watches the tree with ptrace, and hands gdb a process only
when a signal is about to kill it, or when the time is up.
"""

import contextlib
import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

_CONTINUE, _DETACH, _SEIZE, _LISTEN = 7, 17, 0x4206, 0x4208
_FOLLOW_FORKS_AND_THREADS = 0x2 | 0x4 | 0x8
_ALL_CHILDREN = 0x40000000
_EVENT_STOP = 128
_SET_CHILD_SUBREAPER = 36
_CRASHES = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP")
_MOST_PROCESSES = 8
_GDB_SECONDS = 120
_TIMED_OUT = 124
_END = "repromatrix-end"
# An old gdb refuses some of these, and goes on.
_SETTINGS = """set confirm off
set width 0
set height 0
set prompt
set auto-load python-scripts off
set debuginfod enabled off
set print frame-arguments none
set print frame-info location-and-address
set print thread-events off
"""


def _ptrace(request: int, pid: int, data: int = 0) -> int:
    libc = ctypes.CDLL(None, use_errno=True)
    return int(libc.ptrace(ctypes.c_long(request), ctypes.c_long(pid), None, ctypes.c_void_p(data)))


def _proc(pid: int, name: str) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    return ""


def _status(pid: int, field: str, base: int = 10) -> int:
    found = re.search(rf"^{field}:\s*(\w+)", _proc(pid, "status"), re.MULTILINE)
    return int(found.group(1), base) if found else 0


class Debugger:
    """A gdb that is this process's parent, since most systems let only an ancestor attach to a process."""

    def __init__(self, program: str, folder: Path) -> None:
        self._output = folder / "gdb.txt"
        commands, self._commands = os.pipe()
        output = os.open(self._output, os.O_WRONLY | os.O_CREAT)
        self._pid = os.getpid()
        if os.fork():
            for source, target in ((commands, 0), (output, 1), (output, 2)):
                os.dup2(source, target)
            # A gdb with Python in it must not load the cell's.
            kept = {name: os.environ[name] for name in ("HOME", "TMPDIR") if name in os.environ}
            os.execve(program, [program, "-q", "-nx"], dict(kept, PATH=os.defpath, LC_ALL="C"))
        os.close(commands)
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._read = 0
        self._ask(_SETTINGS)

    def stacks(self, pid: int) -> str:
        return self._ask(f"file\nattach {pid}\nthread apply all backtrace 300\ndetach\n")

    def _ask(self, commands: str) -> str:
        deadline, text = time.monotonic() + _GDB_SECONDS, b""
        with contextlib.suppress(BrokenPipeError):
            os.write(self._commands, f"{commands}echo {_END}\\n\n".encode())
            while _END.encode() not in text and time.monotonic() < deadline and os.getppid() == self._pid:
                time.sleep(0.05)
                text = self._output.read_bytes()[self._read :]
        self._read += len(text)
        return text.decode(errors="replace")


class Watcher:
    def __init__(self, debugger: Debugger) -> None:
        self._debugger = debugger
        self._threads: set[int] = set()
        self._exit_code: int | None = None
        self.dumps: list[dict[str, Any]] = []

    def run(self, command: "list[str]", seconds: float) -> int:
        """The command's exit code. Raises OSError where ptrace is forbidden."""
        # The shell waits for the end of its input, so that nothing starts unwatched.
        hold = 'read _; exec "$@" </dev/null'
        held = subprocess.Popen(["sh", "-c", hold, "sh", *command], stdin=subprocess.PIPE)
        self._first = held.pid
        if _ptrace(_SEIZE, held.pid, _FOLLOW_FORKS_AND_THREADS):
            held.kill()
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._threads.add(held.pid)
        assert held.stdin
        held.stdin.close()
        deadline = time.monotonic() + seconds
        # A process stops at each signal and new thread until it is answered, so the wait must be prompt.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        while self._exit_code is None:
            if time.monotonic() > deadline:
                self._dump_hang()
                return _TIMED_OUT
            if not self._answer():
                signal.sigtimedwait([signal.SIGCHLD], 0.1)
        return self._exit_code

    def _answer(self, leaving: "set[int] | None" = None) -> bool:
        """Deals with one event, if there is one. Threads of the process `leaving` are let go."""
        try:
            thread, status = os.waitpid(-1, _ALL_CHILDREN | os.WNOHANG)
        except ChildProcessError:
            return False
        if not thread:
            return False
        if not os.WIFSTOPPED(status):
            self._threads.discard(thread)
            if thread == self._first:
                self._exit_code = os.WEXITSTATUS(status) or (status & 0x7F and 128 + os.WTERMSIG(status))
            return True
        self._threads.add(thread)
        number, event = os.WSTOPSIG(status), status >> 16
        if event == _EVENT_STOP and number != signal.SIGTRAP:
            _ptrace(_DETACH if _status(thread, "Tgid") in (leaving or ()) else _LISTEN, thread)
        elif not event and _is_fatal(thread, number) and len(self.dumps) < _MOST_PROCESSES:
            self._dump_crash(thread, number, leaving or set())
        else:
            _ptrace(_CONTINUE, thread, 0 if event else number)
        return True

    def _dump_crash(self, thread: int, number: int, leaving: "set[int]") -> None:
        pid = _status(thread, "Tgid")
        _ptrace(_CONTINUE, thread, signal.SIGSTOP)
        if pid not in leaving:  # or another of its threads crashed first
            self._let_go({pid}, leaving)
            self._dump(pid, thread=thread, signal=signal.Signals(number).name)
            _send(pid, number, signal.SIGCONT)

    def _dump_hang(self) -> None:
        pids = sorted({_status(thread, "Tgid") for thread in self._threads} - {0})
        programs = [pid for pid in pids if _proc(pid, "comm").strip() not in ("bash", "sh", "timeout")]
        for pid in pids:
            _send(pid, signal.SIGCONT, signal.SIGSTOP)
        self._let_go(set(pids), set())
        for pid in programs[:_MOST_PROCESSES]:
            self._dump(pid)
        for pid in programs[:_MOST_PROCESSES]:
            # Python's fault handler adds the Python stacks to the log.
            print(f"\nrepromatrix: the stacks of process {pid}", file=sys.stderr, flush=True)
            _send(pid, signal.SIGABRT, signal.SIGCONT)
            self._wait(lambda pid=pid: not _status(pid, "VmSize"), 2, set())
        for pid in pids:
            _send(pid, signal.SIGKILL)

    def _let_go(self, pids: "set[int]", leaving: "set[int]") -> None:
        """Waits until the processes, which were sent SIGSTOP, are stopped and free for gdb."""

        def are_free() -> bool:
            tasks = [int(task.name) for pid in pids for task in Path(f"/proc/{pid}/task").glob("*")]
            return not any(_status(task, "TracerPid") for task in tasks)

        self._wait(are_free, 10, pids | leaving)

    def _wait(self, is_done: Any, seconds: float, leaving: "set[int]") -> None:
        deadline = time.monotonic() + seconds
        while not is_done() and time.monotonic() < deadline:
            if not self._answer(leaving):
                time.sleep(0.01)

    def _dump(self, pid: int, **facts: object) -> None:
        maps = [line for line in _proc(pid, "maps").splitlines() if " /" in line]
        command = _proc(pid, "cmdline").strip("\0").split("\0")
        self.dumps.append(dict(facts, pid=pid, command=command, maps=maps, gdb=self._debugger.stacks(pid)))


def _is_fatal(thread: int, number: int) -> bool:
    """A handler may recover, as in Java. Python's restores the default and raises the signal again."""
    handled = _status(thread, "SigCgt", 16) >> (number - 1) & 1
    return not handled and any(number == getattr(signal, name) for name in _CRASHES)


def _send(pid: int, *numbers: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        for number in numbers:
            os.kill(pid, number)


def _owners(paths: "set[str]") -> "dict[str, str]":
    """The Python or Debian package that each file came with."""
    found = {}
    for folder in map(Path, filter(None, sys.path)):
        for record in folder.glob("*.dist-info/RECORD"):
            for name in re.findall(
                r"^[^,]*\.so[.\d]*(?=,)", record.read_text(errors="replace"), re.MULTILINE
            ):
                found[str((folder / name).resolve())] = record.parent.stem.replace("-", " ", 1).replace(
                    "_", "-"
                )
    others = [each for path in paths - found.keys() for each in (path, re.sub("^/usr", "", path))]
    with contextlib.suppress(OSError):
        listed = subprocess.run(["dpkg-query", "-S", *others], capture_output=True).stdout.decode()
        for package, path in re.findall(r"^([^\s:]+)\S*: (/.*)", listed, re.MULTILINE):
            found[os.path.realpath(path)] = package
    return {path: found[path] for path in paths & found.keys()}


def watch(gdb: str, command: "list[str]", seconds: float, folder: Path) -> "dict[str, Any]":
    """The command's `exit_code` and `dumps`, or the `problem` that kept it from running."""
    reading, writing = os.pipe()
    debugger = os.fork()
    if not debugger:
        try:
            watcher = Watcher(Debugger(gdb, folder))
            result: dict[str, Any] = {"exit_code": watcher.run(command, seconds), "dumps": watcher.dumps}
        except Exception as error:
            result = {"problem": f"gdb cannot watch processes on this host: {error}"}
        with os.fdopen(writing, "w") as pipe:
            json.dump(result, pipe)
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        result = json.load(pipe)
    _send(debugger, signal.SIGKILL)
    paths = {line[line.index(" /") + 1 :] for dump in result.get("dumps", ()) for line in dump["maps"]}
    return dict(result, owners=_owners(paths))
