"""Plant a cause, let the search find it, and check the report and the cost."""

import random
import zlib

import pytest

from benchmarks.planted import EvenCosts, causes_in, drive, grid, meets, outcome, plant, space_of
from runner.analysis.analyse import analyse
from runner.model import Evidence, Observation, Outcome
from runner.search.adaptive import AdaptiveSearch

AXES = grid((4, 4, 4, 4, 3, 2, 2), ordered=3)
CAUSE = {"pip.a": frozenset({"1.2", "1.3"}), "env.E": frozenset({"e1"})}


def search(run, axes=AXES, exclude=(), costs=None, jobs=1, **options):
    strategy = AdaptiveSearch(space_of(axes, exclude), **options)
    observations = drive(strategy, run, costs, jobs)
    return analyse(Evidence("x", axes, tuple(observations), command="search", search=strategy.summary()))


def failing_on(*causes):
    return lambda cell: outcome(cell, any(meets(cause, cell) for cause in causes))


def found(report):
    assert report.evidence.search.stopped == "confidence"
    assert {finding.status for finding in report.findings} == {"tracks"}
    axes = report.evidence.axes
    return [cause for finding in report.findings for cause in causes_in(finding.explanations[0], axes)]


@pytest.mark.parametrize("seed", range(12))
def test_up_to_three_terms_are_found_exactly_in_few_runs(seed):
    cause = plant(random.Random(seed), AXES, 1 + seed % 3)
    start = {axis: min(cause.get(axis, values)) for axis, values in AXES.items()}
    report = search(failing_on(cause), start=start)
    assert found(report) == [cause]
    assert report.evidence.observations[0].cell == start
    assert report.evidence.search.runs <= 30
    assert report.findings[0].explanations[0].confidence >= 0.99


def test_a_cause_that_fires_only_sometimes():
    rng, cause = random.Random(0), {"env.D": frozenset({"d0", "d2"})}
    assert found(search(lambda cell: outcome(cell, meets(cause, cell) and rng.random() < 0.3))) == [cause]


@pytest.mark.parametrize("by_cell", [False, True])
def test_noise_is_unexplained_whether_it_falls_by_run_or_by_cell(by_cell):
    rng = random.Random(0)
    report = search(
        lambda cell: outcome(cell, (zlib.crc32(cell.key.encode()) if by_cell else rng.randrange(10)) % 10 < 3)
    )
    assert [finding.status for finding in report.findings] == ["unexplained"]


def test_a_second_cause_is_found_though_the_start_shows_only_the_first():
    other = {"env.D": frozenset({"d3"})}
    report = search(failing_on(CAUSE, other), start={"pip.a": "1.3", "env.E": "e1", "env.D": "d0"})
    assert found(report) == [other, CAUSE]


def test_three_different_errors_get_a_cause_each():
    causes = [{axis: frozenset(AXES[axis][-1:])} for axis in ("pip.b", "env.D", "env.E")]

    def run(cell):
        errors = [f"error {number}" for number, cause in enumerate(causes) if meets(cause, cell)]
        return Observation(cell, Outcome.FAIL, 1, 1, signature=errors[0]) if errors else outcome(cell, False)

    assert sorted(found(search(run)), key=causes.index) == causes


def test_several_jobs_are_kept_busy_without_running_one_cell_twice():
    strategy, pending = AdaptiveSearch(space_of(AXES)), []
    for _ in range(4):
        pending += strategy.propose(EvenCosts(), pending)
    assert len(set(pending)) == 4
    report = search(failing_on(CAUSE), jobs=4)
    assert found(report) == [CAUSE]
    assert report.evidence.search.runs <= 24


def test_built_environments_are_preferred():
    def environments(observations):
        return {tuple(seen.cell.values())[:3] for seen in observations}

    class Priced(EvenCosts):
        def cost(self, cell):
            return 1.0 if tuple(cell.values())[:3] in environments(done) else 30.0

    def run(cell):
        done.append(failing_on(CAUSE)(cell))
        return done[-1]

    done = []
    assert found(search(run, costs=Priced())) == [CAUSE]
    assert len(environments(done)) < 0.75 * len(environments(search(failing_on(CAUSE)).evidence.observations))


def test_excluded_hostless_and_unbuildable_cells_are_routed_around():
    class NoHostForD3(EvenCosts):
        def cost(self, cell):
            return None if cell["env.D"] == "d3" else 1.0

    def run(cell):
        if cell["env.D"] == "d3":
            return Observation(cell, Outcome.NO_HOST)
        return Observation(cell, Outcome.UNBUILDABLE) if cell["pip.b"] == "1.0" else failing_on(CAUSE)(cell)

    report = search(run, exclude=[{"pip.c": ("1.1",), "env.F": ("f0",)}], costs=NoHostForD3())
    cells = [result.cell for result in report.cells]
    assert found(report) == [CAUSE]
    assert not any((cell["pip.c"], cell["env.F"]) == ("1.1", "f0") for cell in cells)
    assert [result.outcome for result in report.cells if result.cell["env.D"] == "d3"] == [Outcome.NO_HOST]
    assert sum(cell["pip.b"] == "1.0" for cell in cells) <= 5
    assert "Nothing passed or failed with b 1.0; D d3." in report.evidence.search.notes


def test_where_no_cell_has_a_host_the_report_says_so():
    class NoHosts(EvenCosts):
        def cost(self, cell):
            return None

    report = search(lambda cell: Observation(cell, Outcome.NO_HOST), costs=NoHosts())
    assert (report.evidence.search.stopped, report.evidence.search.runs) == ("exhausted", 0)
    assert {result.outcome for result in report.cells} == {Outcome.NO_HOST}


def test_where_nothing_builds_it_gives_up_early():
    report = search(lambda cell: Observation(cell, Outcome.UNBUILDABLE))
    assert (report.evidence.search.stopped, len(report.cells)) == ("exhausted", 24)


def test_a_tie_that_no_cell_can_break_ends_the_search():
    exclude = [{"env.A": ("a0",), "env.B": ("b1",)}, {"env.A": ("a1",), "env.B": ("b0",)}]
    report = search(lambda cell: outcome(cell, cell["env.A"] == "a1"), grid((2, 2), 0), exclude)
    assert (report.evidence.search.stopped, report.findings[0].status) == ("exhausted", "ambiguous")
    assert report.evidence.search.runs < 16


def test_the_budget_is_kept_with_several_jobs_and_the_report_says_what_to_run_next():
    report = search(failing_on(CAUSE), start={"pip.a": "1.3", "env.E": "e1"}, budget=5, jobs=3)
    assert (report.evidence.search.stopped, report.evidence.search.runs) == ("budget", 5)
    assert report.findings[0].next


def test_when_nothing_fails_it_says_what_was_covered():
    summary = search(lambda cell: outcome(cell, False)).evidence.search
    assert (summary.stopped, summary.grid_cells) == ("no-failure", 3072)
    assert summary.notes == (
        "Nothing failed in 80 combinations, which cover 224 of the 224 pairs of values.",
    )


def test_when_everything_fails_every_value_has_been_tried():
    report = search(lambda cell: outcome(cell, True))
    assert (report.findings[0].status, report.findings[0].irrelevant) == ("everywhere", ())
    tried = {item for seen in report.evidence.observations for item in seen.cell.items()}
    assert tried == {(axis, value) for axis, values in AXES.items() for value in values}


def test_a_resumed_search_makes_the_same_choices():
    whole = list(search(failing_on(CAUSE)).evidence.observations)
    resumed = AdaptiveSearch(space_of(AXES))
    for observation in whole[:7]:
        resumed.observe(observation)
    assert resumed.summary().stopped == "interrupted"
    assert [seen.cell for seen in drive(resumed, failing_on(CAUSE))] == [seen.cell for seen in whole[7:]]


def test_a_grid_far_too_large_to_list():
    axes = grid((10,) * 8, ordered=4)
    cause = {"pip.b": frozenset(axes["pip.b"][6:]), "env.H": frozenset({"h1", "h4", "h8"})}
    assert found(search(failing_on(cause), axes)) == [cause]
