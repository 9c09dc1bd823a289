"""Arguments that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from runner.app.context import Options, RunContext
    from runner.app.search import Goal
    from runner.execute.progress import Progress

F = TypeVar("F", bound=Callable[..., Any])


def _together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _complete_matrix(
    _context: click.Context, _parameter: click.Parameter, typed: str
) -> list[CompletionItem]:
    from click.shell_completion import CompletionItem

    from runner.paths import bundled

    names = {
        path.stem for folder in (Path("matrices"), bundled("matrices")) for path in folder.glob("*.yaml")
    }
    known = [CompletionItem(name) for name in sorted(names) if typed and name.startswith(typed)]
    return known or [CompletionItem(typed, type="file")]


matrix_argument = _together(
    click.argument("matrix", shell_complete=_complete_matrix),
    click.argument("words", metavar="[AXIS=VALUES]...", nargs=-1),
)

matrix_options = _together(
    click.option("--only", multiple=True, metavar="AXIS=VALUE", help="Keep only cells with this value."),
    click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="'AXIS=[V1, V2]'",
        help="Replace or add an axis or a key.",
    ),
    click.option("--repeat", type=click.IntRange(1), metavar="N", help="Runs per cell."),
    click.option(
        "--files-root",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Let `files` come from anywhere below this folder.",
    ),
)

hosts_option = click.option(
    "--hosts", type=click.Path(path_type=Path), metavar="FILE", help="The hosts file [$REPROMATRIX_HOSTS]."
)

host_options = _together(
    hosts_option,
    click.option(
        "--backend",
        type=click.Choice(["docker", "native"]),
        help="Use only hosts of this kind. `native` runs the matrix as you, with no container.",
    ),
)

env_option = click.option(
    "--env", multiple=True, metavar="NAME", help="Pass one of your variables; logs hide its value."
)

build_options = _together(
    click.option("--rebuild", is_flag=True, help="Build environments again instead of reusing them."),
    env_option,
)

format_option = click.option(
    "--format",
    type=click.Choice(["md", "json", "html", "junit", "csv"]),
    help="What goes to standard output [a table on a terminal, else md].",
)

check_option = click.option("--check", is_flag=True, help="Exit 1 unless every runnable cell passed.")

share_option = click.option(
    "--share-gpu",
    type=click.IntRange(1),
    metavar="N",
    help="Run N cells at once on a GPU, beside other people's processes too.",
)

jobs_option = click.option(
    "--jobs", "-j", type=click.IntRange(1), metavar="N", help="At most this many runs at once."
)

run_options = _together(
    host_options,
    share_option,
    jobs_option,
    click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="[results/NAME/TIME]"),
    click.option("--resume", is_flag=True, help="Continue the run in --out, or the latest one."),
    build_options,
    check_option,
    format_option,
)

steady_option = click.option("--steady", is_flag=True, help="The failure is known not to be flaky.")
search_options = _together(
    click.option(
        "--from", "start", multiple=True, metavar="AXIS=VALUE", help="A cell that is known to fail."
    ),
    click.option("--budget", type=click.IntRange(1), metavar="RUNS", help="Stop after this many runs."),
    click.option(
        "--confidence",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        help="Stop when the answer is this likely.",
    ),
    steady_option,
)


def context_from(given: dict[str, Any]) -> RunContext:
    """Loads the matrix and the hosts file, from `matrix_argument`, `matrix_options` and `hosts_option`."""
    from runner.api import load
    from runner.app.context import RunContext

    matrix = load(
        given["matrix"],
        *given.get("words", ()),
        only=given["only"],
        set=given["overrides"],
        repeat=given["repeat"],
        files_root=given["files_root"],
    )
    return RunContext.of(matrix, given["hosts"])


def options_from(given: dict[str, Any], progress: Progress) -> Options:
    """The options from whichever of `run_options` the command has."""
    from runner.app.context import Options
    from runner.cli.progress import asker

    names = ("hosts", "backend", "jobs", "out", "resume", "rebuild", "env", "share_gpu")
    return Options(
        **{name: given[name] for name in names if name in given}, progress=progress, confirm=asker()
    )


def goal_from(given: dict[str, Any]) -> Goal:
    """The goal from `search_options`."""
    from runner.app.search import Goal

    return Goal(given["start"], given["budget"], given["confidence"], given["steady"])
