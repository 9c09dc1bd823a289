"""The steps that make a recipe's environment in a container, as data for `dockerfile` and `script`."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from runner.axes.requirements import requirement_name
from runner.build.installer import install_variables, pip_variables, uv_options, without_local_paths
from runner.errors import InputError
from runner.model import COMMIT, InstallStep, Recipe, Sources

TOOLS = "/opt/repromatrix"
VENV = "/opt/env"
PACKAGE_CACHE = "/var/cache/repromatrix"  # `with-site` uses it where it is mounted
IMAGE_LABEL = "org.repromatrix.kind=environment"

_IMAGE_REFERENCE = re.compile(r"[A-Za-z0-9\[][\w.:/@\[\]+-]*")


@dataclass(frozen=True)
class Run:
    lines: tuple[str, ...]  # one command for `sh`, already quoted, split where it reads well


@dataclass(frozen=True)
class Copy:
    folder: str  # of the build context
    target: str


@dataclass(frozen=True)
class SetVariables:
    assignments: str


@dataclass(frozen=True)
class SetFolder:
    path: str


@dataclass(frozen=True)
class ImageSetting:
    """A Dockerfile instruction that only concerns an image or the builder's cache. A script skips it."""

    instruction: str
    comment: str | None = None


Action = Run | Copy | SetVariables | SetFolder | ImageSetting


@dataclass(frozen=True)
class Step:
    name: str  # what a failed build reports: "base", "python", "torch", ...
    actions: tuple[Action, ...]  # each is one instruction of a Dockerfile
    part: Literal["system", "packages", "files"] = "system"


def build_steps(recipe: Recipe, sources: Sources) -> list[Step]:
    """Ordered from the most widely shared to the least, so that one torch layer serves many cells."""
    sources = without_local_paths(sources)
    installs = list(_install_steps(recipe, sources))
    steps = [_base(recipe), *_torch_system(recipe), _python(recipe, has_installs=bool(installs))]
    steps += [step for step in installs if step.name == "torch"]
    if recipe.apt:
        steps.append(Step("system packages", (_run(f"with-site system-install {_quote(*recipe.apt)}"),)))
    steps += [step for step in installs if step.name != "torch" and step.part == "packages"]
    files = [Step("files", (Copy("files/", "/repro/"),), "files")] * bool(recipe.files)
    if late := [step for step in installs if step.part == "files"]:
        steps, files = steps + files + late, []
    if recipe.remove:
        uninstall = _run(f"with-site uv pip uninstall -- {_quote(*recipe.remove)}")
        steps.append(Step("packages", (uninstall,), "files" if late else "packages"))
    steps += files
    variables = "".join(f"{name}={_quote(value)} " for name, value in pip_variables(sources).items())
    for name in ["setup"] * (recipe.setup is not None) + [COMMIT] * (recipe.checkout is not None):
        start = _run(f"{variables}with-site bash -eo pipefail {TOOLS}/{name}/start.sh")
        steps.append(Step(name, (Copy(f"{name}/", f"{TOOLS}/{name}/"), start), "files"))
    if recipe.with_gdb:
        installs_gdb = (f"|| with-site system-install {name}" for name in ("gdb-minimal", "gdb"))
        steps.append(Step("gdb", (_run("command -v gdb", *installs_gdb, "|| command -v cuda-gdb"),), "files"))
    if recipe.os is None or "cuda" in (recipe.base_image or ""):
        why = "Last, because the classic builder never finds this instruction, or any after it, in its cache."
        steps[-1] = replace(steps[-1], actions=(*steps[-1].actions, ImageSetting("ENTRYPOINT []", why)))
    return steps


def _base(recipe: Recipe) -> Step:
    if not _IMAGE_REFERENCE.fullmatch(recipe.base_image or ""):
        raise InputError(f"{recipe.base_image!r} is not an image reference; one looks like `debian:12`")
    actions = (
        ImageSetting(f"FROM {recipe.base_image}"),
        ImageSetting("USER root"),
        ImageSetting(f"LABEL {IMAGE_LABEL}"),
        SetVariables(f"PATH={VENV}/bin:$PATH:{TOOLS} LANG=C.UTF-8"),
        Copy("tools/", f"{TOOLS}/"),
        SetFolder("/repro"),
    )
    return Step("base", actions)


def _torch_system(recipe: Recipe) -> Iterator[Step]:
    if recipe.for_torch:
        # The container toolkit prefers this libcuda to the host's, and GeForce GPUs refuse it:
        # https://github.com/NVIDIA/nvidia-container-toolkit/issues/291
        yield Step("compiler", (_run("rm -rf /usr/local/cuda*/compat", "&& with-site provide-compiler"),))


def _python(recipe: Recipe, *, has_installs: bool) -> Step:
    provide = _run(f"with-site provide-python {_quote('own' if recipe.inherit else recipe.python or 'any')}")
    name = "conda" if recipe.conda else "python"
    if conda := recipe.conda:
        cuda = "" if conda.cuda is None else f"CONDA_OVERRIDE_CUDA={_quote(conda.cuda)} "
        provide = _run(f"{cuda}with-site provide-conda", *map(_quote, conda.arguments))
    if recipe.for_torch:
        provide = _run(*provide.lines, "&& with-site provide-compiler headers")
    if not (recipe.keep and has_installs):
        return Step(name, (provide,))
    kept = _quote(*(f"--expression=/^{name}==/p" for name in recipe.keep))
    pin_kept = _run(
        f"with-site uv pip list --format=freeze > {TOOLS}/inherited.txt",
        f"&& sed -n {kept} {TOOLS}/inherited.txt > {TOOLS}/kept.txt",
    )
    return Step(name, (provide, pin_kept))


def _install_steps(recipe: Recipe, sources: Sources) -> Iterator[Step]:
    def install(step: InstallStep, *afterwards: str) -> Run:
        return _run(*_uv_install(step, sources, keeps=bool(recipe.keep)), *afterwards)

    if recipe.needs_pip and not recipe.inherit:
        pip = install(InstallStep("python", ("pip",)), "|| python -m ensurepip --default-pip")
        yield Step("python", (pip,), "packages")
    first_floating = next(filter(_floats, recipe.steps), None)
    for number, step in enumerate(recipe.steps, 1):
        is_late = any(each.reads_files for each in recipe.steps[:number])
        afterwards = ["|| true"] if step.optional else _warm_imports(step)
        actions: tuple[Action, ...] = (install(step, *afterwards),)
        if step is first_floating and recipe.freshness:
            actions = (ImageSetting(f"ARG RESOLVED_IN_RUN={_quote(recipe.freshness)}"), *actions)
        yield Step(step.name, actions, "files" if is_late else "packages")


def _uv_install(step: InstallStep, sources: Sources, *, keeps: bool) -> Iterator[str]:
    given = {**install_variables(step), **dict(step.variables)}.items()
    lists = {"constraints": step.constraints, "overrides": step.overrides}
    lists = {kind: lines for kind, lines in lists.items() if lines}
    variables = "".join(f"{name}={_quote(value)} " for name, value in given if value is not None)
    first, *rest = (
        *(f"unset {name}" for name, value in given if value is None),
        *(rf"printf '%s\n' {_quote(*lines)} > {TOOLS}/{kind}.txt" for kind, lines in lists.items()),
        f"{variables}with-site uv pip install" + "".join(f" --{kind}={TOOLS}/{kind}.txt" for kind in lists),
    )
    yield from (first, *(f"&& {line}" for line in rest))
    if keeps:
        yield f"--constraints={TOOLS}/kept.txt"
    yield from map(_quote, uv_options(step, sources))
    yield f"-- {_quote(*step.requirements)}".rstrip()


def _warm_imports(step: InstallStep) -> Iterator[str]:
    if step.name != "extra" and (names := list(filter(None, map(requirement_name, step.requirements)))):
        yield f"&& {{ python {TOOLS}/warm-imports.py {_quote(*names)} || true; }}"


def _floats(step: InstallStep) -> bool:
    is_open = bool(step.exclude_newer) or any("==" not in requirement for requirement in step.requirements)
    return (is_open or step.is_tested) and not step.optional


def _run(*lines: str) -> Run:
    return Run(lines)


def _quote(*words: str) -> str:
    """Quote values for the shell. Every value that a user wrote passes through here."""
    for word in words:
        if not word.isprintable():
            raise InputError(f"{word!r} cannot go into a Dockerfile; write it on one line, as plain text")
    return shlex.join(words)
