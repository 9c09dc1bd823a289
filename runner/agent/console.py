"""Windows output as UTF-8 with plain line ends."""

from __future__ import annotations

import codecs


class ConsoleText:
    """Converts output in which Python's UTF-8 is mixed with older programs' console code page."""

    def __init__(self, code_page: str) -> None:
        try:
            self._code_page = codecs.lookup(code_page).name
        except LookupError:
            self._code_page = "latin-1"
        self._held = b""

    def convert(self, chunk: bytes, final: bool = False) -> bytes:
        data = (self._held + chunk).replace(b"\r\n", b"\n")
        # A chunk may end inside a line end or a character, so an unfinished line waits for its rest.
        end = len(data) if final or len(data) > 1 << 20 else data.rfind(b"\n") + 1
        self._held = data[end:]
        if _is_utf8(data[:end]):
            return data[:end]
        return b"".join(
            line if _is_utf8(line) or b"\0" in line else line.decode(self._code_page, "replace").encode()
            for line in data[:end].splitlines(keepends=True)
        )


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
