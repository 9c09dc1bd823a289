"""Recipes for `bug_in: install`. The install is the experiment, so each run of a cell makes its own."""

import re
import secrets
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from packaging.utils import canonicalize_name

from runner.axes.kinds import kind_of, variable_of
from runner.model import Matrix, Recipe

NOTE = "The install is what was tested: each run installed its packages anew."

# uv names what it puts into a build's own environment only in this log.
_LOG_BUILDS = {"RUST_LOG": "uv_dispatch=debug"}
_LOGGED_BUILD = re.compile(r"DEBUG Installing build requirements?: (.*)")
_ONLY_WHEELS = ("torch", "components")  # gigabytes, which a cache cannot make behave differently


def under_test(recipe: Recipe, matrix: Matrix, cell: Mapping[str, str]) -> Recipe:
    """The recipe with the cell's variables in every step."""
    variables: dict[str, str | None] = {**_LOG_BUILDS, **matrix.env}
    for axis, value in cell.items():
        if name := variable_of(axis):
            variables[name] = None if value == kind_of(axis).unset else value
    steps = (
        replace(
            step, variables=(*step.variables, *variables.items()), is_tested=step.name not in _ONLY_WHEELS
        )
        for step in recipe.steps
    )
    for_setup = {**recipe.setup_variables, **variables} if recipe.setup or recipe.checkout else {}
    checkout = recipe.checkout and replace(recipe.checkout, clean=True)
    return replace(recipe, steps=tuple(steps), checkout=checkout, setup_variables=for_setup, is_tested=True)


def before_installs(recipe: Recipe) -> Recipe:
    """The system and the Python, which a cell must have before a failed install says anything."""
    shared = ("base_image", "os", "python", "conda", "inherit", "for_torch", "apt")
    return Recipe(**{name: getattr(recipe, name) for name in shared})


def anew(recipe: Recipe) -> Recipe:
    """The recipe as no back end has built it before."""
    token = secrets.token_hex(4)
    for_setup = (
        {**recipe.setup_variables, "REPROMATRIX_INSTALL": token} if recipe.setup or recipe.checkout else {}
    )
    return replace(recipe, freshness=token, setup_variables=for_setup)


def build_dependencies(log: str) -> dict[str, str]:
    """What source builds were given, by name. Two builds may have had different versions."""
    versions = defaultdict(set)
    for line in _LOGGED_BUILD.findall(log):
        for name, version in re.findall(r"([\w.-]+)==([\w.+!]+)", line):
            versions[str(canonicalize_name(name))].add(version)
    return {name: ", ".join(sorted(found)) for name, found in sorted(versions.items())}
