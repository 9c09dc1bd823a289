"""The evidence on one failure, in the form that the model reads."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from runner.model import Cell, Observation

Signatures = tuple[str | None, ...]
Observed = Mapping[Cell, Sequence[Observation]]

# Each group costs a fit to the whole table, so the rarest wordings are taken together.
_MOST_GROUPS, _LARGE = 12, 2000


@dataclass
class EvidenceRow:
    """One cell's tallies. Reports are somebody's word, without counts."""

    values: Mapping[str, str]
    runs: int = 0
    failures: int = 0
    reports: int = 0
    failed_reports: int = 0
    observations: list[Observation] = field(default_factory=list)

    def add(self, observation: Observation) -> None:
        self.observations.append(observation)
        if observation.reported:
            self.reports += observation.runs
            self.failed_reports += observation.failures
        else:
            self.runs += observation.runs
            self.failures += observation.failures

    @property
    def cell(self) -> Cell:
        """The cell as the matrix names it: `values` has the real GPU where this says `any`."""
        return self.observations[0].cell

    @property
    def failed(self) -> bool:
        return bool(self.failures or self.failed_reports)

    @property
    def passed(self) -> bool:
        """Whether it passed at least once."""
        return self.failures < self.runs or self.failed_reports < self.reports


@dataclass(frozen=True)
class Group:
    """One failure's evidence.

    A run that failed in another way may never have reached this failure, so it is neither a pass nor a
    fail here. `masked` holds the cells that had only such runs.
    """

    signatures: Signatures
    rows: Sequence[EvidenceRow]
    masked: Sequence[Mapping[str, str]] = ()


def signature_groups(by_cell: Observed, pooled: bool = False) -> list[Signatures]:
    """The failures to explain one by one, the commonest first."""
    cells: Counter[str | None] = Counter()
    for observations in by_cell.values():
        if signatures := {seen.signature for seen in observations if seen.failures}:
            cells.update(signatures)
    ranked = sorted(cells, key=lambda signature: (signature is None, -cells[signature], signature))
    # A failing row that quotes no error is about the thread's one error, if there is only one.
    if pooled or len(cells.keys() - {None}) <= 1:
        return [tuple(ranked)] if ranked else []
    most = _MOST_GROUPS if len(by_cell) <= _LARGE else _MOST_GROUPS // 2
    groups: list[Signatures] = [(signature,) for signature in ranked[:most]]
    return [*groups, tuple(ranked[most:])] if len(ranked) > most else groups


def group_of(by_cell: Observed, signatures: Signatures) -> Group:
    wanted = frozenset(signatures)
    rows: list[EvidenceRow] = []
    masked: list[Mapping[str, str]] = []
    for cell, observations in by_cell.items():
        own = _rows(cell, observations, wanted)
        rows.extend(own)
        if not own and any(seen.runs for seen in observations):
            masked.append(cell)
    return Group(signatures, rows, masked)


def _rows(
    cell: Cell, observations: Sequence[Observation], wanted: Collection[str | None]
) -> list[EvidenceRow]:
    """One row, or one for each model of GPU where the cell asked for any."""
    by_gpu: dict[str | None, EvidenceRow] = {}
    any_gpu = "gpu" in cell and cell["gpu"].lower() == "any"
    for seen in observations:
        if not seen.runs or (seen.failures and seen.signature not in wanted):
            continue
        gpu = seen.resolved.get("gpu") if any_gpu else None
        if gpu not in by_gpu:
            by_gpu[gpu] = EvidenceRow({**cell, "gpu": gpu} if gpu else dict(cell.items()))
        by_gpu[gpu].add(seen)
    return list(by_gpu.values())
