"""Leaves in the image the bytecode that importing the named packages needs.

A fresh container would compile it on every run, and compiling whole packages takes many times longer.
The imports run as nobody, with a scratch home, so that they cannot change the environment.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

NOBODY = 65534
SECONDS = 30
MOST_MODULES = 3


def modules_of(name: str) -> "list[str]":
    from importlib.metadata import files

    parts = (file.parts for file in files(name) or ())
    return sorted({each[0] for each in parts if each[1:] == ("__init__.py",)})[:MOST_MODULES]


def import_as_nobody(module: str, scratch: str) -> None:
    variables = {"HOME": scratch, "TMPDIR": scratch, "PYTHONPYCACHEPREFIX": f"{scratch}/compiled"}
    subprocess.run(
        [sys.executable, "-c", "import sys; __import__(sys.argv[1])", module],
        env=variables,
        cwd=scratch,
        preexec_fn=lambda: (os.setgid(NOBODY), os.setuid(NOBODY)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        timeout=SECONDS,
    )


def main(names: "list[str]") -> None:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        os.chown(scratch, NOBODY, NOBODY)
        for name in names:
            with contextlib.suppress(ImportError, subprocess.SubprocessError):
                for module in modules_of(name):
                    import_as_nobody(module, scratch)
        compiled = Path(scratch, "compiled")
        for file in compiled.rglob("*.pyc"):
            target = Path("/", file.parent.relative_to(compiled), "__pycache__", file.name)
            if not target.exists() and target.parent.parent.is_dir() and not file.is_symlink():
                target.parent.mkdir(exist_ok=True)
                shutil.copyfile(file, target)


if __name__ == "__main__":
    with contextlib.suppress(OSError):  # it only saves time
        main(sys.argv[1:])
