import io
import re
import shlex

import pytest
from rich.cells import cell_len
from rich.console import Console

from runner.report.formats.terminal import renderable
from tests.report import samples
from tests.report.samples import finding, report, result

STYLE_CODE = re.compile(r"\x1b\[([\d;]*)m")


def printed(of_report, width=100):
    console = Console(file=io.StringIO(), width=width, force_terminal=True, color_system="standard")
    console.print(renderable(of_report))
    return console.file.getvalue()


def colours(text):
    codes = {code for codes in STYLE_CODE.findall(text) for code in codes.split(";")}
    return codes & {str(code) for code in range(30, 38)}


def test_outcomes_are_coloured_and_still_readable_under_no_color(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert colours(printed(samples.gpu_report())) >= {"31", "32"}

    monkeypatch.setenv("NO_COLOR", "1")
    text = printed(samples.gpu_report())
    assert not colours(text)
    assert "│ A10G (8.6) │ n/a  │ ✗ fail (3 runs) │ ✗ fail (3 runs) │" in STYLE_CODE.sub("", text)


def test_the_terminal_names_local_files_as_the_shell_will_find_them():
    results = [result({"os": "a"}, "fail")]
    local = report(results, finding(results), matrix="/home/ann/my bugs/m.yaml", flags=("--hosts", "h.yaml"))
    assert "repromatrix run ~/'my bugs/m.yaml' --hosts h.yaml " in printed(local)


def test_a_log_brings_neither_markup_nor_control_codes():
    text = STYLE_CODE.sub("", printed(samples.awkward_report()))
    assert "[bold]x[/bold] [/oops]" in text
    assert ":smile:" in text
    assert not re.search(r"[\x00-\x09\x0b-\x1f]", text)
    assert "alice" not in text


@pytest.mark.parametrize("width", [20, 40, 60, 80])
def test_a_narrow_terminal_loses_no_result(width):
    text = STYLE_CODE.sub("", printed(samples.gpu_report(), width))

    assert max(map(cell_len, text.splitlines())) <= width
    assert "…" not in text
    assert (text.count("✓"), text.count("runs)"), text.count("A10G") > 0) == (2, 6, True)


@pytest.mark.parametrize("width", [24, 40, 60, 100])
def test_a_wrapped_command_can_still_be_pasted(width):
    values = {f"env.OPTIONS_{n}": f"it's --long-{n} --x" for n in range(4)}
    results = [result(values, "fail")]

    text = STYLE_CODE.sub("", printed(report(results, finding(results)), width))
    command = re.search(r"repromatrix run(?:.*\\\n)+.*", text)[0]

    assert shlex.split(command.replace("\\\n", ""))[4::2] == [
        f"{axis}={value}" for axis, value in values.items()
    ]


@pytest.mark.parametrize("width", range(70, 96, 5))
def test_a_tight_table_keeps_its_right_border(width):
    def outcome(cuda, extra, day):
        return "pass" if day < "2023-12" or extra == "none" else "unbuildable" if cuda < "12" else "skip"

    results = [
        result({"cuda": cuda, "extra": extra, "torch": day}, outcome(cuda, extra, day))
        for cuda in ("11.8", "12.1")
        for extra in ("none", "torch-tensorrt")
        for day in ("2023-11-29", "2023-11-30", "2023-12-01", "2023-12-02")
    ]
    lines = STYLE_CODE.sub("", printed(report(results), width)).splitlines()
    assert all(line.rstrip().endswith("│") for line in lines if line.startswith("│"))
