import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from threading import Event

import pytest

from runner.backends.cluster import Poller
from runner.errors import Cancelled, HostFault


def first_state(poller, name):
    with closing(poller.watch(name, Event())) as states:
        return next(state for state in states if state)


def test_one_query_serves_all_jobs():
    names = frozenset(f"job-{number}" for number in range(20))

    def finished_once_all_are_asked_about(asked):
        return {name: f"{name} done" for name in asked} if asked == names else {}

    poller = Poller(finished_once_all_are_asked_about, shortest=0.01)
    with ThreadPoolExecutor(len(names)) as pool:
        states = set(pool.map(lambda name: first_state(poller, name), names))
    assert states == {f"{name} done" for name in names}


def test_a_new_job_is_not_answered_by_a_query_that_began_before_it():
    asking, proceed = Event(), Event()

    def slow(asked):
        asking.set()
        proceed.wait()
        return dict.fromkeys(asked, "queued")

    poller = Poller(slow, shortest=0.01)
    with ThreadPoolExecutor(2) as pool, closing(poller.watch("new", Event())) as states:
        pool.submit(first_state, poller, "old")
        asking.wait()
        first_answer = pool.submit(next, states)
        time.sleep(0.1)
        proceed.set()
        assert first_answer.result() == "queued"


def test_a_passing_fault_is_borne_and_a_lasting_one_is_raised():
    answers = iter([None, None, {"job": "running"}])

    def flaky(_):
        if answer := next(answers, None):
            return answer
        raise HostFault("no controller")

    with closing(Poller(flaky, shortest=0.01, fault_timeout=1).watch("job", Event())) as states:
        assert next(states) == "running"
        with pytest.raises(HostFault, match="no controller"):
            next(states)


def test_a_bug_in_the_query_reaches_the_watcher():
    with pytest.raises(KeyError):
        first_state(Poller(lambda _: {}["absent"], shortest=0.01), "job")


def test_an_unknown_job_is_none_until_the_watch_is_cancelled():
    cancel = Event()
    states = Poller(lambda _: {}, shortest=0.01).watch("job", cancel)
    assert list(islice(states, 2)) == [None, None]
    cancel.set()
    with pytest.raises(Cancelled):
        next(states)
