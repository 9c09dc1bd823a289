"""People quote one error in many ways: with or without its class, its full stop, or its second half."""

from __future__ import annotations

import re
from dataclasses import replace

from runner.model import Evidence

_MOST_WORDINGS = 300  # every pair is compared


def with_fullest_quotes(evidence: Evidence) -> Evidence:
    """Each error of a row gathered by hand becomes the one fuller error that it is a part of, if any."""
    failed = [seen for seen in evidence.observations if seen.failures and seen.signature]
    wordings = sorted({str(seen.signature) for seen in failed}, key=lambda text: (-len(text), text))
    if not 1 < len(wordings) <= _MOST_WORDINGS:
        return evidence
    measured = {seen.signature for seen in failed if seen.host}
    fullest: dict[str | None, str] = {}
    for text in wordings:
        whole = {fullest[other] for other in wordings if other in fullest and _is_part(text, other)}
        fullest[text] = whole.pop() if len(whole) == 1 and text not in measured else text
    observations = (
        replace(seen, signature=fullest[seen.signature]) if seen.failures and seen.signature else seen
        for seen in evidence.observations
    )
    return replace(evidence, observations=tuple(observations))


def _is_part(short: str, full: str) -> bool:
    words, others = (re.findall(r"\w+", text.lower()) for text in (short, full))
    return bool(words) and f" {' '.join(words)} " in f" {' '.join(others)} "
