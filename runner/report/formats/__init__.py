"""Every format by name. Each is imported when it is asked for, since some load heavy libraries."""

from importlib import import_module

from runner.errors import InputError
from runner.model import Report

_WRITERS = {
    "md": ("markdown", "to_markdown"),
    "json": ("json", "to_json"),
    "html": ("html", "to_html"),
    "junit": ("junit", "to_junit"),
    "csv": ("csv", "to_csv"),
}
FORMATS = tuple(_WRITERS)


def render(report: Report, format: str) -> str:
    if format not in _WRITERS:
        raise InputError(f'unknown format "{format}"; choose from {", ".join(FORMATS)}')
    module, function = _WRITERS[format]
    text: str = getattr(import_module(f"runner.report.formats.{module}"), function)(report)
    return text
