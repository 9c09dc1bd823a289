"""Compares the catalog and the bundled matrices with the registries and indexes. Nothing is installed.

Each check yields one sentence for each difference, and raises `HostFault` if a service gives no answer.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path

import docker.errors
from uv import find_uv_bin

from runner.app.context import RunContext
from runner.backends.docker.engine import Engine, explanation
from runner.build.installer import install_variables, uv_options
from runner.catalog import cuda, torch
from runner.catalog.numbers import numbers
from runner.catalog.systems import system_python, systems
from runner.errors import HostFault
from runner.index.client import Indexes
from runner.index.listings import Distribution, Target, Unreachable, available
from runner.index.sources import site_sources
from runner.judge.build import judge_build
from runner.model import Blocked, Fleet, Host, Outcome, Recipe, Sources
from runner.plan.defaults import is_hole
from runner.plan.request import TorchRequest
from runner.plan.torch.nightlies import days_of
from runner.plan.torch.wheels import Query, builds_of
from runner.wording import series

_FLAVORS = ("runtime", "devel", "cudnn-runtime", "cudnn-devel")
_NO_SUCH_IMAGE = re.compile(r"manifest unknown|name unknown|no such manifest", re.IGNORECASE)
_RECENT_DAYS = 7


def check_images(exists: Callable[[str], bool]) -> Iterator[str]:
    """Every system's base tag, and the other flavors on the preferred system."""
    for name, system in systems().items():
        if system.image and not exists(system.image):
            yield f"{name}: there is no image {system.image}"
    for version, toolkit in cuda.toolkits().items():
        tags = [cuda.image(version, "base", os) for os in toolkit.systems]
        tags += [
            cuda.image(version, flavor, os) for flavor in _FLAVORS for os in toolkit.systems_for(flavor)[:1]
        ]
        if missing := [tag for tag in tags if not exists(tag)]:
            yield f"CUDA {version}: there is no image {series(missing, 'or', most=len(missing))}"
        later = f"{version}.{numbers(toolkit.patch)[2] + 1}"
        if toolkit.systems and exists(cuda.image(later, "base", toolkit.systems[0])):
            yield f"CUDA {version}: the catalog has the patch {toolkit.patch}, and {later} is out"


@contextlib.contextmanager
def image_lookup(fleet: Fleet, registry: str | None) -> Iterator[Callable[[str], bool]]:
    """Asks through a Docker engine, which knows each registry's address and login, and pulls nothing."""
    engines = (host for host in fleet.hosts if host.kind == "docker")
    with contextlib.closing(Engine(next(engines, Host("local", "docker", "local")))) as engine:
        engine.connect()

        def exists(image: str) -> bool:
            reference = f"{registry}/{image}" if registry else image
            with engine.faults():
                try:
                    engine.api.inspect_distribution(reference)  # type: ignore[no-untyped-call]
                except docker.errors.APIError as error:
                    if _NO_SUCH_IMAGE.search(explanation(error)):
                        return False
                    raise
            return True

        yield exists


def check_torch(indexes: Indexes, today: date) -> Iterator[str]:
    """The releases, builds, Pythons and companions for x86_64 Linux, and today's nightlies."""
    try:
        yield from _releases(indexes)
        yield from _nightlies(indexes, today)
    except Unreachable as error:
        raise HostFault(str(error)) from error


def _releases(indexes: Indexes) -> Iterator[str]:
    known = torch.releases()
    published = {file.version for file in available(indexes.project("torch"), None)}
    for version in sorted(each for each in published if not each.is_prerelease):
        if version.release > numbers(next(iter(known))) and version.public not in known:
            yield f"torch {version}: the catalog lacks this release"
    for build in _builds():
        files = {name: _wheels(name, build, indexes) for name in ("torch", *torch.COMPANIONS)}
        for release in known.values():
            where, wheels = f"torch {release.version}+{cuda.variant(build)}", files["torch"][release.version]
            if build not in ("cpu", *release.cudas):
                yield from [f"{where}: the catalog lacks this build"] if wheels else []
            elif not wheels:
                yield f"{where}: the index lacks this build"
            elif lacking := _lacking(release, files):
                yield f"{where}: the index has no wheel of {series(lacking, 'or')}"


def _lacking(release: torch.Release, files: Mapping[str, Mapping[str, list[Distribution]]]) -> list[str]:
    lacking = [
        f"it for Python {python}"
        for python in release.pythons
        if not any(wheel.suits(python, Target()) for wheel in files["torch"][release.version])
    ]
    for name, version in release.companions.items():
        if not any(numbers(each)[: len(numbers(version))] == numbers(version) for each in files[name]):
            lacking.append(f"{name} {version}")
    return lacking


def _nightlies(indexes: Indexes, today: date) -> Iterator[str]:
    expected, bases = ("cpu", *torch.nightly_variants(today)), set()
    for build in _builds():
        files = indexes.torch_project("torch", build, channel="nightly")
        recent = [
            file for file in files if any((today - day).days <= _RECENT_DAYS for day in days_of([file]))
        ]
        bases |= {file.version.base_version for file in recent}
        if bool(recent) != (build in expected):
            state = "are being built" if recent else f"were not built in the last {_RECENT_DAYS} days"
            yield f"nightlies for {cuda.variant(build)} {state}, unlike what the catalog says"
    if bases and (newest := max(bases, key=numbers)) != torch.likely_bases(today)[0]:
        yield f"nightlies are numbered {newest}, and the catalog says {torch.likely_bases(today)[0]}"


def _builds() -> list[str]:
    named = {each for release in torch.releases().values() for each in release.cudas}
    return ["cpu", *sorted(named | set(cuda.toolkits()), key=numbers)]


def _wheels(name: str, build: str, indexes: Indexes) -> dict[str, list[Distribution]]:
    wheels = defaultdict(list)
    for file in builds_of(name, Query(TorchRequest(name), build, Target(), ()), indexes):
        if file.suits(None, Target()):
            wheels[file.version.public].append(file)
    return wheels


def check_matrices(contexts: Iterable[RunContext]) -> Iterator[str]:
    """Whether each cell that the catalog allows is on the indexes; on Linux, with all its dependencies."""
    for context in contexts:
        yield from dict.fromkeys(f"{context.matrix.name}: {each}" for each in _matrix_problems(context))


def _matrix_problems(context: RunContext) -> Iterator[str]:
    planner, sources = context.planner(), site_sources(context.fleet.site)
    recipes = {}
    for cell in context.cells():
        placed = planner.check(cell) or planner.portable(cell)
        if isinstance(placed, Blocked):
            if placed.outcome is Outcome.UNSUPPORTED and not is_hole(context.matrix, cell):
                yield placed.reason
        elif placed.unchecked:
            raise HostFault(placed.unchecked[0])
        elif placed.recipe.steps:
            recipes[placed.recipe.steps, placed.recipe.python] = placed.recipe
    yield from filter(None, (_problem(recipe, sources) for recipe in recipes.values()))


def _problem(recipe: Recipe, sources: Sources) -> str | None:
    """Why torch, or a package beside it, cannot be had. That a grid's pins exclude each other is normal."""
    base = [each for step in recipe.steps if step.name == "torch" for each in step.requirements]
    others = [
        each
        for step in recipe.steps
        if step.name != "torch" and not step.optional
        for each in step.requirements
    ]
    whole = _unresolvable([*base, *others], recipe, sources)
    if whole is None or len(others) < 2:
        return whole
    return next(filter(None, (_unresolvable([*base, each], recipe, sources) for each in others)), None)


def _unresolvable(requirements: list[str], recipe: Recipe, sources: Sources) -> str | None:
    steps = recipe.steps
    urls = (url for step in steps for url in (step.index_url, *step.extra_index_urls) if url)
    whole = replace(steps[-1], index_url=None, extra_index_urls=tuple(dict.fromkeys(urls)))
    python = recipe.python or system_python(recipe.os)
    command = [find_uv_bin(), "pip", "compile", "-", "--no-config", *uv_options(whole, sources)]
    command += [
        f"--python={sys.executable}",
        "--no-python-downloads",
        "--python-platform=x86_64-manylinux_2_28",
    ]
    command += [f"--python-version={python}"] if python else []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "constraints.txt").write_text("\n".join(whole.constraints), encoding="utf-8")
        done = subprocess.run(
            [*command, "--constraints=constraints.txt"],
            input="\n".join(requirements),
            cwd=folder,
            env={
                **os.environ,
                **install_variables(whole),
                **({"SSL_CERT_FILE": str(sources.ca_bundle)} if sources.ca_bundle else {}),
            },
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    if done.returncode == 0:
        return None
    verdict = judge_build(whole.name, done.stderr)
    if verdict.host_fault:
        raise HostFault(verdict.reason)
    return verdict.reason
