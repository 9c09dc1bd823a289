"""Brings runs and hand-made tables onto one set of axes, with one spelling for each value and error."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from runner.analysis.numbers.readings import factor
from runner.axes.kinds import bare_name, named_kind
from runner.axes.spellings import canonical
from runner.model import Axes, Boundary, Cell, Evidence, Observation

_MOST_WORDINGS = 300  # every pair is compared


def merge(parts: Sequence[Evidence]) -> Evidence:
    """All the parts' observations, each marked with its source. A run given twice counts once."""
    # A matrix's names and spellings go first, because commands must be able to use them.
    ordered = sorted(parts, key=lambda part: part.mode.is_hand_made)
    names = _Names()
    parts = _without_repeats([names.respell(part) for part in ordered])
    first = parts[0]
    if len(parts) == 1:
        return first
    runs = [part for part in parts if not part.mode.is_hand_made] or [first]
    return replace(
        first,
        axes=names.axes,
        observations=tuple(_sourced(parts)),
        cells=tuple(dict.fromkeys(cell for part in parts for cell in part.cells)),
        exclude=tuple(entry for entry in first.exclude if all(entry in run.exclude for run in runs)),
        command=parts[-1].command if parts[-1].mode.is_hand_made else "run",
        flags=_shared_flags(runs),
        compare=next(filter(None, (part.compare for part in parts)), None),
        repeat=max(part.repeat for part in parts),
        steady=all(part.steady for part in parts),
        hosts=tuple({host.name: host for part in parts for host in part.hosts}.values()),
        notes=(*dict.fromkeys(note for part in parts for note in part.notes), *_mismatches(runs)),
        interrupted=any(part.interrupted for part in parts),
        neighbours=tuple(dict.fromkeys(pair for part in parts for pair in part.neighbours)),
        search=None,
        folder=None,
        started=min((part.started for part in parts if part.started), default=None),
    )


def boundary_note(name: str, boundary: Boundary) -> str:
    """What one of several runs found. Their merged report has no boundary of its own."""
    found = [
        f"{one.good} passes and {one.bad} fails"
        if one.direction in ("broke", "fixed")
        else f"{one.good} and {one.bad} differ" + (f" by {factor(one.ratio)}" if one.ratio else "")
        for one in (boundary, *boundary.further)
        if one.direction
    ]
    said = f"{boundary.axis} {'; '.join(found)}" if found else f"no boundary was found on {boundary.axis}"
    return f"On {name}, {said}."


def respelled(evidence: Evidence) -> Evidence:
    """The same evidence with each value in the spelling that came first."""
    return _Names().respell(evidence)


def with_fullest_quotes(evidence: Evidence) -> Evidence:
    """Replaces each reported error with the one fuller error that it is a part of, if any.

    People quote one error in many ways: with or without its class, its full stop or its second half.
    """
    failed = [seen for seen in evidence.observations if seen.failures and seen.signature]
    wordings = sorted({str(seen.signature) for seen in failed}, key=lambda text: (-len(text), text))
    if not 1 < len(wordings) <= _MOST_WORDINGS:
        return evidence
    measured = {seen.signature for seen in failed if seen.host}
    words = {text: _spaced_words(text) for text in wordings}
    fullest: dict[str | None, str] = {}
    for text in wordings:
        whole = {fullest[other] for other in wordings if other in fullest and words[text] in words[other]}
        is_quote = len(whole) == 1 and words[text].strip() and text not in measured
        fullest[text] = whole.pop() if is_quote else text
    observations = (
        replace(seen, signature=fullest[seen.signature]) if seen.failures and seen.signature else seen
        for seen in evidence.observations
    )
    return replace(evidence, observations=tuple(observations))


class _Names:
    """The axes and values met so far."""

    def __init__(self) -> None:
        self._values: dict[str, dict[str, None]] = {}
        self._spellings: dict[tuple[str, str], str] = {}

    @property
    def axes(self) -> Axes:
        return {axis: tuple(values) for axis, values in self._values.items()}

    def respell(self, part: Evidence) -> Evidence:
        cells = dict.fromkeys((*part.cells, *(observation.cell for observation in part.observations)))
        listed = {axis: dict.fromkeys(values) for axis, values in part.axes.items()}
        for cell in cells:
            for axis, value in cell.items():
                listed.setdefault(axis, {})[value] = None
        renamed = {axis: self._axis(axis, part, listed) for axis in listed}
        if not self._values and not part.mode.is_hand_made:
            # What one matrix lists separately ran separately, however alike it is spelled.
            self._values = {axis: dict.fromkeys(values) for axis, values in part.axes.items()}
        pairs = {
            (axis, value): (renamed[axis], self._value(renamed[axis], value))
            for axis, values in listed.items()
            for value in values
        }
        if all(old == new for old, new in pairs.items()):
            return replace(part, axes={axis: tuple(values) for axis, values in listed.items()})
        moved = {cell: Cell(pairs[pair] for pair in cell.items()) for cell in cells}
        return replace(
            part,
            axes={
                renamed[axis]: tuple(dict.fromkeys(pairs[axis, value][1] for value in values))
                for axis, values in listed.items()
            },
            cells=tuple(dict.fromkeys(moved[cell] for cell in part.cells)),
            observations=tuple(replace(seen, cell=moved[seen.cell]) for seen in part.observations),
        )

    def _axis(self, name: str, part: Evidence, siblings: Iterable[str]) -> str:
        """The axis that a hand-made column stands for: `CUDA` is cuda, `numpy` is pip.numpy."""
        if not part.mode.is_hand_made or name in self._values:
            return name
        alike = [axis for axis in self._values if _folded(axis) == _folded(name) and axis not in siblings]
        return alike[0] if len(alike) == 1 else name

    def _value(self, axis: str, value: str) -> str:
        known = self._values.setdefault(axis, {})
        spelling = self._spellings.setdefault((axis, canonical(axis, value)), value)
        if value in known:
            return value
        known[spelling] = None
        return spelling


def _folded(axis: str) -> str:
    name = bare_name(axis)
    kind = named_kind(name)
    return kind.name if kind else re.sub(r"[ _-]+version$", "", name.strip().lower()).replace("_", "-")


def _without_repeats(parts: Sequence[Evidence]) -> list[Evidence]:
    """Drop what an earlier part already holds: one run's folder and its results.json, say."""
    kept: list[Evidence] = []
    held: dict[tuple[str, str | None], Counter[object]] = {}
    for part in parts:
        is_known = (part.name, part.started) in held
        earlier = held.setdefault((part.name, part.started), Counter())
        counts: Counter[object] = Counter()
        fresh = []
        for seen in part.observations:
            origin = None if part.started else seen.source
            key = (seen.cell, seen.outcome, seen.runs, seen.failures, seen.seconds, seen.host, origin)
            counts[key] += 1
            if counts[key] > earlier[key]:
                fresh.append(seen)
        earlier |= counts
        if fresh or not is_known or not any(set(part.cells) <= set(other.cells) for other in kept):
            kept.append(replace(part, observations=tuple(fresh)))
    return kept


def _shared_flags(runs: Sequence[Evidence]) -> tuple[str, ...]:
    """The flags that all runs had. Every stored flag has one value."""
    first, *others = (list(zip(run.flags[::2], run.flags[1::2], strict=False)) for run in runs)
    return tuple(word for pair in first if all(pair in other for other in others) for word in pair)


def _sourced(parts: Sequence[Evidence]) -> Iterable[Observation]:
    for number, part in enumerate(parts, 1):
        source = f"{part.name} #{number}"
        yield from (seen if seen.source else replace(seen, source=source) for seen in part.observations)


def _mismatches(runs: Sequence[Evidence]) -> list[str]:
    notes = []
    if len(names := dict.fromkeys(run.name for run in runs)) > 1:
        notes.append(f"Merged from different matrices ({', '.join(names)}), as if they ran one reproducer.")
    if any((run.expect, run.metric) != (runs[0].expect, runs[0].metric) for run in runs):
        notes.append("The merged runs differ in `expect` or `metric`, and so in what counts as a failure.")
    if len({run.compare for run in runs}) > 1:
        notes.append("The merged runs differ in `compare`. The first one's tolerance applies to all.")
    # The digest covers the names of the axes, which people may well choose differently.
    digests = {run.reproducer for run in runs if run.reproducer and run.axes.keys() == runs[0].axes.keys()}
    if len(digests) > 1 and not notes:
        notes.append(
            "The merged runs differ in their command, files, packages or `env`, which may matter too."
        )
    return notes


def _spaced_words(text: str) -> str:
    """The text's words with a space on both sides of each, so that only whole words match."""
    return " " + " ".join(re.findall(r"\w+", text.lower())) + " "
