"""`hosts` and `clean`."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from runner.cli import options
from runner.errors import HostFault

if TYPE_CHECKING:
    from runner.app.host_test import HostTest
    from runner.backends.base import Leftover
    from runner.execute.hosts import ConnectedHost
    from runner.model import Gpu, HostInfo


@click.command(
    "hosts",
    epilog="\b\nExamples:\n  repromatrix hosts --test\n  repromatrix hosts --hosts hosts.yaml --check",
)
@options.host_options
@click.option("--format", type=click.Choice(["json"]), help="Print JSON instead of text.")
@click.option("--check", is_flag=True, help="Exit 1 if a host has a problem.")
@click.option(
    "--test", is_flag=True, help="Run one real cell on each host. Exit 1 if one fails, 3 if none has a GPU."
)
def hosts_command(
    hosts: Path | None, backend: str | None, format: str | None, check: bool, test: bool
) -> None:
    """Show each host, its GPUs and what is wrong with it, with the fix."""
    from dataclasses import asdict

    from runner.execute.hosts import open_hosts
    from runner.spec.hosts import load_fleet

    def tell_native() -> None:
        click.echo("No Docker engine answered here, so cells would run natively.", err=True)

    with open_hosts(load_fleet(hosts), backend, tell_native) as connected:
        infos = [host.info for host in connected]
        lines = {host.name: _lines(host) for host in connected}
    tests = _run_tests(infos, hosts, backend) if test else {}
    if format:
        tested = {name: {"test": asdict(each)} for name, each in tests.items()}
        listed = [asdict(info) | tested.get(info.name, {}) for info in infos]
        click.echo(json.dumps({"format": 1, "hosts": listed}, indent=2))
    else:
        for name, each in tests.items():
            lines[name] += _test_lines(each)
        click.echo("\n\n".join("\n".join(each) for each in lines.values()))
    if (check or test) and (
        any(info.problems for info in infos) or any(each.problem for each in tests.values())
    ):
        sys.exit(1)
    sys.exit(3 if test and not any(each.on_gpu for each in tests.values()) else 0)


def _run_tests(infos: list[HostInfo], hosts: Path | None, backend: str | None) -> dict[str, HostTest]:
    from runner.app.context import Options
    from runner.app.host_test import run_host_tests
    from runner.cli import progress

    with progress.shown() as shown:
        return run_host_tests(infos, Options(hosts, backend, progress=shown))


def _test_lines(test: HostTest) -> list[str]:
    from runner.cli.progress import one_line

    if not test.on_gpu and not test.problem:
        return ["  test: a cell without a GPU ran; cells that need one cannot run here"]
    had = [f"{axis} {test.resolved[axis]}" for axis in ("torch", "cuda", "gpu") if axis in test.resolved]
    lines = [f"  test: {'failed' if test.problem else 'passed'}" + (f" ({', '.join(had)})" if had else "")]
    lines += [f"    {name}: {result}" for name, result in test.steps.items()]
    if test.problem:
        lines += [f"  problem: {test.problem.what}", f"  fix: {test.problem.fix}"]
        lines += [f"  log: {test.log}"] if test.log else []
    return list(map(one_line, lines))


def _lines(host: ConnectedHost) -> list[str]:
    info = host.info
    lines = [f"{info.name}: {info.kind}, {host.config.address}"]
    if info.usable:
        size = f"up to {info.cpus} jobs" if info.queues else f"{info.cpus} CPUs"
        facts = (info.engine, info.os, info.arch, info.python and f"Python {info.python}", size)
        lines.append("  " + ", ".join(filter(None, facts)))
        busy: Mapping[str, str] = {}
        with contextlib.suppress(HostFault):
            busy = host.backend.busy_gpus() if info.gpus else busy
        lines += [f"  {_describe_gpu(gpu, busy.get(gpu.id))}" for gpu in info.gpus] or ["  no GPU"]
    for problem in info.problems:
        lines += [f"  problem: {problem.what}", f"  fix: {problem.fix}"]
    return lines


def _describe_gpu(gpu: Gpu, used_by: str | None) -> str:
    facts = (
        gpu.name,
        gpu.capability and f"sm {gpu.capability}",
        gpu.memory_mib and f"{round(gpu.memory_mib / 1024)} GiB",
        gpu.driver and f"driver {gpu.driver}",
        gpu.id,
        used_by and f"in use by {used_by}",
    )
    return f"GPU{'' if gpu.index is None else f' {gpu.index}'}: " + ", ".join(
        str(each) for each in facts if each
    )


@click.command("clean", epilog="\b\nExample:\n  repromatrix clean --dry-run")
@options.host_options
@click.option("--dry-run", is_flag=True, help="Only show what would be removed.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first, even on a terminal.")
def clean_command(hosts: Path | None, backend: str | None, dry_run: bool, yes: bool) -> None:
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
