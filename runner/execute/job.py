"""The job of a cell: its script, variables and limits."""

from collections.abc import Mapping

from runner.axes.kinds import kind_of, variable_of
from runner.axes.values import parse_size
from runner.backends.base import Job
from runner.model import Cell, Environment, Gpu, Matrix, Platform, Recipe
from runner.plan.installs import date_variables
from runner.plan.project import activated

# Without these a segfault is silent, and a killed process loses what it printed.
_DEFAULT_VARIABLES = {"PYTHONFAULTHANDLER": "1", "PYTHONUNBUFFERED": "1"}


def _variables(matrix: Matrix, cell: Cell) -> dict[str, str | None]:
    variables: dict[str, str | None] = {**_DEFAULT_VARIABLES, **date_variables(cell), **matrix.env}
    for axis, value in cell.items():
        if name := variable_of(axis):
            variables[name] = None if value == kind_of(axis).unset else value
    return variables


def job_for(
    matrix: Matrix,
    cell: Cell,
    recipe: Recipe,
    environment: Environment,
    gpus: tuple[Gpu, ...],
    platform: Platform,
    run_id: str,
    secrets: Mapping[str, str],
) -> Job:
    labelled = set(map(variable_of, cell))
    script, variables = matrix.run.on(platform) or "", _variables(matrix, cell)
    return Job(
        run_id=run_id,
        name=f"rm-{run_id}-{cell.key}",
        recipe=recipe,
        environment=environment,
        script=activated(script, variables) if recipe.conda else script,
        variables=variables,
        secrets={name: value for name, value in secrets.items() if name not in labelled},
        gpus=gpus,
        timeout=matrix.timeout,
        memory=matrix.memory,
        shm=parse_size(cell["shm"]) if "shm" in cell else matrix.shm,
        offline=matrix.offline,
    )
