"""A command's output in bounded memory: its head and tail are kept, and all of it is scanned."""

import re
from collections import defaultdict
from collections.abc import Iterable

from runner.judge.signatures.lines import plain
from runner.model import Output
from runner.redact import Secrets

_KEPT = 256 * 1024  # at each end
_BLOCK = 1024 * 1024
_OVERLAP = 16 * 1024  # the longest match that is sure to be seen across two blocks
_FACT = re.compile(r"\n?repromatrix-fact (\w+) (.*)\n")
_NUMBER = re.compile(
    r"[-+]?(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d*)?|\d+,\d+(?![\d.])|\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
    r"|[-+]?\b(?:nan|inf)\b",
    re.IGNORECASE,
)
# A digest or a version holds digits, but is no number.
_TEXT = re.compile(
    r"(?<![\w.])(?:(?!\d+e[-+]?\d{1,2}\b)(?=\d*[a-fx])(?:0x)?[\da-f]{6,}(?:-[\da-f]{4,})*\b"
    r"|v?\d+(?:\.\d+){2,}[\w+.]*|sha\d+[:-]\S+|(?=[a-z\d]*\d[a-z]+\d)[a-z\d]{16,}\S*)",
    re.IGNORECASE,
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(?!\d)")
_QUOTED_SOURCE = re.compile(r'File "[^\n]*", line \d+[^\n]*\n {4}[^\n]*\Z')


class Capture:
    def __init__(
        self, secrets: Iterable[str] = (), expect: str | None = None, metric: str | None = None
    ) -> None:
        self._secrets = Secrets(secrets)
        self._expect = re.compile(expect, re.MULTILINE) if expect else None
        self._metric = re.compile(metric, re.MULTILINE) if metric else None
        self._head, self._tail, self._unscanned = bytearray(), bytearray(), bytearray()
        self._size = 0
        self._expected: str | None = None
        self._value: float | None = None
        self._text: str | None = None
        self.facts: defaultdict[str, list[str]] = defaultdict(list)  # from the wrapper script, by kind

    def write(self, data: bytes) -> None:
        self._size += len(data)
        free = _KEPT - len(self._head)
        self._head += data[:free]
        self._tail += data[free:]
        del self._tail[:-_KEPT]
        if self._expect or self._metric:
            self._unscanned += data
            if len(self._unscanned) >= _BLOCK:
                self._scan_block()

    def finish(self) -> Output:
        self._scan(self._unscanned)
        left_out = self._size - len(self._head) - len(self._tail)
        if left_out:
            # A secret cut in two would not be recognised, so the cut edges go too.
            edge = min(self._secrets.longest, _KEPT // 2)
            notice = f"\n[repromatrix left out {left_out + 2 * edge:,} bytes here]\n".encode()
            kept = self._head[: _KEPT - edge] + notice + self._tail[edge:]
        else:
            kept = self._head + self._tail
        text = _decode(kept)
        for kind, fact in _FACT.findall(text):
            self.facts[kind].append(fact)
        expected = None if self._expected is None else self.redact(self._expected)[:1000]
        metric_text = self.redact(self._text) if self._text and self._value is None else None
        return Output(self.redact(_FACT.sub("", text)), expected, self._value, metric_text)

    def redact(self, text: str) -> str:
        return self._secrets.mask(text)

    def _scan_block(self) -> None:
        """Scans whole lines where there are any, so that `^` and `$` keep their meaning."""
        pending = self._unscanned
        end = pending.rfind(b"\n", -_OVERLAP) + 1 or len(pending)
        self._scan(pending[:end])
        del pending[: pending.find(b"\n", end - 2 * _OVERLAP, end - _OVERLAP) + 1 or end - _OVERLAP]

    def _scan(self, data: bytearray) -> None:
        if not data or (self._expected is not None and not self._metric):
            return
        text = _decode(data)
        if "repromatrix-fact " in text:
            text = _FACT.sub("", text)
        if self._expect and self._expected is None:
            self._expected = _first_line_matching(self._expect, text)
        for match in self._metric.finditer(text) if self._metric else ():
            matched = next(filter(None, match.groups()), match[0])
            if number := _NUMBER.search(_TEXT.sub(" ", matched)):
                self._value = float(number[0].replace(",", "" if _GROUPED.match(number[0]) else "."))
            elif _TEXT.search(matched):
                self._text = matched.strip()[:500]


def _decode(data: bytearray) -> str:
    return plain(data.decode(errors="replace").replace("\r\n", "\n"))


def _first_line_matching(pattern: re.Pattern[str], text: str) -> str | None:
    for match in pattern.finditer(text):
        start = match.start()
        # A traceback quotes source, which may hold the text of an error that was never raised.
        if not _QUOTED_SOURCE.search(text, max(start - 1000, 0), start + 1):
            end = text.find("\n", max(match.end() - 1, start))
            return text[max(text.rfind("\n", 0, start) + 1, start - 300) : end if end >= 0 else None]
    return None
