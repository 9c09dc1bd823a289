"""What must hold for any evidence, on seeded random cases."""

import random
from collections import Counter
from dataclasses import replace
from itertools import islice
from math import comb

import pytest

from benchmarks import findings as benchmark
from benchmarks.planted import cells_of, grid, meets, plant
from runner.analysis.analyse import analyse
from runner.analysis.inference.explanations import conclude, exact_test
from runner.analysis.inference.likelihood import USUAL
from runner.analysis.inference.posterior import fit
from runner.analysis.inference.rows import EvidenceRow
from runner.analysis.inference.table import EvidenceTable, dimensions_of
from runner.model import Cell, Evidence, Outcome
from tests.analysis.building import seen

SEEDS = range(40)


def messy(seed):
    """A sparse table with a planted cause, some noise, and at times reports and missing values."""
    rng = random.Random(seed)
    axes = grid([rng.choice((2, 3, 4, 9, 15)) for _ in range(rng.randint(2, 4))], ordered=rng.randint(0, 2))
    cause, missing, rate = plant(rng, axes, rng.randint(1, 2)), rng.choice((0, 0.3)), rng.choice((1, 1, 0.6))
    observations = []
    for cell in rng.choices(list(cells_of(axes)), k=rng.randint(3, 40)):
        known = {axis: value for axis, value in cell.items() if rng.random() >= missing}
        failed = rng.random() < (rate if meets(cause, cell) else 0.02)
        observations.append(seen(known, failed and rng.choice("AAAAB"), reported=bool(missing)))
    return Evidence("x", axes, tuple(observations), command="explain" if missing else "run")


def conclusions(evidence):
    return [(one.status, one.explanations, one.irrelevant, one.next) for one in analyse(evidence).findings]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_the_rows_changes_nothing(seed):
    evidence = messy(seed)
    assert conclusions(replace(evidence, observations=evidence.observations[::-1])) == conclusions(evidence)


@pytest.mark.parametrize("seed", SEEDS)
def test_renaming_the_axes_changes_no_status(seed):
    evidence = messy(seed)
    names = {axis: f"{axis[:4]}z{9 - place}" for place, axis in enumerate(evidence.axes)}
    renamed = replace(
        evidence,
        axes={names[axis]: values for axis, values in reversed(evidence.axes.items())},
        observations=tuple(
            replace(one, cell=Cell((names[axis], value) for axis, value in one.cell.items()))
            for one in evidence.observations
        ),
    )
    assert [one[0] for one in conclusions(renamed)] == [one[0] for one in conclusions(evidence)]


@pytest.mark.parametrize("seed", SEEDS)
def test_runs_without_evidence_change_no_explanation(seed):
    evidence = messy(seed)
    outcomes = (Outcome.SKIP, Outcome.OTHER, Outcome.ERROR, Outcome.UNBUILDABLE, Outcome.UNSUPPORTED)
    extra = tuple(map(seen, cells_of(evidence.axes), outcomes))
    padded = replace(evidence, observations=evidence.observations + extra)
    assert [one[:3] for one in conclusions(padded)] == [one[:3] for one in conclusions(evidence)]


@pytest.mark.slow
def test_tracks_names_an_unplanted_axis_in_at_most_one_case_in_a_hundred():
    wrong = Counter()
    for scenario in benchmark.SCENARIOS:
        for cause, observations in islice(benchmark.cases(scenario, random.Random(0)), 100):
            found = benchmark.tracked(scenario.axes, observations)
            wrong[scenario.name] += any(one.keys() - cause.keys() for one in found)
    assert wrong.total() <= 0.01 * 100 * len(benchmark.SCENARIOS), wrong
    # At a true rate of 1%, one scenario's 100 cases give up to three wrong answers 98 times in 100.
    assert max(wrong.values()) <= 3, wrong


def test_full_steady_grids_give_the_planted_cause():
    scenario = benchmark.SCENARIOS[0]
    for cause, observations in islice(benchmark.cases(scenario, random.Random(0)), 60):
        assert benchmark.tracked(scenario.axes, observations) == [cause]


def test_the_exact_test_is_the_hypergeometric_tail():
    rows = [
        EvidenceRow({"env.X": "a"}, runs=12, failures=9),
        EvidenceRow({"env.X": "b"}, runs=20, failures=2),
    ]
    table = EvidenceTable(dimensions_of({"env.X": ("a", "b")}, rows), rows)
    (candidate,) = conclude(fit(table, USUAL)).candidates
    tail = sum(comb(12, inside) * comb(20, 11 - inside) for inside in (9, 10, 11)) / comb(32, 11)
    assert exact_test(table, candidate) == pytest.approx(tail)
