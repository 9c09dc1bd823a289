"""Find the asked Python wherever users keep one, or fetch it."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Iterator

from .errors import AgentError, BuildFailed, Unsupported
from .files import children, locked, read_json, remove, write_json
from .orders import BuildOrder
from .processes import Command, Write, ask, run_step
from .session import Scratch
from .variables import WINDOWS, overlay

_QUERY = """
import json, os, sys, sysconfig
stdlib = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib")] + [sys.base_prefix]
print(json.dumps({
    "executable": sys.executable,
    "version": sys.version.split()[0].rstrip("+"),
    "variant": "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else "",
    "cpython": sys.implementation.name == "cpython",
    "folders": [
        os.path.abspath(path) for path in sys.path
        if path and os.path.exists(path) and path not in stdlib and not path.endswith(("lib-dynload", "DLLs"))
    ],
}))
"""
_CONDA_ROOTS = (
    "miniconda3",
    "anaconda3",
    "miniforge3",
    "mambaforge",
    "micromamba",
    ".conda",
    ".local/share/mamba",
)


@dataclass(frozen=True)
class Python:
    executable: str
    version: str
    variant: str  # "t" without the GIL
    cpython: bool
    folders: list[str]  # where its installed packages are

    @property
    def numbers(self) -> tuple[int, ...]:
        """The sort key, in which a final release comes after its own candidates."""
        major, minor, patch, *serial = map(int, re.findall(r"\d+", self.version))
        return major, minor, patch, not serial

    def is_version(self, asked: str) -> bool:
        number = asked.rstrip("t")
        return self.cpython and asked == number + self.variant and f"{self.version}.".startswith(f"{number}.")


class Pythons:
    def __init__(self, folder: Path, own: str | None) -> None:
        self._folder = folder
        self._own_name = own
        self._own: Python | None = None
        self._found: dict[str, Python] = {}
        self._guard = threading.RLock()

    def own(self) -> Python:
        """The host's own: what the hosts file names, or what `python3` means to the user."""
        with self._guard:
            if self._own is None:
                self._own = next(filter(None, map(_query, self._own_candidates())), None)
            if self._own is None:
                raise AgentError(
                    f"{self._own_name} does not run as Python 3; correct `python` in the hosts file"
                )
            return self._own

    def _own_candidates(self) -> Iterator[str]:
        if self._own_name:
            yield str(Path(self._own_name).expanduser()) if self._own_name[0] == "~" else self._own_name
            return
        for name in ("python", "python3") if WINDOWS else ("python3", "python"):
            found = shutil.which(name)
            if found:
                yield _behind_shim(Path(found))
        yield sys.executable

    def find(self, asked: str | None) -> Python | None:
        """The newest installed release that fits."""
        if asked is None:
            return self.own()
        with self._guard:
            if asked not in self._found:
                fitting = [python for python in self._installed(asked) if python.is_version(asked)]
                if not fitting:
                    return None
                self._found[asked] = max(fitting, key=lambda python: python.numbers)
            return self._found[asked]

    def _installed(self, asked: str) -> Iterator[Python]:
        yield self.own()
        name = "python.exe" if WINDOWS else "python" + re.sub(r"^(\d+\.\d+)\.[^t]+", r"\1", asked)
        memory = self._folder / "known.json"
        known = read_json(memory) or {}
        count = len(known)
        for folder in self._places():
            try:
                executable = (folder / name).resolve()
                stamp = f"{executable} {executable.stat().st_mtime_ns}"
            except (OSError, RuntimeError):
                continue
            python = Python(**known[stamp]) if stamp in known else _query(str(executable))
            if python is not None:
                known[stamp] = vars(python)
                yield python
        if len(known) > count:
            with suppress(OSError):  # it only saves time
                self._folder.mkdir(parents=True, exist_ok=True)
                write_json(memory, known)

    def _places(self) -> Iterator[Path]:
        for entry in os.environ.get("PATH", "").split(os.pathsep):
            # A shim is slow, and stands for a version that is found below.
            if Path(entry).is_absolute() and Path(entry).name != "shims":
                yield Path(entry)
        fetched = [path for ready in self._folder.glob("*.ready") for path in children(ready.with_suffix(""))]
        for prefix in (*_prefixes(), *fetched):
            yield prefix if WINDOWS else prefix / "bin"

    def fetch(self, order: BuildOrder, uv: str | None, scratch: Scratch, log: Write, cancel: Event) -> Python:
        asked, given = str(order.python), overlay(os.environ, order.network)
        if asked.startswith("2"):
            raise Unsupported("a native environment needs Python 3; use an `image` that has Python 2")
        may_download = given.get("UV_PYTHON_DOWNLOADS") not in ("never", "manual")
        if not re.fullmatch(r"3\.\d+(\.\d+((a|b|rc)\d)?)?t?", asked) or not may_download:
            raise Unsupported(f"Python {asked} is not on this host")
        target, ready = self._folder / asked, self._folder / f"{asked}.ready"
        with locked(self._folder / f"{asked}.lock", cancel):
            for argv in _fetchers(asked, target, uv):
                if self.find(asked):
                    break
                remove(ready)
                remove(target)
                with suppress(BuildFailed):
                    run_step("python", Command(argv, scratch.folder, given, scratch.mark), log, cancel)
                    ready.touch()
        python = self.find(asked)
        if python is None:
            raise Unsupported(f"Python {asked} is not on this host, and neither uv nor conda could fetch it")
        return python


def find_conda() -> str | None:
    return shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")


def _fetchers(asked: str, target: Path, uv: str | None) -> Iterator[list[str]]:
    # conda-forge comes first where the user has it: it has more patch releases, and sites mirror it.
    conda = find_conda()
    if conda:
        wanted = ["python=" + asked.rstrip("t"), *(["python-freethreading"] if asked.endswith("t") else [])]
        channel = ["--override-channels", "--channel=conda-forge"]
        yield [conda, "create", "--yes", "--quiet", f"--prefix={target / 'conda'}", *channel, *wanted]
    if uv:
        only_there = ["--no-config", "--no-bin", "--no-registry", f"--install-dir={target}"]
        yield [uv, "python", "install", *only_there, asked]


def _query(executable: str) -> Python | None:
    # The query imports from the standard library, which a file in the user's folder must not replace.
    code, output, _ = ask([executable, "-c", "import sys; sys.path[:] = filter(None, sys.path)" + _QUERY])
    try:
        return Python(**json.loads(output.splitlines()[-1])) if code == 0 else None
    except (IndexError, TypeError, ValueError):
        return None


def _behind_shim(found: Path) -> str:
    """The interpreter that a pyenv shim would start, a tenth of a second later."""
    if found.parent.name != "shims":
        return str(found)
    root = found.parent.parent
    chosen = os.environ.get("PYENV_VERSION", "").split(":")[0]
    with suppress(OSError, StopIteration, IndexError, ValueError):
        if not chosen:
            files = [folder / ".python-version" for folder in (Path.cwd(), *Path.cwd().parents)]
            chosen = next(filter(Path.is_file, [*files, root / "version"])).read_text().split()[0]
        real = root / "versions" / chosen / "bin" / found.name
        if "/" not in chosen and real.is_file():
            return str(real)
    return str(found)


def _prefixes() -> Iterator[Path]:
    """The installations of pyenv, uv, asdf, mise, conda and the Windows installer."""
    home = Path.home()

    def setting(name: str, default: Path) -> Path:
        return Path(os.environ.get(name) or default)

    data = setting("APPDATA" if WINDOWS else "XDG_DATA_HOME", home / ".local" / "share")
    parents = [
        setting("PYENV_ROOT", home / ".pyenv") / "versions",
        setting("UV_PYTHON_INSTALL_DIR", data / "uv" / "python"),
        home / ".asdf" / "installs" / "python",
        data / "mise" / "installs" / "python",
    ]
    if WINDOWS:
        local = setting("LOCALAPPDATA", home)
        parents += [
            home / ".pyenv" / "pyenv-win" / "versions",
            local / "Programs" / "Python",
            local / "Python",
        ]
        yield from setting("PROGRAMFILES", home).glob("Python3*")
    conda_roots = [setting("MAMBA_ROOT_PREFIX", home / "micromamba"), *(home / name for name in _CONDA_ROOTS)]
    yield from conda_roots
    for parent in parents + [root / "envs" for root in conda_roots]:
        yield from children(parent)
