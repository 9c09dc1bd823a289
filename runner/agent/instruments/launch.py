"""Runs a script under one instrument, writes what that saw to RESULT, and exits as the script did."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

from . import INSTRUMENT, ORDER, RESULT, SCRIPT, WINDOWS_SCRIPT

_LARGEST = 15 << 20  # what a run may bring back, less a margin
_LARGEST_LOG = 1 << 20
_TIMED_OUT = 124


class Launch:
    def __init__(self, archive: Path) -> None:
        self._archive, self._folder = archive, archive.parent
        self._order = json.loads(os.environ.pop(ORDER))
        self._order["name"] = os.environ.pop(INSTRUMENT)
        self._seconds = self._order["seconds"][self._order["name"]]
        scripts = [os.environ.pop(name, "") for name in (SCRIPT, WINDOWS_SCRIPT)]
        self._script = scripts[sys.platform == "win32"]

    def plain(self) -> "dict[str, Any]":
        return self._run(self._shell())

    def blocking(self) -> "dict[str, Any]":
        os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
        return self.plain()

    def operators(self) -> "dict[str, Any]":
        os.environ[ORDER] = json.dumps(dict(self._order, folder=str(self._folder)))
        _prepend("PYTHONPATH", self._archive)
        if sys.platform != "win32":
            self._outlast_pythonpath()
        return self.plain()

    kernels = operators

    def backtrace(self) -> "dict[str, Any]":
        if sys.platform != "linux":
            return {"problem": "it needs Linux"}
        from .backtrace import watch

        gdb = _find("gdb", "gdb.minimal", "cuda-gdb")
        if gdb is None:
            return {"problem": "gdb is not installed"}
        return watch(gdb, self._shell(), self._seconds, self._folder)

    def sanitizer(self) -> "dict[str, Any]":
        program = _find("compute-sanitizer")
        if program is None:
            return {"problem": "compute-sanitizer is not installed; it comes with `flavor: devel`"}
        # torch cuts tensors out of large blocks, within which no overrun shows.
        os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
        os.environ["NVCC_APPEND_FLAGS"] = os.environ.get("NVCC_APPEND_FLAGS", "") + " -lineinfo"
        known = subprocess.run([program, "--help"], capture_output=True).stdout.decode(errors="replace")
        wanted = {"--target-processes": "all", "--padding": "128", "--require-cuda-init": "no"}
        options = [word for option, value in wanted.items() if option in known for word in (option, value)]
        log, status = self._folder / "sanitizer.txt", self._folder / "status"
        shell = self._shell()
        if sys.platform != "win32":  # the sanitizer's own exit code is not always the script's
            shell = ["bash", "-c", '"$@"; echo $? >"$0"', str(status), *shell]
        result = self._run([program, *options, "--print-limit", "200", "--log-file", str(log), *shell])
        if status.exists():
            result["exit_code"] = int(status.read_text())
        text = log.read_bytes()[:_LARGEST_LOG].decode(errors="replace") if log.exists() else ""
        return dict(result, log=text)

    def _outlast_pythonpath(self) -> None:
        """Wraps the environment's programs, since `PYTHONPATH=src python` would drop the instrument."""
        programs, wrappers = Path(sys.executable).parent, self._folder / "bin"
        wrappers.mkdir()
        for name in {"python", "python3", *re.findall(r"\w[\w.-]*", self._script)}:
            if shutil.which(name) == str(programs / name):
                path = shlex.quote(str(self._archive)) + "${PYTHONPATH:+:$PYTHONPATH}"
                command = shlex.quote(str(programs / name))
                (wrappers / name).write_text(f'#!/bin/sh\nPYTHONPATH={path} exec {command} "$@"\n')
                (wrappers / name).chmod(0o755)
        _prepend("PATH", wrappers)

    def _shell(self) -> "list[str]":
        if sys.platform != "win32":
            return ["bash", "-eo", "pipefail", "-c", self._script]
        (self._folder / "script.ps1").write_bytes(self._script.encode())
        strict = zipfile.ZipFile(self._archive).extract("strict.ps1", self._folder)
        return [_find("pwsh") or "powershell", "-NoProfile", "-ExecutionPolicy", "Bypass", "-File", strict]

    def _run(self, command: "list[str]") -> "dict[str, Any]":
        try:
            code = subprocess.run(command, timeout=self._seconds).returncode
        except subprocess.TimeoutExpired:
            code = _TIMED_OUT
        return {"exit_code": 128 - code if code < 0 else code}

    def finish(self, target: Path) -> int:
        result = getattr(self, self._order["name"])()
        journals = sorted(self._folder.glob("*.journal"), key=lambda path: path.stat().st_size)
        left, kept = _LARGEST, {}
        for done, path in enumerate(journals):
            kept[path] = _shortened(path.read_bytes(), left // (len(journals) - done))
            left -= len(kept[path])
        target.write_bytes(
            json.dumps(result).encode() + b"\n" + b"".join(map(kept.__getitem__, sorted(kept)))
        )
        return int(result.get("exit_code", 125))


def _shortened(journal: bytes, size: int) -> bytes:
    """Whole lines only, and of a long journal its start, and the NaNs from its end."""
    kept = journal[: journal.rfind(b"\n", 0, size) + 1]
    late = re.findall(rb'^\{"late".*\n', journal[len(kept) :], re.MULTILINE)
    return kept + b'{"cut":true}\n' * (len(journal) > size) + b"".join(late)


def _prepend(variable: str, path: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [str(path), os.environ.get(variable)]))


def _find(*names: str) -> "str | None":
    toolkits = filter(None, [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"])
    path = os.pathsep.join([*os.get_exec_path(), *(f"{folder}/bin" for folder in toolkits)])
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None)


def main(archive: str) -> None:
    try:
        code = Launch(Path(archive)).finish(Path(RESULT).resolve())
    finally:
        shutil.rmtree(Path(archive).parent, ignore_errors=True)
    sys.exit(code - (1 << 32) if code >> 31 else code)  # Windows takes its statuses as signed
