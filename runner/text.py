"""Reads users' files as text. This is the only place that decodes them."""

from __future__ import annotations

import json
import math
import re
import sys
from pathlib import Path

import charset_normalizer

from runner.errors import InputError

MIB = 2**20
STANDARD_INPUT = Path("-")

_BINARY_KINDS = (
    (b"PK\x03\x04", "a spreadsheet or a zip archive; save it as CSV, or unpack it"),
    (b"\xd0\xcf\x11\xe0", "an Excel or Word file; save it as CSV or plain text"),
    (b"\x1f\x8b", "compressed; unpack it first"),
    (b"{\\rtf", "rich text; save it as plain text"),
)
# Nearly any bytes decode as Windows-1252. These would be garbled by it.
_NOT_WESTERN = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}"  # a UTF-8 character
    rb"|[\xc0-\xff]{3}|(?<![A-Za-z])[\xc0-\xff]{2}(?![A-Za-z])"  # a word in another alphabet
    rb"|[\x82\x83\xa3\xa5\xb3\xb9\xbe][A-Za-z\xc0-\xff]|[a-z][\xb1\xb6\xbf][a-z]"  # a symbol as a letter
)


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
    # The order decides. The library's own favourite is at times Windows-1252 for good UTF-8 with emoji.
    readings = charset_normalizer.from_bytes(
        data,
        cp_isolation=[json.detect_encoding(data).removesuffix("-sig"), "cp1252"],
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    reading = min(readings, key=lambda each: each.encoding == "cp1252", default=None)
    if reading is None or (reading.encoding == "cp1252" and _NOT_WESTERN.search(data)):
        before = re.split("[\udc80-\udcff]", data.decode(errors="surrogateescape"), maxsplit=1)[0]
        raise InputError(
            "this line has a character that is not UTF-8, and the file does not read as Windows-1252 either; "
            "retype the character, or save the file as UTF-8",
            source,
            len(re.findall("\r\n?|\n", before)) + 1,
        )
    return str(reading)
