# Lines of logs stay whole.
# ruff: noqa: E501
import math
import sys

import pytest

from runner.judge.run import judge
from runner.model import Completion, Metric, Outcome, Output
from tests.failures.judging import judged, python, ran, traceback, under_pytest

HOST_FAULTS = [
    "RuntimeError: CUDA error: uncorrectable ECC error encountered",
    "RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution",
    "RuntimeError: Unable to determine the device handle for GPU 0000:3B:00.0: Unknown Error",
    "pynvml.NVMLError_LibRmVersionMismatch: RM has detected an NVML/RM version mismatch.",
    "RuntimeError: Failed to initialize NVML: Unknown Error",
    "RuntimeError: The NVIDIA driver on your system is too old (found version 11080).",
    "RuntimeError: CUDA error: CUDA driver version is insufficient for CUDA runtime version",
    "RuntimeError: Error 804: forward compatibility was attempted on non supported HW",
    "RuntimeError: Error 803: system has unsupported display driver / cuda driver combination",
    "RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain.",
    "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable",
    "RuntimeError: CUDA error: system not yet initialized",
    "RuntimeError: No CUDA GPUs are available",
    "OSError: [Errno 28] No space left on device: '/x'",
    "URLError: <urlopen error [Errno -3] Temporary failure in name resolution>",
    "TimeoutError: The read operation timed out",
]
NOT_WORTH_A_RETRY = [
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB",
    "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    "DistBackendError: NCCL error in: a.cpp:1\nncclUnhandledCudaError: x\nLast error:\nCuda failure 2 'out of memory'",
    "RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error.",
    "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 8.00 TiB",
    "MemoryError",
    "AssertionError: Torch not compiled with CUDA enabled",
    "RuntimeError: Failed to find C compiler. Please specify via CC environment variable.",
    "torch._inductor.exc.InductorError: InvalidCxxCompiler: No working C++ compiler found in x: (None, 'g++')",
]  # fmt: skip


@pytest.mark.parametrize("error", HOST_FAULTS + NOT_WORTH_A_RETRY)
def test_a_fault_of_the_host_is_an_error_unless_it_is_the_expected_bug(error):
    verdict = judged(traceback(error), on_gpu=True, expect="something else")
    assert (verdict.outcome, verdict.host_fault) == (Outcome.ERROR, error in HOST_FAULTS)
    assert "\n" not in verdict.reason
    assert judged(traceback(error), on_gpu=True, expect="Error").outcome is Outcome.FAIL


@pytest.mark.parametrize(
    "log",
    [
        'docker: Error response from daemon: could not select device driver "" with capabilities: [[gpu]].',
        "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.1",
        "NVRM: GPU has fallen off the bus.\n"
        + traceback("RuntimeError: CUDA error: unspecified launch failure"),
        "Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 535.54",
    ],
)
def test_faults_outside_python(log):
    assert judged(log).host_fault


@pytest.mark.parametrize(
    "log",
    [
        traceback("KeyError: 'k'", source="check('uncorrectable ECC error', 'CUDA out of memory')"),
        "a.py:3: UserWarning: The NVIDIA driver on your system is too old\n  f()\n" + traceback("KeyError: 'k'"),
        "E   assert 'No space left on device' in 'x'",
        "E   AssertionError: Regex pattern did not match.\nE    Regex: 'CUDA out of memory'\nE    Input: 'x'",
        "CUDA out of memory, halving the batch\n" + traceback("KeyError: 'k'"),
        "WARNING: Retrying after Temporary failure in name resolution\nwrong result",
        "Xid (PCI:0000:3b:00): 31, pid=1\n" + traceback("RuntimeError: CUDA error: invalid argument"),
        traceback("ConnectionRefusedError: [Errno 111] Connection refused"),
    ],
)  # fmt: skip
def test_a_warning_quoted_source_or_handled_trouble_is_no_fault(log):
    assert judged(log, on_gpu=True).outcome is Outcome.FAIL


def test_exit_zero_passes_whatever_was_printed():
    log = "Segmentation fault\n3 files skipped in 0.1s\n" + traceback("RuntimeError: CUDA out of memory")
    assert judged(log, 0, expect="RuntimeError", on_gpu=True).outcome is Outcome.PASS


def test_exit_125_skips_with_the_commands_own_reason():
    verdict = judged("needs two GPUs\n", 125, expect="GPUs")
    assert verdict.outcome is Outcome.SKIP
    assert verdict.reason.endswith("needs two GPUs")


@pytest.mark.parametrize(
    ("source", "arguments", "outcome"),
    [
        ("", [], Outcome.SKIP),
        ("def test_a(): pass", ["-k", "other"], Outcome.SKIP),
        ("pytest.importorskip('absent')", ["-q"], Outcome.SKIP),
        ("def test_a(): pytest.skip('3 passed')", ["-rs", "--color=yes"], Outcome.SKIP),
        ("def test_a(): pytest.skip()", ["-qq"], Outcome.SKIP),
        ("def test_a(): pytest.xfail()", [], Outcome.SKIP),
        ("def test_a(): pytest.skip()\ndef test_b(): pass", [], Outcome.PASS),
        ("def test_a(): pass", ["test_it.py::test_b"], Outcome.ERROR),
    ],
)
def test_pytest_passes_only_when_a_test_did(tmp_path, source, arguments, outcome):
    assert under_pytest(tmp_path, source, *arguments).outcome is outcome


def test_unittest_that_skipped_everything(tmp_path):
    source = "import unittest\nclass T(unittest.TestCase):\n  def test(s): s.skipTest('')\nunittest.main()"
    assert python(tmp_path, source).outcome is Outcome.SKIP


def test_exit_5_from_another_program_is_a_failure():
    assert judged("", 5).outcome is Outcome.FAIL


@pytest.mark.parametrize(
    ("value", "outcome"),
    [(1, "pass"), (2, "pass"), (2.1, "fail"), (0, "fail"), (math.nan, "fail"), (None, "other")],
)
def test_metric_bounds_are_inclusive(value, outcome):
    assert judged("", 0, metric=Metric("x", min=1, max=2), value=value).outcome == outcome


@pytest.mark.parametrize(
    "warning",
    [
        "WARNING:jax:An NVIDIA GPU may be present, but a CUDA-enabled jaxlib is not installed. Falling back to cpu.",
        "[W:onnxruntime:Default] Failed to create CUDAExecutionProvider.",
        "E cuda_driver.cc:282] failed call to cuInit: CUDA_ERROR_NO_DEVICE",
    ],
)  # fmt: skip
def test_a_gpu_cell_that_ran_on_the_cpu_is_no_evidence(warning):
    assert judged(warning, 0, on_gpu=True).outcome is Outcome.ERROR
    assert judged(f"{warning}\n{traceback('KeyError: 1')}", on_gpu=True).outcome is Outcome.ERROR
    assert judged(warning, 0).outcome is Outcome.PASS
    assert judged(f"{warning}\nwrong result").signature == "wrong result"


def test_an_excerpt_keeps_the_earlier_warning_about_what_the_error_names():
    notice = "\nA module that was built for Codec 1 cannot be run in\nCodec 2, as it may crash.\nMore.\n\n"
    warnings = (
        "a.py:1: UserWarning: Failed to start Codec\n  go()\na.py:2: UserWarning: no colour available\n"
    )
    shown = judged(notice + warnings + traceback("RuntimeError: codec is not available")).excerpt
    assert shown.splitlines()[:5] == [*notice.split("\n")[1:3], "...", warnings.splitlines()[0], "..."]
    other = judged(notice + warnings + traceback("RuntimeError: the port is not available")).excerpt
    assert other.startswith("Traceback")


def test_missing_headers_count_only_where_the_compiler_ended_the_run():
    compiler = "/tmp/x/main.c:5:10: fatal error: Python.h: No such file or directory\n"
    ended = traceback("subprocess.CalledProcessError: Command '['gcc']' returned non-zero exit status 1.")
    assert judged(compiler + ended).outcome is Outcome.ERROR
    assert judged(compiler + traceback("KeyError: 1")).outcome is Outcome.FAIL


def test_a_missing_kernel_on_a_card_the_build_never_claimed():
    warning = (
        "a.py:1: UserWarning: \nH100 with sm_90 is not compatible with the current PyTorch installation.\n"
    )
    error = traceback("RuntimeError: CUDA error: no kernel image is available for execution on the device")
    assert judged(warning + error).outcome is Outcome.UNSUPPORTED
    assert judged(warning + error, expect="no kernel image").outcome is Outcome.FAIL


@pytest.mark.parametrize(
    ("expect", "code", "ending", "outcome"),
    [
        ("^SIGSEGV$", 139, {}, "fail"),
        ("Segmentation fault", 139, {}, "fail"),
        ("0xC0000005", 0xC0000005, {}, "fail"),
        ("SIGSEGV", 134, {}, "other"),
        ("timeout", 137, {"timed_out": True}, "fail"),
        ("SIGKILL", 137, {"timed_out": True}, "other"),
        (None, 0, {"timed_out": True}, "fail"),
        ("out of memory", 137, {"out_of_memory": True}, "fail"),
        (None, 137, {"out_of_memory": True}, "error"),
        (None, 137, {}, "error"),
        ("SIGKILL", 137, {}, "fail"),
    ],
)
def test_expect_sees_how_the_command_ended(expect, code, ending, outcome):
    assert judged("", code, expect=expect, **ending).outcome == outcome


def test_expect_ignores_source_that_was_only_quoted(tmp_path):
    source = "def test_a():\n    import absent\n    raise RuntimeError('the bug')"
    assert (
        under_pytest(
            tmp_path, source.replace("import absent", "x = 'the bug'; 1 / 0"), expect="the bug"
        ).outcome
        == "other"
    )
    verdict = python(tmp_path, "from absent import url_quote", expect="url_quote")
    assert (verdict.outcome, verdict.signature) == ("other", "ModuleNotFoundError: No module named 'absent'")


@pytest.mark.parametrize(
    ("log", "expect", "signature"),
    [
        (traceback("KeyError: 'a'") + traceback("OSError: later"), "KeyError", "KeyError: 'a'"),
        (traceback("KeyError: 'a'"), "in f$", "KeyError: 'a'"),
        (traceback("KeyError: 'a'"), r"(?s)Traceback.*KeyError", "KeyError: 'a'"),
        (traceback("AssertionError", source="assert a == b"), "a == b", "AssertionError: assert a == b"),
        ("loss is 7\nbye", "loss is", "loss is N"),
        ("a.py:1: FutureWarning: gone soon", "gone soon", "a.py: FutureWarning: gone soon"),
    ],
)
def test_the_expected_failure_gives_the_signature(log, expect, signature):
    verdict = judged(log, expect=expect)
    assert (verdict.outcome, verdict.signature) == (Outcome.FAIL, signature)


def test_expect_counts_in_the_part_of_a_log_that_was_cut():
    output = Output("start\n[cut]\nend", expected="KeyError: 'a'")
    verdict = judge(Completion(1), output, expect="KeyError", metric=None, on_gpu=False)
    assert (verdict.outcome, verdict.signature) == (Outcome.FAIL, "KeyError: 'a'")


@pytest.mark.parametrize("script", ["no-such-command", "/dev/null"])
def test_a_command_that_cannot_start_is_an_error(script):
    verdict = judged(*ran("bash", "-c", script))
    assert (verdict.outcome, verdict.host_fault) == (Outcome.ERROR, False)
    assert script in verdict.reason


def test_a_slow_download_is_not_a_hang():
    log = 'Downloading: "https://example.org/w.pth" to w.pth\n 12%|#   | 290M/2.4G [09:58<70:00, 500kB/s]'
    assert judged(log, 137, timed_out=True).outcome is Outcome.ERROR
    assert judged(log + "\nstep 1", 137, timed_out=True).signature == "timeout"


def test_collecting_tests_is_not_passing_them(tmp_path):
    assert under_pytest(tmp_path, "def test_a(): pass", "--collect-only").outcome is Outcome.SKIP


def test_a_script_left_out_of_files_has_one_reason_wherever_it_ran(tmp_path):
    verdict = judged(*ran(sys.executable, "repro.py", cwd=tmp_path))
    assert verdict.outcome is Outcome.ERROR
    assert verdict.reason == "command not found: there is no repro.py; is it listed under `files`?"


def test_a_missing_test_is_named_without_the_runs_folder(tmp_path):
    verdict = under_pytest(tmp_path, "def test_a(): pass", "test_it.py::test_b")
    assert verdict.reason == "command not found: ERROR: not found: test_it.py::test_b"


def test_expect_matches_a_warning_before_an_exception(tmp_path):
    source = "import warnings; warnings.warn('loss is ' + 'NaN'); raise RuntimeError('stopped')"
    assert python(tmp_path, source, expect="loss is NaN").outcome is Outcome.FAIL


def test_a_pasted_error_that_is_no_matching_pattern_is_pointed_out():
    verdict = judged(traceback("TypeError: load() is wrong"), expect="load() is wrong")
    assert (verdict.outcome, "regular expression" in verdict.reason) == (Outcome.OTHER, True)


def test_pytest_that_is_not_installed_is_not_the_bug():
    verdict = judged(*ran(sys.executable, "-IS", "-m", "pytest"))
    assert (verdict.outcome, "`packages`" in verdict.reason) == (Outcome.ERROR, True)


_LOST_PEER = traceback("RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer")


@pytest.mark.parametrize(
    ("log", "signature"),
    [
        (traceback("KeyError: 'a'") + _LOST_PEER + traceback("ChildFailedError: "), "KeyError: 'a'"),
        (_LOST_PEER, "RuntimeError: [pair.cc] Connection closed by peer"),
        ("CUDA out of memory at batch 64, retrying with 32\nwrong result", "wrong result"),
        (traceback("OSError: no luck, retrying is useless"), "OSError: no luck, retrying is useless"),
        (
            traceback("RuntimeError: The following operation failed in the TorchScript interpreter.")
            + "Traceback of TorchScript (most recent call last):\nRuntimeError: bad dtype",
            "RuntimeError: bad dtype",
        ),
        ("AssertionError: assert [0.1234...03832627, ...] == []", "AssertionError: assert [N] == []"),
        ("AssertionError: assert [0.5, 0.12...0413] == []", "AssertionError: assert [N] == []"),
    ],
)
def test_the_first_real_error_is_the_signature(log, signature):
    verdict = judged(log)
    assert (verdict.outcome, verdict.signature) == (Outcome.FAIL, signature)
