"""Building on Podman, whose builder lets a running command go on after its client has left."""

import contextlib
from dataclasses import replace
from threading import Event

from docker.types import LogConfig

from runner.backends.base import Write
from runner.backends.docker.builders import Build, SdkBuilder
from runner.build.context import private_build_arguments
from runner.build.steps import Run
from runner.errors import HostFault
from runner.model import COMMIT


class PodmanBuilder(SdkBuilder):
    """Runs `setup` and a commit's install, which may never end, in a container that can be removed."""

    def build(self, build: Build, log: Write, cancel: Event) -> bool:
        if build.step.name not in ("setup", COMMIT):
            return super().build(build, log, cancel)
        (command,) = (" ".join(each.lines) for each in build.step.actions if isinstance(each, Run))
        others = tuple(each for each in build.step.actions if not isinstance(each, Run))
        before = replace(build, step=replace(build.step, actions=others), tag=f"{build.tag}-before")
        if not super().build(before, log, cancel):
            return False
        with contextlib.ExitStack() as made:
            made.callback(self._remove, "image", before.tag)
            container = self._create(before.tag)
            made.callback(self._remove, "container", container)
            if code := self._execute(container, command, log, cancel):
                log(f"The command 'RUN' returned a non-zero code: {code}\n".encode())
                return False
            with self.engine.faults(), self.engine.new_client(None) as api:
                api.stop(container, timeout=0)
                repository, version = build.tag.split(":")
                api.commit(container, repository, version, changes=["ENTRYPOINT []", 'CMD ["bash"]'])
        return True

    def _create(self, image: str) -> str:
        with self.engine.faults():
            api = self.engine.api
            limits = api.create_host_config(
                network_mode=self.site.build_network, shm_size=1 << 30, log_config=LogConfig(type="none")
            )
            made = api.create_container(
                image, ["sleep", "infinity"], entrypoint=[""], host_config=limits, use_config_proxy=False
            )
        return str(made["Id"])

    def _execute(self, container: str, command: str, log: Write, cancel: Event) -> int:
        """Credentials go to this process alone, since an image keeps its container's variables."""
        with self.engine.streaming(cancel) as api:
            api.start(container)
            process = api.exec_create(
                container, ["sh", "-c", command], environment=private_build_arguments(self.sources)
            )["Id"]
            for chunk in api.exec_start(process, stream=True):
                log(chunk)
            ended = api.exec_inspect(process)
        if ended["Running"]:
            raise HostFault("the connection broke during `setup`")
        return int(ended["ExitCode"])

    def _remove(self, kind: str, name: str) -> None:
        with contextlib.suppress(HostFault), self.engine.faults():
            if kind == "image":
                self.engine.api.remove_image(name, noprune=True)
            else:
                self.engine.api.stop(name, timeout=0)
                self.engine.api.remove_container(name, force=True, v=True)
