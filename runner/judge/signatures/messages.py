"""Finds errors that are no Python exception: those of native programs, scripts and GPU libraries.

A GPU error is named without the wrapper that each framework puts around it.
"""

import re
from collections.abc import Sequence

from runner.judge.signatures.lines import Line, Role
from runner.judge.signatures.normalise import normalise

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

_LIBRARIES = {
    "CUBLAS": "cuBLAS", "CUDNN": "cuDNN", "CUFFT": "cuFFT", "CURAND": "cuRAND", "CUSOLVER": "cuSOLVER",
    "CUSPARSE": "cuSPARSE",
}  # fmt: skip
_STATUS = re.compile(
    r"\b(?:(CUBLAS|CUDNN|CURAND|CUSOLVER|CUSPARSE)_STATUS_(?!SUCCESS)[A-Z_]+"
    r"|(CUFFT)_(?:INTERNAL_ERROR|(?:INVALID|NOT|NO)_[A-Z_]+|[A-Z]+_FAILED))\b"
)
_FUNCTION = re.compile(r"when calling [`'] ?(\w+)")
_DEVICE_ASSERT = "device-side assert triggered"
_REASONS = {
    "an illegal memory access was encountered": "CUDA_ERROR_ILLEGAL_ADDRESS",
    "an illegal instruction was encountered": "CUDA_ERROR_ILLEGAL_INSTRUCTION",
    "unspecified launch failure": "CUDA_ERROR_LAUNCH_FAILED",
    "no kernel image is available for execution on the device": "CUDA_ERROR_NO_BINARY_FOR_GPU",
    "misaligned address": "CUDA_ERROR_MISALIGNED_ADDRESS",
    "too many resources requested for launch": "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
    "the launch timed out and was terminated": "CUDA_ERROR_LAUNCH_TIMEOUT",
    "invalid configuration argument": "cudaErrorInvalidConfiguration",
    "invalid device function": "cudaErrorInvalidDeviceFunction",
    "invalid argument": "CUDA_ERROR_INVALID_VALUE",
    _DEVICE_ASSERT: "CUDA_ERROR_ASSERT",
}
_CUDA_FAILURE = re.compile(r"(?i)cuda[ _]?(?:runtime |driver )?(?:error|failure)|error \[cuda\]|gpuassert")
_ASSERTED = re.compile(r"thread: \[[\d, ]+\] Assertion `(.+)` failed")
_NCCL = re.compile(r"NCCL error|\bnccl[A-Z]\w+(?:Error|Usage|Argument):")
_NCCL_NAME = re.compile(r"\bnccl[A-Z]\w+(?:Error|Usage|Argument)\b")
_WATCHDOG = re.compile(r"Watchdog caught collective operation timeout(?:.*?(OpType=\w+))?")
_PTXAS = re.compile(r"ptxas\b.{0,300}?\b(?:error|fatal) *: (.+)")
_BLAS = re.compile(r"Blas \w+ launch failed")
_ON_CHIP = re.compile(r"out of resource: [a-z ]+")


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


def gpu_signature(message: Sequence[str], log: Sequence[str]) -> str | None:
    """The name of the GPU error that `message` reports. The `log` may hold a kernel's own words."""
    for position, text in enumerate(message):
        if _NCCL.search(text) and (name := _nccl(message[position:])):
            return name
        if name := _library_error(text) or _runtime_error(text, log):
            return name
    return None


def _library_error(text: str) -> str | None:
    if status := _STATUS.search(text):
        function = _FUNCTION.search(text)
        return f"{_LIBRARIES[status[1] or status[2]]} error: {status[0]}" + (
            f" in {function[1]}" if function else ""
        )
    if watchdog := _WATCHDOG.search(text):
        return "NCCL watchdog caught collective operation timeout" + (
            f": {watchdog[1]}" if watchdog[1] else ""
        )
    if ptxas := _PTXAS.search(text):
        return normalise(f"ptxas error: {ptxas[1]}")
    if on_chip := _ON_CHIP.search(text):
        return f"OutOfResources: {on_chip[0].strip()}"
    blas = _BLAS.search(text)
    return blas[0] if blas else None


def _runtime_error(text: str, log: Sequence[str]) -> str | None:
    if _ASSERTED.search(text):
        return _device_assert([text])
    if not _CUDA_FAILURE.search(text):
        return None
    reason = next((reason for reason, name in _REASONS.items() if reason in text or name in text), None)
    if reason == _DEVICE_ASSERT:
        return _device_assert(log)
    return f"CUDA error: {reason}" if reason else None


def _device_assert(log: Sequence[str]) -> str:
    condition = next((match[1] for text in log if (match := _ASSERTED.search(text))), None)
    return f"CUDA error: {_DEVICE_ASSERT}" + (f": `{normalise(condition)}`" if condition else "")


def _nccl(message: Sequence[str]) -> str | None:
    name = _NCCL_NAME.search("\n".join(message))
    if not name:
        return None
    reason = "\n".join(message).partition("Last error:")[2].strip().partition("\n")[0]
    return normalise(f"NCCL error: {name[0]}" + (f": {reason}" if reason else ""))
