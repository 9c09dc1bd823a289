"""What `run` adds to the grid, on the real scheduler."""

import time
from functools import partial
from itertools import count

import pytest

from runner.app.run import run_grid
from tests.execute.memory import MemoryBackend

THREE = {"env.A": ["a", "b", "c"]}


def failing_b():
    return MemoryBackend(on_run=lambda job, _: int(job.variables["A"] == "b"))


def test_a_steady_bug_in_three_cells_is_confirmed_and_the_report_says_so(run):
    host = failing_b()
    report = run([host], THREE)
    assert [(finding.status, finding.headline) for finding in report.findings] == [
        ("tracks", "Fails when A = b.")
    ]
    assert 3 < len(host.jobs) <= 9
    assert f"{len(host.jobs) - 3} more runs" in " ".join(report.evidence.notes)

    resumed = failing_b()
    assert run([resumed], THREE, resume=True).findings[0].status == "tracks"
    assert not resumed.jobs


@pytest.mark.parametrize(
    ("keys", "flags", "status"),
    [
        ({"repeat": 1}, {}, "tentative"),
        ({}, {"confirm": False}, "tentative"),
        ({}, {"steady": True}, "tracks"),
    ],
)
def test_exactly_the_grid_is_run_when_asked_for(run, keys, flags, status):
    host = failing_b()
    report = run([host], THREE, keys, command=partial(run_grid, **flags))
    assert (len(host.jobs), report.findings[0].status) == (3, status)


def test_a_flake_is_not_confirmed(run):
    runs = count()
    host = MemoryBackend(on_run=lambda *_: int(next(runs) == 0))
    assert run([host], THREE, jobs=1).findings[0].status == "unexplained"
    assert len(host.jobs) <= 9


def test_the_repeats_of_one_environment_are_spread_out(run):
    host = MemoryBackend()
    report = run([host], {"image": ["a", "b", "c"], "env.A": ["1", "2"]}, {"repeat": 2}, jobs=1)
    images = [
        seen.cell["image"] for seen in sorted(report.evidence.observations, key=lambda seen: seen.started)
    ]
    assert all(sorted(images[at : at + 3]) == ["a", "b", "c"] for at in range(0, 12, 3))


@pytest.mark.parametrize("jobs", [1, 2, 8])
def test_a_slow_build_does_not_put_one_cell_s_repeats_before_the_other_s(run, jobs):
    def build(recipe, *_):
        time.sleep(0.1 * (recipe.base_image == "b"))

    host = MemoryBackend(on_build=build, on_run=lambda job, _: int(job.recipe.base_image == "b"))
    assert run([host], {"image": ["a", "b"]}, {"repeat": 3}, jobs=jobs).findings[0].status == "tracks"
