"""Turn a Docker image into an environment that Apptainer runs, and enter it."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Iterator

from . import variables
from .errors import AgentError, BuildFailed, NeverStarted
from .orders import RunOrder
from .processes import Command, Write, ask, run_step
from .session import Scratch

_STARTED = ".repromatrix-started"
_FOLDERS = {"work": "/repro", "home": "/root"}  # what `setup` may have filled; every run gets a copy


def find_program() -> str | None:
    return shutil.which("apptainer") or shutil.which("singularity")


def convert(
    program: str, source: str, folder: Path, scratch: Scratch, log: Write, cancel: Event
) -> list[str]:
    """Fill `folder` from the image at `source`, and return the command line that enters it."""
    for name in _FOLDERS:
        (folder / name).mkdir(parents=True)
    given = {**os.environ, f"{_prefix(program)}_CACHEDIR": str(scratch.folder / "cache")}

    def step(*argv: str) -> None:
        try:
            run_step("image", Command(list(argv), scratch.folder, given, scratch.mark), log, cancel)
        except BuildFailed as failure:
            # The image itself was built, so this says nothing about the cell.
            raise AgentError(f"Apptainer failed: {_last_line(failure.args[1])}") from failure

    # One file is kinder to a shared disk, but mounting it takes FUSE. A plain folder needs nothing.
    as_file = os.access("/dev/fuse", os.R_OK | os.W_OK)
    image = folder / ("image.sif" if as_file else "image")
    step(
        program, "--nocolor", "build", *([] if as_file else ["--sandbox", "--fix-perms"]), str(image), source
    )
    entry = _working_entry(program, image)
    copies = " && ".join(
        f"cp -R --preserve=mode,timestamps {inside}/. /mnt/{name}" for name, inside in _FOLDERS.items()
    )
    step(*entry[:-1], "--no-home", "--pwd=/", f"--bind={folder}:/mnt", entry[-1], "sh", "-c", copies)
    return entry


def _working_entry(program: str, image: Path) -> list[str]:
    # Where the host allows it, a run can write anywhere in its container, as under Docker.
    for writable in (["--writable-tmpfs"], []):
        entry = [program, "--silent", "--nocolor", "exec", "--cleanenv", "--no-eval", *writable, str(image)]
        code, _, errors = ask([*entry[:-1], "--no-home", "--pwd=/", entry[-1], "true"], seconds=300)
        if code == 0:
            return entry
    raise AgentError(f"Apptainer cannot run images here: {_last_line(errors)}")


@contextmanager
def entered(
    entry: list[str], order: RunOrder, scratch: Scratch
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """What to put before a command that is to run in the image, and the variables for Apptainer."""
    spare = scratch.folder / "var-tmp"
    spare.mkdir()
    options = [
        f"--home={scratch.folder / 'home'}:/root",
        f"--bind={scratch.folder / 'work'}:/repro",
        f"--bind={scratch.temporary}:/tmp",
        f"--bind={spare}:/var/tmp",
        *(f"--bind={mount}" for mount in order.mounts),
        "--no-mount=cwd",
        "--pwd=/repro",
        *(["--nv"] if order.gpus else []),
        *(["--net", "--network=none"] if order.offline else []),
    ]
    wanted = variables.of_job(order)
    given = {name: os.environ[name] for name in ("PATH", "HOME", "LD_LIBRARY_PATH") if name in os.environ}
    given.update(
        {f"{_prefix(entry[0])}ENV_{name}": value for name, value in wanted.items() if value is not None}
    )
    unset = [f"--unset={name}" for name, value in wanted.items() if value is None]
    start = ["sh", "-c", f': >/var/tmp/{_STARTED}; exec "$@"', "sh", "env", *unset]
    # `shm` starts Apptainer in a mount namespace. It finds its own files only while something stays in that.
    parent = ["sh", "-c", '"$@"; exit $?', "sh"] if order.shm else []
    yield [*parent, *entry[:-1], *options, entry[-1], *start], given
    # Apptainer's own exit code for a failure, 255, is one that a reproducer may have too.
    if not (spare / _STARTED).exists():
        raise NeverStarted("Apptainer could not start the container on this node")


def _prefix(program: str) -> str:
    return Path(program).name.upper()


def _last_line(text: str) -> str:
    lines = re.sub(r"\x1b\[\d*m", "", text).strip().splitlines() or ["no message"]
    return next((line for line in lines if line.startswith(("ERROR", "FATAL"))), lines[-1])
