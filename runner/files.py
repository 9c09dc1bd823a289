"""Reads users' files: as text, which only this module decodes, or for their digest."""

import hashlib
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

import chardet

from runner.errors import InputError

MIB = 2**20
STANDARD_INPUT = Path("-")

_BINARY_KINDS = (
    (b"PK\x03\x04", "a spreadsheet or a zip archive; save it as CSV, or unpack it"),
    (b"\xd0\xcf\x11\xe0", "an Excel or Word file; save it as CSV or plain text"),
    (b"\x1f\x8b", "compressed; unpack it first"),
    (b"{\\rtf", "rich text; save it as plain text"),
)
_ENCODINGS = (
    "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be",
    "cp1252",
)  # fmt: skip


def source_name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def read_text(path: Path, max_bytes: int | None = None) -> str:
    """A UTF-8, UTF-16, UTF-32 or Windows-1252 file as text with Unix line ends. `-` is standard input."""
    source, size = source_name(path), max_bytes + 1 if max_bytes else -1
    try:
        if path == STANDARD_INPUT:
            data = sys.stdin.buffer.read(size)
        else:
            with path.open("rb") as file:
                data = file.read(size)
    except OSError as error:
        raise InputError(f"cannot be read: {(error.strerror or str(error)).lower()}", source) from None
    if max_bytes and len(data) > max_bytes:
        raise InputError(f"is larger than the limit of {max_bytes // MIB} MiB; split or trim it", source)
    return decode_text(data, source)


def decode_text(data: bytes, source: str) -> str:
    text = _decode(data, source).lstrip("\ufeff").rstrip("\x1a")
    if "\0" in text:
        raise InputError("holds a NUL byte, so it is no text file; save it as plain UTF-8", source)
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def read_paste(path: Path, max_bytes: int) -> str:
    """As `read_text`, without the colour codes and odd spaces that terminals and web pages add."""
    text = re.sub(r"\x1b\[[0-9;]*m|[\u200b\ufeff]", "", read_text(path, max_bytes))
    return re.sub(r"[\u00a0\u2007\u2009\u202f]", " ", text)


def parse_toml(text: str, source: object) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return dict(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}", source) from None


def _decode(data: bytes, source: str) -> str:
    for magic, advice in _BINARY_KINDS:
        if data.startswith(magic):
            raise InputError(f"is {advice}", source)
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    try:
        return data.decode(encoding or "utf-8")  # chardet names none for text with a terminal's codes
    except UnicodeDecodeError as error:
        problem = f"this line has a character that is not {encoding or 'UTF-8'}"
        line = len(data[: error.start + 1].splitlines())
        raise InputError(f"{problem}; retype it, or save the file as UTF-8", source, line) from None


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
