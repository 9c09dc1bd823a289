"""Which results of a stored run still hold when it is resumed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence

from runner.axes.space import Space
from runner.model import Evidence, Matrix, Observation, Outcome
from runner.store.records import StoredRun

_RAN = (Outcome.PASS, Outcome.FAIL, Outcome.SKIP, Outcome.OTHER)


def what_changed(earlier: StoredRun, reproducer: str, timeout: float, env: Sequence[str]) -> str | None:
    """What the run had that is different now, and would make old and new cells differ by no axis."""
    if earlier.start.reproducer != reproducer:
        return "another command, files or packages"
    ran = [attempt for attempt in earlier.attempts if attempt.observation.outcome in _RAN]
    evidence = earlier.start.evidence
    passed = {name for flag, name in zip(evidence.flags, evidence.flags[1:], strict=False) if flag == "--env"}
    if ran and passed != set(env):
        return " ".join(f"--env {name}" for name in sorted(passed)) or "no --env"
    if evidence.timeout in (None, timeout):
        return None
    has_hang = any(attempt.completion and attempt.completion.timed_out for attempt in ran)
    longest = max((attempt.observation.seconds or 0 for attempt in ran), default=0)
    return f"a timeout of {evidence.timeout:g} s" if has_hang or longest > timeout else None


def reproducer_digest(matrix: Matrix) -> str:
    """What results depend on beyond their cell. Stored runs are compared by it: never change its form."""
    scripts = [(script.linux, script.windows) for script in (matrix.run, matrix.setup) if script]
    metric = matrix.metric and (matrix.metric.pattern, matrix.metric.min, matrix.metric.max)
    files = [
        (name, hashlib.sha256(path.read_bytes()).hexdigest()) for name, path in sorted(matrix.files.items())
    ]
    parts = (
        scripts, matrix.expect, metric, files, matrix.packages, matrix.apt, sorted(matrix.env.items()),
        sorted(matrix.axes), matrix.flavor, matrix.gpus, matrix.memory, matrix.shm, matrix.offline,
    )  # fmt: skip
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def finished(stored: StoredRun, space: Space, run: Evidence, *, rebuild: bool) -> Iterator[Observation]:
    """What --resume does not do again. Errors and missing hosts may have been mended, so those are."""
    for observation in (attempt.observation for attempt in stored.attempts):
        if observation.cell not in space:
            continue
        if observation.outcome in _RAN:
            yield observation
        elif observation.outcome is Outcome.UNBUILDABLE and not rebuild:
            yield from [observation] * (1 if run.mode.is_sample else run.repeat)
