"""Making native environments, and finding them again."""

import base64
import functools
import http.server
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from uv import find_uv_bin

from runner.agent.pythons import Pythons
from runner.errors import BuildFailed, HostFault, NoHost, Unsupported
from runner.model import Host, InstallStep, Sources
from runner.plan.installs import overriding
from tests.contract.target import open_target
from tests.native.support import packages


@pytest.fixture
def host_venv(tmp_path, wheels):
    """A host whose own Python is a virtual environment with packages."""
    python = tmp_path / "host venv" / "bin" / "python"
    uv = [find_uv_bin(), "--quiet", "--no-config", "--no-cache"]
    subprocess.run([*uv, "venv", "--python", sys.executable, python.parents[1]], check=True)
    install = ["pip", "install", "--python", python, "--no-index", "--find-links", wheels]
    subprocess.run([*uv, *install, "tool", "base==1.0"], check=True)
    return str(python)


def test_the_environment_reports_its_packages_and_what_pulled_them_in(here):
    _, environment = here.build(steps=packages("tool", constraints=("base<2",)))
    assert environment.packages == {"tool": "1.0", "base": "1.0"}
    assert environment.requires == {"tool": ("base",)}


def test_a_package_can_be_removed_after_the_steps(here):
    assert here.build(steps=packages("tool"), remove=("base",))[1].packages == {"tool": "1.0"}


def test_a_step_that_would_move_a_pin_fails_by_name(here):
    steps = (*packages("base==1.0"), InstallStep("extra", ("base==2.0",), constraints=("base==1.0",)))
    with pytest.raises(BuildFailed) as failure:
        here.build(steps=steps)
    assert failure.value.step == "extra"
    assert "base==2.0" in failure.value.output


def test_an_override_wins_over_a_requirement_and_a_constraint(here):
    (step,) = packages("tool", "base>=2", constraints=("base==2.0",))
    assert here.build(steps=(overriding(step, ["base==1.0"]),))[1].packages == {"tool": "1.0", "base": "1.0"}


def test_config_files_lying_around_change_nothing(here, tmp_path, monkeypatch):
    (tmp_path / "uv.toml").write_text('[pip]\nresolution = "lowest"\n')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UV_RESOLUTION", "lowest")
    built = here.build(steps=packages("base"), files=(here.file("uv.toml", tmp_path / "uv.toml"),))
    assert built[1].packages == {"base": "2.0"}


def test_invocations_that_share_a_cache_build_once(open_here, tmp_path):
    def build(_):
        with open_here() as target:
            return target.build(setup=f"echo built >> {tmp_path}/count; sleep 0.3")[1].handle

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(build, range(3)))) == 1
    assert (tmp_path / "count").read_text() == "built\n"


def test_a_rebuild_leaves_the_old_environment_to_whoever_uses_it(here, open_here):
    built = here.build(setup="echo $RANDOM$RANDOM > made")
    before = here.run("cat made", built)[1]
    with open_here() as other:
        rebuilt = other.backend.build(built[0], lambda _: None, threading.Event(), rebuild=True)
        assert other.run("cat made", (built[0], rebuilt))[1] != before
    assert here.run("cat made", built)[1] == before


def test_another_index_means_another_environment(here, sources):
    recipe, _ = here.build()
    host = Host("here", "native", "local", python=sys.executable)
    with open_target(host, sources=replace(sources, find_links=())) as other:
        assert here.backend.has(recipe)
        assert not other.backend.has(recipe)


def test_edits_by_setup_reach_no_other_environment(here):
    edit = "echo 'VERSION = 9' >> $(python -c 'import base; print(base.__file__)')"
    edited = here.build(steps=packages("tool"), setup=edit)
    assert here.run("tool", edited)[1] == b"tool on base 9\n"
    assert here.run("tool", here.build(steps=packages("tool")))[1] == b"tool on base 2.0\n"


def test_credentials_reach_the_index_and_stay_on_no_disk(cache, wheels, tmp_path, monkeypatch):
    class Guarded(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            if self.headers["Authorization"] == "Basic " + base64.b64encode(b"me:open-sesame").decode():
                return super().send_head()
            return self.send_error(401)

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "index").mkdir()
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Guarded, directory=wheels)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        sources = Sources(
            index_url=(tmp_path / "index").as_uri(),
            find_links=(f"http://127.0.0.1:{server.server_port}/",),
            logins={"127.0.0.1": ("me", "open-sesame")},
        )
        with open_target(Host("here", "native", "local"), sources=sources) as target:
            assert target.build(steps=packages("base"))[1].packages == {"base": "2.0"}
        server.shutdown()
    files = [path for folder in (cache, tmp_path) for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in files if b"open-sesame" in path.read_bytes()]


def test_the_hosts_own_packages_are_kept_without_any_index(cache, host_venv):
    host = Host("here", "native", "local", python=host_venv)
    with open_target(host, sources=Sources(tuning={"UV_OFFLINE": "1"})) as target:
        built = target.build(inherit=True)
        assert built[1].packages == {"tool": "1.0", "base": "1.0"}
        assert target.run("tool", built)[1] == b"tool on base 1.0\n"
        assert target.build()[1].packages == {}


def test_a_step_does_not_replace_an_inherited_package_that_suits_it(open_here, host_venv):
    with open_here(host_venv) as target:
        assert target.build(inherit=True, steps=packages("tool"))[1].packages["base"] == "1.0"


def test_a_step_hides_an_inherited_package_and_leaves_the_hosts_copy_alone(open_here, host_venv):
    with open_here(host_venv) as target:
        built = target.build(inherit=True, steps=packages("base==2.0"))
        assert built[1].packages == {"tool": "1.0", "base": "2.0"}
        assert target.run("tool", built)[1] == b"tool on base 2.0\n"
        with pytest.raises(Unsupported, match="host's own"):
            target.build(inherit=True, remove=("base",))
    assert subprocess.check_output([Path(host_venv).with_name("tool")]) == b"tool on base 1.0\n"


def test_a_kept_package_is_never_replaced(open_here, host_venv):
    with open_here(host_venv) as target, pytest.raises(BuildFailed) as failure:
        target.build(inherit=True, keep=("base",), steps=packages("base>1"))
    assert "base==1.0" in failure.value.output


def test_an_inherited_build_that_no_index_has_serves_a_new_package(open_here, host_venv):
    site = next(Path(host_venv).parents[1].glob("lib/*/site-packages"))
    shutil.rmtree(site / "tool-1.0.dist-info")
    metadata = (site / "base-1.0.dist-info").rename(site / "base-1.5+cu130.dist-info") / "METADATA"
    metadata.write_text(metadata.read_text().replace("Version: 1.0", "Version: 1.5+cu130"))
    with open_here(host_venv) as target:
        built = target.build(inherit=True, keep=("base",), steps=packages("tool"))
    assert built[1].packages == {"tool": "1.0", "base": "1.5+cu130"}


def test_a_change_to_the_hosts_own_packages_is_seen(open_here, host_venv):
    with open_here(host_venv) as target:
        assert "tool" in target.build(inherit=True)[1].packages
    subprocess.run([find_uv_bin(), "pip", "uninstall", "--quiet", "--python", host_venv, "tool"], check=True)
    with open_here(host_venv) as target:
        assert "tool" not in target.build(inherit=True)[1].packages


@pytest.mark.index
def test_setup_has_pip(cache, wheels):
    with open_target(Host("here", "native", "local")) as target:
        built = target.build(needs_pip=True, setup=f"pip install --no-index --find-links {wheels} base==1.0")
    assert built[1].packages["base"] == "1.0"


def test_system_packages_are_checked_and_never_installed(here):
    with pytest.raises(NoHost, match=r"system packages libnothing-dev;"):
        here.build(apt=("bash", "libnothing-dev"))


def test_the_newest_patch_is_found_off_the_path(tmp_path, monkeypatch):
    for patch in (9, "11rc1", 11, 10):
        python = tmp_path / "versions" / f"3.99.{patch}" / "bin" / "python3.99"
        python.parent.mkdir(parents=True)
        # A real interpreter that claims another version, as far as the search can tell.
        claim = f"import sys; sys.version = '3.99.{patch}'; sys.executable = '{python}'; "
        python.write_text(f'#!/bin/sh\nexec {sys.executable} -c "{claim}$2"\n')
        python.chmod(0o755)
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))
    pythons = Pythons(tmp_path / "cache", None)
    found = [pythons.find(asked).version for asked in ("3.99", "3.99.10", "3.99.11rc1")]
    assert found == ["3.99.11", "3.99.10", "3.99.11rc1"]
    assert pythons.find("3.99.1") is None


def test_an_asked_python_is_the_one_that_runs(here):
    version = "{}.{}.{}".format(*sys.version_info)
    assert here.run("python --version", here.build(python=version))[1].split() == [
        b"Python",
        version.encode(),
    ]


def test_a_python_that_is_nowhere_is_unsupported(here):
    with pytest.raises(Unsupported, match=r"Python 3\.98"):
        here.build(python="3.98")


def test_a_wrong_python_in_the_hosts_file_is_named(open_here):
    with pytest.raises(HostFault, match="/no/python does not run"), open_here("/no/python"):
        pass


def test_a_removed_environment_frees_its_files_and_can_be_built_again(cache, sources):
    def large_files():
        return {path.stat().st_ino for path in cache.rglob("*") if path.lstat().st_size >= 1 << 20}

    host = Host("here", "native", "local", python=sys.executable)
    with open_target(replace(host, site=replace(host.site, cache_size=1)), sources=sources) as target:
        target.build(steps=packages("base"))
        assert len(large_files()) == 1
        target.build()
        assert not large_files()
        assert target.run("tool", target.build(steps=packages("tool")))[1] == b"tool on base 2.0\n"


def test_clean_spares_what_a_live_invocation_uses(open_here, cache):
    with open_here() as first:
        idle = first.build(steps=packages("base"))[1].handle
    with open_here() as live, open_here() as cleaner:
        used = live.build()[1].handle
        leftovers = cleaner.backend.leftovers()
        assert [leftover.size > 0 for leftover in leftovers] == [True]
        leftovers[0].remove()
        assert (Path(idle).exists(), Path(used).exists()) == (False, True)
    with open_here() as cleaner:
        for leftover in cleaner.backend.leftovers():
            leftover.remove()
    assert not [path for path in cache.rglob("*") if path.is_file() and path.stat().st_size]
