"""What `diagnose` found: its sentence at the top, and its section."""

from collections.abc import Iterator

from runner.diagnosis import sentence as wording
from runner.diagnosis.operators import dimensions
from runner.model import FAILURE
from runner.model.diagnosis import Diagnosis, Kernels, Operator, Stack
from runner.report.plot import Plot, Point, Series
from runner.report.text import excerpt, one_line
from runner.report.view.blocks import (
    Block,
    Limits,
    Line,
    Listing,
    Section,
    bullets,
    code,
    said,
    say,
    sentence,
    strong,
    table,
)
from runner.report.view.index import ReportIndex
from runner.wording import counted, series

_TITLES = {
    "backtrace": "Backtrace.",
    "operators": "Operators.",
    "kernels": "Kernels.",
    "sanitizer": "Sanitizer.",
    "blocking": "Blocking launches.",
}


def diagnosis_summary(index: ReportIndex, limits: Limits) -> list[Block]:
    if not (found := index.evidence.diagnosis):
        return []
    doubt = f"The instrumented runs were not quite those of the table: {series(found.changed, most=3)}."
    return said([wording.sentence(found), *[doubt] * bool(found.changed)], limits)


def diagnosis_section(index: ReportIndex, limits: Limits) -> Section:
    found = index.evidence.diagnosis
    return Section("Diagnosis", list(_blocks(index, found, limits)) if found and found.notes else [])


def _blocks(index: ReportIndex, found: Diagnosis, limits: Limits) -> Iterator[Block]:
    bad = index.name(found.failing) or "the only combination"
    good = "" if found.passing is None else index.name(found.passing)
    against = f"; the nearest pass is {good}" if found.symptom == FAILURE else f" against {good}"
    yield say(f"Looked into {bad}{against * bool(good)}. Runs under instruments are not in the table.")
    for name, notes in found.notes.items():
        texts = [*_results(found, name), *notes]
        if texts or name == "sanitizer":
            title = strong(_TITLES.get(name, name))
            yield say(title, *sentence(" ".join(["", *texts]), 5 * limits.width))
        if name == "backtrace":
            yield from _stacks(found.stacks, limits)
        elif name == "kernels" and found.kernels:
            yield from _kernels(found, found.kernels, limits)
        elif name == "sanitizer" and found.sanitizer:
            yield Listing(excerpt(found.sanitizer.text, limits.log_lines, limits.width))


def _results(found: Diagnosis, name: str) -> list[str]:
    """An instrument's sentences, without what the top of the report has said."""
    texts = []
    if name == "operators" and found.operator:
        texts = [wording.operator_sentence(found.operator, found), _about(found.operator)]
    elif name == "sanitizer" and found.sanitizer:
        texts = [wording.sanitizer_sentence(found.sanitizer, found.blocking)]
    elif name == "blocking" and found.blocking:
        return [wording.blocking_sentence(found.blocking)]
    return [text for text in texts if text not in wording.sentence(found)]


def _about(operator: Operator) -> str:
    shapes = series(map(dimensions, operator.input_shapes), most=5)
    given = [f"inputs of {shapes}"] * bool(shapes) + [f"`{operator.arguments}`"] * bool(operator.arguments)
    text = f"`{operator.name}` is operator {operator.index:,}"
    text += f", with {', and '.join(given)}." if given else "."
    if operator.input_error:
        text += f" Its inputs differ by {wording.scientific(operator.input_error)}."
    if operator.noise is not None:
        noise = f"differ by {wording.scientific(operator.noise)}" if operator.noise else "agree"
        text += f" Two runs of one cell {noise} there."
    return text


def _stacks(stacks: tuple[Stack, ...], limits: Limits) -> Iterator[Block]:
    for stack in stacks[: limits.items]:
        who = f"{stack.signal} in " if stack.signal else f"{counted(stack.threads, 'thread')} of "
        yield say(who, code(one_line(stack.process, limits.width)), ":")
        rows = [
            f"{frame.function}{f' at {frame.source}' * bool(frame.source)}"
            f"  [{', '.join(filter(None, (frame.library or 'no library', frame.package)))}]"
            for frame in stack.frames
        ]
        rows += [f"{line}  [Python]" for line in stack.python]
        yield Listing(excerpt("\n".join(rows), max(limits.log_lines, 30), limits.width))
    if len(stacks) > limits.items:
        yield say(f"results.json has {counted(len(stacks) - limits.items, 'more stack')}.")


def _kernels(found: Diagnosis, kernels: Kernels, limits: Limits) -> Iterator[Block]:
    good, bad = wording.sides(found)
    kind = "kernel" if kernels.on_gpu else "operator"
    rows: list[list[Line]] = [
        [[code(each.name)], [wording.duration(each.passing)], [wording.duration(each.failing)]]
        for each in kernels.slower
    ]
    yield from table([[kind], [f"in {good}"], [f"in {bad}"]], rows, len(rows))
    for side, names in ((bad, kernels.failing), (good, kernels.passing)):
        if names:
            yield say(f"{kind.capitalize()}s only in {side}, the longest first:")
            yield from bullets([[code(name)] for name in names], limits.items // 2 + 2)


def diagnosis_plots(index: ReportIndex) -> Iterator[Plot]:
    if not ((found := index.evidence.diagnosis) and found.errors):
        return
    numbers = [int(point[0]) for point in found.errors]
    error, noise = ([Point(at, point[part]) for at, point in enumerate(found.errors)] for part in (1, 2))
    named = [found.operator.index] if found.operator else []
    yield Plot(
        "The relative error of each operator's output, in the order in which they ran.",
        "operator",
        "relative error",
        [f"{number:,}" for number in numbers],
        [
            Series("between two runs of one cell", noise, is_line=True),
            Series("between the two cells", error, "fail", is_line=True),
        ],
        marked=[max(sum(number <= at for number in numbers) - 1, 0) for at in named],
    )
