"""The sections that a reader opens when the finding is not enough."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from runner.axes.kinds import label, package_of
from runner.model import CellResult, Difference, Gpu, HostInfo, Outcome
from runner.report.text import distinct, excerpt, one_line, without_folders
from runner.report.view.blocks import (
    Block,
    Limits,
    Line,
    Listing,
    Section,
    Span,
    bullets,
    code,
    say,
    sentence,
    table,
)
from runner.report.view.certainty import certainty
from runner.report.view.culprits import all_changes
from runner.report.view.diagnosis import diagnosis_section
from runner.report.view.grid import mark
from runner.report.view.groups import group_samples
from runner.report.view.index import ReportIndex, shown
from runner.wording import counted, series


def sections(index: ReportIndex, limits: Limits) -> list[Section]:
    is_brief = index.has_evidence and not limits.can_fold
    hosts = [] if is_brief else [*_hosts(index, limits), *_versions(index, limits)]
    found = [
        Section("Environments", _environments(index, limits) if index.mode.is_plan else [], folded=False),
        diagnosis_section(index, limits),
        Section("Error output", list(_errors(index, limits)), folded=index.has_evidence),
        Section(
            "What differs between pass and fail",
            list(_differences(index, limits)),
        ),
        Section("What differs between lower and higher", list(_shift_differences(index, limits))),
        *all_changes(index, limits),
        *group_samples(index, limits),
        # A section that tells more of what was found goes here.
        Section("How sure this is", certainty(index, limits), folded=index.has_evidence),
        Section("Hosts and versions", hosts, folded=not index.mode.is_plan),
    ]
    return [section for section in found if section.blocks]


def _errors(index: ReportIndex, limits: Limits) -> Iterator[Block]:
    """One excerpt for each signature, then for each way in which cells gave no evidence."""
    samples: dict[tuple[Outcome, str | None], tuple[str, str]] = {}
    for finding in index.findings:
        if finding.excerpt:
            where = index.name(finding.failing[0]) if finding.failing else ""
            samples[Outcome.FAIL, finding.signature] = where, finding.excerpt
    for result in sorted(index.cells, key=lambda result: not result.outcome.is_evidence):
        for seen in result.observations:
            outcome = Outcome.FAIL if seen.failures else seen.outcome
            key = outcome, seen.signature or seen.reason
            if seen.excerpt and outcome is not Outcome.PASS and key not in samples:
                samples[key] = index.name(result.cell), seen.excerpt
    # The top of the report has each error's own line.
    samples = {
        key: sample for key, sample in samples.items() if sample[1].strip() != index.error(key[1] or "")
    }
    if index.has_evidence and not limits.can_fold:
        samples = {key: sample for key, sample in samples.items() if key[0] is not Outcome.UNBUILDABLE}
    for (outcome, _), (where, text) in list(samples.items())[: limits.findings]:
        yield say(mark(index, outcome), f" with {where}:" if where else ":")
        yield Listing(excerpt(text, limits.log_lines, limits.width))
    if len(samples) > limits.findings:
        yield say(f"results.json has {counted(len(samples) - limits.findings, 'more excerpt')}.")


def _differences(index: ReportIndex, limits: Limits) -> Iterator[Block]:
    for letter, finding in list(zip(index.letters, index.findings, strict=True))[: limits.findings]:
        if finding.difference and not _repeats_the_grid(finding.difference):
            yield from _difference(index, letter, finding.difference, limits)


def _shift_differences(index: ReportIndex, limits: Limits) -> Iterator[Block]:
    for found in dict.fromkeys(shift.difference for shift in index.report.shifts[: limits.findings]):
        if found and not _repeats_the_grid(found):
            yield from _difference(index, "", found, limits, ("lower", "higher", "lower", "higher"))


def _repeats_the_grid(difference: Difference) -> bool:
    good, bad = difference.passing, difference.failing
    typed = {package_of(axis) or label(axis): (good.get(axis), bad[axis]) for axis in bad}
    return all(
        each.name in typed
        and (each.kind == "system" or all(map(_says, typed[each.name], (each.passing, each.failing))))
        for each in difference.changes
    )


def _says(typed: str | None, found: str | None) -> bool:
    """Whether a value names what was found, as 2.1 does 2.1.0+cpu and `latest` does not."""
    return f"{found or 'none'}.".replace("+", ".").startswith(f"{typed}.".replace("+", "."))


def _difference(
    index: ReportIndex,
    letter: str,
    difference: Difference,
    limits: Limits,
    words: Sequence[str] = ("passes", "fails", "passing", "failing"),
) -> list[Block]:
    ends = (
        f"From {index.name(difference.passing)} ({words[0]}) to {index.name(difference.failing)} ({words[1]})"
    )
    header = [["what"], [words[2]], [words[3]], ["pulled in by"]]
    rows: list[list[Line]] = [
        [
            [one_line(change.name, 60), "" if change.kind == "package" else f" ({change.kind})"],
            [one_line(without_folders(change.passing or "absent"), 100)],
            [one_line(without_folders(change.failing or "absent"), 100)],
            [series(change.pulled_in_by, most=4)],
        ]
        for change in difference.changes[: limits.rows]
    ]
    return [
        say(
            f"{letter}: " if letter else "",
            ends,
            ", ",
            one_line(without_folders(difference.summary), limits.width).rstrip("."),
            ".",
        ),
        *(table(header, rows, len(difference.changes)) if limits.can_fold or len(rows) > 1 else []),
    ]


def _environments(index: ReportIndex, limits: Limits) -> list[Block]:
    groups: dict[str, list[CellResult]] = defaultdict(list)
    for result in index.cells:
        if key := next((seen.environment.key for seen in result.observations if seen.environment), None):
            groups[key].append(result)
    rows: list[list[Line]] = []
    for key, results in list(groups.items())[: limits.rows]:
        first = results[0]
        chosen = {
            axis: value
            for axis, value in first.resolved.items()
            if all(result.resolved.get(axis) == value != result.cell.get(axis) for result in results)
        }
        hosts = series(distinct(result.host for result in results), most=3)
        built_for = index.describe(index.common(results)) or "every cell"
        rows.append([[code(key[:8])], [built_for], [index.describe(chosen)], [hosts], [f"{len(results):,}"]])
    return table([["environment"], ["for"], ["with"], ["host"], ["cells"]], rows, len(groups))


def _hosts(index: ReportIndex, limits: Limits) -> list[Block]:
    hosts = index.evidence.hosts
    rows: list[list[Line]] = [
        [
            [shown(host.name)],
            [shown(host.engine or host.kind), "" if host.usable else ", unreachable"],
            [" ".join(distinct([host.os or host.platform, host.arch])) if host.usable else ""],
            [_gpus(host) if host.usable else ""],
            [host.driver or ""],
        ]
        for host in hosts[: limits.rows]
    ]
    problems = [
        sentence(f"{host.name}: {problem.what.rstrip('.')}. Fix: {problem.fix}", 2 * limits.width)
        for host in hosts
        for problem in host.problems
    ]
    header = [["host"], ["back end"], ["system"], ["GPUs"], ["driver"]]
    return [*table(header, rows, len(hosts)), *bullets(problems, limits.items)]


def _gpus(host: HostInfo) -> str:
    names = [_gpu(gpu) for gpu in host.gpus]
    return series([f"{names.count(n)} × {n}" if names.count(n) > 1 else n for n in distinct(names)]) or "none"


def _gpu(gpu: Gpu) -> str:
    return f"{gpu.name} ({gpu.capability})" if gpu.capability else gpu.name


def _versions(index: ReportIndex, limits: Limits) -> list[Block]:
    """What the cells really had, where their values do not already say it."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for result in index.cells:
        has_run = result.runs or result.outcome in (Outcome.SKIP, Outcome.OTHER)
        for axis, value in result.resolved.items() if has_run else ():
            asked = result.cell.get(axis)
            if asked != value:
                found[axis][value if asked is None else f"{value} (for {asked})"] = None
    items: list[list[Span | str]] = [
        [f"{label(axis)}: {series([shown(value) for value in values], most=8)}"]
        for axis, values in found.items()
    ]
    return [say("The runs had:"), *bullets(items, 2 * limits.items)] if items else []
