"""A draft from two environments, one that works and one that fails: their differences are its axes."""

import shlex
from pathlib import Path

from runner.axes.requirements import is_url
from runner.axes.spellings import canonical
from runner.catalog.numbers import is_within, minor, numbers
from runner.catalog.torch import follows_torch
from runner.draft.common import (
    NEXT_STEPS,
    explain_limits,
    fit_system,
    hold_packages,
    pin,
    portable_versions,
    torch_value,
)
from runner.draft.paste import Paste
from runner.draft.writer import Axis, Draft

MOST_AXES = 12  # 4,096 cells

_HELD_WHEN_SAME = ("gpu", "os", "python", "torch", "cuda")

Pair = tuple[str, str]


def from_two(works: Paste, fails: Paste) -> Draft:
    draft = Draft(
        [
            f"Drafted from {works.source} (works) and {fails.source} (fails). Each axis with two values "
            "has the working one first.",
            f"To find the packages that matter, set `run` below. Then: `{_shrink_command(works, fails)}`.",
            NEXT_STEPS,
        ]
    )
    for axis in dict.fromkeys([*fails.facts, *works.facts]):
        _add_fact(draft, axis, works, fails)
    fit_system(draft)
    _add_packages(draft, works, fails)
    for paste in (works, fails):
        explain_limits(draft, paste)
    for key in sorted(works.others.keys() & fails.others.keys()):
        if works.others[key] != fails.others[key]:
            draft.remarks.append(
                f"{key} differs too, but is no axis: {works.others[key]} → {fails.others[key]}"
            )
    return draft


def _shrink_command(*pastes: Paste) -> str:
    sources = [paste.source for paste in pastes]
    are_files = len(set(sources)) == 2 and all(Path(source).is_file() for source in sources)
    good, bad = map(shlex.quote, sources if are_files else ("WORKS.txt", "FAILS.txt"))
    return f"repromatrix shrink FILE --good {good} --bad {bad}"


def _add_fact(draft: Draft, axis: str, works: Paste, fails: Paste) -> None:
    reported = [paste.facts[axis] for paste in (works, fails) if axis in paste.facts]
    values = distinct_values(axis, reported)
    if axis == "toolkit" and works.facts.get("cuda") != fails.facts.get("cuda"):
        return  # a cell's toolkit follows its `cuda`, which varies already
    if len(values) == 2:
        draft.axes.append(Axis(axis, values, " → ".join(reported) if values != reported else ""))
    elif axis in _HELD_WHEN_SAME:
        draft.axes.append(
            Axis(axis, values, "the same in both" if len(reported) == 2 else "given in one only")
        )


def distinct_values(axis: str, reported: list[str]) -> list[str]:
    """One value or two, only as precise as it takes to tell them apart: more hosts fit those."""
    if axis == "torch":
        reported = [torch_value(version) for version in reported]
    first, last = reported[0], reported[-1]
    if axis in ("python", "driver"):
        rough = [minor(value) if axis == "python" else value.partition(".")[0] for value in reported]
        if rough[0] != rough[-1] or is_within(first, last) or is_within(last, first):
            return list(dict.fromkeys(rough))
    return [last] if canonical(axis, first) == canonical(axis, last) else reported


def _add_packages(draft: Draft, works: Paste, fails: Paste) -> None:
    before, after = portable_versions(works), portable_versions(fails)
    torch_varies = any(axis.name in ("torch", "cuda") and len(axis.values) > 1 for axis in draft.axes)
    same: dict[str, str] = {}
    changed: dict[str, Pair] = {}
    for name in sorted(before.keys() | after.keys()):
        old, new = version_in(name, before, works, fails), version_in(name, after, fails, works)
        if old and new and canonical(f"pip.{name}", old) != canonical(f"pip.{name}", new):
            changed[name] = (old, new)
        if name not in changed or (torch_varies and follows_torch(name)):
            changed.pop(name, None)
            same[name] = after.get(name) or before[name]
    ranked = sorted(changed, key=lambda name: _suspicion_rank(name, changed[name], fails))
    free = MOST_AXES - sum(len(axis.values) > 1 for axis in draft.axes)
    alone = ranked if len(ranked) <= free else ranked[: free - 1]
    draft.axes += [Axis(f"pip.{name}", changed[name]) for name in alone]
    if together := {name: changed[name] for name in ranked[len(alone) :]}:
        _add_together(draft, together)
    hold_packages(draft, same, (works, fails))


def version_in(name: str, versions: dict[str, str], paste: Paste, other: Paste) -> str | None:
    """The package's version; `none` where the paste would have listed it, None where it cannot tell."""
    would_list = bool(paste.packages.versions) and (paste.packages.complete or not other.packages.complete)
    return versions.get(name, "none" if would_list and name not in paste.packages.local else None)


def _suspicion_rank(name: str, pair: Pair, fails: Paste) -> tuple[bool, int]:
    """Sorts first the packages in the traceback, then those with a bigger step in their version."""
    old, new = map(numbers, pair)
    shared = next((place for place, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), 2)
    return name not in fails.suspects, 0 if any(map(is_url, pair)) else shared


def _add_together(draft: Draft, changed: dict[str, Pair]) -> None:
    for side, label in enumerate(("rest-as-working", "rest-as-failing")):
        pins = [pin(name, pair[side]) for name, pair in changed.items() if pair[side] != "none"]
        draft.extras[label if pins else "none"] = pins
    draft.remarks.append(
        f"{len(changed)} more packages differ, and `extra` changes them together. `shrink` tells them apart."
    )
