"""With no image to pull, a pod applies the build steps to its base image by itself."""

import gzip
from dataclasses import dataclass
from threading import Event

from runner.backends.kubernetes.api import Api
from runner.backends.probe import PROBE_COMMAND
from runner.build.context import build_context, context_archive, private_build_arguments
from runner.build.script import exports, render_script
from runner.build.steps import build_steps
from runner.errors import HostFault
from runner.model import Recipe, Sources

PRIVATE_VARIABLE = "REPROMATRIX_PRIVATE"

_CONTEXT = "/var/tmp/repromatrix-context"
_RECEIVED = f"{_CONTEXT}.received"
_UPLOAD_SECONDS = 3600  # then a pod whose client has gone gives back its GPU
_END_OF_INSTALL = "=== repromatrix: the environment is ready ==="

_PROLOGUE = f"""\
exec 2>&1
private=${PRIVATE_VARIABLE}
unset {PRIVATE_VARIABLE}
failed() {{
    code=$?
    [ $code -le 128 ] || echo "exit code $code"
    printf '{{"failed_step": "%s"}}' "$1" >/dev/termination-log
    exit 1
}}
# As in a build, a step sees no GPU, and neither its processes nor its /dev/shm outlive it.
build_step() {{
    (eval "$private"; CUDA_VISIBLE_DEVICES= exec /bin/sh -c "$1") </dev/null || return
    [ $$ != 1 ] || {{ kill -KILL -1 2>/dev/null; rm -rf /dev/shm/*; }}
}}
command -v tar >/dev/null || {{ echo "the base image has no tar"; failed base; }}
until [ -e {_RECEIVED} ]; do
    [ $SECONDS -lt {_UPLOAD_SECONDS} ] || exit 1
    sleep 0.2
done
"""
_EPILOGUE = f"""\
rm -rf {_CONTEXT}
echo
{PROBE_COMMAND}
echo '{_END_OF_INSTALL}'
exec bash "$@"
"""


@dataclass(frozen=True)
class Install:
    recipe: Recipe
    sources: Sources
    arch: str

    def script(self) -> str:
        """Installs, prints the probe's line, and runs the script named by its arguments."""
        return _PROLOGUE + render_script(build_steps(self.recipe, self.sources), _CONTEXT) + _EPILOGUE

    def private_settings(self) -> str:
        """Proxies and credentials, which only the build steps see."""
        return exports(private_build_arguments(self.sources))

    def send_context(self, api: Api, pod: str, container: str, cancel: Event) -> None:
        """Stream the context in, since it holds uv and no object of the API may exceed a megabyte."""
        if "there" in api.execute(pod, container, f"test -e {_RECEIVED} && echo there", cancel):
            return
        with context_archive(build_context(self.recipe, self.sources, self.arch)) as archive:
            packed = gzip.compress(archive.read(), compresslevel=1)
        receive = (
            f"mkdir -p {_CONTEXT} && head -c {len(packed)} | tar -xzC {_CONTEXT} "
            f"&& touch {_RECEIVED} && echo received"
        )
        answer = api.execute(pod, container, receive, cancel, stdin=packed)
        if not answer.rstrip().endswith("received"):
            raise HostFault(f"could not send the build context to pod {pod}: {answer.strip()}")


def split_log(log: bytes) -> tuple[bytes, bytes] | None:
    """The install's output and the run's, if the log shows the end of the install."""
    install, found, run = log.partition(f"{_END_OF_INSTALL}\n".encode())
    return (install, run) if found else None
