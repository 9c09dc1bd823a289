# Lines of logs stay whole.
# ruff: noqa: E501
import http.server
import ssl
import subprocess
import sys
import threading

import pytest
from uv import find_uv_bin

from runner.judge.run import judge_build
from runner.model import Outcome
from tests.failures.judging import ran
from tests.rigs import free_port, program


class Index(http.server.BaseHTTPRequestHandler):
    """The path's first part says how to answer."""

    def do_GET(self):
        how = self.path.split("/")[1]
        if how == "silent":
            self.rfile.read()
        elif how.startswith("file"):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<a href="/{how[4:]}/torch-1.0-py3-none-any.whl">w</a>'.encode())
        elif how != "drop":
            self.send_error(int(how))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def uv(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "1")
    for name in ("UV_CONSTRAINT", "UV_INDEX", "UV_EXTRA_INDEX_URL", "COLUMNS"):  # builds do not get them
        monkeypatch.delenv(name, raising=False)
    options = ["--no-config", "--no-cache", "--python", sys.executable, "--target", tmp_path / "target"]
    return lambda *arguments: ran(find_uv_bin(), "pip", "install", *options, *arguments)[0]


@pytest.mark.parametrize(
    ("answer", "packages", "torch", "retry"),
    [
        ("404", "unbuildable", "unsupported", False),
        ("file404", "unbuildable", "unsupported", False),
        ("403", "error", "unsupported", True),
        ("file403", "error", "unsupported", True),
        ("401", "error", "error", True),
        *((answer, "error", "error", True) for answer in ("429", "503", "file502", "silent", "drop")),
    ],
)
def test_what_the_index_answers(uv, server, answer, packages, torch, retry):
    output = uv(f"--default-index=http://127.0.0.1:{server.server_port}/{answer}", "torch==1.0")
    assert judge_build("packages", output).outcome == packages
    assert judge_build("packages", output).host_fault is retry
    assert judge_build("torch", output).outcome == torch


def test_an_index_that_is_down(uv):
    verdict = judge_build("packages", uv(f"--default-index=http://127.0.0.1:{free_port()}", "six"))
    assert (verdict.outcome, verdict.host_fault) == (Outcome.ERROR, True)
    assert "Connection refused" in verdict.reason


def test_an_untrusted_certificate_names_the_setting(uv, tmp_path):
    pem = tmp_path / "server.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run(
        [program("openssl", "OpenSSL"), *request, "-keyout", pem, "-out", pem], capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with http.server.HTTPServer(("127.0.0.1", 0), Index) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        verdict = judge_build(
            "packages", uv(f"--default-index=https://127.0.0.1:{server.server_port}", "six")
        )
    assert verdict.outcome is Outcome.ERROR
    assert "ca_bundle" in verdict.reason


def test_offline_without_a_cached_copy(uv):
    assert judge_build("packages", uv("--offline", "six")).outcome is Outcome.ERROR


def test_a_conflict_is_told_in_one_line(uv):
    verdict = judge_build("extra", uv("--no-index", "six==1", "six==2"))
    assert (verdict.outcome, verdict.reason) == ("unbuildable", "extra: you require six==1 and six==2")


@pytest.mark.parametrize(
    ("backend", "cause"),
    [
        ("hint = 'Connection refused'; import absent", "ModuleNotFoundError: No module named 'absent'"),
        (
            "import subprocess; subprocess.run('absent-linux-gnu-g++')",
            "no C compiler or Python headers (install g++ and python3-dev; in a container, with `apt`)",
        ),
    ],
)
def test_a_failed_source_build_names_its_cause(uv, tmp_path, backend, cause):
    (tmp_path / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    )
    (tmp_path / "backend.py").write_text(backend)
    verdict = judge_build("packages", uv("--no-index", f"broken @ {tmp_path.as_uri()}"))
    assert verdict.outcome is Outcome.UNBUILDABLE
    assert verdict.reason.endswith(f"does not build from source: {cause}")


RETRY = "WARNING: Retrying (Retry(total=0)) after connection broken by 'Connection refused': /six/\n"
NO_SIX = "ERROR: No matching distribution found for six==9\n"
NO_GDB = "E: Unable to locate package gbd\n"


@pytest.mark.parametrize(
    ("step", "output", "outcome", "words"),
    [
        ("setup", NO_SIX, "unbuildable", "six==9"),
        ("setup", RETRY + NO_SIX, "error", "network"),
        ("setup", RETRY + "Successfully installed a-1\n" + NO_SIX, "unbuildable", "six==9"),
        ("setup", RETRY + "a.c:1:10: fatal error: b.h: No such file\nerror: gcc failed", "unbuildable", "b.h"),
        ("setup", "RuntimeError: Found no NVIDIA driver on your system", "unbuildable", "NVIDIA"),
        ("setup", "g++: fatal error: Killed signal terminated program cc1plus", "error", "memory"),
        ("setup", "fatal: unable to access 'x': Could not resolve host: example.org", "error", "network"),
        ("setup", "", "unbuildable", "without a message"),
        ("system packages", NO_GDB + "The command '/bin/sh -c a' returned a non-zero code: 100", "unbuildable", "gbd"),
        ("system packages", "W: Failed to fetch x  Temporary failure resolving 'a'\n" + NO_GDB, "error", "network"),
        ("system packages", "E: Failed to fetch x  503  Service Unavailable", "error", "503"),
        ("packages", "error: Failed to install\n  cause: No space left on device (os error 28)", "error", "disk"),
        ("packages", "error: Failed to download and build `a==1`\n  cause: Failed to write to the distribution cache\n"
         "  cause: failed to rename file: Invalid cross-device link (os error 18)", "error", "cache"),
        ("python", "error: No download found for request: cpython-3.5-linux-x86_64-gnu", "unsupported", "3.5"),
        ("base", "no matching manifest for linux/arm64 in the manifest list entries", "unsupported", "arm64"),
        ("base", "toomanyrequests: You have reached your pull rate limit", "error", "rate limit"),
        ("base", "could not pull a: unexpected EOF", "error", "EOF"),
        ("torch", "  × No solution found when resolving dependencies:\n  ╰─▶ Because torch==2.0.0 has no\n"
         "      wheels with a matching Python ABI tag, we can conclude that your", "unsupported", "ABI"),
        ("torch", "No solution found when resolving: Because filelock was not found in the package registry and "
         "torch==2.0.0 depends on filelock", "unbuildable", "filelock"),
    ],
)  # fmt: skip
def test_other_installers(step, output, outcome, words):
    verdict = judge_build(step, output)
    assert verdict.outcome == outcome
    assert words in verdict.reason and "\n" not in verdict.reason
