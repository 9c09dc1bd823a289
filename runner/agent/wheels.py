"""The wheels that environments have from uv's cache: their sizes, their files, and their removal.

It stands alone and runs on Python 3.6 and later, on a host or in a container.
"""

import csv
import json
import os
import shutil
import subprocess
import sys
import zlib
from pathlib import Path
from typing import Any, Callable, Iterator


def _records(venv: Path) -> "Iterator[Path]":
    for site_packages in ("lib/*/site-packages", "Lib/site-packages"):
        yield from venv.glob(site_packages + "/*.dist-info/RECORD")


def _rows(record: Path) -> "list[list[str]]":
    with record.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        return [row for row in csv.reader(file) if len(row) == 3]


def describe(folder: Path, venv: Path) -> "dict[str, Any]":
    """The bytes that only `folder` holds, and each wheel's name with a checksum and its unpacked bytes."""
    wheels = {}
    for record in _records(venv):
        # Scripts and the installer's notes differ from one environment to the next.
        rows = sorted(row for row in _rows(record) if not row[0].startswith(("..", record.parent.name)))
        size = sum(int(row[2]) for row in rows if row[2].isdigit())
        wheels[record.parent.stem] = {"checksum": zlib.crc32(ascii(rows).encode()), "size": size}
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    own = sum(status.st_size for status in map(os.lstat, paths) if status.st_nlink == 1)
    return {"folder": folder.name, "own": own, "wheels": wheels}


def copy(venv: Path, wheel: str, target: Path) -> None:
    """Copy one wheel's files to the same places in another environment."""
    record = next(record for record in _records(venv) if record.parent.stem == wheel)
    paths = [Path(os.path.normpath(record.parents[1] / row[0])) for row in _rows(record)]
    names = [os.fsencode(path.relative_to(venv)) for path in paths if venv in path.parents and path.exists()]
    command = ["xargs", "--null", "cp", "--archive", "--parents", "--target-directory", str(target), "--"]
    subprocess.run(command, input=b"\0".join(names), cwd=venv, check=True)


def remove_unused(cache: Path, venvs: "list[Path]") -> None:
    """Remove the unpacked wheels that none of the environments has. The caller holds uv's lock."""
    used = {record.parent.name for venv in venvs for record in _records(venv)}
    _remove(
        cache,
        lambda archive: not used.intersection(path.name for path in archive.glob("*.dist-info")),
        lambda file: file.lstat().st_nlink == 1,
    )


def remove_edited(cache: Path, inodes: "set[int]") -> None:
    """Remove all that is hard-linked to one of these files. The caller holds uv's lock."""

    def is_edited(file: Path) -> bool:
        return file.lstat().st_ino in inodes

    _remove(cache, lambda archive: any(map(is_edited, archive.rglob("*"))), is_edited)


def _remove(cache: Path, archives: "Callable[[Path], bool]", files: "Callable[[Path], bool]") -> None:
    """Remove the unpacked wheels, and then the files that wheels share, for which these tests hold."""
    chosen = list(filter(archives, cache.glob("archive-v*/*")))
    # uv fetches a missing wheel again, but trusts its note of where it unpacked one from a local folder.
    for note in cache.glob("wheels-v*/**/*.rev"):
        if any(os.fsencode(archive.name) in note.read_bytes() for archive in chosen):
            note.unlink()
    for archive in chosen:
        # Renamed first, so that uv never finds a half-removed one.
        doomed = archive.with_name(archive.name + ".removed")
        archive.rename(doomed)
        shutil.rmtree(doomed, ignore_errors=True)
    # uv 0.14 would link one of these into any wheel that has the same file, even after `uv cache clean NAME`.
    for file in filter(files, cache.glob("files-v*/*/*")):
        file.unlink()


def _main(action: str, *arguments: str) -> None:
    folder = Path(arguments[0])
    if action == "describe":
        print(json.dumps(describe(folder, folder)))
    elif action == "copy":
        copy(folder, arguments[1], Path(arguments[2]))
    else:
        remove_unused(folder, list(Path(arguments[1]).iterdir()))


if __name__ == "__main__":
    _main(*sys.argv[1:])
