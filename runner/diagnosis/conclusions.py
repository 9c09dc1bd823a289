"""From the instrumented runs to a diagnosis. Records count only if the symptom showed in them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from runner.diagnosis import kernels, operators, sanitizer
from runner.diagnosis.recording import Recording
from runner.diagnosis.stacks import stacks
from runner.diagnosis.subject import Subject
from runner.model import FAILURE, Observation, Outcome
from runner.model.diagnosis import Diagnosis, Operator
from runner.wording import counted, series

BLOCKING, CONTROL = "blocking", "plain"  # ways to run that go with the instruments

_FIELDS = {
    "backtrace": ("backtrace", "stacks"),
    "operators": ("operator", "errors"),
    "kernels": ("kernels",),
    "sanitizer": ("sanitizer",),
    BLOCKING: ("blocking",),
}
_CHANCE = 0.03
_NO_TORCH = "No process imported torch, or its Python ignored PYTHONPATH."


@dataclass(frozen=True)
class Run:
    seen: Observation
    recording: Recording
    log: str


@dataclass(frozen=True)
class Trial:
    """Both cells' runs under one instrument."""

    bad: Sequence[Run]
    good: Sequence[Run] = ()


@dataclass(frozen=True)
class Setting:
    subject: Subject
    on_gpu: bool
    files: Sequence[str]  # the reproducer's own


class _NothingLearnt(Exception):
    """With the sentence that says why."""


class _Gone(_NothingLearnt):
    """The symptom did not show."""


def conclude(setting: Setting, trials: Mapping[str, Trial], skipped: Mapping[str, str]) -> Diagnosis:
    subject = setting.subject
    found: dict[str, Any] = {}
    notes: dict[str, tuple[str, ...]] = {name: (f"Skipped: {why}.",) for name, why in skipped.items()}
    gone = []
    for name in filter(_FIELDS.__contains__, trials):
        reader = _Reader(setting, trials[name])
        try:
            found |= getattr(reader, name)()
        except _NothingLearnt as why:
            reader.notes.append(str(why))
            gone += [name] * isinstance(why, _Gone)
        notes[name] = tuple(reader.notes)
    control = trials.get(CONTROL)
    is_reproduced = not gone or (control is not None and _shows(subject, control))
    hidden_by = []
    for name in gone if control else ():
        is_hidden, note = _without_instrument(subject, trials[name], trials[CONTROL])
        notes[name] += (note,)
        hidden_by += [name] * is_hidden
    return Diagnosis(
        subject.symptom,
        subject.failing,
        subject.passing,
        notes=notes,
        hidden_by=tuple(hidden_by),
        reproduced=is_reproduced or any(found.values()),
        changed=tuple(dict.fromkeys(_changes(subject, trials))),
        **found,
    )


def _without_instrument(subject: Subject, trial: Trial, control: Trial) -> tuple[bool, str]:
    """Whether it was the instrument, and not chance, that kept the symptom away; and the sentence on that."""
    if subject.symptom != FAILURE:
        shows = _shows(subject, control)
        return shows, f"With no instrument it {'does' if shows else 'does not either'}."
    runs, failures = len(control.bad), sum(subject.is_like_bad(run.seen) for run in control.bad)
    chance = math.comb(runs, failures) / math.comb(runs + len(trial.bad), failures)  # Fisher's test
    return chance < _CHANCE, f"With no instrument it showed in {failures} of {runs}."


def has_vanished(subject: Subject, trial: Trial) -> bool:
    """Whether the bad cell ran well, and showed no symptom."""
    return all(run.seen.outcome is Outcome.PASS for run in trial.bad) and not _shows(subject, trial)


def _shows(subject: Subject, trial: Trial) -> bool:
    bad = [run.seen for run in trial.bad if subject.is_like_bad(run.seen)]
    return subject.shows_in(bad, [run.seen for run in trial.good if run.seen.outcome is Outcome.PASS])


def with_earlier(new: Diagnosis, earlier: Diagnosis | None) -> Diagnosis:
    """Keeps what other instruments found before, if that was about the same cells."""
    if not earlier or len({(each.symptom, each.failing, each.passing) for each in (new, earlier)}) > 1:
        return new
    kept = [name for name in earlier.notes if name not in new.notes]
    return replace(
        new,
        notes={**earlier.notes, **new.notes},
        hidden_by=(*(name for name in earlier.hidden_by if name in kept), *new.hidden_by),
        changed=tuple(dict.fromkeys([*(earlier.changed if kept else ()), *new.changed])),
        **{field: getattr(earlier, field) for name in kept for field in _FIELDS.get(name, ())},
    )


def _changes(subject: Subject, trials: Mapping[str, Trial]) -> Iterator[str]:
    """What is not as in the stored run, for example because a cleaned environment was resolved anew."""

    def facts(seen: Observation) -> dict[str, str]:
        built = seen.environment
        system = {
            name: seen.resolved[name]
            for name in ("os", "glibc", "python", "gpu", "driver")
            if name in seen.resolved
        }
        return {**system, **(built.packages if built else {})}

    for trial in trials.values():
        for stored, runs in ((subject.bad, trial.bad), (subject.good, trial.good)):
            for run in (run for run in runs if run.seen.runs):
                then, now = facts(stored[0]), facts(run.seen)
                yield from (
                    f"{name} {then[name]} → {now[name]}"
                    for name in then
                    if now.get(name, then[name]) != then[name]
                )


class _Reader:
    """Has a method for each instrument, which gives its fields of the diagnosis."""

    def __init__(self, setting: Setting, trial: Trial) -> None:
        self._setting, self._subject, self._trial = setting, setting.subject, trial
        self._bad = [run for run in trial.bad if self._subject.is_like_bad(run.seen)]
        self._good = [run for run in trial.good if run.seen.outcome is Outcome.PASS]
        self.notes: list[str] = []

    def backtrace(self) -> dict[str, Any]:
        self._check_started()
        self._check_symptom()
        run = self._bad[0]
        if not (found := stacks(run.recording, run.log)):
            dumps = run.recording.facts.get("dumps")
            said = dumps and next((line for line in dumps[-1]["gdb"].splitlines() if line.strip()), "nothing")
            raise _NothingLearnt(
                f"gdb showed no stack; it said `{said}`." if dumps else "No process crashed or hung."
            )
        return {"backtrace": found[0].frames, "stacks": found}

    def operators(self) -> dict[str, Any]:
        bad, good = self._recordings()
        if any(each.noted("seeded") for each in bad):
            self.notes.append("The reproducer sets no seed for torch, so both cells were given the same one.")
        if not good:
            first = operators.first_nan(bad[0], None)
            self.notes.append(
                "With no passing run to compare, it only looked for the first NaN"
                + ("." if first else ", and found none.")
            )
            return {"operator": first}
        found = operators.compare(good, bad)
        if not found.compared:
            raise _NothingLearnt("The two cells have no operator in common.")
        self.notes += [_also(found.also)] if found.also else []
        self.notes += _extent(found, any(each.noted("cut") for each in (*bad, *good)))
        return {"operator": found.operator, "errors": tuple(found.errors)}

    def kernels(self) -> dict[str, Any]:
        bad, good = self._recordings()
        if not good:
            raise _NothingLearnt("There is no passing run to compare with.")
        if not all(map(kernels.times, (*bad, *good))):
            raise _NothingLearnt("torch's profiler recorded nothing in one of the runs.")
        found = kernels.compare(good, bad, self._subject, on_gpu=self._setting.on_gpu)
        if not (found.passing or found.failing):
            self.notes.append(f"Both cells run the same {'kernels' if found.on_gpu else 'operators'}.")
        return {"kernels": found}

    def sanitizer(self) -> dict[str, Any]:
        """An error counts however the run ended, since the sanitizer ends a kernel that it objects to."""
        self._check_started()
        failure = f"{self._subject.bad[0].signature} {self._subject.bad[0].excerpt}"
        bad, good = (
            [
                sanitizer.first_error(run.recording.facts.get("log", ""), failure, self._setting.files)
                for run in runs
            ]
            for runs in (self._trial.bad, self._trial.good)
        )
        if first := next(filter(None, bad), None):
            is_shared = any(
                each and (each.error, each.kernel) == (first.error, first.kernel) for each in good
            )
            return {"sanitizer": replace(first, in_passing=is_shared)}
        if why := sanitizer.refusal(self._trial.bad[0].recording.facts.get("log", "")):
            raise _NothingLearnt(f"compute-sanitizer checked nothing: {why}.")
        if self._bad or has_vanished(self._subject, self._trial):  # or it did not get as far as the symptom
            self.notes.append("It found no bad access to memory.")
        self._check_symptom()
        return {}

    def blocking(self) -> dict[str, Any]:
        self._check_started()
        self._check_symptom()
        return {"blocking": sanitizer.raising_line(self._bad[0].log)}

    def _check_started(self) -> None:
        for run in self._trial.bad:
            if problems := run.recording.noted("problem"):
                raise _NothingLearnt(f"Skipped: {problems[0]}.")
        if not any(run.recording.facts for run in self._trial.bad):
            raise _NothingLearnt(f"It could not run: {_ending(self._trial.bad)}.")

    def _check_symptom(self) -> None:
        runs, subject = self._trial.bad, self._subject
        if _shows(subject, self._trial):
            return
        if not has_vanished(subject, self._trial):
            raise _NothingLearnt(f"Under it the cell ended in another way: {_ending(runs)}.")
        what = "failure" if subject.symptom == FAILURE else "difference"
        raise _Gone(f"The {what} did not show in {counted(len(runs), 'run')}.")

    def _recordings(self) -> tuple[list[Recording], list[Recording]]:
        self._check_started()
        self._check_symptom()
        if not any(run.recording.processes for run in self._bad):
            raise _NothingLearnt(_NO_TORCH)
        problems = [problem for run in self._good for problem in run.recording.noted("problem")]
        good = [run.recording for run in self._good if run.recording.processes and not problems]
        if self._trial.good and not good:
            why = (
                problems[0] if problems else "it ran no operator" if self._good else _ending(self._trial.good)
            )
            self.notes.append(f"The passing cell gave no record: {why}.")
        return [run.recording for run in self._bad], good


def _ending(runs: Sequence[Run]) -> str:
    endings = (f"`{run.seen.signature}`" if run.seen.signature else run.seen.reason for run in runs)
    return series(dict.fromkeys(filter(None, endings)), "or", 2) or "it left no record"


def _also(operator: Operator) -> str:
    place = f"`{operator.name}`" + f" at `{operator.location}`" * bool(operator.location)
    if operator.kind == "dtype":
        return f"The results first differ at {place}, as {operator.dtype} against {operator.other}."
    return f"Later, a NaN or infinity that the passing cell lacks comes from {place}."


def _extent(found: operators.Comparison, is_cut: bool) -> Iterator[str]:
    """How far the comparison went, and what limits it."""
    share = f"{found.compared:,} of " * (found.compared < found.recorded) + counted(
        found.recorded, "operator"
    )
    yield f"Compared {share}" + ("." if found.operator else ", and none of those differs beyond the noise.")
    if is_cut:
        yield "The run is longer than the record; after its end, only NaNs were looked for."
    if call := found.lost_at:
        yield f"From `{call.name}` at `{call.line}` on, the two cells have no operator in common."
    if call := found.first_noisy:
        place = f"`{call.name}` at `{call.line}`"
        yield f"Two runs of the passing cell differ from {place} on, which may hide a later cause."
