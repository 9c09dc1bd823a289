"""A build's output while it runs: kept in the run's folder, and summed up in one line."""

import re
import time
from collections.abc import Callable, Iterable

from runner.build.script import STEP_HEADING
from runner.execute.capture import Capture
from runner.store.folder import Store
from runner.wording import byte_count

_SAVE_SECONDS = 1.0
_LONGEST_LINE = 1000
# uv announces each file of more than a megabyte, and a pull announces its layers in the same words.
_STARTED = re.compile(r"Downloading (\S+) .*?\(([\d.]+) ?([KMG])iB\)")
_FINISHED = re.compile(r"Downloaded (\S+)")


class BuildLog:
    def __init__(self, store: Store, name: str, secrets: Iterable[str], show: Callable[[str], None]) -> None:
        self.capture = Capture(secrets)
        self._store, self._name, self._show = store, name, show
        self._rest = b""
        self._step = self._status = ""
        self._sizes: dict[str, float] = {}
        self._finished: set[str] = set()
        self._saved_at = 0.0

    def write(self, data: bytes) -> None:
        self.capture.write(data)
        *lines, rest = (self._rest + data).split(b"\n")
        self._rest = rest[:_LONGEST_LINE]
        for line in lines:
            self._read(line.decode(errors="replace").strip())
        status = self._describe()
        if status != self._status or time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self.save()
        if status != self._status:
            self._status = status
            self._show(f"{self.capture.redact(status)}; log: {self._store.folder / self._name}")

    def save(self) -> str | None:
        """Writes the log, and returns its name. None if nothing has been printed."""
        self._saved_at = time.monotonic()
        text = self.capture.finish().text
        return self._store.write(self._name, text.encode()) if text else None

    def _read(self, line: str) -> None:
        if line.startswith(STEP_HEADING):
            self._step, self._sizes, self._finished = line.removeprefix(STEP_HEADING), {}, set()
        elif started := _STARTED.match(line):
            self._sizes[started[1]] = float(started[2]) * 1024 ** " KMG".index(started[3])
        elif finished := _FINISHED.match(line):
            self._finished.add(finished[1])

    def _describe(self) -> str:
        if not self._sizes:
            return self._step
        done = sum(size for name, size in self._sizes.items() if name in self._finished)
        return f"{self._step}, downloaded {byte_count(done)} of {byte_count(sum(self._sizes.values()))}"
