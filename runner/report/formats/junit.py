"""JUnit XML for CI: a test case for each cell, and the findings as the suite's properties."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from runner.model import CellResult, Finding, Outcome, Report
from runner.report.text import clean, excerpt, one_line

_LOG_LINES = 60
# What a cell's test case holds. Holes in the grid are skipped; trouble that somebody should see is an error.
_ELEMENTS = {
    Outcome.FAIL: "failure",
    Outcome.FLAKY: "failure",
    Outcome.OTHER: "error",
    Outcome.ERROR: "error",
    Outcome.UNBUILDABLE: "error",
    Outcome.SKIP: "skipped",
    Outcome.UNSUPPORTED: "skipped",
    Outcome.NO_HOST: "skipped",
    Outcome.NOT_RUN: "skipped",
}


def to_junit(report: Report) -> str:
    name = one_line(report.evidence.name)
    elements = [_ELEMENTS.get(result.outcome) for result in report.cells]
    totals = {
        "name": name,
        "tests": str(len(elements)),
        "failures": str(elements.count("failure")),
        "errors": str(elements.count("error")),
        "time": f"{sum(map(_seconds, report.cells)):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped=str(elements.count("skipped")))
    if report.evidence.started:
        suite.set("timestamp", one_line(report.evidence.started[:19]))
    suite.extend(_properties(report))
    findings = {cell: finding for finding in reversed(report.findings) for cell in finding.failing}
    suite.extend(_case(name, result, findings.get(result.cell)) for result in report.cells)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _properties(report: Report) -> list[Element]:
    facts = [("finding", finding.headline) for finding in report.findings]
    facts += [("comparison", report.comparison.headline)] if report.comparison else []
    facts += [("shift", shift.text) for shift in report.shifts]
    facts += [("warning", warning) for warning in report.warnings]
    facts += [("interrupted", "true")] if report.evidence.interrupted else []
    properties = Element("properties")
    properties.extend(Element("property", name=name, value=one_line(value)) for name, value in facts)
    return [properties] if facts else []


def _case(suite: str, result: CellResult, finding: Finding | None) -> Element:
    name = " ".join(one_line(f"{axis}={value}") for axis, value in result.cell.items())
    case = Element("testcase", classname=suite, name=name or suite, time=f"{_seconds(result):.3f}")
    if result.outcome in _ELEMENTS:
        message = one_line(result.signature or result.reason or result.outcome.value)
        if result.outcome is Outcome.FLAKY:
            message = f"failed {result.failures} of {result.runs} runs: {message}"
        problem = SubElement(case, _ELEMENTS[result.outcome], type=result.outcome.value, message=message)
        output = next((seen.excerpt for seen in result.observations if seen.excerpt), None)
        parts = [finding and clean(finding.headline), output and excerpt(output, _LOG_LINES)]
        problem.text = "\n\n".join(part for part in parts if part) or None
    return case


def _seconds(result: CellResult) -> float:
    return sum(seen.seconds or 0.0 for seen in result.observations)
