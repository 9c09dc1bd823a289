"""A private Podman, behind its Docker API."""

import contextlib
import shutil
from pathlib import Path

from tests.rigs import Service, missing, program, require_root, scratch
from tests.rigs.docker import Engine, check_containers_run
from tests.rigs.images import PATH

_CONFIG = """\
[containers]
netns = "none"
init_path = "{init}"
# Podman would raise these limits, which a container may not do.
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
exit_command_delay = 10
runtime = "runc"
cdi_spec_dirs = ["{folder}/cdi"]
conmon_path = ["{prefix}/bin/conmon"]
helper_binaries_dir = ["{prefix}/lib/podman"]
[engine.runtimes]
runc = ["{prefix}/bin/runc"]
[network]
network_config_dir = "{folder}/networks"
"""


class Podman(Engine):
    def __init__(self, folder):
        self.socket = folder / "podman.sock"
        self.url = f"unix://{self.socket}"
        self.images = {}
        self.cdi_folder = folder / "cdi"
        self.cdi_folder.mkdir()
        podman = Path(program("podman", "Podman"))
        config = folder / "containers.conf"
        config.write_text(
            _CONFIG.format(init=program("tini-static"), prefix=podman.parents[1], folder=folder)
        )
        shutil.copytree(podman.parents[1] / "etc/containers", folder / ".config/containers")
        argv = [
            podman,
            *(f"--{name}={folder / name}" for name in ("root", "runroot", "tmpdir")),
            "--storage-driver=overlay",
            *("system", "service", "--time=0", self.url),
        ]
        env = {"HOME": str(folder), "CONTAINERS_CONF": str(config), "PATH": f"{podman.parent}:{PATH}"}
        Service.__init__(self, argv, folder / "podman.log", self._answers, env)


@contextlib.contextmanager
def running_podman():
    require_root("Podman")
    with scratch("podman") as folder, contextlib.ExitStack() as stack:
        try:
            podman = stack.enter_context(Podman(folder))
        except RuntimeError as error:
            missing(f"Podman (it does not start here: {str(error).splitlines()[-1]})")
        podman.add_image("debian12")
        check_containers_run(podman)
        yield podman
