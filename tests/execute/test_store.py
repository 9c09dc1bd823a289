import contextlib
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.errors import InputError
from runner.judge.revision import revision
from runner.model import Cell, Completion, Environment, Evidence, Observation, Outcome
from runner.store.folder import Store
from runner.store.open import read_run
from runner.store.records import Attempt, End

RUN = Evidence("bug", {"env.A": ("1",)}, reproducer="digest")

observations = st.builds(
    Observation,
    cell=st.builds(Cell, st.dictionaries(st.text(max_size=5), st.text(max_size=9), max_size=3)),
    outcome=st.sampled_from(Outcome),
    signature=st.none() | st.text(),
    metric=st.none() | st.floats(allow_nan=False),
    environment=st.sampled_from(
        [None, Environment("a", packages={"six": "1.0"}), Environment("b", python="3.9")]
    ),
)


def store_all(folder, observations, *, resume=False):
    with contextlib.closing(Store(folder, resume=resume)) as store:
        store.start(RUN, "digest")
        for observation in observations:
            store.record(Attempt(observation))
        store.end(End())


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(observations, max_size=6), st.floats(0, 1))
@pytest.mark.slow
def test_a_store_cut_anywhere_keeps_its_whole_records_and_resumes(stored, share):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        store_all(folder, stored)
        assert read_run(folder).evidence() == replace(RUN, observations=tuple(stored))
        content = (folder / "records.jsonl").read_bytes()
        kept = content[: int(len(content) * share)]
        (folder / "records.jsonl").write_bytes(kept)
        whole = sum(json.loads(line)["kind"] == "attempt" for line in kept.split(b"\n")[:-1])
        store_all(folder, stored[whole:], resume=True)
        assert read_run(folder).evidence() == replace(RUN, observations=tuple(stored))


def test_a_damaged_record_in_the_middle_is_reported(tmp_path):
    store_all(tmp_path, [Observation(Cell({"env.A": value}), Outcome.SKIP) for value in "12"])
    lines = (tmp_path / "records.jsonl").read_bytes().splitlines(keepends=True)
    (tmp_path / "records.jsonl").write_bytes(b"".join([lines[0], b"\0\0\0\n", *lines[2:]]))
    evidence = read_run(tmp_path).evidence()
    assert [each.cell["env.A"] for each in evidence.observations] == ["2"]
    assert "Record 2" in evidence.notes[0]


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "records.jsonl").write_text('{"kind": "start", "format": 2}\n')
    with pytest.raises(InputError, match="upgrade"):
        read_run(tmp_path)


@pytest.mark.parametrize(
    ("judge", "log", "signature"),
    [
        (None, "logs/a.log", "KeyError: 'new'"),
        ("another", "logs/a.log", "KeyError: 'new'"),
        ("another", "../outside.log", "old"),
        (revision(), "logs/a.log", "old"),
    ],
    ids=["unknown judge", "another judge", "log outside", "this judge"],
)
def test_another_judges_failures_are_judged_again_from_their_logs(
    tmp_path, monkeypatch, judge, log, signature
):
    monkeypatch.setattr("runner.store.folder.revision", lambda: judge)
    with contextlib.closing(Store(tmp_path / "run", resume=False)) as store:
        store.start(RUN, "digest")
        (store.folder / log).write_text("KeyError: 'new'\n")
        seen = Observation(Cell({"env.A": "1"}), Outcome.FAIL, 1, 1, signature="old", log=log)
        store.record(Attempt(seen, completion=Completion(1)))
    monkeypatch.undo()
    store_all(store.folder, [], resume=True)
    assert read_run(store.folder).attempts[0].observation.signature == signature


def test_a_job_in_flight_gets_its_number_again_after_resuming(tmp_path):
    cell = Cell({"env.A": "1"})
    with contextlib.closing(Store(tmp_path, resume=False)) as store:
        store.start(RUN, "digest")
        assert [store.next_number(cell), store.next_number(cell)] == [1, 2]
        store.record(Attempt(Observation(cell, Outcome.SKIP), number=2))
    with contextlib.closing(Store(tmp_path, resume=True)) as store:
        store.start(RUN, "digest")
        assert [store.next_number(cell), store.next_number(cell)] == [1, 3]
