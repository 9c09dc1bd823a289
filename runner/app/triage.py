"""`triage`: search, close each gap, then find the package, its commit, and what differs inside the runs.

The search and the bisections of its axes share one stored run. Each later step has other axes, and so a run
of its own inside that folder. A resumed triage goes through the steps again, and each finds its own results.
"""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from runner.analysis import leads
from runner.analysis.culprits import conclusion, culprits
from runner.analysis.errors import read_alike
from runner.app.commits import between_releases, package_in
from runner.app.context import Options, RunContext
from runner.app.diagnose import diagnose, suits
from runner.app.run import execute, files_taken, folder_for, tell_folder
from runner.app.search import Goal, bisect, discovered, search, with_machine_axis
from runner.app.shrink import shrink_run
from runner.axes.kinds import kind_of, label, package_of
from runner.axes.space import Space, matches
from runner.axes.spellings import in_order, order_key
from runner.axes.syntax import as_version
from runner.errors import HostFault, InputError
from runner.execute.allowance import Allowance, LimitReached
from runner.model import (
    COMMIT,
    Boundary,
    Cell,
    Culprit,
    Difference,
    Matrix,
    Observation,
    Report,
    SearchSummary,
    Triage,
)
from runner.paths import STEPS
from runner.report.view import first_sentences
from runner.search.strategy import CostModel
from runner.spec.files import RUN_CULPRITS
from runner.spec.matrix import load_matrix
from runner.store.open import RECORDS, read_run
from runner.wording import series

Step = Callable[[Options], Report]

_CUT_SHORT = ("budget", "interrupted")


def triage(
    context: RunContext, options: Options, goal: Goal, repo: str | None = None, seconds: float | None = None
) -> Report:
    """`repo` is the path or address of a package's source. `goal.budget` and `seconds` hold for all steps."""
    source = (repo, package_in(repo)) if repo else None
    options = replace(options, confirm=options.confirm and cache(options.confirm))
    discover, matrix = cache(partial(discovered, context, options)), context.matrix
    for axis in Space(matrix).axes:  # now, since a bisection that added an axis could not share the run
        matrix = with_machine_axis(matrix, axis, context.fleet, discover)
    folder = folder_for(matrix, options)
    allowance = Allowance(goal.budget or math.inf, time.monotonic() + (seconds or math.inf))
    for records in [*folder.glob(RECORDS), *folder.glob(f"{STEPS}/*/{RECORDS}")] * options.resume:
        allowance.spend(read_run(records.parent).evidence().observations)
    with files_taken(matrix) as matrix:
        stepwise = replace(options, out=folder, allowance=allowance, is_step=True)
        report = _Triage(replace(context, matrix=matrix), stepwise, goal, source).run()
    tell_folder(folder, options)
    return report


@dataclass(frozen=True)
class _Release:
    """A boundary between two releases of a package, with the matrix and the run that showed it."""

    boundary: Boundary
    matrix: Matrix
    report: Report


class _Triage:
    def __init__(
        self, context: RunContext, options: Options, goal: Goal, source: tuple[str, str] | None
    ) -> None:
        self._context, self._options, self._goal, self._source = context, options, goal, source
        self._later = replace(goal, start=())
        self._folder = Path(str(options.out))
        self._found = Triage()
        self._main: Boundary | None = None  # what results.json gives as the boundary
        self._releases: list[_Release] = []
        self._runs: dict[Path, int] = {}

    def run(self) -> Report:
        steps = {
            "closing the gaps": self._close_gaps,
            "looking for the package": self._find_package,
            "looking for the commit": self._find_commit,
            "looking inside the runs": self._diagnose,
        }
        doing = "searching"
        try:
            self._search()
            for doing, step in steps.items():
                try:
                    step()
                except (InputError, HostFault) as error:  # what the earlier steps found still holds
                    self._note(f"Gave up {doing}: {error}.")
        except LimitReached as limit:
            self._note(f"The triage stopped at {limit} while {doing}; `--resume` with a higher one goes on.")
        except KeyboardInterrupt:
            if not self._runs:
                raise
            return self._store(is_interrupted=True)
        return self._store()

    def _search(self) -> None:
        """Where one axis varies and has an order, its bisection is the better search."""
        context = self._context
        varying = [axis for axis, values in context.space().axes.items() if len(values) > 1]
        is_line = len(varying) == 1 and _can_bisect(varying[0], context.space().axes[varying[0]])
        self._options.progress.notice(f"bisecting {label(varying[0])}" if is_line else "searching")
        report = (bisect if is_line else search)(context, self._options, self._goal)
        assert report.evidence.search is not None
        self._report, self._summary = report, report.evidence.search
        self._options = replace(self._options, resume=True, rebuild=False)
        self._runs[self._folder] = 0
        self._keep_boundaries(self._checked(report), context.matrix)
        self._tell()

    def _close_gaps(self) -> None:
        if self._summary.boundary:
            return
        matrix = self._context.matrix
        gaps = {(gap.axis, frozenset((gap.good, gap.bad))): gap for gap in leads.edges(self._report)}
        for gap in gaps.values():
            if gap.axis not in matrix.axes or not _can_bisect(gap.axis, (gap.good, gap.bad)):
                continue
            ends = matrix.axes[COMMIT] if gap.axis == COMMIT else in_order(gap.axis, (gap.good, gap.bad))
            line = _narrowed(matrix, gap.held, gap.axis, ends)
            self._options.progress.notice(f"bisecting {label(gap.axis)}")
            self._report = bisect(self._with(line), self._options, self._later, gap.axis)
            self._keep_boundaries(self._checked(self._report), matrix)
            self._tell()

    def _find_package(self) -> None:
        report = self._report
        pairs = [leads.across(report, one) for one in self._found.boundaries if one.axis != COMMIT]
        pairs += filter(None, [None if self._found.boundaries else leads.nearest(report)])
        in_doubt = [
            one for one in self._releases if leads.unnamed_packages(leads.across(report, one.boundary))
        ]
        self._releases = [one for one in self._releases if one not in in_doubt]
        if pair := next(filter(leads.unnamed_packages, pairs), None):
            self._shrink(pair, in_doubt)

    def _shrink(self, pair: Difference, in_doubt: Sequence[_Release]) -> None:
        """`in_doubt` are the releases with which other packages moved."""
        step = partial(shrink_run, self._context, goal=self._later, report=self._report, nearest=pair)
        self._options.progress.notice("looking for the package")
        shrunk = self._in_own_run("package", pair, step)
        found = shrunk.evidence.shrinking
        assert found is not None
        said = conclusion(shrunk.evidence, found, {result.cell: result for result in shrunk.cells})
        self._found = replace(self._found, culprits=tuple(culprits(found)), on_culprits=tuple(said))
        self._note(*shrunk.warnings)
        self._tell()
        if not found.confidence:
            return
        matrix = load_matrix(Path(str(shrunk.evidence.folder), RUN_CULPRITS))
        bisected = {(one.boundary.axis, one.boundary.good, one.boundary.bad): one for one in in_doubt}
        for cause in found.causes:
            for axis in (part[0] for part in cause.parts if len(part) == 1):
                if known := bisected.get((axis, found.good[axis], found.bad[axis])):
                    self._releases.append(known)
                elif package_of(axis) and all(map(as_version, ends := matrix.axes[axis])):
                    self._find_release(_narrowed(matrix, found.cell(cause.changes), axis, ends), axis)

    def _find_release(self, matrix: Matrix, axis: str) -> None:
        self._options.progress.notice(f"bisecting {label(axis)}")
        step = partial(bisect, self._with(matrix), goal=self._later, axis=axis)
        self._keep_boundaries(self._in_own_run("release", matrix.axes, step), matrix)

    def _find_commit(self) -> None:
        blamed = {package_of(one.boundary.axis): one for one in reversed(self._releases)}
        if self._source is None:
            return
        place, package = self._source
        if package not in blamed:
            others = f", but one of {series(map(str, blamed))} was" * bool(blamed)
            self._note(f"The commits of {package} were not searched: no release of it was blamed{others}.")
            return
        release = blamed[package]
        ends = str(release.boundary.good), str(release.boundary.bad)
        line = _narrowed(release.matrix, release.boundary.held, release.boundary.axis, ends)
        matrix = between_releases(line, place, package, *ends)
        self._options.progress.notice(f"bisecting the commits of {package}")
        step = partial(bisect, self._with(matrix), goal=self._later, axis=COMMIT)
        report = self._in_own_run("commit", line.axes, step)
        if boundary := next(iter(self._keep_boundaries(report, matrix)), None):
            errors = [
                _failure(one.report, one.boundary) for one in (release, _Release(boundary, matrix, report))
            ]
            if (old := errors[0]) and (new := errors[1]) and not read_alike(old, new):
                self._note(f"That commit fails with another error than the release does: `{new.signature}`")
            elif boundary.direction == release.boundary.direction:
                self._main = replace(release.boundary, commit=boundary.commit)
        self._tell()

    def _diagnose(self) -> None:
        if self._report.evidence.diagnosis is None and suits(self._context.matrix, self._report):
            self._options.progress.notice("looking inside the runs")
            self._store()  # `diagnose` starts from the stored matrix, which a bisection has narrowed
            diagnose(self._folder, self._options)

    def _in_own_run(self, name: str, start: object, step: Callable[..., Report]) -> Report:
        """The folder is named after where the step starts, which a resumed triage may have moved."""
        self._options.allowance.check(is_busy=False)
        folder = self._folder / STEPS / f"{name}-{hashlib.sha256(ascii(start).encode()).hexdigest()[:6]}"
        report = step(options=replace(self._options, out=folder, resume=(folder / RECORDS).exists()))
        self._runs[folder] = sum(result.runs for result in report.cells)
        return self._checked(report)

    def _checked(self, report: Report) -> Report:
        """Ends the triage if the step was stopped."""
        if report.evidence.interrupted:
            raise KeyboardInterrupt
        if limit := self._options.allowance.reached:
            raise limit
        return report

    def _keep_boundaries(self, report: Report, matrix: Matrix) -> list[Boundary]:
        """Keeps those of a bisection that it is sure of, or else its reasons for having none."""
        search, first = report.evidence.search, report.evidence.boundary
        if not (search and first):
            return []
        if not first.direction or search.stopped in _CUT_SHORT:
            self._note(f"No boundary was confirmed on {label(first.axis)}.", *search.notes)
            return []
        found = [replace(one, further=()) for one in (first, *first.further)]
        self._found = replace(self._found, boundaries=(*self._found.boundaries, *found))
        self._main = self._main or first
        self._releases += [
            _Release(one, matrix, report)
            for one in found
            if package_of(one.axis) and as_version(str(one.good)) and as_version(str(one.bad))
        ]
        return found

    def _note(self, *sentences: str) -> None:
        self._found = replace(self._found, notes=(*self._found.notes, *sentences))

    def _with(self, matrix: Matrix) -> RunContext:
        return replace(self._context, matrix=matrix, gapless=())

    def _tell(self) -> None:
        self._options.progress.notice(f"so far: {first_sentences(self._checked(self._store()))}")

    def _store(self, *, is_interrupted: bool = False) -> Report:
        """Stores what is known under the whole matrix again, so that the folder always has one report."""
        own = sum(result.runs for result in self._report.cells)
        found = replace(self._found, culprits=tuple(self._culprits()))
        summary = replace(
            self._summary, runs=own + sum(self._runs.values()), boundary=self._main, triage=found
        )
        options = replace(self._options, allowance=Allowance())
        return execute(
            self._context, options, _Known(summary, is_interrupted), "triage", steady=self._goal.steady
        )

    def _culprits(self) -> Iterator[Culprit]:
        """The needed changes, each narrowed to two neighbouring releases where a bisection found them."""
        exact = {label(one.boundary.axis): one.boundary for one in reversed(self._releases)}
        for one in self._found.culprits:
            ends = exact.pop(one.name, one)
            yield replace(one, good=ends.good, bad=ends.bad)
        yield from (Culprit(name, one.good, one.bad) for name, one in exact.items())


@dataclass(frozen=True)
class _Known:
    """A strategy that runs nothing, and only says how things stand."""

    known: SearchSummary
    is_interrupted: bool

    def observe(self, observation: Observation) -> None:
        """The summary has been made from these already."""

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        if self.is_interrupted:
            raise KeyboardInterrupt
        return []

    def runs_left(self) -> None:
        return None

    def summary(self) -> SearchSummary:
        return self.known


def _can_bisect(axis: str, values: Sequence[str]) -> bool:
    return axis == COMMIT or (
        kind_of(axis).step is not None and all(order_key(axis, each) for each in values)
    )


def _narrowed(matrix: Matrix, held: Mapping[str, str], axis: str, values: Sequence[str]) -> Matrix:
    """The matrix with one value on every axis but one."""
    axes = {name: tuple(values) if name == axis else (held[name],) for name in Space(matrix).axes}
    ends = [Cell({**held, axis: value}) for value in values]
    exclude = tuple(entry for entry in matrix.exclude if not any(matches(entry, cell) for cell in ends))
    return replace(matrix, axes=axes, only={}, include=(), exclude=exclude)


def _failure(report: Report, boundary: Boundary) -> Observation | None:
    cell = Cell({**boundary.held, boundary.axis: str(boundary.bad)})
    return next((seen for seen in report.evidence.observations if seen.cell == cell and seen.failures), None)
