"""What the scheduler relies on, whichever back end it speaks to."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import psutil
import pytest

from runner.errors import BuildFailed, Cancelled
from runner.execute.wrapper import STANDARD_OUTPUT, Wanted
from runner.model import InstallStep
from tests.rigs import wait_until

AWKWARD = "a  b 'c' \"d\" $HOME $(PATH) `e` %PATH% \\ ; é☃\nsecond line"


@pytest.fixture
def marker():
    """A word by which a test finds its processes. Every rig runs on this machine, so it sees them all."""
    return f"marker-{secrets.token_hex(8)}"


def alive(words):
    commands = (process.info["cmdline"] or () for process in psutil.process_iter(["cmdline"]))
    return any(words in " ".join(command) for command in commands)


def assert_nothing_left(target, marker):
    wait_until(lambda: not alive(marker), "the run's processes to end", seconds=30)
    wait_until(lambda: not target.remains(), "the host to drop the run", seconds=30)


def cancel_once_hanging(work, marker):
    cancel = Event()
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work, cancel)
        try:
            wait_until(lambda: working.done() or alive(f"linger {marker}"), "the subject's child to start")
        finally:
            cancel.set()
        return working.result()


def test_a_pass_gives_both_streams_in_order(target):
    completion, output = target.run("python subject.py exit_with 0")
    assert (completion.exit_code, completion.timed_out, completion.out_of_memory) == (0, False, False)
    assert output.splitlines() == [b"to standard output", b"to standard error"]


@pytest.mark.parametrize("code", [3, 125])
def test_the_first_failing_command_ends_the_script_with_its_code(target, code):
    completion, output = target.run(f"python subject.py exit_with {code}\npython subject.py variables PATH")
    assert (completion.exit_code, completion.timed_out) == (code, False)
    assert b"to standard error" in output
    assert b"report" not in output


def test_a_segfault_keeps_its_code(target):
    completion, _ = target.run("python subject.py segfault")
    assert completion.exit_code == (0xC0000005 if target.info.platform == "windows" else 139)
    assert not completion.timed_out


def test_a_hang_is_ended_with_its_children_and_keeps_its_output(target, marker):
    timeout = 15 if target.info.platform == "windows" else 3  # Wine is slow to start a program
    completion, output = target.run(f"python subject.py hang {marker}", timeout=timeout)
    assert completion.timed_out
    assert b"about to hang" in output
    assert_nothing_left(target, marker)


def test_a_child_left_running_neither_holds_up_the_run_nor_outlives_it(target, marker):
    completion, _ = target.run(f"python subject.py abandon_child {marker}", timeout=60)
    assert (completion.exit_code, completion.timed_out) == (0, False)
    assert_nothing_left(target, marker)


def test_a_cancelled_run_leaves_nothing(target, marker):
    with pytest.raises(Cancelled):
        cancel_once_hanging(
            lambda cancel: target.run(f"python subject.py hang {marker}", cancel=cancel), marker
        )
    assert_nothing_left(target, marker)


def test_a_cancelled_build_leaves_nothing_and_is_not_reused(target, marker):
    setup = f"python subject.py hang {marker}"
    with pytest.raises(Cancelled):
        cancel_once_hanging(lambda cancel: target.build(cancel, setup=setup), marker)
    assert_nothing_left(target, marker)
    assert not target.backend.has(replace(target.recipe, setup=setup))


def test_a_failed_build_names_its_step_and_is_not_reused(target, marker):
    setup = "python subject.py exit_with 3"
    with pytest.raises(BuildFailed) as failure:
        target.build(setup=setup)
    assert failure.value.step == "setup"
    assert "to standard error" in failure.value.output
    assert not target.backend.has(replace(target.recipe, setup=setup))
    assert_nothing_left(target, marker)


def test_every_run_gets_a_fresh_copy_of_the_files_and_of_what_setup_made(target, tmp_path):
    source = tmp_path / "input"
    source.write_text("from the matrix")
    built = target.build(
        files=(*target.recipe.files, target.file("some data/in put.txt", source)),
        setup="python subject.py set_up",
        setup_variables={"SETUP_VALUE": "from 'setup' $HOME"},
    )
    assert target.backend.has(built[0])
    for _ in range(2):
        seen = target.report("python subject.py read_and_spoil 'some data/in put.txt' made-by-setup", built)
        assert seen == {"texts": ["from the matrix", "from 'setup' $HOME"], "spoiled": False}
    assert source.read_text() == "from the matrix"


def test_variables_stay_text_and_the_users_own_stay_out(target, monkeypatch):
    monkeypatch.setenv("USERS_TOKEN", "private")
    variables = {"AWKWARD": AWKWARD, "NUMBER": "0123", "LANG": None}
    seen = target.report(
        "python subject.py variables AWKWARD NUMBER LANG PASSED USERS_TOKEN",
        variables={**variables, "PASSED": "from the file"},
        secrets={"PASSED": AWKWARD},
    )
    assert seen == {**variables, "PASSED": AWKWARD, "USERS_TOKEN": None}


def test_the_script_is_not_deaf_to_interrupts(target):
    assert target.report("python subject.py hears_interrupts")


def test_standard_input_is_empty(target):
    assert target.report("python subject.py standard_input", timeout=60) == ""


def test_long_and_binary_output_arrives_whole(target):
    _, output = target.run("python subject.py chatter")
    assert output.startswith(b"first \xff\x00\n")
    assert output.endswith(b"last, unfinished")
    assert output.count(b"x") == 99 * 20_000


@pytest.mark.parametrize(("size", "code"), [(6 << 20, 0), (256, 3)])
def test_numbers_and_files_come_back_and_stay_out_of_the_log(target, size, code):
    wanted = Wanted(measure=("time", "memory"), files=("it's here.bin", "absent", STANDARD_OUTPUT))
    completion, log, numbers, files = target.watch(f"python subject.py produce {size} {code}", wanted)
    assert completion.exit_code == code
    assert sorted(filter(None, log.splitlines())) == ["to standard error", "to standard output"]
    assert files.pop("it's here.bin") == bytes(range(256)) * (size // 256)
    assert files == {"absent": "was not written", STANDARD_OUTPUT: b"to standard output\n"}
    assert 0.3 <= numbers["time"] <= completion.seconds + 0.02
    assert "memory" not in numbers if target.info.platform == "windows" else 100 < numbers["memory"] < 150


def test_a_wrapped_hang_is_ended_and_keeps_its_output(target, marker):
    timeout = 15 if target.info.platform == "windows" else 2
    wanted = Wanted(measure=("memory",), files=(STANDARD_OUTPUT,))
    completion, log, _, _ = target.watch(f"python subject.py hang {marker}", wanted, timeout=timeout)
    assert completion.timed_out
    assert "about to hang" in log
    assert_nothing_left(target, marker)


def test_runs_at_once_do_not_mix(target):
    built = target.build()

    def echo(number):
        return target.report("python subject.py variables N", built, variables={"N": number})["N"]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(echo, "123")) == ["1", "2", "3"]


@pytest.mark.index
def test_the_environment_has_the_packages_that_it_reports(target):
    built = target.build(steps=(InstallStep("packages", ("six==1.15.0",)),))
    assert built[1].packages["six"] == "1.15.0"
    assert target.report("python subject.py version_of six", built) == "1.15.0"


@pytest.mark.index
def test_a_package_without_a_wheel_is_built_from_source(target):
    # The second build meets whatever the first left in the cache; `setup` needs an image of its own.
    for setup in (None, "python -c 'import docopt'"):
        built = target.build(steps=(InstallStep("packages", ("docopt==0.6.2",)),), setup=setup)
        assert target.report("python subject.py version_of docopt", built) == "0.6.2"
