"""Measures a reproducer's memory from inside its environment. Stands alone, and runs on Python 3.6 and later.

    memory      prints the peak, in MiB, of the largest process that this one has waited for
    gpu FILE    prints the id of a process that appends each new peak of GPU memory, in MiB, to FILE

In a container or a sandbox the driver names no processes, so the GPUs' whole use is read. The run has its
GPUs to itself.
"""

import ctypes
import os
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Callable

_MIB = 2**20
_PAUSE = 0.02


def ask_library(nvml: ctypes.CDLL) -> "list[tuple[str, str, float]]":
    """Each GPU's index, UUID and used memory."""
    count, gpus = ctypes.c_uint(), []
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    for index in range(count.value):
        device, name, memory = ctypes.c_void_p(), ctypes.create_string_buffer(96), (ctypes.c_uint64 * 3)()
        if not (
            nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device))
            or nvml.nvmlDeviceGetUUID(device, name, len(name))
            or nvml.nvmlDeviceGetMemoryInfo(device, memory)  # total, free, used
        ):
            gpus.append((str(index), name.value.decode(), memory[2] / _MIB))
    return gpus


def ask_program() -> "list[tuple[str, str, float]]":
    query = ["nvidia-smi", "--query-gpu=index,uuid,memory.used", "--format=csv,noheader,nounits"]
    lines = subprocess.run(query, stdout=subprocess.PIPE).stdout.decode().splitlines()
    rows = [line.replace(",", " ").split() for line in lines]
    return [(row[0], row[1], float(row[2])) for row in rows if len(row) > 2 and row[2].isdigit()]


def gpu_source() -> "Callable[[], list[tuple[str, str, float]]]":
    """The library where it answers: starting nvidia-smi again and again takes a core from the reproducer."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return ask_program
    return ask_program if nvml.nvmlInit_v2() else partial(ask_library, nvml)


def follow_gpus(path: Path) -> None:
    ask, visible = gpu_source(), os.environ.get("CUDA_VISIBLE_DEVICES")
    least: dict[str, float] = {}  # so far, since an earlier process may still be letting go
    peak = 0.0
    while True:
        used = {
            gpu: size for index, gpu, size in ask() if not visible or {index, gpu} & {*visible.split(",")}
        }
        if not least:
            print(os.getpid(), flush=True)
            os.dup2(2, 1)  # the script starts once our output has ended
        if not used:
            return
        least.update({gpu: min(size, least.get(gpu, size)) for gpu, size in used.items()})
        rise = sum(size - least[gpu] for gpu, size in used.items())
        if rise > peak:
            peak = rise
            with path.open("a") as peaks:
                print(peak, file=peaks)
        time.sleep(_PAUSE)


if __name__ == "__main__":
    if sys.argv[1] == "memory":
        print(
            resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
            / (_MIB if sys.platform == "darwin" else 1024)
        )
    elif not os.fork():
        follow_gpus(Path(sys.argv[2]))
