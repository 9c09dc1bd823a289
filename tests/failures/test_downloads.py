"""A download that fails inside a reproducer is the network's fault, in every client's words."""

import socket
import struct
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from runner.model import Outcome
from tests.failures.judging import judged, python, ran, traceback
from tests.rigs import program

CLIENTS = {
    "urllib": "import sys, urllib.request as r; r.urlopen(sys.argv[1], timeout=0.2).read()",
    "requests": "import sys, requests; requests.get(sys.argv[1], timeout=0.2).raise_for_status()",
}


class Unwell(BaseHTTPRequestHandler):
    def do_GET(self):
        how = self.path[1:]
        if how == "stall":
            self.rfile.read()
        elif how == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif how == "short":
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\nabc")
        else:
            self.send_error(int(how))

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Unwell) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("client", [*CLIENTS, "curl"])
def test_a_failed_download_is_retried_unless_it_is_expected(url, client):
    if client == "curl":
        command = [program("curl", "curl"), "-fsS", "-m0.2"]
    else:
        command = [sys.executable, "-c", CLIENTS[client]]
    for how in ("503", "429", "reset", "short", "stall"):
        log = ran(*command, f"{url}/{how}")
        assert (how, judged(*log).outcome, judged(*log).host_fault) == (how, Outcome.ERROR, True)
        assert judged(*log, expect="(?i)error|curl|incomplete|timed out").outcome is Outcome.FAIL


def test_a_missing_page_is_a_failure(url):
    assert judged(*ran(sys.executable, "-c", CLIENTS["urllib"], f"{url}/404")).outcome is Outcome.FAIL


@pytest.mark.parametrize(
    "error",
    [
        "ConnectionResetError: [Errno 104] Connection reset by peer",
        "TimeoutError: timed out",
        "AssertionError: assert 503 == 200",
        "requests.exceptions.HTTPError: 500 Server Error: x for url: http://localhost:5000/",
    ],
)
def test_a_programs_own_sockets_and_servers_fail_it(error):
    assert judged(traceback(error)).outcome is Outcome.FAIL


@pytest.mark.parametrize(
    ("wait", "outcome"), [("urllib.request.urlopen('URL/stall')", "error"), ("time.sleep(9)", "fail")]
)
def test_only_a_hang_in_a_download_is_an_error(tmp_path, url, wait, outcome):
    source = f"""
        import os, signal, threading, time, urllib.request
        threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGABRT]).start()
        {wait.replace("URL", url)}"""
    assert python(tmp_path, source, timed_out=True).outcome == outcome
