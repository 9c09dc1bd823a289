"""`repromatrix shell` on a real terminal."""

import os
import pty
import subprocess
import sys

import pytest


def local(_):
    return "native: local"


def remote(fixture):
    return f'native: "{fixture("sshd").url}"'


def cluster(fixture):
    return f"slurm: local, runtime: native, workdir: {fixture('slurm').host().workdir}"


@pytest.mark.parametrize(
    "host", [local, *(pytest.param(each, marks=pytest.mark.backends) for each in (remote, cluster))]
)
def test_the_shell_is_in_the_cell_and_gives_its_exit_code(host, request, tmp_path):
    (tmp_path / "hosts.yaml").write_text(f"hosts: {{there: {{{host(request.getfixturevalue)}}}}}")
    (tmp_path / "matrix.yaml").write_text("run: 'true'\nfiles: [code]\naxes: {env.ADDED: [2]}\n")
    (tmp_path / "code").write_text("40")
    keyboard, terminal = pty.openpty()
    command = [sys.executable, "-c", "from runner.cli import main; main()", "shell", "matrix.yaml"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(
        [*command, "--hosts", "hosts.yaml"], cwd=tmp_path, start_new_session=True, **streams
    ) as shell:
        os.close(terminal)
        screen = b""
        while b"bash-" not in screen:
            screen += os.read(keyboard, 1000)
        os.write(keyboard, b'exit $(python -c "print($(cat code) + $ADDED)")\n')
        assert shell.wait(60) == 42
    os.close(keyboard)
