"""OpenSSH's server on loopback, with keys and a client configuration of its own."""

import contextlib
import getpass
import os
import subprocess
from pathlib import Path

from tests.rigs import Service, free_port, listening, program, scratch

# What a session needs to reach the package index the way this machine does.
_INHERITED = ("SSL_CERT_FILE", "PIP_CERT", "PIP_INDEX_URL", "HTTPS_PROXY", "https_proxy", "NO_PROXY")


class Sshd(Service):
    """Logs in the current user, with an empty home. `url` works only together with `config`."""

    def __init__(self, folder, variables):
        self.port = free_port()
        self.user = getpass.getuser()
        self.url = f"ssh://{self.user}@127.0.0.1:{self.port}"
        self.config = folder / "ssh_config"
        self.home = folder / "home"
        self.home.mkdir()
        self._folder = folder
        self._docker_socket = folder / "docker.sock"
        for key in ("host_key", "user_key"):
            keygen = [program("ssh-keygen", "OpenSSH"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key]
            subprocess.run(keygen, check=True)
        self._configure_client()
        argv = [program("sshd", "OpenSSH's server"), "-D", "-e", "-f", self._configure_server(variables)]
        super().__init__(argv, folder / "sshd.log", lambda: listening(self.port))

    def reach(self, engine):
        """Make `docker system dial-stdio` in later sessions lead to this engine."""
        program("docker", "Docker's command line")
        self._docker_socket.unlink(missing_ok=True)
        self._docker_socket.symlink_to(engine.socket)

    def _configure_client(self):
        known_hosts = self._folder / "known_hosts"
        known_hosts.write_text(f"[127.0.0.1]:{self.port} {(self._folder / 'host_key.pub').read_text()}")
        self.config.write_text(
            "Host 127.0.0.1\n"
            f"  IdentityFile {self._folder / 'user_key'}\n"
            "  IdentitiesOnly yes\n"
            "  IdentityAgent none\n"
            f"  UserKnownHostsFile {known_hosts}\n"
            "  StrictHostKeyChecking yes\n"
        )

    def _configure_server(self, variables):
        session = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        session |= {"HOME": self.home, "DOCKER_HOST": f"unix://{self._docker_socket}", **variables}
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": self._folder / "host_key",
            "AuthorizedKeysFile": self._folder / "user_key.pub",
            "PidFile": "none",
            "AuthenticationMethods": "publickey",
            "PermitUserRC": "no",
            "StrictModes": "no",  # it would refuse keys under /tmp
            "MaxStartups": 100,
            "SetEnv": " ".join(f'"{name}={value}"' for name, value in session.items()),
        }
        path = self._folder / "sshd_config"
        path.write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
        return path


@contextlib.contextmanager
def running_sshd(variables=None):
    """`variables` are set in every session."""
    program("sshd", "OpenSSH's server")
    if os.geteuid() == 0:
        # Root's sshd needs this empty folder, which the system's service would have made.
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    with scratch("sshd") as folder, Sshd(folder, variables or {}) as server:
        yield server
