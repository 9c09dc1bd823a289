"""Build steps as a Dockerfile."""

from collections.abc import Sequence
from functools import cache

import jinja2

from runner.build.steps import Step, build_steps
from runner.model import Recipe, Sources
from runner.paths import bundled


def render_dockerfile(recipe: Recipe, sources: Sources) -> str:
    return render_steps(build_steps(recipe, sources))


def render_steps(steps: Sequence[Step], mounts: Sequence[str] = ()) -> str:
    """`mounts` are options for each RUN, which only BuildKit takes."""
    return _template().render(steps=steps, run=" ".join(["RUN", *mounts, ""]))


@cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(bundled("dockerfiles")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["a"] = lambda action, kind: type(action).__name__ == kind
    return templates.get_template("environment.Dockerfile.j2")
