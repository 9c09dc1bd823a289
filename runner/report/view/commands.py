"""The command lines that a report offers, quoted for a POSIX shell."""

import json
import math
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from runner.axes.kinds import kind_of
from runner.axes.spellings import in_order
from runner.model import Evidence, Gap, Pin
from runner.report.text import clean

_MOST_CELLS_TOGETHER = 8
_BARE_IN_YAML = re.compile(r"\w[\w.+-]*")
_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|[^\s'])+""")
_OPTION = re.compile(rf"(?:--[\w-]+ (?!-))?{_WORD.pattern}")
_COMMAND = re.compile(rf"{_WORD.pattern}(?: {_WORD.pattern})*")


def for_strangers(evidence: Evidence) -> Evidence:
    """The evidence with a matrix, flags and a folder from which no command names a place on this machine."""
    flags = list(_flags(evidence, replaced=(), drop=["--hosts"], keep=["--only", "--set"]))
    needs_consent = evidence.hosts and all(host.kind == "native" for host in evidence.hosts)
    if needs_consent and len(flags) < len(evidence.flags) and "--backend" not in flags:
        flags += ["--backend", "native"]
    matrix = PureWindowsPath(evidence.matrix or "")  # it reads either kind of path
    is_local = matrix.anchor or {"~", "..", "results"} & set(matrix.parts)
    is_default = Path(evidence.folder or "").parent.parent == Path("results")
    return replace(
        evidence,
        matrix=matrix.name if is_local else evidence.matrix,
        flags=tuple(flags),
        folder="" if is_default else None,  # `--resume` finds the latest run there by itself
    )


def rerun(evidence: Evidence, cell: Mapping[str, str]) -> str:
    """The command for this cell alone. It names every axis, as the file may list more values."""
    return _run(evidence, {axis: [value] for axis, value in cell.items()}, None)


def add_runs(evidence: Evidence, cells: Sequence[Mapping[str, str]], repeat: int | None) -> str:
    """The command that runs these cells, adding to the stored run so that its report keeps the rest."""
    axes = _box(cells)
    if evidence.folder is None:
        return _run(evidence, axes, repeat)
    done = max(sum(seen.runs for seen in evidence.observations if seen.cell == cell) for cell in cells)
    total = done + (repeat or evidence.repeat) if done or repeat else None
    out = ["--out", evidence.folder] if evidence.folder else []
    return f"{_run(evidence, axes, total)} {_join([*out, '--resume'])}"


def pinned(evidence: Evidence, pin: Pin, repeat: int) -> str:
    """The command that runs one cell at both of a package's versions. With a new axis it is a new run."""
    axes = {axis: [value] for axis, value in pin.cell.items()}
    axes[pin.axis] = in_order(pin.axis, [pin.cell[pin.axis], pin.unpinned])
    return _run(evidence, axes, repeat)


def fit_one_run(cells: Sequence[Mapping[str, str]]) -> bool:
    """Whether the smallest grid that holds all the cells is not much larger."""
    axes = _box(cells)
    is_small = math.prod(map(len, axes.values())) <= _MOST_CELLS_TOGETHER
    return is_small and all(cell.keys() == axes.keys() for cell in cells)


def _box(cells: Sequence[Mapping[str, str]]) -> dict[str, list[str]]:
    return {axis: list(dict.fromkeys(cell[axis] for cell in cells if axis in cell)) for axis in cells[0]}


def _run(evidence: Evidence, axes: Mapping[str, Sequence[str]], repeat: int | None) -> str:
    words = ["repromatrix", "run", evidence.matrix or "MATRIX"]
    words += _flags(evidence, replaced=_bisected_axes(evidence), drop=["--repeat"] if repeat else [])
    picks = [
        pick(evidence, axis, *values)
        for axis, values in axes.items()
        if f"{axis}={values[0]}" not in words or values[1:]
    ]
    return " ".join([_join(words), *picks, *([f"--repeat {repeat}"] if repeat else [])])


def pick(evidence: Evidence, axis: str, *values: str) -> str:
    """The options that narrow a run to these values."""
    if axis in _bisected_axes(evidence) or not set(values) <= set(evidence.axes.get(axis, ())):
        return setting(axis, values)
    return _join([word for value in values for word in ("--only", f"{axis}={value}")])


def setting(axis: str, values: Sequence[str]) -> str:
    return _join(_set(axis, values))


def closing_bisect(evidence: Evidence, gap: Gap) -> str | None:
    """The bisection that closes a gap; None where the values in it cannot be listed."""
    if gap.axis not in evidence.axes or kind_of(gap.axis).step is None:
        return None
    ends = ends_of(gap)
    words = ["repromatrix", "bisect", evidence.matrix or "MATRIX", "--axis", gap.axis, *_set(gap.axis, ends)]
    for axis, value in gap.held.items():
        words += ["--only", f"{axis}={value}"] if axis != gap.axis else []
    return _join([*words, *_flags(evidence, replaced=[gap.axis], drop=[])])


def ends_of(gap: Gap) -> list[str]:
    return in_order(gap.axis, [gap.good, gap.bad])


def wrapped(commands: str, width: int) -> str:
    """The commands, indented and broken with backslashes so that they can still be pasted."""
    lines: list[str] = []
    for command in _COMMAND.findall(commands):
        lines.append(" ")
        for option in _OPTION.findall(command):
            for word in [option] if len(option) + 6 <= width else _WORD.findall(option):
                if len(lines[-1]) + len(word) + 3 > width and lines[-1].strip():
                    lines[-1] += " \\"
                    lines.append("   ")
                *starts, end = _pieces(word, width - 6)
                if starts:
                    lines[-1:] = [f"{lines[-1]} {starts[0]}\\", *(f"{start}\\" for start in starts[1:]), end]
                else:
                    lines[-1] += f" {end}"
    return "\n".join(lines)


def _pieces(word: str, width: int) -> list[str]:
    """A word too long for a line, as quoted pieces that a shell joins again."""
    if len(word) <= width or '"$HOME"' in word:
        return [word]
    pieces = [""]
    for character in shlex.split(word)[0]:
        if len(shlex.quote(pieces[-1] + character)) > width:
            pieces.append("")
        pieces[-1] += character
    return [_quote(pieces[0]), *map(shlex.quote, pieces[1:])]


def _bisected_axes(evidence: Evidence) -> list[str]:
    """The axis whose values came from an index. The file does not list them, so --only cannot."""
    boundaries = evidence.triage.boundaries if evidence.triage else filter(None, [evidence.boundary])
    return [boundary.axis for boundary in boundaries]


def _set(axis: str, values: Sequence[str]) -> list[str]:
    items = [value if _BARE_IN_YAML.fullmatch(value) else json.dumps(value) for value in values]
    return ["--set", f"{axis}=[{', '.join(items)}]"]


def _flags(
    evidence: Evidence, replaced: Collection[str], drop: Collection[str], keep: Collection[str] = ()
) -> Iterator[str]:
    """The run's own flags, but for those that the new command sets itself."""
    words = iter(evidence.flags)
    for word in words:
        option, has_value, value = word.partition("=")
        if option in keep or option not in ("--only", "--set", *drop):
            yield word
            continue
        value = value if has_value else next(words, "")
        if option == "--set" and value.partition("=")[0].strip() not in replaced:
            yield from (option, value)


def _join(words: Sequence[str]) -> str:
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    typed, word = word, clean(word)
    if "=" in word and "~" in word and "~" not in typed and word.replace("~", str(Path.home())) == typed:
        return '"$HOME"'.join(shlex.quote(part) if part else "" for part in word.split("~"))
    # A home path has become `~/...`, which a shell expands only outside quotes.
    return "~/" + shlex.quote(word[2:]) if word.startswith("~/") else shlex.quote(word)
