"""A draft as data, and as commented YAML. Nothing from a paste can leave its value or its comment."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

_WIDTH = 100
_OPTIONAL_KEYS = """\
# expect: 'CUDA error: invalid argument'  # a regular expression: which failure is the bug
# repeat: 5  # for a failure that comes and goes
# timeout: 10m"""


@dataclass(frozen=True)
class Axis:
    name: str
    values: Sequence[str]
    comment: str = ""


@dataclass
class Draft:
    introduction: list[str] = field(default_factory=list)
    axes: list[Axis] = field(default_factory=list)
    ideas: list[Axis] = field(default_factory=list)  # axes that are written, but commented out
    packages: list[str] = field(default_factory=list)
    extras: dict[str, list[str]] = field(default_factory=dict)  # the `extra` axis: label → requirements
    remarks: list[str] = field(default_factory=list)


def write_draft(draft: Draft) -> str:
    lines = [
        *_comments(draft.introduction),
        "",
        "run: python repro.py  # exit 0 passes, 125 skips, and anything else fails",
        "# Save the reproducer as repro.py beside this file, and uncomment the next line.",
        "# files: [repro.py]",
        _OPTIONAL_KEYS,
        "",
        "axes:",
        *(f"  {_axis_line(axis)}" for axis in draft.axes),
        *_extra_lines(draft.extras),
        *(f"  # {_axis_line(axis)}" for axis in draft.ideas),
        "",
    ]
    if draft.packages:
        lines += ["packages:  # in every cell", *(f"  - {_scalar(package)}" for package in draft.packages)]
    else:
        lines.append("# packages: [scipy]  # in every cell")
    if draft.remarks:
        lines += ["", *_comments(draft.remarks)]
    return "\n".join(lines) + "\n"


def _axis_line(axis: Axis) -> str:
    line = f"{axis.name}: [{', '.join(map(_scalar, axis.values))}]"
    return f"{line}  # {_printable(axis.comment)}" if axis.comment else line


def _extra_lines(extras: dict[str, list[str]]) -> Iterator[str]:
    if extras:
        yield "  extra:"
    for label, packages in extras.items():
        yield from (f"    - name: {label}", "      packages:") if packages else (f"    - {label}",)
        yield from (f"        - {_scalar(package)}" for package in packages)


def _scalar(text: str) -> str:
    """Quoted wherever another YAML tool would read something else: 3.10 is 3.1 to most."""
    is_plain = re.fullmatch(r"[A-Za-z][\w .=+-]*\w|\d+\.\d+\.\w[\w.+]*", text, re.ASCII)
    return text if is_plain else json.dumps(text)


def _comments(paragraphs: list[str]) -> list[str]:
    wrapped = (textwrap.wrap(_printable(text), _WIDTH, break_on_hyphens=False) for text in paragraphs)
    return [f"# {line}" for lines in wrapped for line in lines]


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)
