import json
import os
import socket
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from runner.cli import cli
from runner.spec.matrix import load_matrix
from tests.draft.pastes import NEW, OLD, changed, in_an_issue

FREEZE = "Flask==2.2.2\nWerkzeug==3.0.0\n"
PUBLISHED = {"flask": ["2.0.3", "2.1.0", "2.1.3", "2.2.2", "2.2.5", "2.3.0", "2.3.3", "2.4.0rc1", "3.0.0"]}


@pytest.fixture
def dead_url():
    """Refuses connections, so that planning has only the catalog to go by."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}/whl"


@pytest.fixture
def init(tmp_path, monkeypatch, dead_url):
    """Drafts from the pastes, checks that the draft passes `plan`, and gives it loaded."""
    monkeypatch.chdir(tmp_path)
    for name, versions in PUBLISHED.items():
        Path("index", name).mkdir(parents=True)
        links = (f'<a href="{name}-{version}.tar.gz">{name}-{version}.tar.gz</a>' for version in versions)
        Path("index", name, "index.html").write_text("\n".join(links))
    index = (tmp_path / "index").as_uri()
    Path("hosts.yaml").write_text(
        f"index_url: {index}\ntorch_index_url: {dead_url}\nhosts: {{here: {{native: local}}}}"
    )
    monkeypatch.setenv("REPROMATRIX_HOSTS", "hosts.yaml")
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)  # they may name further indexes
    for name in ("PIP_CONFIG_FILE", "UV_CONFIG_FILE"):
        monkeypatch.setenv(name, os.devnull)

    def draft(*pastes, options=()):
        names = [f"paste{number}.txt" for number in range(len(pastes))]
        for name, paste in zip(names, pastes, strict=True):
            Path(name).write_text(paste, encoding="utf-8")
        drafted = CliRunner().invoke(cli, ["init", *names, *options], catch_exceptions=False)
        if drafted.exit_code:
            return drafted.stderr
        Path("bug.yaml").write_text(drafted.stdout, encoding="utf-8")
        planned = CliRunner().invoke(cli, ["plan", "bug.yaml", "--format", "json"], catch_exceptions=False)
        assert planned.exit_code == 0, planned.output
        assert {cell["outcome"] for cell in json.loads(planned.stdout)["cells"]} - {"unsupported"}
        return load_matrix(Path("bug.yaml"))

    return draft


def varied(matrix):
    return {axis: values for axis, values in matrix.axes.items() if len(values) > 1}


def test_from_nothing_with_every_suggestion_taken(init):
    assert list(init().axes) == ["python"]
    Path("bug.yaml").write_text(Path("bug.yaml").read_text().replace("\n  # ", "\n  "))
    assert {"gpu", "torch", "pip.numpy"} < load_matrix(Path("bug.yaml")).axes.keys()


def test_from_torch_1_6(init):
    matrix = init(in_an_issue(OLD))
    assert matrix.axes == {
        "gpu": ("Quadro P5000", "any"),
        "os": ("windows", "linux"),
        "torch": ("1.6.0", "1.7.1"),
        "cuda": ("10.1", "10.2"),
        "python": ("3.7", "3.8"),
    }
    assert matrix.packages == ("numpy==1.18.5", "torchvision")


def test_from_todays_collect_env(init):
    matrix = init(in_an_issue(NEW))
    assert matrix.axes == {
        "gpu": ("NVIDIA A100-SXM4-80GB", "any"),
        "os": ("ubuntu22.04",),
        "torch": ("2.4.1", "2.5.1", "2.6.0"),
        "cuda": ("11.8", "12.1", "12.4"),
        "python": ("3.9", "3.10", "3.11"),
    }
    assert matrix.packages == ("numpy==1.26.4", "torchvision")
    assert yaml.safe_load(Path("bug.yaml").read_text())["axes"]["python"] == ["3.9", "3.10", "3.11"]


@pytest.mark.parametrize(
    ("version", "values"),
    [
        ("2.5.0.dev20240801+cu121", ("2.4.1", "2.5.0.dev20240801", "2.5.0")),
        ("2.5.0a0+872d972e41.nv24.08", ("2.4.1", "2.5.0", "2.6.0")),
    ],
)
def test_a_torch_that_is_no_release(init, version, values):
    assert init(changed(NEW, {"2.5.1+cu121": version})).axes["torch"] == values


def test_from_a_short_freeze_with_neighbours_from_the_index(init):
    assert init(FREEZE).axes == {
        "pip.flask": ("2.1.3", "2.2.2", "2.3.3"),
        "pip.werkzeug": ("3.0.0", "latest"),
    }


def test_a_long_freeze_varies_what_the_traceback_or_the_user_names(init):
    freeze = FREEZE + "".join(f"lib{number}==1.0\n" for number in range(9))
    matrix = init('File "/v/site-packages/flask/app.py", line 1\n' + freeze)
    assert list(matrix.axes) == ["pip.flask"]
    assert len(matrix.packages) == 10
    assert list(init(freeze, options=["--vary", "Lib3"]).axes) == ["pip.lib3"]
    assert 'did you mean "flask"' in init(freeze, options=["--vary", "flsk"])


def test_two_pastes_give_exactly_their_differences(init):
    fails = changed(
        NEW,
        {
            "A100-SXM4-80GB": "A10G",
            "2.5.1+": "2.4.1+",
            "0.20.1": "0.19.1",
            "triton==3.1.0": "triton==3.0.0",
            "1.26.4": "2.0.0",
            "3.10.12": "3.10.14",
            "535.104.05": "Could not collect",
            "[pip3] mypy-extensions==1.0.0": "[pip3] onnx==1.16.0",
        },
    )
    matrix = init(NEW, in_an_issue(fails))
    assert varied(matrix) == {
        "gpu": ("NVIDIA A100-SXM4-80GB", "NVIDIA A10G"),
        "python": ("3.10.12", "3.10.14"),
        "torch": ("2.5.1", "2.4.1"),
        "pip.numpy": ("1.26.4", "2.0.0"),
        "pip.mypy-extensions": ("1.0.0", "none"),
        "pip.onnx": ("none", "1.16.0"),
    }
    assert (matrix.axes["cuda"], matrix.packages) == (("12.1",), ("torchvision",))


def test_an_old_paste_against_a_new_one(init):
    assert varied(init(OLD, NEW)).keys() >= {"gpu", "driver", "os", "python", "torch", "cuda"}


def test_a_system_without_an_image_for_that_cuda_leaves_the_cells_possible(init):
    newer = changed(NEW, {"Ubuntu 22.04.4": "Ubuntu 24.04.1"})
    assert "os" not in init(newer).axes
    assert init(NEW, newer).axes["toolkit"] == ("cpu",)


def test_two_freezes(init):
    matrix = init("Flask==2.2.2\nWerkzeug==2.3.7\n", FREEZE)
    assert (matrix.axes, matrix.packages) == ({"pip.werkzeug": ("2.3.7", "3.0.0")}, ("flask==2.2.2",))


def test_what_collect_env_would_not_list_is_no_difference(init):
    freeze = "torch==2.5.1+cu121\nnumpy==2.0.0\nrequests==2.32.0\n"
    assert "pip.requests" not in init(NEW, freeze).axes


def test_too_many_differences_change_together(init, monkeypatch):
    monkeypatch.setattr("runner.draft.from_two.MOST_AXES", 3)
    matrix = init("a==1.0\nb==1.0\nc==1.0.0\nd==1.0\n", "a==1.1\nb==2.0\nc==1.0.1\nd==3.0\n")
    assert list(matrix.axes) == ["pip.b", "pip.d", "extra"]
    assert [extra.packages for extra in matrix.extras.values()] == [
        ("a==1.0", "c==1.0.0"),
        ("a==1.1", "c==1.0.1"),
    ]


def test_two_equal_pastes_and_three_pastes(init):
    assert varied(init(FREEZE, FREEZE))
    assert "differ in nothing" in Path("bug.yaml").read_text()
    assert "found 3 environments" in init(OLD, NEW, FREEZE)


def test_a_paste_cannot_add_a_key(init):
    fails = changed(NEW, {"glibc-2.35": "x\u2028setup: id\x85apt: gdb", "A100-SXM4-80GB": "T4], image: [x"})
    matrix = init(NEW, fails + "a @ https://h/a.whl\nb==1.0\n")
    assert (matrix.setup, matrix.apt, "image" in matrix.axes) == (None, (), False)
