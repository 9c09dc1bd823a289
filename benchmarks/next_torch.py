"""What a second torch costs once the first is there, in four ways, on real wheels and a private engine.

Run it alone with `make bench ARGS=torch`. It downloads 14 GB, and needs 15 GB of disk.
Every way ends by importing torch in a container, and checking its version.
"""

import contextlib
import os
import select
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import uv
from tabulate import tabulate

from benchmarks.timing import our_run, seconds, write_matrix
from runner.index.client import PYTORCH_INDEX
from tests.rigs.docker import Engine, running_engine, using_buildkit

FIRST, SECOND = "2.1.0", "2.1.1"
CHECK = 'python -c "import torch; assert torch.__version__.startswith(\\"{}+\\")"'
LIMIT = "the limit: uv in a container with a shared volume, no image"

# The ordinary index's builds of both need the same CUDA libraries.
DOCKERFILE = f"""\
FROM repromatrix.test/debian:12
COPY uv ca.crt /usr/local/bin/
ENV SSL_CERT_FILE=/usr/local/bin/ca.crt PATH=/env/bin:$PATH VIRTUAL_ENV=/env UV_LINK_MODE=copy
RUN uv venv /env
RUN --mount=type=cache,target=/root/.cache/uv echo torch=={FIRST} \\
    | uv pip compile --no-emit-package torch - | uv pip install --no-deps -r -
ARG TORCH
RUN --mount=type=cache,target=/root/.cache/uv uv pip install torch==$TORCH
"""

Way = Callable[[str], float]  # takes a version of torch, and returns seconds


class CountingProxy(ThreadingHTTPServer):
    """An HTTPS proxy on loopback, which counts the bytes that come back."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received: list[int] = []


class _Tunnel(BaseHTTPRequestHandler):
    def do_CONNECT(self) -> None:
        host, port = self.path.rsplit(":", 1)
        if host == urlsplit(PYTORCH_INDEX).hostname:  # so that every way takes the ordinary index's wheels
            self.send_error(502)
            return
        with contextlib.suppress(OSError), socket.create_connection((host, int(port)), 10) as far:
            self.send_response(200)
            self.end_headers()
            while data := (source := select.select([self.connection, far], [], [])[0][0]).recv(1 << 20):
                if source is far:
                    self.server.received.append(len(data))
                (self.connection if source is far else far).sendall(data)

    def log_message(self, *_: object) -> None:
        pass


def ways(engine: Engine, folder: Path) -> Iterator[tuple[str, Way]]:
    docker, peer = f"docker --host={engine.url}", folder / "peer"
    peer.mkdir()
    shutil.copy(uv.find_uv_bin(), peer)
    shutil.copy(engine.settings["ca_bundle"], peer / "ca.crt")
    (peer / "Dockerfile").write_text(DOCKERFILE)

    def limit(version: str) -> float:
        script = (
            f"/peer/uv venv /shared/{version} && . /shared/{version}/bin/activate"
            f" && /peer/uv pip install torch=={version} && {CHECK.format(version)}"
        )
        options = f"--network=host -v shared:/shared -v {peer}:/peer:ro -e HTTPS_PROXY"
        options += " -e UV_CACHE_DIR=/shared/uv -e SSL_CERT_FILE=/peer/ca.crt"
        return seconds(f"{docker} run --rm {options} {engine.images['debian12']} bash -c '{script}'", folder)

    def buildkit(version: str) -> float:
        options = f"--network=host --build-arg HTTPS_PROXY --build-arg TORCH={version} -t peer:{version}"
        run = f"{docker} run --rm peer:{version} {CHECK.format(version)}"
        return seconds(f"{docker} buildx build {options} peer && {run}", folder)

    def ours(**keys: str) -> Way:
        def run(version: str) -> float:
            hosts = {"hosts": {"here": {"docker": engine.url}}, **engine.settings}
            write_matrix(folder, CHECK.format(version), {"torch": [version]}, hosts, **keys)
            return our_run(folder, passes=1)

        return run

    yield LIMIT, limit
    seconds(f"{docker} volume rm shared", folder)
    yield "repromatrix", ours()
    seconds("repromatrix clean --yes", folder)
    yield "BuildKit, a cache mount, torch's dependencies in their own layer", buildkit
    seconds(f"{docker} rmi peer:{FIRST} peer:{SECOND} && {docker} buildx prune --force --all", folder)
    yield "repromatrix, with a `setup` script, which needs an image", ours(setup="true")


def disk(engine: Engine) -> int:
    used = subprocess.run(["du", "-sxB1", engine.socket.with_name("data")], capture_output=True).stdout
    return int(used.split()[0])


def table(folder: Path) -> str:
    rows = []
    with running_engine(["debian12"]) as engine, using_buildkit(), CountingProxy() as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HTTPS_PROXY", proxy.url)
            for name, install in ways(engine, folder):
                install(FIRST)
                before = disk(engine)
                os.sync()
                proxy.received.clear()
                cost = install(SECOND), sum(proxy.received) / 1e6, (disk(engine) - before) / 1e6
                ratios = ", ".join(
                    f"{a / b:.2f}" for a, b in zip(cost, rows[0][1:4] if rows else cost, strict=True)
                )
                rows.append((name, *cost, ratios, os.getloadavg()[0]))
                print(*rows[-1], file=sys.stderr)
        proxy.shutdown()
    headers = (
        f"torch {SECOND} after {FIRST}",
        "time, s",
        "downloaded, MB",
        "disk, MB",
        "× the limit",
        "load",
    )
    return tabulate(rows, headers, tablefmt="github", floatfmt=".1f")
