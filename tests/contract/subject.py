"""The reproducer that the contract runs: `python subject.py ACTION [ARGUMENT...]`, on any platform."""

import faulthandler
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def report(value):
    print("report", json.dumps(value))


def exit_with(code):
    print("to standard output", flush=True)
    print("to standard error", file=sys.stderr, flush=True)
    sys.exit(int(code))


def segfault():
    # On Windows the first only raises a signal, and ctypes would turn a bad read into an exception.
    faulthandler._read_null() if os.name == "nt" else faulthandler._sigsegv()


def linger(_marker):
    time.sleep(300)


def abandon_child(marker):
    subprocess.Popen([sys.executable, __file__, "linger", marker], start_new_session=True)


def hang(marker):
    abandon_child(marker)
    print("about to hang", flush=True)
    linger(marker)


def set_up():
    Path("made-by-setup").write_text(os.environ["SETUP_VALUE"])


def read_and_spoil(*names):
    report({"texts": [Path(name).read_text() for name in names], "spoiled": Path("spoiled").exists()})
    for name in (*names, "spoiled"):
        Path(name).write_text("spoiled")


def variables(*names):
    report({name: os.environ.get(name) for name in names})


def hears_interrupts():
    report(signal.getsignal(signal.SIGINT) is signal.default_int_handler)


def standard_input():
    report(sys.stdin.read())


def chatter():
    sys.stdout.buffer.write(b"first \xff\x00\n" + (b"x" * 99 + b"\n") * 20_000 + b"last, unfinished")


def produce(size, code):
    held = b"x" * (100 << 20)
    Path("it's here.bin").write_bytes(bytes(range(256)) * (int(size) // 256))
    time.sleep(0.3)
    exit_with(code if held else 0)


def version_of(module):
    report(__import__(module).__version__)


globals()[sys.argv[1]](*sys.argv[2:])
