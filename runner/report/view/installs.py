"""Failed installs that match `expect`. They are no evidence, though they are probably the bug."""

from runner.model import Outcome
from runner.report.view.blocks import Block, code, say, strong
from runner.report.view.index import ReportIndex
from runner.wording import counted


def expected_installs(index: ReportIndex) -> list[Block]:
    count = sum(
        result.outcome is Outcome.UNBUILDABLE and any(seen.is_expected for seen in result.observations)
        for result in index.cells
    )
    if not count:
        return []
    return [
        say(
            strong(f"The expected error appeared while installing, in {counted(count, index.unit)}."),
            " A failed install counts as neither a pass nor a failure. If it is the bug, add ",
            code("bug_in: install"),
            " to the matrix and run again.",
        )
    ]
