"""Split output into lines, and tell what a program said from what it only quoted or warned of."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

# Patterns only ever see lines of this length, which bounds their cost on any input.
LONGEST_LINE = 1000
_HEAD_LINES = 4000
_TAIL_LINES = 16000

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|\([A-Z])")
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufeff]")
_PREFIX = re.compile(
    r"""(?:
        \d{4}-\d\d-\d\dT[\d:.]+Z\ ?                                 # a CI system's time
      | \[(?:rank|default)\ ?\d+\]:(?:\ |(?=\S))?                   # torchrun
      | \[\d+,\d+\]<std(?:out|err)>:                                # mpirun
      | \([\w.:-]+(?:\ [\w=.-]+)?\ pid=\d+(?:,\ ip=[\d.]+)?\)\      # Ray, vLLM
      | (?:ERROR|CRITICAL)\ \d\d-\d\d\ [\d:]+\ \[?[\w./-]+:\d+\]\ ? # a traceback in vLLM's log
      | INTERNALERROR>\ ?                                           # pytest's own
      | \#\d+\ \d+\.\d+\                                            # BuildKit
    )+""",
    re.VERBOSE,
)
# A crash begins wherever the last output ended, such as after pytest's dots.
_UNFINISHED_LINE = re.compile(
    r"(?<=[^\s'\"])(?=Fatal Python error: |Windows fatal exception: )|(?<=\.py )(?=Fatal P)"
)
_RANKED_TRACEBACK = re.compile(r"^( *[\w.-]{1,40}: )Traceback \(most recent call last\):", re.MULTILINE)
_GROUP_MARGIN = re.compile(r" {2,}[|+] ")
_FRAME = re.compile(r'( *)File "[^"]*", line \d+')
_SHORT_FRAME = re.compile(r"\S+:\d+: in \S+$")
_PYTHON_WARNING = re.compile(r"\s*\S.{0,300}?:\d+: \w*Warning: ")
_LOGGED_WARNING = re.compile(
    r"""(?:\[?\d[\d:.,/ TZ-]{8,32}\]?[\s:|-]{0,4})?
    (?: \[?(?:WARN(?:ING)?|INFO|DEBUG)\b | (?i:warn(?:ing)?|note|hint|w)\s?: | \[?[WI]\d{3,4}\
      | [WI]\ \S+:\d+\] | \[W[ :\]] | \S+:\d+(?::\d+)?:\ (?:warning|note):
      | \S+\ -\ (?:WARNING|INFO|DEBUG)\ -\ )""",
    re.VERBOSE,
)
_GOING_ON = re.compile(r"[,;.:] (?:[Rr]etrying|[Tt]rying again|[Ff]alling back)\b")
_ERROR_FIRST = re.compile(r"(?i)(?:E {3})?\W*[\w.]*(?:error|exception|fatal|fail)")
# A shell's trace, a compiler's or a notebook's numbered source, and rich's boxed tracebacks.
_LISTING = re.compile(r"\++ |\s*\d+ \| |-*> +\d+ |│ +(?:❱ +)?\d+ ")
PYTEST_SECTION = re.compile(r"_+ (?!_ )(\S.*?) _+$")
_PYTEST_PART = re.compile(r"=+ (.+?) =+$|-+ Captured .* -+$")


class Role(Enum):
    SAID = "said"
    QUOTED = "quoted"  # source code, which may hold the text of errors that were never raised
    WARNING = "warning"
    ASIDE = "aside"  # an exception that did not end the run


@dataclass(frozen=True)
class Line:
    text: str  # without a launcher's or a logger's prefix
    shown: str  # as it was printed, but for colours
    role: Role = Role.SAID

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())


def plain(text: str) -> str:
    """The text without colour codes and control characters."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text))


def read_lines(output: str) -> list[Line]:
    rows = output.rstrip().split("\n")
    if len(rows) > _HEAD_LINES + _TAIL_LINES:
        rows = rows[:_HEAD_LINES] + rows[-_TAIL_LINES:]
    shown = [part for row in rows for part in _UNFINISHED_LINE.split(_last_drawn(row), maxsplit=1)]
    texts = _without_prefixes(shown)
    return [Line(*parts) for parts in zip(texts, shown, _roles(texts), strict=True)]


def said(lines: Iterable[Line]) -> list[str]:
    return [line.text for line in lines if line.role is Role.SAID and line.text]


def _last_drawn(row: str) -> str:
    """What a terminal would show: a progress bar redraws itself after each carriage return."""
    return plain(row.rstrip("\r").rpartition("\r")[2][: 4 * LONGEST_LINE])[:LONGEST_LINE].rstrip()


def _without_prefixes(rows: Sequence[str]) -> list[str]:
    texts = [row[match.end() :] if (match := _PREFIX.match(row)) else row for row in rows]
    # `srun --label` and pdsh put a bare rank or host first, which only a traceback gives away.
    if labels := set(_RANKED_TRACEBACK.findall("\n".join(texts))):
        texts = [rest if f"{head}: " in labels else text for text in texts for head, rest in [_split(text)]]
    return _without_group_margins(texts)


def _split(text: str) -> tuple[str, str]:
    head, _, rest = text.partition(":")
    return head, rest.removeprefix(" ")


def _without_group_margins(texts: list[str]) -> list[str]:
    if not any("Exception Group Traceback" in text for text in texts):
        return texts
    return [text[match.end() :] if (match := _GROUP_MARGIN.match(text)) else text for text in texts]


def _roles(texts: Sequence[str]) -> list[Role]:
    roles = []
    quote_beyond: int | None = None  # lines indented further than this quote the frame above them
    in_report = False  # inside pytest's account of one failure, which lists the test's source
    for text in texts:
        indent = len(text) - len(text.lstrip())
        if quote_beyond is not None and indent <= quote_beyond:
            quote_beyond = None
        if PYTEST_SECTION.match(text) or _PYTEST_PART.match(text):
            in_report = text.startswith("_")
        role = Role.SAID
        if frame := _FRAME.match(text):
            quote_beyond = len(frame[1])
        elif _SHORT_FRAME.match(text):
            quote_beyond = 0
        elif quote_beyond is not None or (in_report and text.startswith(("    ", ">   "))):
            role = Role.QUOTED
        elif _PYTHON_WARNING.match(text):
            role, quote_beyond = Role.WARNING, indent
        elif _LOGGED_WARNING.match(text.lstrip()) or _is_handled(text):
            role = Role.WARNING
        elif _LISTING.match(text) or text.lstrip().startswith("warnings.warn("):
            role = Role.QUOTED
        roles.append(role)
    return roles


def _is_handled(text: str) -> bool:
    """Trouble that the program says it is working around, unless the line is itself an error."""
    return bool(_GOING_ON.search(text)) and not _ERROR_FIRST.match(text)
