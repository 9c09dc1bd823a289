import json
import subprocess
import sys

import pytest

from runner.agent import probe
from runner.backends.probe import parse_environment
from runner.errors import BuildFailed


def install(folder, name, version, *requirements):
    record = folder / f"{name}-{version}.dist-info"
    record.mkdir(parents=True)
    headers = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {text}" for text in requirements)]
    (record / "METADATA").write_text("\n".join(headers) + "\n\nVersion: 0 is in the description")


def test_the_first_package_on_the_path_wins(tmp_path):
    install(tmp_path / "a", "Typing_Extensions", "4.0")
    install(tmp_path / "b", "typing.extensions", "3.0")
    assert probe.describe([str(tmp_path / "a"), str(tmp_path / "b")])["packages"] == {
        "typing-extensions": "4.0"
    }


def test_an_extra_counts_only_where_something_asks_for_it(tmp_path):
    install(tmp_path, "torch", "2.11.0", "cuda-toolkit[cublas]==13.0", "absent", 'sympy; extra == "dev"')
    install(tmp_path, "cuda-toolkit", "13.0", 'nvidia-cublas; extra == "cublas"', 'sympy; extra == "all"')
    for name in ("nvidia-cublas", "sympy"):
        install(tmp_path, name, "1")
    assert probe.describe([str(tmp_path)])["requires"] == {
        "torch": ["cuda-toolkit"],
        "cuda-toolkit": ["nvidia-cublas"],
    }


@pytest.mark.parametrize(
    ("source", "cuda"),
    [
        ("cuda = '11.7'\nhip = None", "11.7"),
        ("cuda: Optional[str] = '12.8'\nhip: Optional[str] = None", "12.8"),
        ("cuda: Optional[str] = None", "cpu"),
        ("cuda = None\nhip: Optional[str] = '6.0.32830'", "rocm6.0"),
    ],
)
def test_torch_is_read_and_never_imported(tmp_path, source, cuda):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch" / "__init__.py").write_text("raise SystemExit(1)")
    (tmp_path / "torch" / "version.py").write_text(source)
    output = subprocess.check_output([sys.executable, probe.__file__], env={"PYTHONPATH": str(tmp_path)})
    assert json.loads(output)["torch_cuda"] == cuda


@pytest.mark.parametrize(("declared", "toolkit"), [("11.8.0", "11.8.0"), ("12.1.1", "11.8"), ("", "11.8")])
def test_the_toolkits_files_outrank_its_variable(tmp_path, monkeypatch, declared, toolkit):
    (tmp_path / "version.json").write_text('{"cuda": {"name": "CUDA SDK", "version": "11.8.20220929"}}')
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("CUDA_VERSION", declared)
    assert probe.describe([])["toolkit"] == toolkit


def test_the_probes_line_is_found_among_others():
    output = f"== CUDA ==\n{json.dumps(probe.describe([]))}\r\nWarning: 1\n[1]\n"
    assert parse_environment("key", "handle", output).python == "{}.{}.{}".format(*sys.version_info)
    with pytest.raises(BuildFailed):
        parse_environment("key", "handle", "python: not found")
