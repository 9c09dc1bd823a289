"""What a report says around the grid, and the commands that it offers."""

import shlex
import subprocess

import pytest

from runner.model import (
    Boundary,
    Cell,
    Change,
    Difference,
    Environment,
    Explanation,
    Gap,
    Gpu,
    HostInfo,
    Problem,
    SearchSummary,
    Term,
)
from runner.report.formats import FORMATS, render
from runner.spec.matrix import load_matrix
from tests.report.rendered import commands_of, rendered, text_of
from tests.report.samples import finding, full_grid, report, result


def threshold(axis, good, bad, **fields):
    results = [result({axis: good, "os": "debian12"}), result({axis: bad, "os": "debian12"}, "fail")]
    gap = Gap(axis, good, bad, Cell({"os": "debian12"}))
    return report(results, finding(results, Term(axis, min=bad), gaps=[gap]), **fields)


def bisections(of_report):
    return [command for command in commands_of(of_report) if command.startswith("repromatrix bisect")]


def test_the_rerun_command_picks_exactly_its_cell_in_a_real_shell(tmp_path):
    value = 'it\'s $(a, b) "[c]"'
    path = tmp_path / "my matrix.yaml"
    path.write_text(f"run: 'true'\naxes:\n  env.V:\n  - plain\n  - {value}\n  python: ['3.9', '3.10']\n")
    results = [result({"env.V": value, "python": "3.10"}, "fail")]
    flags = ("--only", "python=[3.9, 3.10]", "--backend", "native")
    (command,) = commands_of(report(results, finding(results), matrix=str(path), flags=flags))

    shell = subprocess.run(
        ["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True, text=True, check=True
    )
    _, verb, matrix, *options = shell.stdout.splitlines()

    assert (verb, matrix, options[:2]) == ("run", path.name, ["--backend", "native"])
    assert load_matrix(path, only=options[3::2]).only == {"env.V": (value,), "python": ("3.10",)}


@pytest.mark.parametrize(("folder", "ending"), [("results/m/20260101-0900", " --resume"), ("/data/out", "")])
def test_a_comments_commands_name_no_local_file(folder, ending):
    results = [result({"os": "a"}, "fail")]
    local = report(
        results,
        finding(results, status="tentative", next=(results[0].cell,)),
        matrix="/home/ann/my bugs/m.yaml",
        flags=("--hosts", "lab/hosts.yaml"),
        hosts=(HostInfo("lab", "native", False),),
        folder=folder,
    )
    confirm, again = commands_of(local)
    assert again == "repromatrix run m.yaml --backend native --only os=a"
    assert confirm == again + (ending and " --repeat 2" + ending)


def test_a_gap_comes_with_the_bisection_that_closes_it():
    flags = ("--set", "pip.flask=[3.0.0, 2.2.2]", "--set=os=debian12")
    (command,) = bisections(threshold("pip.flask", "3.0.0", "2.2.2", flags=flags))

    assert shlex.split(command) == [
        *("repromatrix", "bisect", "demo.yaml", "--axis", "pip.flask", "--set", "pip.flask=[2.2.2, 3.0.0]"),
        *("--only", "os=debian12", "--set", "os=debian12"),
    ]


@pytest.mark.parametrize(
    ("axis", "good", "bad", "has_room"),
    [
        ("pip.x", "2.2.3", "2.2.5", True),
        ("pip.x", "2.1", "2.2", True),
        ("python", "3.9", "3.11", True),
        ("date", "2022-03-01", "2022-04-01", True),
        ("torch", "2.0.1", "2.1.0", True),
        ("driver", "470", "535", False),
    ],
)
def test_no_bisection_is_offered_where_the_values_between_cannot_be_listed(axis, good, bad, has_room):
    assert bool(bisections(threshold(axis, good, bad))) is has_room


def test_a_tie_lists_its_explanations_and_the_run_that_would_break_it():
    results = [result({"os": "a", "cuda": "11.7"}, "fail"), result({"os": "b", "cuda": "11.6"})]
    explanations = tuple(Explanation(f"by {axis}", 0.5, ((Term(axis),),)) for axis in ("os", "cuda"))
    untried = Cell({"os": "a", "cuda": "11.6"})
    tie = finding(results, status="ambiguous", explanations=explanations, next=(untried,), next_repeat=5)

    ran = report(results, tie, flags=("--repeat", "2"))
    assert [item.get_text() for item in rendered(ran).ul.find_all("li")] == ["by os", "by cuda"]
    assert commands_of(ran)[0] == "repromatrix run demo.yaml --only os=a --only cuda=11.6 --repeat 5"

    gathered = report(results, tie, command="explain", matrix=None)
    assert "try os a, cuda 11.6, 5 times" in text_of(gathered)
    assert not commands_of(gathered)


def test_a_bisection_leads_with_its_boundary_and_shows_the_package_diff():
    results = [result({"date": "2022-03-26"}), result({"date": "2022-03-28"}, "fail")]
    change = Change("click", "8.0.4", "8.1.0", pulled_in_by=("black",))
    difference = Difference(
        results[0].cell, results[1].cell, "the only change: click 8.0.4 → 8.1.0", (change,)
    )
    boundary = Boundary("date", "2022-03-26", "2022-03-28", "broke", ("2022-03-27",), 0.996)
    search = SearchSummary("confidence", 9, 60, 60, boundary=boundary)
    bisected = report(results, finding(results, difference=difference), command="bisect", search=search)

    page = rendered(bisected)

    assert page.p.get_text() == (
        "Broke between date 2022-03-26 (passes) and 2022-03-28 (fails). Could not be tested: 2022-03-27."
    )
    assert "boundary between date 2022-03-26 and 2022-03-28: 99%" in page.get_text()
    assert "saved 51 of the full grid's 60 runs" in page.get_text()
    diff = page.details
    assert [entry.get_text() for entry in diff.find_all("td")] == ["click", "8.0.4", "8.1.0", "black"]
    # The file does not list the day that the bisection found.
    assert commands_of(bisected) == ["repromatrix run demo.yaml --set 'date=[2022-03-28]'"]


def test_a_search_out_of_budget_says_so():
    text = text_of(report([result({"os": "a"})], command="search", search=SearchSummary("budget", 1, 9, 9)))
    assert "stopped at its budget" in text
    assert "--budget" in text


def test_without_evidence_it_gives_reasons_and_how_to_add_a_host():
    def decide(cell):
        if cell["cuda"] == "11.6":
            return {"outcome": "unsupported", "reason": "no such wheel"}
        return {"outcome": "no-host", "reason": f"no host has an {cell['gpu']}"}

    page = rendered(report(full_grid({"gpu": ["A100", "L4"], "cuda": ["11.6", "11.8"]}, decide)))

    assert page.p.strong.get_text().startswith("No result")
    assert "n/a (2 combinations with cuda 11.6): no such wheel" in page.get_text()
    assert "no-host (2 combinations with cuda 11.8): no host has an A100 or L4" in page.get_text()
    assert 'docker: "ssh://me@gpu-box"' in page.get_text()


def test_passes_beside_other_errors_are_not_called_a_clean_bill():
    results = [result({"os": "a"}), result({"os": "b"}, "other", signature="KeyError: 'x'")]
    page = rendered(report(results, expect="boom"))

    assert page.p.strong.get_text() == "The expected failure did not appear, but other errors did."
    assert "other (os b): KeyError: 'x'" in page.get_text()


def test_an_interrupted_run_is_marked_as_partial():
    text = text_of(report([result({"os": "a"}), result({"os": "b"}, "not-run")], interrupted=True))
    assert "Partial results. The run was interrupted. 1 of 2 combinations did not run." in text
    assert "--resume" in text


def test_a_plan_lists_environments_hosts_and_what_cannot_run():
    def decide(cell):
        if cell["python"] == "3.6":
            return {"outcome": "unsupported", "reason": "too old"}
        environment = Environment(key=f"env-{cell['python']}")
        facts = {"host": "lab", "resolved": {"os": "ubuntu22.04"}, "note": "The index was not asked."}
        return {"outcome": "not-run", "environment": environment, **facts}

    gpus = (Gpu("0", "NVIDIA L4", "8.9", "535.1"), Gpu("1", "NVIDIA L4", "8.9", "535.1"))
    host = HostInfo("lab", "docker", True, gpus=gpus, problems=(Problem("The disk is full", "Free it."),))
    results = full_grid({"python": ["3.6", "3.10", "3.11"], "env.X": ["0", "1"]}, decide)

    page = rendered(report(results, command="plan", hosts=(host,), repeat=3))
    _, environments, hosts = (
        [entry.get_text() for entry in t.find_all("td")] for t in page.find_all("table")
    )

    assert page.p.get_text().startswith(
        "Plan: 4 of 6 cells can run, in 2 environments on lab. That is 12 runs."
    )
    assert environments[:5] == ["env-3.10", "python 3.10", "os ubuntu22.04", "lab", "2"]
    assert hosts[-2:] == ["2 × NVIDIA L4 (8.9)", "535.1"]
    for said in (
        "n/a (2 cells with python 3.6): too old",
        "The index was not asked.",
        "lab: The disk is full. Fix: Free it.",
    ):
        assert page.get_text().count(said) == 1


def test_floating_and_chosen_versions_are_given():
    results = [
        result({"pip.x": "latest", "os": "a"}, resolved={"pip.x": "2.1", "python": "3.11.7", "os": "a"})
    ]
    items = [item.get_text() for item in rendered(report(results)).find_all("li")]
    assert items == ["x: 2.1 (for latest)", "python: 3.11.7"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("results", [[], [result({}, "fail")]], ids=["no cells", "no axes"])
def test_a_bare_report_still_renders(format, results):
    assert ("outcome" if format == "csv" else "demo") in render(report(results), format)


def test_a_plan_says_can_run_only_of_what_was_looked_up():
    def decide(cell):
        return {"outcome": "not-run", "reason": "Not looked up." if cell["cuda"] == "11.8" else None}

    results = full_grid({"cuda": ["11.7", "11.8"]}, decide, host="lab")
    page = rendered(report(results, command="plan", notes=("Not looked up.",)))
    assert page.p.get_text().startswith("Plan: 1 of 2 cells can run and 1 more may on lab.")
    assert [entry.get_text() for entry in page.table.find_all("td") if "run" in entry.get_text()] == [
        "can run",
        "may run",
    ]
    assert page.get_text().count("Not looked up.") == 1
