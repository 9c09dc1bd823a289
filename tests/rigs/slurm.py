"""A Slurm cluster of two nodes on this machine, each with one type of GPU, and no accounting database."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from runner.model import Host
from tests.rigs import Service, free_port, listening, program, require_root, scratch, wait_until
from tests.rigs.sshd import running_sshd

NODES = {"north": "a100", "south": "a10g"}

_NOBODY = 65534
_SETTINGS = """\
ClusterName=rig
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=1
KillWait=5
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
{nodes}
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
PartitionName=brief Nodes=ALL MaxTime=5 PriorityTier=1
"""
_NODE = "NodeName={} NodeAddr=127.0.0.1 Port={} CPUs=4 RealMemory=4000 Gres=gpu:{}:1 Feature={}"
# The daemons listen on whatever the machine's name resolves to.
_AS_LOCALHOST = ("unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh")


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        self.variables = {"SLURM_CONF": str(folder / "slurm.conf")}

    def ask(self, *argv):
        command = [program(argv[0], "Slurm"), *argv[1:]]
        return subprocess.check_output(command, env=os.environ | self.variables, text=True, cwd=self.folder)

    def queue(self):
        """Name → state, of the jobs that have not ended."""
        return dict(line.split() for line in self.ask("squeue", "-h", "-o", "%j %T").splitlines())

    def host(self, address="local", **settings):
        settings = {"runtime": "native", "workdir": str(self.folder / "work")} | settings
        return Host("cluster", "slurm", address, **settings)


def _configure(folder, ports):
    nodes = [_NODE.format(name, ports[name], card, f"{name}side") for name, card in NODES.items()]
    text = _SETTINGS.format(port=ports["controller"], folder=folder, nodes="\n".join(nodes))
    (folder / "slurm.conf").write_text(text)
    (folder / "state").mkdir()
    # Slurm hands out only cards that have a device file, and any will do.
    cards = [f"NodeName={name} Name=gpu Type={card} File=/dev/null\n" for name, card in NODES.items()]
    (folder / "gres.conf").write_text("".join(cards))


def _munge(folder):
    key = folder / "munge.key"
    key.touch(mode=0o600)
    key.write_bytes(os.urandom(128))
    files = {
        "socket": "munge.sock",
        "key-file": "munge.key",
        "pid-file": "munge.pid",
        "seed-file": "munge.seed",
    }
    argv = [program("munged", "Slurm"), "--foreground", "--force"]
    argv += [f"--{option}={folder / name}" for option, name in files.items()]
    return Service(argv, folder / "munge.log", (folder / "munge.sock").exists)


@contextlib.contextmanager
def running_slurm():
    controller, node = program("slurmctld", "Slurm"), program("slurmd", "Slurm")
    require_root("Slurm")
    with scratch("slurm") as folder, contextlib.ExitStack() as stack:
        folder.chmod(0o755)
        slurm = Slurm(folder)
        ports = {name: free_port() for name in ("controller", *NODES)}
        _configure(folder, ports)
        stack.enter_context(_munge(folder))
        commands = {"controller": [controller, "-D"]} | {name: [node, "-D", "-N", name] for name in NODES}
        for name, argv in commands.items():
            ready = lambda port=ports[name]: listening(port)  # noqa: E731
            stack.enter_context(
                Service([*_AS_LOCALHOST, *argv], folder / f"{name}.log", ready, os.environ | slurm.variables)
            )
        wait_until(
            lambda: slurm.ask("sinfo", "-hN", "-p", "main", "-o", "%T").split() == ["idle"] * 2, "nodes"
        )
        try:
            yield slurm
        finally:
            for partition in ("main", "urgent", "brief"):
                slurm.ask("scancel", f"--partition={partition}")
            wait_until(lambda: not slurm.queue(), "the last jobs to end")


@pytest.fixture(scope="session")
def slurm():
    with running_slurm() as cluster, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", cluster.variables["SLURM_CONF"])
        yield cluster


@pytest.fixture(scope="module")
def slurm_host(slurm):
    """Through ssh to a login node, without containers."""
    with running_sshd(slurm.variables) as login, pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPROMATRIX_SSH_CONFIG", str(login.config))
        yield slurm.host(login.url)


@pytest.fixture(scope="module")
def apptainer_host(slurm, docker_engine):
    """From the login node itself and as an ordinary user, with images that a Docker engine builds."""
    home = slurm.folder / "nobody"
    if not home.exists():
        home.mkdir()
        # Unpacking and removing images is several times slower on a disk.
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", home], check=True)
        os.chown(home, _NOBODY, _NOBODY)
        # That user cannot reach into root's cache.
        shutil.copytree(Path(program("apptainer", "Apptainer")).parents[1], home / "conda", symlinks=True)
    python = home / "python"
    python.write_text(
        f"#!/bin/sh\ncd {home}\nexport HOME={home} PATH={home}/conda/bin:/usr/bin:/bin\n"
        f'exec setpriv --reuid={_NOBODY} --regid={_NOBODY} --clear-groups /usr/bin/python3 "$@"\n'
    )
    python.chmod(0o755)
    settings = {"python": str(python), "workdir": str(home / "work"), "site": docker_engine.site}
    return slurm.host(runtime="apptainer", builder=docker_engine.url, **settings)
