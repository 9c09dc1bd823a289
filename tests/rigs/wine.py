"""A stand-in for a Windows host: Windows builds of CPython and PowerShell under Wine, behind a real sshd."""

import contextlib
import os
import shlex
import subprocess

import pytest

from runner.model import Host
from tests.rigs import missing, program, rig_cache, scratch
from tests.rigs.sshd import running_sshd


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


class Wine:
    def __init__(self, folder, installation):
        self.folder = folder
        self.installation = installation
        self.variables = {
            "WINEPREFIX": str(folder / "prefix"),
            "TMPDIR": str(folder),  # Debian's Wine finds its server there, also after an ssh login
            "WINEDEBUG": "-all",
            "WINEPATH": ";".join(
                windows_path(installation / part) for part in ("", "powershell", "Library/bin")
            ),
        }
        # What the host's login shell finds as `python3`.
        self.launcher = folder / "bin" / "python3"
        self.launcher.parent.mkdir()
        python = shlex.join([program("wine", "Wine"), str(installation / "python.exe")])
        self.launcher.write_text(f'#!/bin/sh\nexec {python} "$@"\n')
        self.launcher.chmod(0o755)

    def run(self, *argv, **variables):
        # Under Wine, Python starts only if all three of its streams are pipes.
        env = os.environ | self.variables | variables
        return subprocess.run(
            argv, env=env, input="", capture_output=True, encoding="utf-8", errors="replace"
        )


@contextlib.contextmanager
def running_wine():
    wine, server = program("wine", "Wine"), program("wineserver", "Wine")
    installation = rig_cache() / "conda" / "windows-python"
    if not (installation / "powershell" / "pwsh.exe").exists():
        missing("Windows builds of Python and PowerShell (.ci/install fetches them)")
    with scratch("wine") as folder:
        rig = Wine(folder, installation)
        # The overrides keep Wine from offering to download Mono and Gecko.
        env = os.environ | rig.variables | {"WINEDLLOVERRIDES": "mscoree=;mshtml="}
        quiet = {
            "env": env,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
        }
        (folder / "prefix").mkdir()
        try:
            # Wine's own services would inherit the pipes of whichever program came first, and hold them open.
            subprocess.run([server, "--persistent"], check=True, **quiet)
            subprocess.run([wine, "wineboot", "--init"], check=True, **quiet)
            subprocess.run([wine, "winecfg", "-v", "win10"], check=True, **quiet)
            yield rig
        finally:
            subprocess.run([server, "--kill"], **quiet)
            subprocess.run([server, "--wait"], **quiet)


@pytest.fixture(scope="session")
def wine():
    with running_wine() as rig:
        yield rig


@pytest.fixture(scope="module")
def windows_host(wine):
    variables = wine.variables | {"PATH": f"{wine.launcher.parent}:/usr/bin:/bin"}
    with running_sshd(variables) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPROMATRIX_SSH_CONFIG", str(server.config))
        yield Host("windows", "native", server.url, workdir="C:\\work folder")
