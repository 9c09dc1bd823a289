"""Put a commit's files in the working folder, and after its install, check that it is what is installed.

Usage: python checkout.py unpack NAME ARCHIVE
       python checkout.py check NAME SHA PACKAGE
It stands alone and runs on Python 3.6 and later, with the environment's own Python.
"""

import ast
import csv
import hashlib
import json
import os
import re
import shutil
import sys
import tarfile
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

REUSED = "Building in the tree that an earlier commit left"
RETRYING = "That failed, so it is built again from nothing"
NOT_THE_COMMIT = "error: the label says commit"
PROBLEM = ".git/problem"  # the archive's only file, if the commit's own could not be had
_STATE = ".git/repromatrix.json"
_INSTALLED = "repromatrix-commit.json"  # in sys.prefix, where the probe reads it


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _files() -> "set[str]":
    """All in the working folder but bytecode, which Python checks against its source."""
    found: "set[str]" = set()  # noqa: UP037
    for parent, folders, files in os.walk("."):
        folders[:] = [name for name in folders if name not in ("__pycache__", ".git")]
        found.update(f"{parent}/{name}" for name in files)
    return found


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def _read_state(tree: Path) -> "Any":
    if (tree / _STATE).exists():
        return json.loads((tree / _STATE).read_bytes())
    return {"tracked": [], "sources": {}, "before": [], "opaque": False}


def unpack(name: str, archive: str) -> None:
    """Files that stay the same keep their times, so that a build compiles only the others."""
    tree, present = Path(name), _files()
    state = _read_state(tree)
    left = present - set(state["before"]) if state["tracked"] else set()
    state["incremental"] = bool(left) or state["opaque"]
    if state["incremental"]:
        print(REUSED)
    with tarfile.open(archive) as entries:
        names = {entry.name for entry in entries if not entry.isdir()}
        problem = entries.extractfile(PROBLEM) if PROBLEM in names else None
        if problem:
            sys.exit(problem.read().decode())
        for gone in set(state["tracked"]) - names:
            _forget(tree, gone, left)
        for entry in entries:
            source = entries.extractfile(entry) if entry.isfile() else None
            data = source.read() if source else b""
            _write(tree / entry.name, entry, data)
            if entry.name.endswith(".py"):
                state["sources"][_digest(data)] = entry.name
    state.update(tracked=sorted(names), before=sorted(_files() - left), opaque=True)
    (tree / _STATE).write_text(json.dumps(state))


def _forget(tree: Path, name: str, left: "set[str]") -> None:
    """Remove a file that the commit lacks, and its copies: setuptools would ship those in `build`."""
    ending = "/" + "/".join(name.split("/")[-2:])
    for path in [tree / name, *(Path(each) for each in left if each.endswith(ending))]:
        _remove(path)
        _remove(path.parent / "__pycache__")
        for folder in path.parents:  # an empty one could still be imported
            if folder == tree or not folder.is_dir() or folder.is_symlink() or any(folder.iterdir()):
                break
            folder.rmdir()


def _write(path: Path, entry: tarfile.TarInfo, data: bytes) -> None:
    is_plain = not path.is_symlink()
    if entry.isdir():
        if not (is_plain and path.is_dir()):
            _remove(path)
            path.mkdir()
    elif entry.issym():
        if is_plain or os.readlink(path) != entry.linkname:
            _remove(path)
            # As git does there, since links take a privilege.
            path.write_text(entry.linkname) if os.name == "nt" else path.symlink_to(entry.linkname)
    else:
        if not (is_plain and path.is_file() and path.read_bytes() == data):
            _remove(path)
            _remove(path.parent / "__pycache__")  # it goes by whole seconds
            path.write_bytes(data)
        path.chmod(entry.mode)


def _distributions(package: str) -> "Iterator[tuple[Path, bool]]":
    """Those that came from the working folder, and the one with the project's name, wherever it is from."""
    here, seen = Path.cwd().resolve().as_uri() + "/", set()
    for record in (path for folder in sys.path if folder for path in Path(folder).glob("*.dist-info")):
        name, origin = (
            re.sub(r"[_.]+", "-", record.name.partition("-")[0]).lower(),
            record / "direct_url.json",
        )
        is_local = origin.exists() and json.loads(origin.read_bytes())["url"].startswith(here)
        if name not in seen and (is_local or name == package) and (record / "RECORD").exists():
            yield record, is_local
        seen.add(name)


def _wrong_file(record: Path, is_local: bool, tree: Path, state: "Any") -> "str | None":
    """A module of the distribution that is not the commit's."""
    tracked: "dict[str, list[str]]" = {}  # noqa: UP037
    for name in state["tracked"]:
        tracked.setdefault(name.rpartition("/")[2], []).append("/" + name)
    for name, *_ in filter(None, csv.reader((record / "RECORD").read_text(encoding="utf-8").splitlines())):
        path = record.parent / name
        # Builds write their version into files.
        if not name.endswith(".py") or "version" in path.name or not path.exists():
            continue
        data = path.read_bytes()
        sources = [(tree / each[1:]) for each in tracked.get(path.name, ()) if each.endswith("/" + name)]
        if any(each.read_bytes().splitlines() == data.splitlines() for each in sources if each.exists()):
            continue
        is_stale = ("/" + state["sources"].get(_digest(data), "")).endswith("/" + name)
        if is_stale or (sources and not is_local):
            return name
    return None


def _put_before_checkout(packages: Path, name: str) -> None:
    """`import NAME` would take the checkout's folder for the package before it asks an editable's finder."""
    for finder in packages.glob("__editable__*finder.py"):
        place = re.search(rf"'{re.escape(name)}': ('.+?')", finder.read_text(encoding="utf-8"))
        if place:
            folder = Path(ast.literal_eval(place.group(1))).parent
            (packages / "repromatrix-commit.pth").write_text(f"{folder}\n")


def check(name: str, sha: str, package: str) -> None:
    tree = Path(name)
    head, state = (tree / ".git/HEAD"), _read_state(tree)
    if not head.exists() or head.read_text().strip() != sha:
        sys.exit(f"{NOT_THE_COMMIT} {sha[:8]}, but `install` checked out another")
    found = list(_distributions(package))
    for record, is_local in found:
        wrong = _wrong_file(record, is_local, tree, state)
        if wrong:
            sys.exit(f"{NOT_THE_COMMIT} {sha[:8]}, but the installed {wrong} is not that commit's")
    for record, _ in found:
        _put_before_checkout(record.parent, name)
    state["opaque"] = not found  # nobody knows what such an install has left where
    (tree / _STATE).write_text(json.dumps(state))
    Path(sys.prefix, _INSTALLED).write_text(json.dumps({"commit": sha, "incremental": state["incremental"]}))


if __name__ == "__main__":
    unpack(*sys.argv[2:]) if sys.argv[1] == "unpack" else check(*sys.argv[2:])
