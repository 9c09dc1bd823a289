"""Builds an environment or runs a cell on one host, and judges and stores the result."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from threading import Event, Lock

from runner.agent import errors as agent_errors
from runner.agent.pauses import Pauses
from runner.backends.base import Job, Write
from runner.build.installer import without_local_paths
from runner.build.instructions import instructions, redacted
from runner.build.lock import render_lock
from runner.errors import BuildFailed, Cancelled, Displaced, NoHost, Unsupported
from runner.execute import checks
from runner.execute.build_log import BuildLog
from runner.execute.capture import Capture
from runner.execute.checks import GpuCheck, environment_after, false_label, resolved_values
from runner.execute.components import loaded_verdict
from runner.execute.conflicts import CachedConflict
from runner.execute.gpu_locks import GpuUse, lease
from runner.execute.hosts import ConnectedHost
from runner.execute.job import job_for
from runner.execute.results import collected, compared, files_to_return
from runner.execute.sharing import why_not_counted
from runner.execute.wrapper import Returned, Wanted, measured, wrapped
from runner.index.sources import index_problem
from runner.judge.build import judge_install, unlisted_package
from runner.judge.run import judge, judge_build
from runner.model import (
    Cell,
    Completion,
    Environment,
    Gpu,
    Matrix,
    Observation,
    Outcome,
    Placement,
    Recipe,
    Verdict,
)
from runner.plan.install_bugs import anew, before_installs, build_dependencies
from runner.store.folder import Store
from runner.store.records import Attempt

_TAIL = 4000
_SEEN_BY_CUDA = ("CUDA_", "NVIDIA_", "LD_", "PATH", "PYTHONPATH")


@dataclass(frozen=True)
class Assignment:
    """One run of a cell, with the host, environment and GPUs that it was given."""

    cell: Cell
    host: ConnectedHost
    placement: Placement
    environment: Environment
    gpus: tuple[Gpu, ...] = ()
    use: GpuUse = GpuUse.EXCLUSIVE
    # Taken on the scheduler's thread, so that runs which begin together keep their order.
    started: str = field(
        default_factory=lambda: datetime.now(timezone.utc).isoformat(timespec="microseconds")
    )


@dataclass(frozen=True)
class Result:
    """What a run showed, and whether it is worth another try."""

    observation: Observation
    host_fault: bool = False
    spoiled_by_sharing: bool = False


class Worker:
    """Builds and runs, from many threads. Lets `HostFault`, `GpusBusy` and `Cancelled` through."""

    def __init__(
        self, matrix: Matrix, store: Store, secrets: Mapping[str, str], cancel: Event, *, rebuild: bool
    ) -> None:
        self._matrix, self._store, self._secrets, self._cancel = matrix, store, secrets, cancel
        self._rebuild = rebuild
        self._checked: dict[object, GpuCheck] = {}
        self._checking: defaultdict[object, Lock] = defaultdict(Lock)
        self._warm: set[object] = set()
        self._instructed: set[object] = set()

    @property
    def timeout(self) -> float:
        return self._matrix.timeout

    @property
    def is_timed(self) -> bool:
        return self._matrix.is_timed

    @property
    def needs_own_gpus(self) -> bool:
        return self.is_timed or "gpu-memory" in self._matrix.measure

    def build(
        self, host: ConnectedHost, recipe: Recipe, show: Callable[[str], None]
    ) -> Environment | Verdict:
        """Builds the environment and stores its lock, or says why this host cannot have it."""
        name = f"{recipe.key}-{_slug(host.name)}"
        output = BuildLog(self._store, f"logs/build-{name}.log", host.sources.secrets, show)
        return self._make(host, before_installs(recipe) if recipe.is_tested else recipe, output, name)

    def _make(
        self, host: ConnectedHost, recipe: Recipe, output: BuildLog, name: str
    ) -> Environment | Verdict:
        try:
            try:
                environment = self._build(host, recipe, output)
            finally:
                log = output.save()
        except (BuildFailed, Unsupported, NoHost) as error:
            return replace(_error_verdict(error, output.capture, host, self._matrix, recipe), log=log)
        if recipe.steps or recipe.setup or recipe.checkout:
            sources = without_local_paths(host.sources) if recipe.base_image else host.sources
            lock = output.capture.redact(render_lock(recipe, environment, sources))
            self._store.write(f"locks/{name}.txt", lock.encode())
        return environment

    def _build(self, host: ConnectedHost, recipe: Recipe, output: BuildLog) -> Environment:
        if recipe.is_tested:
            return host.backend.build(recipe, output.write, self._cancel)
        capture = output.capture
        cached = CachedConflict.of(recipe, host)
        if self._rebuild:
            cached.remove()
        elif conflict := cached.read():
            capture.write(f"From an earlier run; --rebuild tries again.\n{conflict.output}".encode())
            raise conflict
        try:
            return host.backend.build(recipe, output.write, self._cancel, rebuild=self._rebuild)
        except BuildFailed as failure:
            cached.write(failure.step, capture.redact(failure.output))
            raise

    def run(self, work: Assignment) -> Result:
        """Runs the cell once, and stores the result before returning it."""
        host = work.host
        with lease(() if host.info.queues else work.gpus, host.backend.busy_gpus, work.use):
            number = self._store.next_number(work.cell)
            log = f"logs/{_slug('-'.join(work.cell.values()))}-{work.cell.key[:8]}-{number}.log"
            run = self._install_and_run if work.placement.recipe.is_tested else self._run
            attempt, result = run(work, number, log)
        seen = self._with_instructions(work, attempt.observation)
        self._store.record(replace(attempt, observation=seen, number=number))
        return result

    def _with_instructions(self, work: Assignment, seen: Observation) -> Observation:
        """Adds how to do it by hand, once for each environment. A failed install has none to share."""
        host, built = work.host, seen.environment
        key = (host, built.key if built else work.cell)
        if not seen.runs or key in self._instructed:
            return seen
        self._instructed.add(key)
        versions, site = built.packages if built else {}, host.config.site
        steps = instructions(
            self._matrix, work.cell, work.placement.recipe, versions, site, host.info.platform
        )
        return replace(seen, instructions=redacted(steps, self._capture(host).redact))

    def _run(self, work: Assignment, number: int, log: str) -> tuple[Attempt, Result]:
        job = job_for(
            self._matrix,
            work.cell,
            work.placement.recipe,
            work.environment,
            work.gpus,
            work.host.info.platform,
            self._store.run_id,
            self._secrets,
        )
        job = replace(job, name=f"{job.name}-{number}")
        return self._warm_up(work, job, log) or self._try(work, job, log)

    def _install_and_run(self, work: Assignment, number: int, log: str) -> tuple[Attempt, Result]:
        """For `bug_in: install`, where `work` comes with an environment that has no packages yet."""
        host, placement = work.host, work.placement
        recipe, name = anew(placement.recipe), f"{log.removesuffix('.log')}-install.log"
        output = BuildLog(self._store, name, host.sources.secrets, lambda _: None)
        built = self._make(host, recipe, output, f"{placement.recipe.key}-{_slug(host.name)}")
        text = output.capture.finish().text
        if isinstance(built, Environment) and (problem := false_label(placement.labels, built)):
            built = Verdict(Outcome.ERROR, reason=problem, log=name)
        if isinstance(built, Environment):
            work = replace(work, placement=replace(placement, recipe=recipe), environment=built)
            attempt, result = self._run(work, number, log)
        else:
            seen = replace(
                observation_of(work.cell, built, host.name),
                resolved={**placement.resolved, **resolved_values(Cell(), work.environment)},
                started=work.started,
                log_tail=text[-_TAIL:] or None,
            )
            attempt, result = Attempt(seen), Result(seen, built.host_fault)
        seen = replace(attempt.observation, built_with=build_dependencies(text))
        return replace(attempt, observation=seen), replace(result, observation=seen)

    def _warm_up(self, work: Assignment, job: Job, log: str) -> tuple[Attempt, Result] | None:
        """Runs a timed job once more if its environment is still cold. Only a command's failure counts."""
        key = (work.host, work.environment.key)
        with self._checking[key]:
            if not self.is_timed or key in self._warm:
                return None
            attempt, result = self._try(work, replace(job, name=f"{job.name}-warm"), log)
            ended = attempt.completion
            if ended is None or ended.exit_code or ended.timed_out:
                return attempt, result
            self._warm.add(key)
            return None

    def _try(self, work: Assignment, job: Job, log: str) -> tuple[Attempt, Result]:
        capture = self._capture(work.host)
        try:
            return self._attempt(work, job, capture, log)
        except (BuildFailed, Unsupported, NoHost) as error:
            return _without_run(work, _error_verdict(error, capture, work.host, self._matrix, job.recipe))
        except Cancelled:
            self._store.write(log, capture.finish().text.encode())  # what a hang had printed
            raise

    def _attempt(self, work: Assignment, job: Job, capture: Capture, log: str) -> tuple[Attempt, Result]:
        info = work.host.info
        check = self._check_gpu(work, job) if work.gpus and not info.queues else GpuCheck()
        if check.problem:
            crowded = _sharing_verdict(work, check.outcome, None, check.problem)
            return _without_run(work, crowded or check.verdict, spoiled_by_sharing=bool(crowded))
        labels = work.placement.labels
        tracing = bool(work.gpus or labels.components) and info.platform == "linux"
        wanted = Wanted(tracing, self._matrix.measure, files_to_return(self._matrix))
        script, job = job.script, wrapped(job, info.platform, wanted)
        job = checks.with_gpu_check(job, info.platform) if work.gpus and info.queues else job

        with closing(Returned(wanted, capture.write)) as returned:
            completion = self._run_unpaused(work.host, job, returned.write)
        output = capture.finish()
        self._store.write(log, output.text.encode())
        if work.gpus and info.queues:
            check = self._read_check(capture, job, work)
        libraries = tuple(capture.facts["library"])
        judged = judge(
            completion,
            output,
            expect=self._matrix.expect,
            metric=self._matrix.metric,
            on_gpu=bool(work.gpus),
            script=script,
        )
        environment = environment_after(work.environment, capture.facts["environment"])
        crowded = _sharing_verdict(work, judged.outcome, completion, output.text)
        verdict = (
            crowded
            or _gpu_verdict(judged, check, libraries if tracing else None)
            or _label_verdict(work, environment)
            or loaded_verdict(labels, environment, libraries, capture.facts["wheel"], judged)
            or judged
        )
        files, has_passed = returned.files(), verdict.outcome is Outcome.PASS
        observation = replace(
            observation_of(work.cell, verdict, work.host.name),
            metric=output.metric,
            resolved={
                **work.placement.resolved,
                **resolved_values(work.cell, environment),
                **check.resolved,
                **({"node": completion.node} if completion.node else {}),
            },
            environment=environment,
            libraries=libraries,
            measured=measured(capture.facts, wanted) if verdict.outcome.is_evidence else {},
            files=collected(self._matrix, files, capture, self._store),
            content=compared(self._matrix, output, files, capture, self._store) if has_passed else None,
            seconds=round(completion.seconds, 3),
            started=work.started,
            log=log,
            log_tail=output.text[-_TAIL:] or None,
        )
        # A stored completion is judged again on reading, without the script that a skip may rest on.
        raw = completion if verdict is judged and verdict.outcome is not Outcome.SKIP else None
        attempt = Attempt(observation, completion=raw, expected=output.expected, on_gpu=bool(work.gpus))
        return attempt, Result(observation, verdict.host_fault, spoiled_by_sharing=bool(crowded))

    def _run_unpaused(self, host: ConnectedHost, job: Job, write: Write) -> Completion:
        """Runs the job. While this process is paused, a job that prints waits for it, and may time out."""
        pauses = Pauses()
        completion = host.backend.run(job, write, self._cancel)
        if (completion.exit_code or completion.timed_out) and not host.info.queues:
            try:
                pauses.check(completion.seconds)
            except agent_errors.Displaced as pause:
                raise Displaced(*pause.args) from pause
        return completion

    def _check_gpu(self, work: Assignment, job: Job) -> GpuCheck:
        """Checks the job's GPUs. Importing torch takes seconds, so a pass holds for later runs like it."""
        variables = sorted(item for item in job.variables.items() if item[0].startswith(_SEEN_BY_CUDA))
        key = (work.host, work.environment.key, work.placement.labels.torch_cuda, work.gpus, *variables)
        with self._checking[key]:  # runs that share a GPU need one check between them
            if key in self._checked:
                return self._checked[key]
            capture = self._capture(work.host)
            probe = checks.gpu_check_job(job, work.host.info.platform)
            work.host.backend.run(replace(probe, name=f"{job.name}-gpu"), capture.write, self._cancel)
            capture.finish()
            check = self._read_check(capture, job, work)
            if not check.problem:
                self._checked[key] = check
            return check

    def _read_check(self, capture: Capture, job: Job, work: Assignment) -> GpuCheck:
        asked, labels, by_uuid = work.cell.get("gpu"), work.placement.labels, not work.host.info.queues
        return checks.read_check(
            capture.facts, job, asked, labels, by_uuid=by_uuid, expect=self._matrix.expect
        )

    def _capture(self, host: ConnectedHost) -> Capture:
        metric = self._matrix.metric
        secrets = (*host.sources.secrets, *self._secrets.values())
        return Capture(secrets, self._matrix.expect, metric.pattern if metric else None)


def observation_of(cell: Cell, verdict: Verdict, host: str | None = None) -> Observation:
    return Observation(
        cell,
        verdict.outcome,
        runs=int(verdict.outcome.is_evidence),
        failures=int(verdict.outcome is Outcome.FAIL),
        signature=verdict.signature,
        reason=verdict.reason,
        excerpt=verdict.excerpt,
        host=host,
        log=verdict.log,
        is_expected=verdict.is_expected,
    )


def _without_run(
    work: Assignment, verdict: Verdict, *, spoiled_by_sharing: bool = False
) -> tuple[Attempt, Result]:
    observation = replace(observation_of(work.cell, verdict, work.host.name), environment=work.environment)
    return Attempt(observation), Result(observation, verdict.host_fault, spoiled_by_sharing)


def _sharing_verdict(
    work: Assignment, outcome: Outcome, completion: Completion | None, text: str
) -> Verdict | None:
    """An error, if the result may come from sharing the GPU."""

    def others() -> str:
        busy = work.host.backend.busy_gpus()
        return ", ".join(busy[gpu.id] for gpu in work.gpus if gpu.id in busy)

    reason = why_not_counted(work.use, outcome, completion, text, others)
    return Verdict(Outcome.ERROR, reason=reason) if reason else None


def _gpu_verdict(verdict: Verdict, check: GpuCheck, libraries: Sequence[str] | None) -> Verdict | None:
    """An error, if the run did not use the GPU on its label."""
    if check.problem:
        return check.verdict
    watched = check.saw_cuda_driver and libraries is not None
    if (
        verdict.outcome is Outcome.PASS
        and watched
        and not any("/libcuda.so" in each for each in libraries or ())
    ):
        return Verdict(Outcome.ERROR, reason="exited 0 without loading the CUDA driver, so it ran on the CPU")
    return None


def _label_verdict(work: Assignment, environment: Environment) -> Verdict | None:
    """An error, if the script installed packages that make its label false."""
    problem = environment is not work.environment and false_label(work.placement.labels, environment)
    return Verdict(Outcome.ERROR, reason=f"`run` changed the packages: {problem}") if problem else None


def _error_verdict(
    error: Exception, capture: Capture, host: ConnectedHost, matrix: Matrix, recipe: Recipe
) -> Verdict:
    if isinstance(error, BuildFailed):
        output = capture.redact(error.output)
        verdict = judge_build(error.step, output)
        package = verdict.outcome is Outcome.UNBUILDABLE and unlisted_package(error.output)
        if problem := package and index_problem(host.sources, package):
            return replace(verdict, outcome=Outcome.ERROR, reason=f"{error.step}: {problem}", host_fault=True)
        return judge_install(verdict, error.step, output, matrix.expect, is_tested=recipe.is_tested)
    outcome = Outcome.UNSUPPORTED if isinstance(error, Unsupported) else Outcome.NO_HOST
    return Verdict(outcome, reason=capture.redact(str(error)))


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "-", text).strip(".-")[:60] or "cell"
