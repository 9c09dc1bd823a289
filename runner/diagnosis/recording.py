"""What one instrumented run brought back."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

_LONGEST_NAME = 140
_MANGLED_PART = re.compile(r"[ST][\dA-Z]{0,2}_|L[a-z]n?\d+E|E\d+E|(\d+)")  # only the last is a name's length


@dataclass(frozen=True)
class Recording:
    facts: dict[str, Any] = field(default_factory=dict)  # from the launcher
    processes: dict[tuple[str, int], list[Any]] = field(default_factory=dict)  # their records, by name

    @classmethod
    def parse(cls, text: str) -> "Recording":
        records = []
        for line in text.splitlines():
            with suppress(ValueError):  # masking a secret may have spoiled it
                records.append(json.loads(line))
        recording, seen = cls(), Counter[str]()
        current: list[Any] | None = None
        for record in records:
            if isinstance(record, str):
                seen[record] += 1
                current = recording.processes[record, seen[record]] = []
            elif current is None:
                recording.facts.update(record)
            else:
                current.append(record)
        return recording

    def noted(self, key: str) -> list[Any]:
        """What the launcher and the processes recorded under that key."""
        records = (record for records in ([self.facts], *self.processes.values()) for record in records)
        return [record[key] for record in records if isinstance(record, dict) and key in record]


def _identifiers(symbol: str) -> Iterator[str]:
    """The names in a symbol that is still mangled: nvcc's launch stub, or one too long for the demangler."""
    rest = symbol if symbol.startswith(("_Z", "__device_stub__Z")) else ""
    while found := _MANGLED_PART.search(rest):
        end = found.end() + int(found[1] or 0)
        if end > found.end():
            yield rest[found.end() : end]
        rest = rest[end:]


def readable(name: str) -> str:
    """A C++ function without its return type and parameters, and with no more of its template than fits."""
    name = "::".join(dict.fromkeys(_identifiers(name))) or name
    name = re.sub(
        r"^(?:void|std::enable_if<.*?>::type) |\(anonymous namespace\)::| const$| \[clone .*", "", name
    )
    name = re.sub(r"::\{lambda.*?#\d+\}(?:::operator\(\)\(\) const)?", "", name)
    while (shorter := re.sub(r"(?<=[\w>])(?<!operator)\([^()]*\)", "", name)) != name:
        name = shorter
    head, bracket, template = name.partition("<")
    name = head + bracket + re.sub(r"\b\w+::", "", template)
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
