"""What builds download, share, keep and show."""

import contextlib
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Event

import pytest

from runner.backends.base import Job
from runner.errors import Cancelled
from runner.model import Host, InstallStep
from tests.contract.target import open_target
from tests.e2e.project import outcomes
from tests.rigs import wait_until
from tests.rigs.docker import using_buildkit

pytestmark = pytest.mark.slow

MB = 1_000_000
SHOW = "python -c 'import app, lib; print(app.version, lib.version)'"


@pytest.fixture(params=["sdk", "buildkit"])
def builder(request):
    with using_buildkit() if request.param == "buildkit" else contextlib.nullcontext():
        yield request.param


def test_no_wheel_is_downloaded_twice(anywhere, index):
    index.publish("lib", "1.0")
    index.publish("app", "1.0", "2.0", "3.0", requires=["lib"])
    anywhere.site(index_url=index.url)
    anywhere.matrix(SHOW, {"pip.app": ["1.0", "2.0"]})
    assert set(outcomes(anywhere.run("--jobs", "2")).values()) == {"pass"}
    anywhere.matrix(SHOW, {"pip.app": ["2.0", "3.0"]}, setup=SHOW)
    assert set(outcomes(anywhere.run()).values()) == {"pass"}
    assert sorted(index.downloads) == sorted(index.wheels)


def test_a_wheel_whose_bounds_are_no_versions_is_installed_as_pip_did(anywhere, index):
    index.publish("lib", "1.0", "2.0")
    index.publish("app", "1.0", requires=["lib"])
    index.publish("app", "2.0", requires=["lib (>=2011k,<2)", "gone (>=1k) ; python_version < '3'"])
    index.publish("plugin", "1.0", requires=["app"])
    anywhere.site(index_url=index.url)
    # Unpinned, uv would quietly take app 1.0. The extra's step reads what the step before it installed.
    for packages in (["app==2.0"], ["app"]):
        anywhere.matrix(f"{SHOW} | grep -x '2.0 1.0'", {"extra": ["plugin"]}, packages=packages)
        assert outcomes(anywhere.run()) == {"plugin": "pass"}


def test_a_lock_makes_the_environment_again_after_the_index_has_moved(anywhere, index, tmp_path):
    index.publish("lib", "1.0")
    index.publish("direct", "1.0")
    index.publish("app", "1.0", requires=["lib"])
    anywhere.site(index_url=index.url)
    url = index.url.replace("simple", "files/direct-1.0-py3-none-any.whl")
    anywhere.matrix(SHOW, {"pip.app": ["1.0"], "extra": [f"direct @ {url}"]})
    anywhere.run()
    (lock,) = anywhere.out.glob("locks/*")
    assert f"direct @ {url}\n" in lock.read_text()
    index.publish("lib", "2.0")
    command = lock.read_text().splitlines()[1].removeprefix("#   uv").replace("FILE", str(lock)).split()
    subprocess.run(
        [sys.executable, "-m", "uv", *command, "--no-cache", f"--target={tmp_path}/again"], check=True
    )
    installed = sorted(path.stem for path in tmp_path.glob("again/*.dist-info"))
    assert installed == ["app-1.0", "direct-1.0", "lib-1.0"]


def test_images_share_the_layer_of_a_large_dependency(project, docker_engine, index):
    index.publish("lib", "1.0", size=25 * MB)
    index.publish("app", "1.0", "2.0", requires=["lib"])
    project.use(docker_engine, index_url=index.url)
    before = set(docker_engine.client.images.list())
    project.matrix(SHOW, {"pip.app": ["1.0", "2.0"]}, setup=SHOW)
    assert set(outcomes(project.run("--jobs", "2")).values()) == {"pass"}
    histories = [image.history() for image in set(docker_engine.client.images.list()) - before]
    large = [history for history in histories if 25 * MB <= history[0]["Size"] < 26 * MB]
    assert len(large) == 1


def test_a_run_may_change_its_packages_and_no_other_run_sees_it(project, docker_engine, index):
    index.publish("lib", "1.0")
    project.use(docker_engine, index_url=index.url)
    script = 'python -c \'import lib; assert lib.version; open(lib.__file__, "w").write("version = 0")\''
    project.matrix(script, {"pip.lib": ["1.0"]}, repeat=3)
    (cell,) = project.run()["cells"]
    assert (cell["outcome"], cell["runs"]) == ("pass", 3)


def test_a_full_cache_loses_the_least_recently_used_environment(anywhere, index, cache):
    index.publish("bulky", "1.0", "2.0", "3.0", size=100 * MB)
    # In a container, uv and micromamba take some 70 MB more.
    anywhere.site(index_url=index.url, cache_size="285m")

    def downloads(version):
        index.downloads.clear()
        anywhere.matrix("true", {"pip.bulky": [version]})
        assert outcomes(anywhere.run()) == {version: "pass"}
        return len(index.downloads)

    assert [downloads(version) for version in ("1.0", "2.0", "1.0", "3.0", "1.0", "2.0")] == [
        1,
        1,
        0,
        1,
        0,
        1,
    ]


@pytest.mark.parametrize("kind", ["native", pytest.param("docker", marks=pytest.mark.docker)])
def test_a_running_environment_is_kept_and_a_removed_one_comes_back_from_its_lock(
    kind, request, index, cache
):
    index.publish("moving", "1.0")
    index.publish("fixed", "1.0", "2.0", "3.0", requires=["moving"])
    host = (
        request.getfixturevalue("docker_engine").host() if kind == "docker" else Host("here", kind, "local")
    )
    host = replace(host, site=replace(host.site, index_url=index.url, cache_size=1024))
    show = "python -c 'import fixed, moving; print(fixed.version, moving.version)'"
    with open_target(host) as target, ThreadPoolExecutor(1) as pool:

        def build(version):
            return target.build(steps=(InstallStep("packages", (f"fixed=={version}",)),))

        first, started, cancel = build("1.0"), Event(), Event()
        job = Job(target.run_id, "running", *first, "echo started; sleep 600")
        running = pool.submit(target.backend.run, job, lambda _: started.set(), cancel)
        try:
            assert started.wait(120)
            time.sleep(1.1)  # Docker dates a volume in whole seconds
            build("2.0")
            assert target.backend.has(first[0])
        finally:
            cancel.set()
        assert isinstance(running.exception(), Cancelled)
        build("3.0")
        assert not target.backend.has(first[0])
        index.publish("moving", "2.0")
        assert target.run(show, first)[1] == b"1.0 1.0\n"


def test_plan_estimates_each_wheel_once_and_nothing_for_what_is_built(project, index):
    index.publish("lib", "1.0")
    index.publish("app", "1.0", "2.0", requires=["lib"])
    project.hosts({"here": {"native": "local"}}, index_url=index.url)
    project.matrix("true", {"pip.app": ["1.0", "2.0"]})
    project.run("--only", "app=1.0")
    index.wheels = dict.fromkeys(index.wheels, bytes(2 * MB))
    project.matrix("true", {"pip.app": ["1.0", "2.0"]}, setup="true")
    assert (
        "estimated 6.0 MB to download (3 wheels) and 10 MB on disk" in project.call("plan", "bug.yaml").stdout
    )
    project.matrix("true", {"pip.app": ["1.0"]})
    assert "estimated" not in project.call("plan", "bug.yaml").stdout


def test_the_next_run_removes_the_install_of_a_killed_one(project, docker_engine, index):
    index.silent = True
    project.use(docker_engine, index_url=index.url)
    project.matrix("true", {"pip.lib": ["1.0"]})
    process = project.start_run()
    wait_until(lambda: "lib==1.0" in str(docker_engine.client.api.containers()), "the install")
    process.kill()
    process.wait()
    project.matrix("true", {"env.A": ["1"]})
    project.run()
    assert "lib==1.0" not in str(docker_engine.client.api.containers(all=True))


def test_a_long_build_shows_its_step_its_bytes_and_a_log_that_is_there(project):
    project.matrix("true", {"env.A": ["1"]}, setup="echo 'Downloading big (1.5GiB)'; sleep 600")
    line = next(line for line in project.start_run().stderr if "downloaded" in line)
    status, _, log = line.strip().partition("; log: ")
    assert status.endswith("on here: setup, downloaded 0.0 MB of 1.6 GB")
    assert "Downloading big" in Path(log).read_text()


def test_credentials_reach_every_install_but_no_image_or_file(project, start_engine, index, builder):
    engine = start_engine(["debian12"])
    index.publish("tiny", "1.0")
    index.login = "ann:s3cr@Zq8xK2vW"
    project.use(engine)
    project.variables["PIP_INDEX_URL"] = index.url.replace("://", "://ann:s3cr%40Zq8xK2vW@")
    # A helper for another registry, which fails.
    config = Path(os.environ["DOCKER_CONFIG"] if builder == "buildkit" else project.folder)
    (config / "config.json").write_text(json.dumps({"credHelpers": {"other.test": "broken"}}))
    (project.folder / "docker-credential-broken").symlink_to("/bin/false")
    project.variables |= {"DOCKER_CONFIG": str(config), "PATH": f"{project.folder}:{os.environ['PATH']}"}
    axes = {"pip.tiny": ["latest"], "image": ["default", engine.images["debian12"]]}
    project.matrix("python -c 'import tiny'", axes, setup="true")
    assert set(outcomes(project.run()).values()) == {"pass"}
    assert bool(engine.client.df()["BuildCache"]) == (builder == "buildkit")
    # containerd does not wipe the database pages that held a removed container's variables.
    skipped = ["--devices=skip", "--exclude-dir=usr", "--exclude-dir=io.containerd.metadata.v1.bolt"]
    search = ["grep", "-rlsF", *skipped, "-e", "Zq8xK2vW", "-e", "ftp_proxy=repromatrix"]
    found = subprocess.run([*search, engine.socket.with_name("data"), project.out], capture_output=True)
    assert found.stdout == b""
    project.call("clean")
    usage = engine.client.df()
    assert [image["RepoTags"] for image in usage["Images"]] == [[engine.images["debian12"]]]
    assert not usage["Volumes"]
    assert sum(each["Size"] for each in usage["BuildCache"] or ()) < MB
