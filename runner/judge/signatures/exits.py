"""Names for the ways a process can die. Numbers are Linux's, whatever machine reads the result."""

import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Crash:
    name: str
    description: str

    @property
    def signature(self) -> str:
        return f"{self.description} ({self.name})"


_SIGNALS = {
    1: Crash("SIGHUP", "Hangup"),
    2: Crash("SIGINT", "Interrupt"),
    3: Crash("SIGQUIT", "Quit"),
    4: Crash("SIGILL", "Illegal instruction"),
    5: Crash("SIGTRAP", "Trace/breakpoint trap"),
    6: Crash("SIGABRT", "Aborted"),
    7: Crash("SIGBUS", "Bus error"),
    8: Crash("SIGFPE", "Floating point exception"),
    9: Crash("SIGKILL", "Killed"),
    10: Crash("SIGUSR1", "User defined signal 1"),
    11: Crash("SIGSEGV", "Segmentation fault"),
    12: Crash("SIGUSR2", "User defined signal 2"),
    13: Crash("SIGPIPE", "Broken pipe"),
    14: Crash("SIGALRM", "Alarm clock"),
    15: Crash("SIGTERM", "Terminated"),
    24: Crash("SIGXCPU", "CPU time limit exceeded"),
    25: Crash("SIGXFSZ", "File size limit exceeded"),
    31: Crash("SIGSYS", "Bad system call"),
}
_WINDOWS_STATUSES = {
    0x80000003: Crash("STATUS_BREAKPOINT", "Breakpoint"),
    0xC0000005: Crash("STATUS_ACCESS_VIOLATION", "Access violation"),
    0xC0000006: Crash("STATUS_IN_PAGE_ERROR", "Page error"),
    0xC0000017: Crash("STATUS_NO_MEMORY", "Out of memory"),
    0xC000001D: Crash("STATUS_ILLEGAL_INSTRUCTION", "Illegal instruction"),
    0xC000007B: Crash("STATUS_INVALID_IMAGE_FORMAT", "Invalid image format"),
    0xC000008E: Crash("STATUS_FLOAT_DIVIDE_BY_ZERO", "Float divide by zero"),
    0xC0000094: Crash("STATUS_INTEGER_DIVIDE_BY_ZERO", "Int divide by zero"),
    0xC0000095: Crash("STATUS_INTEGER_OVERFLOW", "Integer overflow"),
    0xC0000096: Crash("STATUS_PRIVILEGED_INSTRUCTION", "Privileged instruction"),
    0xC00000FD: Crash("STATUS_STACK_OVERFLOW", "Stack overflow"),
    0xC0000135: Crash("STATUS_DLL_NOT_FOUND", "DLL not found"),
    0xC0000139: Crash("STATUS_ENTRYPOINT_NOT_FOUND", "Entry point not found"),
    0xC000013A: Crash("STATUS_CONTROL_C_EXIT", "Interrupt"),
    0xC0000142: Crash("STATUS_DLL_INIT_FAILED", "DLL initialisation failed"),
    0xC0000374: Crash("STATUS_HEAP_CORRUPTION", "Heap corruption"),
    0xC0000409: Crash("STATUS_STACK_BUFFER_OVERRUN", "Fast fail or abort"),
    0xC0000420: Crash("STATUS_ASSERTION_FAILURE", "Assertion failure"),
    0xE06D7363: Crash("0xE06D7363", "Unhandled C++ exception"),
}
ABORT, KILL, SEGFAULT = _SIGNALS[6], _SIGNALS[9], _SIGNALS[11]
NO_MEMORY = _WINDOWS_STATUSES[0xC0000017]
# A process that ends in one of these ways has usually said why just before.
DELIBERATE = frozenset({ABORT, _SIGNALS[5], _WINDOWS_STATUSES[0xC0000409], _WINDOWS_STATUSES[0xE06D7363]})

_FIRST_WINDOWS_ERROR = 0xC0000000
_BY_NAME = {crash.name: crash for crash in (*_SIGNALS.values(), *_WINDOWS_STATUSES.values())}
_FAULTS = {
    crash.description.lower(): crash for number, crash in _SIGNALS.items() if number in (4, 6, 7, 8, 11)
}
_WINDOWS_FAULTS = {crash.description.lower(): crash for crash in _WINDOWS_STATUSES.values()}

_ANNOUNCED = re.compile(
    r"Fatal Python error: (?P<fault>[\w -]+)$|Windows fatal exception: (?P<windows>[\w ]+)$"
    r"|(?:.*: line \d+: +\d+ )?(?P<shell>Segmentation fault|Illegal instruction|Bus error"
    r"|Floating point exception|Aborted(?= +\(core| {2}))"
)
_MENTIONED = re.compile(
    r"\b(?P<name>SIG[A-Z]{3,4}[12]?|STATUS_[A-Z_]+)\b|(?i:\bsignal:? (?P<signal>\d{1,2})\b)"
    r"|(?i:\b(?:exit|return)(?:ed)?(?: with)?[ _]?(?:code|status)?[ :=]{0,4}(?P<code>-?\d{1,10})\b)"
    r"|(?i:\b(?P<hex>0xC[0-9A-F]{7})\b)|(?i:(?P<segfault>\bseg(?:mentation)?[ -]?(?:fault|v)))"
)


def crash_of(exit_code: int) -> Crash | None:
    """The signal or Windows status behind an exit code, as a shell or as Python's subprocess gives it."""
    if signal := _SIGNALS.get(-exit_code if exit_code < 0 else exit_code - 128):
        return signal
    status = exit_code & 0xFFFFFFFF
    if status in _WINDOWS_STATUSES:
        return _WINDOWS_STATUSES[status]
    if status & 0xF0000000 == _FIRST_WINDOWS_ERROR:
        return Crash(f"0x{status:08X}", "Windows exception")
    return None


def announced_crash(text: str) -> Crash | None:
    """The crash that this line reports, if it is faulthandler's or a shell's."""
    if not (match := _ANNOUNCED.match(text)):
        return None
    if match["windows"]:
        return _WINDOWS_FAULTS.get(match["windows"].lower())
    return _FAULTS.get((match["fault"] or match["shell"]).lower().replace("-", " "))


def mentioned_crash(texts: Iterable[str]) -> Crash | None:
    """The crash that a launcher or a person speaks of: "died with <Signals.SIGSEGV: 11>", "exit 139"."""
    for text in texts:
        if crash := announced_crash(text) or _FAULTS.get(text.lower()) or _WINDOWS_FAULTS.get(text.lower()):
            return crash
        for match in _MENTIONED.finditer(text):
            if crash := _crash_in(match):
                return crash
    return None


def _crash_in(match: re.Match[str]) -> Crash | None:
    if match["name"]:
        return _BY_NAME.get(match["name"])
    if match["signal"]:
        return _SIGNALS.get(int(match["signal"]))
    if match["segfault"]:
        return SEGFAULT
    return crash_of(int(match["code"]) if match["code"] else int(match["hex"], 16))
