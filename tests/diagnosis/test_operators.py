"""The comparison's rules, on records in the recorder's form whose tensors are a few numbers each."""

import math

import pytest

from runner.diagnosis.operators import compare, first_nan
from runner.diagnosis.recording import Recording

A, B, C, D = [1.0, 2.0], [3.0, -1.0], [0.5, 4.0], [2.0, 2.5]
NAN, INF, OTHER_INF = [math.nan, 1.0], [math.inf, 1.0], [math.inf, 7.0]


class Half(list):
    """The values of a float16 tensor."""


def tensor(values):
    finite = [value if math.isfinite(value) else 0.0 for value in values]
    counts = sum(map(math.isnan, values)), sum(map(math.isinf, values))
    dtype = "float16" if isinstance(values, Half) else "float32"
    return [[len(values)], dtype, *counts, math.hypot(*finite), *finite]


def run(*calls):
    """Each call is a name, then its inputs, then its output."""
    records = [
        [
            at,
            f"aten.{name}",
            f"a.py:{at}",
            False,
            "",
            name == "rand",
            [*map(tensor, inputs)],
            [tensor(output)],
        ]
        for at, (name, *inputs, output) in enumerate(calls, 1)
    ]
    return Recording({}, {("a.py", 1): records})


def off(values, error):
    return [value * (1 + error) for value in values]


GOOD = run(("rand", A), ("exp", A, B), ("mm", B, C), ("tanh", C, D))


@pytest.mark.parametrize(
    ("calls", "kind", "name"),
    [
        ([("rand", A), ("exp", A, B), ("mm", B, off(C, 1e-3)), ("tanh", off(C, 1e-3), A)], "diverges", "mm"),
        ([("rand", A), ("exp", A, B), ("mm", B, C[::-1]), ("tanh", C[::-1], A)], "diverges", "mm"),
        ([("rand", A), ("exp", A, NAN), ("mm", NAN, NAN), ("tanh", NAN, NAN)], "nan", "exp"),
        ([("rand", D), ("exp", D, C), ("mm", C, A), ("tanh", A, B)], "random", "rand"),
        ([("rand", A), ("exp", D, C), ("mm", C, A), ("tanh", A, B)], "input", "exp"),
        (
            [("rand", A), ("exp", A, B), ("fused", B, [9.0, 9.0]), ("tanh", [9.0, 9.0], A)],
            "unmatched",
            "fused",
        ),
        ([("rand", A), ("exp", A, off(B, 1e-7)), ("mm", off(B, 1e-7), C), ("tanh", C, D)], "rounding", "exp"),
    ],
)
def test_the_first_difference(calls, kind, name):
    found = compare([GOOD, GOOD], [run(*calls)] * 2).operator
    assert (found.kind, found.name) == (kind, f"aten.{name}")


def test_other_operators_with_the_same_results_are_not_blamed():
    fused = run(("rand", A), ("fused", A, C), ("tanh", C, D))
    assert compare([GOOD], [fused]).operator is None
    swapped = [("rand", A), ("exp", A, B), ("exp", C, D)], [("rand", A), ("exp", C, D), ("exp", A, B)]
    assert compare([run(*swapped[0])], [run(*swapped[1])]).operator is None


def test_tensors_of_another_size_are_reported_as_that():
    good, bad = (run(("ones", [1.0] * size), ("sum", [1.0] * size, [size])) for size in (2, 3))
    found = compare([good], [bad]).operator
    assert (found.kind, found.name, found.shape, found.other) == ("shape", "aten.ones", (3,), "2")


def test_noise_excuses_an_operator_unless_only_the_failing_cell_has_it():
    def runs(*errors):
        return [run(("rand", A), ("scatter_add", A, off(B, error))) for error in errors]

    noisy = compare(runs(0, 1e-3), runs(2e-3, -1e-3))
    assert (noisy.operator, noisy.first_noisy.name) == (None, "aten.scatter_add")
    assert compare(runs(0, 0), runs(2e-3, -1e-3)).operator.kind == "diverges"


def test_a_step_that_magnifies_rounding_is_not_blamed():
    near = off(B, 1e-7)
    good, bad = run(("exp", A, B), ("floor", B, C)), run(("exp", A, near), ("floor", near, D))
    found = compare([good], [bad]).operator
    assert (found.kind, found.name, found.is_blamed) == ("magnifies", "aten.floor", False)


def test_a_nan_that_the_passing_cell_makes_too_is_harmless():
    good, bad = run(("log", A, NAN), ("exp", A, B)), run(("log", A, NAN), ("exp", A, NAN))
    assert (first_nan(bad, good).name, first_nan(bad, None).name) == ("aten.exp", "aten.log")


@pytest.mark.parametrize(
    ("rest", "name"),
    [
        ([("mm", B, INF), ("mul", INF, OTHER_INF), ("softmax", OTHER_INF, NAN)], "aten.mm"),
        ([("mm", B, INF), ("sum", INF, [math.inf])], "aten.mm"),
        ([("add", B, INF), ("softmax", INF, C), ("sqrt", C, NAN)], "aten.sqrt"),
        ([("add", B, INF), ("softmax", INF, C)], None),
        ([("log", B, INF), ("softmax", INF, NAN)], "aten.softmax"),
    ],
)
def test_an_overflow_counts_if_it_reaches_a_nan_or_the_result_and_the_passing_cell_lacks_it(rest, name):
    found = first_nan(run(("exp", A, B), *rest), run(("exp", A, B), ("log", B, INF), ("softmax", INF, C)))
    assert (found and found.name) == name


def test_a_change_of_dtype_is_named_unless_a_nan_follows():
    good, half = run(("to", A, A), ("mm", A, B)), Half(off(A, 3e-4))
    found = compare([good], [run(("to", A, half), ("mm", half, Half(off(B, 3e-4))))]).operator
    assert (found.kind, found.name, found.dtype, found.other) == ("dtype", "aten.to", "float16", "float32")
    found = compare([good], [run(("to", A, half), ("mm", half, Half(NAN)))])
    assert (found.operator.kind, found.operator.name, found.also.name) == ("nan", "aten.mm", "aten.to")


def test_a_wrong_result_is_named_before_the_nan_that_follows():
    good, bad = run(("mm", A, C), ("sqrt", C, D)), run(("mm", A, B), ("sqrt", B, NAN))
    found = compare([good], [bad])
    assert (found.operator.kind, found.operator.name, found.also.name) == ("diverges", "aten.mm", "aten.sqrt")
