"""Finds the first operator whose inputs agree between two cells and whose outputs do not."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from runner.diagnosis.recording import Recording
from runner.model.diagnosis import Operator

# The relative error that rounding may give one operator, by dtype.
_ROUNDING = {"float64": 1e-10, "complex128": 1e-10, "float16": 2e-3, "bfloat16": 1.6e-2}
_SINGLE = 1e-5
_RESOLUTION = 1e-11  # of the summaries
_GAIN = 100  # an operator may magnify its inputs' error so much
_ABOVE_NOISE = 30  # two runs give only one sample of the noise
_UNLIKE = 0.01  # an error from which two tensors may be different ones altogether
_WINDOW = 300  # how many operators one cell may run that the other does not
_NEAR = 16  # how far one cell may run an operator out of the other's order
_MOST_POINTS = 400
# A step or a pole in its function turns the least difference into a large one, as any integer output does.
_STEPS = ("sign", "sgn", "round", "floor", "ceil", "trunc", "threshold_backward", "hardtanh_backward",
          "leaky_relu_backward", "remainder", "fmod", "addcdiv", "reciprocal", "rsqrt", "log",
          "tan")  # fmt: skip
_PRODUCTS = ("mul", "div", "pow", "exp", "addcmul")  # their output may be small with nothing cancelled
_BY_WEIGHT = ("nan", "diverges", "unmatched", "dtype", "shape", "random", "input", "magnifies", "rounding")


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    nans: int
    infinities: int
    norm: float
    sums: tuple[float, ...]

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype or "complex" in self.dtype

    @property
    def identity(self) -> str:
        """The same for a tensor's transposed and reshaped views."""
        return f"{math.prod(self.shape)} {self.norm:.9g}"


class Call(NamedTuple):
    number: int
    name: str
    line: str | None
    backward: bool
    arguments: str
    is_random: bool
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor | None, ...]

    @classmethod
    def of(cls, record: list[Any]) -> Call:
        def tensor(each: Any) -> Tensor | None:
            return each and Tensor(tuple(each[0]), each[1], each[2], each[3], each[4], tuple(each[5:]))

        number, name, line, backward, arguments, is_random, inputs, outputs = record
        # Further outputs of these kinds are workspaces and seeds, which may hold anything.
        results = [
            None
            if each and at and (each.dtype in ("uint8", "uint64") or not (each.shape or each.is_float))
            else each
            for at, each in enumerate(map(tensor, outputs))
        ]
        return cls(number, name, line, backward, arguments, is_random, (*map(tensor, inputs),), (*results,))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of its first tensor."""
        return next((each.shape for each in (*self.inputs, *self.outputs) if each), ())

    @property
    def stem(self) -> str:
        return self.name.partition(".")[2].removeprefix("_foreach_").rstrip("_")

    @property
    def key(self) -> object:
        return self.name.rstrip("_"), self.shape

    def as_operator(self, kind: Any, tensor: Tensor, error: float | None, **facts: Any) -> Operator:
        shapes = tuple(each.shape for each in self.inputs if each)
        found = Operator(kind, self.name, self.line, tensor.shape, tensor.dtype, error, self.number)
        return replace(found, backward=self.backward, input_shapes=shapes, arguments=self.arguments, **facts)


@dataclass
class Comparison:
    operator: Operator | None = None
    also: Operator | None = None  # a later NaN, or the change of dtype before one
    errors: list[tuple[float, ...]] = field(default_factory=list)  # index, error, noise
    compared: int = 0
    recorded: int = 0  # in the failing cell
    first_noisy: Call | None = None  # where two runs of one cell first differ by more than rounding
    lost_at: Call | None = None  # after which the two sequences have nothing in common


def error(one: Tensor | None, other: Tensor | None) -> float:
    """An estimate of the norm of the difference over the larger norm. Unlike tensors differ by 1."""
    if one is None or other is None or one == other:
        return 0.0
    if (one.shape, one.nans, one.infinities) != (other.shape, other.nans, other.infinities):
        return 1.0
    distance = max(math.dist(one.sums, other.sums), abs(one.norm - other.norm))
    relative = distance / (max(one.norm, other.norm) or 1)
    return relative if relative > _RESOLUTION else 0.0


def dimensions(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape)) or "scalar"


def _rounding(*tensors: Tensor) -> float:
    return min(_ROUNDING.get(each.dtype, _SINGLE) for each in tensors)


def _pairs(
    ones: Sequence[Tensor | None], others: Sequence[Tensor | None]
) -> Iterator[tuple[int, Tensor, Tensor]]:
    return ((at, a, b) for at, (a, b) in enumerate(zip(ones, others, strict=False)) if a and b)


def _input_error(one: Call, other: Call) -> float:
    return max((error(a, b) for _, a, b in _pairs(one.inputs, other.inputs)), default=0.0)


def _output_error(one: Call, other: Call) -> float:
    return max((error(a, b) for _, a, b in _pairs(one.outputs, other.outputs)), default=0.0)


def _are_alike(one: Call, other: Call) -> bool:
    return all(
        error(a, b) <= _rounding(a, b)
        for _, a, b in _pairs(one.inputs + one.outputs, other.inputs + other.outputs)
    )


def aligned(ones: Sequence[Call], others: Sequence[Call]) -> Iterator[tuple[int, int]]:
    """The positions of the same operators in two sequences.

    After a mismatch it resumes at the nearest match. A diff takes the longest, which in a loop may pair
    different iterations.
    """
    left, right = [call.key for call in ones], [call.key for call in others]

    def resumed(i: int, j: int) -> tuple[int, int] | None:
        places: dict[object, list[int]] = {}
        for b, key in enumerate(right[j : j + _WINDOW], j):
            places.setdefault(key, []).append(b)
        matches = sorted(
            ((a, b) for a, key in enumerate(left[i : i + _WINDOW], i) for b in places.get(key, ())), key=sum
        )
        sure = (
            (a, b)
            for a, b in matches
            if left[a : a + 3] == right[b : b + 3] or _output_error(ones[a], others[b]) < _UNLIKE
        )
        return next(sure, matches[0] if matches else None)

    at: tuple[int, int] | None = (0, 0)
    while at and at[0] < len(left) and at[1] < len(right):
        if left[at[0]] == right[at[1]]:
            yield at
            at = at[0] + 1, at[1] + 1
        else:
            at = resumed(*at)


class _Side:
    """One cell's first run, with what its second run says of the noise."""

    def __init__(self, runs: Sequence[list[Any]]) -> None:
        self.calls, *others = ([Call.of(each) for each in run if isinstance(each, list)] for run in runs)
        self.is_cut = {"cut": True} in runs[0]
        self._again = {self.calls[i].number: run[j] for run in others for i, j in aligned(self.calls, run)}
        self.unmatched: dict[str, tuple[Call, float]] = {}  # by its output, with the error before it
        self.errors: dict[str, float] = {}  # of the tensors made so far, or of what they were made from
        self.gap: Sequence[Call] = ()  # the unmatched operators right before the current one

    def noise(self, call: Call, part: str, at: int) -> float:
        again = getattr(self._again.get(call.number), part, ())
        return error(getattr(call, part)[at], again[at]) if at < len(again) else 0.0

    def skip(self, start: int, end: int, level: float) -> None:
        self.gap = self.calls[start:end]
        for call in self.gap:
            before = max((self.errors.get(each.identity, 0.0) for each in call.inputs if each), default=0.0)
            source = call.inputs[0] if call.name == "aten.clone" and call.inputs else None
            maker = self.unmatched.get(source.identity, (call,))[0] if source else call
            for each in filter(None, call.outputs):
                self.errors[each.identity] = max(before, self.errors.get(each.identity, 0.0))
                self.unmatched[each.identity] = maker, max(level, before)

    def has_near(self, position: int, call: Call) -> bool:
        """Whether an operator close to that position has the same inputs and outputs as the other cell's."""
        near = self.calls[max(position - _NEAR, 0) : position + _NEAR]
        return any(each.key == call.key and _are_alike(each, call) for each in near)


class _Walk:
    """Goes along the operators of one process in both cells."""

    def __init__(self, passing: _Side, failing: _Side) -> None:
        self._passing, self._failing = passing, failing
        self._made: set[str] = set()  # the outputs of matched operators
        self._worst = 0.0
        self._rounding: Operator | None = None
        self._magnifier: Operator | None = None
        self.result = Comparison()

    def run(self) -> Comparison:
        passing, failing, result = self._passing, self._failing, self.result
        next_good = next_bad = 0
        level = 0.0
        for i, j in aligned(passing.calls, failing.calls):
            good, bad = passing.calls[i], failing.calls[j]
            if _input_error(good, bad) > _UNLIKE and (passing.has_near(i, bad) or failing.has_near(j, good)):
                continue  # the cells do the same work in another order
            passing.skip(next_good, i, level)
            failing.skip(next_bad, j, level)
            next_good, next_bad, level = i + 1, j + 1, _output_error(good, bad)
            noise = max(
                (max(self._noise(good, bad, "outputs", at)) for at, *_ in _pairs(good.outputs, bad.outputs)),
                default=0.0,
            )
            result.operator = result.operator or self._in_inputs(good, bad) or self._in_outputs(good, bad)
            result.errors.append((bad.number, level, noise))
            for _, a, b in _pairs(good.outputs, bad.outputs):
                passing.errors[a.identity] = failing.errors[b.identity] = error(a, b)
            self._made.update(each.identity for each in bad.outputs if each)
            self._worst = max(self._worst, level)
        result.compared, result.recorded = len(result.errors), len(failing.calls)
        passing.skip(next_good, len(passing.calls), level)
        failing.skip(next_bad, len(failing.calls), level)
        if min(len(passing.gap), len(failing.gap)) > _WINDOW:
            result.lost_at = failing.gap[0]
        elif not (result.operator or passing.is_cut or failing.is_cut):
            result.operator = self._at_the_end(level)
        result.operator = result.operator or self._magnifier or self._rounding
        return result

    def _noise(self, good: Call, bad: Call, part: str, at: int) -> tuple[float, float]:
        return self._passing.noise(good, part, at), self._failing.noise(bad, part, at)

    def _is_noise(self, size: float, noise: tuple[float, float], rounding: float, call: Call) -> bool:
        """Noise in the failing cell alone is no excuse: a race looks like that."""
        if noise[0] > rounding and self.result.operator is None:
            self.result.first_noisy = self.result.first_noisy or call
        return noise[0] > 0 and size <= _ABOVE_NOISE * (max(noise) if noise[0] > rounding else noise[0])

    def _in_inputs(self, good: Call, bad: Call) -> Operator | None:
        """An input that differs, although no matched operator made it so."""
        passing, failing = self._passing, self._failing
        for at, a, b in _pairs(good.inputs, bad.inputs):
            size, rounding, noise = error(a, b), _rounding(a, b), self._noise(good, bad, "inputs", at)
            if a.shape != b.shape or not size or self._is_noise(size, noise, rounding, bad):
                continue
            theirs, ours = passing.unmatched.get(a.identity), failing.unmatched.get(b.identity)
            if not (theirs or ours) and b.identity not in self._made:  # from outside, or a slice
                theirs, ours = (
                    (side.gap[-1], self._worst) if side.gap else None for side in (passing, failing)
                )
            if ours or theirs:
                before = max(each[1] for each in (theirs, ours) if each)
                found = self._unmatched(theirs and theirs[0], ours and ours[0], b, size)
            elif b.identity in self._made and self._worst:
                continue
            else:
                found, before = bad.as_operator("input", b, size, noise=max(noise)), self._worst
            if size > max(rounding, _GAIN * before):
                return _with_dtypes(found, a, b)
            if not any(noise):
                self._rounding = self._rounding or replace(found, kind="rounding")
        return None

    def _unmatched(self, theirs: Call | None, ours: Call | None, tensor: Tensor, size: float) -> Operator:
        call = ours or theirs
        assert call is not None
        gaps = self._passing.gap, self._failing.gap
        if theirs and ours and theirs.name == ours.name and theirs.shape != ours.shape:
            if all(gaps) and gaps[0][0].name == gaps[1][0].name and gaps[0][0].shape != gaps[1][0].shape:
                theirs, ours = gaps[0][0], gaps[1][0]
            found = ours.as_operator("shape", tensor, None, other=dimensions(theirs.shape))
            return replace(found, shape=ours.shape)
        if all(any(each.is_random for each in gap) for gap in gaps):
            return next(each for each in gaps[1] if each.is_random).as_operator("random", tensor, size)
        if ours and (first := next(filter(_makes_nan, gaps[1]), None)):
            return first.as_operator("nan", tensor, None)
        other = theirs.name if ours and theirs else None
        return call.as_operator("unmatched", tensor, size, in_passing=ours is None, other=other)

    def _in_outputs(self, good: Call, bad: Call) -> Operator | None:
        before = _input_error(good, bad)
        for at, a, b in _pairs(good.outputs, bad.outputs):
            size, rounding, noise = error(a, b), _rounding(a, b), self._noise(good, bad, "outputs", at)
            if not size or self._is_noise(size, noise, rounding, bad):
                continue
            other = good.arguments if good.arguments != bad.arguments else None
            found = bad.as_operator("diverges", b, size, input_error=before, noise=max(noise), other=other)
            if b.nans + b.infinities > a.nans + a.infinities and not _has_nan(bad.inputs):
                return replace(found, kind="nan", error=None)
            if size > max(rounding, _GAIN * before) and not _has_cancelled(bad, a, b, size, before):
                if not (before and _is_steep(bad, b)):
                    is_random = bad.is_random and other is None
                    return replace(found, kind="random") if is_random else _with_dtypes(found, a, b)
                if b.dtype != "bool":  # which is usually the reproducer's own check
                    self._magnifier = self._magnifier or replace(found, kind="magnifies")
            if not any(noise) and not before:
                self._rounding = self._rounding or replace(found, kind="rounding")
        return None

    def _at_the_end(self, level: float) -> Operator | None:
        """The last results differ, and nothing that both cells run has read them."""
        passing, failing = self._passing, self._failing
        if not (passing.calls and failing.gap):
            return None
        good, bad = passing.calls[-1], failing.calls[-1]
        if passing.has_near(len(passing.calls), bad):
            return None
        # A cell that stopped early has other last results, which says nothing.
        if len(passing.gap) > len(failing.gap) + 2 or (good.line != bad.line and len(failing.gap) > 2):
            return None
        for at, a, b in _pairs(good.outputs, bad.outputs):
            size, rounding, noise = error(a, b), _rounding(a, b), self._noise(good, bad, "outputs", at)
            is_apart = (a.shape, a.is_float) == (b.shape, b.is_float) and size > max(rounding, _GAIN * level)
            if is_apart and not self._is_noise(size, noise, rounding, bad):
                return self._unmatched(good if passing.gap else None, bad, b, size)
        return None


def _with_dtypes(found: Operator, a: Tensor, b: Tensor) -> Operator:
    """Another dtype explains an error of any size: a mask, say, holds its dtype's lowest number."""
    is_cast = a.is_float and b.is_float and a.dtype != b.dtype
    is_open = found.kind in ("diverges", "unmatched", "input")
    return replace(found, kind="dtype", other=a.dtype) if is_cast and is_open else found


def _is_steep(call: Call, output: Tensor) -> bool:
    divides = call.stem == "div" and len(call.inputs) > 1 and call.inputs[1] and call.inputs[1].shape
    return bool(divides) or call.stem in _STEPS or not output.is_float


def _has_cancelled(call: Call, a: Tensor, b: Tensor, size: float, before: float) -> bool:
    """Whether rounding explains even a large error, because large terms cancel."""
    smallest = min((each.norm for each in call.inputs if each and each.is_float and each.norm), default=0)
    scale = max(a.norm, b.norm)
    has_cancelled = b.is_float and call.stem not in _PRODUCTS and a.shape == b.shape and scale < smallest / 10
    return has_cancelled and size * scale < smallest * max(10 * before, _rounding(a, b) / 20)


def _has_nan(tensors: Sequence[Tensor | None]) -> bool:
    return any(each and each.nans for each in tensors)


def _makes_nan(call: Call) -> bool:
    return _has_nan(call.outputs) and not _has_nan(call.inputs) and "=nan" not in call.arguments


def _overflows(call: Call) -> bool:
    """Whether it makes an infinity that it was not given, as a mask is."""
    is_given = any(each and (each.nans or each.infinities) for each in call.inputs)
    is_made = any(each and each.infinities for each in call.outputs)
    return is_made and not is_given and not re.search(r"\binf\b", call.arguments)


def _calls(recording: Recording) -> Iterator[Call]:
    early = (
        record for records in recording.processes.values() for record in records if isinstance(record, list)
    )
    return map(Call.of, (*early, *recording.noted("late")))


def first_nan(failing: Recording, passing: Recording | None) -> Operator | None:
    """The first operator to make a NaN where the passing cell makes none, or the overflow that led to it.

    Infinities are often harmless, so an overflow counts only if it reaches that NaN or the last result.
    """
    others = list(_calls(passing)) if passing else []
    nans, overflows = (
        {(call.name, call.line) for call in others if test(call)} for test in (_makes_nan, _overflows)
    )
    sources: dict[str, Call] = {}  # of the tensors with infinities
    found = None
    for call in _calls(failing):
        inputs = (sources.get(each.identity) for each in call.inputs if each and each.infinities)
        source = next(filter(None, inputs), None)
        if _makes_nan(call) and (call.name, call.line) not in nans:
            found = source or call
            break
        if _overflows(call) and (call.name, call.line) not in overflows:
            source = call
        for each in filter(None, call.outputs):
            if source and each.infinities:
                sources[each.identity] = source
            if each.is_float and passing:
                found = source if each.infinities else None
    if found is None:
        return None
    output = max(filter(None, found.outputs), key=lambda each: (each.nans, each.infinities))
    return found.as_operator("nan", output, None)


def compare(passing: Sequence[Recording], failing: Sequence[Recording]) -> Comparison:
    """Compares each process of the two cells, given one or two runs of each, and picks the most telling."""

    def side(runs: Sequence[Recording], name: tuple[str, int]) -> _Side:
        return _Side([run.processes[name] for run in runs if name in run.processes])

    names = [name for name in failing[0].processes if name in passing[0].processes]
    walks = [_Walk(side(passing, name), side(failing, name)).run() for name in names]

    def weight(each: Comparison) -> tuple[int, int]:
        return _BY_WEIGHT.index(each.operator.kind) if each.operator else len(_BY_WEIGHT), -each.compared

    best = min(walks, key=weight, default=Comparison())
    first = best.operator
    if (first is None or first.kind != "nan") and (nan := first_nan(failing[0], passing[0])):
        if first is None or not first.is_blamed:
            best.operator = nan
        elif first.kind == "dtype":  # which the user asked for, unlike the overflow
            best.operator, best.also = nan, first
        else:
            best.also = nan
    step = len(best.errors) // _MOST_POINTS + 1
    runs = (best.errors[start : start + step] for start in range(0, len(best.errors), step))
    best.errors = [
        (run[0][0], *(float(f"{max(each[at] for each in run):.2g}") for at in (1, 2))) for run in runs
    ]
    best.compared, best.recorded = sum(each.compared for each in walks), sum(each.recorded for each in walks)
    return best
