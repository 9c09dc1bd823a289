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
# PYTHONPYCACHEPREFIX would also hide the bytecode that is there, and compile the standard library again.
IMPORTER = """
import importlib.machinery, os, sys
loader, folder = importlib.machinery.SourceFileLoader, os.path.abspath("compiled")
write = loader.set_data
loader.set_data = lambda self, path, data, **options: write(self, folder + path, data, **options)
for module in sys.argv[1:]:
    try:
        __import__(module)
    except BaseException:
        pass
"""


def modules_of(name: str) -> "list[str]":
    from importlib.metadata import files

    parts = (file.parts for file in files(name) or ())
    return sorted({each[0] for each in parts if each[1:] == ("__init__.py",)})[:MOST_MODULES]


def import_as_nobody(modules: "list[str]", scratch: str) -> None:
    subprocess.run(
        [sys.executable, "-c", IMPORTER, *modules],
        env={"HOME": scratch, "TMPDIR": scratch, "OPENBLAS_NUM_THREADS": "1"},
        cwd=scratch,
        preexec_fn=lambda: (os.setgid(NOBODY), os.setuid(NOBODY)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        timeout=SECONDS,
    )


def main(names: "list[str]") -> None:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        os.chown(scratch, NOBODY, NOBODY)
        with contextlib.suppress(ImportError, subprocess.SubprocessError):
            import_as_nobody([module for name in names for module in modules_of(name)], scratch)
        compiled = Path(scratch, "compiled")
        for file in compiled.rglob("__pycache__/*.pyc"):
            target = Path("/", file.relative_to(compiled))
            if not target.exists() and target.parent.parent.is_dir() and not file.is_symlink():
                target.parent.mkdir(exist_ok=True)
                shutil.copyfile(file, target)


if __name__ == "__main__":
    with contextlib.suppress(OSError):  # it only saves time
        main(sys.argv[1:])
