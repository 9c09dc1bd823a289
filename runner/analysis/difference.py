"""What differs between a passing and a failing cell, and what is amiss inside one environment."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath, PureWindowsPath

from packaging.utils import canonicalize_name

from runner.axes.conda import CONDA_PYTHON
from runner.axes.kinds import Stage, conda_package_of, kind_of, label, package_of
from runner.catalog.components import component_of
from runner.model import Cell, CellResult, Change, Difference, Environment, Observation, Outcome
from runner.wording import counted

_NAMED_IN_SUMMARY = 3
_IN_EVERY_BUILD = ("setuptools", "wheel", "packaging")
_SYSTEM_FACTS = ("python", "os", "glibc", "cuda", "toolkit", "gpu", "driver")

_LIBRARY = re.compile(r"(lib[\w+-]+?)(?:-[0-9a-f]{8})?\.so((?:\.\d+)*)|([a-zA-Z]+)64_([\d_]+)\.dll")
_CUDA_PACKAGE = re.compile(r"-(?:cu|cuda-?)(1\d)(?:x|\d)?(?:-|$)")
_CUDA_LOCAL_VERSION = re.compile(r"\+(?:.*[._])?cu(?:da)?(1\d)")
# Only these carry the CUDA major in their soname: libcufft.so.11 and libcusolver.so.11 belong to CUDA 12.
_FOLLOW_THE_MAJOR = frozenset(
    {"libcudart", "libcublas", "libcublasLt", "libnvrtc", "libnvJitLink", "libcupti"}
)


def difference(passing: CellResult, failing: CellResult) -> Difference:
    good, bad = _best_run(passing, Outcome.PASS), _best_run(failing, Outcome.FAIL)
    before, after = _facts(passing, good), _facts(failing, bad)
    compared = bool(good and bad and good.environment and bad.environment)
    changes = list(_setting_changes(passing.cell, failing.cell, before, after))
    if good and bad and good.environment and bad.environment:
        changes += _package_changes(good.environment, bad.environment, failing.cell)
    else:
        # Of a failed install only the plan is known, which may spell the same version differently.
        alike = {
            axis: value
            for axis, value in before.items()
            if passing.cell.get(axis) == failing.cell.get(axis)
            and after.get(axis) in (None, value.partition("+")[0])
        }
        is_planned = bool(good and good.environment and bad and bad.started)
        after |= alike if is_planned else {}
        changes += _declared_changes({**passing.cell, **before}, {**failing.cell, **after})
    if good and bad:
        changes += _build_changes(good.built_with, bad.built_with)
        changes += _library_changes(good.libraries, bad.libraries)
    return Difference(passing.cell, failing.cell, _summary(changes, compared), tuple(changes))


def environment_warnings(cells: Sequence[CellResult]) -> tuple[str, ...]:
    """One sentence for each mix of CUDA majors."""
    mixed: dict[tuple[int, ...], list[tuple[Cell, Mapping[int, str]]]] = defaultdict(list)
    installed: dict[str, dict[int, str]] = {}
    for result in cells:
        majors: dict[int, str] = {}
        for observation in result.observations:
            if environment := observation.environment:
                if environment.key not in installed:
                    installed[environment.key] = _installed_majors(environment)
                majors = installed[environment.key] | majors
            if observation.libraries:
                majors = _loaded_majors(observation.libraries) | majors
        if len(majors) > 1:
            mixed[tuple(sorted(majors))].append((result.cell, majors))
    return tuple(_mixed_warning(*found[0], others=len(found) - 1) for found in mixed.values())


def _best_run(result: CellResult, outcome: Outcome) -> Observation | None:
    """The run that best shows the outcome: a cell may have run on several hosts, with several results."""
    return max(
        result.observations,
        key=lambda run: (run.outcome is outcome, run.environment is not None, bool(run.libraries)),
        default=None,
    )


def _facts(result: CellResult, run: Observation | None) -> dict[str, str]:
    facts = {**result.resolved, **(run.resolved if run else {})}
    if run and (environment := run.environment):
        probed = {
            "python": environment.python, "os": environment.os, "glibc": environment.glibc,
            "cuda": environment.torch_cuda, "toolkit": environment.toolkit,
        }  # fmt: skip
        facts |= {name: value for name, value in probed.items() if value}
    if host := (run and run.host) or result.host:
        facts["host"] = host
    return facts


def _setting_changes(
    passing: Cell, failing: Cell, before: Mapping[str, str], after: Mapping[str, str]
) -> Iterator[Change]:
    """The changes other than packages. A fact that only one side knows is unknown, not a change."""
    axes = [axis for axis in failing if kind_of(axis).stage is not Stage.INSTALL]
    for name in dict.fromkeys([*axes, *_SYSTEM_FACTS, "host"]):
        old, new = (before, after) if name in before and name in after else (passing, failing)
        if name in old and name in new and old[name] != new[name]:
            yield Change(label(name), old[name], new[name], "system")


def _declared_changes(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[Change]:
    for axis, value in after.items():
        if kind_of(axis).stage is Stage.INSTALL and before.get(axis, value) != value:
            yield Change(label(axis), before[axis], value)


def _package_changes(good: Environment, bad: Environment, cell: Cell) -> list[Change]:
    asked = set(filter(None, map(package_of, cell)))
    asked |= {name for name in bad.packages if component_of(name) in cell}
    asked |= set(filter(None, map(conda_package_of, cell)))
    before, after = _requirers(good), _requirers(bad)
    changes = []
    for name in good.packages.keys() | bad.packages.keys():
        old, new = good.packages.get(name), bad.packages.get(name)
        if old != new:
            origins = () if name in asked else _origins(name, after if new else before, asked)
            changes.append(Change(name, old, new, "package", origins))
    told = {canonicalize_name(change.name) for change in changes}
    changes += (change for change in _conda_changes(good, bad) if canonicalize_name(change.name) not in told)
    return sorted(
        changes, key=lambda change: (change.name not in asked, bool(change.pulled_in_by), change.name)
    )


def _conda_changes(good: Environment, bad: Environment) -> Iterator[Change]:
    """The build is shown where it alone differs, unless that follows from the Python."""
    for name in (good.conda.keys() | bad.conda.keys()) - set(CONDA_PYTHON):
        builds = good.conda.get(name), bad.conda.get(name)
        old, new = (build and build.partition(" ")[0] for build in builds)
        if old != new:
            yield Change(name, old, new)
        elif builds[0] != builds[1] and (
            good.python == bad.python or not re.search(r" .*py3", str(builds[0]))
        ):
            yield Change(name, builds[0], builds[1])


def _build_changes(passing: Mapping[str, str], failing: Mapping[str, str]) -> list[Change]:
    """What a failed install's builds lack is no change: it may have stopped before it came to those."""
    changes = (Change(name, passing.get(name), new, "build") for name, new in failing.items())
    return sorted(
        (change for change in changes if change.passing != change.failing),
        key=lambda change: (change.passing is None and change.name in _IN_EVERY_BUILD, change.name),
    )


def _requirers(environment: Environment) -> dict[str, set[str]]:
    requirers = defaultdict(set)
    for name, needed in environment.requires.items():
        for dependency in needed:
            requirers[dependency].add(name)
    return requirers


def _origins(name: str, requirers: Mapping[str, set[str]], asked: set[str]) -> tuple[str, ...]:
    """The requested packages above this one: those that an axis names, or that nothing else needs."""
    origins, seen, pending = set(), {name}, [name]
    while pending:
        for parent in requirers.get(pending.pop(), set()) - seen:
            seen.add(parent)
            if parent in asked or not requirers.get(parent):
                origins.add(parent)
            else:
                pending.append(parent)
    # In a cycle, every package is needed by another.
    return tuple(sorted(origins or requirers.get(name, set()) - {name}))


def _library_changes(passing: Sequence[str], failing: Sequence[str]) -> Iterator[Change]:
    if not passing or not failing:
        return  # one run was not traced, or died before it could tell
    before, after = _libraries(passing), _libraries(failing)
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            yield Change(name, before.get(name), after.get(name), "library")


def _parse_library(path: str) -> tuple[str, str, str]:
    """A library's name, its version, and its folder without what differs between environments."""
    file = PurePosixPath(PureWindowsPath(path).as_posix())
    folder = re.split(r"(?:site|dist)-packages/", str(file.parent))[-1]
    if not (match := _LIBRARY.fullmatch(file.name)):
        return file.name, "", folder
    if match[1]:
        return match[1], match[2].lstrip("."), folder
    return f"lib{match[3]}", match[4], folder


def _libraries(paths: Sequence[str]) -> dict[str, str]:
    copies = defaultdict(set)
    for name, version, folder in map(_parse_library, paths):
        copies[name].add(f"{version} ({folder})".strip())
    return {name: ", ".join(sorted(found)) for name, found in copies.items()}


def _summary(changes: Sequence[Change], compared: bool) -> str:
    if not changes:
        return "the same packages and system" if compared else "no known difference"
    named = ", ".join(map(_describe, changes[:_NAMED_IN_SUMMARY]))
    known = "" if compared else "known "
    if len(changes) == 1:
        return f"the only {known}change: {named}"
    more = len(changes) - _NAMED_IN_SUMMARY
    return f"{len(changes)} {known}changes: {named}" + (f" and {more} more" if more > 0 else "")


def _describe(change: Change) -> str:
    if change.kind == "build":
        versions = f"{change.passing} → {change.failing}" if change.passing else f"{change.failing} added"
        return f"build dependency {change.name} {versions}"
    if change.passing is None:
        return f"{change.name} {change.failing} {'loaded' if change.kind == 'library' else 'added'}"
    if change.failing is None:
        return f"{change.name} {change.passing} {'not loaded' if change.kind == 'library' else 'removed'}"
    return f"{change.name} {change.passing} → {change.failing}"


def _installed_majors(environment: Environment) -> dict[int, str]:
    """Each CUDA major, with a package that has it. A toolkit counts only once a run loads from it."""
    majors = {}
    if (major := (environment.torch_cuda or "").partition(".")[0]).isdigit():
        majors[int(major)] = f"torch {environment.packages.get('torch', '')}".strip()
    for name, version in sorted(environment.packages.items()):
        match = _CUDA_PACKAGE.search(name) or _CUDA_LOCAL_VERSION.search(version)
        if name in ("nvidia-cuda-runtime", "nvidia-cublas"):  # from CUDA 13 on, the name has no suffix
            match = re.match(r"(1\d)\.", version)
        if match:
            origins = _origins(name, _requirers(environment), set()) if int(match[1]) not in majors else ()
            majors.setdefault(
                int(match[1]), name + (f", pulled in by {' and '.join(origins)}" if origins else "")
            )
    return majors


def _loaded_majors(paths: Sequence[str]) -> dict[int, str]:
    majors: dict[int, str] = {}
    for path in paths:
        name, version, _ = _parse_library(path)
        if name in _FOLLOW_THE_MAJOR and (major := re.match(r"1\d", version)):
            majors.setdefault(int(major[0]), f"{PureWindowsPath(path).name}, loaded")
    return majors


def _mixed_warning(cell: Cell, majors: Mapping[int, str], others: int) -> str:
    mix = " and ".join(f"CUDA {major} ({source})" for major, source in sorted(majors.items()))
    more = f" and {counted(others, 'more combination')}" if others else ""
    return f"One environment mixes CUDA major versions: {mix}, in {cell.describe()}{more}."
