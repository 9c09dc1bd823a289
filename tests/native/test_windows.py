"""What is special about Windows hosts, under Wine."""

import json
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

import runner
from runner.agent.console import ConsoleText
from runner.errors import NoHost
from tests.contract.target import open_target
from tests.rigs.wine import windows_path

FAIL = "python -c 'exit(3)'"


@pytest.fixture(scope="module")
def windows(windows_host):
    with open_target(windows_host) as target:
        yield target


@pytest.mark.parametrize("size", [1, 3, 100])
def test_output_becomes_utf8_however_it_is_cut(size):
    data = "é☃\r\n".encode() + "Größe\r\n".encode("cp850") + b"50%\r100%"
    text = ConsoleText("cp850")
    converted = b"".join(text.convert(data[at : at + size]) for at in range(0, len(data), size))
    assert (converted + text.convert(b"", final=True)).decode() == "é☃\nGröße\n50%\r100%"


@pytest.mark.backends
def test_the_host_is_known_as_windows(windows):
    assert (windows.info.platform, windows.info.os, windows.build()[1].os) == ("windows",) * 3


@pytest.mark.backends
@pytest.mark.parametrize(
    ("script", "code", "output"),
    [
        (f"foreach ($n in 1, 2) {{ echo $n; {FAIL} }}\r\necho after", 3, "1\n"),
        (f"function f {{ $said = {FAIL} | Out-String; echo inside }}; f; echo after", 3, ""),
        (
            f"{FAIL} # a remark\nif ($LASTEXITCODE -eq 3) {{ echo handled }}\necho after",
            0,
            "handled\nafter\n",
        ),
        (f"if ({FAIL}) {{ echo a }} else {{ echo b }}; {FAIL} || echo c; echo é☃", 0, "b\nc\né☃\n"),
        (
            "python -c \"import sys; print('warning', file=sys.stderr)\"; python3 -c \"print('é☃')\"",
            0,
            "warning\né☃\n",
        ),
        ("python -c 'import os; os._exit(-1073740791)'", 0xC0000409, ""),
        ("no-such-command; echo after", 127, None),
        ("Get-Content missing.txt; echo after", 1, None),
        ("echo after; if (", 1, None),
    ],
)
def test_the_first_failing_command_ends_a_powershell_script(windows, script, code, output):
    completion, printed = windows.run(script)
    assert completion.exit_code == code, printed
    assert printed.decode() == output if output is not None else b"after" not in printed.splitlines()


@pytest.mark.backends
@pytest.mark.parametrize("limit", [{"memory": 1 << 30}, {"offline": True}])
def test_a_limit_that_cannot_be_kept_is_refused(windows, limit):
    with pytest.raises(NoHost, match="need Linux"):
        windows.run("echo ran", **limit)


@pytest.mark.backends
@pytest.mark.index
def test_the_command_itself_runs_on_windows(wine, tmp_path):
    project = Path(runner.__file__).parents[1]
    install = [find_uv_bin(), "pip", "install", "--quiet", "--target", tmp_path / "site"]
    install += ["--python-platform=x86_64-pc-windows-msvc", "--python-version=3.11"]
    # Wine 8 lacks C functions that numpy 2 calls.
    subprocess.run([*install, "-r", project / "pyproject.toml", "numpy<2"], check=True)
    (tmp_path / "a bug.yaml").write_text(
        "run: python -c \"assert $env:A == 1, 'é☃'\"\naxes: {env.A: [1, 2]}\n", encoding="utf-8"
    )
    start = "import site, sys; site.addsitedir(sys.argv.pop(1)); from runner.cli import main; main()"
    site, matrix, out = (windows_path(tmp_path / name) for name in ("site", "a bug.yaml", "out"))
    arguments = ["run", matrix, "--backend", "native", "--out", out, "--format", "json"]
    variables = {"PYTHONPATH": windows_path(project), "REPROMATRIX_CACHE": "C:\\cache"}
    done = wine.run(wine.launcher, "-B", "-c", start, site, *arguments, **variables)
    assert done.returncode == 0, done.stderr
    assert [cell["signature"] for cell in json.loads(done.stdout)["cells"]] == [None, "AssertionError: é☃"]
