"""From evidence to a report. Pure: the same evidence always gives the same report."""

from collections.abc import Callable
from dataclasses import replace

from runner.analysis.cells import cell_results, dispute_warnings
from runner.analysis.contents import with_contents
from runner.analysis.difference import environment_warnings
from runner.analysis.merge import respelled, with_fullest_quotes
from runner.analysis.numbers.readings import watched
from runner.model import Cell, Evidence, Report


def analyse(evidence: Evidence, runnable: Callable[[Cell], bool] | None = None) -> Report:
    """Counts each cell's results and explains the failures.

    `runnable` says whether an untried cell may be proposed as the next to run.
    """
    report = _failures(with_contents(respelled(evidence)), runnable)
    if watched(report.evidence) and report.cells and not report.evidence.shrinking:
        from runner.analysis.numbers.shifts import with_numbers  # brings numpy

        report = with_numbers(report)
    if not any(seen.content for seen in report.evidence.observations):
        return report
    from runner.analysis.groups import comparison  # brings numpy

    return replace(report, comparison=comparison(report.evidence, report.cells))


def _failures(evidence: Evidence, runnable: Callable[[Cell], bool] | None) -> Report:
    evidence = with_fullest_quotes(evidence) if evidence.mode.is_hand_made else evidence
    results = cell_results(evidence)
    warnings = (*dispute_warnings(results), *environment_warnings(results))
    if found := evidence.shrinking:  # its runs were chosen for one question, and the search has answered it
        from runner.analysis.culprits import shrink_report

        return shrink_report(Report(evidence, results, (), warnings), found)
    if not any(result.failures for result in results):
        return Report(evidence, results, (), warnings)
    # Imported here because it brings numpy, which a run without failures can do without.
    from runner.analysis.findings import findings

    return Report(evidence, results, findings(evidence, results, runnable), warnings)
