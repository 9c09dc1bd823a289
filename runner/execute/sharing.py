"""Results that sharing a GPU may have caused, and which therefore never count."""

from collections.abc import Callable

from runner.execute.gpu_locks import GpuUse
from runner.judge import faults
from runner.model import Completion, Outcome

_KILLED = 137
# How CUDA's libraries fail when they get no memory for a handle or a workspace.
_NO_WORKSPACE = faults.Fault(
    faults.GPU_MEMORY.name,
    (
        r"CU[A-Z]+_STATUS_(?:NOT_INITIALIZED|INTERNAL_ERROR)|CUFFT_INTERNAL_ERROR",
        r"unable to find (?:a valid cuDNN algorithm|an engine)|Failed to get convolution algorithm",
    ),
)
# A GPU in the compute mode EXCLUSIVE_PROCESS takes one process.
_REFUSED = faults.Fault("the GPU refused a second process", (r"busy or unavailable",))


def why_not_counted(
    use: GpuUse, outcome: Outcome, completion: Completion | None, text: str, others: Callable[[], str]
) -> str | None:
    """Why a run says nothing about its cell, if so. `others` names the other processes on its GPUs."""
    if use is GpuUse.SHARED:
        symptom = _symptom(outcome, completion, text)
        return symptom and f"{symptom} while sharing the GPU, so the cell runs again alone"
    if use is GpuUse.ONLY_CELL and outcome is not Outcome.PASS:
        sighting = faults.find_fault(text.splitlines(), [faults.GPU_MEMORY])
        if sighting and (processes := others()):
            return f"{sighting.fault.name} beside {processes}"
    return None


def _symptom(outcome: Outcome, completion: Completion | None, text: str) -> str | None:
    # Anywhere in the output, even of a pass: a script may catch the error and go on another way.
    shortages = (faults.GPU_MEMORY, faults.MEMORY, _NO_WORKSPACE, _REFUSED)
    if sighting := faults.find_fault(text.splitlines(), shortages):
        return sighting.fault.name
    if completion is None:
        return None
    if completion.timed_out:
        return "timed out"
    if completion.out_of_memory or completion.exit_code == _KILLED:
        return faults.MEMORY.name
    return "a metric out of bounds" if outcome is Outcome.FAIL and not completion.exit_code else None
