"""A diagnosis in one sentence. Names in backticks are code."""

from collections.abc import Sequence
from itertools import groupby

from runner.axes.kinds import label
from runner.diagnosis.operators import dimensions
from runner.diagnosis.stacks import is_runtime
from runner.model import FAILURE, Cell
from runner.model.diagnosis import Diagnosis, Frame, Kernels, Operator, SanitizerError, Stack
from runner.wording import counted, series

TOOLS = {
    "backtrace": "gdb",
    "operators": "the recording of operators",
    "kernels": "torch's profiler",
    "sanitizer": "compute-sanitizer",
    "blocking": "`CUDA_LAUNCH_BLOCKING=1`",
}
_LONGEST_KERNEL, _LONGEST_VALUE = 70, 40


def sentence(found: Diagnosis) -> str:
    """The most direct of its results."""
    error, operator, kernels = found.sanitizer, found.operator, found.kernels
    what = "failure" if found.symptom == FAILURE else "difference"
    if error and not error.in_passing:
        return sanitizer_sentence(error, found.blocking)
    if found.stacks:
        return _crash(found.stacks[0]) if found.stacks[0].signal else _hang(found.stacks)
    if found.blocking:
        return blocking_sentence(found.blocking)
    if kernels and kernels.slower and (operator is None or not operator.is_blamed):
        return _slower(kernels, found)
    if operator:
        return operator_sentence(operator, found) + _own_kernel(found)
    if error:
        return sanitizer_sentence(error, None)
    if found.hidden_by:
        return f"The {what} goes away under {series(TOOLS[name] for name in found.hidden_by)}."
    if not found.reproduced:
        return f"The {what} did not show again, even with no instrument, so it could not be diagnosed."
    if not found.notes:
        return (
            f"No instrument suits this {what}: it shows no crash or hang, and uses neither torch nor a GPU."
        )
    return f"The instruments did not find where the {what} begins.{_own_kernel(found)}"


def sides(found: Diagnosis) -> tuple[str, str]:
    """What to call the two cells."""
    if found.symptom == FAILURE:
        return "the passing run", "the failing run"
    cells = found.passing or Cell(), found.failing
    changed = [axis for axis in found.failing if cells[0].get(axis) != found.failing[axis]]
    good, bad = (
        series((f"{label(axis)} {cell.get(axis, 'none')[:_LONGEST_VALUE]}" for axis in changed), most=3)
        for cell in cells
    )
    return f"the run with {good}", f"the run with {bad}"


def operator_sentence(operator: Operator, found: Diagnosis) -> str:
    good, bad = sides(found)
    place = f" at `{operator.location}`" if operator.location else ""
    name = f"`{operator.name}`" + (
        f" in the backward pass of the line{place}" if operator.backward and place else place
    )
    tensor = f"{operator.dtype} {dimensions(operator.shape)}"
    size = f"a relative {scientific(operator.error or 0)} ({tensor})"
    match operator.kind:
        case "nan":
            return (
                f"A NaN or infinity that only {bad} has comes from {name} ({tensor})."
                if found.passing
                else f"The first NaN comes from {name} ({tensor})."
            )
        case "random":
            return (
                f"The two runs draw different random numbers in {name}, so their results cannot be compared."
            )
        case "shape":
            shapes = f"{dimensions(operator.shape)} in {bad} and {operator.other} in {good}"
            return f"The two runs part at {name}, whose tensor is {shapes}."
        case "dtype":
            return (
                f"The results first differ at {name}, by a relative {scientific(operator.error or 0)}: "
                f"the tensor is {operator.dtype} in {bad} and {operator.other} in {good}."
            )
        case "input":
            return (
                f"The results first differ, by {size}, in the input of {name}. "
                "No recorded operator made it: it is data, or from a CUDA graph or compiled or custom code."
            )
        case "rounding":
            return (
                "No compared operator adds more error than rounding does; "
                f"the first difference, {size}, is at {name}."
            )
        case "magnifies":
            return (
                f"The runs differ only by rounding until {name}, which turns "
                f"{scientific(operator.input_error)} in its inputs into {size}. "
                "An operator of its kind can do that without a fault."
            )
        case "unmatched":
            other = f", against `{operator.other}` in {good}" if operator.other else " only"
            calls = f"{name} in {good if operator.in_passing else bad}{other}"
            return (
                f"The results first differ, by {size}, after the two runs call different operators: {calls}."
            )
    if operator.other is not None:
        return (
            f"The results first differ in {name}, by {size}: it gets {_arguments(operator.arguments)} "
            f"in {bad} and {_arguments(operator.other)} in {good}."
        )
    return f"The results first differ in {name}: its inputs agree, and its output differs by {size}."


def sanitizer_sentence(error: SanitizerError, blocking: str | None) -> str:
    kernel = f" in `{error.kernel}`" if error.kernel else ""
    line = f" at `{error.location}`" if error.location else ""
    launch = error.launched_at or blocking
    caller = f", {'launched' if kernel else 'called'} from `{launch}`" if launch else ""
    shared = " It reports the same in the passing run." * error.in_passing
    return f"compute-sanitizer reports `{error.error}`{kernel}{line}{caller}.{shared}"


def blocking_sentence(line: str) -> str:
    return f"With `CUDA_LAUNCH_BLOCKING=1`, the error is raised at `{line}`."


def _crash(stack: Stack) -> str:
    return f"The crash ({stack.signal}) is in {_place(stack.frames)}."


def _hang(stacks: Sequence[Stack]) -> str:
    first, others = stacks[0], sum(stack.threads for stack in stacks) - 1
    line = f", at `{first.python[0]}`" if first.python else ""
    rest = f" The stacks of {counted(others, 'more thread')} are below." if others else ""
    return f"When the time ran out, the main thread was in {_place(first.frames)}{line}.{rest}"


def _place(frames: Sequence[Frame]) -> str:
    """The innermost library, and the next that is not Python's or the system's, each by a named function."""
    top, *rest = (
        min(stretch, key=lambda frame: frame.function.startswith("??"))
        for _, stretch in groupby(frames, key=lambda frame: frame.library)
    )
    caller = next((each for each in rest if each.library != top.library and not is_runtime(each)), None)
    return _frame(top) + (f", called from {_frame(caller)}" if caller else "")


def _frame(frame: Frame) -> str:
    library = f"`{frame.library}`" + (f" ({frame.package})" if frame.package else "")
    if frame.function.startswith("??"):
        return library if frame.library else "code that belongs to no library"
    return f"`{frame.function}`" + f" of {library}" * bool(frame.library)  # the vDSO is no file


def _slower(kernels: Kernels, found: Diagnosis) -> str:
    first = kernels.slower[0]
    fast, slow = sorted(zip((first.passing, first.failing), sides(found), strict=True))
    against = f"against {duration(fast[0])} in {fast[1]}" if fast[0] else f"and {fast[1]} never calls it"
    kind = "kernel" if kernels.on_gpu else "operator"
    times = f"{duration(slow[0])} in {slow[1]}, {against}"
    return f"The {kind} whose time grew most is {_short(first.name)}: {times}."


def _own_kernel(found: Diagnosis) -> str:
    kernels = found.kernels
    if not (kernels and kernels.on_gpu and kernels.failing):
        return ""
    more = f" and {counted(len(kernels.failing) - 1, 'other kernel')}" * (len(kernels.failing) > 1)
    return f" Only {sides(found)[1]} launches {_short(kernels.failing[0])}{more}."


def _short(kernel: str) -> str:
    return f"`{kernel if len(kernel) <= _LONGEST_KERNEL else kernel[: _LONGEST_KERNEL - 1] + '…'}`"


def duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def scientific(number: float) -> str:
    return f"{number:.1e}".replace("e-0", "e-").replace("e+00", "")


def _arguments(text: str) -> str:
    return f"`{text}`" if text else "its defaults"
