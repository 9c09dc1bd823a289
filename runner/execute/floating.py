"""`latest` and `nightly` are resolved once per run, even when the run is resumed the next day."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from runner.model import Cell, Observation


class Meanings:
    """What the floating values meant in the results so far."""

    def __init__(self, observations: Iterable[Observation] = ()) -> None:
        seen: defaultdict[tuple[str | None, ...], set[str]] = defaultdict(set)
        for observation in observations:
            for axis, version in observation.resolved.items():
                if _floats(axis, observation.cell.get(axis, "0")):
                    seen[_key(observation.cell, axis)].add(version.partition("+")[0])
        # A value that already meant several versions, as on two systems, is left to the planner.
        self._versions = {key: versions.pop() for key, versions in seen.items() if len(versions) == 1}

    def pinned(self, cell: Cell) -> Cell:
        if not self._versions:
            return cell
        return Cell((axis, self._versions.get(_key(cell, axis), value)) for axis, value in cell.items())


def _floats(axis: str, value: str) -> bool:
    is_open = value in ("latest", "nightly") or value.startswith(tuple("<>=!~")) or value.endswith("*")
    return is_open and (axis == "torch" or axis.startswith("pip."))


def _key(cell: Cell, axis: str) -> tuple[str | None, ...]:
    """With the other axes that decide which version is the newest."""
    return (axis, *map(cell.get, (axis, "date", "python", "os", "image", "cuda")))
