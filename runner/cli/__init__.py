"""The command line: the only layer that prints or exits."""

import contextlib
import errno
import gc
import io
import os
import signal
import sys
import time
from importlib import import_module
from typing import Any, cast

import click

from runner.errors import RepromatrixError
from runner.version import __version__

# Each command's module, which holds NAME_command, and its summary: --help imports none of them.
_GROUPS = {
    "Find the cause": {
        "triage": ("run", "Do all of the following that apply, and write one report."),
        "run": ("run", "Run every combination, and say what the failure tracks."),
        "search": ("run", "Reach that answer in as few runs as possible."),
        "bisect": ("run", "Find the release, nightly, day or commit where it changed."),
        "shrink": ("run", "Find the package to blame between two environments."),
        "diagnose": ("diagnose", "Find the stack frame, operator or kernel behind a finding."),
    },
    "Read and share": {
        "report": ("report", "Report on stored runs, merging several."),
        "explain": ("report", "Analyse a table of results from an issue thread."),
        "post": ("post", "Put a report in a GitHub issue comment."),
    },
    "Prepare": {
        "init": ("init", "Draft a matrix, from nothing or from a bug report."),
        "plan": ("preview", "Show what would run and where, and build nothing."),
        "hosts": ("hosts", "Show each host, its GPUs and what is wrong with it."),
    },
}
_OTHERS = {"shell": "run", "render": "preview", "clean": "hosts", "schema": "init", "ci": "ci"}
_MODULES = {name: module for group in _GROUPS.values() for name, (module, _) in group.items()} | _OTHERS
_INTERRUPTED = 130
_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NOT_WRITTEN = 3  # as when the run's folder cannot be written
_SAME_SIGNAL_SECONDS = 1  # make and CI runners pass a signal on, so one Ctrl-C may arrive twice


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"runner.cli.{_MODULES[cmd_name]}")
        return cast(click.Command, getattr(module, f"{cmd_name}_command"))

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Fits a terminal of 24 lines."""
        lines = [f"Usage: {ctx.command_path} [--version] COMMAND [--help] [ARGS]...", str(self.help), ""]
        for title, group in _GROUPS.items():
            lines += [f"{title}:", *(f"  {name:<10}{summary}" for name, (_, summary) in group.items())]
        formatter.write("\n".join([*lines, f"Also: {', '.join(_OTHERS)}.", "", str(self.epilog)]))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except RepromatrixError as error:
            click.echo(str(error), err=True)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(_INTERRUPTED)


@click.group(
    "repromatrix",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="""\
Examples: repromatrix run flask_werkzeug      (a real bug; needs no Docker)
          repromatrix triage repro.py torch=2.0.1,2.1.0 gpu=any""",
)
@click.version_option(__version__, prog_name="repromatrix")
def cli() -> None:
    """Run a bug's reproducer across environments, and learn what the failure tracks."""


def main() -> None:
    # Reports hold ✅ and ≥, which a redirected Windows console or a C locale cannot encode.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    # A cancelled CI job or a closed terminal must clean up just as Ctrl-C does; nohup is respected.
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _interrupt)
    # The analysis multiplies small matrices, and a pool of BLAS threads would only take cores from cells.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Nearly every object made here lives to the end, so looking for garbage often, or at exit, is waste.
    gc.set_threshold(100_000)
    try:
        cli(prog_name="repromatrix")
    except OSError as error:
        if error.errno not in _CANNOT_WRITE:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try the rest again as it exits
        with contextlib.suppress(OSError):
            click.echo(f"cannot write {error.filename or 'the output'}: {error.strerror}", err=True)
        sys.exit(_NOT_WRITTEN)
    finally:
        gc.freeze()


def _interrupt(_number: int, _frame: object) -> None:
    """Starts the clean-up. A later Ctrl-C or SIGTERM ends the process without waiting for it."""
    first = time.monotonic()

    def exit_now(_number: int, _frame: object) -> None:
        if time.monotonic() - first > _SAME_SIGNAL_SECONDS:
            show_cursor = b"\x1b[?25h" * os.isatty(2)  # live progress hides it
            with contextlib.suppress(OSError):
                os.write(2, show_cursor + b"stopped without cleaning up; --resume ends what a run left\n")
            os._exit(_INTERRUPTED)

    signal.signal(signal.SIGINT, exit_now)
    signal.signal(signal.SIGTERM, exit_now)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda *_: None)
    raise KeyboardInterrupt
