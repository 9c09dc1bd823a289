"""Reads compute-sanitizer's log, and the traceback of a run with CUDA_LAUNCH_BLOCKING=1."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath, PureWindowsPath

from runner.diagnosis.recording import readable
from runner.model.diagnosis import SanitizerError

_MOST_LINES = 14
_PREFIX = "========="
_API_ERROR = re.compile(r'Program hit (\w+) .*?due to "(.*)" on CUDA API call to (\w+)')
_PLACES = (
    re.compile(r"\s+at 0x[0-9a-f]+ in (?:(?P<line>\S+:\d+):)?(?P<kernel>.+)"),  # until CUDA 12.2
    re.compile(r"\s+at (?P<kernel>.+)\+0x[0-9a-f]+(?: in (?P<line>.+:\d+))?"),
)
_PYTHON_FRAME = re.compile(r"Host Frame: ?\S+ in (.+\.py:\d+)$")
_NATIVE_FRAME = re.compile(r"Host Frame: ?(.*?) ?\[0x[0-9a-f]+\](?: in (\S+))?")
_RUNTIME = re.compile(r"(?:lib)?python[\d.]*|libc\.so|libcuda(?:rt)?\.so|libffi|_ctypes")
_TRACEBACK_FRAME = re.compile(
    r'^\s*File "(.+)", line (\d+), in |^(\S+\.py):(\d+): (?:in |$|\w+Error$)', re.MULTILINE
)
_LIBRARY = re.compile(r"[/\\](site|dist)-packages[/\\]|/lib/python[\d.]+t?/|^<frozen|torchinductor_")


def _records(log: str) -> list[list[str]]:
    """Each message: a line at the margin, and those indented below it."""
    records: list[list[str]] = []
    for line in (each[len(_PREFIX) + 1 :].rstrip() for each in log.splitlines() if each.startswith(_PREFIX)):
        if line[:1].strip():
            records.append([line])
        elif line and records:
            records[-1].append(line)
    return records


def refusal(log: str) -> str | None:
    """Why the sanitizer checked nothing, if so."""
    heads = [record[0] for record in _records(log)]
    if not heads:
        return "it wrote no report"
    return next(
        (head.removeprefix("Error: ").rstrip(".") for head in heads if head.startswith("Error: ")), None
    )


def first_error(log: str, failure: str, files: Sequence[str]) -> SanitizerError | None:
    """The first error in a kernel, or else the first failed call whose error the failure names.

    Libraries make calls that they expect to fail. `files` are the reproducer's own.
    """
    records = _records(log)
    for record in records:
        for place in filter(None, (form.fullmatch(line) for line in record[1:2] for form in _PLACES)):
            kernel = _launcher(record) if place["kernel"] == "__assertfail" else readable(place["kernel"])
            line = place["line"] and _name(place["line"])
            return SanitizerError(record[0], kernel, line, _launch(record, files), _text(record))
    for record in records:
        if (hit := _API_ERROR.match(record[0])) and (hit[2] in failure or hit[1] in failure):
            error = f"{hit[3]} failed with {hit[1]}"
            kernel = _launcher(record) if "Launch" in hit[3] else None
            return SanitizerError(error, kernel, None, _launch(record, files), _text(record))
    return None


def _name(path: str) -> str:
    return PurePosixPath(path.replace("\\", "/")).name


def _launch(record: Sequence[str], files: Sequence[str]) -> str | None:
    lines = [_name(found[1]) for found in map(_PYTHON_FRAME.search, record) if found]
    own = {_name(file) for file in files} - {"__init__.py"}
    return next((line for line in lines if line.rpartition(":")[0] in own), lines[-1] if lines else None)


def _launcher(record: Sequence[str]) -> str | None:
    """The host function that made the launch. Unless it was inlined, nvcc gives it the kernel's name."""
    names = (readable(found[1]) for found in map(_NATIVE_FRAME.search, filter(_matters, record)) if found)
    return next((name for name in names if not re.search(r"\bcu(da)?LaunchKernel", name)), None)


def _matters(line: str) -> bool:
    frame = _NATIVE_FRAME.search(line)
    return bool(frame[1] and not _RUNTIME.match(frame[2] or "")) if frame else not re.match(r"\s+in /", line)


def _text(record: Sequence[str]) -> str:
    def shorter(frame: re.Match[str]) -> str:
        return f"Host Frame: {readable(frame[1])}" + f" in {frame[2]}" * bool(frame[2])

    lines = [_NATIVE_FRAME.sub(shorter, line) for line in record if _matters(line)]
    return "\n".join(
        lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 4], "        …", *lines[-3:]]
    )


def raising_line(log: str) -> str | None:
    """The innermost line of the user's code in the first traceback that ends in a CUDA error."""
    error = re.search(r"^(?:E +)?[\w.]*Error: .*(?i:cuda|cublas|cudnn).*", log, re.MULTILINE)
    traceback = log[: error.start() if error else None].rpartition("Traceback (most recent call last)")[2]
    frames = [(a or c, b or d) for a, b, c, d in _TRACEBACK_FRAME.findall(traceback)]
    own = [frame for frame in frames if not _LIBRARY.search(frame[0])] or frames
    return f"{PureWindowsPath(own[-1][0]).name}:{own[-1][1]}" if own else None
