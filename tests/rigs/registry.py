"""A container registry on loopback, where Docker and containerd accept plain HTTP."""

import contextlib

import yaml

from tests.rigs import Service, free_port, listening, program, scratch


@contextlib.contextmanager
def running_registry():
    """Yields the registry's `host:port`."""
    server = program("docker-registry", "a container registry")
    port = free_port()
    address = f"127.0.0.1:{port}"
    with scratch("registry") as folder:
        config = folder / "config.yml"
        storage = {"filesystem": {"rootdirectory": str(folder / "data")}}
        config.write_text(yaml.safe_dump({"version": 0.1, "storage": storage, "http": {"addr": address}}))
        with Service([server, "serve", config], folder / "registry.log", lambda: listening(port)):
            yield address
