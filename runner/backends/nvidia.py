"""What back ends know of NVIDIA GPUs: finding them with nvidia-smi, and giving them to containers."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PureWindowsPath

from runner.catalog.gpus import capability
from runner.model import Gpu, Problem
from runner.wording import series

Ask = Callable[[Sequence[str]], tuple[int, str]]  # runs a command on the host: its status and output

NOT_FOUND = 127
RESOURCE = "nvidia.com/gpu"  # in CDI and in Kubernetes
VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"

_FORMAT = "--format=csv,noheader"
# One field that it does not know fails the whole query, and drivers before 510 lack `compute_cap`.
_FIELD_LISTS = (
    "index,uuid,name,compute_cap,driver_version,memory.total",
    "index,uuid,name,compute_cap,driver_version",
    "index,uuid,name,driver_version,memory.total",
)
_PROCESS_TYPE = re.compile(r"Process ID\s*: (\d+)\s+Type\s*: (\S+)")
# A desktop's own programs. Some only compute, and Windows hides the names of its own.
_DESKTOP = re.compile(
    r"\\Windows\\|Insufficient Permissions"
    r"|(^|[/\\])(explorer\.exe|dwm\.exe|Xorg|Xwayland|gnome-|kwin|plasmashell)",
    re.IGNORECASE,
)

_FIXES = (
    ("version mismatch", "the driver was upgraded while loaded: reboot the host"),
    ("fallen off the bus", "the GPU has failed or lost power: reboot the host, then check it"),
    ("unable to determine the device handle", "a GPU has failed: reboot the host, then check it"),
    ("couldn't communicate", "install the NVIDIA driver, or load it with `modprobe nvidia`"),
    ("could not select device driver", "install the NVIDIA Container Toolkit and restart the engine"),
    ("cdi", "run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml` on the host"),
)


def find_gpus(ask: Ask) -> tuple[tuple[Gpu, ...], tuple[Problem, ...]]:
    """The host's GPUs, or why it has none."""
    for fields in _FIELD_LISTS:
        status, text = ask(["nvidia-smi", f"--query-gpu={fields}", _FORMAT])
        # Warnings may stand between the rows.
        rows = [[part.strip() for part in line.split(",")] for line in text.splitlines()]
        rows, names = [row for row in rows if len(row) > 1 and row[0].isdigit()], fields.split(",")
        # One failed GPU makes nvidia-smi exit non-zero, and the others are still good.
        if gpus := tuple(_gpu(dict(zip(names, row, strict=True))) for row in rows if len(row) == len(names)):
            return gpus, ()
        if not rows and (status in (0, NOT_FOUND) or "No devices were found" in text):
            return (), ()
    return (), (diagnose(text),)


def _gpu(row: Mapping[str, str]) -> Gpu:
    numeric = {field: value for field, value in row.items() if value[:1].isdigit()}  # not "[N/A]"
    mebibytes = numeric.get("memory.total", "").removesuffix("MiB").strip()
    return Gpu(
        id=row["uuid"],
        name=row["name"],
        capability=numeric.get("compute_cap") or capability(row["name"]),
        driver=numeric.get("driver_version"),
        index=int(row["index"]),
        memory_mib=int(mebibytes) if mebibytes.isdigit() else None,
    )


def only_visible(gpus: tuple[Gpu, ...], visible: str | None) -> tuple[Gpu, ...]:
    """The GPUs that the user's own CUDA_VISIBLE_DEVICES allows."""
    if visible is None:
        return gpus
    names = [name.strip() for name in visible.split(",") if name.strip()]
    return tuple(
        gpu for gpu in gpus if any(name == str(gpu.index) or gpu.id.startswith(name) for name in names)
    )


def container_variables(gpus: Sequence[Gpu]) -> dict[str, str]:
    """Overrides for what CUDA images set.

    Their `all` exposes every GPU where nvidia is the default runtime. Their driver check is stricter than
    the wheel's, so our GPU check decides instead.
    """
    return {"NVIDIA_DISABLE_REQUIRE": "true"} if gpus else {VISIBLE_DEVICES: "void"}


def busy_gpus(ask: Ask) -> dict[str, str]:
    """The processes that compute on each GPU, in words. A display's own never end, and are left out."""
    listed = ask(["nvidia-smi", "--query-compute-apps=gpu_uuid,pid,process_name", _FORMAT])[1]
    rows = [[part.strip() for part in f"{line},,".split(",")[:3]] for line in listed.splitlines()]
    rows = [row for row in rows if row[0].startswith("GPU-") and not _DESKTOP.search(row[2])]
    types = dict(_PROCESS_TYPE.findall(ask(["nvidia-smi", "--query", "--display=PIDS"])[1])) if rows else {}
    processes: dict[str, list[str]] = {}
    for gpu, pid, command in rows:
        name = PureWindowsPath(command.partition(" -")[0]).name  # this splits at both kinds of slash
        # Browsers and the like both draw and compute: C+G. So does a Python job that renders.
        if "G" not in types.get(pid, "C") or name.lower().startswith("python"):
            processes.setdefault(gpu, []).append(_describe_process(pid, name))
    return {gpu: series(names, most=3) for gpu, names in processes.items()}


def _describe_process(pid: str, name: str) -> str:
    known = name if name[:1].isalnum() and name.isprintable() else "a process"  # not "[Not Found]"
    return f"{known} (pid {pid})" if pid.isdigit() else known


def diagnose(text: str) -> Problem:
    """What a failure of nvidia-smi, or of a request for a GPU, means for the host's owner."""
    what = next((line.strip() for line in text.splitlines() if line.strip()), "nvidia-smi failed")
    fixes = (fix for symptom, fix in _FIXES if symptom in text.lower())
    return Problem(what, next(fixes, "run `nvidia-smi` on the host and fix what it reports"))
