"""What keeps native runs apart, beyond the contract that all back ends share."""

import json
import os
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from runner.errors import Displaced, NoHost
from runner.model import Gpu
from tests.native.support import is_running, packages, start_run, unique_sleep
from tests.rigs import missing, wait_until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
BASE_FILE = "$(python -c 'import base; print(base.__file__)')"


def confined(target, script, **limits):
    try:
        return target.run(script, **limits)
    except NoHost as refusal:
        missing(f"user namespaces ({refusal})")


@linux_only
def test_a_daemon_that_sheds_its_session_variables_and_pipes_is_ended(here):
    sleep = unique_sleep()
    completion, _ = here.run(f"(cd /; env -i setsid {sleep} >/dev/null 2>&1 &); sleep 0.1")
    assert completion.exit_code == 0
    assert not is_running(sleep)


def test_ending_one_run_spares_another(here, tmp_path):
    built = here.build()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(
            here.run, f"touch {tmp_path}/a; until [ -e {tmp_path}/b ]; do sleep 0.02; done", built
        )
        wait_until((tmp_path / "a").exists, "the first run")
        here.run("sleep 300 &", built)
        (tmp_path / "b").touch()
        assert waiting.result()[0].exit_code == 0


def test_a_hang_shows_where_it_is(here):
    script = "python -c 'import time\ndef stuck(): time.sleep(300)\nstuck()'; echo after"
    completion, output = here.run(script, timeout=2, variables={"PYTHONFAULTHANDLER": "1"})
    assert completion.timed_out
    assert b"in stuck" in output


def test_a_hang_that_ignores_signals_is_ended(here):
    sleep = unique_sleep()
    completion, _ = here.run(f"trap '' TERM ABRT; {sleep}", timeout=0.3)
    assert (completion.timed_out, completion.exit_code) == (True, 137)
    assert not is_running(sleep)


def test_home_and_the_temporary_folder_are_fresh_but_for_what_setup_left(here):
    built = here.build(setup="echo weights > ~/model")
    script = 'cat ~/model; ls -A "$TMPDIR"; echo x | tee ~/model >"$TMPDIR/x"; chmod 0 ~; echo ~ "$TMPDIR"'
    for _ in range(2):
        model, *folders = here.run(script, built)[1].decode().split()
        assert model == "weights"
        assert [Path(folder).exists() for folder in folders] == [False, False]


def test_a_tool_of_another_python_is_not_found(open_here, tmp_path, monkeypatch):
    (tmp_path / "pytest").write_text("#!/bin/sh\necho the wrong packages\n")
    (tmp_path / "pytest").chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), str(tmp_path), os.defpath]))
    with open_here() as target:
        assert [target.run(tool)[0].exit_code for tool in ("pytest", "repromatrix --help")] == [127, 127]


@pytest.mark.parametrize(
    ("cards", "own", "seen"),
    [("", None, ""), ("", "0", ""), ("ab", None, "GPU-a,GPU-b"), ("ab", "1", "GPU-b"), ("a", "", "")],
)
def test_a_run_sees_only_its_cards(here, cards, own, seen):
    gpus = tuple(Gpu(f"GPU-{letter}", "A100") for letter in cards)
    output = here.run(
        "echo ${CUDA_VISIBLE_DEVICES-unset}", gpus=gpus, variables={"CUDA_VISIBLE_DEVICES": own}
    )[1]
    assert output.decode().strip() == seen


def test_discovery_offers_the_cards_that_the_user_may_see(open_here, tmp_path, monkeypatch):
    rows = [f"{index}, GPU-{index}abc, NVIDIA L4, 8.9, 550.54.14, 23034 MiB" for index in range(3)]
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\n" + "".join(f"echo '{row}'\n" for row in rows))
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,GPU-2a")
    with open_here() as target:
        assert [gpu.id for gpu in target.info.gpus] == ["GPU-0abc", "GPU-2abc"]


@linux_only
@pytest.mark.parametrize(("mebibytes", "killed"), [(300, True), (20, False)])
def test_the_memory_limit_is_kept(here, mebibytes, killed):
    script = (
        f"python -c 'import time; held = b\"x\" * ({mebibytes} << 20); time.sleep({30 if killed else 0.3})'"
    )
    completion, _ = here.run(script, memory=100 << 20)
    assert (completion.out_of_memory, completion.exit_code) == (killed, 137 if killed else 0)


@linux_only
def test_an_offline_run_has_only_a_loopback_of_its_own(here):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        script = f"""python -c 'import socket
own = socket.create_server(("127.0.0.1", 0))
print([socket.socket().connect_ex(to) == 0 for to in (own.getsockname(), ("127.0.0.1", {port}))])'"""
        assert here.run(script)[1] == b"[True, True]\n"
        assert confined(here, script, offline=True)[1] == b"[True, False]\n"


@linux_only
def test_shared_memory_has_the_asked_size(here):
    assert confined(here, "df --output=size /dev/shm", shm=3 << 20)[1].split()[-1] == b"3072"


def test_a_run_that_installs_gets_its_own_environment(here, wheels):
    built = here.build(steps=packages("tool"))
    install = f"{Path(sys.executable).with_name('uv')} -q pip install --no-index -f {wheels} base==1.0"
    assert here.run(f"{install}; tool", built)[1] == b"tool on base 1.0\n"
    assert here.run("tool", built)[1] == b"tool on base 2.0\n"


@pytest.mark.parametrize(
    "change", [f"echo 'VERSION = 9' >> {BASE_FILE}", f"echo 'VERSION = 9' > $(dirname {BASE_FILE})/../x.py"]
)
def test_a_run_that_changes_the_environment_unannounced_taints_no_other(here, change):
    built = here.build(steps=packages("tool"))
    with pytest.raises(Displaced, match="changed the shared environment"):
        here.run(change, built)
    assert here.run(change, built)[0].exit_code == 0
    assert here.run("tool; python -c 'import x' 2>/dev/null", built)[0].exit_code == 1
    for recipe in (built, here.build(steps=packages("tool", "base"))):
        assert here.run("tool", recipe)[1] == b"tool on base 2.0\n"


@pytest.mark.parametrize("name", ["__init__.py", "large.bin"])
def test_a_late_edit_reaches_no_environment_that_is_built_afterwards(here, name):
    built, file = here.build(steps=packages("base")), f"$(dirname {BASE_FILE})/{name}"
    script = f"if [ $EDIT ]; then printf '#' 1<> {file}; fi; head -c 1 {file}"
    assert here.run(script, built)[1] == b"V"
    with pytest.raises(Displaced):
        here.run(script, built, variables={"EDIT": "1"})
    assert here.run(script, here.build(steps=packages("base", "tool")))[1] == b"V"
    assert here.run(script, built)[1] == b"V"


def test_an_edit_reaches_no_other_wheel_with_the_same_file(here):
    """Newer uv keeps one copy of a file that several wheels have."""
    shutil.rmtree(here.build(steps=packages("base==1.0"))[1].handle)
    file = f"$(dirname {BASE_FILE})/large.bin"
    with pytest.raises(Displaced):
        here.run(f"printf '#' 1<> {file}", here.build(steps=packages("base==2.0")))
    assert here.run(f"head -c 1 {file}", here.build(steps=packages("base==1.0", "tool")))[1] == b"V"


def test_an_edit_that_is_put_back_is_noticed_since_another_run_may_have_seen_it(here):
    with pytest.raises(Displaced):
        here.run(f"f={BASE_FILE}; sed -i.old s/2/3/ $f; mv $f.old $f", here.build(steps=packages("base")))


@linux_only
@pytest.mark.parametrize("start", ["python", "exec python"])
def test_a_runs_peak_memory_is_its_own(here, start):
    held = b"x" * (100 << 20)
    peak = here.run(f"{start} -c 'from resource import *; print(getrusage(RUSAGE_SELF).ru_maxrss)'")[1]
    assert int(peak) << 10 < len(held) / 2


def test_an_editable_install_follows_the_runs_own_copy(here):
    site = "$(python -c 'import site; print(site.getsitepackages()[0])')"
    built = here.build(setup=f"mkdir src; echo 'print(1)' > src/lib.py; echo $PWD/src > {site}/lib.pth")
    assert here.run("echo 'print(22)' > src/lib.py; python -c 'import lib'", built)[1] == b"22\n"
    assert here.run("python -c 'import lib'", built)[1] == b"1\n"


def test_environments_share_the_bytecode_of_the_same_files_only(here):
    script = "python -c 'import base, os; print(base.VERSION, os.stat(base.__cached__).st_ino)'"
    wanted = [("base==1.0",), ("base==2.0",), ("base==1.0", "tool")]
    first, other, alike = (here.run(script, here.build(steps=packages(*each)))[1].split() for each in wanted)
    assert alike == first
    assert (first[0], other[0]) == (b"1.0", b"2.0")


def test_an_environment_that_was_removed_is_built_again(here):
    built = here.build(steps=packages("tool"))
    shutil.rmtree(built[1].handle)
    assert here.run("tool", built)[1] == b"tool on base 2.0\n"


def test_resuming_ends_what_a_killed_invocation_left_running(cache, tmp_path):
    sleep = unique_sleep()
    matrix = f"run: test -e {tmp_path}/mended || {sleep}\naxes: {{env.A: [1]}}\n"
    killed = start_run(tmp_path, matrix, "hosts: {here: {native: local}}")
    wait_until(lambda: is_running(sleep), "the run")
    killed.kill()
    killed.communicate()
    assert is_running(sleep)
    (tmp_path / "mended").touch()
    report = start_run(tmp_path, matrix, "hosts: {here: {native: local}}", "--resume").communicate()[0]
    assert [cell["outcome"] for cell in json.loads(report)["cells"]] == ["pass"]
    assert not is_running(sleep)
    assert not list(cache.glob("native/runs/*"))
