"""Exceptions, as the interpreter, unittest and pytest print them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from runner.judge.signatures.lines import PYTEST_SECTION, Line, Role, said

_LONGEST_MESSAGE = 40  # lines
_LONGEST_INTERRUPTION = 20  # lines that another process may print into the middle of a traceback

_HEADER = "Traceback (most recent call last):"
_FRAME = re.compile(r' *File "([^"]*)", line \d+(?:, in (.+))?')
_RAISED = re.compile(r"((?:[A-Za-z_][\w<>]*\.)*[A-Za-z_]\w*)(?:: ?(.*))?$")
_EXCEPTION_NAME = re.compile(r"(?:[A-Za-z_]\w*\.)*(?:[A-Z_]\w*)?(?:Error|Exception)(?<!^Error)(?:: |:?$)")
_CAUSE = "The above exception was the direct cause"
_CONTEXT = "During handling of the above exception"
_UNITTEST_SECTION = re.compile(r"(?:FAIL|ERROR): (\w+) \([\w.]+\)")
_PYTEST_SUMMARY = re.compile(r"(?:FAILED|ERROR) [^\s:]+\.py(?:::([\w:.]+)(?:\[.*?\])?)?(?: - (.+))?$")
_PYTEST_END = re.compile(r"=+ .+ =+$|-+ Captured .* -+$")


@dataclass(frozen=True)
class Raised:
    kind: str
    message: tuple[str, ...]  # its lines, and whatever was printed right after them
    start: int  # the traceback's first line
    line: int
    continued: bool = False  # the message starts on the next line
    statement: str | None = None  # the source that raised it
    entry: str | None = None  # the function of its outermost frame
    test: str | None = None
    earlier: Raised | None = None  # what was being handled
    caused: bool = False  # `raise ... from earlier`

    def chain(self) -> list[Raised]:
        """From the first exception raised to this one."""
        links = [self]
        while links[-1].earlier:
            links.append(links[-1].earlier)
        return links[::-1]


def exceptions(lines: Sequence[Line]) -> list[Raised]:
    """The exceptions that ended a program, a thread or a test, in order. A chain counts as one."""
    found = sorted([*_tracebacks(lines), *_pytest_blocks(lines)], key=lambda raised: raised.line)
    return _with_tests(_chained(found, lines), lines) or list(_pytest_summaries(lines))


def tracebacks(lines: Sequence[Line]) -> list[Raised]:
    """The exceptions that the interpreter printed, in order. A chain counts as one."""
    return _chained(_tracebacks(lines), lines)


def _chained(links: Iterable[Raised], lines: Sequence[Line]) -> list[Raised]:
    found: list[Raised] = []
    for raised in links:
        between = [text.strip() for text in said(lines[found[-1].line : raised.start])] if found else []
        link = next((text for text in between if text.startswith((_CAUSE, _CONTEXT))), None)
        if link:
            raised = replace(raised, earlier=found.pop(), caused=link.startswith(_CAUSE))
        found.append(raised)
    return found


def bare_exceptions(lines: Sequence[Line]) -> list[Raised]:
    """Lines that read like an exception, with no traceback: from a logger, a notebook or a person."""
    return [
        raised
        for number, line in enumerate(lines)
        if line.role is Role.SAID
        and _EXCEPTION_NAME.match(line.text.strip())
        and (raised := _raised(line.text.strip(), _following(lines, number), number, number))
    ]


def _raised(text: str, following: Sequence[str], start: int, line: int) -> Raised | None:
    if text.startswith("assert "):
        text = f"AssertionError: {text}"
    match = _RAISED.match(text)
    if not match:
        return None
    return Raised(match[1], (match[2] or "", *following), start, line, continued=match[2] == "")


def _following(lines: Sequence[Line], number: int) -> list[str]:
    texts = []
    for line in lines[number + 1 : number + _LONGEST_MESSAGE]:
        if line.text.endswith(_HEADER) or line.text.startswith((_CAUSE, _CONTEXT, "=====", "-----")):
            break
        if line.role is Role.SAID:
            texts.append(line.text.strip())
    return texts


def _tracebacks(lines: Sequence[Line]) -> Iterator[Raised]:
    start: int | None = None
    entry: str | None = None
    margin = last_frame = 0
    for number, line in enumerate(lines):
        if line.text.endswith(_HEADER):
            start, margin, last_frame, entry = number, line.indent, number, None
        elif frame := _FRAME.match(line.text):
            last_frame, entry = number, entry or frame[2]
            if start is None and _is_syntax_error(lines, number):
                start, margin, entry = number, 0, "<module>"
        elif start is None or line.indent > margin:
            continue
        elif line.role is not Role.SAID:
            start = None if line.role is Role.ASIDE else start
        elif raised := _raised(line.text.strip(), _following(lines, number), start, number):
            yield replace(raised, statement=_statement(lines, last_frame), entry=entry)
            start = None
        elif number - last_frame > _LONGEST_INTERRUPTION:
            start = None


def _is_syntax_error(lines: Sequence[Line], frame: int) -> bool:
    """Whether the frame opens a syntax error, which in the main script has no traceback heading."""
    kinds = ("SyntaxError", "IndentationError", "TabError")
    return any(line.text.startswith(kinds) for line in lines[frame + 1 : frame + 4])


def _statement(lines: Sequence[Line], frame: int) -> str | None:
    match = _FRAME.match(lines[frame].text)
    # Only newer Pythons quote the source of `python -c`, so it would split one failure in two.
    if not match or match[1].startswith("<") or lines[frame + 1].role is not Role.QUOTED:
        return None
    return lines[frame + 1].text.strip()


def _pytest_blocks(lines: Sequence[Line]) -> Iterator[Raised]:
    """The exceptions in pytest's runs of lines that start with `E`."""
    block: list[str] = []
    for number, text in enumerate([*(line.text for line in lines), ""]):
        if text == "E" or text.startswith("E   "):
            block.append(text[1:].strip())
        elif block:
            first = number - len(block)
            # A syntax error shows its place first.
            skipped = next((n for n, row in enumerate(block) if _EXCEPTION_NAME.match(row)), 0)
            skipped = skipped if block[0].startswith('File "') else 0
            head, *rest = block[skipped : skipped + _LONGEST_MESSAGE]
            yield _raised(head, rest, first, first + skipped) or Raised("Failed", (head, *rest), first, first)
            block = []


def _pytest_summaries(lines: Sequence[Line]) -> Iterator[Raised]:
    """The failures in pytest's short summary, which is all that `--tb=no` leaves."""
    for number, line in enumerate(lines):
        if match := _PYTEST_SUMMARY.match(line.text):
            message = match[2] or "Failed"
            raised = _raised(message, (), number, number) or Raised("Failed", (message,), number, number)
            yield replace(raised, test=match[1] and match[1].replace("::", "."))


def _with_tests(found: Sequence[Raised], lines: Sequence[Line]) -> list[Raised]:
    """Name the test that each exception failed; one during collection has the empty name."""
    sections: list[tuple[str, int] | None] = []
    section = None
    for number, line in enumerate(lines):
        if heading := PYTEST_SECTION.match(line.text):
            name = "" if heading[1].startswith("ERROR collecting") else heading[1].partition("[")[0]
            section = (name.rpartition(" of ")[2], number)
        elif heading := _UNITTEST_SECTION.match(line.text):
            section = ("" if "_FailedTest" in line.text else heading[1], number)
        elif _PYTEST_END.match(line.text) or line.text.startswith("Ran "):
            section = None
        sections.append(section)
    return [replace(raised, test=at[0]) if (at := sections[raised.line]) else raised for raised in found]
