"""The few lines of a log that show what went wrong."""

import re
from collections.abc import Sequence

from runner.judge.signatures.lines import Line, Role
from runner.judge.signatures.normalise import shorten
from runner.judge.signatures.python import Raised
from runner.redact import scrub

_WIDTH = 300
_TAIL_LINES = 12
_FRAME_LINES = 8
_MESSAGE_LINES = 7
_NOTICE_LINES = 2
_GAP = Line("", "...")

_WORD = re.compile(r"(?<![\w/.\\])[a-z_]\w{4,}(?![\w/\\]|\.\w)")  # no part of a path or a dotted name
_COMMON_WORDS = frozenset({
    "after", "argument", "attribute", "available", "because", "before", "cannot", "could", "error",
    "expected", "failed", "found", "function", "instead", "invalid", "module", "object", "please", "should",
    "supported", "there", "using", "value", "version", "which",
})  # fmt: skip

_STACK_DUMP = re.compile(r"Fatal Python error: |Windows fatal exception: |Timeout \(\d|\++ Timeout \++$")
_STACK_HEADING = re.compile(r"(?:Current thread|Thread) 0x\w+.*recent call|Stack \(most recent call first")


def excerpt(lines: Sequence[Line]) -> str | None:
    return "\n".join(shorten(scrub(line.shown), _WIDTH) for line in lines).strip("\n") or None


def around(lines: Sequence[Line], number: int) -> str | None:
    """A line with its neighbours, and the Python stack if one was dumped after it."""
    end = number + _MESSAGE_LINES
    dump = stack_dump(lines)
    if dump is None or dump < number:
        return excerpt(lines[max(0, number - 3) : end])
    return excerpt([*lines[max(0, number - 3) : min(end, dump)], lines[dump], *_stack(lines, dump)])


def tail_excerpt(lines: Sequence[Line], *, hang: bool = False) -> str | None:
    """The Python stack of a crash or a hang, if one was printed, else the end of the output."""
    dump = stack_dump(lines)
    if dump is None:
        return excerpt(lines[-_TAIL_LINES:])
    # A hang's dump is headed by the signal that asked for it, which would read like a crash.
    heading = [] if hang else [lines[dump]]
    return excerpt([*lines[max(0, dump - 3) : dump], *heading, *_stack(lines, dump)])


def traceback_excerpt(raised: Raised, lines: Sequence[Line]) -> str | None:
    from_pytest = lines[raised.line].text.startswith("E ")
    frames = list(lines[max(0, raised.line - 4) if from_pytest else raised.start : raised.line])
    if len(frames) > _FRAME_LINES + 1:
        last = frames[-_FRAME_LINES:]
        whole = next((number for number, line in enumerate(last) if 'File "' in line.text), 0)
        frames = [frames[0], Line("", "  ..."), *last[whole:]]
    root = raised.chain()[0]
    earlier = [] if root is raised else [lines[root.line], _GAP]
    message = lines[raised.line : raised.line + min(len(raised.message), _MESSAGE_LINES)]
    return excerpt([*_forewarning(raised, lines[: root.start]), *earlier, *frames, *message])


def _forewarning(raised: Raised, before: Sequence[Line]) -> list[Line]:
    """The last warning about what the error names, after the start of any earlier notice on that subject.

    A library that could not start often says why at once, and fails much later in few words.
    """
    subjects = _words(raised.message[0])
    for number in reversed(range(len(before))):
        warning = before[number]
        if warning.role is Role.WARNING and (
            shared := subjects & _words(warning.text.partition("Warning: ")[2])
        ):
            notices = (
                before[first : first + _NOTICE_LINES]
                for first in range(number - _NOTICE_LINES + 1)
                if (first == 0 or not before[first - 1].text) and _is_prose_about(shared, before[first])
            )
            notice = next(notices, ())
            return [*notice, *[_GAP] * bool(notice), warning, _GAP]
    return []


def _is_prose_about(subjects: set[str], line: Line) -> bool:
    return line.role is Role.SAID and len(line.text.split()) > 7 and bool(subjects & _words(line.text))


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower())) - _COMMON_WORDS


def stack_dump(lines: Sequence[Line]) -> int | None:
    """Where faulthandler's report begins."""
    return next((number for number, line in enumerate(lines) if _STACK_DUMP.match(line.text)), None)


def _stack(lines: Sequence[Line], dump: int) -> list[Line]:
    stacks = [number for number in range(dump, len(lines)) if _STACK_HEADING.match(lines[number].text)]
    if not stacks:
        return list(lines[dump + 1 : dump + _TAIL_LINES])
    # Threads are listed newest first, so without a current one the last is the main thread.
    first = next((number for number in stacks if lines[number].text.startswith("Current")), stacks[-1])
    stack = [lines[first]]
    for line in lines[first + 1 : first + _TAIL_LINES]:
        if not line.indent:
            break
        stack.append(line)
    return stack
