"""A stranger follows the comment: its files and its commands, without repromatrix."""

import os
import re
import subprocess
import sys

import pytest

from tests.e2e.project import outcomes


def comment_of(project):
    return (project.out / "report.md").read_text(encoding="utf-8")


def follow(comment, folder, number=0, **variables):
    """Saves the comment's files in an empty folder, and runs one of the commands at its top."""
    folder.mkdir(exist_ok=True)
    for name, text in re.findall(r"(?ms)^`([\w.]+)`\n\n```\w+\n(.*?)^```$", comment):
        (folder / name).write_text(text)
    commands = re.findall(r"(?ms)^```sh\n(.*?)^```$", comment.partition("<details")[0])[number]
    assert "repromatrix " not in commands
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "PYTHON"))}
    environment = {**inherited, "PIP_CONFIG_FILE": os.devnull, **variables}
    return subprocess.run(
        ["bash", "-c", commands], cwd=folder, env=environment, capture_output=True, text=True
    )


@pytest.fixture
def stranger(tmp_path, index):
    """Follows a comment in a new virtual environment."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "new"], check=True)
    path = f"{tmp_path / 'new' / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return lambda comment, number=0: follow(
        comment, tmp_path / "elsewhere", number, PATH=path, PIP_INDEX_URL=index.url
    )


@pytest.mark.slow
def test_the_pip_command_gives_the_failure_even_after_a_fix_is_released(project, index, stranger):
    index.publish("lib", "1.0", "2.0")
    index.publish("app", "1.0", requires=["lib<2"])
    index.publish("app", "2.0", requires=["lib"])
    project.hosts({"here": {"native": "local"}}, index_url=index.url)
    (project.folder / "repro.py").write_text(
        "import os, lib\nif lib.version == '2.0' and os.environ['MODE'] == \"it's $ON\":\n"
        "    raise ValueError('the bug')\n"
    )
    axes = {"pip.app": ["1.0", "2.0"], "env.MODE": ["off", "it's $ON"]}
    project.matrix("echo 'a b' > seen && python repro.py", axes, files=["repro.py"])
    assert list(outcomes(project.run("--hosts", project.folder / "hosts.yaml")).values()).count("fail") == 1
    comment = comment_of(project)
    assert str(project.folder) not in comment
    assert index.url not in comment

    index.publish("lib", "3.0")
    done = stranger(comment)
    assert done.returncode == 1
    assert done.stderr.endswith("ValueError: the bug\n")

    # Somebody who was sent only the results can hand on the same commands.
    again = project.call("report", project.out / "results.json", "--format", "md").stdout
    assert again.partition("<details")[0] == comment.partition("<details")[0]


@pytest.mark.slow
def test_two_outputs_get_a_command_each(project, index, stranger):
    index.publish("lib", "1.0", "2.0")
    project.hosts({"here": {"native": "local"}}, index_url=index.url)
    project.matrix(
        'python -c "import lib; print(lib.version)"', {"pip.lib": ["1.0", "2.0"]}, compare="output"
    )
    project.run()
    printed = [stranger(comment_of(project), number).stdout.split()[-1] for number in (0, 1)]
    assert printed == ["1.0", "2.0"]


def test_a_passed_secret_is_asked_for_and_not_shown(project):
    project.variables["TOKEN"] = "hunter2hunter2"
    project.matrix('test "$N" = 1 # hunter2hunter2', {"env.N": ["1", "2"]})
    project.run("--env", "TOKEN")
    comment = comment_of(project)
    assert "your own TOKEN" in comment
    assert "hunter2" not in comment + (project.out / "results.json").read_text(encoding="utf-8")
    assert follow(comment, project.folder / "elsewhere").returncode == 1


def test_the_docker_command_gives_the_failure(project, docker_engine):
    project.use(docker_engine)
    (project.folder / "repro.sh").write_text(
        "grep -q '^12' /etc/debian_version || { echo too new >&2; exit 7; }\n"
    )
    images = [docker_engine.images[system] for system in ("debian12", "debian13")]
    project.matrix("cat > /dev/null; bash repro.sh", {"image": images}, files=["repro.sh"], setup="cat")
    project.run()
    assert f" {images[1]} " in comment_of(project)  # any other name would be pulled
    done = follow(comment_of(project), project.folder / "elsewhere", DOCKER_HOST=docker_engine.url)
    assert done.returncode == 7
    assert done.stderr.endswith("too new\n")  # the engine may warn first
