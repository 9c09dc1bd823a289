"""`shrink` on real environments."""

import json
import shlex

import pytest

from tests.plan.torch_index import serving_index

pytestmark = pytest.mark.slow

NEW_DEP = "import dep\nassert dep.__version__ < '2', 'too new'\n"


@pytest.fixture
def mirror(project):
    with serving_index() as index:
        for name in ("dep", "other"):
            index.add_package(name, "1.0")
            index.add_package(name, "1.5", uploaded="2020-01-02")
            index.add_package(name, "2.0", uploaded="2020-01-03")
        index.add_package("lib", "1.0", requires=["dep<2"])
        index.add_package("lib", "2.0", requires=["dep"], uploaded="2020-01-03")
        index.add_package("plugin", "1.0")
        project.hosts({"here": {"native": "local"}}, index_url=index.site.index_url)
        yield index


def call(project, *arguments):
    return json.loads(project.call(*arguments, "--steady", "--format", "json").stdout)


def shrink(project, script, good, bad, *flags):
    for name, text in (("repro.py", script), ("good.txt", good), ("bad.txt", bad)):
        (project.folder / name).write_text(text if name == "repro.py" else text.replace(" ", "\n"))
    return call(
        project, "shrink", "repro.py", "--good", "good.txt", "--bad", "bad.txt", "--out", "out", *flags
    )


def culprits(document):
    return [(each["name"], each["good"], each["bad"]) for each in document["culprits"]]


@pytest.mark.usefixtures("mirror")
def test_it_resumes_wastes_no_build_and_leads_to_the_release(project):
    ends = "lib==1.0 dep==1.0 other==1.0", "lib==2.0 dep==2.0 other==2.0 plugin==1.0"
    assert culprits(shrink(project, NEW_DEP, *ends, "--budget", "3")) == []
    document = shrink(project, NEW_DEP, *ends, "--resume")
    assert culprits(document) == [("dep", "1.0", "2.0"), ("lib", "1.0", "2.0")]
    assert [each.get("required_by") for each in document["culprits"]] == [None, ["dep"]]
    assert {cell["runs"] for cell in document["cells"]} == {1}
    report = (project.out / "report.md").read_text(encoding="utf-8")
    command = next(line for line in report.splitlines() if line.startswith("repromatrix bisect"))
    boundary = call(project, *shlex.split(command.replace("RUN", "out"))[1:])["boundary"]
    assert (boundary["good"], boundary["bad"]) == ("1.5", "2.0")


@pytest.mark.usefixtures("mirror")
@pytest.mark.parametrize(
    ("check", "expected"),
    [("not find_spec('plugin')", ("plugin", None, "1.0")), ("find_spec('other')", ("other", "1.0", None))],
)
def test_added_and_removed_packages(project, check, expected):
    script = f"from importlib.util import find_spec\nassert {check}\n"
    assert culprits(shrink(project, script, "dep==1.0 other==1.0", "dep==2.0 plugin==1.0")) == [expected]


@pytest.mark.usefixtures("mirror")
def test_a_freeze_that_breaks_its_own_requirements_is_installed_as_it_is(project):
    document = shrink(project, NEW_DEP, "lib==1.0 dep==1.0 other==1.0", "lib==1.0 dep==2.0 other==2.0")
    assert culprits(document) == [("dep", "1.0", "2.0")]
    assert "lib 1.0 asks for dep<2, but has 2.0" in document["warnings"][0]


@pytest.mark.usefixtures("mirror")
def test_a_bisection_by_date_leads_to_it(project):
    (project.folder / "repro.py").write_text(NEW_DEP)
    axes = {"date": ["2020-01-01", "2020-01-04"]}
    project.matrix("python repro.py", axes, packages=["dep", "other"], files=["repro.py"])
    assert call(project, "bisect", "bug.yaml", "--out", "out")["boundary"]["bad"] == "2020-01-03"
    assert "repromatrix shrink RUN" in (project.out / "report.md").read_text(encoding="utf-8")
    assert culprits(call(project, "shrink", "out")) == [("dep", "1.5", "2.0")]


def test_one_end_alone_is_refused(project):
    (project.folder / "repro.py").write_text("")
    (project.folder / "good.txt").write_text("six==1.16.0")
    assert "--bad FILE" in project.call("shrink", "repro.py", "--good", "good.txt", status=2).stderr
