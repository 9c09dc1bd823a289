"""The command lines that a report offers, quoted for a POSIX shell."""

from __future__ import annotations

import datetime
import json
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence

from runner.catalog.spellings import canonical, order_key
from runner.model import Evidence, Gap
from runner.report.text import clean

_BISECTABLE = ("torch", "date", "cuda", "toolkit", "python")
_BY_MINOR = ("cuda", "toolkit", "python")  # bisect steps through these by minor version
_BARE_IN_YAML = re.compile(r"\w[\w.+-]*")


def whole_run(evidence: Evidence, verb: str = "run") -> str:
    return _join(["repromatrix", verb, evidence.matrix or "MATRIX", *evidence.flags])


def rerun(evidence: Evidence, cell: Mapping[str, str], repeat: int | None = None) -> str:
    """Runs this cell alone. It names every axis, since the file may list more values than this run had."""
    words = ["repromatrix", "run", evidence.matrix or "MATRIX"]
    unlisted = [axis for axis, value in cell.items() if not _is_listed(evidence, axis, value)]
    for axis, value in cell.items():
        words += _set(axis, [value]) if axis in unlisted else ["--only", f"{axis}={value}"]
    words += _flags(evidence, replaced=unlisted, drop=["--repeat"] if repeat else [])
    return _join([*words, *(["--repeat", str(repeat)] if repeat else [])])


def closing_bisect(evidence: Evidence, gap: Gap) -> str | None:
    """The bisection that closes a gap; None where nothing can lie in it or the axis has no list of values."""
    if not (gap.axis in _BISECTABLE or gap.axis.startswith("pip.")) or _are_neighbours(gap):
        return None
    ends = sorted([gap.good, gap.bad], key=lambda value: order_key(gap.axis, value) or ())
    words = ["repromatrix", "bisect", evidence.matrix or "MATRIX", "--axis", gap.axis, *_set(gap.axis, ends)]
    for axis, value in gap.held.items():
        words += ["--only", f"{axis}={value}"] if axis != gap.axis else []
    return _join([*words, *_flags(evidence, replaced=[gap.axis], drop=[])])


def _is_listed(evidence: Evidence, axis: str, value: str) -> bool:
    """Whether --only can pick the value. A bisection finds its values in an index, not in the file."""
    boundary = evidence.search.boundary if evidence.search else None
    return value in evidence.axes.get(axis, ()) and not (boundary and boundary.axis == axis)


def _set(axis: str, values: Sequence[str]) -> list[str]:
    items = [value if _BARE_IN_YAML.fullmatch(value) else json.dumps(value) for value in values]
    return ["--set", f"{axis}=[{', '.join(items)}]"]


def _flags(evidence: Evidence, replaced: Collection[str], drop: Collection[str]) -> Iterator[str]:
    """The run's own flags, but for those that the new command sets itself."""
    words = iter(evidence.flags)
    for word in words:
        option, has_value, value = word.partition("=")
        if option not in ("--only", "--set", *drop):
            yield word
            continue
        value = value if has_value else next(words, "")
        if option == "--set" and value.partition("=")[0].strip() not in replaced:
            yield from (option, value)


def _are_neighbours(gap: Gap) -> bool:
    good, bad = (canonical(gap.axis, value) for value in (gap.good, gap.bad))
    days = [_day(value) for value in (good, bad)]
    if days[0] and days[1]:
        return abs((days[0] - days[1]).days) <= 1
    # Not the canonical spelling for packages: between 2.1 and 2.2 there may be a 2.1.1.
    ends = (good, bad) if gap.axis in _BY_MINOR else (gap.good, gap.bad)
    (stem, _, last), (other_stem, _, other_last) = (end.rpartition(".") for end in ends)
    is_finest_step = gap.axis in _BY_MINOR or stem.count(".") >= 1
    if not (is_finest_step and stem == other_stem and last.isdecimal() and other_last.isdecimal()):
        return False
    return abs(int(last) - int(other_last)) <= 1


def _day(value: str) -> datetime.date | None:
    match = re.search(r"(20\d\d)-?(\d\d)-?(\d\d)", value)
    try:
        return datetime.date(*map(int, match.groups())) if match else None
    except ValueError:
        return None


def _join(words: Sequence[str]) -> str:
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    word = clean(word)
    # A home path has become `~/...`, which a shell expands only outside quotes.
    return "~/" + shlex.quote(word[2:]) if word.startswith("~/") else shlex.quote(word)
