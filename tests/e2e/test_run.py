"""`run` from the file to the report, on the local back ends."""

import json
import os
import pty
import shlex
import subprocess
import sys

import pytest

from tests.e2e.project import cell_of, finished, outcomes, picked
from tests.rigs import program

pytestmark = pytest.mark.slow


def test_every_outcome_of_a_command(anywhere):
    script = """case $CASE in
      pass) echo error=0.1;; fail) echo 'RuntimeError: the bug'; exit 1;; other) echo 'KeyError: x'; exit 1;;
      skip) exit 125;; error) no-such-program;; drift) echo error=0.1; echo error=0.9;; mute) true;;
    esac"""
    cases = ["pass", "fail", "other", "skip", "error", "drift", "mute"]
    anywhere.matrix(
        script, {"env.CASE": cases}, expect="the bug", metric={"pattern": r"error=(\S+)", "max": 0.5}
    )
    document = anywhere.run("--repeat", "2")
    assert outcomes(document) == {**{case: case for case in cases}, "drift": "fail", "mute": "other"}
    assert [cell["runs"] for cell in document["cells"]] == [2, 2, 0, 0, 0, 2, 0]
    assert cell_of(document, "drift")["metric"] == 0.9
    assert json.loads((anywhere.out / "results.json").read_text()) == document
    assert list(anywhere.out.glob("dockerfiles/*/Dockerfile"))


def test_values_stay_text(anywhere):
    values = ["$(touch pwned)", "a\nRUN false", "'; exit 1 #", "`id` \\", "{{ 7 * 7 }}", "0123"]
    anywhere.matrix(
        'test "$(cat seen)" = "$V" && test ! -e pwned && test "${U-none}" = none',
        {"arg.V": values[:3], "env.U": ["unset"]},
        setup='printf %s "$V" > seen',
        env={"U": "set by the matrix"},
    )
    assert set(outcomes(anywhere.run()).values()) == {"pass"}
    anywhere.matrix('printf "<%s>" "$V"', {"env.V": values})
    anywhere.run()
    assert all(f"<{value}>" in anywhere.logs() for value in values)


def test_a_pin_that_setup_moved_is_no_evidence(anywhere, index):
    index.publish("tiny", "1.0", "2.0")
    anywhere.site(index_url=index.url)
    anywhere.matrix("python -c 'import tiny'", {"pip.tiny": ["1.0", "2.0"]}, setup=_SETUP_MOVES_PIN)
    index.publish("pip", "99.0")
    document = anywhere.run()
    assert outcomes(document) == {"1.0": "error", "2.0": "pass"}
    assert "2.0 is installed" in cell_of(document, "1.0")["reason"]


_SETUP_MOVES_PIN = """python - <<'END'
import pathlib, shutil, tiny
for old in pathlib.Path(tiny.__file__).parent.glob("tiny-1.0.dist-info"):
    metadata = old / "METADATA"
    metadata.write_text(metadata.read_text().replace("Version: 1.0", "Version: 2.0"))
    shutil.move(old, old.with_name("tiny-2.0.dist-info"))
END"""


def test_an_extra_cannot_move_a_pin(anywhere, index):
    index.publish("tiny", "1.0", "2.0")
    index.publish("pushy", "1.0", requires=["tiny>=2"])
    anywhere.site(index_url=index.url)
    anywhere.matrix("python -c 'import tiny'", {"pip.tiny": ["1.0", "2.0"], "extra": ["pushy"]})
    assert outcomes(anywhere.run()) == {"1.0 pushy": "unbuildable", "2.0 pushy": "pass"}


def test_only_a_conflict_that_no_upload_can_mend_is_remembered(anywhere, index):
    index.publish("tiny", "1.0", "2.0")
    index.publish("pushy", "0.9", "1.0", "1.1", requires=["tiny>=2"])
    index.publish("needy", "1.0", requires=["later"])
    anywhere.site(index_url=index.url)
    anywhere.matrix(
        "true", {"pip.tiny": ["1.0"], "extra": ["none", "needy==1.0"], "pip.pushy": ["none", "1.0"]}
    )
    first = anywhere.run()
    assert list(outcomes(first).values()) == ["pass", *["unbuildable"] * 3]
    index.publish("later", "1.0")
    second = anywhere.run()
    assert list(outcomes(second).values()) == ["pass", "unbuildable"] * 2
    assert second["cells"][1]["reason"] == first["cells"][1]["reason"]
    assert anywhere.logs().count("From an earlier run") == 2
    anywhere.run("--rebuild")
    assert "From an earlier run" not in anywhere.logs()


@pytest.mark.index
def test_a_free_threaded_python_is_a_value_like_any_other(project):
    program("micromamba")
    project.matrix("python -c 'import sys; assert sys._is_gil_enabled()'", {"python": ["3.13t"]})
    (cell,) = project.run()["cells"]
    assert (cell["outcome"], cell["resolved"]["python"][-1]) == ("fail", "t")


def test_latest_is_never_served_from_a_stale_environment(anywhere, index):
    anywhere.site(index_url=index.url)
    anywhere.matrix("python -c 'import tiny; print(\"got\", tiny.version)'", {"pip.tiny": ["latest"]})
    for version in ("1.0", "2.0"):
        index.publish("tiny", version)
        assert anywhere.run()["cells"][0]["resolved"]["pip.tiny"] == version
        assert f"got {version}" in anywhere.logs()


def test_latest_keeps_its_meaning_when_a_run_is_resumed(project, index):
    project.hosts({"here": {"native": "local"}}, index_url=index.url)
    project.matrix("python -c 'import tiny; assert tiny.version == \"1.0\"'", {"pip.tiny": ["latest"]})
    index.publish("tiny", "1.0")
    project.run()
    index.publish("tiny", "2.0")
    (cell,) = project.run("--resume", "--repeat", "2")["cells"]
    assert (cell["outcome"], cell["runs"]) == ("pass", 2)


def test_an_index_that_times_out_is_an_error(anywhere, index):
    index.silent = True
    anywhere.variables |= {"UV_HTTP_TIMEOUT": "1", "UV_HTTP_RETRIES": "0"}
    anywhere.site(index_url=index.url)
    anywhere.matrix("true", {"pip.tiny": ["1.0"]})
    assert outcomes(anywhere.run(status=3)) == {"1.0": "error"}


def test_only_passed_variables_arrive_and_logs_hide_them(anywhere):
    anywhere.variables |= {"TOKEN": "open-sesame", "PRIVATE": "mine"}
    anywhere.matrix('test -z "${PRIVATE-}"; echo "ValueError: <$TOKEN>"; exit 1', {"env.A": ["1"]})
    document = anywhere.run("--env", "TOKEN")
    assert "<***>" in document["cells"][0]["signature"]
    assert not [path for path in anywhere.out.rglob("*.*") if b"open-sesame" in path.read_bytes()]


def test_a_label_wins_over_a_passed_variable_which_wins_over_the_file(anywhere):
    anywhere.variables |= dict.fromkeys("ABC", "flag")
    axes = {"env.A": ["label"], "arg.B": ["label"]}
    anywhere.matrix('test "$A $B $C $D" = "label label flag file"', axes, env=dict.fromkeys("CD", "file"))
    assert anywhere.run("--env", "A", "--env", "B", "--env", "C")["cells"][0]["outcome"] == "pass"


def test_a_hang_shows_where_it_hung(anywhere):
    anywhere.matrix(
        "python -c 'import time\ndef stuck(): time.sleep(600)\nstuck()'", {"env.A": ["1"]}, timeout="8s"
    )
    assert anywhere.run()["cells"][0]["signature"] == "timeout"
    assert "in stuck" in anywhere.logs()


def test_a_shell_has_the_cells_files_and_variables(anywhere):
    (anywhere.folder / "note.txt").write_text("from the file")
    anywhere.matrix("true", {"env.A": ["1", "2"]}, files=["note.txt"])
    assert "--only env.A=1" in anywhere.call("shell", "bug.yaml", status=2).stderr
    done = anywhere.call(
        "shell", "bug.yaml", "--only", "A=2", typed='echo "$(<note.txt) $A"; exit 7\n', status=7
    )
    assert "from the file 2" in done.stdout


def test_check_and_exit_statuses(project):
    project.matrix('exit "$CODE"', {"env.CODE": ["0", "1", "125"]})
    project.run()
    project.run("--check", status=1)
    project.run("--check", "--only", "CODE=0")
    project.run("--only", "CODE=125", status=3)
    assert len(list(project.out.glob("earlier/*/records.jsonl"))) == 3


def test_a_mistake_names_its_place(project):
    (project.folder / "bug.yaml").write_text("run: 'true'\naxes:\n  pyhton: [3.10]\n")
    message = project.call("run", "bug.yaml", status=2).stderr
    assert message.startswith("bug.yaml:3: ")
    assert "python" in message


def test_a_strangers_matrix_needs_consent_to_run_natively(project):
    project.no_hosts_file()
    project.matrix(f"touch {project.folder}/ran", {"env.A": ["1"]})
    assert "--backend native" in project.call("run", "bug.yaml", status=2).stderr
    assert not (project.folder / "ran").exists()
    project.run("--backend", "native")
    assert (project.folder / "ran").exists()


@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"n\n", 2)])
def test_a_terminal_is_asked_and_gets_a_table(project, answer, status):
    project.no_hosts_file()
    project.matrix('test "$A" = 1', {"env.A": ["1", "2"]})
    project.variables |= {"TERM": "xterm", "CI": ""}
    keyboard, terminal = pty.openpty()
    process = project.start("run", "bug.yaml", stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    os.write(keyboard, answer)
    screen = subprocess.run(["cat"], stdin=keyboard, capture_output=True, text=True).stdout
    os.close(keyboard)
    assert process.wait() == status
    assert "Go on?" in screen
    assert ("─" in screen) == (status == 0)


def test_report_merges_runs_and_shows_disagreement(project):
    for person, failing in (("ann", "2"), ("bob", "3")):
        project.matrix(f'test "$A" -lt {failing}', {"env.A": ["1", "2", "3"]})
        project.call("run", "bug.yaml", "--out", person)
    merged = json.loads(project.call("report", "ann", "bob/results.json", "--format", "json").stdout)
    assert outcomes(merged) == {"1": "pass", "2": "flaky", "3": "fail"}
    assert "disagree" in project.call("report", "ann", "bob").stdout


def test_search_needs_few_runs_and_resumes(project):
    axes = {f"env.{name}": ["0", "1", "2", "3"] for name in "ABCDE"}
    project.matrix('test "$B" != 2', axes)
    search = ("search", "bug.yaml", "--format", "json", "--jobs", "1")
    project.call(*search, "--budget", "3")
    document = json.loads(finished(project.start(*search, "--resume")).stdout)
    assert (document["findings"][0]["status"], picked(document)) == ("tracks", {"env.B"})
    assert 3 < sum(cell["runs"] for cell in document["cells"]) < 60
    assert len(list(project.folder.glob("results/bug/*"))) == 1


def test_bisect_steps_over_what_cannot_be_installed(project, index):
    index.publish("tiny", *(f"1.{minor}" for minor in range(12) if minor != 6))
    index.publish("tiny", "1.6", requires=["absent"])
    project.hosts({"here": {"native": "local"}}, index_url=index.url)
    project.matrix("python -c 'import tiny; assert int(tiny.version[2:]) < 7'", {"pip.tiny": ["1.0", "1.11"]})
    boundary = json.loads(project.call("bisect", "bug.yaml", "--axis", "tiny", "--format", "json").stdout)[
        "boundary"
    ]
    found = [boundary[key] for key in ("axis", "good", "bad", "direction", "untestable")]
    assert found == ["pip.tiny", "1.5", "1.7", "broke", ["1.6"]]


def test_a_range_that_ran_whole_has_no_gap(project, index):
    index.publish("tiny", "1.0", "1.4", "2.0", "2.5")
    project.hosts({"here": {"native": "local"}}, index_url=index.url)
    project.matrix(
        "python -c 'import tiny; assert tiny.version < \"2\"'", {"pip.tiny": ["1.0..2.5"]}, repeat=2
    )
    assert "bisect" not in project.call("run", "bug.yaml").stdout
    assert "bisect" not in project.call("run", "bug.yaml", "--resume", "--only", "tiny=2.0").stdout
    assert "bisect" in project.call("run", "bug.yaml", "--set", "pip.tiny=[1.0, 2.5]").stdout


def test_bisect_takes_commits_in_their_listed_order(project):
    commits = ["f00d", "0ace", "beef", "1dea", "cafe", "9ab0", "abba"]
    project.matrix('[[ "f00d 0ace beef" = *$REF* ]]', {"arg.REF": commits})
    document = json.loads(project.call("bisect", "bug.yaml", "--axis", "REF", "--format", "json").stdout)
    assert (document["boundary"]["good"], document["boundary"]["bad"]) == ("beef", "1dea")
    assert document["findings"][0]["explanations"][0]["when"] == [[{"axis": "arg.REF", "min": "1dea"}]]


def test_clean_shows_the_space_and_removes_only_its_own(project, cache):
    project.matrix("true", {"env.A": ["1"]})
    project.run()
    (cache / "mine.txt").write_text("the user's")
    assert "in all" in project.call("clean", "--dry-run").stdout
    assert list(cache.rglob("pyvenv.cfg"))
    project.call("clean")
    assert not list(cache.rglob("pyvenv.cfg"))
    assert (cache / "mine.txt").exists()
    assert (project.out / "report.md").exists()


def test_a_pin_that_the_script_moves_is_no_evidence(anywhere, index):
    index.publish("tiny", "1.0", "2.0")
    index.publish("more", "1.0")
    index.publish("pip", "99.0")
    anywhere.site(index_url=index.url, network="host")
    script = f"uv pip install --python=python --default-index={index.url} tiny==2.0 more; exit 1"
    anywhere.matrix(script, {"pip.tiny": ["1.0", "2.0"]})
    document = anywhere.run()
    assert outcomes(document) == {"1.0": "error", "2.0": "fail"}
    assert "2.0 is installed" in cell_of(document, "1.0")["reason"]
    assert all("more" in environment["packages"] for environment in document["environments"])


@pytest.mark.index
def test_a_date_holds_for_what_setup_installs(project):
    script = "python -c 'import six; print(\"six is\", six.__version__)'"
    project.matrix(script, {"date": ["2020-06-01", "2021-06-01"]}, setup="pip install six")
    project.run()
    assert {"six is 1.15.0", "six is 1.16.0"} <= set(project.logs().splitlines())


@pytest.mark.index
def test_a_wheel_built_for_one_date_does_not_serve_another(project):
    # This release has only a source archive, and setuptools writes its own version into the wheel.
    script = "grep Generator $(python -c 'import site; print(site.getsitepackages()[0])')/docopt-*/WHEEL"
    project.matrix(script, {"date": ["2024-10-01", "2025-06-01"]}, packages=["docopt==0.6.2"])
    project.run()
    assert len({line for line in project.logs().splitlines() if line.startswith("Generator")}) == 2


def test_pytest_that_found_no_test_and_said_nothing_is_a_skip(project):
    project.matrix(f"{sys.executable} -m pytest -p no:cacheprovider > log.txt", {"env.A": ["1"]})
    assert outcomes(project.run(status=3)) == {"1": "skip"}


def test_an_extra_that_brings_an_absent_package_is_refused(project):
    project.matrix("true", {"pip.six": ["none"], "extra": ["none", "six==1.14.0"]})
    assert list(outcomes(project.run()).values()) == ["pass", "unsupported"]


def test_the_command_that_confirms_a_finding_adds_to_the_run(project):
    project.matrix("test $N != b", {"env.N": list("abcd")})
    report = project.call("run", "bug.yaml", "--no-confirm").stdout
    assert "May fail when N = b" in report
    command = next(line for line in report.splitlines() if line.startswith("repromatrix run"))
    document = json.loads(project.call(*shlex.split(command)[1:], "--format", "json").stdout)
    assert (len(document["cells"]), document["findings"][0]["status"]) == (4, "tracks")


def test_a_resumed_run_keeps_its_variables_and_any_timeout_that_mattered(project):
    project.variables["KEY"] = "secret"
    project.matrix("sleep $N", {"env.N": ["0", "60"]}, timeout="1s")
    project.run("--env", "KEY", "--only", "N=0")
    assert "had --env KEY" in finished(project.start_run("--resume"), 2).stderr
    project.matrix("sleep $N", {"env.N": ["0", "60"]}, timeout="2s")
    project.run("--env", "KEY", "--resume")
    project.matrix("sleep $N", {"env.N": ["0", "60"]}, timeout="3s")
    assert "a timeout of 2 s" in finished(project.start_run("--env", "KEY", "--resume"), 2).stderr


def test_a_search_refuses_what_it_cannot_start_from(project):
    project.matrix("true", {"env.A": ["a", "b"], "env.B": ["a", "b"], "env.C": ["a"]}, exclude=[{"A": "a"}])
    assert "excludes" in project.call("search", "bug.yaml", "--from", "A=a", status=2).stderr
    assert "ordered axis" in project.call("bisect", "bug.yaml", "--axis", "C", status=2).stderr


def test_a_search_says_that_skips_spent_its_budget_and_a_steady_one_repeats_nothing(project):
    axes = {f"env.{name}": ["x", "y"] for name in "ABCD"}
    project.matrix("exit 125", axes)
    spent = project.call("search", "bug.yaml", "--budget", "2", "--format", "json", status=3)
    assert json.loads(spent.stdout)["search"]["stopped"] == "budget"
    project.matrix("test $A$B$C$D != xxxx", axes)
    steady = project.call("search", "bug.yaml", "--steady", "--format", "json")
    assert {cell["runs"] for cell in json.loads(steady.stdout)["cells"]} == {1}


def test_explain_can_be_told_that_running_out_of_memory_is_the_bug(project):
    rows = ["1.0,pass,", "2.0,fail,CUDA out of memory", "3.0,fail,same error", "4.0,fail,KeyError: 'a'"]
    (project.folder / "rows.csv").write_text("\n".join(["lib,outcome,error", *rows]))
    for flags, expected in ([], "pass error fail fail"), (["--expect", "memory"], "pass fail fail other"):
        document = json.loads(project.call("explain", "rows.csv", "--format", "json", *flags).stdout)
        assert list(outcomes(document).values()) == expected.split()
        assert len(document["findings"]) == 1


def test_a_search_tries_a_value_that_skips_in_other_company(project):
    script = "if [ $DTYPE = bf16 ]; then [ $KERNEL = d ] || exit 125; exit 1; fi"
    axes = {"env.DTYPE": ["fp32", "fp16", "bf16"], "env.KERNEL": list("abcd"), "env.N": list("1234")}
    project.matrix(script, {**axes, "env.H": list("123")})
    document = json.loads(project.call("search", "bug.yaml", "--jobs", "1", "--format", "json").stdout)
    assert picked(document) == {"env.DTYPE"}


def test_setup_has_pip_though_the_index_lacks_it(anywhere, index):
    anywhere.site(index_url=index.url)
    anywhere.variables |= {"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": ""}
    anywhere.matrix("true", {"env.A": ["1"]}, setup="python -m pip --version")
    assert outcomes(anywhere.run()) == {"1": "pass"}
