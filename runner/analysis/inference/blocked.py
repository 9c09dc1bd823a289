"""Learn from cells that gave no evidence which others will give none either."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations

from runner.axes.kinds import is_run_time
from runner.model import Outcome

Part = tuple[tuple[str, str], ...]

# These belong to the environment or the fleet. The others may depend on a run-time axis too.
_BEFORE_THE_RUN = (Outcome.UNSUPPORTED, Outcome.UNBUILDABLE, Outcome.NO_HOST)
# A skip costs one run and no build, and a test often skips on all but a few values of another axis.
# So this many skips count as one block, and one more for every as many runs that gave evidence.
_SKIPS_PER_BLOCK = 4


class BlockedValues:
    """Suspects the values, and pairs of values, that have only ever been seen in blocked cells."""

    def __init__(self) -> None:
        self._blocked: set[Part] = set()
        self._before_run: Counter[Part] = Counter()
        self._after_run: Counter[Part] = Counter()
        self._with_evidence = 0
        self._cleared: set[Part] = set()

    def block(self, cell: Mapping[str, str], outcome: Outcome) -> None:
        whole = tuple(sorted(cell.items()))
        culprit = _environment(cell) if outcome in _BEFORE_THE_RUN else whole
        if culprit not in self._blocked:
            (self._before_run if outcome in _BEFORE_THE_RUN else self._after_run).update(_parts(culprit))
        self._blocked.update((whole, culprit))

    def clear(self, cell: Mapping[str, str]) -> None:
        """Records that the cell gave evidence, so none of its parts is suspect."""
        whole = tuple(sorted(cell.items()))
        self._cleared.update((whole, _environment(cell), *_parts(whole)))
        self._with_evidence += 1

    def is_blocked(self, cell: Mapping[str, str]) -> bool:
        wholes = (tuple(sorted(cell.items())), _environment(cell))
        return any(whole in self._blocked and whole not in self._cleared for whole in wholes)

    def times_blocked(self, cell: Mapping[str, str]) -> float:
        """In how many blocked cells the most suspect part of this one has been."""
        if not self._blocked:
            return 0
        parts = (part for part in _parts(tuple(sorted(cell.items()))) if part not in self._cleared)
        skips = _SKIPS_PER_BLOCK + self._with_evidence / _SKIPS_PER_BLOCK
        return max((self._before_run[part] + self._after_run[part] / skips for part in parts), default=0)


def _environment(cell: Mapping[str, str]) -> Part:
    return tuple(sorted(pair for pair in cell.items() if not is_run_time(pair[0])))


def _parts(whole: Part) -> Iterator[Part]:
    yield from combinations(whole, 1)
    yield from combinations(whole, 2)
