"""--share-gpu, and GPUs that others hold, on in-memory back ends."""

import threading
import time
from collections import Counter
from functools import partial

import pytest

from runner.api import open_runs
from runner.app.search import Goal, search
from runner.execute import queues
from runner.execute.gpu_locks import GpusBusy, GpuUse, lease
from runner.execute.progress import Progress
from runner.model import Completion
from tests.execute.memory import MemoryBackend, gpu, in_turn
from tests.execute.test_scheduler import DEADLINE, MANY, ONE, attempts, outcomes

NO_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 GiB"
ON_GPU = {"gpus": 1, "repeat": 1}


def test_each_gpu_takes_that_many_runs_at_once_beside_other_processes(run):
    together, running, most = threading.Barrier(6, timeout=DEADLINE), [], []

    def hold(job, _):
        running.append(job.gpus)
        most.append(running.count(job.gpus))
        together.wait()
        running.remove(job.gpus)

    gpus = [gpu(), gpu()]
    host = MemoryBackend(gpus=gpus, on_run=hold, on_busy=lambda: [gpus[0].id])
    assert set(outcomes(run([host], MANY, ON_GPU, share_gpu=3)).values()) == {"pass"}
    assert max(most) == 3


@pytest.mark.parametrize(
    "symptom",
    [
        NO_MEMORY,
        f"{NO_MEMORY}\nthe script went on\nAssertionError: no result",
        "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
        Completion(134, timed_out=True),
    ],
)
@pytest.mark.parametrize("keys", [{}, {"expect": "out of memory"}], ids=["any failure", "expected"])
def test_a_run_that_sharing_spoiled_is_made_again_alone_and_never_counts(run, tmp_path, symptom, keys):
    running, company, first = set(), [], in_turn(symptom)

    def work(job, _):
        running.add(job.name)
        time.sleep(0.005)
        is_large = job.variables["A"] == host.values()[0]
        company.extend([len(running) - 1] * is_large)
        running.remove(job.name)
        return first() if is_large else None

    host = MemoryBackend(gpus=[gpu()], on_run=work)
    report = run([host], MANY, ON_GPU | keys, share_gpu=2)
    assert company[1:] == [0]
    for each in (report, open_runs([tmp_path / "out"])):
        assert {(cell.outcome.value, cell.runs) for cell in each.cells} == {("pass", 1)}


def test_a_run_that_must_be_alone_does_not_wait_for_all_the_others(run):
    class Retry(Progress):
        known = threading.Event()

        def notice(self, text):
            if "alone" in text:
                self.known.set()

    def work(job, _):
        return first() or not Retry.known.wait(DEADLINE)

    first = in_turn(NO_MEMORY)
    host = MemoryBackend(gpus=[gpu()], on_run=work)
    run([host], MANY, ON_GPU, share_gpu=3, progress=Retry())
    assert len(set(host.values()[:4])) == 3


@pytest.mark.parametrize(("others", "outcome"), [(False, "fail"), (True, "error")])
def test_running_out_of_memory_is_the_bug_only_with_nothing_else_on_the_gpu(run, others, outcome):
    one = gpu()
    host = MemoryBackend(gpus=[one], on_run=lambda *_: NO_MEMORY, on_busy=lambda: [one.id] * others)
    report = run([host], ONE, ON_GPU | {"expect": "out of memory"}, share_gpu=2)
    assert attempts(report) == [("a", "error"), ("a", outcome)]


def test_a_search_spends_no_evidence_on_it(run):
    host = MemoryBackend(gpus=[gpu()], on_run=in_turn(NO_MEMORY, NO_MEMORY))
    report = run([host], MANY, {"gpus": 1}, partial(search, goal=Goal(budget=6)), share_gpu=4)
    seen = Counter(outcome for _, outcome in attempts(report))
    assert seen == {"error": 2, "pass": 6}


def test_the_wait_for_another_process_ends_unless_some_gpu_is_free(run, monkeypatch):
    monkeypatch.setattr(queues, "_SHORTEST_GPU_WAIT", 0)
    taken, keys = gpu(), ON_GPU | {"timeout": "0.01s"}
    held = MemoryBackend("a", gpus=[taken], on_busy=lambda: [taken.id])
    assert {(cell.outcome.value, cell.reason) for cell in run([held], MANY, keys).cells} == {
        (
            "no-host",
            "the GPU on a stayed in use by python (pid 7); add `--share-gpu 1` to run beside other processes",
        )
    }
    free = MemoryBackend("b", gpus=[gpu()], on_run=lambda *_: time.sleep(0.01))
    assert set(outcomes(run([held, free], MANY, keys)).values()) == {"pass"}


@pytest.mark.parametrize("uses", [(GpuUse.EXCLUSIVE, GpuUse.SHARED), (GpuUse.SHARED, GpuUse.ONLY_CELL)])
def test_invocations_share_a_gpu_only_if_both_ask_to(uses):
    gpus = [gpu()]
    with lease(gpus, dict, uses[0]), pytest.raises(GpusBusy), lease(gpus, dict, uses[1]):
        pass
