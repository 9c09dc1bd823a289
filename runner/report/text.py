"""Other people's text made fit to show, and the small phrases that every format shares."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from runner.analysis.numbers.readings import written
from runner.model import Metric
from runner.redact import scrub

_TERMINAL_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\([0-B]")
# Control codes, overrides of the writing direction, and what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# A report is often printed in a CI log, where GitHub Actions would obey a line such as `::error::`.
_WORKFLOW_COMMAND = re.compile(r"(^[ \t]*:(?=:)|##(?=\[))", re.MULTILINE)
# Where a run, an environment or its Python lies is of no use to a reader, and hides the file's name.
_ROOT = r"(?:[A-Za-z]:|~)?(?=[/\\])"
_FOLDERS = rf"""(?:(?<=["']){_ROOT}[^\n"':]*?|(?<![\w.~/\\…-]){_ROOT}[^\s"'(\[=:,;]*?)"""
_RUN = r"[/\\]runs[/\\]+[0-9a-f]{8}[/\\]+[\w-]+"
_BUILT = r"[/\\]envs[/\\]+[0-9a-f]{16}[\w-]*"
_LOCAL_FOLDERS = (
    (re.compile(rf"{_FOLDERS}(?:{_RUN}|{_BUILT})[/\\]+work[/\\]+"), ""),
    (re.compile(rf"{_FOLDERS}(?=[/\\](?:site|dist)-packages\b)"), "…"),
    (
        re.compile(rf"{_FOLDERS}(?:{_RUN}|{_BUILT}|(?=/lib/python3\.\d+t?/)|[/\\]pythons(?=[/\\]+cpython-))"),
        "…",
    ),
)
# What a signature has in place of the parts that differ from run to run, and the causes that it appends.
_PLACEHOLDER = re.compile(r"\w*N\b|\w*…|<(?:id|time|host|tmp)>")
_APPENDED = re.compile(r" \((?:from [A-Z]|in \w).*\)$")
_LINE_BREAK = re.compile(r"\r\n?|[\x0b\x0c\u2028\u2029]")


@lru_cache(maxsize=1 << 14)
def clean(text: str) -> str:
    """Without terminal codes, home paths or credentials. Clean before cutting: half a token goes unseen."""
    text = _LINE_BREAK.sub("\n", _TERMINAL_SEQUENCE.sub("", text))
    return scrub(_UNPRINTABLE.sub("", text))


def one_line(text: str, limit: int = 2000) -> str:
    """Clean, on one line, and cut in the middle, since long names tend to differ at their ends."""
    text = clean(text).replace("\n", " ").replace("\t", " ")
    if len(text) <= limit:
        return text
    end = limit // 3
    return f"{text[: limit - end - 1]}…{text[-end:]}"


def without_folders(text: str) -> str:
    """Clean, and with paths cut to their part inside the working folder or the environment."""
    text = clean(text)
    for pattern, replacement in _LOCAL_FOLDERS:
        text = pattern.sub(replacement, text)
    return text


def listed(text: str) -> str:
    """Clean, for a listing of several lines."""
    return _WORKFLOW_COMMAND.sub(r"\1 ", clean(text)).strip("\n")


def as_printed(signature: str, output: str | None) -> str:
    """The line of the output that a signature stands for, which has the real numbers."""
    stem = _APPENDED.sub("", signature)
    words = re.findall(r"\w+", _PLACEHOLDER.sub(" ", stem))
    if not words or not _PLACEHOLDER.search(stem):
        return signature
    lines = without_folders(output or "").split("\n")
    # A message that ends in a colon goes on in the next line.
    for line in [*lines[::-1], *(" ".join(f"{first} {second}".split()) for first, second in pairwise(lines))]:
        rest = iter(re.findall(r"\w+", line))
        if all(word in rest for word in words):
            is_named = re.match(r"\w+: ", stem) and stem.startswith(words[0])
            return line[line.index(words[0]) if is_named else 0 :].strip() + signature[len(stem) :]
    return signature


def excerpt(text: str, lines: int, width: int = 300) -> str:
    """Clean, and cut to its first few lines and its end, where the error usually stands."""
    rows = listed(without_folders(text)).split("\n")
    if len(rows) > lines:
        head = lines // 4
        rows = [*rows[:head], f"… {len(rows) - lines + 1:,} lines left out …", *rows[head - lines + 1 :]]
    return "\n".join(row.rstrip() if len(row) <= width else row[: width - 1] + "…" for row in rows)


def number(value: float, digits: int = 4) -> str:
    return written(value, digits)


def measure(value: float, metric: Metric | None, digits: int = 4) -> str:
    """In full where rounding would hide which side of a bound it is on."""
    bounds = [bound for bound in ((metric.min, metric.max) if metric else ()) if bound is not None]
    is_close = any(value != bound and number(value, digits) == number(bound, digits) for bound in bounds)
    return repr(value) if is_close else number(value, digits)


def distinct(items: Iterable[str | None]) -> list[str]:
    return [item for item in dict.fromkeys(items) if item]
