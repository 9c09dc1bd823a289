"""Asking nvidia-smi about a host's cards, wherever the caller runs it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from runner.catalog.gpus import capability
from runner.model import Gpu, Problem

NOT_FOUND = 127

_FIELDS = "index,uuid,name,compute_cap,driver_version,memory.total"
_FORMAT = "--format=csv,noheader"

# Drivers before 510 reject `compute_cap`.
_GPU_QUERIES = (
    ["nvidia-smi", f"--query-gpu={_FIELDS}", _FORMAT],
    ["nvidia-smi", f"--query-gpu={_FIELDS.replace('compute_cap,', '')}", _FORMAT],
)
BUSY_QUERY = ["nvidia-smi", "--query-compute-apps=gpu_uuid", _FORMAT]

_FIXES = (
    ("version mismatch", "the driver was upgraded while loaded: reboot the host"),
    ("fallen off the bus", "the card has failed or lost power: reboot the host, then check it"),
    ("unable to determine the device handle", "a card has failed: reboot the host, then check it"),
    ("couldn't communicate", "install the NVIDIA driver, or load it with `modprobe nvidia`"),
    ("could not select device driver", "install the NVIDIA Container Toolkit and restart the engine"),
    ("cdi", "run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml` on the host"),
)


def find_gpus(ask: Callable[[Sequence[str]], tuple[int, str]]) -> tuple[tuple[Gpu, ...], tuple[Problem, ...]]:
    """`ask` runs a command on the host, and gives its exit status and output."""
    for query in _GPU_QUERIES:
        status, text = ask(query)
        # One failed card makes nvidia-smi exit non-zero, and the others are still good.
        if (gpus := _parse_gpus(text)) or status in (0, NOT_FOUND) or "No devices were found" in text:
            return gpus, ()
    return (), (diagnose(text),)


def _parse_gpus(text: str) -> tuple[Gpu, ...]:
    """The cards in the answer to either of the two queries. Warnings between the rows are passed over."""
    gpus = []
    for line in text.splitlines():
        fields = [field.strip() for field in line.split(",")]
        if len(fields) < 5 or not fields[0].isdigit():
            continue
        index, uuid, name, *reported, driver, memory = fields
        known = [value for value in reported if value[:1].isdigit()]
        mebibytes = memory.removesuffix("MiB").strip()
        gpus.append(
            Gpu(
                id=uuid,
                name=name,
                capability=known[0] if known else capability(name),
                driver=driver if driver[:1].isdigit() else None,
                index=int(index),
                memory_mib=int(mebibytes) if mebibytes.isdigit() else None,
            )
        )
    return tuple(gpus)


def parse_busy(text: str) -> frozenset[str]:
    return frozenset(word for word in text.replace(",", " ").split() if word.startswith("GPU-"))


def diagnose(text: str) -> Problem:
    """What a failure of nvidia-smi, or of a request for a GPU, means for the host's owner."""
    what = next((line.strip() for line in text.splitlines() if line.strip()), "nvidia-smi failed")
    fixes = (fix for symptom, fix in _FIXES if symptom in text.lower())
    return Problem(what, next(fixes, "run `nvidia-smi` on the host and mend what it reports"))
