"""Virtual environments on this machine, with the agent in this process."""

from pathlib import Path
from threading import Event
from typing import Any

from uv import find_uv_bin

from runner.agent.errors import AgentError
from runner.agent.host import HostAgent
from runner.backends.base import Job, Write
from runner.backends.native.base import AgentBackend, from_agent
from runner.backends.native.orders import run_order
from runner.model import Host, Sources
from runner.paths import cache_folder


class NativeBackend(AgentBackend):
    def __init__(self, host: Host, sources: Sources) -> None:
        super().__init__(host, sources)
        root = Path(host.workdir).expanduser().resolve() if host.workdir else cache_folder()
        self._agent = HostAgent(str(root / "native"), host.python, find_uv_bin())

    def _send(self, operation: str, arguments: dict[str, Any], write: Write, cancel: Event) -> Any:
        try:
            return self._agent.call(operation, arguments, write, cancel)
        except AgentError as error:
            raise from_agent(type(error).__name__, error.args) from error

    def _deliver(self, path: Path) -> str:
        return str(path.absolute())

    def shell(self, job: Job) -> int:
        return self._in_environment(
            job, lambda folder: int(self._call("shell", order=run_order(job, folder))), Event()
        )

    def close(self) -> None:
        self._agent.close()
