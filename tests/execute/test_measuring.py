"""Timed runs have their machine to themselves."""

import threading
from itertools import groupby

import pytest

from tests.execute.memory import MemoryBackend, gpu

AXES = {"image": ["first", "second"], "env.A": ["1", "2"]}


class Alone:
    """A hook that notes whether another call of it was under way."""

    def __init__(self):
        self.lock, self.overlaps = threading.Lock(), 0

    def __call__(self, *_):
        if self.lock.acquire(blocking=False):
            threading.Event().wait(0.02)
            self.lock.release()
        else:
            self.overlaps += 1


@pytest.mark.parametrize("keys", [{"measure": "time"}, {"metric": "took (.+)"}])
def test_nothing_runs_or_builds_beside_a_timed_run(run, keys):
    alone = Alone()
    host = MemoryBackend(cpus=8, gpus=[gpu(), gpu()], on_run=alone)
    host.hooks["on_build"] = lambda *_: setattr(alone, "overlaps", alone.overlaps + alone.lock.locked())
    run([host], {"gpu": ["any"], **AXES}, {**keys, "repeat": 2}, jobs=8, share_gpu=4)
    assert (alone.overlaps, len(host.jobs)) == (0, 10)


def test_the_first_run_of_an_environment_does_not_count_and_repeats_take_turns(run):
    host = MemoryBackend(cpus=8)
    report = run([host], AXES, {"measure": "time", "repeat": 3})
    first = {job.environment.key: job.name for job in reversed(host.jobs)}
    assert [name.endswith("-warm") for name in first.values()] == [True, True]
    assert (len(host.jobs), [result.runs for result in report.cells]) == (14, [3] * 4)
    assert max(len(list(same)) for _, same in groupby(seen.cell for seen in report.evidence.observations)) < 3


def test_a_metric_that_is_no_time_needs_no_warming(run):
    host = MemoryBackend()
    run([host], AXES, {"metric": {"pattern": "error (.+)", "timed": False}, "repeat": 1})
    assert len(host.jobs) == 4
