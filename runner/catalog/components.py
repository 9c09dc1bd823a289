"""The libraries that torch pins, and that an axis can swap under it."""

import re

COMPONENTS = {"cudnn": "cuDNN", "cublas": "cuBLAS", "nccl": "NCCL", "triton": "Triton"}
TRITONS = ("pytorch-triton", "triton", "torchtriton")  # all install the package `triton`

_NVIDIA = re.compile(r"nvidia-(cudnn|cublas|nccl)(?:-cu\d+)?")
_LIBRARY = re.compile(rf"lib({'|'.join(COMPONENTS)})(?:Lt|_\w+)?(?=(?:-[0-9a-f]{{8}})?\.so)")


def nvidia_package(component: str, cuda_major: int) -> str:
    has_suffix = component != "cublas" or cuda_major < 13
    return f"nvidia-{component}" + f"-cu{cuda_major}" * has_suffix


def component_of(package: str) -> str | None:
    """The component that a package of this normalised name holds."""
    found = _NVIDIA.fullmatch(package)
    return found[1] if found else "triton" if package in TRITONS else None


def library_of(component: str, file_name: str) -> str | None:
    """The file's name without its version, if it is one of the component's shared libraries."""
    found = _LIBRARY.match(file_name)
    return found[0] if found and found[1] == component else None
