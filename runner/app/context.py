"""What every command starts from: the matrix, the hosts file and the user's options."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path

from runner.axes.space import Space
from runner.axes.spellings import split_range
from runner.errors import InputError
from runner.execute.allowance import Allowance
from runner.execute.hosts import ConnectedHost
from runner.execute.progress import Progress
from runner.index.client import Indexes
from runner.index.sources import site_sources
from runner.model import Cell, Evidence, Fleet, Matrix, Site
from runner.plan.commits import expand_commits
from runner.plan.planner import Planner
from runner.plan.ranges import expand_ranges
from runner.spec.hosts import load_fleet
from runner.version import __version__

MOST_CELLS = 100_000

_SHARED_METRIC = "Runs shared their GPUs, which changes a metric that measures time or free memory."


@dataclass(frozen=True)
class Options:
    """The flags that say where and how to run."""

    hosts: Path | None = None
    backend: str | None = None
    jobs: int | None = None
    out: Path | None = None
    resume: bool = False
    rebuild: bool = False
    env: Sequence[str] = ()
    share_gpu: int | None = None  # runs at once on a GPU
    progress: Progress = field(default_factory=Progress)
    confirm: Callable[[str], bool] | None = None  # asks the user a question, where there is one to ask
    allowance: Allowance = field(default_factory=Allowance)
    is_step: bool = False  # of a longer command, which says at its end where the results are


@dataclass(frozen=True)
class RunContext:
    """A matrix with its ranges expanded, the hosts file, and the index look-ups that they share."""

    matrix: Matrix
    fleet: Fleet
    indexes: Callable[[Site], Indexes]
    gapless: tuple[str, ...]  # the axes that list every release between their ends

    @classmethod
    def of(cls, matrix: Matrix, hosts: Path | None) -> RunContext:
        fleet = load_fleet(hosts)
        known: dict[tuple[object, ...], Indexes] = {}

        def indexes(site: Site) -> Indexes:
            key = (site.index_url, site.torch_index_url, site.ca_bundle)
            return known.get(key) or known.setdefault(key, Indexes(site_sources(site)))

        expanded = expand_ranges(expand_commits(matrix, fleet.site.ca_bundle), indexes(fleet.site))
        return cls(expanded, fleet, indexes, () if expanded.unchecked else tuple(_whole_ranges(matrix)))

    def planner(self) -> Planner:
        return Planner(self.matrix, self.indexes, self.fleet.site, secrets.token_hex(4))

    def space(self) -> Space:
        space = Space(self.matrix)
        if not space.size:
            raise InputError(
                "no cell is left after `exclude` and --only; loosen one of them", self.matrix.path
            )
        return space

    def cells(self) -> tuple[Cell, ...]:
        space = self.space()
        if space.size > MOST_CELLS:
            raise InputError(
                f"the matrix has {space.size:,} cells, and at most {MOST_CELLS:,} can be listed; "
                "narrow it with --only, or use `repromatrix search`, which needs few of them",
                self.matrix.path,
            )
        return tuple(space.cells())

    def evidence(self, hosts: Sequence[ConnectedHost], options: Options) -> Evidence:
        """The run's evidence before any cell has run."""
        matrix = self.matrix
        flags = [*matrix.flags, *(word for name in options.env for word in ("--env", name))]
        flags += ["--hosts", str(options.hosts)] if options.hosts else []
        flags += ["--backend", options.backend] if options.backend else []
        flags += ["--share-gpu", str(options.share_gpu)] if options.share_gpu else []
        return Evidence(
            name=matrix.name,
            axes=Space(matrix).axes,
            exclude=matrix.exclude,
            gapless=self.gapless,
            matrix=matrix.argument,
            flags=tuple(flags),
            expect=matrix.expect,
            metric=matrix.metric,
            measure=matrix.measure,
            compare=matrix.compare,
            repeat=matrix.repeat,
            timeout=matrix.timeout,
            hosts=tuple(host.info for host in hosts),
            started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            version=__version__,
            notes=(_SHARED_METRIC,) if options.share_gpu and matrix.metric else (),
        )


def _whole_ranges(matrix: Matrix) -> Iterator[str]:
    narrowed = {axis for entry in (matrix.only, *matrix.include) for axis in entry}
    for axis, values in matrix.axes.items():
        if len(values) == 1 and split_range(axis, values[0]) and axis not in narrowed:
            yield axis
