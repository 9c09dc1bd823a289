"""What the Docker back end does with images, beyond the contract that all back ends share."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event

import pytest

from runner.errors import Cancelled
from tests.contract.target import open_target


@pytest.fixture(scope="module")
def target(docker_engine):
    with open_target(docker_engine.host()) as target:
        yield target


def test_a_push_to_a_stalled_registry_can_be_cancelled(target):
    backend, environment = target.backend, target.build()[1]
    cancel, over = Event(), Event()

    class Stalled(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def do_HEAD(self):
            cancel.set()
            over.wait()

        do_POST = do_HEAD

    with ThreadingHTTPServer(("127.0.0.1", 0), Stalled) as registry, ThreadPoolExecutor(2) as pool:
        pool.submit(registry.serve_forever)
        pushing = pool.submit(backend.push, environment, f"127.0.0.1:{registry.server_port}", cancel)
        try:
            assert isinstance(pushing.exception(timeout=60), Cancelled)
        finally:
            over.set()
            registry.shutdown()


def test_a_save_to_a_slow_disk_can_be_cancelled(target, docker_engine, tmp_path):
    backend, environment = target.backend, target.build()[1]
    cancel, disk, written = Event(), tmp_path / "image.tar", 0
    os.mkfifo(disk)
    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(backend.save, environment, disk, cancel)
        with disk.open("rb") as archive:
            while piece := archive.read(1 << 20):
                cancel.set()
                written += len(piece)
                time.sleep(0.05)
    assert isinstance(saving.exception(), Cancelled)
    assert written < docker_engine.client.api.inspect_image(environment.handle)["Size"] / 2


def test_an_image_without_python_can_run_cells(target):
    built = target.build(setup="rm -f /opt/env/bin/python /usr/bin/python")
    assert (built[1].python, built[1].packages) == (None, {})
    assert target.run("echo ran", built)[1] == b"ran\n"
