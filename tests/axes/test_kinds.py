import pytest

import runner
from runner.axes.kinds import MATRIX_KINDS, kind_of, package_of, variable_of
from runner.axes.parsing import parse_axis_name, parse_axis_value
from runner.axes.spellings import are_neighbours


@pytest.mark.parametrize("kind", MATRIX_KINDS, ids=lambda kind: kind.usage)
def test_a_kind_takes_its_own_name_and_examples(kind):
    axis = parse_axis_name(kind.usage.capitalize())
    assert kind_of(axis) is kind
    assert [parse_axis_value(axis, example) for example in kind.examples] == list(kind.examples)


@pytest.mark.parametrize(
    ("column", "name"),
    [
        ("PyTorch version", "torch"),
        ("CUDA (runtime)", "cuda"),
        ("Operating_System", "os"),
        ("env.GPU", "env."),
    ],
)
def test_a_column_is_known_by_its_usual_names(column, name):
    assert kind_of(column).name == name


def test_an_axis_says_what_it_sets():
    assert [package_of(axis) for axis in ("pip.ML_dtypes", "torch", "date")] == ["ml-dtypes", "torch", None]
    assert [variable_of(axis) for axis in ("env.A", "arg.B", "pip.c")] == ["A", "B", None]


@pytest.mark.parametrize(
    ("axis", "first", "second", "expected"),
    [
        ("cuda", "11.7", "cu118", True),
        ("cuda", "11.6", "11.8", False),
        ("toolkit", "12.1.0", "12.1.1", True),
        ("Python", "3.10", "3.9", True),
        ("torch", "2.2.0.dev20231130", "2023-12-01", True),
        ("torch", "2.2.0.dev20231130", "2.2.0.dev20231202", False),
        ("torch", "2.0.0+cu118", "2.0.1+cu118", True),
        ("cuda", "cu117", "11.8.0", True),
        ("pip.numpy", "2.2.3", "2.2.4", True),
        ("pip.numpy", "2.1", "2.2", False),
        ("pip.numpy", "2.1.0", "2.2.0", False),
        ("pip.numpy", "2.1.0rc1", "2.1.1", False),
        ("date", "2022-02-28", "2022-03-01", True),
    ],
)
def test_neighbours(axis, first, second, expected):
    assert are_neighbours(axis, first, second) is expected


@pytest.mark.parametrize(
    ("axis", "good", "bad", "has_gap"),
    [
        ("cuda", "11.7", "11.8", False),
        ("cuda", "11.6", "11.8", True),
        ("torch", "2.2.0.dev20231130", "2.2.0.dev20231201", False),
    ],
)
def test_no_gap_is_called_untested_between_neighbours(tmp_path, axis, good, bad, has_gap):
    rows = tmp_path / "rows.csv"
    rows.write_text(f"{axis},runs,failures\n{good},5,0\n{bad},5,5\n")
    assert ("Untested" in runner.render(runner.explain(rows))) is has_gap
