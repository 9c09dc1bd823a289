"""Writes results.json: the report for programs, with all the evidence that it was made from."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from runner.analysis.culprits import culprits
from runner.diagnosis.sentence import sentence
from runner.model import (
    Boundary,
    CellResult,
    Comparison,
    Difference,
    Environment,
    Evidence,
    Explanation,
    Finding,
    Observation,
    Report,
    Shift,
    Term,
)
from runner.redact import scrub
from runner.store.document import OUTPUT_KEYS, RUN_KEYS
from runner.store.format import FORMAT, to_plain, with_defaults

_LONG_LISTS = ("cells", "environments", "outputs")
# The order in which version 0.1.0 wrote keys. Later keys follow these.
_FIRST_RUN_KEYS = (
    "command", "matrix", "flags", "exclude", "expect", "metric", "repeat", "steady", "interrupted", "started",
    "version", "notes", "hosts",
)  # fmt: skip


def to_json(report: Report) -> str:
    """The document as text. Indented, but with a line for each cell: short, and fit for grep and diff."""
    members = []
    for key, value in to_document(report).items():
        if key in _LONG_LISTS and value:
            text = "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n]"
        else:
            text = json.dumps(value, indent=2 if key in ("findings", "shifts") else None)
        members.append(f'"{key}": {text}')
    return "{\n  " + ",\n".join(members).replace("\n", "\n  ") + "\n}\n"


def to_document(report: Report) -> dict[str, Any]:
    return _Writer(report.evidence).document(report)


class _Scrubbed(dict[str, str]):
    """Maps a text to itself without home paths and credentials, and caches the answer."""

    def __missing__(self, text: str) -> str:
        self[text] = scrub(text)
        return self[text]


class _Writer:
    def __init__(self, evidence: Evidence) -> None:
        self._planned = set(evidence.cells)
        self._texts = _Scrubbed()
        self._outputs: dict[str, int] = {}
        self._environments: list[Environment] = []
        self._built_from: dict[str, list[int]] = {}  # one recipe may give several, on different hosts or days
        for values in evidence.axes.values():
            self._keep_apart(values)

    def _keep_apart(self, values: tuple[str, ...]) -> None:
        """Numbers the values that differ only in what is scrubbed, so that their cells do not merge."""
        taken = set(values)
        for value in values:
            name, copies = self._texts[value], 1
            while name != value and name in taken:
                copies += 1
                name = f"{scrub(value)} ({copies})"
            self._texts[value] = name
            taken.add(name)

    def document(self, report: Report) -> dict[str, Any]:
        evidence, search = report.evidence, report.evidence.search
        groups = report.comparison.groups if report.comparison else ()
        self._like = {cell: group.digest for group in groups for cell in group.cells}
        document = {
            "format": FORMAT,
            "name": self._plain(evidence.name),
            "axes": self._plain(evidence.axes),
            "cells": [self._cell(result) for result in report.cells],
            "findings": self._plain([_finding(finding) for finding in report.findings]),
            "shifts": self._plain([_shift(shift) for shift in report.shifts]),
        }
        if report.unmoved:
            keys = ("metric", "within", "text", "doubts", "notes")
            document["unmoved"] = self._plain([{k: getattr(one, k) for k in keys} for one in report.unmoved])
        if report.comparison:
            document |= self._plain(_comparison(report.comparison))
        if evidence.mode.finds_boundary or evidence.boundary:
            document["boundary"] = self._plain(evidence.boundary and _boundary(evidence.boundary))
        if evidence.mode.finds_culprits:
            document["culprits"] = self._plain(culprits(evidence.shrinking))
        if evidence.triage:
            document["culprits"] = self._plain(evidence.triage.culprits)
        document["search"] = self._plain(search and replace(search, boundary=None))
        document["warnings"] = self._plain(report.warnings)
        run = with_defaults(replace(evidence, observations=(), cells=()))
        document |= {key: self._scrub(run[key]) for key in (*_FIRST_RUN_KEYS, *RUN_KEYS)}
        if found := evidence.diagnosis:
            document["diagnosis"] = self._scrub({"text": sentence(found), **with_defaults(found)})
        document["environments"] = self._plain(self._environments)
        document["outputs"] = list(self._outputs)
        return document

    def _plain(self, value: Any) -> Any:
        if type(value) is str:
            return self._texts[value]
        return value if value is None or type(value) is int else self._scrub(to_plain(value))

    def _scrub(self, plain: Any) -> Any:
        if isinstance(plain, dict):
            return {self._texts[key]: self._scrub(item) for key, item in plain.items()}
        if isinstance(plain, list):
            return [self._scrub(item) for item in plain]
        return self._texts[plain] if isinstance(plain, str) else plain

    def _values(self, values: Mapping[str, str]) -> dict[str, str]:
        texts = self._texts
        return {texts[axis]: texts[values[axis]] for axis in values}

    def _cell(self, result: CellResult) -> dict[str, Any]:
        cell = {
            "values": self._values(result.cell),
            "outcome": result.outcome.value,
            "runs": result.runs,
            "failures": result.failures,
            "signature": self._plain(result.signature),
            "reason": self._plain(result.reason),
            "host": self._plain(result.host),
            "metric": result.metric if result.metric is not None and math.isfinite(result.metric) else None,
            "resolved": self._values(result.resolved),
            "observations": [self._observation(seen, result) for seen in result.observations],
        }
        if result.disputed:
            cell["disputed"] = True
        if result.cell not in self._planned:
            cell["planned"] = False
        return cell

    def _observation(self, seen: Observation, result: CellResult) -> dict[str, Any]:
        if seen.content and self._like.get(result.cell) not in (None, seen.content.digest):
            seen = replace(seen, content=replace(seen.content, like=self._like[result.cell]))
        facts = to_plain(replace(seen, environment=None))
        plain: dict[str, Any] = {"outcome": facts.pop("outcome")}
        cell, host, resolved = facts.pop("cell"), facts.pop("host", None), facts.pop("resolved", {})
        if seen.cell != result.cell:
            plain["values"] = cell
        if host != result.host:
            plain["host"] = host
        if resolved != result.resolved:
            plain["resolved"] = resolved
        log = facts.pop("log", None)
        outputs = {key: facts.pop(key) for key in OUTPUT_KEYS if key in facts}
        plain |= {key: fact for key, fact in facts.items() if fact != ""}
        plain = {key: self._scrub(fact) for key, fact in plain.items()}
        # A log is named after its cell's values, in a spelling in which `scrub` would not know a secret.
        if log and all(self._texts[value] == value for value in cell.values()):
            plain["log"] = log
        for key, text in outputs.items():
            plain[key] = self._outputs.setdefault(self._texts[text], len(self._outputs))
        if seen.environment:
            plain["environment"] = self._environment(seen.environment)
        return plain

    def _environment(self, environment: Environment) -> int:
        indexes = self._built_from.setdefault(environment.key, [])
        for index in indexes:
            if self._environments[index] == environment:
                return index
        indexes.append(len(self._environments))
        self._environments.append(environment)
        return indexes[-1]


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "signature": finding.signature,
        "status": finding.status,
        "explanations": [_explanation(explanation) for explanation in finding.explanations],
        "irrelevant": finding.irrelevant,
        "confounded_with": finding.confounded_with,
        "next": finding.next,
        "next_repeat": finding.next_repeat,
        "headline": finding.headline,
        "notes": finding.notes,
        "other_signatures": finding.other_signatures,
        "example": finding.failing[0] if finding.failing else None,
        "excerpt": finding.excerpt,
        "difference": finding.difference and _difference(finding.difference),
    }


def _shift(shift: Shift) -> dict[str, Any]:
    explanations = [_explanation(explanation) for explanation in shift.explanations]
    keys = ("ratio", "interval", "text", "low", "high", "doubts", "notes", "confounded_with")
    return {
        "metric": shift.metric,
        "status": shift.status,
        "when": explanations[0]["when"] if explanations else None,
        **{key: getattr(shift, key) for key in keys},
        "explanations": explanations,
        "difference": shift.difference and _difference(shift.difference),
    }


def _comparison(found: Comparison) -> dict[str, Any]:
    groups = [
        {
            "when": group.explanation and _explanation(group.explanation)["when"],
            "cells": len(group.cells),
            "sample": group.sample,
            "example": group.cells[0],
            "first_difference": group.first_difference,
        }
        for group in found.groups
    ]
    told = {key: getattr(found, key) for key in ("status", "headline", "details", "nondeterministic")}
    difference = found.difference and _difference(found.difference)
    return {"groups": groups, "comparison": told | {"difference": difference}}


def _difference(difference: Difference) -> dict[str, Any]:
    return {
        "passing": difference.passing,
        "failing": difference.failing,
        "summary": difference.summary,
        "changes": [
            {
                "name": each.name,
                "passing": each.passing,
                "failing": each.failing,
                "kind": each.kind,
                "pulled_in_by": each.pulled_in_by,
            }
            for each in difference.changes
        ],
    }


def _explanation(explanation: Explanation) -> dict[str, Any]:
    return {
        "text": explanation.text,
        "confidence": explanation.confidence,
        "when": [[_term(term) for term in terms] for terms in explanation.when],
        "gaps": [
            {"axis": gap.axis, "good": gap.good, "bad": gap.bad, "held": gap.held} for gap in explanation.gaps
        ],
    }


def _term(term: Term) -> dict[str, Any]:
    parts = {"axis": term.axis, "in": term.values, "min": term.min, "max": term.max}
    return {key: part for key, part in parts.items() if part is not None}


def _boundary(boundary: Boundary) -> dict[str, Any]:
    return with_defaults(boundary) | {"further": [_boundary(one) for one in boundary.further]}
