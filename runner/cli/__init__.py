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
_COMMANDS = {
    "run": ("run", "Run every cell and report what the failure tracks."),
    "search": ("run", "Reach the finding in as few runs as possible."),
    "bisect": ("run", "Find the release, nightly or day where it broke or was fixed."),
    "shrink": ("run", "Find the package to blame, between a working and a failing environment."),
    "plan": ("preview", "List cells, environments and hosts, and build nothing."),
    "render": ("preview", "Write the Dockerfiles with their build contexts."),
    "report": ("report", "Report on stored runs, merging several."),
    "explain": ("report", "Analyse results that were gathered by hand."),
    "init": ("init", "Print a draft matrix, from nothing or from a bug report."),
    "shell": ("run", "Open a shell in one cell's environment."),
    "hosts": ("hosts", "Show each host, its GPUs and what is wrong with it."),
    "post": ("post", "Put a report in a GitHub issue comment."),
    "clean": ("hosts", "Free the disk space that environments take."),
    "schema": ("init", "Print the JSON Schema of the matrix or hosts file."),
    "ci": ("ci", "The steps of the GitHub workflow."),
}
_INTERRUPTED = 130
_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NOT_WRITTEN = 3  # as when the run's folder cannot be written
_SAME_SIGNAL_SECONDS = 1  # make and CI runners pass a signal on, so one Ctrl-C may arrive twice


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"runner.cli.{_COMMANDS[cmd_name][0]}")
        return cast(click.Command, getattr(module, f"{cmd_name}_command"))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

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
    epilog="""\b
Examples:
  repromatrix run flask_werkzeug     a bundled real bug; needs no Docker and no GPU
  repromatrix init > bug.yaml        draft a matrix of your own
  repromatrix search bug.yaml        find the answer without running every cell""",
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
