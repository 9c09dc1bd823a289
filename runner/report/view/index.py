"""A report with the look-ups that every part of its view needs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from math import isnan
from pathlib import PureWindowsPath
from statistics import median
from string import ascii_uppercase

from runner.analysis.cells import median_of, values_of
from runner.analysis.numbers.readings import METRIC, digits_to_differ
from runner.axes.kinds import is_ordered, label
from runner.axes.spellings import derived, order_key
from runner.model import Cell, CellResult, Explanation, Finding, Outcome, Report, Shift
from runner.report.text import as_printed, one_line
from runner.report.view.commands import for_strangers
from runner.report.view.mixtures import by_mixture
from runner.wording import short_shas

UNKNOWN = "?"
_VALUE_WIDTH = 48


class ReportIndex:
    def __init__(self, report: Report, *, is_local: bool = False) -> None:
        """A report is for strangers, unless `is_local`: then its commands name this machine's files."""
        self.whole, self.shrinking = report, report.evidence.shrinking
        self.report = report = by_mixture(report, self.shrinking) if self.shrinking else report
        self.evidence = report.evidence if is_local else for_strangers(report.evidence)
        self.cells = report.cells
        self.findings = report.findings
        self.mode = report.evidence.mode
        self.triage = report.evidence.triage  # which tells of all its boundaries itself
        self.boundary = None if self.triage else report.evidence.boundary
        self.unit = "cell" if self.mode.is_plan else "combination"  # a plan is never posted

    @cached_property
    def columns(self) -> dict[str, list[str | None]]:
        """Each axis's value in every cell; None where it is unknown."""
        axes = dict.fromkeys(self.evidence.axes) | {a: None for result in self.cells for a in result.cell}
        columns = {axis: [result.cell.get(axis) for result in self.cells] for axis in axes}
        return {axis: column for axis, column in columns.items() if column.count(None) < len(column)}

    @cached_property
    def values(self) -> dict[str, list[str | None]]:
        """Each axis's values in the order to show them, those that a search never tried included."""
        values = {}
        for axis, column in self.columns.items():
            seen = dict.fromkeys(column)
            listed = [
                value for value in self.evidence.axes.get(axis, ()) if self.mode.is_sample or value in seen
            ]
            known = [value for value in dict.fromkeys([*listed, *seen]) if value is not None]
            values[axis] = [*_in_order(axis, known), *([None] if None in seen else [])]
        return values

    @cached_property
    def varied(self) -> list[str]:
        return [axis for axis, values in self.values.items() if len(values) > 1]

    @cached_property
    def outcomes(self) -> Counter[Outcome]:
        return Counter(result.outcome for result in self.cells)

    @cached_property
    def unchecked(self) -> frozenset[Cell]:
        """A plan's cells that have a host, and need something that could not be looked up."""
        placed = (result for result in self.cells if result.outcome is Outcome.NOT_RUN and self.mode.is_plan)
        return frozenset(result.cell for result in placed if result.reason)

    @property
    def has_evidence(self) -> bool:
        return any(outcome.is_evidence for outcome in self.outcomes)

    @cached_property
    def tracked(self) -> list[str]:
        """The axes that the findings name. `gpu.sm` counts as `gpu`."""
        named = [self.boundary.axis] if self.boundary and self.boundary.direction else []
        results: list[Finding | Shift] = [*self.findings, *self.report.shifts]
        for finding in results:
            for explanation in leading_explanations(finding):
                named += [term.axis for terms in explanation.when for term in terms]
        named += self.report.comparison.tracked if self.report.comparison else ()
        return [axis for axis in dict.fromkeys(map(self.source_axis, named)) if axis in self.columns]

    def source_axis(self, name: str) -> str:
        if name in self.columns:
            return name
        for axis, values in self.values.items():
            if any(value is not None and name in derived(axis, value) for value in values):
                return axis
        return name

    @cached_property
    def letters(self) -> list[str]:
        """A name for each finding, to tell their cells apart in the grid. One finding needs none."""
        total = len(self.findings)
        return [""] if total == 1 else [*ascii_uppercase, *(f"F{n + 1}" for n in range(26, total))][:total]

    @cached_property
    def letters_of(self) -> dict[Cell, tuple[str, ...]]:
        found: dict[Cell, tuple[str, ...]] = {}
        for letter, finding in zip(self.letters, self.findings, strict=True):
            for cell in finding.failing if letter else ():
                found[cell] = (*found.get(cell, ()), letter)
        return found

    @cached_property
    def result_of(self) -> dict[Cell, str]:
        """The name of each cell's compared result, where there are several."""
        found = self.report.comparison
        if not found or (len(found.groups) < 2 and not found.nondeterministic):
            return {}
        names = {cell: f"result {at}" for at, group in enumerate(found.groups, 1) for cell in group.cells}
        return names | dict.fromkeys(found.nondeterministic, "varies")

    @cached_property
    def higher(self) -> list[frozenset[Cell]]:
        """For each shift."""
        return [frozenset(shift.higher) for shift in self.report.shifts]

    def sides_of(self, cell: Cell) -> tuple[bool, ...]:
        return tuple(cell in cells for cells in self.higher)

    @cached_property
    def digits(self) -> dict[str, int]:
        """The numbers that the cells have, each with the digits at which those that really differ do."""
        found = {}
        for name in (METRIC, *self.evidence.measure):
            runs = [[v for v in values_of(result, name) if not isnan(v)] for result in self.cells]
            levels = [median(values) for values in runs if values]
            if any(median_of(result, name) is not None for result in self.cells):
                exact = [values[0] for values in runs if len(values) > 1 and len(set(values)) == 1]
                sides = [(one.low, one.high) for one in self.report.shifts if one.metric == name]
                apart = [exact, levels and (min(levels), max(levels)), *sides]
                found[name] = max(digits_to_differ(values, 4 if name == METRIC else 3) for values in apart)
        return found

    @cached_property
    def _excerpts(self) -> dict[str | None, str | None]:
        runs = {seen.signature: seen.excerpt for result in self.cells for seen in result.observations}
        return runs | {finding.signature: finding.excerpt for finding in self.findings if finding.excerpt}

    def error(self, signature: str) -> str:
        """The error as one run printed it."""
        return as_printed(signature, self._excerpts.get(signature))

    @cached_property
    def _sources(self) -> list[str]:
        sources = {seen.source for result in self.cells for seen in result.observations if seen.source}
        return sorted(sources, key=len, reverse=True)

    def without_sources(self, text: str) -> str:
        """The text with each run or file that it names called by its last name."""
        for source in self._sources:
            if "://" not in source:
                parts = [part for part in PureWindowsPath(source).parts if part != "results.json"]
                text = text.replace(source, parts[-1] if parts else source)
        return text

    @cached_property
    def _label_counts(self) -> Counter[str]:
        return Counter(label(axis) for axis in self.columns)

    def label(self, axis: str) -> str:
        """The axis without its prefix, unless that would give two axes one name."""
        return one_line(axis if self._label_counts[label(axis)] > 1 else label(axis), _VALUE_WIDTH)

    def describe(self, values: Mapping[str, str]) -> str:
        return ", ".join(f"{self.label(axis)} {shown(value)}" for axis, value in values.items())

    def name(self, cell: Mapping[str, str]) -> str:
        """A cell by what sets it apart from the others."""
        return self.describe({axis: cell[axis] for axis in cell if axis in self.varied} or cell)

    def common(self, results: Sequence[CellResult]) -> dict[str, str]:
        """The values that all of these cells share, on the axes that vary."""
        first = results[0].cell
        return {
            axis: first[axis]
            for axis in self.varied
            if axis in first and all(result.cell.get(axis) == first[axis] for result in results)
        }


def leading_explanations(finding: Finding | Shift) -> Sequence[Explanation]:
    """The explanations that the finding stands behind: the best one, or all that tie."""
    if finding.status == "ambiguous":
        return finding.explanations
    return finding.explanations[:1] if finding.status in ("tracks", "tentative") else ()


def shown(value: str | None) -> str:
    return UNKNOWN if value is None else one_line(short_shas(value), _VALUE_WIDTH).strip() or '""'


def annotated(axis: str, value: str | None) -> str:
    """A value as the grid names it: a GPU comes with its compute capability."""
    capability = None if value is None else derived(axis, value).get("gpu.sm")
    return f"{shown(value)} ({capability})" if capability and capability not in shown(value) else shown(value)


def _in_order(axis: str, values: Sequence[str]) -> list[str]:
    """Versions and GPUs from old to new, so that a threshold shows as a line. The rest stay as listed."""
    capabilities = {value: derived(axis, value).get("gpu.sm") for value in values}
    keys = {
        value: order_key("gpu.sm", sm) if sm else order_key(axis, value) for value, sm in capabilities.items()
    }
    if not all(keys.values()) and not (is_ordered(axis) or any(capabilities.values())):
        return list(values)
    return sorted(values, key=lambda value: (not keys[value], keys[value]))
