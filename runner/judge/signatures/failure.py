"""Chooses the error that names a failed run, and decides whether it is the one that `expect` describes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from runner.judge.signatures import exits
from runner.judge.signatures.asides import BACKGROUND, IGNORED, muted
from runner.judge.signatures.excerpts import around, stack_dump, tail_excerpt, traceback_excerpt
from runner.judge.signatures.lines import Line, Role, read_lines, said
from runner.judge.signatures.messages import (
    LAST_WORDS,
    complaint,
    gpu_signature,
    native_error,
    without_log_prefix,
)
from runner.judge.signatures.normalise import LONGEST_SIGNATURE, normalise, shorten
from runner.judge.signatures.python import Raised, bare_exceptions, exceptions
from runner.redact import scrub

TIMEOUT = "timeout"

# A parent's way of saying that a child failed: the child's own error is the one to quote.
_RELAYS = frozenset({
    "CalledProcessError", "ChildFailedError", "ProcessRaisedException", "ProcessExitedException",
    "BrokenProcessPool", "TerminatedWorkerError", "EngineDeadError", "ExceptionGroup", "BaseExceptionGroup",
})  # fmt: skip
# What the other ranks say once one has died.
_LOST_PEER = re.compile(r"gloo.*(?:Connection (?:closed|reset) by peer|Read error)|ncclRemoteError")
# Where the traceback of an exception that nothing caught starts.
_PROGRAM_ENTRIES = ("<module>", "_run_module_as_main")
_TORCHSCRIPT = "The following operation failed in the TorchScript"
_VAGUE_KINDS = frozenset({"error", "Error", "timeout"})
_GPU_WORK = re.compile(r"(?i)cuda|cudnn|cufft|curand|cusolver|cusparse|blas|nccl|ptx|triton|xla|resource")
_STACK_LINE = re.compile(r"\s+(?:File \"|Binary file|<no Python frame>)|frame #\d|Extension modules: ")


@dataclass(frozen=True)
class Failure:
    signature: str
    excerpt: str | None
    words: tuple[str, ...]  # what the error itself said: a host fault counts only here
    raised: bool = False  # a Python exception


def find_failure(lines: Sequence[Line], exit_code: int, *, timed_out: bool = False) -> Failure:
    if timed_out:
        return replace(_ended(TIMEOUT, lines), excerpt=tail_excerpt(lines, hang=True))
    lines = muted(lines, IGNORED)
    if crash := exits.crash_of(exit_code):
        return _crashed(crash, lines)
    main = muted(lines, BACKGROUND)
    # A program that gives no reason of its own may have failed because its thread did.
    failure = _stated(main) or _complained(main) or (_stated(lines) if main != lines else None)
    return failure or _ended(f"exit code {exit_code}", lines)


def stated_failure(lines: Sequence[Line]) -> Failure | None:
    """The error that somebody's quote names. One that did not end the run counts if there is no other."""
    return _stated(muted(muted(lines, IGNORED), BACKGROUND)) or _stated(lines)


def _stated(lines: Sequence[Line]) -> Failure | None:
    found = _until_the_end(exceptions(lines))
    crash = _announced_crash(lines[found[-1].line :] if found else lines)
    if crash:
        return _crashed(crash, lines)
    if own := [raised for raised in found if not _is_secondary(raised)]:
        return _from_exception(_deciding(own), lines)
    if not found:
        return _native(lines) or _bare_exception(lines) or _gpu_line(lines)
    if _kind(found[-1]) not in _RELAYS:
        return _from_exception(found[-1], lines)
    child = lines[: found[-1].chain()[0].start]
    # torchrun lists the first failure last, after the workers that it ended itself.
    relayed = said(lines[found[-1].line :])[::-1]
    if crash := _announced_crash(child) or exits.mentioned_crash(relayed):
        return _crashed(crash, child)
    failure = _native(child) or _bare_exception(child) or _gpu_line(child) or _complained(child)
    return failure or _from_exception(found[-1], lines)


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
        return next(_raised_failures(lines, pattern), None) or line_failure(lines, number)
    if failure.signature.startswith("AssertionError: assert") and pattern.search(failure.signature):
        return failure  # a bare `assert` has no words but its source
    if scanned is None:
        return None
    alone = read_lines(scanned)
    seen = {line.shown.strip() for line in lines if line.role is Role.QUOTED}
    return None if alone[0].shown.strip() in seen else line_failure(alone, 0)


def line_failure(lines: Sequence[Line], number: int) -> Failure:
    """The failure that one line stands for."""
    words = said(lines[number : number + LAST_WORDS])
    text = without_log_prefix(lines[number].text)
    bare = bare_exceptions([Line(text, text)])
    signature = gpu_signature(words, said(lines)) if _is_gpu_error(text) else None
    signature = signature or (_wording(bare[0]) if bare else normalise(text))
    return Failure(signature, around(lines, number), tuple(words))


def _raised_failures(lines: Sequence[Line], pattern: re.Pattern[str]) -> Iterator[Failure]:
    """The exceptions whose own words match, whether or not they ended the run."""
    for raised in exceptions(lines):
        if pattern.search("\n".join(_words(raised))):
            yield _from_exception(raised, lines)


def _until_the_end(found: Sequence[Raised]) -> Sequence[Raised]:
    """Leaves out what handlers caught and logged after an exception had ended the program."""
    ends = [raised for raised in found if raised.entry in _PROGRAM_ENTRIES]
    if not ends or _is_secondary(ends[-1]):
        return found
    return [raised for raised in found if raised.line <= ends[-1].line or raised.test is not None]


def _is_secondary(raised: Raised) -> bool:
    return _kind(raised) in _RELAYS or bool(_LOST_PEER.search("\n".join(raised.message[:4])))


def _crashed(crash: exits.Crash, lines: Sequence[Line]) -> Failure:
    """Names a crash. An abort is named after the error before it, if there was one."""
    earlier = None
    if crash in exits.DELIBERATE:
        dump = stack_dump(lines)
        last = lines[:dump][-3:]
        earlier = _gpu_line(lines) or _native(lines) or _bare_exception(last) or _complained(last)
    return earlier or _ended(crash.signature, lines)


def _announced_crash(lines: Sequence[Line]) -> exits.Crash | None:
    return next(filter(None, map(exits.announced_crash, said(lines))), None)


def _ended(signature: str, lines: Sequence[Line]) -> Failure:
    return Failure(signature, tail_excerpt(lines), _last_words(lines))


def _last_words(lines: Sequence[Line]) -> tuple[str, ...]:
    return tuple([text for text in said(lines) if not _STACK_LINE.match(text)][-LAST_WORDS:])


def _is_gpu_error(text: str) -> bool:
    return bool(_GPU_WORK.search(text) or "Assertion `" in text) and (
        "NCCL error" in text or gpu_signature([text], ()) is not None
    )


def _gpu_line(lines: Sequence[Line]) -> Failure | None:
    for number, line in enumerate(lines):
        if line.role is Role.SAID and _is_gpu_error(line.text):
            return line_failure(lines, number)
    return None


def _native(lines: Sequence[Line]) -> Failure | None:
    if not (found := native_error(lines)):
        return None
    number, wording = found
    failure = line_failure(lines, number)
    return replace(failure, signature=gpu_signature(failure.words[:2], said(lines)) or normalise(wording))


def _complained(lines: Sequence[Line]) -> Failure | None:
    number = complaint(lines)
    if number is None:
        return None
    failure = line_failure(lines, number)
    return replace(failure, words=(*failure.words, *_last_words(lines)))


def _bare_exception(lines: Sequence[Line]) -> Failure | None:
    found = bare_exceptions(lines)
    return _from_exception(_deciding(found), lines) if found else None


def _deciding(found: Sequence[Raised]) -> Raised:
    """Picks the first failed test; else the first GPU error, which breaks what follows; else the last."""
    in_tests = (raised for raised in found if raised.test is not None)
    on_gpu = (raised for raised in found if _is_gpu_error(_headline(raised)))
    return next(in_tests, None) or next(on_gpu, None) or found[-1]


def _from_exception(raised: Raised, lines: Sequence[Line]) -> Failure:
    gpu_errors = (
        gpu_signature([_headline(link), *link.message[1:]], said(lines))
        for link in raised.chain()
        if _GPU_WORK.search(_headline(link))
    )
    signature = next(filter(None, gpu_errors), None) or _python_error(raised)
    return Failure(signature, traceback_excerpt(raised, lines), _words(raised), raised=True)


def _headline(raised: Raised) -> str:
    return f"{raised.kind}: {raised.message[0]}"


def _words(raised: Raised) -> tuple[str, ...]:
    return tuple(text for link in raised.chain()[::-1] for text in (_headline(link), *link.message[1:]))


def _kind(raised: Raised) -> str:
    """The class without its module, which moves between releases."""
    if raised.kind == "torch.AcceleratorError":  # a plain RuntimeError before torch 2.8
        return "RuntimeError"
    *modules, name = raised.kind.split(".")
    return f"{modules[-1]}.{name}" if modules and name in _VAGUE_KINDS else name


def _python_error(raised: Raised) -> str:
    """Names an exception, with its declared cause: libraries wrap very different errors in one."""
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
    if kind == "AssertionError" and not first and (raised.statement or "").startswith("assert"):
        return shorten(scrub(f"{kind}: {raised.statement}"), LONGEST_SIGNATURE)
    if first.startswith(_TORCHSCRIPT):
        first = next((text.partition(": ")[2] for text in rest if re.match(r"[\w.]+Error: ", text)), first)
    if first.endswith(":") or raised.continued:
        first = f"{first} {next((text for text in rest if text), '')}"
    return normalise(f"{kind}: {first}")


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
