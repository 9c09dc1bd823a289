"""The messages between a back end and its agent: lines of ASCII JSON, which no shell or console garbles.

To the agent:    {id, call, arguments}   {id, cancel}   {}
From the agent:  {id, output}   {id, result}   {id, error, arguments}   {}
The empty message is a heartbeat. Either side takes a long silence for a lost link.
"""

from __future__ import annotations

import json
from typing import Any

HEARTBEAT_SECONDS = 2.0
SILENCE_SECONDS = 30.0

_MARK = b"repromatrix>"


def encode(message: dict[str, Any]) -> bytes:
    return _MARK + json.dumps(message).encode() + b"\n"


def decode(line: bytes) -> dict[str, Any] | None:
    """None for anything else, such as what a login script prints."""
    try:
        return dict(json.loads(line.partition(_MARK)[2]))
    except ValueError:
        return None
