"""A recipe as the commands that a person would type, for a report to hand to somebody without repromatrix."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from runner.axes.requirements import requirement_name
from runner.build.installer import install_variables, pip_options
from runner.catalog.systems import system
from runner.index.client import PYTORCH_INDEX
from runner.model import Cell, Checkout, Conda, InstallStep, Matrix, Platform, Recipe, Site, Sources
from runner.model.instructions import Instructions
from runner.wording import byte_count

Variables = Mapping[str, str | None]  # None: unset

_IMAGE_AXES = frozenset({"os", "toolkit", "flavor", "shm"})
_DATE_VARIABLES = ("PIP_UPLOADED_PRIOR_TO", "UV_EXCLUDE_NEWER")
_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\!]*\"""")
# What means something else after a variable, or ends the reader's own shell.
_NEEDS_SHELL = re.compile(r"[\n;&|()$`\\!]|^\s*(?:exit|exec|source|\.)(?:\s|$)")


def instructions(
    matrix: Matrix, cell: Cell, recipe: Recipe, versions: Mapping[str, str], site: Site, platform: Platform
) -> Instructions:
    """`versions` are those that were installed. No mirror or replaced image of the site shows."""
    is_windows = platform == "windows"
    steps = list(_merged([each for step in recipe.steps for each in _for_pip(step, versions)]))
    # Pins stand in for a `date`, but what a source build takes cannot be pinned.
    dated = next((step.exclude_newer for step in recipe.steps if step.is_tested), None)
    installs = [_install(step, dated, is_windows) for step in steps]
    if site.torch_index_url:
        mirror = re.sub(r"(?<=://)[^/]*@", "", site.torch_index_url).rstrip("/")
        installs = [line.replace(mirror, PYTORCH_INDEX) for line in installs]
    then = [f"pip uninstall -y {shlex.join(recipe.remove)}"] if recipe.remove else []
    then += _checkout(recipe.checkout) if recipe.checkout else []
    # Without the activation of conda that the recipe's own has.
    as_written = replace(recipe, setup=matrix.setup.on(platform) if recipe.setup and matrix.setup else None)
    for script, folder in _scripts(as_written):
        is_installer = re.search(r"\b(?:pip3?|uv)\b", script)
        given = {k: v for k, v in recipe.setup_variables.items() if is_installer or k not in _DATE_VARIABLES}
        line = command(script, _without_ours(given), is_windows=is_windows)
        if folder:
            line = f"cd {folder}\n{line}\ncd .." if is_windows else f"(cd {folder} && {line})"
        then.append(line)
    if any("PIP_UPLOADED_PRIOR_TO" in line for line in (*installs, *then)):
        installs.insert(0, "pip install 'pip>=26'")  # an older one would ignore the date, and say nothing
    checkout = recipe.checkout
    needs = {
        "conda": recipe.conda,
        f"a clone of {checkout and checkout.name} here": checkout and not checkout.repo.url,
        "no network once it is installed": matrix.offline,
        f"{byte_count(matrix.memory or 0)} of memory": matrix.memory,
    }
    return Instructions(
        run=matrix.run.on(platform) or "",
        variables=dict(matrix.env),
        first=tuple(_conda(recipe.conda, is_windows)) if recipe.conda else (),
        installs=tuple(installs),
        named=tuple(filter(None, (requirement_name(each) for step in steps for each in step.requirements))),
        then=tuple(then),
        image=None if recipe.conda else _image(matrix, cell, recipe, site),
        apt=recipe.apt,
        has_python=recipe.inherit and not recipe.conda,
        needs=tuple(text for text, is_set in needs.items() if is_set),
        is_windows=is_windows,
    )


def redacted(steps: Instructions, redact: Callable[[str], str]) -> Instructions:
    return replace(
        steps,
        run=redact(steps.run),
        variables={name: redact(value) for name, value in steps.variables.items()},
        first=tuple(map(redact, steps.first)),
        installs=tuple(map(redact, steps.installs)),
        then=tuple(map(redact, steps.then)),
    )


def command(script: str, variables: Variables, *, is_windows: bool = False) -> str:
    """The script with its variables, such that pasting it runs it as a cell would."""
    script = script.strip()
    if is_windows:
        quoted = {name: (value or "").replace("'", "''") for name, value in variables.items()}
        return "".join(f"$env:{name} = '{value}'\n" for name, value in quoted.items()) + script
    unset = [f"-u {name}" for name, value in variables.items() if value is None]
    words = [*(["env", *unset] if unset else [])]
    words += [f"{name}={shlex.quote(value)}" for name, value in variables.items() if value is not None]
    unquoted = _QUOTED.sub("", script)
    if any(map(_NEEDS_SHELL.search, [unquoted] if variables else unquoted.split("&&"))):
        script = f"bash -eo pipefail -c {as_argument(script)}"
    return " ".join([*words, script])


def as_argument(script: str) -> str:
    """Quoted so that it stays readable."""
    if "'" not in script:
        return shlex.quote(script)
    return f'"$(cat {here_document(script)}\n)"' if re.search(r'["$`\\!]', script) else f'"{script}"'


def here_document(text: str) -> str:
    end = "END"
    while end in text:
        end += "_"
    return f"<<'{end}'\n{text}\n{end}"


def can_pin(version: str | None) -> bool:
    """Whether an index is likely to have the version, which a build from source would not be."""
    return bool(version) and not re.search(r"\+|dev", version or "")


def _conda(conda: Conda, is_windows: bool) -> Iterator[str]:
    variables = {} if conda.cuda is None else {"CONDA_OVERRIDE_CUDA": conda.cuda}
    yield command(f"conda create -y -p ./env {shlex.join(conda.arguments)}", variables, is_windows=is_windows)
    yield "conda activate ./env"


def _checkout(checkout: Checkout) -> Iterator[str]:
    git = f"git -C {shlex.quote(checkout.name)}"
    if checkout.repo.url:
        yield f"git clone {shlex.join([checkout.repo.url, checkout.name])}"
    yield f"{git} checkout {checkout.sha}"
    yield from (f"{git} restore --source {sha} -- {shlex.quote(path)}" for path, sha in checkout.keep.items())


def _scripts(recipe: Recipe) -> Iterator[tuple[str, str | None]]:
    """Each with the folder that it runs in, if that is not the working folder."""
    if recipe.setup:
        yield recipe.setup, None
    if checkout := recipe.checkout:
        yield checkout.install.removeprefix("uv pip install . || "), shlex.quote(checkout.name)


def _without_ours(variables: Variables) -> Variables:
    return {
        name: value for name, value in variables.items() if (name, value) != ("RUST_LOG", "uv_dispatch=debug")
    }


def _for_pip(step: InstallStep, versions: Mapping[str, str]) -> Iterator[InstallStep]:
    """The step with exact versions. pip has no overrides, so those follow in a call of their own."""
    if step.optional:
        return
    overrides = [text for text in step.overrides if requirement_name(text) in versions or not versions]
    replaced = set(map(requirement_name, overrides))
    held = [text for text in step.constraints if "==" not in text and requirement_name(text) in versions]
    asked = [text for text in (*step.requirements, *held) if requirement_name(text) not in replaced]
    plain = replace(step, name="", constraints=(), overrides=(), exclude_newer=None, undated=())
    pinned, overriding = (tuple(_pinned(each, versions) for each in texts) for texts in (asked, overrides))
    if pinned or any(option.startswith("--editable") for option in step.options):
        yield replace(plain, requirements=pinned)
    if overriding:
        options = tuple(option for option in step.options if not option.startswith("--editable"))
        yield replace(plain, name="overrides", requirements=overriding, options=options)


def _merged(steps: Sequence[InstallStep]) -> Iterator[InstallStep]:
    """Neighbours with the same options as one. One that builds with what is installed must come after it."""
    for _, group in groupby(steps, lambda step: step.no_build_isolation or replace(step, requirements=())):
        first, *others = group
        by_name = {
            requirement_name(text) or text: text for step in (first, *others) for text in step.requirements
        }
        yield replace(first, requirements=tuple(by_name.values()))


def _pinned(text: str, versions: Mapping[str, str]) -> str:
    try:
        wanted = Requirement(text)
    except InvalidRequirement:
        return text
    version = versions.get(requirement_name(text) or "")
    if wanted.url or wanted.marker or re.search(r"==[^,*]*$", text) or not can_pin(version):
        return text
    wanted.specifier = SpecifierSet(f"=={version}")
    return str(wanted)


def _install(step: InstallStep, before: str | None, is_windows: bool) -> str:
    options = [
        word for each in pip_options(step, Sources()) if each != "--no-input" for word in each.split("=", 1)
    ]
    line = f"pip install {shlex.join([*options, *step.requirements])}"
    variables = {**install_variables(step), **dict(step.variables)}
    variables |= {"PIP_UPLOADED_PRIOR_TO": before} if before else {}
    return command(line, _without_ours(variables), is_windows=is_windows)


def _image(matrix: Matrix, cell: Cell, recipe: Recipe, site: Site) -> str | None:
    """The image by its public name, where the cell asks for something that pip cannot give."""
    has_own_cuda = "cuda" in (recipe.base_image or "") and not recipe.for_torch
    if not (recipe.inherit or recipe.apt or matrix.flavor or has_own_cuda or _IMAGE_AXES & set(cell)):
        return None
    if cell.get("image", "default") != "default":
        return cell["image"]
    key = next((key for key, image in site.images.items() if image == recipe.base_image), None)
    if recipe.base_image is None or key is None:
        return recipe.base_image
    return key if recipe.os is None or {":", "/"} & set(key) else system(recipe.os).image or recipe.base_image
