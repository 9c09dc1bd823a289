"""`shrink`: makes a matrix of what differs between two cells, and searches it."""

import glob
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from runner.analysis import leads
from runner.analysis.analyse import analyse
from runner.analysis.culprits import name_of
from runner.analysis.requirements import contradicted
from runner.app.context import Options, RunContext
from runner.app.run import execute
from runner.app.search import Goal, discovered, with_machine_axis
from runner.axes.conda import CONDA_PYTHON
from runner.axes.kinds import bare_name, is_plain_package, package_of
from runner.axes.requirements import requirement_name
from runner.axes.space import matches
from runner.axes.spellings import canonical
from runner.build.lock import locked_versions
from runner.catalog.numbers import minor
from runner.catalog.torch import COMPANIONS, follows_torch
from runner.errors import InputError
from runner.files import read_text
from runner.index.client import Indexes
from runner.model import Cell, Difference, Environment, Extra, Matrix, Observation, Report, Shrinking
from runner.plan.pins import missing_pins, python_needs, requirements_listed
from runner.plan.request import packages_of
from runner.search.shrink import Shrink
from runner.search.symptoms import symptoms_of
from runner.spec.selection import parse_assignments
from runner.spec.writing import matrix_text
from runner.store.folder import write_culprits
from runner.store.open import open_run
from runner.wording import series

Pairs = dict[str, tuple[str, str]]  # each axis's good and bad value


def shrink(
    context: RunContext, options: Options, goal: Goal, good: Cell, bad: Cell, number: str | None = None
) -> Report:
    """Both cells have the same axes, with a `pip.NAME` for each package to pin. `number` is all to follow."""
    indexes = context.indexes(context.fleet.site)
    pairs, notes = _installable(_as_torch_allows({axis: (good[axis], bad[axis]) for axis in good}), indexes)
    context = replace(context, matrix=_as_frozen(context.matrix, pairs, indexes))
    matrix = _matrix_of(context.matrix, pairs)
    changes = [axis for axis, values in matrix.axes.items() if len(values) > 1]
    if not changes:
        raise InputError(
            " ".join(["the two environments differ in nothing that can be changed here.", *notes])
        )
    # A mixture that ran on another kind of machine would differ in more than its changes.
    machines = with_machine_axis(matrix, changes[0], context.fleet, partial(discovered, context, options))
    axes = {axis: values if axis in changes else values[:1] for axis, values in machines.axes.items()}
    context = replace(context, matrix=replace(matrix, axes=axes, notes=(*matrix.notes, *notes)), gapless=())
    ends = Shrinking.between(axes)
    strategy = Shrink(
        context.space(),
        partial(symptoms_of, matrix, goal.steady, number=number),
        needs=python_needs(ends.good, ends.bad, indexes),
        budget=goal.budget,
        confidence=goal.confidence,
        steady=goal.steady,
        repeat=matrix.repeat,
    )
    options.progress.name = partial(name_of, ends)
    try:
        report = execute(context, options, strategy, "shrink", steady=goal.steady)
    finally:
        options.progress.name = Cell.describe
    if narrow := culprit_matrix(context.matrix, report):
        write_culprits(Path(str(report.evidence.folder)), matrix_text(narrow), has_files=bool(narrow.files))
    return report


def shrink_run(
    context: RunContext, options: Options, goal: Goal, report: Report, nearest: Difference | None = None
) -> Report:
    """Shrinks between the report's nearest good and bad cells, with the packages that they really had."""
    nearest = nearest or _nearest(report)
    runs = [_example(report, cell) for cell in (nearest.passing, nearest.failing)]
    if not all(seen.environment for seen in runs):
        raise InputError(
            "the failing cell has no packages to compare, since its install failed", report.evidence.folder
        )
    good, bad = (_as_it_ran(seen, report.evidence.folder) for seen in runs)
    pairs = {axis: (good.get(axis, "none"), bad.get(axis, "none")) for axis in sorted({*good, *bad})}
    pairs |= _conda_changes(*runs)
    # Of several numbers, another may differ between the same cells for another reason.
    number = next((shift.metric for shift in report.shifts if shift.difference == nearest), None)
    return shrink(context, options, goal, *_cells(_as_changes(context.matrix, pairs, *runs)), number)


def stored_report(run: Path, only: Sequence[str], start: Sequence[str]) -> Report:
    """The run's report on the cells of --only, and with no failures but those of --from."""
    evidence = open_run(run)
    kept, failing = (
        parse_assignments(*given, evidence.axes) for given in (("--only", only), ("--from", start))
    )
    runs = (
        seen
        for seen in evidence.observations
        if matches(kept, seen.cell) and (not seen.failures or matches(failing, seen.cell))
    )
    return analyse(replace(evidence, observations=tuple(runs)))


def culprit_matrix(matrix: Matrix, report: Report) -> Matrix | None:
    """The good environment with an axis for each needed change, to confirm it or to bisect it further."""
    found = report.evidence.shrinking
    if not (found and found.causes):
        return None
    varied = {part[0] for cause in found.causes for part in cause.parts}
    # What has to move with them is left to the installer.
    free = {axis for cause in found.causes for axis in cause.changes if axis not in varied}
    pairs = {
        axis: (value, found.bad[axis] if axis in varied else value)
        for axis, value in found.good.items()
        if not (axis in free and is_plain_package(axis))
    }
    return _matrix_of(matrix, pairs)


def _matrix_of(matrix: Matrix, pairs: Pairs) -> Matrix:
    """What differs is an axis. A package that does not is pinned under `packages`."""
    axes = {
        axis: pair[1:] if canonical(axis, pair[0]) == canonical(axis, pair[1]) else pair
        for axis, pair in pairs.items()
    }
    same = {axis: one for axis, (one, *other) in axes.items() if is_plain_package(axis) and not other}
    same = {axis: value for axis, value in same.items() if value != "none"}
    packages = tuple(each.requirement for each in packages_of(replace(matrix, project=None), same)[0])
    axes = {axis: values for axis, values in axes.items() if axis not in same}
    document = {**matrix.document, "axes": axes, "packages": list(packages)}
    return replace(matrix, axes=axes, packages=packages, exclude=(), include=(), only={}, document=document)


def _as_frozen(matrix: Matrix, pairs: Pairs, indexes: Indexes) -> Matrix:
    """pip lets a later install break what an earlier one requires, and that is often the bug itself."""
    ends = (requirements_listed(cell, indexes) for cell in _cells(pairs))
    names = sorted({*matrix.override, *(name for end in ends for _, name, _ in contradicted(end))})
    document = {**matrix.document, "override": names} if names else matrix.document
    return replace(matrix, override=tuple(names), document=document)


def _as_torch_allows(pairs: Pairs) -> Pairs:
    """Each build of torch brings its own libraries, so those are changes only beside one and the same."""
    if "torch" not in pairs:
        return pairs
    varies = any(old != new for axis, (old, new) in pairs.items() if axis in ("torch", "cuda"))
    kept = {}
    for axis, (old, new) in pairs.items():
        name = package_of(axis) if is_plain_package(axis) else None
        if not (name and follows_torch(name)) or (old != new and not varies):
            kept[axis] = old, new
        elif name in COMPANIONS:
            kept[axis] = ("none" if old == "none" else "latest", "none" if new == "none" else "latest")
    return kept


def _installable(pairs: Pairs, indexes: Indexes) -> tuple[Pairs, list[str]]:
    """Leaves out the releases that the index lacks. Where it has the other side's, both sides get that."""
    good, bad = _cells(pairs)
    no_good, no_bad = missing_pins(good, indexes), missing_pins(bad, indexes)
    kept = {
        axis: (new if axis in no_good else old, old if axis in no_bad else new)
        for axis, (old, new) in pairs.items()
    }
    gone = {
        axis for axis in (*no_good, *no_bad) if (axis in no_good and axis in no_bad) or "none" in kept[axis]
    }
    lacking = [
        f"{bare_name(axis)} {end[axis]}" for end, axes in ((good, no_good), (bad, no_bad)) for axis in axes
    ]
    note = f"Not compared, as the index does not have them: {series(dict.fromkeys(lacking), most=12)}."
    return {axis: pair for axis, pair in kept.items() if axis not in gone}, [note] * bool(lacking)


def _cells(pairs: Pairs) -> tuple[Cell, Cell]:
    good, bad = (Cell((axis, pair[end]) for axis, pair in pairs.items()) for end in (0, 1))
    return good, bad


def _nearest(report: Report) -> Difference:
    found = leads.nearest(report)
    if found is None:
        raise InputError(
            "this run has no good and bad cell to compare; run more cells, or use --good and --bad",
            report.evidence.folder,
        )
    return found


def _example(report: Report, cell: Cell) -> Observation:
    runs = (seen for seen in report.evidence.observations if seen.cell == cell and seen.runs)
    return max(runs, key=lambda seen: seen.failures)


def _as_it_ran(seen: Observation, folder: str | None) -> dict[str, str]:
    """The cell with the packages that it had. Its lock knows which of them came from no index."""
    built = seen.environment or Environment("")
    lock = folder and next(Path(folder).glob(f"locks/{glob.escape(built.key)}-*.txt"), None)
    versions = locked_versions(read_text(lock)) if lock else built.packages
    pins = {f"pip.{name}": version for name, version in versions.items() if name not in ("pip", "torch")}
    axes = {axis: value for axis, value in seen.cell.items() if not is_plain_package(axis)}
    if (torch := built.packages.get("torch")) and axes.get("torch") != "installed":
        axes["torch"] = torch.partition("+")[0]
    return axes | pins


def _conda_changes(good: Observation, bad: Observation) -> Pairs:
    """A package that only one side has comes and goes with what needs it."""
    before, after = (seen.environment.conda if seen.environment else {} for seen in (good, bad))
    versions = {
        name: (before[name].split()[0], after[name].split()[0]) for name in sorted(before) if name in after
    }
    return {
        f"conda.{name}": pair
        for name, pair in versions.items()
        if len(set(pair)) > 1 and name not in CONDA_PYTHON
    }


def _as_changes(matrix: Matrix, pairs: Pairs, good: Observation, bad: Observation) -> Pairs:
    """Replaces the axes that only chose packages by those packages, and adds what differed unasked."""
    if "date" in pairs:
        pairs["date"] = (pairs["date"][1],) * 2
    extras = [matrix.extras[label] for label in pairs.get("extra", ()) if label in matrix.extras]
    if all(extra == Extra(extra.name, extra.packages) for extra in extras):
        pairs.pop("extra", None)
    else:
        for text in (text for extra in extras for text in extra.packages):
            pairs.pop(f"pip.{requirement_name(text)}", None)
    if len(set(pairs.get("image", ()))) > 1:  # each has packages of its own, which the other cannot be given
        pairs = {axis: (good.cell[axis], bad.cell[axis]) for axis in good.cell}
    facts = [
        {"python": minor(seen.resolved.get("python", "")), "host": seen.host, "gpu": seen.resolved.get("gpu")}
        for seen in (good, bad)
    ]
    for axis in ("python", "gpu", "host"):
        old, new = facts[0][axis], facts[1][axis]
        if old and new and old != new and pairs.get(axis, ("any",))[0] == "any" and "image" not in pairs:
            pairs[axis] = old, new
    return pairs
