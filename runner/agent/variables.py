"""The variables that commands get: what programs need of the host's, and nothing else of the user's."""

from __future__ import annotations

import os
import sys
from functools import lru_cache
from pathlib import Path
from typing import Mapping

from . import nvidia
from .orders import RunOrder

WINDOWS = sys.platform == "win32"
SCRIPTS = "Scripts" if WINDOWS else "bin"

CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT")
_KEPT = (
    *CERTIFICATES,
    *("SSL_CERT_DIR", "USER", "LOGNAME"),
    # The driver, the CUDA toolkit and compilers, wherever a site or a module system put them.
    *("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "SDKROOT"),
)
_KEPT_ON_WINDOWS = (
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "OS", "USERNAME", "COMPUTERNAME"),
    *("PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(X86)", "PROGRAMW6432", "COMMONPROGRAMFILES"),
    *("NUMBER_OF_PROCESSORS", "PROCESSOR_ARCHITECTURE", "PROCESSOR_IDENTIFIER", "ALLUSERSPROFILE"),
    *("INCLUDE", "LIB", "LIBPATH", "NVTOOLSEXT_PATH"),
)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_NETWORK = (
    *_PROXIES,
    *(name.lower() for name in _PROXIES),
    *("UV_HTTP_TIMEOUT", "UV_HTTP_RETRIES", "UV_OFFLINE", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS"),
    *("PIP_DEFAULT_TIMEOUT", "PIP_TIMEOUT", "PIP_RETRIES", "SSL_CLIENT_CERT"),
)
_HOMES = ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA")


def _of_host(names: tuple[str, ...]) -> dict[str, str]:
    return {name.upper() if WINDOWS else name: os.environ[name] for name in names if name in os.environ}


def network() -> dict[str, str]:
    return _of_host(_NETWORK)


def terminal() -> dict[str, str]:
    return _of_host(("TERM", "COLORTERM"))


def of_job(order: RunOrder) -> dict[str, str | None]:
    return {**order.variables, **nvidia.restricted_to(order.gpus, order.variables)}


def own_home() -> dict[str, str]:
    """The user's home folders, where the installer finds their git config and compilers."""
    return _of_host(_HOMES)


def controlled(venv: Path, inherit: bool, home: Path, temporary: Path) -> dict[str, str]:
    variables = _of_host(_KEPT + _KEPT_ON_WINDOWS if WINDOWS else _KEPT)
    host_path = os.environ.get("PATH", os.defpath)
    variables.update(
        PATH=os.pathsep.join(
            [str(venv / SCRIPTS), host_path if inherit else path_without_pythons(host_path)]
        ),
        VIRTUAL_ENV=str(venv),
        HOME=str(home),
        TMPDIR=str(temporary),
        LANG="en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        PIP_DISABLE_PIP_VERSION_CHECK="1",
        **nvidia.restricted_to([], {}),
    )
    if WINDOWS:
        variables.update(
            USERPROFILE=str(home),
            APPDATA=str(home / "AppData" / "Roaming"),
            LOCALAPPDATA=str(home / "AppData" / "Local"),
            TEMP=str(temporary),
            TMP=str(temporary),
            # Not PYTHONUTF8: that also changes how files open, which may be the bug.
            PYTHONIOENCODING="utf-8",
            POWERSHELL_TELEMETRY_OPTOUT="1",
            POWERSHELL_UPDATECHECK="Off",
        )
    return variables


def overlay(variables: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    merged = {**variables, **{name.upper() if WINDOWS else name: value for name, value in changes.items()}}
    return {name: value for name, value in merged.items() if value is not None}


@lru_cache(maxsize=4)
def path_without_pythons(path: str) -> str:
    """PATH without other Pythons' folders, whose tools would silently run with the wrong packages."""
    folders = [folder for folder in path.split(os.pathsep) if Path(folder).is_absolute()]
    return os.pathsep.join(folder for folder in folders if not _belongs_to_python(Path(folder)))


def _belongs_to_python(folder: Path) -> bool:
    try:
        return (
            (folder.name == "shims" and "pyenv" in folder.parent.name)
            or (folder.parent.parent.name == "versions" and (folder / "python").exists())
            or (folder.parent / "pyvenv.cfg").exists()
            or (folder.name == "Scripts" and (folder.parent / "python.exe").exists())
        )
    except OSError:
        return True
