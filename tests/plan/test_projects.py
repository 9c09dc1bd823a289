"""What a script's or a project's own requirements become in a recipe."""

from textwrap import dedent

import pytest

from runner.errors import InputError
from runner.execute.checks import false_label
from runner.model import Environment, Labels
from tests.plan.planning import NATIVE, step


@pytest.mark.parametrize(
    ("required", "axes", "python"),
    [
        (">=3.9", "env.A: 1", None),
        (">=3.12", "env.A: 1", "3.12"),
        ("==3.10.*", "env.A: 1", "3.10"),
        ("==3.10.4", "env.A: 1", "3.10.4"),
        (">=3.12", "python: 3.9", "3.9"),
        ("<3.10", "torch: 2.0.1", "3.9"),
    ],
)
def test_requires_python_chooses_for_cells_that_name_none(plan, required, axes, python):
    assert plan(f"requires_python: '{required}'\naxes: {{{axes}}}").one(NATIVE).recipe.python == python


@pytest.fixture
def planned(plan, tmp_path):
    def planned(text, **files):
        for name, content in files.items():
            path = tmp_path / ".".join(name.rsplit("_", 1))
            path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return plan(text).one(NATIVE)

    return planned


REQUIREMENTS = """\
# pinned
flask[async]==2.2.2 \\
    --hash=sha256:abc
Werkzeug==2.2.3  # the old one
-c limits.txt
--extra-index-url https://example.org/simple
"""


@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_axis_overrides_a_pin_and_a_constraint(planned, saved):
    placed = planned(
        "requirements: requirements.txt\naxes: {pip.werkzeug: 3.0.1, pip.flask: 2.2.5}",
        requirements_txt=REQUIREMENTS.replace("\n", "\r\n").encode(saved),
        limits_txt="werkzeug<3\njinja2<3.1",
    )
    packages = step(placed, "packages")
    assert (packages.requirements, packages.constraints) == (
        ("werkzeug==3.0.1", "flask[async]==2.2.5"),
        ("jinja2<3.1",),
    )
    assert packages.extra_index_urls == ("https://example.org/simple",)
    assert placed.labels.packages == {"werkzeug": "==3.0.1", "flask": "==2.2.5"}


def test_a_torch_axis_frees_what_follows_torch(planned):
    pins = "torch==2.1.0\ntorchvision==0.16.0\ntriton==2.1.0\nnvidia-cudnn-cu12==8.9.2.26\nsix==1.16.0"
    placed = planned("requirements: r.txt\naxes: {torch: 2.0.1}", r_txt=pins)
    assert step(placed, "torch").requirements == ("torch==2.0.1", "torchvision==0.15.2")
    assert step(placed, "packages").requirements == ("six==1.16.0",)


PYLOCK = """
lock-version = "1.0"
packages = [{name = "a", version = "1"}, {name = "b", version = "2"},
    {name = "c", version = "3", marker = "'x' in extras"}]
"""
UV_LOCK = """version = 1
[[package]]
name = "app"
source = {virtual = "."}
dependencies = [{name = "a"}]
[[package]]
name = "a"
version = "1"
source = {registry = "https://pypi.org/simple"}
dependencies = [{name = "b"}]
[[package]]
name = "b"
version = "2"
source = {registry = "https://pypi.org/simple"}
"""


@pytest.mark.parametrize(
    ("name", "lock"), [("pylock.toml", PYLOCK), ("uv.lock", UV_LOCK)], ids=["pylock", "uv"]
)
def test_a_lock_gives_its_pins(planned, name, lock):
    placed = planned(f"requirements: {name}\naxes: {{pip.b: '2.5'}}", **{name.replace(".", "_"): lock})
    assert placed.labels.packages == {"a": "==1", "b": "==2.5"}


PYPROJECT = """
[project]
name = "own"
dependencies = ["a==1", "b"]
optional-dependencies = {test = ["own[cli]", "c"], cli = ["d"], docs = ["e"]}
"""


def test_a_projects_extras_are_installed_before_it(planned):
    placed = planned("project: .[test]\naxes: {pip.a: '2'}", pyproject_toml=PYPROJECT, _env="TOKEN=1")
    assert step(placed, "packages").requirements == ("b", "c", "d", "a==2")
    assert (step(placed, "project").requirements, step(placed, "project").no_deps) == ((".[test]",), True)
    assert [file.name for file in placed.recipe.files] == ["pyproject.toml"]


ENVIRONMENT = """
channels: [conda-forge]
dependencies: [python=3.10, numpy=1.26.4=py310_0, scipy, libblas=*=*mkl, {pip: [einops==0.7.0]}]
"""


@pytest.mark.parametrize(
    ("axes", "specs"),
    [
        ("conda.libblas: '*=*openblas'", "python=3.10 numpy=1.26.4=py310_0 scipy libblas=*=*openblas"),
        ("python: 3.11", "numpy=1.26.4 scipy libblas=*=*mkl python=3.11"),
        ("pip.scipy: 1.11.4, conda.numpy: <2", "python=3.10 libblas=*=*mkl numpy<2"),
    ],
)
def test_an_axis_overrides_a_conda_pin(planned, axes, specs):
    placed = planned(f"conda: environment.yml\naxes: {{{axes}}}", environment_yml=ENVIRONMENT)
    assert placed.recipe.conda.specs == tuple(specs.split())
    assert (placed.labels.python, placed.labels.packages["einops"]) == (
        "3.11" if "3.11" in axes else "3.10",
        "==0.7.0",
    )


@pytest.mark.parametrize(
    ("value", "installed", "is_true"),
    [
        ("1.2", "1.2.3 a", True),
        ("1.2", "1.26 a", False),
        ("1.2.0", "1.2 a", True),
        ("*=*mkl", "3.9 20_openblas", False),
        ("none", "1 a", False),
        ("<2", None, False),
    ],
)
def test_a_conda_label_is_checked(value, installed, is_true):
    environment = Environment("key", conda={"x": installed} if installed else {})
    assert (false_label(Labels(conda={"x": value}), environment) is None) == is_true


@pytest.mark.parametrize(
    ("key", "files", "complaint"),
    [
        ("requirements: r.txt", {"r_txt": "six\n--user"}, "r.txt:2: --user is not an option"),
        ("requirements: r.txt", {"r_txt": "-r r.txt"}, "includes itself"),
        ("requirements: r.txt", {"r_txt": "-r ../other.txt"}, "leads outside"),
        ("requirements: r.txt", {"r_txt": "-i https://${TOKEN}@example.org"}, "hosts file"),
        ("requirements: e.yml", {"e_yml": ""}, "name it under conda"),
        ("project: .[tset]", {"pyproject_toml": PYPROJECT}, 'did you mean "test"'),
        ("conda: e.yml", {"e_yml": "dependencies: [--file=x]"}, "is not a conda package"),
    ],
)
def test_a_mistake_is_named(planned, key, files, complaint):
    with pytest.raises(InputError, match=complaint):
        planned(f"{key}\naxes: {{env.A: 1}}", **files)


@pytest.mark.parametrize("text", ["*=*mkl,*=*openblas", "[*=*mkl, *=*openblas]"])
def test_conda_builds_can_be_listed_in_a_word(plan, text):
    matrix = plan("axes: {env.A: 1}", words=[f"conda.libblas={text}"]).matrix
    assert matrix.axes["conda.libblas"] == ("*=*mkl", "*=*openblas")
