"""The cell of `hosts --test`. Stands alone, prints a line for each step, and exits 1 if one fails."""

import importlib.util
import os
import sys
import traceback
from typing import Any


def compare(torch: Any, function: Any, *shapes: "tuple[int, ...]", compiled: bool = False) -> str:
    """Compares a function on the GPU with the same on the CPU. Small integers are exact even in TF32."""
    inputs = [torch.randint(-3, 4, shape).float() for shape in shapes]
    on_gpu = (torch.compile(function) if compiled else function)(*(each.cuda() for each in inputs))
    error = (on_gpu.cpu() - function(*inputs)).abs().max().item()
    if not error < 0.1:
        raise ArithmeticError(f"the GPU's result is off by {error:g}")
    return "ok"


def matmul(torch: Any) -> str:
    return compare(torch, torch.matmul, (256, 256), (256, 256))


def convolution(torch: Any) -> str:
    return compare(torch, torch.nn.functional.conv2d, (4, 16, 32, 32), (16, 16, 3, 3))


def compile_function(torch: Any) -> str:
    if not hasattr(torch, "compile") or not importlib.util.find_spec("triton"):
        return "skipped, since this torch has no Triton"
    if torch.cuda.get_device_capability() < (7, 0):
        return "skipped, since Triton needs sm 7.0"
    return compare(torch, lambda x, y: (x * y + 1).relu().sum(1), (64, 64), (64, 64), compiled=True)


def driver_library(torch: Any) -> str:
    if sys.platform != "linux":
        return "not looked up on this system"
    with open("/proc/self/maps") as maps:  # noqa: PTH123
        return next(line.split(None, 5)[-1].strip() for line in maps if "/libcuda.so" in line)


def main() -> int:
    if not importlib.util.find_spec("torch"):
        print("step python: ok")  # all that is asked of a host without a GPU
        return 0
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # one kernel needs no pool of workers
    import torch

    steps = {
        "matmul": matmul,
        "convolution": convolution,
        "torch.compile": compile_function,
        "driver library": driver_library,
    }
    status = 0
    for name, step in steps.items():
        print(f"step {name}", flush=True)  # a step may abort the process
        try:
            print(f"step {name}: {step(torch)}", flush=True)
        except Exception:
            traceback.print_exc()
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
