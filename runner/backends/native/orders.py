"""Recipes and jobs as orders for the agent."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.agent.environments import digest
from runner.agent.orders import BuildOrder, RunOrder
from runner.backends.base import Job
from runner.build.installer import (
    install_variables,
    pip_options,
    pip_variables,
    uv_options,
    without_local_paths,
)
from runner.model import InstallStep, Recipe, Sources
from runner.repo.archive import archive_of

# Raise this when environments that older releases built must not be reused.
_LAYOUT = 2


def lookup_order(recipe: Recipe, sources: Sources) -> dict[str, Any]:
    """As much of a build order as it takes to find the environment."""
    key = digest(_LAYOUT, recipe.key, sources.index_url, sources.extra_index_urls, sources.find_links)
    return {"key": key, "python": recipe.python, "inherit": recipe.inherit}


def build_order(recipe: Recipe, sources: Sources, deliver: Callable[[Path], str]) -> dict[str, Any]:
    """The order to build the recipe. `deliver` makes a file available on the host, and gives its path."""
    order = BuildOrder(
        **lookup_order(recipe, sources),
        conda={"arguments": recipe.conda.arguments, "cuda": recipe.conda.cuda} if recipe.conda else None,
        keep=list(recipe.keep),
        apt=list(recipe.apt),
        steps=[_step(step, sources) for step in recipe.steps],
        pip_step=_step(InstallStep("pip", ("pip",)), sources) if recipe.needs_pip else None,
        remove=list(recipe.remove),
        files=[
            {"name": file.name, "source": deliver(file.source), "executable": file.executable}
            for file in recipe.files
        ],
        setup=recipe.setup,
        setup_variables=_setup_variables(recipe, sources),
        checkout=_checkout(recipe, sources, deliver),
        network={**sources.tuning, **sources.proxies},
        netrc=sources.netrc,
        ca_bundle=deliver(sources.ca_bundle) if sources.ca_bundle else None,
    )
    return vars(order)


def run_order(job: Job, folder: str) -> dict[str, Any]:
    order = RunOrder(
        run_id=job.run_id,
        folder=folder,
        script=job.script,
        variables=job.all_variables,
        gpus=[gpu.id for gpu in job.gpus],
        timeout=job.timeout,
        memory=job.memory,
        shm=job.shm,
        offline=job.offline,
    )
    return vars(order)


def _checkout(recipe: Recipe, sources: Sources, deliver: Callable[[Path], str]) -> dict[str, Any] | None:
    if (checkout := recipe.checkout) is None:
        return None
    archive = archive_of(checkout)
    return {
        **{
            name: getattr(checkout, name)
            for name in ("name", "sha", "package", "install", "clean", "keeps_pip")
        },
        "base": lookup_order(replace(recipe, checkout=None), sources)["key"],
        "archive": deliver(archive.path),
        "repository": digest(checkout.repo.path),
        "dependencies": archive.dependencies,
        "variables": {**archive.variables, **_setup_variables(recipe, sources)},
    }


def _setup_variables(recipe: Recipe, sources: Sources) -> dict[str, str | None]:
    if "PIP_UPLOADED_PRIOR_TO" not in recipe.setup_variables:
        return {**pip_variables(sources), **recipe.setup_variables}
    # pip takes a local file whatever its date, so it gets no local sources, and no config file.
    remote = pip_variables(without_local_paths(sources))
    return {**remote, "PIP_CONFIG_FILE": "/dev/null", **recipe.setup_variables}


def _step(step: InstallStep, sources: Sources) -> dict[str, Any]:
    return {
        "name": step.name,
        "requirements": list(step.requirements),
        "constraints": list(step.constraints),
        "overrides": list(step.overrides),
        "optional": step.optional,
        "variables": {**install_variables(step), **dict(step.variables)},
        "uv_options": uv_options(step, sources),
        "pip_options": None if step.exclude_newer else pip_options(step, sources),
    }
