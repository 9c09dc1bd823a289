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
    words = {text: _spaced_words(text) for text in wordings}
    fullest: dict[str | None, str] = {}
    for text in wordings:
        whole = {fullest[other] for other in wordings if other in fullest and words[text] in words[other]}
        is_quote = len(whole) == 1 and words[text].strip() and text not in measured
        fullest[text] = whole.pop() if is_quote else text
    observations = (
        replace(seen, signature=fullest[seen.signature]) if seen.failures and seen.signature else seen
        for seen in evidence.observations
    )
    return replace(evidence, observations=tuple(observations))


def _spaced_words(text: str) -> str:
    """With a space on both sides of each, so that only whole words match."""
    return " " + " ".join(re.findall(r"\w+", text.lower())) + " "
