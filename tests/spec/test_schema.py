import json
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft7Validator

from runner.cli import cli
from runner.spec.matrix import EXAMPLES, find_matrix
from runner.spec.schema import schema_text

SCHEMAS = {kind: json.loads(schema_text(kind)) for kind in ("matrix", "hosts")}


def is_valid(kind, text):
    return Draft7Validator(SCHEMAS[kind]).is_valid(json.loads(json.dumps(yaml.safe_load(text), default=str)))


@pytest.mark.parametrize("kind", SCHEMAS)
def test_the_committed_copy_is_what_the_command_prints(kind):
    Draft7Validator.check_schema(SCHEMAS[kind])
    committed = Path(__file__).parents[2] / "schemas" / f"{kind}.schema.json"
    assert CliRunner().invoke(cli, ["schema", kind]).output == committed.read_text()


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_are_valid(name):
    assert is_valid("matrix", find_matrix(name).read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("kind", "text", "valid"),
    [
        ("matrix", "{run: x, axes: {python: 3.10, env.A: [off, 1]}, exclude: [{python: 3.10}]}", True),
        ("matrix", "{axes: {python: 3.10}}", False),
        ("matrix", "{run: x, axes: {numpy: 1}}", False),
        ("matrix", "{run: x, axes: {gpu: T4}, network: host}", False),
        ("hosts", "{hosts: {a: {slurm: local, gpus: {A100: a}, jobs: 2}}, mounts: [/data]}", True),
        ("hosts", "{hosts: {a: {docker: local, partition: gpu}}}", False),
        ("hosts", "{hosts: {a: {docker: local, native: local}}}", False),
    ],
)
def test_schema_and_reader_agree(matrix, fleet, complaint, kind, text, valid):
    reader = matrix if kind == "matrix" else fleet
    assert is_valid(kind, text) == valid
    assert reader(text) if valid else complaint(reader, text)
