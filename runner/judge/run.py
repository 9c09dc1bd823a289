"""Gives one run, one failed build or one reported error its outcome."""

import math
import re
from collections.abc import Sequence
from itertools import takewhile

from runner.judge import faults
from runner.judge.build import judge_build
from runner.judge.signatures import exits
from runner.judge.signatures.excerpts import stack_dump, tail_excerpt
from runner.judge.signatures.failure import (
    TIMEOUT,
    Failure,
    expected_failure,
    find_failure,
    line_failure,
    stated_failure,
)
from runner.judge.signatures.lines import Line, Role, plain, read_lines, said
from runner.model import Completion, Metric, Outcome, Output, Verdict

__all__ = ["judge", "judge_build", "judge_reported"]

SKIP_CODE = 125
_PYTEST_NO_TESTS = 5
_TIMEOUT_COMMAND = 124
_NOT_FOUND_CODES = (126, 127, 9009)  # the last is cmd.exe's

_PASSED = Verdict(Outcome.PASS)
_NOT_FOUND = re.compile(
    r"is not recognized as (?:the|a) name of a cmdlet|CommandNotFoundException"
    r"|^\S*python[\w.]*: (?:can't open file |No module named pytest$)"
    r"|^ERROR: (?:file or directory )?not found: "
)
_MISSING_SCRIPT = re.compile(
    r"can't open file '([^']+)': \[Errno 2\]|file or directory not found: ([^\s:]+)$"
)
_FOLDERS_OF_TEST = re.compile(r"(?<=^ERROR: not found: )[^\s]*[/\\](?=[^/\\]+::)")
# The dynamic loader also exits with 127, for a program that was found and does not fit its libraries.
_LOADER_ERRORS = ("symbol lookup error", "error while loading shared libraries")
# A failed test repeats the text that it looked for and did not find.
_LOOKED_FOR = re.compile(r"^(?:Expected regex|Regex): .*|\bassert (?:'[^']*'|\"[^\"]*\") in ")
_DOWNLOADING = re.compile(r"\s*Downloading\b.*(?:https?://|\d ?[kMG]i?B)|.*\d+%\|.*[kMG]i?B/s\]")
_UNSUPPORTED_GPU = re.compile(r"not compatible with the current PyTorch|no longer supports this GPU")
_HTTP_CLIENT = re.compile(
    r"[/\\](?:http[/\\]client\.py|urllib3[/\\]|httpcore[/\\]|aiohttp[/\\](?:client|streams))"
)
_HTTP_SERVER = re.compile(r"[/\\](?:socketserver\.py|uvicorn|gunicorn|aiohttp[/\\]web|tornado)")
_REPORTED_HANG = re.compile(r"(?i)(?:it )?(?:hangs?|hung|hanging|time[ds]?[ -]?out)\.?")

_NO_TEST_HINTS = (
    "skipped",
    "deselected",
    "xfailed",
    "no tests ran",
    "Ran 0 tests",
    "warning",
    "[100%]",
    "collected",
)
_COUNT = (
    r"\d{1,9} (?:subtests? )?(?:passed|failed|skipped|deselected|xfailed|xpassed|warnings?|errors?|rerun)"
)
_COLLECTED = r"(?:no|[\d/]{1,19}) tests? collected(?: \(\d{1,9} deselected\))?"
_PYTEST = re.compile(
    rf"^(?:=+ )?(no tests ran|{_COLLECTED}|{_COUNT}(?:, \d{{1,9}} [a-z ]{{1,20}}?){{0,9}})"
    r" in [\d.]+(?:s| seconds)\b",
    re.MULTILINE,
)
_PYTEST_RAN = re.compile(r"\b(?:passed|xpassed|failed|errors?)\b")
_QUIET_PROGRESS = re.compile(r"^([.sxXFE]+) +\[ *\d+%\]\r?$", re.MULTILINE)
_UNITTEST = re.compile(
    r"^Ran (\d{1,9}) tests? in [\d.]+s\s+(?:OK|NO TESTS RAN)(?: \(skipped=(\d{1,9}))?", re.MULTILINE
)


def judge(
    completion: Completion,
    output: Output,
    *,
    expect: str | None,
    metric: Metric | None,
    on_gpu: bool,
    script: str = "",
) -> Verdict:
    """The first outcome that applies to a command that ran."""
    code = None if completion.timed_out else completion.exit_code
    if code == SKIP_CODE:
        return _skipped(output.text)
    if code in (0, _PYTEST_NO_TESTS) and (reason := _no_test_passed(output.text)):
        return Verdict(Outcome.SKIP, reason=reason)
    # With -qq, or with its output in a file, only pytest's status tells that it found no test.
    if code == _PYTEST_NO_TESTS and re.search(r"\bpy\.?test\b", script):
        return Verdict(Outcome.SKIP, reason="no test passed (pytest: no tests ran)")
    if code != 0:
        return _judge_failure(completion, output, expect, on_gpu)
    if on_gpu and (verdict := _ran_on_cpu(read_lines(output.text))):
        return verdict
    return _judge_metric(metric, output) if metric else _PASSED


def judge_reported(error: str) -> Verdict:
    """The verdict on an error as somebody quoted or described it."""
    lines = read_lines(error.strip())
    first = next((number for number, line in enumerate(lines) if line.text), None)
    if first is None:
        return Verdict(Outcome.FAIL)
    failure = stated_failure(lines)
    if sighting := faults.find_fault(failure.words if failure else said(lines)):
        return Verdict(Outcome.ERROR, reason=sighting.reason, host_fault=sighting.fault.retry)
    if failure:
        signature = failure.signature
    elif crash := exits.mentioned_crash(said(lines)):
        signature = crash.signature
    else:
        signature = (
            TIMEOUT if _REPORTED_HANG.fullmatch(lines[first].text) else line_failure(lines, first).signature
        )
    return Verdict(Outcome.FAIL, signature, excerpt=failure.excerpt if failure else tail_excerpt(lines))


def _skipped(text: str) -> Verdict:
    reason = f"the command skipped itself (exit {SKIP_CODE})"
    last = said(read_lines(text))[-1:]
    return Verdict(Outcome.SKIP, reason=f"{reason}: {faults.quote(last[0])}" if last else reason)


def _ran_on_cpu(lines: Sequence[Line]) -> Verdict | None:
    """An error if the framework fell back to the CPU. It only warns of that, so warnings count."""
    texts = [line.text for line in lines if line.role is not Role.QUOTED]
    sighting = faults.find_fault(texts, [faults.CPU_FALLBACK])
    return Verdict(Outcome.ERROR, reason=sighting.reason) if sighting else None


def _judge_metric(metric: Metric, output: Output) -> Verdict:
    value = output.metric
    if output.metric_text and (metric.min, metric.max) == (None, None):
        return _PASSED  # text is compared between cells
    if value is None:
        reason = "metric not printed: its pattern matches no number in the output"
        return Verdict(Outcome.OTHER, "metric not printed", reason, tail_excerpt(read_lines(output.text)))
    if metric.max is not None and value > metric.max:
        signature = f"metric above {metric.max:g}"
    elif metric.min is not None and value < metric.min:
        signature = f"metric below {metric.min:g}"
    elif math.isnan(value) and (metric.min, metric.max) != (None, None):
        signature = "metric is NaN"
    else:
        return _PASSED
    return Verdict(Outcome.FAIL, signature, excerpt=tail_excerpt(read_lines(output.text)))


def _judge_failure(completion: Completion, output: Output, expect: str | None, on_gpu: bool) -> Verdict:
    lines = read_lines(output.text)
    timed_out = completion.timed_out or completion.exit_code == _TIMEOUT_COMMAND
    failure = find_failure(lines, completion.exit_code, timed_out=timed_out)
    if completion.out_of_memory:
        failure = Failure(faults.MEMORY.name, failure.excerpt, failure.words)
    sighting = _fault_behind(failure, lines, on_gpu)
    if expect is not None:
        closing = _closing_lines(completion, failure, sighting)
        if bug := expected_failure(expect, lines, failure, closing, output.expected):
            return Verdict(Outcome.FAIL, bug.signature, excerpt=bug.excerpt)
    if completion.out_of_memory:
        return Verdict(Outcome.ERROR, reason="out of memory: the command was killed", excerpt=failure.excerpt)
    if sighting:
        retry = sighting.fault.retry and (on_gpu or sighting.fault is not faults.NO_GPU)
        return Verdict(Outcome.ERROR, reason=sighting.reason, excerpt=failure.excerpt, host_fault=retry)
    if verdict := _never_tested(completion, lines, failure) or (on_gpu and _ran_on_cpu(lines)):
        return verdict
    if expect is not None:
        reason = f"failed, but not as expected: {failure.signature}"
        if any(expect in text for text in said(lines)):
            reason = "`expect` is a regular expression, and would match with a \\ before each of ()[]+*?"
        return Verdict(Outcome.OTHER, failure.signature, reason, failure.excerpt)
    return Verdict(Outcome.FAIL, failure.signature, excerpt=failure.excerpt)


def _fault_behind(failure: Failure, lines: Sequence[Line], on_gpu: bool) -> faults.Sighting | None:
    """The host fault that spoiled the run: broken hardware anywhere, others only in the error itself."""
    # TensorFlow logs that it found no GPU and carries on, which is in order where none was asked for.
    words = [text for text in failure.words if on_gpu or not faults.CPU_FALLBACK.pattern.search(text)]
    words = [_LOOKED_FOR.sub("", text) for text in words]
    # Triton's compiler writes its own error, ahead of the exception.
    anywhere = [faults.HARDWARE, *([faults.NO_COMPILER] if "CalledProcessError" in "".join(words) else [])]
    sighting = faults.find_fault(said(lines), anywhere) or faults.find_fault(words)
    if not sighting and failure.raised and _is_in_download(lines, "Traceback (most recent"):
        return faults.find_fault(words, [faults.BROKEN_CONNECTION])
    return sighting


def _is_in_download(lines: Sequence[Line], heading: str) -> bool:
    """Whether the last stack under that heading is in an HTTP client, and no server of its own shows."""
    texts = [line.text for line in lines]
    start = max((number for number, text in enumerate(texts) if heading in text), default=0)
    stack = takewhile(lambda text: not text.startswith("Thread 0x"), texts[start:])
    return any(map(_HTTP_CLIENT.search, stack)) and not any(map(_HTTP_SERVER.search, texts))


def _closing_lines(completion: Completion, failure: Failure, sighting: faults.Sighting | None) -> list[str]:
    """How the command ended, in words that `expect` can match."""
    closing = []
    if completion.out_of_memory or (sighting and sighting.fault in (faults.MEMORY, faults.GPU_MEMORY)):
        closing.append(faults.MEMORY.name)
    if failure.signature == TIMEOUT:
        return [*closing, TIMEOUT]  # the signal that ended it was ours
    if crash := exits.crash_of(completion.exit_code) or exits.mentioned_crash([failure.signature]):
        closing += [crash.name, crash.description]
        if completion.exit_code > 0xFFFF:
            closing += [f"0x{completion.exit_code:08X}", f"0x{completion.exit_code:08x}"]
    return closing


def _never_tested(completion: Completion, lines: Sequence[Line], failure: Failure) -> Verdict | None:
    """The verdict if the failure shows that the reproducer never got to try the bug."""
    last = said(lines)[-1:]
    reason = None
    if failure.signature == TIMEOUT:
        if last and _DOWNLOADING.match(last[0]):
            reason = f"timed out during a download: {faults.quote(last[0])}"
        elif stack_dump(lines) is not None and _is_in_download(lines, "Current thread 0x"):
            reason = "timed out during a download (set `expect: timeout` if that is the bug)"
    elif failure.signature == exits.KILL.signature:
        reason = "killed from outside (SIGKILL), most often for running out of memory"
    elif failure.signature == exits.NO_MEMORY.signature:
        reason = f"out of memory ({exits.NO_MEMORY.name})"
    elif completion.exit_code in _NOT_FOUND_CODES and not failure.signature.startswith(_LOADER_ERRORS):
        detail = faults.quote(last[0]) if last else f"exit code {completion.exit_code}"
        reason = f"command not found or not executable: {detail}"
    elif not failure.raised and (missing := next(filter(_NOT_FOUND.search, failure.words), None)):
        reason = _not_found(missing)
    elif "no kernel image" in failure.signature and (warning := _unsupported_gpu(lines)):
        return Verdict(Outcome.UNSUPPORTED, reason=faults.quote(warning), excerpt=failure.excerpt)
    retry = failure.signature == TIMEOUT
    return (
        Verdict(Outcome.ERROR, reason=reason, excerpt=failure.excerpt, host_fault=retry) if reason else None
    )


def _not_found(line: str) -> str:
    """The reason for a missing command, without the run's folder so that cells share one reason."""
    if script := _MISSING_SCRIPT.search(line):
        name = re.split(r"[/\\]", script[1] or script[2])[-1]
        return f"command not found: there is no {faults.quote(name)}; is it listed under `files`?"
    if line.endswith("No module named pytest"):
        return "command not found: pytest; list it under `packages`"
    return f"command not found: {faults.quote(_FOLDERS_OF_TEST.sub('', line))}"


def _unsupported_gpu(lines: Sequence[Line]) -> str | None:
    """torch's warning that its build does not support the GPU, in which case a missing kernel is no bug."""
    texts = (line.text for line in lines if line.role is not Role.QUOTED)
    return next(filter(_UNSUPPORTED_GPU.search, texts), None)


def _no_test_passed(output: str) -> str | None:
    """Why the output shows no passed test, if it is a test runner's and shows none."""
    if not any(hint in output for hint in _NO_TEST_HINTS):
        return None
    text = plain(output)
    runs = [(f"pytest: {summary}", bool(_PYTEST_RAN.search(summary))) for summary in _PYTEST.findall(text)]
    if not runs:
        # With -qq, pytest prints its progress but no summary.
        runs = [("pytest: all skipped", bool(marks.strip("sx"))) for marks in _QUIET_PROGRESS.findall(text)]
    for total, skipped in _UNITTEST.findall(text):
        summary = f"{skipped} skipped" if skipped else "no tests ran"
        runs.append((f"unittest: {summary}", int(total) > int(skipped or 0)))
    if not runs or any(tested for _, tested in runs):
        return None
    return f"no test passed ({runs[-1][0]})"
