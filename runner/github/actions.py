"""A workflow step's inputs, outputs and summary."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from pathlib import Path

from runner.errors import InputError

# The form for starting a workflow has no multi-line field. A requirement's marker has `;` too, but then `==`.
_BETWEEN_OVERRIDES = re.compile(r"\n|;(?=\s*[\w.-]+=(?!=))")


@dataclass(frozen=True)
class Inputs:
    """The workflow's inputs, as typed."""

    matrix: str
    command: str
    overrides: str
    options: str

    def arguments(self) -> list[str]:
        """The inputs as the command's arguments. No shell ever sees them."""
        try:
            words = shlex.split(self.options)
        except ValueError as error:
            raise InputError(f"{str(error).lower()}; quote as in a shell", "options") from None
        overrides = [part.strip() for part in _BETWEEN_OVERRIDES.split(self.overrides) if part.strip()]
        return [*words, *(f"--set={override}" for override in overrides), "--", self.matrix.strip()]

    def artifact_prefix(self, runners: str) -> str:
        """A prefix that keeps artifacts apart when one run calls the workflow several times."""
        return "repromatrix-" + hashlib.sha256(json.dumps([*astuple(self), runners]).encode()).hexdigest()[:8]


def set_outputs(outputs: Mapping[str, str]) -> str:
    """Sets the step's outputs, each a single line. Returns their text, to show outside Actions."""
    text = "".join(f"{name}={value}\n" for name, value in outputs.items())
    _append("GITHUB_OUTPUT", text)
    return text


def add_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8", errors="replace") as file:
            file.write(text)
