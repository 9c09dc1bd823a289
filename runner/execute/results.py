"""Stores what a run brought back, without secrets, and for comparing also without what we caused."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from runner.analysis.contents import read_content, text_content
from runner.execute.capture import Capture
from runner.execute.wrapper import STANDARD_OUTPUT
from runner.judge.signatures.lines import plain
from runner.model import Content, Matrix, Output
from runner.paths import RETURNED
from runner.store.folder import Store

Files = Mapping[str, bytes | str]  # as `Returned.files` gives them

_SHORTEST_HOST = 8  # a container's or a pod's name; a shorter one may be a word
_INCIDENTAL = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (
            r"(?:<\w+>|(?<![\w.])/|\b[A-Z]:)[^\s'\":]{0,300}?(?:lib(?:64)?/python3[\d.]*t?|\\+Lib)(?=[\\/])",
            "<python>",
        ),
        (r"(?<=<tmp>)([\\/]+)tmp[\w.]\w{7,}", r"\1<random>"),
        (r"\bat 0x[0-9a-fA-F]{8,}\b", "at <address>"),
    )
)


def files_to_return(matrix: Matrix) -> tuple[str, ...]:
    compared = [matrix.compare.file or STANDARD_OUTPUT] if matrix.compare else []
    return tuple(dict.fromkeys([*compared, *matrix.collect]))


def collected(matrix: Matrix, files: Files, capture: Capture, store: Store) -> dict[str, str]:
    """Stores the files of `Matrix.collect` that came back, and gives their paths in the run's folder."""
    kept = {}
    for name in matrix.collect:
        if isinstance(data := files[name], bytes):
            with suppress(UnicodeDecodeError):
                data = capture.redact(data.decode()).encode()
            kept[name] = store.write(f"{RETURNED}/{hashlib.sha256(data).hexdigest()[:32]}", data)
    return kept


def compared(matrix: Matrix, output: Output, files: Files, capture: Capture, store: Store) -> Content | None:
    """Stores what a passing run gave to be compared."""
    if matrix.compare is None:
        return text_content(output.metric_text) if output.metric_text else None
    name, data = matrix.compare.file, files[matrix.compare.file or STANDARD_OUTPUT]

    def clean(text: str) -> str:
        return without_places(capture.redact(text), capture.facts["place"])

    if isinstance(data, str):
        return Content(problem=f"{name or 'the output'} {data}")
    if name:
        content, data = read_content(data, name, clean)
    elif text := clean(plain(data.decode(errors="replace").replace("\r\n", "\n"))).rstrip():
        content, data = text_content(text), text.encode()
    else:
        return Content(problem="nothing was printed on standard output (`2>&1` adds standard error)")
    if content.digest is None:
        return content
    return replace(content, file=store.write_once(f"{RETURNED}/{content.digest}", data))


def without_places(text: str, places: Sequence[str]) -> str:
    """The text with a fixed word for each of the run's own folders, its host's name and object addresses."""
    named = (place.partition(" ") for place in places)
    for kind, _, value in sorted(named, key=lambda place: -len(place[2])):
        if len(value) >= (_SHORTEST_HOST if kind == "host" else 2):
            # A backslash may be doubled, as in JSON and repr, or turned round.
            pattern = r"[\\/]+".join(map(re.escape, re.split(r"[\\/]", value.rstrip("/"))))
            text = re.sub(rf"(?<![\w.>-]){pattern}(?![\w-])", f"<{kind}>", text)
    for incidental, replacement in _INCIDENTAL:
        text = incidental.sub(replacement, text)
    return text
