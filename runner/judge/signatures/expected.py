"""Decide whether a failed run shows the failure that the matrix expects."""

from __future__ import annotations

import re
from collections.abc import Sequence

from runner.judge.signatures.failure import Failure, line_failure, raised_failures
from runner.judge.signatures.lines import Line, Role, read_lines


def expected_failure(
    expect: str, lines: Sequence[Line], failure: Failure, closing: Sequence[str], scanned: str | None
) -> Failure | None:
    """The failure that matches `expect`: the run's own `failure` where that does, else what else matched.

    `scanned` is the first match in the whole output, of which `lines` may lack the middle.
    """
    pattern = re.compile(expect, re.MULTILINE)
    number = _matching_line(pattern, lines)
    if any(map(pattern.search, closing)):
        return failure
    if number is not None:
        if _shows(pattern, failure) or lines[number].text.lstrip().startswith(('File "', "Traceback")):
            return failure
        return next(raised_failures(lines, pattern), None) or line_failure(lines, number)
    if failure.signature.startswith("AssertionError: assert") and pattern.search(failure.signature):
        return failure  # a bare `assert` has no words but its source
    if scanned is None:
        return None
    alone = read_lines(scanned)
    seen = {line.shown.strip() for line in lines if line.role is Role.QUOTED}
    return None if alone[0].shown.strip() in seen else line_failure(alone, 0)


def _shows(pattern: re.Pattern[str], failure: Failure) -> bool:
    own_words = "\n".join(failure.words) if failure.raised else ""
    return bool(pattern.search(failure.signature) or pattern.search(own_words))


def _matching_line(pattern: re.Pattern[str], lines: Sequence[Line]) -> int | None:
    """Where the first match starts, with or without the lines' prefixes. Source code never counts."""
    for rows in (
        ["" if line.role is Role.QUOTED else line.shown for line in lines],
        ["" if line.role is Role.QUOTED else line.text for line in lines],
    ):
        text = "\n".join(rows)
        if match := pattern.search(text):
            return text.count("\n", 0, match.start())
    return None
