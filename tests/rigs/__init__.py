"""Real servers for tests. Each keeps its state in a scratch folder and listens on this machine only."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import platformdirs
import pytest

MISSING = "missing real component: "


def missing(reason):
    """Skip the test, or fail it where every component is meant to be installed."""
    if os.environ.get("REPROMATRIX_REQUIRE_RIGS"):
        pytest.fail(MISSING + reason, pytrace=False)
    pytest.skip(MISSING + reason)


def rig_cache():
    """Holds what is slow to make: base images, and the programs that `.ci/install` takes from conda-forge."""
    moved = os.environ.get("REPROMATRIX_RIG_CACHE")
    folder = Path(moved) if moved else platformdirs.user_cache_path("repromatrix-rigs")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def program(name, component=None):
    """The path of a program that the test cannot do without."""
    folders = [Path(sys.executable).parent, *os.get_exec_path(), "/usr/sbin", "/sbin"]
    folders[1:1] = sorted(rig_cache().glob("conda/*/bin"))
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    return found or missing(f"{component or name} ({name} is not installed)")


def require_root(component):
    if sys.platform != "linux" or os.geteuid() != 0:
        missing(f"{component} (it starts only as root on Linux)")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def listening(address):
    """Whether a server answers at a Unix socket's path, a host and port, or a port of 127.0.0.1."""
    if isinstance(address, Path):
        family, address = socket.AF_UNIX, str(address)
    else:
        family, address = socket.AF_INET, ("127.0.0.1", address) if isinstance(address, int) else address
    with socket.socket(family) as client:
        return client.connect_ex(address) == 0


def wait_until(condition, what, seconds=120):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.1)
    return value


@contextlib.contextmanager
def scratch(name):
    """A folder whose path is short enough for Unix sockets, which pytest's own and macOS's are not."""
    folder = Path(tempfile.mkdtemp(prefix=f"rig-{name}-", dir="/tmp" if sys.platform == "darwin" else None))
    try:
        yield folder
    finally:
        _unmount_under(folder)
        shutil.rmtree(folder, ignore_errors=True)


def _unmount_under(folder):
    table = Path("/proc/self/mounts")
    points = [line.split()[1] for line in table.read_text().splitlines()] if table.exists() else []
    for point in sorted(points, reverse=True):
        if Path(point).is_relative_to(folder):
            subprocess.run(["umount", "--lazy", point], capture_output=True)


class Service:
    """A server process, which can be stopped and started again."""

    def __init__(self, argv, log, ready, env=None):
        self.argv = [str(argument) for argument in argv]
        self.log = log
        self.process = None
        self._ready = ready
        self._env = env

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        if self.running:
            return
        with self.log.open("ab") as log:
            # Its own session keeps Ctrl-C from reaching it before the fixtures have cleaned up.
            self.process = subprocess.Popen(
                self.argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._env,
                start_new_session=True,
            )
        name = Path(self.argv[0]).name
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not self.running or self._ready(), name)
            if self.running:
                return
        self.stop()
        raise RuntimeError(f"{name} did not start:\n{self.log_tail()}")

    def log_tail(self):
        return self.log.read_text(errors="replace")[-3000:]

    def stop(self):
        if not self.running:
            return
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
