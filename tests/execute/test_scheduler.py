"""The scheduler's decisions, on in-memory back ends."""

import signal
import threading
from collections import Counter
from functools import partial

import pytest

from runner.api import open_runs
from runner.app.search import Goal, bisect
from runner.errors import BuildFailed, Cancelled, Displaced, HostFault, NoHost, Unsupported
from runner.execute.progress import Progress
from runner.plan.planner import Planner
from tests.execute.memory import MemoryBackend, gpu, in_turn, raising

DEADLINE = 20  # only a broken scheduler waits this long
ONE = {"env.A": ["1"]}
MANY = {"env.A": [str(number) for number in range(12)]}
TWO_ENVIRONMENTS = {"image": ["first", "second"], "env.A": ["1", "2", "3"]}
NO_SUCH_PACKAGE = BuildFailed(
    "packages", "No solution found when resolving dependencies: there is no version of x"
)


class Notices(Progress):
    def __init__(self):
        self.texts, self.total = [], None

    def planned(self, runs):
        self.total = runs

    def notice(self, text):
        self.texts.append(text)

    def count(self, words):
        return sum(words in text for text in self.texts)


def outcomes(report):
    return {" ".join(result.cell.values()): result.outcome.value for result in report.cells}


def attempts(report):
    return [(each.host, each.outcome.value) for each in report.evidence.observations]


def test_every_cell_runs_before_any_is_repeated(run):
    host = MemoryBackend(on_run=lambda job, _: int(job.variables["A"] == "2"))
    report = run([host], {"env.A": ["1", "2"]}, {"repeat": 2})
    assert sorted(host.values()[:2]) == sorted(host.values()[2:]) == ["1", "2"]
    assert outcomes(report) == {"1": "pass", "2": "fail"}


def test_a_host_fault_is_retried_on_another_host(run):
    faulty, sound = MemoryBackend("a", on_run=raising(HostFault("broken pipe"))), MemoryBackend("b")
    assert attempts(run([faulty, sound], ONE)) == [("a", "error"), ("b", "pass")]


@pytest.mark.parametrize(("faults", "outcome"), [(1, "pass"), (2, "error")])
def test_the_only_host_is_reconnected_and_gets_two_tries(run, faults, outcome):
    host = MemoryBackend(on_run=in_turn(*[HostFault("broken pipe")] * faults))
    assert outcomes(run([host], ONE)) == {"1": outcome}
    assert len(host.jobs) == 2
    assert host.discoveries > 1


@pytest.mark.parametrize(("faults", "outcome"), [(1, "pass"), (2, "error")])
def test_a_build_gets_two_tries_after_host_faults(run, faults, outcome):
    host = MemoryBackend(on_build=in_turn(*[HostFault("broken pipe")] * faults))
    assert outcomes(run([host], ONE)) == {"1": outcome}
    assert len(host.builds) == 2


def test_a_host_that_keeps_failing_gets_only_what_no_other_can_run(run):
    quarantined = threading.Event()

    class Watch(Progress):
        def notice(self, text):
            if "host a keeps failing" in text:
                quarantined.set()

    faulty = MemoryBackend("a", on_run=raising(HostFault("broken pipe")))
    sound = MemoryBackend("b", on_run=lambda *_: not quarantined.wait(DEADLINE))
    assert set(outcomes(run([faulty, sound], MANY, progress=Watch())).values()) == {"pass"}
    assert len(faulty.jobs) == 3

    recovering = MemoryBackend("a", on_run=in_turn(*[HostFault("broken pipe")] * 4))
    report = run([recovering, MemoryBackend("b")], {"host": ["a"], **MANY})
    assert Counter(outcomes(report).values())["pass"] >= 10


@pytest.mark.parametrize(("times", "outcome", "jobs"), [(5, "pass", 6), (99, "error", 7)])
def test_a_displaced_job_is_started_again_a_few_times(run, times, outcome, jobs):
    host = MemoryBackend(on_run=in_turn(*[Displaced("preempted")] * times))
    assert outcomes(run([host], ONE)) == {"1": outcome}
    assert len(host.jobs) == jobs
    assert (host.discoveries == 1) == (outcome == "pass")


def test_a_lost_host_leaves_its_cells_to_the_others_or_as_errors(run):
    lost, notices = MemoryBackend("a"), Notices()
    lost.hooks["on_run"] = lost.go_down
    report = run([lost, MemoryBackend("b")], {"host": ["a", "b"], "env.A": ["1", "2"]}, progress=notices)
    assert outcomes(report) == {"a 1": "error", "a 2": "error", "b 1": "pass", "b 2": "pass"}
    assert (len(lost.jobs), notices.count("host a was lost: no route")) == (1, 1)


def test_a_host_that_never_answered_is_an_error_and_not_a_missing_host(run):
    down = MemoryBackend("a", on_discover=raising(HostFault("no route")))
    report = run([down, MemoryBackend("b")], {"gpu": ["none", "A10G"]})
    assert outcomes(report) == {"none": "pass", "A10G": "error"}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("errors", "outcome"),
    [
        ((Unsupported("no such Python"), HostFault("no route")), "unsupported"),
        ((HostFault("no route"), NoHost("too large")), "error"),
    ],
)
def test_the_reported_reason_does_not_depend_on_the_order_of_hosts(run, errors, outcome, order):
    hosts = [MemoryBackend(name, on_build=raising(error)) for name, error in zip("ab", errors, strict=True)]
    assert set(outcomes(run(hosts[::order], ONE)).values()) == {outcome}


def test_runs_fill_the_gpus_and_never_share_one(run):
    together, held, shared = threading.Barrier(2, timeout=DEADLINE), set(), []

    def hold(job, _):
        shared.extend(held & set(job.gpus))
        held.update(job.gpus)
        together.wait()
        held.difference_update(job.gpus)

    wanted = [gpu(), gpu()]
    host = MemoryBackend(cpus=8, gpus=[gpu("NVIDIA L4"), *wanted], on_run=hold)
    assert set(outcomes(run([host], {"gpu": ["A10G"], **MANY})).values()) == {"pass"}
    assert Counter(job.gpus for job in host.jobs) == {(each,): 6 for each in wanted}
    assert not shared


def test_a_gpu_that_others_use_is_passed_over_or_waited_for(run):
    taken, free, notices = gpu(), gpu(), Notices()
    host = MemoryBackend(gpus=[taken, free], on_busy=lambda: [taken.id])
    assert attempts(run([host], ONE, {"gpus": 1})) == [("a", "pass")]
    assert host.jobs[0].gpus == (free,)

    host = MemoryBackend(gpus=[taken], on_busy=in_turn(*[[taken.id]] * 3))
    assert attempts(run([host], ONE, {"gpus": 1}, progress=notices)) == [("a", "pass")]
    assert notices.count("waiting for a GPU") == 1


def test_cells_share_a_build_and_prefer_the_host_that_has_it(run):
    empty, warm = MemoryBackend("a", cpus=4), MemoryBackend("b", cpus=4)
    run([warm], TWO_ENVIRONMENTS)
    assert (len(warm.builds), len(warm.jobs)) == (2, 6)
    assert attempts(run([empty, warm], {"image": ["first"]})) == [("b", "pass")]
    assert not empty.builds


def test_an_unbuildable_recipe_is_tried_once_and_stored_once_for_each_cell(run):
    hosts = [MemoryBackend(name, cpus=8, on_build=raising(NO_SUCH_PACKAGE)) for name in "ab"]
    report = run(hosts, {"env.A": ["1", "2"]}, {"repeat": 3})
    assert attempts(report) == [("a", "unbuildable")] * 2
    assert [len(host.builds) for host in hosts] == [1, 0]
    assert all(each.log.startswith("logs/build-") for each in report.evidence.observations)


def test_cells_run_while_a_later_one_waits_for_its_index(run, monkeypatch):
    ran, check, waited, checked = threading.Event(), Planner.check, [], []

    def slow_check(planner, cell):
        checked.append(cell)
        if len(checked) == 2:
            waited.append(ran.wait(DEADLINE))
        return check(planner, cell)

    monkeypatch.setattr(Planner, "check", slow_check)
    report = run([MemoryBackend(on_run=lambda *_: ran.set())], TWO_ENVIRONMENTS)
    assert (waited, set(outcomes(report).values())) == ([True], {"pass"})


def test_an_interrupt_cancels_the_work_and_resume_does_only_the_rest(run):
    cancelled = []

    def interrupt_the_second(job, cancel):
        if len(first.jobs) == 2:
            signal.raise_signal(signal.SIGINT)
            cancelled.append(cancel.wait(DEADLINE))
            raise Cancelled

    axes, first = {"env.A": ["1", "2", "3"]}, MemoryBackend(on_run=interrupt_the_second)
    report = run([first], axes)
    assert (report.evidence.interrupted, cancelled) == (True, [True])
    done, cut_short = first.values()
    assert outcomes(report) == dict.fromkeys("123", "not-run") | {done: "pass"}

    second, notices = MemoryBackend(), Notices()
    assert set(outcomes(run([second], axes, resume=True, progress=notices)).values()) == {"pass"}
    assert (sorted([done, *second.values()]), notices.total) == (["1", "2", "3"], 2)
    assert second.jobs[second.values().index(cut_short)].name == first.jobs[1].name  # a cluster adopts it so


def test_a_bisection_holds_a_gpu_that_the_cells_only_imply(run):
    host = MemoryBackend(gpus=[gpu("NVIDIA A100"), gpu("NVIDIA A10G")])
    command = partial(bisect, goal=Goal(steady=True), axis="REF")
    report = run([host], {"toolkit": ["12.1"], "arg.REF": list("1234")}, command=command)
    assert report.evidence.axes["gpu"] == ("NVIDIA A100", "NVIDIA A10G")
    assert "gpu" in report.evidence.search.boundary.held


@pytest.mark.parametrize(("script", "outcome"), [("pytest -qq > log", "skip"), ("exit 5", "fail")])
def test_a_silent_pytest_without_tests_is_a_skip_also_when_reopened(run, tmp_path, script, outcome):
    report = run([MemoryBackend(on_run=lambda *_: 5)], ONE, {"run": script})
    assert outcomes(report) == outcomes(open_runs([tmp_path / "out"])) == {"1": outcome}
