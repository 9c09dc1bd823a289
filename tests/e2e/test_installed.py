"""The product as users get it, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.e2e.project import CHECKOUT, picked
from tests.rigs import program

pytestmark = pytest.mark.index

UV = [sys.executable, "-m", "uv"]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository that holds the working tree as it is now."""
    folder = tmp_path_factory.mktemp("clone")
    for name in ("runner", "dockerfiles", "matrices"):
        shutil.copytree(CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "Makefile", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    git = [program("git"), "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
        subprocess.run([*git, *step], cwd=folder, check=True, capture_output=True)
    return folder


def check_flask_finding(output):
    document = json.loads(output)
    assert (document["findings"][0]["status"], picked(document)) == ("tracks", {"pip.flask", "pip.werkzeug"})


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_and_renders_a_bundled_example(clone, tmp_path, source):
    subprocess.run([*UV, "venv", "--python", sys.executable, "env"], cwd=tmp_path, check=True)
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        subprocess.run([*UV, "build", "--out-dir", tmp_path, clone], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    subprocess.run([*UV, "pip", "install", "--python", "env", requirement], cwd=tmp_path, check=True)
    command = tmp_path / "env" / "bin" / "repromatrix"
    check_flask_finding(
        subprocess.check_output([command, "run", "flask_werkzeug", "--format", "json"], cwd=tmp_path)
    )
    subprocess.run([command, "render", "flask_werkzeug", "--out", "contexts"], cwd=tmp_path, check=True)
    assert list(tmp_path.glob("contexts/*/tools/with-site"))


def test_make_matrix_sets_itself_up(clone):
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "ARGS"))}
    make = [program("make"), "matrix", f"PYTHON={sys.executable}", "ARGS=--format json"]
    check_flask_finding(subprocess.check_output(make, cwd=clone, env=variables))
