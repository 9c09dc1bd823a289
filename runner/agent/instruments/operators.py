"""Records each torch operator with a summary of its tensors, from which their differences can be estimated.

A summary is the shape, the dtype, the counts of NaN and infinity, the norm, and eight sums of the elements
with fixed pseudo-random weights. The sums are linear, so they see signs and order, as a norm does not.
"""

import math
import os
import random
import re
import sys
import threading
from typing import Any

MOST_OPERATORS = 20000  # past these, only operators that make a NaN are recorded
_MOST_LATE_NANS = 20
_MOST_TENSORS = 16  # of one operator's inputs, and of its outputs
_SUMS, _ROW, _ROWS = 8, 4096, 1021
_MOST_ELEMENTS = 1 << 30
_SEED = 20130917  # a script's own seed replaces it
_MODES: "list[object]" = []  # torch.compile crashes on a mode that only torch's own stack refers to

_NO_VALUES = re.compile(r"(new_)?empty|_?resize|set_|record_stream|_unsafe_view|_record_function|is_|sym_")
# Their first argument is only a place to write to, and may hold anything.
_OVERWRITES = re.compile(
    r"(_foreach_)?(copy|fill|zero|uniform|normal|bernoulli|random|exponential|cauchy|geometric|log_normal)_$"
    r"|new_|.*_like$"
)
_RANDOM_ONLY_WITH_DROPOUT = re.compile("attention|rnn|lstm|gru")
_LIBRARY = re.compile(r"[/\\](site|dist)-packages[/\\]|^<frozen|^<eval_with_key|torchinductor_")
_NOT_THE_USERS = (os.path.dirname(os.__file__), os.path.dirname(__file__))  # noqa: PTH120


class _Summaries:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        # Python's generator gives the same weights under every torch, and leaves torch's alone.
        draw = random.Random(0).random
        self._numbers = [math.copysign(0.75 + draw() / 2, draw() - 0.5) for _ in range(_ROW + _ROWS)]
        self._weights: dict[object, Any] = {}

    def tensors(self, value: Any) -> "list[Any]":
        if isinstance(value, (list, tuple)):
            return [tensor for item in value for tensor in self.tensors(item)][:_MOST_TENSORS]
        return [value] if isinstance(value, self._torch.Tensor) else []

    def is_readable(self, tensor: Any) -> bool:
        torch = self._torch
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
            return False
        if tensor.is_meta or tensor.is_nested or not 0 < tensor.numel() <= _MOST_ELEMENTS:
            return False
        return not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())

    def has_nan(self, tensors: "list[Any]") -> bool:
        try:
            return any(self.is_readable(each) and bool(each.isnan().any()) for each in tensors)
        except RuntimeError:
            return False

    def of(self, tensor: Any) -> "list[Any] | None":
        try:
            if not self.is_readable(tensor):
                return None
            with self._torch.no_grad():
                nans, infinities, square, *sums = self._reduce(tensor.detach())
        except (RuntimeError, TypeError):  # a dtype without arithmetic, or no memory left
            return None
        numbers = [float(f"{number:.13g}") for number in (math.sqrt(square), *sums)]
        return [list(tensor.shape), str(tensor.dtype)[len("torch.") :], int(nans), int(infinities), *numbers]

    def _reduce(self, tensor: Any) -> "list[float]":
        torch = self._torch
        tensor = tensor.dequantize() if tensor.is_quantized else tensor
        tensor = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
        flat = (tensor if tensor.is_cuda else tensor.cpu()).reshape(-1)
        if flat.device not in self._weights:
            weights = torch.tensor(self._numbers, dtype=torch.float64, device=flat.device)
            self._weights[flat.device] = weights[:_ROW], weights[_ROW:, None]
        columns, rows = self._weights[flat.device]
        total = [0.0] * (3 + _SUMS)
        for index, start in enumerate(range(0, flat.numel(), _ROW * _ROWS)):
            part = flat[start : start + _ROW * _ROWS].double()
            counts, size, square = [0, 0], part.numel(), (part * part).sum().item()
            if not math.isfinite(square):
                counts = [part.isnan().sum().item(), part.isinf().sum().item()]
                part = part.nan_to_num(0, 0, 0)
                square = (part * part).sum().item()
            width = min(_ROW, size + -size % _SUMS)
            part = torch.constant_pad_nd(part, (0, -size % width)) if size % width else part
            if size > _ROW:  # no matrix product: that may be what is broken
                table = part.view(-1, width)
                part = (table * rows[: len(table)]).sum(0)
            sums = (part * columns[:width]).view(-1, _SUMS).sum(0).tolist()
            numbers = [*counts, square, *(each * self._numbers[index] for each in sums)]
            total = [before + more for before, more in zip(total, numbers)]
        return total


class Recorder:
    def __init__(self, torch: Any, journal: Any) -> None:
        self._torch, self._journal, self._summaries = torch, journal, _Summaries(torch)
        self._count = 0
        self._main_thread = threading.get_ident()
        self._late_nans: set[object] = set()
        self._forward_lines: dict[int, str | None] = {}  # by autograd's sequence number
        self._folder = os.getcwd() + os.sep  # noqa: PTH109

    def call(self, operator: Any, args: Any, kwargs: Any) -> Any:
        schema = getattr(operator, "_schema", None)
        name = schema.name.partition("::")[2] if schema else ""
        if not schema or _NO_VALUES.match(name) or any(map(_is_view, schema.returns)):
            return operator(*args, **kwargs)
        summaries = self._summaries
        given = dict(zip((each.name for each in schema.arguments), args), **kwargs)
        written = [each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write]
        read = [value for key, value in given.items() if not (key in written and key in kwargs)]
        inputs = summaries.tensors(read[1:] if _OVERWRITES.match(name) else read)
        is_late, line = self._count >= MOST_OPERATORS, self._line()
        self._count += 1
        before = summaries.has_nan(inputs) if is_late else list(map(summaries.of, inputs))
        result = operator(*args, **kwargs)
        outputs = summaries.tensors(result) or summaries.tensors([given.get(key) for key in written])
        if is_late:
            if self._count == MOST_OPERATORS + 1:
                self._journal.write({"cut": True})
            is_new = (name, line) not in self._late_nans and len(self._late_nans) < _MOST_LATE_NANS
            if before or not is_new or not summaries.has_nan(outputs):
                return result
            self._late_nans.add((name, line))
            before = []
        is_random = self._torch.Tag.nondeterministic_seeded in operator.tags
        is_random = is_random and not _RANDOM_ONLY_WITH_DROPOUT.search(name)
        if is_random and self._torch.initial_seed() == _SEED:
            self._journal.write({"seeded": True})
        settings = ", ".join(f"{key}={value!r}" for key, value in given.items() if _is_plain(value))[:200]
        record = [self._count, schema.name.replace("::", "."), *line, settings, is_random, before]
        record.append(list(map(summaries.of, outputs)))
        self._journal.write({"late": record} if is_late else record)
        return result

    def _line(self) -> "tuple[str | None, bool]":
        """The line of the user's code, and whether this is the backward pass of what that line computed."""
        native = self._torch._C
        node: Any = getattr(native, "_current_autograd_node", lambda: None)()
        is_backward = getattr(native, "_current_graph_task_id", lambda: -1)() != -1
        line = self._forward_lines.get(node._sequence_nr()) if hasattr(node, "_sequence_nr") else None
        # On a GPU, the backward pass has a thread of its own, with no Python in it.
        line = line or self._users_line(sys._getframe())
        line = line or self._users_line(sys._current_frames().get(self._main_thread))
        if not is_backward and self._count < MOST_OPERATORS and hasattr(native._autograd, "_get_sequence_nr"):
            self._forward_lines.setdefault(native._autograd._get_sequence_nr() - 1, line)
        return line, is_backward

    def _users_line(self, frame: Any) -> "str | None":
        while frame:
            path = frame.f_code.co_filename
            if not _LIBRARY.search(path) and not path.startswith(_NOT_THE_USERS):
                return f"{path.replace(self._folder, '', 1)}:{frame.f_lineno}"
            frame = frame.f_back
        return None


def _is_view(returned: Any) -> bool:
    return returned.alias_info is not None and not returned.alias_info.is_write


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, list) else isinstance(value, (int, float, str))


def start(torch: Any, journal: Any, order: object = None) -> None:
    from torch.utils._python_dispatch import TorchDispatchMode

    call: Any = lambda operator, args, kwargs: operator(*args, **kwargs)  # noqa: E731

    class Mode(TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return True  # or torch.compile would fall back to eager mode

        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return call(func, args, kwargs or {})

    _MODES.append(Mode().__enter__())
    torch.zeros(1)  # the first call imports torch._dynamo, which must not happen in the midst of an import
    torch.manual_seed(_SEED)
    call = Recorder(torch, journal).call
