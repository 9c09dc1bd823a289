"""Starts an instrument when a process imports torch. `sitecustomize` calls `install`."""

import contextlib
import importlib
import importlib.util
import json
import os
import sys
import time
from typing import Any

from . import ORDER


class Journal:
    """One process's records, a line each. Unbuffered, so that a crash loses none."""

    def __init__(self, folder: str) -> None:
        self._folder, self._pid, self._file = folder, 0, -1
        self._forks = 0
        self._name = " ".join([os.environ.get("RANK", ""), *map(os.path.basename, sys.argv[:1])]).strip()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._count_fork, after_in_child=self._rename)

    def _count_fork(self) -> None:
        self._forks += 1

    def _rename(self) -> None:
        self._name += f", child {self._forks}"

    def write(self, record: object) -> None:
        if self._pid != os.getpid():
            self._pid = os.getpid()
            path = f"{self._folder}/{time.time():020.6f}-{self._pid}.journal"
            self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            self.write(self._name)
        os.write(self._file, json.dumps(record, separators=(",", ":")).encode() + b"\n")


class _TorchFinder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, self)  # a library may only be asking whether torch is there
        if spec is not None and spec.origin:
            load = spec.loader.exec_module

            def load_and_start(module: Any) -> None:
                load(module)
                if module.__name__ == name and self in sys.meta_path:
                    sys.meta_path.remove(self)
                    _start(module)

            spec.loader.exec_module = load_and_start
        return spec


def _start(torch: Any) -> None:
    order = json.loads(os.environ[ORDER])
    journal = Journal(order["folder"])
    try:
        importlib.import_module("." + order["name"], __package__).start(torch, journal, order)
    except Exception as error:
        journal.write({"problem": f"it does not work with torch {torch.__version__}: {error}"})


def install(archive: str) -> None:
    sys.path[:] = [folder for folder in sys.path if folder != archive]
    if ORDER in os.environ:
        sys.meta_path.insert(0, _TorchFinder())
    ours = sys.modules.pop("sitecustomize")
    with contextlib.suppress(ImportError):
        importlib.import_module("sitecustomize")  # the environment's own, which ours hides
    sys.modules.setdefault("sitecustomize", ours)
