"""`diagnose`: runs the nearest cells of a stored run under instruments, and adds what they show to it."""

import contextlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from runner.agent.instruments import RESULT
from runner.analysis.analyse import analyse
from runner.app.context import Options, RunContext
from runner.app.run import files_taken, passed_variables, tell_folder, working_hosts
from runner.app.shrink import stored_report
from runner.app.stored import context_of_run
from runner.diagnosis.conclusions import (
    BLOCKING,
    CONTROL,
    Run,
    Setting,
    Trial,
    conclude,
    has_vanished,
    with_earlier,
)
from runner.diagnosis.recording import Recording
from runner.diagnosis.sentence import TOOLS
from runner.diagnosis.subject import Subject, subject_of
from runner.errors import InputError
from runner.execute.hosts import ConnectedHost
from runner.execute.instruments import InstrumentRouter, instrumented, parts_of, under
from runner.execute.scheduler import Scheduler
from runner.execute.worker import Worker
from runner.model import FAILURE, Cell, Evidence, Matrix, Observation, Report
from runner.model.diagnosis import INSTRUMENTS, Diagnosis
from runner.paths import DIAGNOSIS
from runner.plan.request import needs_gpu
from runner.report.formats import render
from runner.search.reruns import Reruns, Wanted
from runner.store.folder import Store
from runner.wording import quote, suggestion

_PASSING_RUNS = {"operators": 2, "kernels": 2, "sanitizer": 1}  # a second run gives the noise
_CONTROL_RUNS = 4  # failures, against none under an instrument


def diagnose(
    run: Path,
    options: Options,
    instruments: Sequence[str] = (),
    only: Sequence[str] = (),
    start: Sequence[str] = (),
) -> Report:
    """The run's report, with its diagnosis. `only` and `start` choose the cells, as --only and --from do."""
    for name in instruments:
        if name not in INSTRUMENTS:
            raise InputError(f"--with: there is no instrument {quote(name)}; {suggestion(name, INSTRUMENTS)}")
    context, evidence = context_of_run(run, options.hosts)
    if context.matrix.bug_in == "install":
        raise InputError("this failure is in the install, and the instruments only look inside `run`", run)
    _check_variables(evidence, options)
    folder = Path(str(evidence.folder))
    subject = subject_of(stored_report(folder, only, start))
    with contextlib.closing(Store(folder, resume=True)) as store:
        assert store.earlier is not None
        found = _diagnosis(context, options, evidence, subject, instruments)
        store.record_diagnosis(with_earlier(found, store.earlier.diagnosis))
        report = analyse(replace(store.earlier.evidence(), folder=str(folder)))
        store.replace("results.json", render(report, "json"))
        store.replace("report.md", render(report, "md"))
    tell_folder(folder, options)
    return report


def suits(matrix: Matrix, report: Report) -> bool:
    """Whether the report has a symptom, and an instrument can tell more about it."""
    try:
        subject = subject_of(report)
    except InputError:
        return False
    return bool(subject.instruments(on_gpu=needs_gpu(matrix, subject.failing)))


def _check_variables(evidence: Evidence, options: Options) -> None:
    flags = evidence.flags
    had = [name for flag, name in zip(flags[::2], flags[1::2], strict=False) if flag == "--env"]
    if missing := [f"--env {name}" for name in had if name not in options.env]:
        raise InputError(f"this run had {' '.join(missing)}; add that here too", evidence.folder)


def _diagnosis(
    context: RunContext, options: Options, evidence: Evidence, subject: Subject, asked: Sequence[str]
) -> Diagnosis:
    on_gpu = needs_gpu(context.matrix, subject.failing)
    setting = Setting(subject, on_gpu, tuple(context.matrix.files))
    chosen = list(dict.fromkeys(asked)) or subject.instruments(on_gpu=on_gpu)
    reasons = {"sanitizer": None if on_gpu else "the cell has no GPU"}
    if subject.passing is None:
        reasons["kernels"] = "no cell passes, so there is nothing to compare with"
    elif needs_gpu(context.matrix, subject.passing) != on_gpu:
        reasons["kernels"] = "only one of the two cells has a GPU"
    skipped = {name: why for name in chosen if (why := reasons.get(name))}
    chosen = [name for name in chosen if name not in skipped]
    chosen += [BLOCKING] * ("sanitizer" in chosen and subject.is_cuda_error)
    if not chosen:
        return conclude(setting, {}, skipped)
    with (
        files_taken(context.matrix) as matrix,
        working_hosts(context, options) as hosts,
        contextlib.closing(Store(Path(str(evidence.folder), DIAGNOSIS), resume=False)) as store,
    ):
        store.start(replace(evidence, observations=(), diagnosis=None), "instrumented")
        runner = _Runner(
            replace(context, matrix=matrix), options, hosts, store, setting, evidence.observations
        )
        try:
            trials = runner.trials(chosen)
            # Only a run without any instrument can tell that it was the instrument that hid the symptom.
            if any(has_vanished(subject, trial) for trial in trials.values()):
                trials |= runner.trials([CONTROL])
        finally:
            store.drop_records()
    return conclude(setting, trials, skipped)


class _Runner:
    """Runs the subject's cells, with a store of their own, so that they never become evidence."""

    def __init__(
        self,
        context: RunContext,
        options: Options,
        hosts: Sequence[ConnectedHost],
        store: Store,
        setting: Setting,
        earlier: Sequence[Observation],
    ) -> None:
        self._options, self._hosts, self._store = options, hosts, store
        self._subject = subject = setting.subject
        examples = {runs[0].cell: runs[0] for runs in (subject.good, subject.bad) if runs}
        self._router = InstrumentRouter(context.matrix, context.planner(), hosts, earlier, examples)
        self._matrix = instrumented(
            context.matrix, on_gpu=setting.on_gpu, keeps_numbers=subject.is_number or subject.may_be_slower
        )

    def trials(self, instruments: Sequence[str]) -> dict[str, Trial]:
        options, subject, cancel = self._options, self._subject, threading.Event()
        strategy = Reruns({cell: runs for name in instruments for cell, runs in self._wanted(name).items()})
        worker = Worker(self._matrix, self._store, passed_variables(options.env), cancel, rebuild=False)
        progress, name = options.progress, options.progress.name
        progress.name = _name
        progress.planned(None)
        try:
            Scheduler(
                self._hosts,
                self._router,
                worker,
                self._store,
                progress,
                cancel,
                options.jobs,
                options.share_gpu,
            ).run(strategy, options.allowance)
        finally:
            progress.name = name

        def runs(name: str, cell: Cell | None) -> list[Run]:
            return [] if cell is None else list(map(self._read, strategy.seen[under(name, cell)]))

        return {name: Trial(runs(name, subject.failing), runs(name, subject.passing)) for name in instruments}

    def _wanted(self, name: str) -> Mapping[Cell, Wanted]:
        subject = self._subject
        runs = _PASSING_RUNS.get(name, 0 if subject.symptom == FAILURE else 2)
        # The sanitizer ends a run at its first error, which need not look like the failure.
        counts = subject.is_like_bad if name != "sanitizer" or subject.symptom != FAILURE else _has_failed
        wanted = {
            under(name, subject.failing): Wanted(
                _CONTROL_RUNS if name == CONTROL else max(runs, 1), subject.tries, counts
            )
        }
        if subject.passing is not None:
            wanted[under(name, subject.passing)] = Wanted(runs, runs, bool)
        return wanted

    def _read(self, seen: Observation) -> Run:
        recorded, log = (
            (self._store.folder / name).read_text(encoding="utf-8", errors="replace") if name else ""
            for name in (seen.files.get(RESULT), seen.log)
        )
        return Run(seen, Recording.parse(recorded), log)


def _has_failed(seen: Observation) -> bool:
    return seen.signature is not None


def _name(cell: Cell) -> str:
    instrument, plain = parts_of(cell)
    tool = TOOLS.get(instrument, "no instrument").strip("`")
    return plain.describe() + f" under {tool}" * bool(instrument)
