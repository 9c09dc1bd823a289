"""Private Docker daemons, which share nothing with one that the machine may have."""

import contextlib
import os
import ssl
from functools import cached_property
from pathlib import Path

import docker
import pytest

from runner.model import Host, Site
from tests.rigs import Service, missing, program, require_root, scratch
from tests.rigs.images import PATH, SUITES, root_archive


def ca_bundle():
    """The certificates that this machine trusts, which builds behind a proxy need too."""
    path = ssl.get_default_verify_paths().cafile
    return Path(path) if path else None


class Engine(Service):
    """Containers get no network unless they ask for the host's, as builds do through `settings`."""

    def __init__(self, folder):
        self.socket = folder / "docker.sock"
        self.url = f"unix://{self.socket}"
        self.images = {}
        config = folder / "daemon.json"
        config.write_text("{}")
        argv = [
            program("dockerd", "Docker Engine"),
            f"--config-file={config}",
            f"--data-root={folder / 'data'}",
            f"--exec-root={folder / 'exec'}",
            f"--pidfile={folder / 'pid'}",
            f"--host={self.url}",
            f"--containerd-namespace={folder.name.replace('_', 'x')}",
            *("--iptables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none"),
            "--shutdown-timeout=1",
        ]
        env = {**os.environ, "PATH": f"{os.environ['PATH']}:{PATH}"}
        super().__init__(argv, folder / "dockerd.log", self._answers, env)

    def _answers(self):
        with contextlib.suppress(docker.errors.DockerException):
            docker.DockerClient(self.url).close()
            return True
        return False

    @cached_property
    def client(self):
        return docker.DockerClient(self.url, timeout=300)

    def add_image(self, system):
        repository, tag = "repromatrix.test/debian", system.removeprefix("debian")
        changes = [f"ENV PATH={PATH}", 'CMD ["bash"]']
        self.client.api.import_image_from_file(str(root_archive(system)), repository, tag, changes)
        self.images[system] = f"{repository}:{tag}"

    @property
    def settings(self):
        """The site settings for this engine, as a hosts file has them."""
        trust = {"ca_bundle": str(ca_bundle())} if ca_bundle() else {}
        return {"images": dict(self.images), "build_network": "host", **trust}

    @property
    def site(self):
        return Site(images=dict(self.images), build_network="host", ca_bundle=ca_bundle())

    def host(self, name="engine"):
        return Host(name, "docker", self.url, self.site)


@contextlib.contextmanager
def running_engine(systems=tuple(SUITES)):
    require_root("Docker Engine")
    if Path("/sys/class/net/docker0").exists():
        # A daemon started with --bridge=none deletes that interface, whoever made it.
        missing("Docker Engine (a private daemon would remove this machine's docker0 bridge)")
    with scratch("docker") as folder, contextlib.ExitStack() as stack:
        try:
            engine = stack.enter_context(Engine(folder))
        except RuntimeError as error:
            missing(f"Docker Engine (dockerd does not start here: {str(error).splitlines()[-1]})")
        for system in systems:
            engine.add_image(system)
        check_containers_run(engine)
        yield engine


@contextlib.contextmanager
def using_buildkit():
    """Gives the client buildx."""
    with scratch("client") as folder, pytest.MonkeyPatch.context() as patch:
        program("docker", "Docker's command line")
        (folder / "cli-plugins").mkdir()
        (folder / "cli-plugins" / "docker-buildx").symlink_to(program("docker-buildx", "BuildKit"))
        patch.setenv("DOCKER_CONFIG", str(folder))
        patch.delenv("DOCKER_BUILDKIT", raising=False)
        yield


def check_containers_run(engine):
    """Inside an unprivileged container the daemon may start and yet be unable to run anything."""
    for image in list(engine.images.values())[:1]:
        try:
            engine.client.containers.run(image, ["true"], remove=True)
        except docker.errors.DockerException as error:
            missing(f"Docker Engine (it cannot run a container here: {error})")
