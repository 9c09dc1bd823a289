"""What some requirements would install on another machine, found without installing them."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import uv

from runner.index.listings import Target
from runner.model import Sources

_SECONDS = 15
_PLATFORMS = {"linux": "manylinux_2_34", "windows": "pc-windows-msvc", "macos": "apple-darwin"}


def resolve(
    requirements: Sequence[str], options: Sequence[str], python: str, target: Target, sources: Sources
) -> list[str] | None:
    """A pin for each package. None if that takes a source build, or fails.

    uv resolves it for that Python and platform, and runs no package's code.
    """
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "netrc").write_text(sources.netrc, encoding="utf-8")
        Path(folder, "wanted.txt").write_text("\n".join(requirements), encoding="utf-8")
        command = [
            uv.find_uv_bin(), "pip", "compile", "--no-config", "--no-cache", "--no-build", "--no-header",
            "--no-python-downloads", f"--python={sys.executable}", f"--python-version={python}",
            f"--python-platform={target.arch}-{_PLATFORMS[target.platform]}", "--no-annotate",
            *options, "wanted.txt",
        ]  # fmt: skip
        variables = {**os.environ, **sources.proxies, "NETRC": f"{folder}/netrc", "UV_HTTP_RETRIES": "0"}
        variables |= {"SSL_CERT_FILE": str(sources.ca_bundle)} if sources.ca_bundle else {}
        try:
            lock = subprocess.run(
                command, cwd=folder, env=variables, capture_output=True, check=True, timeout=_SECONDS
            ).stdout.decode()
        except subprocess.SubprocessError:
            return None
    return lock.splitlines()
