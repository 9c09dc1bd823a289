"""Reduce an error's message to the part that is the same each time it is raised."""

import re

from runner.judge.signatures.lines import LONGEST_LINE
from runner.redact import scrub

LONGEST_SIGNATURE = 200

_Rules = tuple[tuple[re.Pattern[str], str], ...]


def _compiled(*rules: tuple[str, str]) -> _Rules:
    return tuple((re.compile(pattern), replacement) for pattern, replacement in rules)


# What one Python version adds to a message, or words in its own way.
_PYTHON_VERSIONS = _compiled(
    (r"[.?] Did you (?:mean|forget to import)\b.*", ""),
    (r" \((?:consider renaming|most likely due to a circular import|unknown location).*", ""),
    (r"(cannot import name '\w+' from (?:partially initialized module )?'[\w.]+') \(.*", r"\1"),
    (r"(partially initialized module '[\w.]+') from '[^']*'", r"\1"),
    (r"(?<=TypeError: )(?:[\w<>]+\.)+(?=\w+\(\) (?:got|missing|takes) )", ""),
    (r"(?<=ZeroDivisionError: ).*by zero$", "division by zero"),
    (r"(maximum recursion depth exceeded).*", r"\1"),
    (r"cannot access (local variable '\w+') where it is not .*", r"\1 referenced before assignment"),
    (r" and no __dict__ for setting new attributes", ""),
    (r"or a real number", "or a number"),
    (r"cannot use '[\w.]+' as a (?:dict key|set element) \((.*)\)", r"\1"),
    (r"^(?:PatternError|sre_constants\.error):", "re.error:"),
    (r"(too many values to unpack \(expected \d+), got \d+", r"\1"),
    (r"(Can't instantiate abstract class \w+) without an implementation for", r"\1 with"),
    (r"\.(?:cpython|cp|pypy)-?\d+[\w-]*(?=\.(?:so|pyd))|\.abi3(?=\.so)", ""),
)

_PADDING = _compiled(
    (r" \(Could this error message be improved.*", ""),
    # pytest shortens a long value in the middle, even of a number.
    (r"(?<![\w.+-])[\w.+-]{1,40}\.\.\.[\w.+-]+", "..."),
)

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_IDENTITIES = _compiled(
    (r"\b([a-z][a-z0-9+]{1,15}://)[^\s'\"<>)]*[^\s'\"<>).,:]", r"\1…"),
    (r"(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<id>"),
    (rf"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) [A-Z][a-z]{{2}} \d\d? {_TIME}(?: [A-Z]+)? \d{{4}}", "<time>"),
    (rf"\b\d{{4}}-\d\d-\d\d(?:[T ]{_TIME})?|\b{_TIME}", "<time>"),
    (r"\b(?:0x)(?!C0000[0-9A-Fa-f]{3}\b)[0-9a-fA-F]+\b", "0x…"),
    (r"\b\d{1,3}(?:\.\d{1,3}){3}\b|(?<![\w:])::1\b", "<host>"),
    (r"(?i)\b(host(?:name)?(?:=|: )['\"]?)[\w.-]+", r"\1<host>"),
    (r"(?i)\b((?:on|from|to) (?:host|node) ['\"]?)[\w.-]*\w", r"\1<host>"),
    (r"(?<![\w./\\-])(?!\S*\.(?:py|[ch]|cc|cpp|cuh?|hpp|rs|go):)[a-zA-Z][\w.-]+(?=:\d{4,5}\b)", "<host>"),
    (r"(?<![A-Za-z0-9])tmp(?:xft_\w+|[a-z0-9_]{8}|\.[A-Za-z0-9]{6,10})(?![A-Za-z0-9])", "<tmp>"),
    (r"(?<![A-Za-z0-9.])(?:(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,}|[0-9a-f]{8,})(?![A-Za-z0-9.]\w)\b", "<id>"),
)

_PATH = re.compile(
    r"""(?<![\w.:/\\>…-])(?:[A-Za-z]:|~|\.{1,2}|<\w+>)?(?:[/\\]{1,2}[\w.+@~<>=-]+)+[/\\]?
      | (?<![\w./\\-])(?:[\w.-]+/)+[\w-]+\.[a-z]{1,4}\b""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(?:[nrt]|[xuU][0-9a-fA-F]{2,8})")
_WINDOWS_FOLDERS = re.compile(r"\b[A-Za-z]:(?:\\{1,2}[\w .()~-]+(?=\\))+")
_TEMPORARY_FOLDERS = frozenset({"tmp", "temp", "t", "shm"})
_RANDOM_NAME_LENGTH = 8

# Numbers that name something, where every other number measures or counts.
_CODE = (
    r"(?:Errno|WinError|errno[ =:]?|HTTP(?: Error)?|Error:?|[Ee]rror code:?|status(?: code)?:?|exit code"
    r"|signal|base|Xid) ?-?\d{1,5}\b(?![.,]\d| ?[a-z])"
    r"|(?:Errno|signal|status|HTTP) -?\d+|\b(?i:utf|sha|latin)-\d+"
    r"|(?:missing|takes) \d+ (?:required|positional)|but \d+ (?:was|were) given"
    r"|\b[45]\d\d (?:Client|Server) Error|\b0x\w+"
)
_UNIT = r"(?: ?(?:[KMGTP]i?B|[kmg]b|bytes?|B)\b|(?:[mun]?s|[smhkKMGfjL]|st|nd|rd|th)\b)?"
_NUMBER = re.compile(
    rf"({_CODE})|(?:(?<![\w)\]])[-+])?(?<![\w.])v?\d+(?:[.,_x]\d+)*(?:[eE][-+]?\d+)?"
    rf"(?:\.?(?:a|b|rc|dev|post)\d+)*(?:\+[a-z][\w.]*)?\.?(?<!\.(?![,\])])){_UNIT}(?!\w)"
)
_COUNTS = _compiled(
    (r"(?i)\b(rank|pid|tid|worker|thread|gpu|node|device|port|gw)_?\d+\b", r"\1N"),
    (r"(?<=[A-Za-z]_)\d{4,}(?![A-Za-z0-9])", "N"),
    (r"(?<=[\[( ])-?(?:nan|inf)(?=,|\])", "N"),
    (r"N(?:,? +(?:N|\.\.\.)(?!\w))+|N,(?=\))", "N"),
    (r"\[(?:N|\.\.\.)(?:, (?:N|\.\.\.))*\]", "[N]"),
    (r"\[ ?N ?\](?:,? ?\[ ?N ?\])*", "[N]"),
    (r"(\.(?:py|[ch]|cc|cpp|cuh?|hpp|rs|go)\"?)(?::N)+", r"\1"),
    (r"\bN (\w+?)s\b(?= (?:failed|differ))", r"N \1"),
)


def normalise(message: str) -> str:
    """The message without addresses, folders, times, sizes and whatever else differs from run to run."""
    text = scrub(" ".join(message[:LONGEST_LINE].split()))
    text = _apply(_PYTHON_VERSIONS + _PADDING + _IDENTITIES, text)
    text = _PATH.sub(_file_name, _WINDOWS_FOLDERS.sub(lambda match: match[0].replace(" ", "_"), text))
    text = _NUMBER.sub(lambda match: match[1] or "N", text)
    return shorten(_apply(_COUNTS, text).rstrip(" :,;"), LONGEST_SIGNATURE)


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    head = text[: limit - 1]
    return (head.rpartition(" ")[0] if " " in head[limit // 2 :] else head) + "…"


def _apply(rules: _Rules, text: str) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text


def _file_name(path: re.Match[str]) -> str:
    if _ESCAPE.fullmatch(path[0]):
        return path[0]
    *folders, name = re.split(r"[/\\]+", path[0].rstrip("/\\"))
    stem, dot, suffix = name.partition(".")
    if folders and folders[-1].lower() in _TEMPORARY_FOLDERS and len(stem) >= _RANDOM_NAME_LENGTH:
        return f"<tmp>{dot}{suffix}"
    if name.startswith("lib") or suffix.endswith(("so", "dll", "pyd")):
        return name
    return re.sub(r"(?<=[_-])\d+(?![A-Za-z])|\d{4,}", "N", stem) + dot + suffix
