"""What a script's or a project's own requirements become in a recipe."""

import pytest

from tests.plan.planning import NATIVE


@pytest.mark.parametrize(
    ("required", "axes", "python"),
    [
        (">=3.9", "env.A: 1", None),
        (">=3.12", "env.A: 1", "3.12"),
        ("==3.10.*", "env.A: 1", "3.10"),
        ("==3.10.4", "env.A: 1", "3.10.4"),
        (">=3.12", "python: 3.9", "3.9"),
        ("<3.10", "torch: 2.0.1", "3.9"),
    ],
)
def test_requires_python_chooses_for_cells_that_name_none(plan, required, axes, python):
    assert plan(f"requires_python: '{required}'\naxes: {{{axes}}}").one(NATIVE).recipe.python == python
