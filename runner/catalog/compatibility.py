"""Why a CUDA version or a torch build cannot run on a GPU, a driver or a system."""

from runner.catalog.cuda import toolkit
from runner.catalog.numbers import minor, numbers
from runner.catalog.systems import system
from runner.catalog.torch import nearest_release
from runner.model import Platform


def driver_problem(cuda: str | None, driver: str | None, platform: Platform) -> str | None:
    """A driver given as `525` stands for the whole branch."""
    floor = toolkit(cuda).oldest_driver(platform) if cuda and cuda != "cpu" else None
    have = numbers(driver or "")
    if floor and have and have < numbers(floor)[: len(have)]:
        return f"CUDA {minor(cuda or '')} needs driver {floor} or later, not {driver}"
    return None


def gpu_problem(cuda: str | None, capability: str | None, torch: str | None) -> str | None:
    """`torch` is the version of a prebuilt wheel. Code that is compiled on the spot suits newer GPUs too."""
    if cuda is None or cuda == "cpu" or capability is None:
        return None
    entry, have = toolkit(cuda), numbers(capability)
    if entry.oldest_gpu and have < numbers(entry.oldest_gpu):
        return f"CUDA {entry.version} needs compute capability {entry.oldest_gpu} or above, not {capability}"
    if torch is None:
        return None
    oldest = nearest_release(torch).oldest_gpu.get(entry.version, "0")
    # A wheel's code for 8.0 or 8.6 also runs on 8.9, so only the generation counts.
    if have < numbers(oldest) or (entry.newest_gpu and have[:1] > numbers(entry.newest_gpu)):
        return f"torch's CUDA {entry.version} build has no code for compute capability {capability}"
    return None


def system_problem(torch: str | None, os: str | None) -> str | None:
    needed, have = nearest_release(torch).glibc if torch else None, system(os).glibc
    if needed and have and numbers(have) < numbers(needed) and ".dev" not in str(torch):
        return f"torch {torch} needs glibc {needed}, and {os} has {have}"
    return None
