"""Choose the error that a failed run should be known by."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from runner.analysis.signatures import exits
from runner.analysis.signatures.gpu import gpu_signature
from runner.analysis.signatures.lines import Line, Role, said
from runner.analysis.signatures.python import Raised, bare_exceptions, exceptions
from runner.analysis.signatures.wording import LONGEST_SIGNATURE, normalise, shorten
from runner.redact import scrub

TIMEOUT = "timeout"
_EXCERPT_LINES = 16
_EXCERPT_WIDTH = 300
_LAST_WORDS = 12  # lines

# A parent's way of saying that a child failed: the child's own error is the one to quote.
_RELAYS = frozenset({
    "CalledProcessError", "ChildFailedError", "ProcessRaisedException", "ProcessExitedException",
    "BrokenProcessPool", "TerminatedWorkerError", "EngineDeadError", "ExceptionGroup", "BaseExceptionGroup",
})  # fmt: skip
_VAGUE_KINDS = frozenset({"error", "Error", "timeout", "Empty", "Full"})
_STACK_DUMP = re.compile(r"Fatal Python error: |Windows fatal exception: |Timeout \(\d|\++ Timeout \++$")
_STACK_HEADING = re.compile(r"(?:Current thread|Thread) 0x\w+|Stack \(most recent call first")
_STACK_LINE = re.compile(r"\s+(?:File \"|Binary file|<no Python frame>)|frame #\d|Extension modules: ")
_NATIVE_ERROR = re.compile(
    r"\s*what\(\): +(?P<what>.+)"
    r"|.*?(?P<assertion>Assertion [`'\"].+['`\"] failed|Assertion failed: .+|Check failed: .+|LLVM ERROR: .+)"
    r"|(?P<heap>(?:free|malloc|realloc|munmap_chunk)\(\): .+|double free or .+|corrupted (?:size|double).+)"
    r"|.*?(?P<sanitizer>\w+Sanitizer: [\w-]+|stack smashing detected|buffer overflow detected)"
    r"|.*?(?P<loader>(?:symbol lookup error|error while loading shared libraries): .+)"
    r"|(?P<fatal>Fatal Python error: \w+: .+|panic: .+|terminate called without .+|OMP: Error .+)"
)
_THROWN = re.compile(r"terminate called after throwing an instance of '(.+)'")
_PANIC = re.compile(r"thread '.*' (?:\(\d+\) )?panicked at (?:'(.+)', )?")
_COMPILER_ERROR = re.compile(
    r"\S+?[:(]\d+[:\d)]*:? (?:fatal )?error\b|error\[E\d+\]|.*undefined reference to"
)
_LABELLED_ERROR = re.compile(r"(?i)(?<![\w-])(?:error|fatal|critical|fail(?:ed|ure)?)[:\]]|\wError\b")
_COMPLAINT = re.compile(
    r"(?i)(?<![\w=-])(?:errors?|fail(?:ed|ure|s)?|fatal|cannot|can't|could ?n[o']t|unable|invalid|illegal|wrong"
    r"|mismatch|incorrect|unexpected|expected|denied|refused|corrupt\w*|no such|not (?:found|equal|close|supported)"
    r"|differs?|broken|deadlock|unsupported|missing)(?![\w=-])"
)
_NO_COMPLAINT = re.compile(
    r"(?i)\b(?:0|no|without) (?:errors?|fail)|^make(?:\[\d+\])?: \*\*\*|^ninja: build stopped"
)
_LOG_PREFIX = re.compile(r"^(?:\[?[\d:.,/ TZ-]{8,32}\]?[\s:|-]*|\[?[EF]\d{4} [^\]]*\] |\S+: line \d+: )")


@dataclass(frozen=True)
class Failure:
    signature: str
    excerpt: str | None
    words: tuple[str, ...]  # what the error itself said: a host fault counts only here
    raised: bool = False  # a Python exception


def find_failure(lines: Sequence[Line], exit_code: int, *, timed_out: bool = False) -> Failure:
    if timed_out:
        return _ended(TIMEOUT, lines)
    crash = exits.crash_of(exit_code)
    if crash and crash not in exits.DELIBERATE:
        return _ended(crash.signature, lines)
    if crash:
        return _before_abort(lines) or _ended(crash.signature, lines)
    return stated_failure(lines) or _complaint(lines) or _ended(f"exit code {exit_code}", lines)


def stated_failure(lines: Sequence[Line]) -> Failure | None:
    """The error that the output itself names, whatever the exit code."""
    found = exceptions(lines)
    own = [raised for raised in found if _kind(raised) not in _RELAYS]
    if own:
        return _from_exception(_deciding(own, lines), lines)
    before = lines[: found[0].start] if found else lines
    relayed = [text for raised in found for text in raised.message]
    failure = (
        _native_error(before) or _announced_crash(before) or _bare_exception(before) or _gpu_line(before)
    )
    if failure or not found:
        return failure
    if crash := exits.mentioned_crash([*relayed, *said(lines[found[-1].line :])]):
        return _ended(crash.signature, lines)
    return _complaint(before) or _from_exception(found[-1], lines)


def all_exceptions(lines: Sequence[Line]) -> list[Failure]:
    return [_from_exception(raised, lines) for raised in exceptions(lines)[:50]]


def line_failure(lines: Sequence[Line], number: int) -> Failure:
    """The failure that one line stands for."""
    words = said(lines[number : number + _LAST_WORDS])
    bare = bare_exceptions(lines[number : number + 1])
    wording = _wording(bare[0]) if bare else normalise(_LOG_PREFIX.sub("", lines[number].text.strip()))
    signature = gpu_signature(words[:1], ()) and gpu_signature(words, said(lines))
    return Failure(signature or wording, _excerpt(lines[max(0, number - 4) : number + 6]), tuple(words))


def tail_excerpt(lines: Sequence[Line]) -> str | None:
    """The Python stack of a crash or a hang, if one was printed, else the end of the output."""
    dump = next((number for number, line in enumerate(lines) if _STACK_DUMP.match(line.text)), None)
    if dump is None:
        return _excerpt(lines[-_LAST_WORDS:])
    stacks = [number for number in range(dump, len(lines)) if _STACK_HEADING.match(lines[number].text)]
    # Threads are listed newest first, so without a current one the last is the main thread.
    current = next((number for number in stacks if lines[number].text.startswith("Current")), None)
    first = current or (stacks[-1] if stacks else dump + 1)
    stack = [line for line in lines[first : first + _LAST_WORDS] if not line.text.startswith("Extension mod")]
    return _excerpt([*lines[max(0, dump - 3) : dump + 1], *stack])


def _kind(raised: Raised) -> str:
    """The class without its module, which moves between releases."""
    *modules, name = raised.kind.split(".")
    if raised.kind == "torch.AcceleratorError":
        return "RuntimeError"
    return f"{modules[-1]}.{name}" if modules and name in _VAGUE_KINDS else name


def _deciding(found: Sequence[Raised], lines: Sequence[Line]) -> Raised:
    """The first failed test; else the first GPU error, which breaks all that follows; else the last."""
    in_tests = (raised for raised in found if raised.test is not None)
    on_gpu = (raised for raised in found if gpu_signature(raised.message[:1], ()))
    return next(in_tests, None) or next(on_gpu, None) or found[-1]


def _from_exception(raised: Raised, lines: Sequence[Line]) -> Failure:
    chain = raised.chain()
    words = tuple(text for link in chain for text in (f"{link.kind}: {link.message[0]}", *link.message[1:]))
    signature = _gpu_error(chain, lines) or _python_error(raised)
    return Failure(signature, _traceback_excerpt(raised, lines), words, raised=True)


def _gpu_error(chain: Sequence[Raised], lines: Sequence[Line]) -> str | None:
    for link in chain:
        message = [f"{link.kind}: {link.message[0]}", *link.message[1:]]
        names_gpu_work = re.search(r"(?i)cuda|cudnn|cufft|blas|nccl|ptx|triton|xla|onnx|resource", message[0])
        if names_gpu_work and (name := gpu_signature(message, said(lines))):
            return name
    return None


def _python_error(raised: Raised) -> str:
    signature = _wording(raised)
    root = raised
    while root.caused and root.earlier:
        root = root.earlier
    cause = _wording(root)
    if (cause.partition(": ")[2] or cause) not in signature:
        signature += f" (from {shorten(cause, LONGEST_SIGNATURE // 2)})"
    return f"{signature} (in {raised.test})" if raised.test else signature


def _wording(raised: Raised) -> str:
    kind = _kind(raised)
    first, *rest = raised.message
    following = next((text for text in rest if text), "")
    if kind == "AssertionError" and not first and (raised.statement or "").startswith("assert"):
        return shorten(scrub(f"{kind}: {raised.statement}"), LONGEST_SIGNATURE)
    if first.endswith(":") or (not first and raised.continued):
        first = f"{first} {following}"
    return normalise(f"{kind}: {first}")


def _traceback_excerpt(raised: Raised, lines: Sequence[Line]) -> str | None:
    is_pytest = lines[raised.line].text.startswith("E ")
    start = max(0, raised.line - 4) if is_pytest else raised.start
    frames = list(lines[start : raised.line])
    if len(frames) > _EXCERPT_LINES // 2 + 1:
        frames = [frames[0], Line("", "  ..."), *frames[-(_EXCERPT_LINES // 2) :]]
    root = raised.chain()[0]
    earlier = [lines[root.line], Line("", "...")] if root is not raised else []
    return _excerpt([*earlier, *frames, *lines[raised.line : raised.line + min(len(raised.message), 7)]])


def _ended(signature: str, lines: Sequence[Line]) -> Failure:
    return Failure(signature, tail_excerpt(lines), tuple(_last_words(lines)))


def _last_words(lines: Sequence[Line]) -> list[str]:
    return [text for text in said(lines) if not _STACK_LINE.match(text)][-_LAST_WORDS:]


def _before_abort(lines: Sequence[Line]) -> Failure | None:
    """An abort follows from an earlier error, if there was one."""
    failure = _gpu_line(lines) or _native_error(lines)
    if failure is None and (found := exceptions(lines)):
        failure = _from_exception(_deciding(found, lines), lines)
    dump = next((number for number, line in enumerate(lines) if _STACK_DUMP.match(line.text)), len(lines))
    return failure or _complaint(lines[max(0, dump - 3) : dump])


def _gpu_line(lines: Sequence[Line]) -> Failure | None:
    for number, line in enumerate(lines):
        if line.role is Role.SAID and gpu_signature([line.text], ()):
            return line_failure(lines, number)
    return None


def _native_error(lines: Sequence[Line]) -> Failure | None:
    for number, line in enumerate(lines):
        if line.role is Role.SAID and (wording := _native_wording(lines, number)):
            failure = line_failure(lines, number)
            signature = gpu_signature(failure.words[:2], said(lines)) or normalise(wording)
            return replace(failure, signature=signature, excerpt=_excerpt(lines[max(0, number - 2) :][:12]))
    return None


def _native_wording(lines: Sequence[Line], number: int) -> str | None:
    text = lines[number].text
    following = lines[number + 1].text.strip() if number + 1 < len(lines) else ""
    if thrown := _THROWN.search(text):
        return f"{thrown[1]}: {following.removeprefix('what():')}" if "what():" in following else thrown[0]
    if panic := _PANIC.match(text):
        return f"panicked: {panic[1] or following}"
    match = _NATIVE_ERROR.match(text)
    return match[match.lastgroup] if match and match.lastgroup else None


def _announced_crash(lines: Sequence[Line]) -> Failure | None:
    crash = next((crash for text in said(lines) if (crash := exits.announced_crash(text))), None)
    return _ended(crash.signature, lines) if crash else None


def _bare_exception(lines: Sequence[Line]) -> Failure | None:
    found = bare_exceptions(lines)
    return _from_exception(_deciding(found, lines), lines) if found else None


def _complaint(lines: Sequence[Line]) -> Failure | None:
    """A line that speaks of an error. Any other last line may differ in every cell, and split one failure."""
    spoken = [
        number
        for number, line in enumerate(lines)
        if line.role is Role.SAID and line.text and not _NO_COMPLAINT.search(line.text)
    ]
    searches = (
        (_COMPILER_ERROR.match, spoken),
        (_LABELLED_ERROR.search, spoken[: -_LAST_WORDS - 1 : -1]),
        (_COMPLAINT.search, spoken[:-4:-1]),
    )
    for matches, numbers in searches:
        for number in numbers:
            if matches(lines[number].text):
                failure = line_failure(lines, number)
                return replace(failure, words=(*failure.words, *_last_words(lines)))
    return None


def _excerpt(lines: Sequence[Line]) -> str | None:
    text = "\n".join(shorten(scrub(line.shown), _EXCERPT_WIDTH) for line in lines)
    return text.strip("\n") or None
