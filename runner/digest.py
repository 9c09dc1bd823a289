"""The SHA-256 of a file of any size."""

from __future__ import annotations

import hashlib
from functools import cache
from pathlib import Path


def file_digest(path: Path) -> str:
    """In hexadecimal. The file is read in pieces, and only once while it does not change."""
    status = path.stat()
    return _digest(path.absolute(), status.st_mtime_ns, status.st_size)


@cache
def _digest(path: Path, _modified: int, _size: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()
