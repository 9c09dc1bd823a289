"""The stored format has its own keys and defaults, whatever the model's are."""

import json
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from runner.errors import InputError
from runner.model import Cell, Completion, Environment, Evidence, HostInfo, Observation, Outcome
from runner.store.format import KEYS, NOT_STORED, Key, from_plain, to_plain
from runner.store.records import Attempt, End, Start

RECORDS = {"start": Start, "environment": Environment, "attempt": Attempt, "end": End}


def dataclasses_in(hint, outer=()):
    if is_dataclass(hint):
        inner = () if hint in outer else get_type_hints(hint).values()
        return {hint}.union(*(dataclasses_in(one, (*outer, hint)) for one in inner))
    return set().union(*(dataclasses_in(one, outer) for one in get_args(hint)))


def test_every_field_that_a_record_can_hold_has_its_place():
    assert set().union(*map(dataclasses_in, RECORDS.values())) == set(KEYS)
    for cls, keys in KEYS.items():
        placed = {key.field or name for name, key in keys.items()} | NOT_STORED.get(cls, set())
        assert placed == {field.name for field in fields(cls)}


def test_a_renamed_field_and_a_new_default_change_nothing_that_is_stored(monkeypatch):
    @dataclass
    class Changed:
        status: int
        seconds: float = 5.0
        is_hang: bool = True
        out_of_memory: bool = False
        node: str | None = None

    renamed = {"exit_code": Key(field="status"), "timed_out": Key(False, field="is_hang")}
    monkeypatch.setitem(KEYS, Changed, KEYS[Completion] | renamed)
    assert from_plain(Changed, {"exit_code": 1}) == Changed(1, seconds=0.0, is_hang=False)
    assert to_plain(Changed(1)) == {"exit_code": 1, "seconds": 5.0, "timed_out": True}


def test_a_field_without_a_key_is_never_dropped_silently(monkeypatch):
    @dataclass(frozen=True)
    class Grown(Completion):
        peak_memory: int = 0

    monkeypatch.setitem(KEYS, Grown, KEYS[Completion])
    with pytest.raises(TypeError, match="disagree on peak_memory"):
        to_plain(Grown(0))


def test_stored_records_are_written_again_byte_for_byte():
    lines = [
        line
        for path in Path(__file__).parent.glob("*/records.jsonl")
        for line in path.read_text().splitlines()
    ]
    assert len(lines) > 50
    for line in lines:
        record = json.loads(line)
        head = {key: record[key] for key in ("kind", "id") if key in record}
        assert json.dumps(head | to_plain(from_plain(RECORDS[record["kind"]], record))) == line


def test_infinity_survives_strict_json():
    seen = Observation(Cell({"python": "3.10"}), Outcome.NO_HOST, metric=float("-inf"), libraries=("a", "b"))
    assert from_plain(Observation, json.loads(json.dumps(to_plain(seen), allow_nan=False))) == seen


def test_defaults_are_left_out_and_unknown_keys_ignored():
    assert to_plain(Completion(0, timed_out=True)) == {"exit_code": 0, "timed_out": True}
    assert from_plain(Completion, {"exit_code": 0, "added_later": 1}) == Completion(0)


HOST = to_plain(HostInfo("a", "docker", containers=True))


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        ({"hosts": [{"name": "a", "kind": "docker"}]}, r"hosts\[0\].containers is missing"),
        ({"hosts": [HOST | {"kind": "pbs"}]}, r"hosts\[0\].kind should be one of docker, native"),
        ({"hosts": [HOST, HOST | {"cpus": True}]}, r"hosts\[1\].cpus should be a whole number, not True"),
        ({"hosts": [None]}, r"hosts\[0\] should be an object, not null"),
        ({"flags": "--set"}, "flags should be a list, not '--set'"),
        ({"cells": [{"python": 3.1}]}, r"cells\[0\].python should be text, not 3.1"),
        ({"metric": {"pattern": "", "max": "1"}}, "metric.max should be a number"),
    ],
)
def test_a_wrong_shape_is_named_by_its_place(changed, complaint):
    with pytest.raises(InputError, match=f"^{complaint}"):
        from_plain(Evidence, {"name": "bug", "axes": {}} | changed)
