"""The command line that runs a script: bash, or PowerShell on Windows."""

from __future__ import annotations

import os
import pkgutil
import shutil
import sys
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Iterator

from .errors import AgentError, NeverStarted
from .session import Scratch

if sys.platform != "win32":
    from .tree_posix import marked_script


def resource(name: str) -> bytes:
    """A file of this package, which may lie in a zip."""
    data = pkgutil.get_data(__name__, name)
    assert data is not None
    return data


@lru_cache(maxsize=None)
def program() -> str:
    if sys.platform == "win32":
        built_in = Path(os.environ["SYSTEMROOT"], "System32", "WindowsPowerShell", "v1.0", "powershell.exe")
        return shutil.which("pwsh") or str(built_in)
    bash = shutil.which("bash")
    if bash is None:
        raise AgentError("bash is not on this host's PATH")
    return bash


def interactive_command(scratch: Scratch, shell: str) -> list[str]:
    # Start-up files would put the user's own Python back in front.
    if sys.platform == "win32":
        return [shell, "-NoLogo", "-NoProfile"]
    return [shell, "-c", marked_script('exec "$0" --noprofile --norc', scratch.mark), shell]


@contextmanager
def script_command(script: str, scratch: Scratch, shell: str) -> Iterator[list[str]]:
    if sys.platform == "win32":
        with _powershell_command(shell, script, scratch.folder) as argv:
            yield argv
    else:
        yield [shell, "-eo", "pipefail", "-c", marked_script(script, scratch.mark), "bash"]


@contextmanager
def _powershell_command(powershell: str, script: str, folder: Path) -> Iterator[list[str]]:
    wrapper, source = folder / "strict.ps1", folder / "script.ps1"
    wrapper.write_bytes(resource("strict.ps1"))
    source.write_bytes(script.encode())
    yield [powershell, "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File", str(wrapper)]
    # The wrapper removes the script once it has read it. Without that, the exit code is not the script's.
    if source.exists():
        raise NeverStarted(f"{powershell} did not start the script")
