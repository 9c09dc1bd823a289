"""The `docker run` commands that `render` writes."""

import shlex

import pytest
import yaml
from click.testing import CliRunner

from runner.cli import cli


@pytest.fixture
def docker_run(tmp_path):
    def render(axes, **keys):
        (tmp_path / "bug.yaml").write_text(yaml.safe_dump({"run": "true", "axes": axes, **keys}))
        arguments = ["render", str(tmp_path / "bug.yaml"), "--out", str(tmp_path)]
        assert CliRunner().invoke(cli, arguments, catch_exceptions=False).exit_code == 0
        (path,) = tmp_path.glob("*/run.txt")
        return shlex.split(path.read_text())

    return render


@pytest.mark.parametrize(
    ("axes", "keys", "flags"),
    [
        ({"env.A": ["1"]}, {"gpus": 2}, ["--gpus=2"]),
        ({"toolkit": ["12.1"]}, {}, ["--gpus=1"]),
        ({"cuda": ["none"]}, {}, []),
    ],
)
def test_it_asks_for_the_gpus_that_a_run_would_get(docker_run, axes, keys, flags):
    assert [word for word in docker_run(axes, **keys) if word.startswith("--gpus")] == flags


def test_it_has_the_limits_and_variables_of_the_job(docker_run):
    words = docker_run({"shm": ["1k"], "env.A": ["a b"], "env.B": ["unset"]}, network="none", memory="1g")
    assert {"--network=none", f"--memory={2**30}", "--shm-size=1024", "--env=A=a b"} <= set(words)
    assert " ".join(words).endswith("env -u B bash -eo pipefail -c true")


def test_it_has_the_sites_mounts_and_leaves_the_driver_check_to_the_wheel(docker_run, tmp_path, monkeypatch):
    (tmp_path / "hosts.yaml").write_text("mounts: ['/my data:/data']")
    monkeypatch.setenv("REPROMATRIX_HOSTS", str(tmp_path / "hosts.yaml"))
    assert {"--volume=/my data:/data:ro", "--env=NVIDIA_DISABLE_REQUIRE=true"} <= set(
        docker_run({"gpus": ["1"]})
    )
