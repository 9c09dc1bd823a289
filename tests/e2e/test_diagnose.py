"""`diagnose` with real gdb, and two real versions of torch."""

import json

import pytest

from tests.rigs import missing, program, rig_cache

pytestmark = pytest.mark.slow

UJSON = """python -c '
import contextlib, ujson
class Key:
    def __str__(self): 1 / 0
with contextlib.suppress(ArithmeticError):
    ujson.dumps({Key(): 1})'"""
CHILD = """\
import ctypes, multiprocessing
child = multiprocessing.get_context("fork").Process(target=ctypes.string_at, args=[0])
child.start()
child.join()
assert not child.exitcode, "a worker is gone"
"""
DEADLOCK = """\
import threading
first, second, both = threading.Lock(), threading.Lock(), threading.Barrier(2)
def take(one, other):
    with one:
        both.wait()
        other.acquire()
def backwards():
    take(second, first)
threading.Thread(target=backwards).start()
take(first, second)
"""
# Later versions of torch give hardswish another slope at 3.
TRAINING = """\
import torch
layer = torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0)
optimiser = torch.optim.Adam(layer.parameters())
layer(torch.rand(4, 2, 8)).square().sum().backward()
optimiser.step()
edge = torch.tensor([1.0, 3.0], requires_grad=True)
activated = torch.nn.functional.hardswish(edge)
activated.sum().backward()
print(edge.grad[1].item())
"""
OVERFLOW = """\
import os, torch
dtype = getattr(torch, os.environ["DTYPE"])
mask = torch.full((8, 8), torch.finfo(dtype).min, dtype=dtype).triu(1)
values = (mask - 100).softmax(-1) * torch.rand(8, 8).to(dtype) * 5000
squares = values * values
assert squares.softmax(-1).isfinite().all(), "not finite"
"""
SORTS = """\
import os, torch
values = torch.rand(int(os.environ["SIZE"]))
torch.ones(8).cumsum(0)
values.sort()
print("cost", len(values))
"""


def script(project, text, axes, **keys):
    (project.folder / "repro.py").write_text(text)
    project.matrix("python repro.py", axes, files=["repro.py"], **keys)


def diagnose(project, *arguments):
    return json.loads(project.call("diagnose", project.out, "--format", "json", *arguments).stdout)


@pytest.fixture
def torches(project):
    pythons = {name: rig_cache() / "conda" / name / "bin" / "python" for name in ("torch-1", "torch-2")}
    if not all(path.exists() for path in pythons.values()):
        missing("two versions of torch (.ci/install takes them from conda-forge)")
    project.hosts({name: {"native": "local", "python": str(path)} for name, path in pythons.items()})


@pytest.mark.index
def test_a_segfault_is_traced_to_its_extension(anywhere, request):
    program("gdb")
    # An image has no compiler, and this ujson has no wheel for a later Python.
    system = {"os": ["debian11"]} if "docker_engine" in request.fixturenames else {}
    anywhere.matrix(UJSON, {"pip.ujson": ["5.2.0", "5.10.0"], **system}, repeat=1)
    before = anywhere.run()
    after = diagnose(anywhere)
    found = after["diagnosis"]
    extension = [frame for frame in found["backtrace"] if frame["library"].startswith("ujson.")]
    assert {frame["package"] for frame in extension} == {"ujson 5.2.0"}
    assert "objToJSON" in [frame["function"] for frame in extension]
    assert [found[key] for key in ("operator", "kernels", "sanitizer", "changed")] == [None, None, None, []]
    assert "(ujson 5.2.0)" in found["text"]
    assert (after["cells"], after["findings"]) == (before["cells"], before["findings"])
    assert json.loads((anywhere.out / "results.json").read_text())["diagnosis"] == found
    for source in (anywhere.out, anywhere.out / "results.json"):
        assert found["text"] in anywhere.call("report", source).stdout


def test_a_crash_of_a_child_behind_an_assertion(project):
    program("gdb")
    script(project, CHILD, {"env.ANY": ["1"]}, repeat=1)
    project.run()
    (stack,) = diagnose(project)["diagnosis"]["stacks"]
    assert (stack["signal"], stack["frames"][0]["library"]) == ("SIGSEGV", "libc.so.6")


def test_a_deadlock_shows_every_thread(project):
    program("gdb")
    script(project, DEADLOCK, {"env.ANY": ["1"]}, timeout="5s", repeat=1)
    project.run()
    found = diagnose(project)["diagnosis"]
    assert [stack["python"] for stack in found["stacks"]] == [
        ["repro.py:6 in take", "repro.py:10 in <module>"],
        ["repro.py:6 in take", "repro.py:8 in backwards"],
    ]
    assert all(any("libc" in frame["library"] for frame in stack["frames"]) for stack in found["stacks"])
    assert found["passing"] is None


def test_a_failure_that_goes_away(project):
    program("gdb")
    mended = project.folder / "mended"
    crash = f"[ -e {mended} ] || grep -q 'TracerPid:.[1-9]' /proc/self/status || kill -SEGV $$"
    project.matrix(crash, {"env.ANY": ["1"]}, repeat=1)
    project.run()
    found = diagnose(project, "--with", "backtrace,sanitizer")["diagnosis"]
    assert (found["text"], found["backtrace"]) == ("The failure goes away under gdb.", None)
    assert found["notes"]["sanitizer"] == ["Skipped: the cell has no GPU."]
    mended.touch()
    found = diagnose(project)["diagnosis"]
    assert "even with no instrument" in found["text"]
    assert (found["hidden_by"], list(found["notes"])) == ([], ["sanitizer", "backtrace"])


def test_refusals(project):
    project.matrix("exit $CODE", {"env.CODE": ["0", "1"]}, repeat=1)
    project.run()
    assert 'did you mean "kernels"' in project.call("diagnose", "out", "--with", "kernel", status=2).stderr
    assert "nothing to diagnose" in project.call("diagnose", "out", "--only", "env.CODE=0", status=2).stderr
    assert "the run's own folder" in project.call("diagnose", "out/results.json", status=2).stderr
    assert "No instrument suits" in diagnose(project)["diagnosis"]["text"]
    assert "No process imported torch" in project.call("diagnose", "out", "--with", "operators").stdout


@pytest.mark.usefixtures("torches")
def test_two_versions_of_torch_first_differ_in_a_gradient(project):
    script(
        project,
        TRAINING,
        {"torch": ["installed"], "host": ["torch-1", "torch-2"]},
        compare="output",
        repeat=1,
    )
    project.run()
    found = diagnose(project, "--with", "operators")["diagnosis"]
    operator = found["operator"]
    assert (operator["name"], operator["shape"], operator["dtype"]) == (
        "aten.hardswish_backward",
        [2],
        "float32",
    )
    assert (operator["kind"], operator["location"], operator["backward"]) == ("diverges", "repro.py:7", True)
    assert operator["error"] == pytest.approx(0.29, rel=0.3)
    assert "sets no seed" in found["notes"]["operators"][0]
    assert '<figure class="plot">' in project.call("report", "out", "--format", "html").stdout


@pytest.mark.usefixtures("torches")
def test_an_overflow_in_half_precision_is_named_and_not_the_mask_before_it(project):
    axes = {"torch": ["installed"], "host": ["torch-2"], "env.DTYPE": ["float32", "float16"]}
    script(project, OVERFLOW, axes, repeat=1)
    project.run()
    found = diagnose(project, "--with", "operators")["diagnosis"]
    assert "only the failing run has comes from `aten.mul` at `repro.py:5` (float16 8×8)" in found["text"]
    assert "`aten.full` at `repro.py:3`, as float16 against float32" in found["notes"]["operators"][1]


@pytest.mark.usefixtures("torches")
def test_a_number_that_rose_is_traced_to_an_operator(project):
    axes = {"torch": ["installed"], "host": ["torch-1"], "env.SIZE": ["10", "5000000"]}
    script(project, SORTS, axes, metric={"pattern": r"cost (\d+)", "timed": False}, repeat=2)
    project.run()
    found = diagnose(project, "--with", "kernels")["diagnosis"]
    assert (found["symptom"], found["failing"]["env.SIZE"]) == ("metric", "5000000")
    assert found["kernels"]["slower"][0]["name"] == "aten::sort"
