"""Fixtures that all tests share. docs/testing.md describes the real components behind them."""

import contextlib
import os
import signal
from collections import Counter

import platformdirs
import pytest

from tests.rigs import MISSING
from tests.rigs.docker import running_engine
from tests.rigs.kubernetes import running_cluster
from tests.rigs.podman import running_podman
from tests.rigs.registry import running_registry
from tests.rigs.slurm import apptainer_host, slurm, slurm_host  # noqa: F401
from tests.rigs.sshd import running_sshd
from tests.rigs.wine import windows_host, wine  # noqa: F401

_KEPT = ("REPROMATRIX_REQUIRE_RIGS", "REPROMATRIX_RIG_CACHE")
_HIDDEN = ("REPROMATRIX_", "DOCKER_", "KUBERNETES_", "GITHUB_", "GH_")


@pytest.fixture(scope="session", autouse=True)
def _own_configuration(tmp_path_factory):
    """Keep tests away from the user's hosts, engine, cluster, cache and tokens."""
    folder = tmp_path_factory.mktemp("user")
    (folder / "config").mkdir()
    for installer in ("pip", "uv"):  # these say where packages come from, which tests need too
        theirs = platformdirs.user_config_path(installer)
        if theirs.is_dir():
            (folder / "config" / installer).symlink_to(theirs)
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(_HIDDEN) and name not in _KEPT:
                patch.delenv(name)
        patch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
        patch.setenv("REPROMATRIX_CACHE", str(folder / "cache"))
        patch.setenv("DOCKER_HOST", f"unix://{folder}/none.sock")
        patch.setenv("DOCKER_CONFIG", str(folder / "docker"))
        patch.setenv("DOCKER_BUILDKIT", "0")  # `using_buildkit` turns it on
        patch.setenv("KUBECONFIG", str(folder / "kubeconfig"))
        yield


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """An empty cache. Tests without this fixture share one that lasts for the session."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("REPROMATRIX_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def docker_engine():
    """A daemon that holds the three Debian images. A test that stops it starts it again."""
    with running_engine() as engine:
        yield engine


@pytest.fixture(scope="session")
def buildkit_engine():
    """A daemon for tests that use BuildKit, so that they find no image that the other builder made."""
    with running_engine(["debian12"]) as engine:
        yield engine


@pytest.fixture
def start_engine():
    """Starts further daemons for one test: `start_engine()`, or `start_engine(["debian12"])`."""
    with contextlib.ExitStack() as stack:
        yield lambda *systems: stack.enter_context(running_engine(*systems))


@pytest.fixture(scope="session")
def podman():
    """A Podman that holds Debian 12."""
    with running_podman() as engine:
        yield engine


@pytest.fixture(scope="session")
def sshd():
    """A server that the product's ssh logs in to. `sshd.reach(engine)` puts a Docker engine behind it."""
    with running_sshd() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPROMATRIX_SSH_CONFIG", str(server.config))
        yield server


@pytest.fixture(scope="session")
def registry():
    with running_registry() as address:
        yield address


@pytest.fixture(scope="session")
def cluster(docker_engine, registry):
    """A Kubernetes cluster, with the engine as its builder and Debian 12 in its registry."""
    with running_cluster(docker_engine, registry) as running, pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(running.kubeconfig))
        yield running


def pytest_sessionstart():
    # A shell starts background jobs deaf to Ctrl-C, and the commands under test would inherit that.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"docker_engine", "buildkit_engine", "start_engine"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.docker)
        if item.get_closest_marker("docker") or item.get_closest_marker("index"):
            item.add_marker(pytest.mark.slow)


def pytest_terminal_summary(terminalreporter):
    reasons = (report.longrepr[-1] for report in terminalreporter.stats.get("skipped", ()))
    skipped = Counter(reason.partition(MISSING)[2] for reason in reasons if MISSING in reason)
    if skipped:
        terminalreporter.section("real components that were not tested", yellow=True)
        for component, count in sorted(skipped.items()):
            terminalreporter.line(f"{component}: {count} skipped")
