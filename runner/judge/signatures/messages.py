"""Errors that are no Python exception: those of C, C++ and Rust programs, compilers and plain scripts."""

from __future__ import annotations

import re
from collections.abc import Sequence

from runner.judge.signatures.lines import Line, Role

LAST_WORDS = 12  # lines

_NATIVE_ERROR = re.compile(
    r"\s*what\(\): +(?P<what>.+)"
    r"|.*?(?P<assertion>Assertion [`'\"].+['`\"] failed|Assertion failed: .+|Check failed: .+|LLVM ERROR: .+)"
    r"|(?P<heap>(?:free|malloc|realloc|munmap_chunk)\(\): .+|double free or .+|corrupted (?:size|double).+)"
    r"|.*?\b(?P<sanitizer>[A-Za-z]{1,20}Sanitizer: [\w-]+|stack smashing detected|buffer overflow detected)"
    r"|.*?(?P<loader>(?:symbol lookup error|error while loading shared libraries): .+)"
    r"|(?P<fatal>Fatal Python error: \w+: .+|panic: .+|terminate called without .+|OMP: Error .+)"
    r"|========= (?P<kernel>Invalid __\w+__ (?:read|write)|(?:Error: )?Race reported|Uninitialized __\w+__)"
)
_THROWN = re.compile(r"terminate called after throwing an instance of '(.+)'")
_PANIC = re.compile(r"thread '[^']*' (?:\(\d+\) )?panicked at (?:'(.+)', )?")
_COMPILER_ERROR = re.compile(r"[^\s:(]+[:(]\d[:\d)]* (?:fatal )?error\b|error\[E\d+\]|.*undefined reference")
_LABELLED_ERROR = re.compile(r"(?i:(?<![\w-])(?:error|fatal|critical|fail(?:ed|ure)?)[:\]])|\wError\b")
_COMPLAINT = re.compile(
    r"(?i)(?<![\w=-])(?:errors?|fail(?:ed|ure|s)?|fatal|cannot|can't|could ?n[o']t|unable|invalid|illegal"
    r"|wrong|mismatch|incorrect|unexpected|expected|denied|refused|corrupt\w*|no (?:such|module)|differs?"
    r"|not (?:found|equal|close|supported)|broken|deadlock|unsupported|missing)(?![\w=-])"
)
_NO_COMPLAINT = re.compile(
    r"(?i)\b(?:0|no|without) (?:errors?|fail)|^make(?:\[\d+\])?: \*\*\*|^ninja: build stopped"
    r"|^srun: error: .*Exited with|^Fatal Python error|^Extension modules|^\s+File \""
)
_LOG_PREFIX = re.compile(
    r"^(?:\[?\d[\d:.,/ TZ-]{7,32}\]?[\s:|-]*|\[?[EF]\d{4} [^\]]*\] |\S+: line \d+: |\S*python[\d.]*: )"
)


def without_log_prefix(text: str) -> str:
    return _LOG_PREFIX.sub("", text.strip())


def native_error(lines: Sequence[Line]) -> tuple[int, str] | None:
    """The first line with which a runtime or a library gave up, and its wording."""
    for number, line in enumerate(lines):
        if line.role is not Role.SAID:
            continue
        following = lines[number + 1].text.strip() if number + 1 < len(lines) else ""
        if thrown := _THROWN.search(line.text):
            what = following.removeprefix("what():")
            return number, f"{thrown[1]}: {what}" if what != following else thrown[0]
        if panic := _PANIC.match(line.text):
            return number, f"panicked: {panic[1] or following}"
        if (match := _NATIVE_ERROR.match(line.text)) and match.lastgroup:
            return number, match[match.lastgroup]
    return None


def complaint(lines: Sequence[Line]) -> int | None:
    """A line that speaks of an error. Any other last line may differ in every cell, and split one failure."""
    spoken = [
        number
        for number, line in enumerate(lines)
        if line.role is Role.SAID and line.text and not _NO_COMPLAINT.search(line.text)
    ]
    latest = spoken[::-1]
    searches = (
        (_COMPILER_ERROR.match, spoken),
        (_LABELLED_ERROR.search, latest[:LAST_WORDS]),
        (_COMPLAINT.search, latest[:3]),
    )
    found = (number for matches, numbers in searches for number in numbers if matches(lines[number].text))
    return next(found, None)
