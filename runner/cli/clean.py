from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from runner.cli import options
from runner.errors import HostFault

if TYPE_CHECKING:
    from runner.backends.base import Leftover
    from runner.execute.hosts import ConnectedHost


@click.command("clean", epilog="\b\nExample:\n  repromatrix clean --dry-run")
@options.host_options
@click.option("--dry-run", is_flag=True, help="Only show what would be removed.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first, even on a terminal.")
def command(hosts: Path | None, backend: str | None, dry_run: bool, yes: bool) -> None:
    """Remove the environments, images and downloads that repromatrix made. Results are kept."""
    from rich.filesize import decimal

    from runner.app import clean
    from runner.cli.progress import asker
    from runner.execute.hosts import open_hosts_to_clean
    from runner.spec.hosts import load_fleet

    if not dry_run:
        clean.check_not_in_use()
    with open_hosts_to_clean(load_fleet(hosts), backend) as connected:
        found = [(host.name, each) for host in connected for each in _leftovers(host)]
        found += [("local", each) for each in clean.cached_files()]
        if not found:
            click.echo("There is nothing to remove.")
            return
        for host, leftover in found:
            click.echo(f"{decimal(leftover.size):>10}  {host}: {leftover.description}")
        click.echo(f"{decimal(sum(leftover.size for _, leftover in found)):>10}  in all")
        ask = None if yes else asker()
        if dry_run or (ask and not ask("Remove these?")):
            return
        clean.check_not_in_use()  # the question may have waited long
        click.echo(f"Removed {sum(_remove(leftover) for _, leftover in found)} of {len(found)}.")


def _leftovers(host: ConnectedHost) -> list[Leftover]:
    try:
        if not host.info.usable:
            raise HostFault(host.info.problems[0].what)
        return host.backend.leftovers()
    except HostFault as fault:
        click.echo(f"left out host {host.name}: {fault}", err=True)
        return []


def _remove(leftover: Leftover) -> bool:
    try:
        leftover.remove()
    except (HostFault, OSError) as error:
        click.echo(f"kept {leftover.description}: {error}", err=True)
        return False
    return True
