"""A cell's install steps: torch, then the packages, then the extra. None may move an earlier pin."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from functools import lru_cache

from runner.axes.days import last_moment
from runner.axes.kinds import is_component, package_of
from runner.catalog.numbers import numbers
from runner.catalog.torch import needs_old_numpy
from runner.errors import Unsupported
from runner.index.client import Indexes
from runner.index.listings import Target, Unreachable, available, newest
from runner.model import Extra, InstallStep, Matrix, Project
from runner.plan.components import component_package, component_version
from runner.plan.project import conda_values, kept_pins
from runner.plan.request import Package, package, packages_of
from runner.plan.toolchain import Toolchain
from runner.plan.torch.wheels import TorchBuild

_OF_TORCH = ("torch", "setuptools")  # the steps that all cells with one torch share
_OLD_NUMPY = "numpy<2"
# torch pins these exactly, and only PyTorch's index, which has no upload times, has a nightly's.
_TORCH_OWN = ("pytorch-triton", "triton")


@dataclass
class Installs:
    steps: list[InstallStep] = field(default_factory=list)
    absent: tuple[str, ...] = ()
    promised: dict[str, str] = field(default_factory=dict)  # project → specifier
    components: dict[str, str] = field(default_factory=dict)  # axis → the project that it swaps
    resolved: dict[str, str] = field(default_factory=dict)
    unchecked: list[str] = field(default_factory=list)
    floats: bool = False  # the same steps may install something else tomorrow


def installs_of(matrix: Matrix, cell: Mapping[str, str], toolchain: Toolchain) -> Installs:
    """Raises `Unsupported` where a floating value has no version, or two values contradict each other."""
    packages, absent = packages_of(matrix, cell)
    before = last_moment(cell.get("date"))
    installs = Installs(absent=absent, floats=before is not None and before > datetime.now(timezone.utc))
    extra = matrix.extras.get(cell.get("extra", "none"))
    added = [package(text) for text in extra.packages] if extra else []
    if clash := next((each.name for each in added if each.name in absent), None):
        raise Unsupported(f"the extra installs {clash}, which pip.{clash}=none leaves out")
    constraints: list[str] = []
    if torch := toolchain.torch:
        packages = [each for each in packages if each.verbatim or each.name not in torch.requirements]
        cap = (
            (_OLD_NUMPY,)
            if torch.version and needs_old_numpy(torch.version, toolchain.target.platform)
            else ()
        )
        _add_torch(installs, torch, cap, before)
        installs.floats |= toolchain.request.torch is not None and toolchain.request.torch.channel == "test"
        if not toolchain.request.inherits:
            installs.steps.append(_setuptools_step(torch, before))
        constraints += [name + specifier for name, specifier in torch.pins.items() if specifier]
        if not any(
            each.name == "numpy" and (each.specifier or each.axis or each.verbatim)
            for each in packages + added
        ):
            constraints += cap
    project = matrix.project or Project()
    constraints += kept_pins(project.constraints, matrix, cell)
    installs.floats |= "latest" in conda_values(cell).values()
    packages = [_pin(installs, each, before, toolchain) for each in packages]
    if packages:
        installs.steps.append(_with_sources(_step("packages", packages, constraints, before), project))
    constraints += [f"{each.name}{each.specifier}" for each in packages if each.specifier]
    if project.local or project.editable:
        installs.steps.append(_project_step(project, packages, constraints, before, toolchain))
    if extra:
        installs.steps.append(_extra_step(extra, added, constraints, before))
    # A marker may rightly leave its package out, so such a requirement promises nothing.
    for each in packages + added:
        if each.name and each.name not in absent and ";" not in each.requirement:
            installs.promised[each.name] = installs.promised.get(each.name) or each.specifier
    if matrix.repo and matrix.repo.package not in map(package_of, cell):
        installs.promised.pop(matrix.repo.package or "", None)  # the commit replaces it
    if toolchain.request.installed_torch:
        installs.promised.setdefault("torch", "")
    _override(installs, [each for each in packages if each.name in matrix.override and each.specifier])
    _swap_components(installs, cell, toolchain, before)
    return installs


def overriding(step: InstallStep, pins: Iterable[str]) -> InstallStep:
    """The step with these pins in place of whatever it, or any package, asks of the same packages."""
    wanted = {package(text).name: text for text in (*step.overrides, *pins)}
    dated = [name for name, text in wanted.items() if name and step.exclude_newer and package(text).is_pinned]
    return replace(
        step,
        requirements=tuple(wanted.get(package(text).name or text, text) for text in step.requirements),
        constraints=tuple(text for text in step.constraints if package(text).name not in wanted),
        overrides=tuple(wanted.values()),
        undated=tuple(dict.fromkeys([*step.undated, *dated])),
    )


def date_variables(cell: Mapping[str, str]) -> dict[str, str]:
    """What holds a script's own calls of pip and uv to the cell's `date`."""
    before = last_moment(cell.get("date"))
    return dict.fromkeys(("PIP_UPLOADED_PRIOR_TO", "UV_EXCLUDE_NEWER"), _time(before)) if before else {}


def _add_torch(installs: Installs, torch: TorchBuild, cap: tuple[str, ...], before: datetime | None) -> None:
    """The step depends on nothing but torch and `date`, so that one large layer serves many cells."""
    step = InstallStep("torch", tuple(torch.requirements.values()), cap)
    if torch.version is None and before is None:
        step = replace(step, index_url=torch.index_url)  # another index could offer another build
    elif torch.index_url:
        # PyTorch's index lacks some of torch's dependencies, and has upload times for none.
        step = replace(step, extra_index_urls=(torch.index_url,))
    if before:
        undated = tuple(dict.fromkeys([*torch.requirements, *_TORCH_OWN]))
        step = replace(step, exclude_newer=_time(before), undated=undated)
    installs.steps.append(step)
    installs.promised |= torch.pins
    installs.unchecked += torch.unchecked
    installs.floats |= torch.version is None


def _override(installs: Installs, packages: Iterable[Package]) -> None:
    if pins := [each.requirement for each in packages]:
        installs.steps = [
            step if step.name in _OF_TORCH else overriding(step, pins) for step in installs.steps
        ]


def _swap_components(
    installs: Installs, cell: Mapping[str, str], toolchain: Toolchain, before: datetime | None
) -> None:
    """Adds a step right after torch's, which stays shared. No later step may put torch's own pins back."""
    swapped = []
    for axis in filter(is_component, cell):
        if cell[axis] == "default":
            continue
        wanted = component_package(axis, cell[axis], toolchain)
        name = str(wanted.name)
        if other := next((each for each in cell if package_of(each) == name), None):
            raise Unsupported(f"{axis} and {other} both set {name}; keep one")
        try:
            version = component_version(wanted, cell[axis], before, toolchain)
            wanted, installs.resolved[axis] = replace(wanted, specifier=f"=={version}"), str(version)
        except Unreachable as error:
            installs.unchecked.append(f"{name} {cell[axis]} was not looked up: {error}.")
            installs.floats = True
        installs.promised[name], installs.components[axis] = wanted.specifier, name
        swapped.append(wanted)
    if swapped:
        step = _step("components", swapped, (), before)
        if toolchain.torch and toolchain.torch.index_url:
            step = replace(step, extra_index_urls=(toolchain.torch.index_url,))
        shared = [each for each in installs.steps if each.name in _OF_TORCH]
        later = [step, *(each for each in installs.steps if each not in shared)]
        installs.steps = shared + [overriding(each, step.requirements) for each in later]


def _setuptools_step(torch: TorchBuild, before: datetime | None) -> InstallStep:
    """torch.compile and extensions import setuptools, which most torch wheels do not require."""
    # Before 2.2 they also import pkg_resources.packaging, which setuptools 70 removed.
    wanted = "setuptools<70" if numbers(torch.version or "2.2") < (2, 2) else "setuptools"
    return replace(_step("setuptools", [package(wanted)], (), before), optional=True)


def _step(
    name: str, packages: list[Package], constraints: Iterable[str], before: datetime | None
) -> InstallStep:
    constraints = tuple(constraints)
    requirements = tuple(each.requirement for each in packages)
    if before is None:
        return InstallStep(name, requirements, constraints)
    pinned = [each.name for each in [*map(package, constraints), *packages] if each.name and each.is_pinned]
    undated = tuple(dict.fromkeys(pinned))
    return InstallStep(name, requirements, constraints, exclude_newer=_time(before), undated=undated)


def _with_sources(step: InstallStep, project: Project) -> InstallStep:
    return replace(
        step,
        index_url=project.index_url,
        extra_index_urls=project.extra_index_urls,
        options=project.options,
        reads_files=any(option.startswith("--find-links=.") for option in project.options),
    )


def _project_step(
    project: Project,
    packages: list[Package],
    constraints: list[str],
    before: datetime | None,
    toolchain: Toolchain,
) -> InstallStep:
    """Where only a build tells what the project needs, the axes override what any package needs."""
    step = replace(
        _with_sources(_step("project", [], constraints, before), project),
        requirements=project.local,
        options=(*project.options, *(f"--editable={path}" for path in project.editable)),
        no_deps=project.is_listed,
        reads_files=True,
    )
    torch = toolchain.torch.requirements.values() if toolchain.torch else ()
    varied = [*torch, *(each.requirement for each in packages if each.axis)]
    return step if project.is_listed else overriding(step, varied)


def _extra_step(
    extra: Extra, added: list[Package], constraints: list[str], before: datetime | None
) -> InstallStep:
    return replace(
        _step("extra", added, constraints, before),
        extra_index_urls=(extra.index,) if extra.index else (),
        no_deps=extra.no_deps,
        no_build_isolation=extra.no_build_isolation,
    )


def _pin(installs: Installs, wanted: Package, before: datetime | None, toolchain: Toolchain) -> Package:
    """A floating axis value as the version that it means now. Anything else stays as it is."""
    if wanted.axis is None or wanted.verbatim or wanted.is_pinned:
        return wanted
    version, problem = _look_up(wanted, before, toolchain.likely_python, toolchain.target, toolchain.indexes)
    if version:
        installs.resolved[wanted.axis] = version
        return replace(wanted, specifier=f"=={version}")
    if problem is None:
        python = f" for Python {toolchain.likely_python}" if toolchain.likely_python else ""
        when = f" by {before:%Y-%m-%d}" if before else ""
        raise Unsupported(f"no release of {wanted.name}{wanted.specifier}{python} is on the index{when}")
    installs.unchecked.append(f"{wanted.name} {wanted.specifier or 'latest'} was not looked up: {problem}.")
    installs.floats = True
    return wanted


@lru_cache(maxsize=4096)
def _look_up(
    wanted: Package, before: datetime | None, python: str | None, target: Target, indexes: Indexes
) -> tuple[str | None, str | None]:
    """The version, or why the index could not say. With neither, there is no such version."""
    try:
        files = indexes.project(str(wanted.name))
        if not files:
            return None, "the index does not list it"
        version = newest(available(files, before), wanted.specifier, python, target)
    except Unreachable as error:
        return None, str(error)
    return (str(version) if version else None), None


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"
