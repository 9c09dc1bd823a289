"""Prints which GPUs this environment can really use. Stands alone, and runs on Python 3.6 and later."""

import ctypes
import json
import os
import subprocess
import sys
import uuid


def ask_driver() -> "list[dict[str, str]]":
    driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")

    def call(function: str, *arguments: object) -> None:
        status = getattr(driver, function)(*arguments)
        if status:
            text = ctypes.c_char_p()
            driver.cuGetErrorString(status, ctypes.byref(text))
            raise RuntimeError(f"{function}: {(text.value or b'error').decode()} ({status})")

    call("cuInit", 0)
    count = ctypes.c_int()
    call("cuDeviceGetCount", ctypes.byref(count))
    gpus = []
    for device in range(count.value):
        name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        call("cuDeviceGetName", name, len(name), device)
        call("cuDeviceGetUuid", identity, device)
        gpus.append({"id": f"GPU-{uuid.UUID(bytes=identity.raw)}", "name": name.value.decode()})
    return gpus


def ask_nvidia_smi() -> "list[dict[str, str]]":
    """The GPUs that nvidia-smi lists, filtered by CUDA_VISIBLE_DEVICES, which it ignores."""
    query = ["nvidia-smi", "--query-gpu=index,uuid,name,driver_version", "--format=csv,noheader"]
    rows = [line.split(", ") for line in subprocess.check_output(query).decode().splitlines()]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [
        {"id": row[1], "name": row[2], "driver": row[3]}
        for row in rows
        if len(row) >= 4 and (visible is None or {row[0], row[1]} & set(visible.split(",")))
    ]


def ask_torch() -> "dict[str, object]":
    try:
        import torch

        usable = torch.cuda.is_available()
    except Exception:
        return {}  # no torch, or one that cannot be imported, which may be the very bug
    facts = {"torch_cuda": getattr(getattr(torch, "version", None), "cuda", None) or "cpu"}
    if not usable:
        try:
            torch.cuda.init()
        except Exception as error:
            return dict(facts, problem=f"torch cannot use the GPU: {error}")
        return dict(facts, problem="torch cannot use the GPU")
    return dict(facts)


def launch_kernel() -> "dict[str, object]":
    """Only a launch shows whether torch's build has code for this GPU."""
    try:
        import torch

        torch.ones(1, device="cuda").add(1).item()
    except Exception as error:
        return {"kernel_error": f"{type(error).__name__}: {error}"}
    return {}


def find_gpus() -> "dict[str, object]":
    try:
        listed = ask_nvidia_smi()
    except (OSError, subprocess.CalledProcessError):
        listed = []
    try:
        gpus = ask_driver()
    except OSError:
        return {"gpus": listed}
    except RuntimeError as error:
        return {"gpus": [], "problem": str(error)}
    return {"gpus": [dict(listed[0] if listed else {}, **gpu) for gpu in gpus], "cuda_driver": True}


def report(facts: "dict[str, object]") -> None:
    print(f"\nrepromatrix-fact gpu {json.dumps(facts)}", flush=True)


if __name__ == "__main__":
    # Printed separately, so that the GPUs are known even when importing torch crashes.
    report(find_gpus())
    torch_facts = ask_torch()
    report(torch_facts)
    if torch_facts and "problem" not in torch_facts:
        report(launch_kernel())
