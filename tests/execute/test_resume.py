"""Which changes to a matrix let a stored run be resumed."""

import contextlib
import tracemalloc
from dataclasses import fields, replace
from pathlib import Path

import pytest

from runner.model import (
    Cell,
    Compare,
    Completion,
    Conda,
    Evidence,
    Extra,
    Matrix,
    Metric,
    Observation,
    Outcome,
    Project,
    Repo,
    Script,
)
from runner.spec.matrix import load_matrix
from runner.store.folder import Store
from runner.store.open import read_run
from runner.store.records import Attempt
from runner.store.resume import extra_digests, reproducer_digest, what_changed

DEP = Extra("dep", ("six==1.15.0",))
MATRIX = Matrix("bug", Script("true"), {"extra": ("dep", "new")}, extras={"dep": DEP, "new": DEP})
STORED = Path(__file__).parents[1] / "stored" / "format-1-resumed"

REFUSED = {
    "run": Script("false"),
    "axes": {**MATRIX.axes, "env.A": ("1",)},
    "extras": {"dep": replace(DEP, packages=("six==1.16.0",))},
    "expect": "KeyError",
    "bug_in": "install",
    "override": ("six",),
    "metric": Metric("loss"),
    "measure": ("time",),
    "compare": Compare(),
    "project": Project(("six",)),
    "conda": Conda(("six",)),
    "files": {"repro.py": Path(__file__)},
    "packages": ("six",),
    "requires_python": ">=3.12",
    "apt": ("gcc",),
    "setup": Script("make"),
    "repo": Repo("lib"),
    "env": {"A": "1"},
    "flavor": "devel",
    "gpus": 2,
    "memory": 2**30,
    "shm": 2**30,
    "offline": True,
    "timeout": 1.0,
}
ACCEPTED = {
    "name": "other",
    "path": Path("other.yaml"),
    "axes": {"extra": ("dep", "new", "none")},
    "extras": {"dep": DEP, "new": replace(DEP, packages=("attrs",))},  # `new` has no results yet
    "exclude": ({"extra": ("new",)},),
    "include": ({"extra": ("none",)},),
    "only": {"extra": ("dep",)},
    "repeat": 5,
    "collect": ("trace.json",),
    "notes": ("A value may be a list.",),
    "is_repeat_given": True,
    "timeout": 900.0,
    "unchecked": ("A range could not be listed.",),
    "document": {"name": "other"},
    "argument": "other.yaml",
    "flags": ("--repeat", "5"),
}


def stored(folder, matrix=MATRIX):
    with contextlib.closing(Store(folder, resume=True)) as store:
        evidence = Evidence("bug", matrix.axes, timeout=matrix.timeout)
        store.start(evidence, reproducer_digest(matrix), extra_digests(matrix))
        seen = Observation(Cell({"extra": "dep"}), Outcome.PASS, 1, seconds=2.0)
        store.record(Attempt(seen, completion=Completion(0)))
    return read_run(folder)


def test_every_matrix_field_is_decided():
    assert {*REFUSED, *ACCEPTED} == {field.name for field in fields(Matrix)}


@pytest.mark.parametrize("key", REFUSED)
def test_a_change_that_could_alter_a_result_is_refused(tmp_path, key):
    assert what_changed(stored(tmp_path), replace(MATRIX, **{key: REFUSED[key]}), ())


@pytest.mark.parametrize("key", ACCEPTED)
def test_a_change_that_leaves_the_results_true_is_accepted(tmp_path, key):
    assert what_changed(stored(tmp_path), replace(MATRIX, **{key: ACCEPTED[key]}), ()) is None


@pytest.mark.parametrize("key", [field.name for field in fields(Extra) if field.name != "name"])
def test_every_part_of_an_extra_counts_even_after_a_run_without_it(tmp_path, key):
    stored(tmp_path)
    earlier = stored(tmp_path, replace(MATRIX, extras={}))
    changed = replace(MATRIX, extras={"dep": replace(DEP, **{key: "changed"})})
    assert what_changed(earlier, changed, ()) == 'another definition of the extra "dep"'


@pytest.mark.parametrize(
    ("packages", "is_refused"),
    [(["tiny==1.0"], False), (["Tiny>=1"], False), (["tiny==2.0"], True), (["tiny==1.0", "six"], True)],
)
def test_a_run_without_digests_of_extras_is_compared_by_what_it_installed(packages, is_refused):
    matrix = replace(load_matrix(STORED / "resumed.yaml"), extras={"dep": Extra("dep", tuple(packages))})
    assert bool(what_changed(read_run(STORED), matrix, ())) == is_refused


def test_a_large_file_is_not_read_into_memory(tmp_path):
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(32 * 2**20)
    tracemalloc.start()
    reproducer_digest(replace(MATRIX, files={"weights": tmp_path / "weights"}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**20
