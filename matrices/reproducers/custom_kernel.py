"""Compiles a small extension and feeds it batches whose size depends on the seed."""

import ctypes
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import torch

ITERATIONS = 30

if not torch.cuda.is_available():
    print("cannot test: torch sees no GPU")
    sys.exit(125)
nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
if nvcc is None:
    print("cannot test: there is no nvcc")
    sys.exit(125)

# Bound with ctypes, since compiling torch's own headers takes minutes.
source, library = Path(__file__).with_suffix(".cu"), Path("custom_kernel.so").resolve()
major, minor = torch.cuda.get_device_capability()
command = [nvcc, f"-arch=sm_{major}{minor}", "--shared", "-Xcompiler=-fPIC", "-o", str(library), str(source)]
if subprocess.run(command).returncode != 0:
    print("cannot test: this nvcc does not compile for this card")
    sys.exit(125)
box_areas = ctypes.CDLL(str(library)).box_areas
box_areas.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]
box_areas.restype = ctypes.c_char_p

# Python's generator gives the same batches under every torch.
batches = random.Random(int(os.environ.get("SEED", "0")))
for iteration in range(ITERATIONS):
    print("iteration", iteration, flush=True)
    count = int(batches.random() * 40)
    boxes, areas = torch.rand(count, 4, device="cuda"), torch.empty(count, device="cuda")
    error = box_areas(boxes.data_ptr(), areas.data_ptr(), count)
    if error:
        raise RuntimeError(f"CUDA error: {error.decode()}")
    assert torch.allclose(areas, boxes[:, 2] * boxes[:, 3])
