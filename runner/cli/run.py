"""The commands that run cells: `run`, `search`, `bisect`, `shrink`, `triage` and `shell`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from runner.axes.kinds import MATRIX_KINDS
from runner.axes.values import parse_duration
from runner.cli import options
from runner.errors import InputError
from runner.wording import series

if TYPE_CHECKING:
    from runner.app.context import Options, RunContext
    from runner.model import Report

RunStrategy = Callable[["RunContext", "Options", dict[str, Any]], "Report"]

STRATEGIES: dict[str, RunStrategy] = {}  # by command; the workflow can run each of them
_BISECTABLE = [kind.usage + " as listed" * (not kind.step) for kind in MATRIX_KINDS if kind.is_bisectable]


def _strategy(
    name: str, load: Callable[[dict[str, Any]], RunContext] = options.context_from
) -> Callable[[RunStrategy], Callable[..., None]]:
    """Lists a function in `STRATEGIES`, and wraps it to show progress, print its report and exit."""

    def register(function: RunStrategy) -> Callable[..., None]:
        @wraps(function)
        def callback(**given: Any) -> None:
            from runner.cli import output, progress

            with progress.shown() as shown:
                report = function(load(given), options.options_from(given, shown), given)
            output.finish(report, given["format"], check=given["check"])

        STRATEGIES[name] = function
        return callback

    return register


@click.command(
    "run",
    epilog="""\b
Examples:
  repromatrix run vit_h_14 --hosts hosts.yaml
  repromatrix run bug.yaml --only cuda=11.8 --set 'torch=[2.0.0, 2.0.1]' --repeat 5
  repromatrix run bug.yaml --resume --format html > report.html""",
)
@options.matrix_argument
@options.matrix_options
@options.steady_option
@click.option(
    "--no-confirm", is_flag=True, help="Make no runs beyond the grid, even if the finding is in doubt."
)
@options.run_options
@_strategy("run")
def run_command(context: RunContext, how: Options, given: dict[str, Any]) -> Report:
    """Run every cell of MATRIX, and report what the failure tracks.

    MATRIX is a path, or a name in matrices/ or among the bundled examples.
    """
    from runner.app.run import run_grid

    return run_grid(context, how, steady=given["steady"], confirm=not given["no_confirm"])


@click.command(
    "search",
    epilog="""\b
Examples:
  repromatrix search bug.yaml --budget 40
  repromatrix search bug.yaml --from gpu=A10G --from cuda=11.8 --steady""",
)
@options.matrix_argument
@options.search_options
@options.matrix_options
@options.run_options
@_strategy("search")
def search_command(context: RunContext, how: Options, given: dict[str, Any]) -> Report:
    """Reach the finding for MATRIX in as few runs as possible."""
    from runner.app.search import search

    return search(context, how, options.goal_from(given))


@click.command(
    "bisect",
    epilog="""\b
Examples:
  repromatrix bisect flask_werkzeug --axis pip.flask --only pip.werkzeug=3.0.0
  repromatrix bisect bug.yaml --axis torch --set 'torch=[2023-11-01, 2023-12-01]'""",
)
@options.matrix_argument
@click.option("--axis", help=f"{series(_BISECTABLE, 'or', most=20)} [the one that varies].")
@options.search_options
@options.matrix_options
@options.run_options
@_strategy("bisect")
def bisect_command(context: RunContext, how: Options, given: dict[str, Any]) -> Report:
    """Find where, on one axis of MATRIX, the failure begins or ends.

    Every release, nightly, day or commit between the axis's lowest and highest value is a candidate.
    """
    from runner.app.search import bisect

    return bisect(context, how, options.goal_from(given), given["axis"])


def _matrix_or_run(given: dict[str, Any]) -> RunContext:
    from runner.app.stored import context_of_run
    from runner.store.open import is_stored_run

    if given["good"] or given["bad"] or not is_stored_run(Path(given["matrix"])):
        return options.context_from(given)
    if given["overrides"] or given.get("words") or given["files_root"]:
        raise InputError("a stored run has its own matrix; to change it, use --good and --bad with a matrix")
    return context_of_run(Path(given["matrix"]), given["hosts"])[0]


_paste = click.Path(allow_dash=True, path_type=Path)


@click.command(
    "shrink",
    epilog="""\b
Examples:
  repromatrix shrink repro.py --good works.txt --bad fails.txt
  repromatrix shrink results/bug""",
)
@options.matrix_argument
@click.option(
    "--good", type=_paste, metavar="FILE", help="What works: `pip freeze`, or anything `init` reads."
)
@click.option("--bad", type=_paste, metavar="FILE", help="What fails.")
@options.search_options
@options.matrix_options
@options.run_options
@_strategy("shrink", _matrix_or_run)
def shrink_command(context: RunContext, how: Options, given: dict[str, Any]) -> Report:
    """Find the fewest package changes that turn a working environment into a failing one.

    MATRIX gives the reproducer, and --good and --bad the two environments. Or name a run's folder instead,
    to start from its nearest passing and failing cells.
    """
    from runner.app.search import start_of
    from runner.app.shrink import shrink, shrink_run, stored_report
    from runner.draft.ends import pasted_ends
    from runner.store.open import is_stored_run

    goal, run = options.goal_from(given), Path(given["matrix"])
    if given["good"] and given["bad"]:
        matrix, good, bad = pasted_ends(
            context.matrix, given["good"], given["bad"], start_of(goal, context.matrix)
        )
        return shrink(replace(context, matrix=matrix), how, goal, good, bad)
    if given["good"] or given["bad"] or not is_stored_run(run):
        raise InputError(
            "shrink needs both --good FILE and --bad FILE, or a run's folder instead of a matrix"
        )
    context = replace(
        context, matrix=replace(context.matrix, repeat=given["repeat"] or context.matrix.repeat)
    )
    return shrink_run(context, how, goal, stored_report(run, given["only"], goal.start))


@click.command(
    "triage",
    epilog="""\b
Examples:
  repromatrix triage repro.py flask=2.2.2 werkzeug=2.2.3..3.0.6 --repo werkzeug
  repromatrix triage repro.py date=2022-01-01,2022-06-01 --max-time 30m""",
)
@options.matrix_argument
@click.option("--repo", metavar="PATH", help="A clone, or the address, of the package that you suspect.")
@click.option("--max-time", type=parse_duration, metavar="TIME", help="Stop after this long, such as 2h.")
@options.search_options
@options.matrix_options
@options.run_options
@_strategy("triage")
def triage_command(context: RunContext, how: Options, given: dict[str, Any]) -> Report:
    """Go from MATRIX down to the release, the package, the commit and the operator, as far as it can.

    --budget and --max-time hold for all steps together, and --resume goes on where they stopped.
    """
    from runner.app.triage import triage

    return triage(context, how, options.goal_from(given), given["repo"], given["max_time"])


@click.command(
    "shell",
    epilog="\b\nExample:\n  repromatrix shell flask_werkzeug --only flask=2.2.2 --only werkzeug=3.0.0",
)
@options.matrix_argument
@options.matrix_options
@options.host_options
@options.share_option
@options.build_options
def shell_command(**given: Any) -> None:
    """Open a shell in one cell of MATRIX, with its files, variables and GPU. Choose it with --only."""
    from runner.app.shell import open_shell
    from runner.cli import progress

    sys.exit(open_shell(options.context_from(given), options.options_from(given, progress.Lines())))
