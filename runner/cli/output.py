"""A report on standard output, and the exit status that goes with it."""

import sys
from typing import NoReturn

import click

from runner.model import Outcome, Report
from runner.report.formats import render

_CANNOT_RUN = (Outcome.UNSUPPORTED, Outcome.NO_HOST)


def emit(report: Report, format: str | None) -> None:
    if format or not sys.stdout.isatty():
        text = render(report, format or "md")
        click.echo(text, nl=not text.endswith("\n"))
        return
    from rich.console import Console

    from runner.report.formats.terminal import renderable

    Console().print(renderable(report), crop=False)


def finish(report: Report, format: str | None, *, check: bool = False, live: bool = True) -> NoReturn:
    """Prints the report and exits. `live` is false for a stored run, whose interruption is long past."""
    emit(report, format)
    sys.exit(130 if live and report.evidence.interrupted else _status(report, check))


def _status(report: Report, check: bool) -> int:
    if not any(cell.outcome.is_evidence for cell in report.cells):
        return 3
    unclean = any(
        cell.outcome is not Outcome.PASS and cell.outcome not in _CANNOT_RUN for cell in report.cells
    )
    return int(check and unclean)
