"""Frozen data that every layer shares."""

from runner.model.evidence import (
    Blocked,
    Boundary,
    Command,
    Completion,
    Evidence,
    Neighbours,
    Observation,
    Outcome,
    Output,
    SearchSummary,
    Verdict,
)
from runner.model.findings import (
    CellResult,
    Change,
    Difference,
    Explanation,
    Finding,
    Gap,
    Pin,
    Report,
    Status,
    Term,
)
from runner.model.hosts import Fleet, Gpu, Host, HostInfo, HostKind, Mount, Problem, Site
from runner.model.matrix import MEASURES, Axes, Cell, Compare, Extra, Matrix, Metric, Platform, Script
from runner.model.recipe import Environment, File, InstallStep, Labels, Placement, Recipe, Sources

__all__ = [
    "MEASURES",
    "Axes", "Blocked", "Boundary", "Cell", "CellResult", "Change", "Command", "Compare", "Completion",
    "Difference",
    "Environment", "Evidence", "Explanation", "Extra", "File", "Finding", "Fleet", "Gap", "Gpu", "Host",
    "HostInfo", "HostKind", "InstallStep", "Labels", "Matrix", "Metric", "Mount", "Neighbours",
    "Observation", "Outcome", "Output", "Pin", "Placement", "Platform", "Problem", "Recipe", "Report",
    "Script", "SearchSummary", "Site", "Sources", "Status", "Term", "Verdict",
]  # fmt: skip
