"""Tell an environment that cannot exist from a build that the host or the network spoiled."""

from __future__ import annotations

from runner.analysis import faults
from runner.analysis.signatures.failure import tail_excerpt
from runner.analysis.signatures.lines import read_lines, said
from runner.model import Outcome, Verdict


def judge_build(step: str, output: str) -> Verdict:
    lines = read_lines(output)
    texts = said(lines)
    if sighting := faults.find_fault(texts):
        return Verdict(Outcome.ERROR, reason=sighting.reason, excerpt=tail_excerpt(lines), host_fault=True)
    reason = f"{step}: {faults.quote(' '.join(texts[-3:]))}"
    return Verdict(Outcome.UNBUILDABLE, reason=reason, excerpt=tail_excerpt(lines))
