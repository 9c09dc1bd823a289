"""Files as people save them, turned into plain text."""

from __future__ import annotations

import codecs
import re
import sys
from pathlib import Path

from runner.errors import InputError

MIB = 2**20
STANDARD_INPUT = Path("-")

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BINARY_KINDS = (
    (b"PK\x03\x04", "a spreadsheet or a zip archive; save it as CSV, or unpack it"),
    (b"\xd0\xcf\x11\xe0", "an Excel or Word file; save it as CSV or plain text"),
    (b"\x1f\x8b", "compressed; unpack it first"),
    (b"{\\rtf", "rich text; save it as plain text"),
)


def source_name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def read_text(path: Path, max_bytes: int) -> str:
    """The file's text with Unix line ends, whatever its encoding. `-` is standard input."""
    source = source_name(path)
    try:
        if path == STANDARD_INPUT:
            data = sys.stdin.buffer.read(max_bytes + 1)
        else:
            with path.open("rb") as file:
                data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {(error.strerror or str(error)).lower()}", source) from None
    if len(data) > max_bytes:
        raise InputError(f"is larger than the limit of {max_bytes // MIB} MiB; split or trim it", source)
    text = _decode(data, source).lstrip("\ufeff").rstrip("\x1a")
    if "\0" in text:
        raise InputError("holds a NUL byte, so it is no text file; save it as plain UTF-8", source)
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def read_paste(path: Path, max_bytes: int) -> str:
    """As `read_text`, without the colour codes and odd spaces that terminals and web pages add."""
    text = re.sub(r"\x1b\[[0-9;]*m|[\u200b\ufeff]", "", read_text(path, max_bytes))
    return re.sub(r"[\u00a0\u2007\u2009\u202f]", " ", text)


def _decode(data: bytes, source: str) -> str:
    for magic, advice in _BINARY_KINDS:
        if data.startswith(magic):
            raise InputError(f"is {advice}", source)
    for encoding in _likely_encodings(data):
        try:
            return data.decode(encoding)
        except UnicodeDecodeError:
            continue
    raise InputError("is not text in a known encoding; save it as UTF-8", source)


def _likely_encodings(data: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return (encoding,)
    if data.startswith(codecs.BOM_UTF8):
        return ("utf-8",)
    # Without a mark, UTF-16 shows in the zero half of every ASCII character.
    head = data[:512]
    if head[1::2].count(0) > len(head) / 4:
        return ("utf-16-le",)
    if head[0::2].count(0) > len(head) / 4:
        return ("utf-16-be",)
    return ("utf-8", "cp1252")
