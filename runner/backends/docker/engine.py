"""The connection to one engine. Whatever goes wrong with it becomes a `HostFault`."""

import contextlib
import os
import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import docker
import requests
import urllib3
from docker.auth import load_config, resolve_repository_name
from docker.context import ContextAPI
from docker.credentials import StoreError
from docker.tls import TLSConfig
from docker.types.daemon import CancellableStream
from docker.utils import kwargs_from_env
from packaging.version import Version

from runner.backends.docker.tunnel import Tunnel
from runner.errors import Cancelled, HostFault
from runner.model import Host

_REQUEST_SECONDS = 120
_CONNECT_SECONDS = 20
_NEWEST_API = "1.51"  # later ones drop fields that are read here, such as `Images` in the disk usage
_FAILURES = (docker.errors.DockerException, urllib3.exceptions.HTTPError, OSError)


class Engine:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._tunnel: Tunnel | None = None
        self._version = "1.41"  # until `connect` has asked; with none, the SDK asks before it is set up
        self._tls: TLSConfig | None = None
        self._clients: dict[int, docker.APIClient] = {}
        self.url = ""

    def connect(self) -> None:
        with self.faults():
            self.url, self._tls = _endpoint(self._host)
            if self.url.startswith("ssh://") and hasattr(socket, "AF_UNIX") and not self._tunnel:
                self._tunnel = Tunnel(self.url)
            with self.new_client(_CONNECT_SECONDS) as client:
                offered = client.version(api_version=False)
            newest = min(offered["ApiVersion"], _NEWEST_API, key=Version)
            self._version = max(newest, offered.get("MinAPIVersion", newest), key=Version)
        self._clients = {}

    @property
    def api(self) -> docker.APIClient:
        """This thread's client: the SDK's is not thread-safe."""
        thread = threading.get_ident()
        if thread not in self._clients:
            self._clients[thread] = self.new_client()
        return self._clients[thread]

    def new_client(self, timeout: int | None = _REQUEST_SECONDS) -> docker.APIClient:
        client = docker.APIClient(
            base_url=self._tunnel.url if self._tunnel else self.url,
            version=self._version,
            timeout=timeout,  # type: ignore[arg-type]
            tls=self._tls or False,
            use_ssh_client=True,
        )
        # Otherwise REQUESTS_CA_BUNDLE would replace the engine's own CA, and a proxy would get its traffic:
        # https://github.com/docker/docker-py/issues/2433
        client.trust_env = False
        return client

    @contextlib.contextmanager
    def streaming(self, cancel: threading.Event) -> Iterator[docker.APIClient]:
        """A client whose connections are cut on `cancel`, which is how an engine is told to stop.

        It has no time limit: an engine may work for minutes on a large image before it answers.
        """
        responses: list[requests.Response] = []
        finished = threading.Event()

        def cut_on_cancel() -> None:
            while not finished.wait(0.1):
                for response in responses if cancel.is_set() else ():
                    with contextlib.suppress(AttributeError, *_FAILURES):
                        CancellableStream(iter(()), response).close()

        threading.Thread(target=cut_on_cancel, daemon=True).start()
        try:
            with self.faults(), self.new_client(None) as client:
                client.hooks["response"].append(lambda response, **_: responses.append(response))
                yield client
        except HostFault:
            if not cancel.is_set():
                raise
        finally:
            finished.set()
        if cancel.is_set():
            raise Cancelled

    @contextlib.contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except docker.errors.APIError as error:
            raise HostFault(explanation(error)) from error
        except _FAILURES as error:
            cause = (self._tunnel and self._tunnel.last_error()) or _root_cause(error)
            where = self.url or self._host.address
            raise HostFault(f"no answer from the Docker engine at {where}: {cause}") from error

    def login_for(self, reference: str, log: Callable[[bytes], None]) -> dict[str, str]:
        """The user's login at the image's registry. A public image needs no working credential helper."""
        try:
            return dict(load_config().resolve_authconfig(resolve_repository_name(reference)[0]) or {})
        except (docker.errors.DockerException, StoreError) as error:
            log(f"going on without a login: {error}\n".encode())
            return {}

    def broken_links(self) -> int:
        return self._tunnel.broken_links() if self._tunnel else 0

    def command_line(self) -> list[str]:
        """The docker command, aimed at this engine."""
        command = ["docker", f"--host={self._tunnel.url if self._tunnel else self.url}"]
        if self._tls:
            command.append("--tlsverify" if self._tls.verify else "--tls")
            command += [f"--tlscacert={self._tls.ca_cert}"] if self._tls.ca_cert else []
            if self._tls.cert:
                command += [f"--tlscert={self._tls.cert[0]}", f"--tlskey={self._tls.cert[1]}"]
        return command

    def close(self) -> None:
        for client in self._clients.values():
            client.close()
        if self._tunnel:
            self._tunnel.close()


def explanation(error: docker.errors.APIError) -> str:
    return " ".join(str(error.explanation or error).split())


def _endpoint(host: Host) -> tuple[str, TLSConfig | None]:
    if "://" in host.address:
        return host.address, _tls_from(host.tls) if host.tls else None
    if host.address == "local" and os.environ.get("DOCKER_HOST"):
        settings: dict[str, Any] = dict(kwargs_from_env())
        return settings["base_url"], settings.get("tls")
    name = os.environ.get("DOCKER_CONTEXT") if host.address == "local" else host.address
    context = ContextAPI.get_context(name)
    if context is None or not context.Host:
        raise HostFault(f"there is no Docker context named {name}; `docker context ls` lists them")
    return context.Host.replace("http+unix://", "unix://"), context.TLSConfig


def _tls_from(folder: Path) -> TLSConfig:
    certificate = (str(folder / "cert.pem"), str(folder / "key.pem"))
    return TLSConfig(client_cert=certificate, ca_cert=str(folder / "ca.pem"), verify=True)


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
