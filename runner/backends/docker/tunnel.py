"""A private Unix socket that leads to a remote engine through the user's own ssh.

The SDK's ssh support reads little of the ssh config, or else reads from a pipe and loses its timeouts.
"""

import contextlib
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from runner.backends.ssh import ssh_command

_SSH_FAILED = 255


class Tunnel:
    def __init__(self, url: str) -> None:
        self._command = [*ssh_command(url), "docker", "system", "dial-stdio"]
        self._folder = tempfile.TemporaryDirectory(prefix="repromatrix-")
        self._stderr = Path(self._folder.name, "stderr")
        self._links: list[subprocess.Popen[bytes]] = []
        path = Path(self._folder.name, "docker.sock")
        self.url = f"unix://{path}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen(64)
        threading.Thread(target=self._serve, daemon=True).start()

    def last_error(self) -> str | None:
        """ssh's last error line, which tells more than the broken connection that the SDK sees."""
        with contextlib.suppress(OSError, IndexError):
            return self._stderr.read_text(errors="replace").strip().splitlines()[-1]
        return None

    def broken_links(self) -> int:
        """How many of its connections ssh has lost so far."""
        return sum(link.poll() == _SSH_FAILED for link in self._links)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        for link in self._links:
            link.kill()
            link.wait()
        self._folder.cleanup()

    def _serve(self) -> None:
        with contextlib.suppress(OSError), self._listener:
            while True:
                connection, _ = self._listener.accept()
                with connection, self._stderr.open("ab") as stderr:
                    # In its own session, so that Ctrl-C leaves the link up for removing containers.
                    link = subprocess.Popen(
                        self._command,
                        stdin=connection.fileno(),
                        stdout=connection.fileno(),
                        stderr=stderr,
                        start_new_session=True,
                    )
                self._links = [*(other for other in self._links if other.poll() in (None, _SSH_FAILED)), link]
