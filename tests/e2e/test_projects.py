"""A project's own files, installed for real on each local back end."""

import json

import pytest

from tests.e2e.project import cell_of, outcomes
from tests.rigs import program

pytestmark = pytest.mark.slow

# It builds the project's wheel by itself, so that the test's index need not have a build tool.
BACKEND = """
import zipfile

def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/own-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("own.py", "import lib, other; assert lib.version < '2'")
        needs = "Requires-Dist: lib==1.0\\nRequires-Dist: other\\n"
        about = "Metadata-Version: 2.1\\nName: own\\nVersion: 1\\n"
        wheel.writestr("own-1.dist-info/METADATA", about + needs)
        wheel.writestr("own-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("own-1.dist-info/RECORD", "")
    return "own-1-py3-none-any.whl"
"""
PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
name = "own"
version = "1"
"""
LISTED, DYNAMIC = 'dependencies = ["lib==1.0", "other"]', 'dynamic = ["dependencies"]'


@pytest.mark.parametrize(
    ("anywhere", "needs"),
    [("native", LISTED), ("native", DYNAMIC), pytest.param("docker", DYNAMIC, marks=pytest.mark.docker)],
    indirect=["anywhere"],
    ids=["listed", "dynamic", "docker"],
)
def test_an_axis_overrides_the_pins_of_a_project_and_its_requirements(anywhere, index, needs):
    index.publish("lib", "1.0", "2.0")
    index.publish("other", "1.0", "2.0")
    anywhere.site(index_url=index.url)
    (folder := anywhere.folder / "own-source").mkdir()
    (folder / "backend.py").write_text(BACKEND)
    (folder / "pyproject.toml").write_text(PYPROJECT + needs)
    (anywhere.folder / "requirements.txt").write_text("lib==1.0\nother==1.0\n")
    keys = {"project": "own-source", "requirements": "requirements.txt", "repeat": 1}
    anywhere.matrix("python -c 'import own'", {"pip.lib": ["1.0", "2.0"]}, **keys)
    document = anywhere.run()
    assert outcomes(document) == {"1.0": "pass", "2.0": "fail"}
    assert {each["packages"]["other"] for each in document["environments"]} == {"1.0"}
    (folder / "backend.py").unlink()
    again = anywhere.call("run", "out/matrix.yaml", "--format", "json")
    assert outcomes(json.loads(again.stdout)) == outcomes(document)


@pytest.mark.index
def test_a_conda_environment_is_made_varied_and_checked(anywhere):
    program("micromamba")
    (anywhere.folder / "environment.yml").write_text(
        "dependencies: [python=3.10, packaging=23.2, {pip: [six==1.16.0]}]\nvariables: {A: given}"
    )
    run = """test -d "$CONDA_PREFIX/conda-meta" -a $A = given
    python -c 'import six; from packaging.version import parse; parse("not a version")'"""
    anywhere.matrix(run, {"conda.packaging": ["21.3", "22.0", "0.0.1"]}, conda="environment.yml", repeat=3)
    document = anywhere.run()
    assert outcomes(document) == {"21.3": "pass", "22.0": "fail", "0.0.1": "unbuildable"}
    assert "packaging" in cell_of(document, "0.0.1")["reason"]
    assert cell_of(document, "22.0")["resolved"]["python"].startswith("3.10.")
    (finding,) = document["findings"]
    assert finding["headline"] == "Fails when packaging ≥ 22.0."
    assert finding["difference"]["summary"].count("packaging 21.3 → 22.0") == 1
