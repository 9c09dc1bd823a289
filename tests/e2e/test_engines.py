"""The ways of reaching an engine, beside the socket and ssh."""

import json
import subprocess

import pytest

from tests.e2e.project import outcomes
from tests.rigs import free_port, program


def test_a_docker_context(project, docker_engine):
    project.variables["DOCKER_CONFIG"] = settings = str(project.folder / "docker")
    create = ["--config", settings, "context", "create", "lab", "--docker", f"host={docker_engine.url}"]
    subprocess.run([program("docker", "Docker's command line"), *create], check=True)
    (project.folder / "docker" / "config.json").write_text(json.dumps({"currentContext": "lab"}))
    project.matrix("test -e /.dockerenv", {"env.A": ["1"]})
    project.hosts({"lab": {"docker": "lab"}}, **docker_engine.settings)
    assert outcomes(project.run()) == {"1": "pass"}
    project.variables["DOCKER_HOST"] = ""
    assert "local: docker" in project.call("hosts", "--hosts", _empty_hosts(project)).stdout


def test_tls(project, start_engine):
    engine, port, keys = start_engine(["debian12"]), free_port(), project.folder / "keys"
    keys.mkdir()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=rig -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [program("openssl"), *request.split(), "-keyout", "key.pem", "-out", "cert.pem"], cwd=keys, check=True
    )
    (keys / "ca.pem").write_bytes((keys / "cert.pem").read_bytes())
    engine.stop()
    engine.argv += [f"--host=tcp://127.0.0.1:{port}", "--tlsverify", f"--tlscacert={keys}/ca.pem"]
    engine.argv += [f"--tlscert={keys}/cert.pem", f"--tlskey={keys}/key.pem"]
    engine.start()
    project.hosts({"far": {"docker": f"tcp://127.0.0.1:{port}", "tls": str(keys)}}, **engine.settings)
    project.matrix('echo "ValueError: $A"; test "$A" = 1', {"env.A": ["1", "two"]})
    assert [cell["signature"] for cell in project.run()["cells"]] == [None, "ValueError: two"]


@pytest.mark.parametrize("address", ["unix:///nowhere/docker.sock", "no-such-context"])
def test_an_engine_that_does_not_answer_gives_errors_and_a_fix(project, address):
    project.hosts({"gone": {"docker": address}})
    assert "fix: start the engine" in project.call("hosts").stdout
    project.matrix("true", {"env.A": ["1"]})
    assert outcomes(project.run(status=3)) == {"1": "error"}


def _empty_hosts(project):
    (project.folder / "site.yaml").write_text("build_network: host\n")
    return "site.yaml"
