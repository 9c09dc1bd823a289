"""What `diagnose` saw inside a failing cell, and inside the nearest passing one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from runner.model.matrix import Cell

INSTRUMENTS = ("backtrace", "operators", "kernels", "sanitizer")


@dataclass(frozen=True)
class Frame:
    function: str  # `??` and the offset in the library, where that has no symbols
    library: str
    package: str | None = None  # with its version, for a Python package
    source: str | None = None  # file:line


@dataclass(frozen=True)
class Stack:
    """The threads of one process that are at the same place. The innermost frame is first."""

    process: str
    threads: int
    frames: tuple[Frame, ...]
    python: tuple[str, ...] = ()  # "file:line in function"
    signal: str | None = None  # that killed it; None in a hang


@dataclass(frozen=True)
class Operator:
    """Where the two cells' tensors first part."""

    # diverges: its inputs agree and its outputs do not. nan: it makes NaN or infinity of finite inputs.
    # unmatched: only one cell runs it. random: it draws other numbers. input: it is handed other values,
    # which no operator made. rounding: no operator adds more than that, and this is the first to.
    # magnifies: the same, but this one has a step or a pole, which makes a small difference large.
    # shape: the cells call it with different shapes. dtype: its tensor has another floating-point type.
    kind: Literal[
        "diverges", "nan", "unmatched", "shape", "dtype", "random", "input", "magnifies", "rounding"
    ]
    name: str
    location: str | None  # file:line in the user's code
    shape: tuple[int, ...]
    dtype: str
    error: float | None  # the estimated norm of the difference, over the larger norm; None for NaN
    index: int  # in its process, from 1
    backward: bool = False
    input_error: float = 0.0
    input_shapes: tuple[tuple[int, ...], ...] = ()
    noise: float | None = None  # the error between two runs of one cell
    in_passing: bool = False  # it is the passing cell that runs it
    other: str | None = None  # the other cell's operator, arguments, shape or dtype, where they differ
    arguments: str = ""

    @property
    def is_blamed(self) -> bool:
        """Whether the difference is more than rounding can explain."""
        return self.kind not in ("magnifies", "rounding")


@dataclass(frozen=True)
class KernelTime:
    name: str
    passing: float  # seconds
    failing: float


@dataclass(frozen=True)
class Kernels:
    passing: tuple[str, ...]  # that run only there, the longest first
    failing: tuple[str, ...]
    slower: tuple[KernelTime, ...] = ()  # for a slowdown, those whose time grew most
    on_gpu: bool = True  # if not, these are operators


@dataclass(frozen=True)
class SanitizerError:
    error: str
    kernel: str | None  # or else the host function that launched it
    location: str | None  # file:line in the kernel
    launched_at: str | None  # file:line in Python
    text: str  # its report
    in_passing: bool = False  # the passing cell has it too


@dataclass(frozen=True)
class Diagnosis:
    """For a number or an output, `failing` is the cell where it is higher or differs."""

    symptom: str  # "failure", "output", or the name of the number that moved
    failing: Cell
    passing: Cell | None = None
    backtrace: tuple[Frame, ...] | None = None  # of the thread that crashed, or the first that hangs
    stacks: tuple[Stack, ...] = ()
    operator: Operator | None = None
    errors: tuple[tuple[float, ...], ...] = ()  # along the operators: index, error, noise
    kernels: Kernels | None = None
    sanitizer: SanitizerError | None = None
    blocking: str | None = None  # the line that raises the error with CUDA_LAUNCH_BLOCKING=1
    notes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # sentences, by each instrument tried
    hidden_by: tuple[str, ...] = ()  # the instruments under which the failure went away
    reproduced: bool = True  # if not, the symptom did not show again even with no instrument
    changed: tuple[str, ...] = ()  # what the cells had that was not as in the run: "numpy 1.26.4 → 2.0.0"
