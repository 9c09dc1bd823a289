"""Bisections of real git histories, with builds and runs simulated."""

import math
import random

import pytest

from benchmarks.histories import SHAPES, Builds, Repository, bisected, plant
from runner.app.search import Goal


def has_bug(files, _):
    return "bug" in files


def steadily(repository, good=0, fails=has_bug, builds=None):
    span = f"{repository.write().shas[good]}..main"
    return bisected(repository, span, fails, builds or Builds(), Goal(steady=True))


def line(path, size, changes):
    repository = Repository(path)
    for number in range(size):
        repository.commit(changes.get(number, {}))
    return repository


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_a_planted_commit_is_found(tmp_path, shape, seed):
    world = plant(tmp_path, shape, 30, random.Random(seed))
    assert world.is_right(steadily(world.repository, world.good))


@pytest.mark.parametrize("culprit", [1, 2, 11, 16, 31, 32])
def test_a_linear_history_takes_the_ends_the_halvings_and_two_clean_builds(tmp_path, culprit):
    repository, builds = line(tmp_path, 33, {culprit: {"bug": ""}}), Builds(leaves_files=True)
    assert steadily(repository, builds=builds).commit.subject == f"Change {culprit}"
    assert len(builds.made) <= math.log2(32) + 4


def test_a_bug_that_fires_half_the_time_is_found(tmp_path):
    rng = random.Random(1)
    world = plant(tmp_path, "merges", 30, rng)

    def fails(files, _):
        return "bug" in files and rng.random() < 0.5

    assert world.is_right(bisected(world.repository, world.span, fails, Builds(leaves_files=True), Goal()))


def test_the_merge_is_named_where_two_branches_fail_only_together(tmp_path):
    repository = line(tmp_path, 6, {3: {"one": ""}})
    repository.commit({"other": ""}, parents=(1,))
    merge = repository.commit(parents=(5, repository.commit()))
    repository.commit()
    found = steadily(repository, fails=lambda files, _: {"one", "other"} <= files.keys())
    assert found.commit.sha == repository.shas[merge]


def test_no_commit_is_named_beside_one_that_does_not_build(tmp_path):
    repository = line(tmp_path, 9, {4: {"broken/a": ""}, 5: {"broken/a": None, "bug": ""}})
    found = steadily(repository)
    assert (found.commit, found.good, *found.untestable, found.bad) == (None, *repository.shas[3:6])


def test_a_merge_is_not_named_while_its_first_parent_does_not_build(tmp_path):
    repository = line(tmp_path, 4, {3: {"broken/a": "", "bug": ""}})
    repository.commit(parents=(1,))
    repository.commit({"broken/a": None}, parents=(3, repository.commit()))
    found = steadily(repository)
    assert (found.commit, found.untestable) == (None, (repository.shas[3],))


def test_a_fix_that_only_the_good_ends_branch_has_is_found_there(tmp_path):
    repository = line(tmp_path, 6, {0: {"bug": ""}, 3: {"bug": None}})
    repository.commit(parents=(1,))
    repository.commit()
    found = steadily(repository, good=5)
    assert (found.direction, found.commit.subject) == ("fixed", "Change 3")


def test_stale_files_do_not_move_the_blame(tmp_path):
    repository = line(tmp_path, 20, {5: {"bug": ""}, 14: {"recompiled": ""}})

    def fails(files, built):
        return "bug" in files and ("recompiled" in files or not built.is_incremental)

    assert steadily(repository, fails=fails, builds=Builds(leaves_files=True)).commit.subject == "Change 5"


def test_a_revert_is_followed_again_after_the_clean_builds(tmp_path):
    rng = random.Random("reverts 40")  # the bug comes back in a branch that also holds its first commit
    world = plant(tmp_path, "reverts", rng.choice([16, 40, 100, 250]), rng)
    builds, goal = Builds(leaves_files=True), Goal(steady=True)
    assert world.is_right(
        bisected(world.repository, world.span, lambda files, _: "bug" in files, builds, goal)
    )
