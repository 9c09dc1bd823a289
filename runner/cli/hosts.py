from __future__ import annotations

import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from runner.cli import options
from runner.errors import HostFault

if TYPE_CHECKING:
    from runner.execute.hosts import ConnectedHost
    from runner.model import Gpu


@click.command("hosts", epilog="\b\nExample:\n  repromatrix hosts --hosts hosts.yaml --check")
@options.host_options
@click.option("--format", type=click.Choice(["json"]), help="Print JSON instead of text.")
@click.option("--check", is_flag=True, help="Exit 1 if a host has a problem.")
def command(hosts: Path | None, backend: str | None, format: str | None, check: bool) -> None:
    """Show each host, its GPUs and what is wrong with it, with the fix."""
    from dataclasses import asdict

    from runner.execute.hosts import open_hosts
    from runner.spec.hosts import load_fleet

    def tell_native() -> None:
        click.echo("No Docker engine answered here, so cells would run natively.", err=True)

    with open_hosts(load_fleet(hosts), backend, tell_native) as connected:
        if format:
            click.echo(
                json.dumps({"format": 1, "hosts": [asdict(each.info) for each in connected]}, indent=2)
            )
        else:
            click.echo("\n\n".join("\n".join(_lines(host)) for host in connected))
    sys.exit(int(check and any(host.info.problems for host in connected)))


def _lines(host: ConnectedHost) -> list[str]:
    info = host.info
    lines = [f"{info.name}: {info.kind}, {host.config.address}"]
    if info.usable:
        size = f"up to {info.cpus} jobs" if info.queues else f"{info.cpus} CPUs"
        facts = (info.engine, info.os, info.arch, info.python and f"Python {info.python}", size)
        lines.append("  " + ", ".join(filter(None, facts)))
        busy: frozenset[str] = frozenset()
        with contextlib.suppress(HostFault):
            busy = host.backend.busy_gpus() if info.gpus else busy
        lines += [f"  {_describe_gpu(gpu, gpu.id in busy)}" for gpu in info.gpus] or ["  no GPU"]
    for problem in info.problems:
        lines += [f"  problem: {problem.what}", f"  fix: {problem.fix}"]
    return lines


def _describe_gpu(gpu: Gpu, busy: bool) -> str:
    facts = (
        gpu.name,
        gpu.capability and f"sm {gpu.capability}",
        gpu.memory_mib and f"{round(gpu.memory_mib / 1024)} GiB",
        gpu.driver and f"driver {gpu.driver}",
        gpu.id,
        busy and "in use",
    )
    return f"GPU{'' if gpu.index is None else f' {gpu.index}'}: " + ", ".join(
        str(each) for each in facts if each
    )
