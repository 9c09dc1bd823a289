"""An environment's exact pins: as a file, as a recipe that makes it again, and as an order of layers."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from runner.axes.requirements import requirement_name
from runner.build.installer import pip_options
from runner.errors import BuildFailed, HostFault, Unsupported
from runner.model import Environment, InstallStep, Recipe, Sources

_LOCAL, _CONDA = "file:", "conda:"
_LARGE = 20_000_000  # bytes; a layer takes about as long to make as this takes to copy


def render_lock(recipe: Recipe, environment: Environment, sources: Sources) -> str:
    """A requirements file for pip and uv."""
    step = _locked_step(recipe, environment)
    system = recipe.base_image or environment.os
    lines = [
        f"# The packages that were installed on {system}, with Python {environment.python}. To install them:",
        "#   uv pip install --no-deps --index-strategy unsafe-best-match -r FILE",
        *(option for option in pip_options(step, sources) if "=" in option),
        *step.requirements,
        *(f"# {name} came from a local file" for name, url in environment.urls.items() if url == _LOCAL),
        *(
            f"# from conda: {name}={found.replace(' ', '=')}"
            for name, found in sorted(environment.conda.items())
        ),
    ]
    return "".join(f"{' '.join(line.splitlines())}\n" for line in lines)


def locked_versions(lock: str) -> dict[str, str]:
    """The version or URL of each package in a lock that `render_lock` wrote."""
    return dict(re.findall(r"(?m)^(\w[\w.-]*)(?:==| @ )(\S+)$", lock))


def make_again(recipe: Recipe, wanted: Environment, build: Callable[[Recipe], Environment]) -> Environment:
    """An environment that was removed or changed, from its lock if the recipe resolves differently now."""
    problem = "it has other packages"
    local = (replace(step, no_deps=True) for step in recipe.steps if step.name == "project")
    for each in (recipe, replace(recipe, steps=(_locked_step(recipe, wanted), *local), remove=())):
        try:
            built = build(each)
        except (BuildFailed, Unsupported) as error:
            problem = str(error)
            continue
        if replace(built, key=wanted.key, handle=wanted.handle) == wanted:
            return built
    raise HostFault(f"the environment was removed or changed, and could not be made again: {problem}")


def shared_layers(recipe: Recipe, environment: Environment, sizes: Mapping[str, int]) -> list[str]:
    """The packages that get a layer each, starting with those that most other locks will have too.

    Images share only their first layers. So large packages come step by step: first what a step pulled in,
    and then what it asked for, which is what an axis varies.
    """
    order: list[str] = []
    for step in recipe.steps:
        asked = set(filter(None, map(requirement_name, step.requirements)))
        needed = _dependencies(asked, environment.requires)
        large = [name for name in asked | needed if sizes.get(name, 0) >= _LARGE and name not in order]
        order += sorted(large, key=lambda name: (name in asked, name not in needed, -sizes[name], name))
    return order


def _dependencies(names: Iterable[str], requires: Mapping[str, tuple[str, ...]]) -> set[str]:
    found: set[str] = set()
    while names := {needed for name in names for needed in requires.get(name, ())} - found:
        found.update(names)
    return found


def _locked_step(recipe: Recipe, environment: Environment) -> InstallStep:
    pins = [
        f"{name} @ {url}"
        if (url := environment.urls.get(name)) not in (None, _CONDA)
        else f"{name}=={version}"
        for name, version in sorted(environment.packages.items())
        if environment.urls.get(name) not in (_LOCAL, *[_CONDA] * bool(recipe.conda))
    ]
    indexes = [url for step in recipe.steps for url in (step.index_url, *step.extra_index_urls) if url]
    return InstallStep("packages", tuple(pins), extra_index_urls=tuple(dict.fromkeys(indexes)), no_deps=True)
