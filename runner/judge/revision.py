"""Tells whether a stored verdict came from the judge that is installed."""

import hashlib
from functools import cache
from pathlib import Path

from runner import redact


@cache
def revision() -> str:
    """A digest of the code that a verdict depends on, so that no change of it can be forgotten."""
    sources = [*sorted(Path(__file__).parent.rglob("*.py")), Path(redact.__file__)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
