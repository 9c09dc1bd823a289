"""Other people's text made fit to show, and the small phrases that every format shares."""

import re
from collections.abc import Iterable
from functools import lru_cache

from runner.model import Metric
from runner.redact import scrub

_TERMINAL_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\([0-B]")
# Control codes, overrides of the writing direction, and what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# A report is often printed in a CI log, where GitHub Actions would obey a line such as `::error::`.
_WORKFLOW_COMMAND = re.compile(r"(^[ \t]*:(?=:)|##(?=\[))", re.MULTILINE)
# Where an environment lies is of no use to a reader, and pushes the file's name out of sight.
_ENVIRONMENT_FOLDER = re.compile(r"""(?<![^\s"'(])[^\s"'(]+(?=[/\\](?:site|dist)-packages[/\\])""")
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


def excerpt(text: str, lines: int, width: int = 300) -> str:
    """Clean, and cut to its first few lines and its end, where the error usually stands."""
    text = _ENVIRONMENT_FOLDER.sub("…", clean(text))
    rows = _WORKFLOW_COMMAND.sub(r"\1 ", text).strip("\n").split("\n")
    if len(rows) > lines:
        head = lines // 4
        rows = [*rows[:head], f"… {len(rows) - lines + 1:,} lines left out …", *rows[head - lines + 1 :]]
    return "\n".join(row.rstrip() if len(row) <= width else row[: width - 1] + "…" for row in rows)


def number(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def measure(value: float, metric: Metric | None) -> str:
    """In full where rounding would hide which side of a bound it is on."""
    bounds = [bound for bound in ((metric.min, metric.max) if metric else ()) if bound is not None]
    is_close = any(value != bound and number(value) == number(bound) for bound in bounds)
    return repr(value) if is_close else number(value)


def distinct(items: Iterable[str | None]) -> list[str]:
    return [item for item in dict.fromkeys(items) if item]
