"""What to do next, with the command for it where there is a matrix to run."""

import shlex
from collections.abc import Iterator

from runner.axes.kinds import kind_of, label
from runner.catalog.gpus import canonical_gpu, matches, means_no_gpu
from runner.model import Cell, Finding, Outcome, Shift
from runner.report.text import distinct
from runner.report.view import commands
from runner.report.view.blocks import Block, Limits, Line, Listing, bullets, code, say
from runner.report.view.culprits import culprit_advice
from runner.report.view.index import ReportIndex, leading_explanations, shown
from runner.wording import series

_NEXT_CELLS = 3
_PINNED_RUNS = 3  # the fewest with which two cells can settle a finding
_PURPOSE = {"ambiguous": "tell the explanations apart", "tentative": "confirm it"}
_ADD_HOST: Line = (
    "where the grid says no-host, add a machine that has what is needed to a hosts file, such as ",
    code('hosts: {gpu-box: {docker: "ssh://me@gpu-box"}}'),
    ", and pass the file with ",
    code("--hosts"),
    ". ",
    code("repromatrix hosts"),
    " checks it.",
)
_WITHOUT_EVIDENCE: dict[Outcome, Line] = {
    Outcome.UNSUPPORTED: ("replace the n/a values in the matrix, or try others with ", code("--set"), "."),
    Outcome.UNBUILDABLE: ("read the build output, then correct the packages or ", code("setup"), "."),
    Outcome.ERROR: ("correct what caused the errors. ", code("repromatrix hosts"), " checks the hosts."),
    Outcome.OTHER: ("if the other failure is the bug, change ", code("expect"), " or ", code("metric"), "."),
    Outcome.SKIP: ("find out why the reproducer skipped: the logs are in the run's folder.",),
}


def advice(index: ReportIndex, limits: Limits) -> list[Block]:
    blocks: list[Block] = []
    for letter, finding in list(zip(index.letters, index.findings, strict=True))[: limits.findings]:
        blocks += [*_pin(index, letter, finding), *_next_cells(index, letter, finding)]
    blocks += [*_more_runs(index), *_bisections(index, limits), *culprit_advice(index)]
    return blocks + [say(*_capitalised(step)) for step in _steps(index)] + _rerun(index, limits)


def _capitalised(line: Line) -> Line:
    first, *rest = line
    return [first[:1].upper() + first[1:] if isinstance(first, str) else first, *rest]


def _lead(letter: str, purpose: str) -> str:
    return f"For {letter}, to {purpose}," if letter else f"To {purpose},"


def _rerun(index: ReportIndex, limits: Limits) -> list[Block]:
    if index.evidence.matrix is None or index.mode.is_plan:
        return []
    cells = [finding.failing[0] for finding in index.findings[: limits.findings] if finding.failing]
    if not cells:
        tried = (Outcome.FAIL, Outcome.FLAKY, Outcome.OTHER, Outcome.ERROR, Outcome.UNBUILDABLE, Outcome.PASS)
        cells = [result.cell for outcome in tried for result in index.cells if result.outcome is outcome][:1]
    lines = distinct(commands.rerun(index.evidence, cell) for cell in cells)
    return [say("To run one combination again:"), Listing("\n".join(lines), "sh")] if lines else []


def _pin(index: ReportIndex, letter: str, finding: Finding) -> list[Block]:
    if (pin := finding.pin) is None:
        return []
    name = label(pin.axis)
    start = _lead(letter, f"tell whether {name} is the cause")
    if index.evidence.matrix is None:
        return [say(start, f" try {index.name(pin.cell)}.")]
    repeat = max(_PINNED_RUNS, index.evidence.repeat, finding.next_repeat or 1)
    command = commands.pinned(index.evidence, pin, repeat)
    return [say(start, " run one combination with each of its versions:"), Listing(command, "sh")]


def _next_cells(index: ReportIndex, letter: str, finding: Finding) -> list[Block]:
    cells = [cell for cell in finding.next if not finding.pin or cell != finding.pin.cell][:_NEXT_CELLS]
    if not cells or index.mode.finds_boundary:  # a `run` would lose the boundary
        return []
    lead = _lead(letter, _PURPOSE.get(finding.status, "learn the most"))
    often = f" {finding.next_repeat:,} times" if (finding.next_repeat or 1) > 1 else ""
    if index.evidence.matrix is None:
        if len(cells) == 1:
            return [say(lead, f" try {index.name(cells[0])}{often and ',' + often}.")]
        items = [[index.name(cell)] for cell in cells]
        return [
            say(lead, f" try these{often and ',' + often + ' each'}:"),
            *bullets(items, len(items)),
        ]
    together = finding.status == "tentative" and commands.fit_one_run(cells)
    groups = [cells] if together else [(cell,) for cell in cells]
    lines = [commands.add_runs(index.evidence, group, finding.next_repeat) for group in groups]
    return [say(lead, " run"), Listing("\n".join(lines), "sh")]


def _more_runs(index: ReportIndex) -> list[Block]:
    """Where `repeat` or a budget kept the product from settling a shift itself."""
    shift = next((one for one in index.report.shifts if one.status == "tentative" and one.difference), None)
    if not (shift and shift.difference) or index.mode.finds_boundary:
        return []
    cells = [shift.difference.passing, shift.difference.failing]
    if index.evidence.matrix is None:
        return [say(f"To confirm it, repeat {' and '.join(map(index.name, cells))} in turn on one machine.")]
    return [say("To confirm it, run"), Listing(commands.add_runs(index.evidence, cells, _PINNED_RUNS), "sh")]


def _bisections(index: ReportIndex, limits: Limits) -> list[Block]:
    if index.evidence.matrix is None or index.mode.finds_boundary:
        return []
    gaps = {}
    failed = {result.cell for result in index.cells if result.outcome is Outcome.FAIL}
    results: list[Finding | Shift] = [*index.findings, *index.report.shifts]
    clear = (one for one in results[: limits.findings] if one.status != "ambiguous")
    explanations = [explanation for one in clear for explanation in leading_explanations(one)]
    if (compared := index.report.comparison) and compared.status in ("tracks", "tentative"):
        explanations += [group.explanation for group in compared.groups[1:] if group.explanation]
    for gap in (gap for explanation in explanations for gap in explanation.gaps):
        # A bisection counts every error alike, so it needs one end that passes.
        if Cell({**gap.held, gap.axis: gap.good}) in failed:
            continue
        if command := commands.closing_bisect(index.evidence, gap):
            low, high = map(shown, commands.ends_of(gap))
            gaps[command] = f"{index.label(gap.axis)} {low} and {high}"
    if not gaps:
        return []
    kept = list(gaps)[: limits.items]
    between = "; between ".join(distinct(gaps[command] for command in kept))
    return [say(f"To find the exact boundary between {between}:"), Listing("\n".join(kept), "sh")]


def _steps(index: ReportIndex) -> list[Line]:
    evidence, outcomes = index.evidence, index.outcomes
    if evidence.mode.is_hand_made:
        if outcomes[Outcome.ERROR] and not index.findings:
            return [["if one of these errors is the bug, name it with ", code("--expect"), "."]]
        return [] if index.has_evidence else [["add a row that passed and one that failed."]]
    steps = [*_own_gpus(index), *([_ADD_HOST] if outcomes[Outcome.NO_HOST] else [])]
    if not index.has_evidence and not (index.mode.is_plan and outcomes[Outcome.NOT_RUN]):
        # Holes are normal in a grid: they are the obstacle only when there is no other.
        causes = [outcome for outcome in _WITHOUT_EVIDENCE if outcomes[outcome]]
        if set(outcomes) - {Outcome.UNSUPPORTED}:
            causes = [outcome for outcome in causes if outcome is not Outcome.UNSUPPORTED]
        steps += [_WITHOUT_EVIDENCE[outcome] for outcome in causes]
    elif not index.findings and _has_failed_commands(index):
        steps.append(["if one of these errors is the bug, name it under ", code("expect"), "."])
    steps += _hidden_axes(index)
    if evidence.interrupted:
        steps.append(["to carry on, repeat the command with ", code("--resume"), "."])
    elif evidence.search and evidence.search.stopped == "budget":
        steps.append(
            [
                "to go further, repeat the command with ",
                code("--resume"),
                " and a larger ",
                code("--budget"),
                ".",
            ]
        )
    return steps


def _own_gpus(index: ReportIndex) -> Iterator[Line]:
    """Where cells wait for a GPU that no host has: how to use those that the hosts do have."""
    evidence = index.evidence
    gpus = [gpu for host in evidence.hosts for gpu in host.gpus]
    waiting = distinct(result.cell.get("gpu") for result in index.cells if result.outcome is Outcome.NO_HOST)
    if all(means_no_gpu(value) or any(matches(value, gpu) for gpu in gpus) for value in waiting):
        return
    if not gpus:
        if evidence.hosts and not index.has_evidence:
            yield [
                "no NVIDIA GPU was found. On a machine with one, ",
                code("--set gpu=any"),
                " uses any model.",
            ]
        return
    unused = [gpu for gpu in gpus if not any(matches(value, gpu) for value in evidence.axes.get("gpu", ()))]
    if names := distinct(canonical_gpu(gpu.name) for gpu in unused):
        # Without spaces, the flag needs no quotes, even in the ARGS of `make`.
        values = [name.replace(" ", "-") for name in names]
        flag = f"--set gpu={shlex.quote(values[0])}" if len(values) == 1 else commands.setting("gpu", values)
        yield [
            f"nothing asks for your {series(names, 'or')}. To run the same there, add ",
            code(flag),
            ".",
        ]


def _has_failed_commands(index: ReportIndex) -> bool:
    errors = (result for result in index.cells if result.outcome is Outcome.ERROR)
    return any(seen.excerpt and seen.seconds for result in errors for seen in result.observations)


def _hidden_axes(index: ReportIndex) -> Iterator[Line]:
    """Advice to add a `host` or `gpu` axis, where the finding is confounded with it."""
    for finding in index.findings[:1] if index.evidence.matrix else ():
        tracked = {term.axis for one in finding.explanations for terms in one.when for term in terms}
        axis = next((each for each in ("host", "gpu") if each in finding.confounded_with), None)
        if axis is None or any(kind_of(each).limits_hosts for each in tracked):
            continue
        runs = (seen for result in index.cells for seen in result.observations if seen.runs)
        values = distinct(seen.host if axis == "host" else seen.resolved.get(axis) for seen in runs)
        yield [f"to tell the part that the {axis} plays, add ", code(commands.setting(axis, values)), "."]
