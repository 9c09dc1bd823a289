"""Decides whether a stored run can be resumed, and which of its results still hold."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from runner.axes.space import Space
from runner.files import file_digest
from runner.model import COMMIT, Environment, Evidence, Matrix, Observation, Outcome
from runner.store.records import StoredRun

_RAN = (Outcome.PASS, Outcome.FAIL, Outcome.SKIP, Outcome.OTHER)


def what_changed(earlier: StoredRun, matrix: Matrix, env: Sequence[str]) -> str | None:
    """What the stored run had that is different now, and would make old and new cells differ by no axis."""
    if matrix.metric and (then := earlier.start.evidence.metric):  # stored runs are judged by the new bounds
        matrix = replace(matrix, metric=replace(matrix.metric, min=then.min, max=then.max))
    if earlier.start.reproducer != reproducer_digest(matrix):
        return "another command, files or packages"
    ran = [attempt for attempt in earlier.attempts if attempt.observation.outcome in _RAN]
    if label := _changed_extra(earlier, matrix, [attempt.observation for attempt in ran]):
        return f'another definition of the extra "{label}"'
    for seen in (attempt.observation for attempt in ran if matrix.repo):
        ref, built = seen.cell.get(COMMIT, ""), seen.environment and seen.environment.commit
        if built and matrix.repo and matrix.repo.commits.get(ref, built) != built:
            return f"{ref} at {built[:8]}"
    evidence = earlier.start.evidence
    passed = {name for flag, name in zip(evidence.flags, evidence.flags[1:], strict=False) if flag == "--env"}
    if ran and passed != set(env):
        return " ".join(f"--env {name}" for name in sorted(passed)) or "no --env"
    if evidence.timeout in (None, matrix.timeout):
        return None
    has_hang = any(attempt.completion and attempt.completion.timed_out for attempt in ran)
    longest = max((attempt.observation.seconds or 0 for attempt in ran), default=0)
    return f"a timeout of {evidence.timeout:g} s" if has_hang or longest > matrix.timeout else None


def reproducer_digest(matrix: Matrix) -> str:
    """What results depend on beyond their cell. Stored runs are compared by it: never change its form."""
    scripts = [(script.linux, script.windows) for script in (matrix.run, matrix.setup) if script]
    metric = matrix.metric and (matrix.metric.pattern, matrix.metric.min, matrix.metric.max)
    files = [(name, file_digest(path)) for name, path in sorted(matrix.files.items())]
    # Keys of later releases count only where they are set. Tolerances apply when results are read.
    later: dict[str, object] = {
        "measure": sorted(matrix.measure),
        "compare": matrix.compare and [matrix.compare.file],
    }
    later["bug_in"] = matrix.bug_in != "run" and matrix.bug_in
    later |= {"project": matrix.project, "conda": matrix.conda}
    later["requires_python"] = matrix.requires_python
    later["override"] = sorted(matrix.override)
    repo = matrix.repo
    later["repo"] = repo and (repo.name, repo.install, repo.wheels, sorted(repo.keep.items()))
    return _digest(
        scripts, matrix.expect, metric, files, matrix.packages, matrix.apt, sorted(matrix.env.items()),
        sorted(matrix.axes), matrix.flavor, matrix.gpus, matrix.memory, matrix.shm, matrix.offline,
        *(item for item in later.items() if item[1]),
    )  # fmt: skip


def extra_digests(matrix: Matrix) -> dict[str, str]:
    """What each `extra` label stands for. Only a digest is stored, since an index URL may hold a login."""
    return {
        label: _digest(extra.packages, extra.index, extra.no_deps, extra.no_build_isolation)
        for label, extra in matrix.extras.items()
    }


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _changed_extra(earlier: StoredRun, matrix: Matrix, ran: Sequence[Observation]) -> str | None:
    """The label of an extra that has results and is defined differently now."""
    then, now = earlier.start.extras, extra_digests(matrix)
    for seen in ran:
        if (label := seen.cell.get("extra")) not in now:
            continue
        if label in then:
            if then[label] != now[label]:
                return str(label)
        # Version 0.1.0 stored no digests, but it did store what each environment had.
        elif seen.environment and any(
            _lacks(seen.environment, text) for text in matrix.extras[label].packages
        ):
            return str(label)
    return None


def _lacks(environment: Environment, requirement: str) -> bool:
    """Whether the environment certainly does not meet the requirement."""
    try:
        wanted = Requirement(requirement)
        version = environment.packages.get(canonicalize_name(wanted.name))
        return not (wanted.marker or (version and wanted.specifier.contains(version, prereleases=True)))
    except (InvalidRequirement, InvalidVersion):
        return False


def finished(stored: StoredRun, space: Space, run: Evidence, *, rebuild: bool) -> Iterator[Observation]:
    """The results that --resume keeps. Cells with an error or no host run again: the cause may be gone."""
    for observation in (attempt.observation for attempt in stored.attempts):
        if observation.cell not in space:
            continue
        if observation.outcome in _RAN:
            yield observation
        elif observation.outcome is Outcome.UNBUILDABLE and not rebuild:
            yield from [observation] * (1 if run.mode.is_sample else run.repeat)
