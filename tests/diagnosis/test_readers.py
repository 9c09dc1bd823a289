"""Reading compute-sanitizer's reports (as of its version 2025.3), stacks, and kernels' names and times."""

import pytest

from runner.diagnosis import kernels, sanitizer
from runner.diagnosis.conclusions import Run, Setting, Trial, conclude
from runner.diagnosis.recording import Recording, readable
from runner.diagnosis.sentence import sentence
from runner.diagnosis.stacks import stacks
from runner.diagnosis.subject import Subject
from runner.model import FAILURE, Cell, Observation, Outcome
from runner.model.diagnosis import Diagnosis, Frame, Stack

OVERRUN = """\
Invalid __global__ write of size 16 bytes
    at double+0x340 in overrun.py:8
    by thread (22,0,0) in block (0,0,0)
    Saved host backtrace up to driver entry point at kernel launch time
        Host Frame: launch [0x1da3] in __triton_launcher.cpython-312-x86_64-linux-gnu.so
        Host Frame: PyObject_Call [0x14b12b] in python
        Host Frame: run in jit.py:744
        Host Frame: <module> in repro.py:14"""
ASSERT = """\
Warp assert
    at __assertfail+0x19a0
    Saved host backtrace up to driver entry point at kernel launch time
        Host Frame:  [0x1376c] in libcudart.so.13
        Host Frame: cudaLaunchKernel [0x745b7] in libcudart.so.13
        Host Frame: void at::native::gather_launch<16l, long>(char*, bool) [0x1ebeeb5] in libtorch_cuda.so
        Host Frame: step in repro.py:9
        Host Frame: <module> in repro.py:13"""
LAUNCH = """\
Program hit cudaErrorInvalidValue (error 1) due to "invalid argument" on CUDA API call to cudaLaunchKernel.
    Saved host backtrace up to driver entry point at error
        Host Frame: area_kernel(float const*, float*) [0x8f8c] in custom_kernel.so
        Host Frame: box_areas [0x8cdc] in custom_kernel.so
        Host Frame: <module> in repro.py:40"""


def log(*records):
    return "".join(f"========= {line}\n" for line in "\n\n".join(["COMPUTE-SANITIZER", *records]).split("\n"))


@pytest.mark.parametrize(
    ("records", "place"),
    [
        ([LAUNCH, OVERRUN], ("double", "overrun.py:8", "repro.py:14")),
        ([ASSERT], ("at::native::gather_launch<16l, long>", None, "repro.py:9")),
        ([LAUNCH], ("area_kernel", None, "repro.py:40")),
    ],
)
def test_the_sanitizers_first_error(records, place):
    found = sanitizer.first_error(log(*records), "CUDA error: invalid argument", ["repro.py"])
    assert (found.kernel, found.location, found.launched_at) == place
    assert "PyObject_Call" not in found.text


def test_a_failed_call_that_is_not_the_failure_is_passed_over():
    assert sanitizer.first_error(log(LAUNCH), "AssertionError", []) is None
    assert sanitizer.refusal(log(LAUNCH)) is None
    assert sanitizer.refusal(log("Error: Device not supported.")) == "Device not supported"


@pytest.mark.parametrize(("signature", "is_checked"), [("AssertionError", True), ("capture failed", False)])
def test_memory_is_called_sound_only_if_the_run_got_as_far_as_its_failure(signature, is_checked):
    def failed(signature):
        return Observation(Cell(), Outcome.FAIL, runs=1, failures=1, signature=signature)

    run = Run(failed(signature), Recording({"log": log("ERROR SUMMARY: 0 errors")}), "")
    setting = Setting(Subject(FAILURE, [failed("AssertionError")], []), True, [])
    notes = conclude(setting, {"sanitizer": Trial([run])}, {}).notes["sanitizer"]
    assert ("It found no bad access to memory." in notes) == is_checked


def test_a_hang_is_placed_in_the_programs_call_and_not_in_cuda_gdbs():
    text = """Thread 1 (Thread 0x7f68 (LWP 7) "python"):
#0  0x1010 in cudbgApiAttach () from /lib/libcuda.so.1
#1  <function called from gdb>
#2  0x1020 in ?? () from /lib/libcuda.so.1
#3  0x1030 in cuLaunchKernel () from /lib/libcuda.so.1
#4  0x2010 in ?? () from /lib/libcudart.so.13
#5  0x2020 in cudaLaunchKernel () from /lib/libcudart.so.13
"""
    maps = ["1000-2000 r-xp 0 0:0 1 /lib/libcuda.so.1", "2000-3000 r-xp 0 0:0 2 /lib/libcudart.so.13"]
    dump = {"pid": 7, "command": ["python"], "maps": maps, "gdb": text}
    found = stacks(Recording({"dumps": [dump], "owners": {}}), "")
    assert sentence(Diagnosis(FAILURE, Cell(), stacks=found)).endswith(
        "in `cuLaunchKernel` of `libcuda.so.1`, called from `cudaLaunchKernel` of `libcudart.so.13`."
    )


def test_a_function_of_no_library_is_named_alone():
    stack = Stack("python", 1, (Frame("clock_gettime", ""), Frame("cuLaunchKernel", "libcuda.so.1")))
    text = sentence(Diagnosis(FAILURE, Cell(), stacks=(stack,)))
    assert "in `clock_gettime`, called from `cuLaunchKernel`" in text


def test_the_users_line_of_a_cuda_error():
    traceback = """Traceback (most recent call last):
  File "/repro/train.py", line 13, in <module>
  File "/repro/train.py", line 9, in step
  File "/opt/env/lib/python3.12/site-packages/torch/nn/functional.py", line 2546, in embedding
torch.AcceleratorError: CUDA error: device-side assert triggered
"""
    assert sanitizer.raising_line(traceback) == "train.py:9"


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        (
            "void at::native::(anonymous namespace)::pool<float, c10::Half>(int, float*)",
            "at::native::pool<float, Half>",
        ),
        (
            "_ZN7cutlass6KernelINS_4gemm9GemmShapeILi64ELi128EEENS1_10tfloat32_tEEEvT_",
            "cutlass::Kernel::gemm::GemmShape::tfloat32_t",
        ),
    ],
)
def test_readable_names(symbol, name):
    assert readable(symbol) == name


def test_kernels_are_slower_only_by_enough_to_explain_a_slowdown():
    def compared(seconds):
        bad, good = ([Observation(Cell(), Outcome.PASS, 1, measured={"time": time})] for time in (seconds, 1))
        runs = (
            [{"gemm": 0.1, "old": 0.01}] * 2,
            [{"gemm": 0.3, "new": 0.001, "tuning": 0.001}, {"gemm": 0.4, "new": 0.001}],
        )
        sides = ([Recording({"kernels": run}) for run in side] for side in runs)
        return kernels.compare(*sides, Subject("time", bad, good), on_gpu=True)

    found = compared(1.3)
    assert (found.passing, found.failing) == (("old",), ("new",))
    assert [(each.name, each.passing, each.failing) for each in found.slower] == [("gemm", 0.1, 0.3)]
    assert compared(30).slower == ()
