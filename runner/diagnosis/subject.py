"""What to diagnose in a run: the symptom, the nearest cells with and without it, and the instruments."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from runner.analysis.errors import read_alike
from runner.errors import InputError
from runner.judge.signatures.exits import announced_crash, mentioned_crash
from runner.judge.signatures.failure import TIMEOUT
from runner.model import FAILURE, OUTPUT, Cell, Observation, Outcome, Report

Runs = Sequence[Observation]

_MISSED = 0.03  # how often a flaky failure may hide from all its tries
_FEWEST_TRIES, _MOST_TRIES = 5, 12
_SHARE_LEFT = 1 / 3  # of a number's difference, below which it has gone
_CUDA_ERROR = re.compile(
    r"(?i)\bcu(da|blas|dnn|fft|sparse|solver)\w*?[ _]?(error|status|fail)|\[cuda\]|device-side|illegal memory"
)


@dataclass(frozen=True)
class Subject:
    """For a number or an output, `bad` is the cell where it is higher or differs."""

    symptom: str
    bad: Runs  # the cell's stored runs, the best example first
    good: Runs  # empty where no cell is free of the symptom
    expects: bool = False  # the matrix has `expect`, so every `fail` is the bug

    @property
    def failing(self) -> Cell:
        return self.bad[0].cell

    @property
    def passing(self) -> Cell | None:
        return self.good[0].cell if self.good else None

    @property
    def is_number(self) -> bool:
        return self.symptom not in (FAILURE, OUTPUT)

    @property
    def is_hang(self) -> bool:
        return self._signature == TIMEOUT

    @property
    def is_cuda_error(self) -> bool:
        return bool(_CUDA_ERROR.search(self._signature))

    @property
    def may_be_slower(self) -> bool:
        return self.symptom in ("time", "metric") or self._signature.startswith("metric")

    @property
    def rise(self) -> float | None:
        """Of a number, from the good cell to the bad one."""
        return self._rise(self.bad, self.good)

    @property
    def tries(self) -> int:
        """How many runs of the bad cell are nearly sure to show its symptom."""
        if self.symptom != FAILURE:
            return 2
        rate = sum(seen.failures for seen in self.bad) / len(self.bad)
        needed = math.ceil(math.log(_MISSED) / math.log(1 - rate)) if 0 < rate < 1 else 0
        return min(max(needed, _FEWEST_TRIES), _MOST_TRIES)

    @property
    def _signature(self) -> str:
        return self.bad[0].signature or ""

    def is_like_bad(self, seen: Observation) -> bool:
        """Whether a new run of the bad cell ended as the stored one did."""
        if self.symptom != FAILURE:
            return seen.outcome is Outcome.PASS
        example = self.bad[0]
        is_same = self.expects or seen.signature == example.signature or read_alike(seen, example)
        return seen.outcome is Outcome.FAIL and is_same

    def shows_in(self, bad: Runs, good: Runs) -> bool:
        """Whether new runs, which ended as the stored ones did, still differ as those do."""
        if self.symptom == FAILURE or not (bad and good):
            return bool(bad)
        if self.symptom == OUTPUT:
            before, after = ({seen.content and seen.content.digest for seen in runs} for runs in (good, bad))
            return bool(after - before)
        now, then = self._rise(bad, good), self.rise
        return now is None or then is None or now >= _SHARE_LEFT * then

    def instruments(self, *, on_gpu: bool) -> list[str]:
        """Those that suit the symptom."""
        if self.is_hang or mentioned_crash([self._signature]):
            return ["backtrace", *(["sanitizer"] if on_gpu and self.is_cuda_error else [])]
        # A child may have crashed, of which the failure only tells that it is gone.
        crashed = ["backtrace"] * any(map(announced_crash, (self.bad[0].log_tail or "").splitlines()))
        if on_gpu and self.is_cuda_error:
            return [*crashed, "sanitizer"]
        built = self.bad[0].environment
        names = ["operators", "kernels"] if built and "torch" in built.packages else []
        if self.is_number:  # a `metric` may be a result; the other numbers are costs
            return names if self.symptom == "metric" else names[1:]
        return crashed + names[: 2 if self.good else 1] + ["sanitizer"] * on_gpu

    def _rise(self, bad: Runs, good: Runs) -> float | None:
        high, low = (
            [
                n
                for seen in runs
                if (n := {**seen.measured, "metric": seen.metric}.get(self.symptom)) is not None
            ]
            for runs in (bad, good)
        )
        return median(high) - median(low) if high and low else None


def subject_of(report: Report) -> Subject:
    """Of the report's first result."""

    def between(symptom: str, bad: Cell, good: Cell | None, signature: str | None = None) -> Subject:
        ran = [seen for seen in report.evidence.observations if seen.runs]
        failing = sorted(
            (seen for seen in ran if seen.cell == bad),
            key=lambda seen: (bool(seen.failures) != (symptom == FAILURE), seen.signature != signature),
        )
        passing = [seen for seen in ran if seen.cell == good and not seen.failures]
        return Subject(symptom, failing, passing, report.evidence.expect is not None)

    for finding in report.findings:
        if found := finding.difference:
            return between(FAILURE, found.failing, found.passing, finding.signature)
        if finding.failing:
            return between(FAILURE, finding.failing[0], None, finding.signature)
    if report.comparison and (found := report.comparison.difference):
        return between(OUTPUT, found.failing, found.passing)
    for shift in report.shifts:
        if found := shift.difference:
            return between(shift.metric, found.failing, found.passing)
    raise InputError(
        "there is nothing to diagnose: no cell failed, no number moved and no output differs",
        report.evidence.folder,
    )
