"""Finds the exceptions that Python printed and carried on from, which did not end the run."""

import re
from collections.abc import Sequence
from dataclasses import replace

from runner.judge.signatures.lines import Line, Role
from runner.judge.signatures.python import tracebacks

_HEADING_LINES = 3  # asyncio describes the task between its heading and the traceback

# Each is the text of a heading, or the function at which such a traceback starts.
IGNORED = re.compile(
    r"Exception ignored|Error in atexit|--- Logging error ---|^(?:_exitfunc|_run_finalizers)$"
)
BACKGROUND = re.compile(
    r"Exception in (?:thread|callback) |(?:Task|Future) exception was never retrieved|^_bootstrap_inner$"
)


def muted(lines: Sequence[Line], kind: re.Pattern[str]) -> Sequence[Line]:
    """The lines, with the exceptions of that kind and their headings set aside."""
    headings = {number for number, line in enumerate(lines) if _is_heading(line, kind)}
    numbers = set(headings)
    # With no frame to show, Python prints the exception right under the heading.
    numbers.update(number + 1 for number in headings if lines[number].text.startswith("Exception ignored"))
    after = 0
    for raised in tracebacks(lines):
        start = raised.chain()[0].start
        heading = _heading(lines, headings, range(max(after, start - _HEADING_LINES), start))
        if heading is not None or kind.search(raised.entry or ""):
            numbers.update(range(start if heading is None else heading, raised.line + 1))
        after = raised.line + 1
    return [
        replace(line, role=Role.ASIDE) if number in numbers and line.role is Role.SAID else line
        for number, line in enumerate(lines)
    ]


def _is_heading(line: Line, kind: re.Pattern[str]) -> bool:
    """A heading may follow an unfinished line, but is none inside the message of another error."""
    match = kind.search(line.text)
    return bool(
        match and line.role is Role.SAID and not re.search(r"(?:Warning|Error): ", line.text[: match.start()])
    )


def _heading(lines: Sequence[Line], headings: set[int], before: range) -> int | None:
    """The heading of the traceback that follows these lines."""
    for number in reversed(before):
        if number in headings:
            return number
        if not lines[number].text.startswith(("future: ", "handle: ")):
            break
    return None
