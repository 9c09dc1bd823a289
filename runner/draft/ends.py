"""The two cells that `shrink` starts from, out of two pasted environments."""

from dataclasses import replace
from pathlib import Path

from runner.axes.kinds import package_of
from runner.axes.requirements import requirement_name
from runner.axes.space import Space
from runner.draft.common import portable_versions
from runner.draft.from_two import distinct_values, version_in
from runner.draft.paste import Paste, read_pastes
from runner.errors import InputError
from runner.model import Cell, Extra, Matrix
from runner.wording import series

_INSTALLABLE = ("python", "torch")


def pasted_ends(matrix: Matrix, good: Path, bad: Path, start: Cell) -> tuple[Matrix, Cell, Cell]:
    """The good and the bad cell, and the matrix with notes on what they lack.

    The pastes give the packages. On any other axis the matrix decides: its first value is the good one, and
    its last, or that of `start`, the bad one.
    """
    works, fails = _one_paste(good), _one_paste(bad)
    before, after = portable_versions(works), portable_versions(fails)
    pairs = {
        axis: pair
        for axis, values in Space(matrix).axes.items()
        if package_of(axis) not in (*before, *after)
        for pair in [
            _pair(
                [value for value in values if not _is_listed(matrix, axis, value, *before, *after)],
                start.get(axis),
            )
        ]
        if pair
    }
    notes = []
    has_gpu = any(axes.get("gpu", "none") not in ("none", ("none",)) for axes in (matrix.axes, fails.facts))
    for axis in (axis for axis in {**fails.facts, **works.facts} if axis not in pairs):
        values = distinct_values(axis, [paste.facts[axis] for paste in (works, fails) if axis in paste.facts])
        if axis in _INSTALLABLE or (axis == "cuda" and has_gpu):
            pairs[axis] = values[0], values[-1]
        elif len(values) > 1:
            notes.append(f"{axis} differs too ({' → '.join(values)}), and is varied only if it is an axis.")
    for name in sorted(before.keys() | after.keys()):
        old, new = version_in(name, before, works, fails), version_in(name, after, fails, works)
        known = before.get(name) or after[name]
        pairs[f"pip.{name}"] = old or known, new or known
    if local := dict.fromkeys([*works.packages.local, *fails.packages.local]):
        notes.append(f"Not compared, as the files give no release of them: {series(local, most=12)}.")
    good_cell, bad_cell = (Cell((axis, pair[end]) for axis, pair in pairs.items()) for end in (0, 1))
    return replace(matrix, notes=(*matrix.notes, *notes)), good_cell, bad_cell


def _one_paste(path: Path) -> Paste:
    first, *others = read_pastes(path)
    if others:
        raise InputError(
            f"it holds {1 + len(others)} environments; give each a file of its own", first.source
        )
    return first


def _pair(values: list[str], failing: str | None) -> tuple[str, str] | None:
    if not values:
        return None
    bad = failing or values[-1]
    return next((value for value in values if value != bad), bad), bad


def _is_listed(matrix: Matrix, axis: str, value: str, *names: str) -> bool:
    """Whether the value is an extra that only repeats the pastes' packages, as those of `init` do."""
    extra = matrix.extras.get(value) if axis == "extra" else None
    return bool(
        extra
        and extra == Extra(extra.name, extra.packages)
        and set(map(requirement_name, extra.packages)) <= set(names)
    )
