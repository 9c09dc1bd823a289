"""The installers that travel in a build context, so that a base image needs none of its own."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import uv
from filelock import FileLock

from runner.build.installer import uv_options
from runner.errors import HostFault
from runner.model import InstallStep, Sources
from runner.paths import cache_folder


def uv_for(arch: str, sources: Sources) -> Path:
    """A Linux uv for that processor: this machine's own where it fits, else the same release's wheel."""
    if _is_this_machine(arch):
        return Path(uv.find_uv_bin())
    binary = cache_folder() / "tools" / f"uv-{version('uv')}-{arch}"
    binary.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{binary}.lock"):
        if not binary.exists():
            _download_uv(arch, sources, binary)
    return binary


def micromamba_for(arch: str) -> Path | None:
    """The user's micromamba, which gets Pythons that uv has no build of or cannot reach."""
    found = shutil.which("micromamba") if _is_this_machine(arch) else None
    return Path(found) if found else None


def _is_this_machine(arch: str) -> bool:
    return sys.platform == "linux" and platform.machine() == arch and platform.libc_ver()[0] == "glibc"


def _download_uv(arch: str, sources: Sources, binary: Path) -> None:
    with tempfile.TemporaryDirectory(dir=binary.parent) as scratch:
        netrc = Path(scratch, "netrc")
        netrc.write_text(sources.netrc)
        certificates = {"SSL_CERT_FILE": str(sources.ca_bundle)} if sources.ca_bundle else {}
        command = [
            uv.find_uv_bin(), "pip", "install", "--no-config", "--no-cache", f"--python={sys.executable}",
            f"--target={scratch}", f"--python-platform={arch}-manylinux_2_28",
            *uv_options(InstallStep("uv", ()), sources), f"uv=={version('uv')}",
        ]  # fmt: skip
        variables = {**os.environ, **sources.proxies, **certificates, "NETRC": str(netrc)}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        fetched = next(Path(scratch).glob("*/uv"), None)
        if done.returncode or fetched is None:
            raise HostFault(f"could not get uv for Linux on {arch}: {' '.join(done.stderr.split())}")
        fetched.chmod(0o755)
        fetched.replace(binary)
