"""One self-contained HTML page: the report, and a heat map to explore."""

import base64
import hashlib
import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from jinja2 import Environment as Templates
from jinja2 import StrictUndefined

from runner.axes.kinds import is_plain_package, label
from runner.model import CellResult, Observation, Outcome, Report
from runner.report.plot import to_figure
from runner.report.text import as_printed, clean, excerpt, one_line, without_folders
from runner.report.view import build_view, commands
from runner.report.view.blocks import Limits, spans
from runner.report.view.diagnosis import diagnosis_plots
from runner.report.view.grid import mark
from runner.report.view.index import ReportIndex, annotated
from runner.report.view.layout import lay_out
from runner.report.view.numbers import number_entries, plots

_LIMITS = Limits(rows=300, columns=16, items=40, log_lines=120, findings=20, headlines=500, width=1000)
_LOG_LINES = 1000
_ASSETS = files("runner.report.formats") / "templates"


def to_html(report: Report) -> str:
    index = ReportIndex(report)
    template, style, script = (
        (_ASSETS / name).read_text(encoding="utf-8") for name in ("page.html", "page.css", "page.js")
    )
    templates = Templates(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return templates.from_string(template).render(
        name=one_line(report.evidence.name, 200),
        view=build_view(index, _LIMITS),
        spans=spans,
        figures=[to_figure(plot) for plot in (*plots(index), *diagnosis_plots(index))],
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; img-src data:",
        # With no "<" in it, nothing in the data can end its element.
        data=json.dumps(_data(index), separators=(",", ":")).replace("<", "\\u003c"),
        has_grid=bool(index.columns),
    )


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _data(index: ReportIndex) -> dict[str, Any]:
    evidence, layout = index.evidence, lay_out(index, _LIMITS)
    names = list(index.columns)
    on_show = [*layout.rows[:1], *([layout.column] if layout.column else layout.rows[1:2])]
    finding = index.findings[0] if index.findings else None
    index_of = {result.cell: position for position, result in enumerate(index.cells)}
    difference = finding.difference if finding else None
    example = (
        difference.failing if difference else finding.failing[0] if finding and finding.failing else None
    )
    shared = _Shared(index)
    return {
        "axes": [_axis(index, axis) for axis in names],
        "shown": [names.index(axis) for axis in on_show],
        "cells": [shared.cell(result, index.result_of.get(result.cell)) for result in index.cells],
        "environments": shared.environments,
        "logs": [excerpt(text, _LOG_LINES, _LIMITS.width) for text in shared.logs],
        "marks": {outcome.value: vars(mark(index, outcome)) for outcome in Outcome},
        "vacancy": "untried" if index.mode.is_sample else "–",
        "command": evidence.matrix and commands.rerun(evidence, {}),
        "selected": None if example is None else index_of.get(example),
        "pinned": index_of.get(difference.passing) if difference else None,
    }


def _axis(index: ReportIndex, axis: str) -> dict[str, Any]:
    values = index.values[axis]
    index_of = {value: position for position, value in enumerate(values)}
    return {
        "label": index.label(axis),
        "tracked": axis in index.tracked,
        "values": [annotated(axis, value) for value in values],
        "options": ["" if value is None else commands.pick(index.evidence, axis, value) for value in values],
        "ofCell": [index_of[value] for value in index.columns[axis]],
    }


class _Shared:
    """Writes cells, keeping each log and each environment once."""

    def __init__(self, index: ReportIndex) -> None:
        self._index = index
        self.logs: dict[str, int] = {}
        self.environments: list[dict[str, Any]] = []
        self._environment_index: dict[object, int] = {}

    def cell(self, result: CellResult, compared: str | None) -> dict[str, Any]:
        # One run of each kind is enough, and a failure is what people click for.
        runs = sorted(
            {seen.outcome: seen for seen in result.observations}.values(), key=lambda s: not s.failures
        )
        printed = next(
            (seen.excerpt for seen in result.observations if seen.signature == result.signature), None
        )
        numbers = list(number_entries(self._index, [result]))
        facts = {
            "signature": result.signature and one_line(as_printed(result.signature, printed)),
            "reason": result.reason and one_line(without_folders(result.reason)),
            "result": compared,
            "host": result.host and one_line(result.host),
            "metric": "".join(span.text for span in spans(numbers))[3:] or None,
            "note": next((one_line(seen.note) for seen in runs if seen.note), None),
            "environment": self._environment(result, runs[0]) if runs else None,
            "logs": [
                [seen.outcome.value, self._log(text)]
                for seen in runs
                if (text := seen.log_tail or seen.excerpt)
            ],
        }
        counts = {"outcome": result.outcome.value, "runs": result.runs, "failures": result.failures}
        return counts | {key: fact for key, fact in facts.items() if fact is not None}

    def _log(self, text: str) -> int:
        return self.logs.setdefault(text, len(self.logs))

    def _environment(self, result: CellResult, seen: Observation) -> int:
        built = seen.environment
        key = (built and built.key, seen.host, seen.source, seen.libraries, tuple(result.resolved.items()))
        if key not in self._environment_index:
            self._environment_index[key] = len(self.environments)
            system = {
                label(axis): value for axis, value in result.resolved.items() if not is_plain_package(axis)
            }
            packages = {
                label(axis): value for axis, value in result.resolved.items() if is_plain_package(axis)
            }
            if built:
                probed = {
                    "python": built.python,
                    "os": built.os,
                    "glibc": built.glibc,
                    "toolkit": built.toolkit,
                }
                system |= {name: value for name, value in probed.items() if value}
                packages = dict(built.packages) or packages
            libraries = {path.replace("\\", "/").rpartition("/")[2]: path for path in seen.libraries}
            groups = {"System": system, "Packages": packages, "Loaded libraries": libraries}
            self.environments.append({title: _cleaned(group) for title, group in groups.items()})
        return self._environment_index[key]


def _cleaned(facts: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(clean(name), without_folders(value)) for name, value in sorted(facts.items())]
