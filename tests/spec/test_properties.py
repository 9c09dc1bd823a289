"""Seeded: the same examples on every run."""

import csv
import io
import json
import re
from contextlib import suppress

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runner.axes.kinds import MATRIX_KINDS
from runner.axes.parsing import parse_axis_value
from runner.axes.requirements import parse_requirement
from runner.errors import InputError
from tests.spec.test_as_saved import SAMPLES

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
any_text = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"))
pieces = st.sampled_from(
    [
        *"\n\r\t \"'\\$`#|,;:[]{}&*!<>=-@/.",
        "--pre",
        "..",
        "<<: ",
        "1.0",
        "a",
        "https://h/",
        "\u2028",
        "é",
        "٣",
    ]
)
fragments = st.lists(pieces, max_size=5).map("".join)


@seeded
@given(values=st.lists(any_text, min_size=1, unique=True), dump=st.sampled_from([json.dumps, yaml.dump]))
def test_a_variable_keeps_any_text(matrix, values, dump):
    assert matrix(dump({"run": "x", "axes": {"env.X": values}}).encode()).axes["env.X"] == tuple(values)


@pytest.mark.parametrize("name", SAMPLES)
@seeded
@given(edits=st.lists(st.tuples(st.integers(0, 60), st.integers(0, 5), fragments), min_size=1, max_size=3))
def test_a_damaged_file_is_read_or_refused_in_one_line(save, name, edits):
    load, text = SAMPLES[name]
    for start, length, replacement in edits:
        text = text[:start] + replacement + text[start + length :]
    try:
        load(save(name, text.encode()))
    except InputError as error:
        assert re.match(rf"{name}(:\d+)?: ", str(error))
        assert str(error).isprintable()


@settings(seeded, max_examples=400)
@given(
    start=st.sampled_from(
        ["", "a", "11.8", "3.10", "<2", "a==1", "a @ https://h/", "a; os_name=='", "2022-03-28"]
    ),
    middle=fragments,
    end=st.sampled_from(["", "'"]),
)
def test_an_accepted_value_is_one_line_and_no_option(start, middle, end):
    accepted = []
    for axis in {*(kind.usage for kind in MATRIX_KINDS if kind.sets != "variable")} - {"extra"}:
        with suppress(InputError):
            accepted.append(parse_axis_value(axis, start + middle + end))
    with suppress(InputError):
        accepted.append(parse_requirement(start + middle + end))
    for value in accepted:
        assert value.isprintable()
        assert not re.search(r"^[-/~]|^\.\./|[$`\\]| --\w", value)


@seeded
@given(
    table=st.lists(
        st.tuples(
            st.from_regex(r'[G-M][a-z0-9,;"|. ]{0,8}[xyz]', fullmatch=True),
            st.integers(0, 9),
            st.integers(1, 9),
        ),
        min_size=1,
    ),
    separator=st.sampled_from(",;\t"),
    title=st.sampled_from(["", "Runs, by card\n\n"]),
)
def test_formats_agree(rows, table, separator, title):
    header = ("card", "failures", "runs")
    records = [(" ".join(card.split()), failures, failures + passes) for card, failures, passes in table]
    delimited = io.StringIO()
    csv.writer(delimited, delimiter=separator).writerows([header, *records])
    lines = [header, ("-",) * 3, *records]
    texts = {
        "a.csv": title + delimited.getvalue(),
        "a.md": title
        + "\n".join(" | ".join(str(cell).replace("|", r"\|") for cell in line) for line in lines),
        "a.yaml": yaml.dump([dict(zip(header, record, strict=True)) for record in records]),
    }
    for name, text in texts.items():
        read = rows(name, text.encode()).observations
        assert [(row.cell["card"], row.failures, row.runs) for row in read] == records
