"""`bug_in: install`, and what a report says without it."""

import json

import pytest

from tests.e2e.project import outcomes
from tests.plan.torch_index import serving_index, wheel

pytestmark = pytest.mark.slow

# It builds a wheel that was made beforehand, so that the test needs no setuptools.
BACKEND = """import os, tool
def build_wheel(folder, *_, **__):
    assert tool.__version__ < "3", "no cython_sources"
    assert os.environ.get("FAST") != "1", "no fast path"
    with open(os.path.join(folder, {0!r}), "wb") as file:
        file.write({1!r})
    return {0!r}
"""
PYPROJECT = """[build-system]
requires = ["tool"]
build-backend = "backend"
backend-path = ["."]
[project]
name = "lib"
version = "1.0"
"""


@pytest.fixture
def mirror():
    with serving_index() as index:
        index.add_package("tool", "2.0")
        index.add_package("tool", "3.0", uploaded="2020-01-03")
        index.add_package("capped", "1.0", requires=["tool<3"])
        files = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND.format(*wheel("lib", "1.0"))}
        index.add_source("lib", "1.0", files)
        yield index


def test_the_difference_names_the_build_dependency(anywhere, mirror):
    anywhere.site(index_url=mirror.site.index_url)
    axes = {"date": ["2020-01-02", "2020-01-03"]}
    anywhere.matrix("python -c 'import lib'", axes, packages=["lib"], bug_in="install")
    document = anywhere.run("--steady")
    assert list(outcomes(document).values()) == ["pass", "fail"]
    assert "build dependency tool 2.0 → 3.0" in document["findings"][0]["difference"]["summary"]
    assert "python" not in document["findings"][0]["confounded_with"]
    assert "its install failed" in anywhere.call("shrink", "out", status=2).stderr


def test_variables_reach_the_install(project, mirror):
    project.hosts({"here": {"native": "local"}}, index_url=mirror.site.index_url)
    text = "bug_in: install\npackages: [lib]\naxes: {date: 2020-01-02, env.FAST: [0, 1]}"
    (project.folder / "bug.yaml").write_text(text)
    assert list(outcomes(project.run("--steady")).values()) == ["pass", "fail"]


@pytest.mark.parametrize(("expect", "outcome"), [(None, "unbuildable"), ("No solution found", "fail")])
def test_conflicting_pins_fail_only_if_expected(project, mirror, expect, outcome):
    project.hosts({"here": {"native": "local"}}, index_url=mirror.site.index_url)
    project.matrix("true", {"pip.tool": ["3.0"]}, packages=["capped"], bug_in="install", expect=expect)
    stdout = project.start_run("--steady").communicate()[0]
    assert outcomes(json.loads(stdout)) == {"3.0": outcome}


def test_without_the_key_an_expected_error_comes_first(project):
    setup = 'if [ "$V" -ge 3 ]; then echo "no build_hook" >&2; exit 1; fi'
    project.matrix("true", {"arg.V": [1, 2, 3]}, setup=setup, expect="build_hook")
    report = project.call("bisect", "bug.yaml", "--steady", "--out", "out").stdout
    assert report.startswith("**The expected error appeared while installing, in 1 combination.**")
    assert "`bug_in: install`" in report
    assert "Widen" not in report
    assert "Nothing" not in report
    assert project.call("report", "out/results.json").stdout.split("\n")[0] == report.split("\n")[0]
