"""A back end that keeps everything in memory, for testing the scheduler without processes or waits."""

import json
import uuid

from runner.errors import HostFault
from runner.model import Completion, Environment, Gpu, HostInfo


def gpu(name="NVIDIA A10G"):
    """With an id of its own, since GPU locks are shared by all processes on the machine."""
    return Gpu(f"GPU-{uuid.uuid4()}", name, "8.6", "535.104.05")


def in_turn(*results):
    """A hook that returns or raises each result in turn, and then returns None."""
    left = list(results)

    def hook(*_):
        result = left.pop(0) if left else None
        if isinstance(result, BaseException):
            raise result
        return result

    return hook


def raising(error):
    def hook(*_):
        raise error

    return hook


class MemoryBackend:
    """Lists what it was asked to do.

    `on_build(recipe, cancel)` and `on_run(job, cancel)` may wait or raise. `on_run` returns the exit code
    (None for 0), a `Completion`, or the text of an error.
    `on_discover()` may raise, and `on_busy()` returns the ids of GPUs that others use.
    """

    def __init__(self, name="a", *, cpus=1, gpus=(), **hooks):
        self.info = HostInfo(name, "docker", containers=True, cpus=cpus, gpus=tuple(gpus))
        self.hooks = hooks
        self.builds, self.jobs, self.built = [], [], set()
        self.discoveries = 0

    def values(self, variable="A"):
        """The variable's value in each job so far."""
        return [job.variables[variable] for job in self.jobs]

    def discover(self):
        self.discoveries += 1
        self._call("on_discover")
        return self.info

    def has(self, recipe):
        return recipe.key in self.built

    def build(self, recipe, log, cancel, *, rebuild=False):
        self.builds.append(recipe)
        log(b"building\n")
        self._call("on_build", recipe, cancel)
        self.built.add(recipe.key)
        return Environment(recipe.key)

    def run(self, job, output, cancel):
        if "REPROMATRIX_GPU_PROBE" in job.variables:
            seen = [{"id": each.id, "name": each.name} for each in job.gpus]
            output(f"repromatrix-fact gpu {json.dumps({'gpus': seen})}\n".encode())
            return Completion(0)
        self.jobs.append(job)
        result = self._call("on_run", job, cancel) or 0
        if isinstance(result, str):
            output(result.encode())
            return Completion(1)
        return result if isinstance(result, Completion) else Completion(result)

    def busy_gpus(self):
        return dict.fromkeys(self._call("on_busy") or (), "python (pid 7)")

    def recover(self, run_id):
        pass

    def close(self):
        pass

    def go_down(self, *_):
        """A hook after which the host never answers again."""
        self.hooks["on_discover"] = raising(HostFault("no route"))
        raise HostFault("no route")

    def _call(self, hook, *arguments):
        return self.hooks[hook](*arguments) if hook in self.hooks else None
