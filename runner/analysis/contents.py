"""What runs gave to be compared: reading text, JSON and arrays, and finding where two first differ."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

from runner.errors import InputError
from runner.files import decode_text
from runner.model import Cell, Compare, Content, Evidence, Observation, Outcome
from runner.wording import quote

DIFFERS = "the result differs"  # the signature of a run that is shown to the model as a failure

_SAMPLE = 600  # characters
_CONTEXT = 30  # characters shown before a difference in a long line
_FORMATS = "text, JSON, .npy, .npz or safetensors"
# Not a part of a name, a digest or a version. Only a number with a point may have a unit after it.
_NUMBER = re.compile(
    r"(?<![\w.])([-+]?(?:\d+\.\d*|\.\d+)(?:e[-+]?\d+)?(?!\.?\d)|[-+]?\d+(?:e[-+]?\d{1,2})?(?!\w|\.\d))",
    re.IGNORECASE | re.ASCII,
)
_ABSENT = object()


@dataclass(frozen=True)
class Mismatch:
    """The first place at which two results differ."""

    place: str  # "line 3", "weights[0, 2]"
    first: str
    second: str
    extent: str = ""  # "5 of 9 values differ, by at most 0.01"
    is_numeric: bool = False  # a tolerance could excuse it

    def __str__(self) -> str:
        return f"{self.place}: {self.first} → {self.second}" + (f" ({self.extent})" if self.extent else "")


def content_of(seen: Observation) -> Content | None:
    """The run's result, if it gave one."""
    return seen.content if seen.content and seen.content.digest and seen.outcome is Outcome.PASS else None


def as_failure(seen: Observation, differs: bool) -> Observation:
    if not differs:
        return seen
    return replace(seen, outcome=Outcome.FAIL, failures=seen.runs, signature=DIFFERS)


def with_contents(evidence: Evidence) -> Evidence:
    """Takes results from a table's `output` column, and from a digest that happens to have only digits."""
    runs = evidence.observations
    column = next((axis for axis in evidence.axes if axis.lower() == "output"), None)
    # Where a failing row has one too, `output` is a setting or an error.
    if column and not any(seen.failures and column in seen.cell for seen in runs):
        axes = {axis: values for axis, values in evidence.axes.items() if axis != column}
        return replace(evidence, axes=axes, observations=tuple(_with_output(seen, column) for seen in runs))
    if evidence.compare or not any(map(content_of, runs)):
        return evidence
    texts = (
        seen
        if seen.metric is None
        else replace(seen, metric=None, content=text_content(f"{seen.metric:.17g}"))
        for seen in runs
    )
    return replace(evidence, observations=tuple(texts))


def _with_output(seen: Observation, column: str) -> Observation:
    if column not in seen.cell:
        return seen
    cell = Cell(item for item in seen.cell.items() if item[0] != column)
    return replace(seen, cell=cell, content=text_content(seen.cell[column]))


def read_content(data: bytes, name: str, clean: Callable[[str], str]) -> tuple[Content, bytes]:
    """A file's content, and the bytes to keep of it. `clean` takes out of text what must not be compared."""
    try:
        if data.startswith((b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")) or name.endswith(".safetensors"):
            from runner.analysis import arrays  # brings numpy

            loaded = arrays.load(data)
            return Content(_digest("arrays", arrays.canonical(loaded)), arrays.sample(loaded)[:_SAMPLE]), data
        text = clean(_as_text(data, name))
        if name.lower().endswith(".json"):
            text = _sorted_json(text)
    except InputError as error:
        return Content(problem=f"{name} {error}"), b""
    return text_content(text, "json" if name.lower().endswith(".json") else "text"), text.rstrip().encode()


def text_content(text: str, kind: str = "text") -> Content:
    text = text.rstrip()
    return Content(_digest(kind, text.encode()), text[:_SAMPLE])


def _as_text(data: bytes, name: str) -> str:
    try:
        return decode_text(data, name)
    except InputError:
        raise InputError(f"is not {_FORMATS} (a pickle is never loaded)") from None


def _sorted_json(text: str) -> str:
    try:
        return json.dumps(json.loads(text), sort_keys=True)
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not JSON: {getattr(error, 'msg', 'it is too large to read')}") from None


def _digest(kind: str, data: bytes) -> str:
    return f"{kind}-{hashlib.sha256(data).hexdigest()[:24]}"


def has_tolerance(compare: Compare) -> bool:
    return bool(compare.rtol or compare.atol)


def agree(first: Content, second: Content, compare: Compare) -> bool:
    """Whether two results are the same, within the tolerance."""
    if first.digest == second.digest or not has_tolerance(compare):
        return first.digest == second.digest
    if is_readable(first) and is_readable(second):
        return mismatch(first, second, compare) is None
    return (first.like or first.digest) == (second.like or second.digest)


def is_readable(content: Content) -> bool:
    """Whether all of the result is at hand, and not only its digest."""
    return _value(content, content.file) is not None


def mismatch(first: Content, second: Content, compare: Compare) -> Mismatch | None:
    """Where two results first differ. None if they agree, or if one is not at hand."""
    return _mismatch(first, first.file, second, second.file, compare)


@lru_cache(maxsize=4096)
def _mismatch(
    first: Content, first_file: Path | None, second: Content, second_file: Path | None, compare: Compare
) -> Mismatch | None:
    values = _value(first, first_file), _value(second, second_file)
    if any(value is None for value in values):
        return None
    kind, other = (str(content.digest).partition("-")[0] for content in (first, second))
    if kind != other:
        return Mismatch("the format", kind, other)
    if kind == "arrays":
        from runner.analysis import arrays

        return next((Mismatch(*found) for found in arrays.differences(*values, compare)), None)
    if kind == "json":
        return next(_in_json("", json.loads(values[0]), json.loads(values[1]), compare), None)
    return _in_text(values[0], values[1], compare)


@lru_cache(maxsize=16)
def _value(content: Content, file: Path | None) -> Any:
    kind = str(content.digest).partition("-")[0]
    if _digest(kind, content.sample.encode(errors="replace")) == content.digest:
        return content.sample
    try:
        if kind != "arrays":
            return file and file.read_bytes().decode(errors="replace")
        from runner.analysis import arrays

        return file and arrays.load(file.read_bytes())
    except (OSError, InputError):
        return None


def _are_close(first: float, second: float, compare: Compare) -> bool:
    gap = abs(first - second)
    return math.isfinite(gap) and gap <= compare.atol + compare.rtol * max(abs(first), abs(second))


def _in_text(first: str, second: str, compare: Compare) -> Mismatch | None:
    lines = enumerate(zip_longest(first.split("\n"), second.split("\n")), 1)
    differing = ((at, pair) for at, pair in lines if pair[0] != pair[1])
    for number, (old, new) in differing:
        if old is None or new is None:
            return Mismatch(f"line {number:,}", _line(old), _line(new))
        # Words stand at the even places, and numbers at the odd ones.
        parts = list(zip_longest(_NUMBER.split(old), _NUMBER.split(new), fillvalue=""))
        at = next(
            (at for at, pair in enumerate(parts) if not _tokens_agree(*pair, bool(at % 2), compare)), None
        )
        if at is not None:
            shared = next(place for place, (a, b) in enumerate(zip_longest(*parts[at])) if a != b)
            starts = (sum(len(pair[side]) for pair in parts[:at]) + shared for side in (0, 1))
            old, new = (_around(line, start) for line, start in zip((old, new), starts, strict=True))
            return Mismatch(f"line {number:,}", old, new, is_numeric=bool(at % 2 and all(parts[at])))
    return None


def _tokens_agree(first: str, second: str, are_numbers: bool, compare: Compare) -> bool:
    if first == second or not has_tolerance(compare):
        return first == second
    if are_numbers:
        return bool(first and second) and _are_close(float(first), float(second), compare)
    return "".join(first.split()) == "".join(second.split())  # printed arrays are padded to their digits


def _line(text: str | None) -> str:
    return "nothing" if text is None else quote(text)


def _around(line: str, start: int) -> str:
    return quote(line if start <= 2 * _CONTEXT else "…" + line[start - _CONTEXT :])


def _in_json(place: str, first: Any, second: Any, compare: Compare) -> Iterator[Mismatch]:
    if isinstance(first, dict) and isinstance(second, dict):
        for key in sorted(first.keys() | second.keys()):
            yield from _in_json(f"{place}.{key}", first.get(key, _ABSENT), second.get(key, _ABSENT), compare)
    elif isinstance(first, list) and isinstance(second, list):
        for at, (old, new) in enumerate(zip_longest(first, second, fillvalue=_ABSENT)):
            yield from _in_json(f"{place}[{at}]", old, new, compare)
    else:
        old, new = ("nothing" if value is _ABSENT else json.dumps(value) for value in (first, second))
        are_numbers = {type(first), type(second)} <= {int, float}
        if old != new and not (are_numbers and _tokens_agree(old, new, True, compare)):
            old, new = (text if len(text) <= 80 else f"{text[:79]}…" for text in (old, new))
            yield Mismatch(place.lstrip(".") or "the value", old, new, is_numeric=are_numbers)
