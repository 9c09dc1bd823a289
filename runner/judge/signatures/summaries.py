"""Notice a test run that ended well only because no test ran."""

from __future__ import annotations

import re

from runner.judge.signatures.lines import plain

_HINTS = ("skipped", "deselected", "xfailed", "no tests ran", "Ran 0 tests", "warning", "[100%]", "collected")
_COUNT = (
    r"\d{1,9} (?:subtests? )?(?:passed|failed|skipped|deselected|xfailed|xpassed|warnings?|errors?|rerun)"
)
_COLLECTED = r"(?:no|[\d/]{1,19}) tests? collected(?: \(\d{1,9} deselected\))?"
_PYTEST = re.compile(
    rf"^(?:=+ )?(no tests ran|{_COLLECTED}|{_COUNT}(?:, \d{{1,9}} [a-z ]{{1,20}}?){{0,9}})"
    r" in [\d.]+(?:s| seconds)\b",
    re.MULTILINE,
)
_PYTEST_RAN = re.compile(r"\b(?:passed|xpassed|failed|errors?)\b")
_QUIET_PROGRESS = re.compile(r"^([.sxXFE]+) +\[ *\d+%\]\r?$", re.MULTILINE)
_UNITTEST = re.compile(
    r"^Ran (\d{1,9}) tests? in [\d.]+s\s+(?:OK|NO TESTS RAN)(?: \(skipped=(\d{1,9}))?", re.MULTILINE
)


def nothing_tested(output: str) -> str | None:
    """Why the output shows no passed test, if it is a test runner's and shows none."""
    if not any(hint in output for hint in _HINTS):
        return None
    text = plain(output)
    runs = [(f"pytest: {summary}", bool(_PYTEST_RAN.search(summary))) for summary in _PYTEST.findall(text)]
    if not runs:
        # With -qq, pytest prints its progress but no summary.
        runs = [("pytest: all skipped", bool(marks.strip("sx"))) for marks in _QUIET_PROGRESS.findall(text)]
    for total, skipped in _UNITTEST.findall(text):
        summary = f"{skipped} skipped" if skipped else "no tests ran"
        runs.append((f"unittest: {summary}", int(total) > int(skipped or 0)))
    if not runs or any(tested for _, tested in runs):
        return None
    return f"no test passed ({runs[-1][0]})"
