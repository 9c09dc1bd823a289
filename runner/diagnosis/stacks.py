"""Reads gdb's backtraces, and cuts them to the frames that matter."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

from runner.diagnosis.recording import Recording, readable
from runner.model.diagnosis import Frame, Stack

_MOST_FRAMES = 24
_MOST_PYTHON_FRAMES = 4
_THREAD = re.compile(r"^Thread \d+ \((?:Thread 0x([0-9a-f]+) \()?(?:LWP|process) (\d+)\b.*:$", re.MULTILINE)
_FRAME = re.compile(
    r"^#\d+ +(?:(<signal handler called>|<function called from gdb>)"
    r"|(?:0x([0-9a-f]+) in )?(.+?) \((?:[^()]*\.\.\.)?\)(?: at (\S+:\d+))?(?: from .*)?)$",
    re.MULTILINE,
)
_REGION = re.compile(r"^(\w+)-(\w+) .*? (/.*)", re.MULTILINE)
_PYTHON_THREAD = re.compile(r"hread 0x0*([0-9a-f]+) .*most recent call first\):\n((?: +File .*\n)*)")
_PYTHON_FRAME = re.compile(r'File "(.*)", line (\d+),? in (.*)')
_INTERPRETER = re.compile(r"(lib)?python[\d.]*[dmt]*(\.so[.\d]*)?")
_SYSTEM = re.compile(r"(lib(c|m|dl|pthread|gcc_s|stdc\+\+|ffi)|ld)[-.].*|_ctypes\..*|")
_STANDARD_LIBRARY = re.compile(r"/lib/python[\d.]+t?/(?!site-packages|dist-packages)")


def is_runtime(frame: Frame) -> bool:
    """Whether it is Python's or the C library's, where a crash is nearly always the caller's fault."""
    return bool(_INTERPRETER.fullmatch(frame.library) or _SYSTEM.fullmatch(frame.library))


def stacks(recording: Recording, log: str) -> tuple[Stack, ...]:
    """Of the last crash, the thread that crashed. Of a hang, every thread, with like ones counted once."""
    dumps = recording.facts.get("dumps", ())
    hung = [dump for dump in dumps if "signal" not in dump]
    found: Counter[Stack] = Counter()
    for dump in hung or dumps[-1:]:
        own_log = log.rpartition(f"the stacks of process {dump['pid']}\n")[2].partition(
            "the stacks of process"
        )[0]
        python = dict(_PYTHON_THREAD.findall(own_log))
        process = " ".join([PurePosixPath(dump["command"][0]).name, *dump["command"][1:]]).partition("\n")[0]
        _, *parts = _THREAD.split(dump["gdb"])
        threads = zip(parts[::3], map(int, parts[1::3]), parts[2::3], strict=True)
        for identity, thread, text in sorted(threads, key=lambda each: each[1] != dump["pid"]):
            if thread == dump.get("thread", thread):
                frames = _cut(list(_frames(text, dump["maps"], recording.facts["owners"])))
                lines = _python_lines(python.get(identity, ""))
                found[Stack(process[:80], 1, frames, lines, dump.get("signal"))] += 1
    return tuple(replace(stack, threads=count) for stack, count in found.items() if stack.frames)


def _frames(text: str, maps: Sequence[str], owners: Mapping[str, Any]) -> Iterator[Frame]:
    regions = [(int(start, 16), int(end, 16), path) for start, end, path in _REGION.findall("\n".join(maps))]
    matches = _FRAME.findall(text)
    # What is above the last of these is a handler's, such as Python's own, or cuda-gdb's.
    first = max((at + 1 for at, match in enumerate(matches) if match[0]), default=0)
    address = 0
    for _, digits, function, source in matches[first:]:
        address = int(digits, 16) if digits else address  # gdb gives an inlined call's address once
        path = next((path for start, end, path in regions if start <= address < end), "")
        if function == "??":
            function += f"+{address - min((each[0] for each in regions if each[2] == path), default=0):#x}"
        yield Frame(
            readable(function), PurePosixPath(path).name, owners.get(path), PurePosixPath(source).name or None
        )


def _cut(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """Keeps both ends of each stretch in one library, and of the interpreter only the innermost calls."""
    last = max((at for at, frame in enumerate(frames) if not is_runtime(frame)), default=len(frames))
    kept: list[Frame] = []
    for library, group in groupby(frames[: last + 1], key=lambda frame: frame.library):
        stretch = [frame for frame, _ in groupby(group)]  # without a recursion's repeats
        if not _INTERPRETER.fullmatch(library):
            kept += stretch if len(stretch) <= 6 else [*stretch[:4], *stretch[-2:]]
        elif all(map(is_runtime, kept)):
            kept += stretch[:3]
            if last == len(frames):
                break
    return tuple(kept[:_MOST_FRAMES])


def _python_lines(dump: str) -> tuple[str, ...]:
    """The innermost frame, and the next ones outside the standard library."""
    frames = _PYTHON_FRAME.findall(dump)
    kept = frames[:1] + [frame for frame in frames[1:] if not _STANDARD_LIBRARY.search(frame[0])]
    return tuple(
        f"{PurePosixPath(path).name}:{line} in {name}" for path, line, name in kept[:_MOST_PYTHON_FRAMES]
    )
