# Lines of logs stay whole.
# ruff: noqa: E501
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.judge.run import judge_build, judge_reported
from runner.model import Outcome
from runner.redact import scrub
from tests.failures.judging import judged, python, ran, traceback, under_pytest

ILLEGAL = "CUDA error: an illegal memory access was encountered"
ADVICE = "\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."

# Each signature, with wordings that must all get it.
GROUPS = {
    ILLEGAL: [
        f"RuntimeError: {ILLEGAL}{ADVICE}",
        f"torch.AcceleratorError: {ILLEGAL}",
        "RuntimeError: cuda runtime error (77) : an illegal memory access was encountered at /a/b.cu:12",
        "RuntimeError: Triton Error [CUDA]: an illegal memory access was encountered",
        "cupy_backends.cuda.api.driver.CUDADriverError: CUDA_ERROR_ILLEGAL_ADDRESS: bad",
    ],
    "CUDA error: unspecified launch failure": [f"RuntimeError: CUDA error: unspecified launch failure{ADVICE}"],
    "CUDA error: no kernel image is available for execution on the device": [
        f"onnxruntime.capi.Fail: [ONNXRuntimeError] : 1 : FAIL : node Name:'{node}' Status Message: CUDA error "
        "cudaErrorNoKernelImageForDevice:no kernel image is available for execution on the device"
        for node in ("/a/Relu", "Mul_7")
    ],
    "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR": [
        "RuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR\nimport torch\ninput: TensorDescriptor 0x55d0"
    ],
    "cuDNN error: CUDNN_STATUS_EXECUTION_FAILED": ["RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"],
    "cuBLAS error: CUBLAS_STATUS_EXECUTION_FAILED in cublasSgemm": [
        f"RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm( {rest})`"
        for rest in ("handle, opa", "h, 3, 4")
    ],
    "Blas xGEMV launch failed": ["errors_impl.InternalError: Blas xGEMV launch failed : a.shape=[1,9,2], m=9"],
    "cuFFT error: CUFFT_INTERNAL_ERROR": [
        "RuntimeError: cuFFT error: CUFFT_INTERNAL_ERROR",
        "cupy.cuda.cufft.CuFFTError: CUFFT_INTERNAL_ERROR",
    ],
    "NCCL error: ncclUnhandledCudaError: Cuda failure 'invalid argument'": [
        f"torch.distributed.DistBackendError: NCCL error in: ../a.cpp:{n}, unhandled cuda error, NCCL version 2.{n}"
        "\nncclUnhandledCudaError: Call to CUDA function failed.\nLast error:\nCuda failure 'invalid argument'"
        for n in (19, 20)
    ],
    "ptxas error: Feature '.bf16' requires .target sm_80 or higher": [
        f"RuntimeError: Internal Triton PTX codegen error:\nptxas /tmp/src-{n}, line {n}; error   : "
        "Feature '.bf16' requires .target sm_80 or higher"
        for n in (3, 912)
    ],
    "OutOfResources: out of resource: shared memory": [
        "triton.runtime.errors.OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 9"
    ],
    "AssertionError: Tensor-likes are not close!": [
        "AssertionError: Tensor-likes are not close!\n\nMismatched elements: 3 / 8 (37.5%)"
    ],
    "AssertionError: Not equal to tolerance rtol=N, atol=N": [
        f"AssertionError: \nNot equal to tolerance rtol={x}, atol=0\n\nMismatched elements: 1" for x in (1e-7, 0.1)
    ],
    "ImportError: flash.so: undefined symbol: _ZN3c105ErrorC2E": [
        f"ImportError: /v{n}/lib/python3.{n}/site-packages/flash.cpython-3{n}-x86_64-linux-gnu.so: "
        "undefined symbol: _ZN3c105ErrorC2E"
        for n in (9, 12)
    ],
    "ImportError: libc.so.6: version `GLIBC_2.32' not found (required by x.so)": [
        "ImportError: /lib/x86_64-linux-gnu/libc.so.6: version `GLIBC_2.32' not found (required by /a/b/x.so)"
    ],
    "ImportError: cannot import name 'url_quote' from 'werkzeug.urls'": [
        "ImportError: cannot import name 'url_quote' from 'werkzeug.urls' (/a b/werkzeug/urls.py)",
        r"ImportError: cannot import name 'url_quote' from 'werkzeug.urls' (C:\v\urls.py). Did you mean: 'q'?",
    ],
    "TypeError: __init__() got an unexpected keyword argument 'proxies'": [
        f"TypeError: {owner}__init__() got an unexpected keyword argument 'proxies'" for owner in ("", "Client.")
    ],
    "FileNotFoundError: [Errno 2] No such file or directory: 'a.bin'": [
        f"FileNotFoundError: [Errno 2] No such file or directory: '{folder}a.bin'"
        for folder in ("", "/tmp/tmp_x8k2m1q/", r"C:\\Program Files\\x\\", "/home/ann/runs/7/", "../data/")
    ],
    "OSError: [Errno 98] cannot bind ('<host>', N)": [
        f"OSError: [Errno 98] cannot bind ('127.0.0.1', {port})" for port in (8080, 41233)
    ],
}  # fmt: skip

SAME = [
    ("object at 0x7f3bedab4b80 freed", "object at 0x55d0c0ffee00 freed"),
    ("worker 12 (pid=4411) took 3.2s for 512MiB", "worker 7 (pid=98) took 250ms for 1.5 GiB"),
    ("shapes (3,) and (4, 5) differ", "shapes (30, 2, 1) and (7,) differ"),
    ("mat1 (128x256) is off by -1.5e-05.", "mat1 (3x4) is off by 12."),
    ("needs 1.26.4, found 2.0.0rc1", "needs 1.9, found 2.1.0.dev20230417+cu117"),
    ("lost gpu-node-a:29500 at 2024-01-02 03:04:05,678", "lost trainer.local:40001 at 2025-11-12T13:14:15Z"),
    ("job 3f2b8c1e-aaaa-4bbb-8ccc-0123456789ab in 4be1f0a99c21", "job 00000000-0000-0000-0000-000000000000 in 123456789012"),
    ("cannot lock /tmp/cacheqwertyui", "cannot lock /tmp/cache0_x9z1ab"),
    ("bad /var/run-1/part_17.log", "bad /srv/x/part_90210.log"),
    ("GET http://localhost:1234/a?b=1 broke", "GET http://localhost:80/a?b=2 broke"),
    ("got tensor([1., 2., nan], device='cuda:0')", "got tensor([-0.5], device='cuda:1')"),
    ("check at /a/Loss.cu:240 on rank3", "check at ../aten/Loss.cu:18 on rank0"),
    ("error: 12 items lost", "error: 7 items lost"),
    ("max error: 12", "max error: 0.5"),
]  # fmt: skip
DIFFERENT = [
    ("needs sm_80", "needs sm_90"),
    ("not implemented for 'float16'", "not implemented for 'float32'"),
    ("GLIBC_2.32 not found", "GLIBC_2.34 not found"),
    ("libcudart.so.11.0: cannot open", "libcudart.so.12: cannot open"),
    ("[Errno 13] x", "[Errno 1] x"),
    ("HTTP Error 404", "HTTP Error 500"),
    ("no attribute 'f1'", "no attribute 'f2'"),
    ("cannot read /etc/a.cfg", "cannot read /etc/b.cfg"),
    ("unsupported operand type(s) for /: 'a'", "unsupported operand type(s) for //: 'a'"),
    ("no codec utf-8", "no codec utf-16"),
]


@pytest.mark.parametrize(
    ("signature", "error"), [(name, e) for name, errors in GROUPS.items() for e in errors]
)
def test_an_error_has_one_name_in_a_log_and_in_a_persons_report(signature, error):
    verdict = judged("loading\n" + traceback(error), on_gpu=True)
    assert (verdict.outcome, verdict.signature) == (Outcome.FAIL, signature)
    assert judge_reported(error).signature == signature


@pytest.mark.parametrize(("one", "other"), SAME)
def test_what_varies_between_runs_is_ignored(one, other):
    assert (
        judged(traceback(f"OSError: {one}")).signature == judged(traceback(f"OSError: {other}", 99)).signature
    )


@pytest.mark.parametrize(("one", "other"), DIFFERENT)
def test_digits_and_names_that_carry_meaning_are_kept(one, other):
    assert judged(traceback(f"OSError: {one}")).signature != judged(traceback(f"OSError: {other}")).signature


@pytest.mark.parametrize(
    "decorate",
    ["[rank3]: {}", "2024-05-01T10:00:00.1234567Z {}", "\x1b[31m{}\x1b[0m\r", "(Worker pid=77) {}", " 2: {}",
     "50%|##  |\r{}", "ERROR 05-01 10:00:00 [core.py:12] {}"],
)  # fmt: skip
def test_prefixes_colours_and_progress_bars_are_ignored(decorate):
    log = "\n".join(
        map(decorate.format, traceback("KeyError: 'a'", source="oom('CUDA out of memory')").split("\n"))
    )
    assert judged(log).signature == "KeyError: 'a'"


HANDLED = "import traceback\ntry: {}['old']\nexcept KeyError: traceback.print_exc()\n"
CHILD = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', {!r}], check=True)"
PROGRAMS = [
    ("import atexit\natexit.register(print, 'bye: error')\nraise ValueError('a\\nb')", "ValueError: a"),
    (HANDLED + "raise ValueError('new')", "ValueError: new"),
    ("try: {}['k']\nexcept KeyError: raise ValueError('v')", "ValueError: v"),
    ("try: {}['k']\nexcept KeyError as e: raise ValueError('v') from e", "ValueError: v (from KeyError: 'k')"),
    (f"try: raise RuntimeError({ILLEGAL!r})\nfinally: [][0]", ILLEGAL),
    ("class A:\n  def __del__(self): 1 / 0\na = A()\nraise ValueError('v')", "ValueError: v"),
    ("import atexit\natexit.register(lambda: 1 / 0)\nraise ValueError('v')", "ValueError: v"),
    ("x = 3\nassert x < 2", "AssertionError: assert x < 2"),
    ("class Odd(Exception): pass\nraise Odd", "Odd"),
    ("def f(:\n  pass", "SyntaxError: invalid syntax"),
    ("def f(): f()\nf()", "RecursionError: maximum recursion depth exceeded"),
    ("import struct\nstruct.unpack('i', b'')", "struct.error: unpack requires a buffer of N"),
    (CHILD.format("{}['k']"), "KeyError: 'k'"),
    (CHILD.format("import os; os.kill(os.getpid(), 11)"), "Segmentation fault (SIGSEGV)"),
    ("import concurrent.futures as f\nf.ThreadPoolExecutor().submit(int, 'x').result()",
     "ValueError: invalid literal for int() with base 10: 'x'"),
    ("import multiprocessing as m\nif __name__ == '__main__': m.Pool(1).map(float, 'x')",
     "ValueError: could not convert string to float: 'x'"),
    ("import unittest\nclass T(unittest.TestCase):\n  def test_a(s): s.fail('one')\n  def test_b(s): s.fail('two')\n"
     "unittest.main()", "AssertionError: one (in test_a)"),
    (HANDLED + "import os\nprint('step\\n' * 3)\nos.abort()", "Aborted (SIGABRT)"),
    ("import os\nos.kill(os.getpid(), 8)", "Floating point exception (SIGFPE)"),
    ("import sys\nsys.exit('wrong result: 0.31')", "wrong result: N"),
    ("print('backend=a, 0 errors')\nraise SystemExit(3)", "exit code 3"),
]  # fmt: skip


@pytest.mark.parametrize(("source", "signature"), PROGRAMS)
def test_real_programs(tmp_path, source, signature):
    verdict = python(tmp_path, source)
    assert (verdict.outcome, verdict.signature) == (Outcome.FAIL, signature)


AT_EXIT = {
    "destructor": "class A:\n  def __del__(self): raise OSError('No space left on device')\na = A()",
    "atexit": "import atexit\natexit.register(lambda: 1 / 0)",
    "finalizer": "import weakref\nweakref.finalize(sys, lambda: 1 / 0)",
    "thread": "import threading as t\nt.Thread(target=lambda: t.main_thread().join() or 1 / 0).start()",
    "task": "import asyncio\nasync def f(): 1 / 0\nloop = asyncio.new_event_loop()\ntask = loop.create_task(f())\n"
            "loop.run_until_complete(asyncio.sleep(0))",
}  # fmt: skip


@pytest.mark.parametrize("noise", AT_EXIT)
def test_the_signature_is_the_error_that_ended_the_run(tmp_path, noise):
    def signature(ending):
        return python(tmp_path, f"import sys\n{AT_EXIT[noise]}\n{ending}").signature

    assert signature("raise ValueError('v')") == "ValueError: v"
    assert signature("sys.exit('wrong result')") == "wrong result"
    is_work = noise in ("thread", "task")  # whose failure may be why the program gave up
    assert signature("sys.exit(3)") == ("ZeroDivisionError: division by zero" if is_work else "exit code 3")


def test_an_error_logged_during_shutdown_is_not_the_signature(tmp_path):
    handler = "def close():\n  try: 1 / 0\n  except Exception: logging.exception('closing')\n"
    source = f"import atexit, logging\n{handler}atexit.register(close)\nraise ValueError('v')"
    assert python(tmp_path, source).signature == "ValueError: v"


def test_an_ignored_exception_counts_where_it_is_expected_or_reported():
    log = "Exception ignored in: <function A.__del__>\n" + traceback("KeyError: 'k'")
    assert judged(log, expect="KeyError").signature == judge_reported(log).signature == "KeyError: 'k'"


@pytest.mark.skipif(sys.version_info < (3, 11), reason="exception groups came with Python 3.11")
def test_an_exception_group_is_known_by_its_member(tmp_path):
    source = "try: {}['k']\nexcept KeyError as e: held = e\nraise ExceptionGroup('tasks', [held])"
    assert python(tmp_path, source).signature == "KeyError: 'k'"


def test_a_silent_segfault_shows_its_python_stack(tmp_path):
    verdict = python(tmp_path, HANDLED + "import ctypes\ndef culprit(): ctypes.string_at(0)\nculprit()")
    assert verdict.signature == "Segmentation fault (SIGSEGV)"
    assert "in culprit" in verdict.excerpt


def test_a_hang_shows_where_the_main_thread_stood(tmp_path):
    (tmp_path / "hang.py").write_text(
        "import faulthandler, threading, time\n"
        "for _ in range(5): threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
        "faulthandler.dump_traceback_later(0.1, exit=True)\n"
        "def stuck(): time.sleep(60)\nstuck()"
    )
    verdict = judged(ran(sys.executable, tmp_path / "hang.py")[0], 137, timed_out=True)
    assert verdict.signature == "timeout"
    assert "in stuck" in verdict.excerpt


@pytest.mark.parametrize("style", ["long", "short", "native"])
def test_pytest_is_known_by_its_first_failure(tmp_path, style):
    source = """
        @pytest.mark.parametrize("size", [3])
        def test_first(size):
            note = "CUDA out of memory"
            try:
                {}["k"]
            except KeyError:
                assert size == 4
        def test_second():
            raise OSError("No space left on device")
    """
    verdict = under_pytest(tmp_path, source, f"--tb={style}", "--color=yes")
    assert verdict.signature == "AssertionError: assert N == N (in test_first)"


def test_pytest_collection_error_is_the_import_error(tmp_path):
    assert (
        under_pytest(tmp_path, "import absent").signature == "ModuleNotFoundError: No module named 'absent'"
    )


@pytest.mark.parametrize("before", ["", "def test_a(): pass"])
def test_a_segfault_in_the_middle_of_pytests_progress(tmp_path, before):
    verdict = under_pytest(tmp_path, f"{before}\ndef test_crash(): import ctypes; ctypes.string_at(0)")
    assert verdict.signature == "Segmentation fault (SIGSEGV)"
    assert "in test_crash" in verdict.excerpt


def test_a_test_that_failed_without_an_exception(tmp_path):
    verdict = under_pytest(tmp_path, "def f():\n  '''\n  >>> 1\n  2\n  '''", "--doctest-modules")
    assert verdict.signature == "Failed (in test_it.f)"


def test_pytest_without_tracebacks(tmp_path):
    verdict = under_pytest(tmp_path, "def test_a(): {}['k']", "--tb=no")
    assert verdict.signature == "KeyError: 'k' (in test_a)"


KERNEL_ASSERT = "a.cu:{0}: f: block: [{0},0,0], thread: [{0},0,0] Assertion `srcIndex < size` failed.\n"
TORCHRUN = traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ") + (
    "=========\nrepro.py FAILED\n---------\nFailures:\n[1]:\n  exitcode  : -15 (pid: 8)\n---------\n"
    "Root Cause (first observed failure):\n[0]:\n  exitcode  : {} (pid: 7)\n========="
)
LOGS = [
    ("", 139, "Segmentation fault (SIGSEGV)"),
    ("", -11, "Segmentation fault (SIGSEGV)"),
    ("", 0xC0000005, "Access violation (STATUS_ACCESS_VIOLATION)"),
    ("", -1073741571, "Stack overflow (STATUS_STACK_OVERFLOW)"),
    ("", 0xC0001234, "Windows exception (0xC0001234)"),
    ("", 124, "timeout"),
    ("Windows fatal exception: access violation\n", 1, "Access violation (STATUS_ACCESS_VIOLATION)"),
    (f"terminate called after throwing an instance of 'c10::Error'\n  what():  {ILLEGAL}\n", 134, ILLEGAL),
    ("terminate called after throwing an instance of 'std::out_of_range'\n  what():  at 7\n", 134,
     "std::out_of_range: at N"),
    ("free(): invalid pointer\nFatal Python error: Aborted\n", 134, "free(): invalid pointer"),
    ("a.out: a.c:9: main: Assertion `p != q' failed.\n", 134, "Assertion `p != q' failed"),
    ("thread 'main' panicked at src/a.rs:2:5:\nindex is 7\nnote: run with", 101, "panicked: index is N"),
    ("a.cu(12): error: no instance of f\na.cu(40): error: other\nmake: *** [all] Error 1", 2,
     "a.cu(N): error: no instance of f"),
    ("./a: symbol lookup error: /x/libb.so: undefined symbol: f", 127,
     "symbol lookup error: libb.so: undefined symbol: f"),
    ("".join(map(KERNEL_ASSERT.format, range(3))) + traceback("RuntimeError: CUDA error: device-side assert triggered"),
     1, "CUDA error: device-side assert triggered: `srcIndex < size`"),
    ("[rank1]:[E ProcessGroupNCCL.cpp:563] [Rank 1] Watchdog caught collective operation timeout: "
     "WorkNCCL(SeqNum=9, OpType=ALLREDUCE) ran for 600 milliseconds before timing out.\n" + TORCHRUN.format(-6), 1,
     "NCCL watchdog caught collective operation timeout: OpType=ALLREDUCE"),
    (TORCHRUN.format(-11), 1, "Segmentation fault (SIGSEGV)"),
    (traceback("KeyError: 'k'") + TORCHRUN.format(1), 1, "KeyError: 'k'"),
    (traceback(f"RuntimeError: {ILLEGAL}") + traceback("RuntimeError: cuDNN error: CUDNN_STATUS_MAPPING_ERROR"), 1, ILLEGAL),
]  # fmt: skip


@pytest.mark.parametrize(("log", "code", "signature"), LOGS)
def test_crashes_launchers_and_other_languages(log, code, signature):
    verdict = judged(log, code)
    assert (verdict.outcome, verdict.signature) == (Outcome.FAIL, signature)


@pytest.mark.parametrize(
    "words", ["segfault", "killed by signal 11 (stderr empty)", "exit code 139", "SIGSEGV"]
)
def test_a_persons_words_for_a_crash(words):
    assert judge_reported(words).signature == judged("", 139).signature


@pytest.mark.parametrize(
    "words", ["OOM", "CUDA out of memory. Tried to allocate 2 GiB", "uncorrectable ECC error"]
)
def test_a_reported_host_fault_is_no_evidence(words):
    assert judge_reported(words).outcome is Outcome.ERROR


@pytest.mark.parametrize(
    "unit", ["a", "1", " ", "/a", "a.", "_ ", "1,", "://", "\x1b[", "a-", "=", "E   x\n", "\n"]
)
def test_a_huge_repetitive_output_gets_a_short_verdict(unit):
    text = "ValueError: " + unit * (1_000_000 // len(unit))
    verdict = judged(text, on_gpu=True)
    assert 0 < len(verdict.signature) < 400
    assert len(judge_build("packages", text).reason) < 400
    assert scrub(text) == text


FRAGMENTS = [*traceback("KeyError: 'k'").split("\n"), "E   x", "E", "___ t ___", "  File \"a\", line 1", "=== a ===",
             "The above exception was the direct cause", "Fatal Python error: Aborted", "CalledProcessError: x"]  # fmt: skip


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text()), st.sampled_from([1, 134, 139]))
def test_any_output_gets_a_one_line_signature(lines, code):
    signature = judged("\n".join(lines), code).signature
    assert signature and "\n" not in signature


def test_a_wrong_call_keeps_its_counts(tmp_path):
    signature = python(tmp_path, "def load(a, b): pass\nload(1)").signature
    assert signature == "TypeError: load() missing 1 required positional argument: 'b'"


def test_an_escaped_character_is_no_path(tmp_path):
    assert r"character '\xe9' in" in python(tmp_path, "chr(0xE9).encode('ascii')").signature
