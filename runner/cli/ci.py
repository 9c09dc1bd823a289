"""The workflow's steps. Its inputs arrive in variables, so that no script ever holds them."""

import contextlib
import json
import os
import secrets
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from runner.cli import options, run
from runner.errors import InputError
from runner.github.actions import Inputs, add_summary, set_outputs
from runner.model import Axes

_REPORTS = {"report.md": "md", "results.json": "json", "report.html": "html", "junit.xml": "junit"}


def _input(name: str, **settings: Any) -> Callable[[options.F], options.F]:
    return click.option(f"--{name}", envvar=f"INPUT_{name.upper()}", show_envvar=True, **settings)


def _inputs(function: options.F) -> options.F:
    for option in (
        _input("options", default="", help="Further flags of that command, quoted as in a shell."),
        _input("overrides", default="", help="'AXIS=[V1, V2]'; several go on separate lines or after `;`."),
        _input("command", type=click.Choice(list(run.STRATEGIES)), default="run"),
        _input("matrix", required=True, help="A path or a name."),
    ):
        function = option(function)
    return function


_folder = _input(
    "folder", required=True, type=click.Path(file_okay=False, path_type=Path), help="For artifacts."
)


@click.group(
    "ci",
    epilog="""\b
Example:
  export INPUT_MATRIX=bug.yaml INPUT_FOLDER=out
  repromatrix ci plan --runners '{"A100": "gpu-a100"}'
  repromatrix ci shard --shard shard-1
  repromatrix ci merge""",
)
def ci_command() -> None:
    """The steps of the GitHub workflows, which also run anywhere else."""


@ci_command.command("plan")
@_inputs
@_input("runners", default="", help="JSON: each GPU type, or `default`, with its runner's labels.")
@_folder
def plan_step(runners: str, folder: Path, **typed: Any) -> None:
    """Check the inputs, and decide on one job for each GPU type."""
    from runner.app.search import bisected_axis
    from runner.execute.progress import Progress
    from runner.github.plan import make_plan, write_plan
    from runner.github.runners import parse_runners

    inputs = Inputs(**typed)
    given = _parsed(inputs)
    # The hosts file may exist only on the runners that have the GPUs.
    hosts = given["hosts"] if given["hosts"] and given["hosts"].exists() else None
    context = options.context_from({**given, "hosts": hosts})
    if "axis" in given:
        bisected_axis(context.matrix, given["axis"])
    how = options.options_from(given, Progress())
    plan = make_plan(context, how, typed["command"], parse_runners(runners), check=given["check"])
    write_plan(plan, folder)
    jobs = [{"id": shard.id, "name": shard.name, "labels": shard.labels} for shard in plan.shards]
    click.echo(set_outputs({"shards": json.dumps(jobs), "prefix": inputs.artifact_prefix(runners)}), nl=False)


@ci_command.command("shard")
@_inputs
@_input("shard", required=True, help="The id of one of the plan's jobs.")
@_folder
def shard_step(shard: str, folder: Path, **typed: Any) -> None:
    """Run one job's cells. Failing cells are results: the exit status is 0 once they are stored."""
    from runner.cli import progress
    from runner.github.plan import read_plan

    given = _parsed(Inputs(**typed))
    given["out"] = folder / shard
    shards = {each.id: each for each in read_plan(folder).shards}
    if shard not in shards:
        raise InputError(f"the plan has no job {shard!r}; it has {', '.join(shards) or 'none'}")
    context = options.context_from(given)
    given["start"] = _start_on(shards[shard].only, given.get("start", ()), context.matrix.axes)
    context = replace(context, matrix=shards[shard].narrowed(context.matrix))
    with _commands_stopped(err=True), progress.shown() as shown:
        report = run.STRATEGIES[typed["command"]](context, options.options_from(given, shown), given)
    if report.evidence.interrupted:
        raise KeyboardInterrupt


@ci_command.command("merge")
@_folder
def merge_step(folder: Path) -> None:
    """Merge whatever the jobs sent into reports in the folder, and into the job's summary."""
    from runner.cli.output import finish
    from runner.github.merge import merge_shards
    from runner.github.plan import read_plan
    from runner.report.formats import render

    plan = read_plan(folder)
    report = merge_shards(plan, folder)
    texts = {name: render(report, format) for name, format in _REPORTS.items()}
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8", errors="replace")
    add_summary(texts["report.md"])
    set_outputs({"reported": "true"})
    with _commands_stopped(err=False):
        finish(report, "md", check=plan.check, live=False)


@ci_command.command("catalog")
@click.argument("part", type=click.Choice(["images", "torch", "matrices"]))
@options.hosts_option
@click.option("--registry", metavar="HOST", help="A mirror that has the images under their own names.")
def catalog_step(part: str, hosts: Path | None, registry: str | None) -> None:
    """Compare the catalog with the registries and indexes. Exits with 1 where they differ."""
    from datetime import date

    from runner.api import load
    from runner.app.context import RunContext
    from runner.cli.progress import one_line
    from runner.github import catalog_check
    from runner.index.client import Indexes
    from runner.index.sources import site_sources
    from runner.paths import bundled
    from runner.spec.hosts import load_fleet
    from runner.spec.matrix import EXAMPLES

    fleet, found = load_fleet(hosts), 0
    with contextlib.ExitStack() as stack:
        if part == "images":
            differences = catalog_check.check_images(
                stack.enter_context(catalog_check.image_lookup(fleet, registry))
            )
        elif part == "torch":
            differences = catalog_check.check_torch(Indexes(site_sources(fleet.site)), date.today())
        else:
            paths = (bundled("matrices") / f"{name}.yaml" for name in EXAMPLES)
            differences = catalog_check.check_matrices(RunContext.of(load(path), hosts) for path in paths)
        for difference in differences:
            found += 1
            click.echo(line := f"- {one_line(difference)}")
            add_summary(f"{line}\n")
    if found:
        raise click.exceptions.Exit(1)
    click.echo(f"{part}: no differences")


def _parsed(inputs: Inputs) -> dict[str, Any]:
    """The inputs as the command itself reads them, so that every one of its flags works here."""
    chosen: click.Command = getattr(run, f"{inputs.command}_command")
    try:
        given = chosen.make_context(inputs.command, inputs.arguments()).params
    except click.UsageError as error:
        raise InputError(error.format_message(), "options") from None
    if flag := next((name for name in ("out", "resume", "format") if given[name]), None):
        raise InputError(
            f"the workflow decides where and how results are kept; leave out --{flag}", "options"
        )
    return given


def _start_on(only: Axes, start: tuple[str, ...], listed: Axes) -> tuple[str, ...]:
    """The --from values for a job with only these values: none, if they name another job's."""
    from runner.spec.selection import parse_assignments

    named = [argument for argument in start if argument.partition("=")[0].strip().lower() in only]
    chosen = parse_assignments("--from", named, {axis: (*listed.get(axis, ()), *only[axis]) for axis in only})
    return start if all(set(values) <= set(only[axis]) for axis, values in chosen.items()) else ()


@contextlib.contextmanager
def _commands_stopped(*, err: bool) -> Iterator[None]:
    """Keeps GitHub's runner from obeying workflow commands in the reproducer's output, which we quote."""
    if "GITHUB_ACTIONS" not in os.environ:
        yield
        return
    word = secrets.token_hex(16)
    click.echo(f"::stop-commands::{word}", err=err)
    try:
        yield
    finally:
        click.echo(f"::{word}::", err=err)
