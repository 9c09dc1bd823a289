"""What is special about Windows hosts, under Wine."""

import pytest

from runner.agent.console import ConsoleText
from runner.errors import NoHost
from tests.contract.target import open_target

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
