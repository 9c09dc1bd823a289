"""Reports from the real analysis, on seeded random evidence of every kind."""

import json
import random
from itertools import product

import pytest

from runner.analysis.analyse import analyse
from runner.model import Cell, Evidence, Observation, Outcome, SearchSummary
from runner.report.formats import render
from runner.store.document import from_document
from tests.report.rendered import parse

AXES = {
    "gpu": ("A100", "RTX 3090", "none"),
    "cuda": ("11.7", "cu118", "12.1"),
    "pip.numpy": ("1.26.4", "2.0.0", "latest"),
    "env.X": ("unset", ""),
}
WITHOUT_EVIDENCE = [outcome for outcome in Outcome if not outcome.is_evidence]


def random_evidence(seed):
    chance = random.Random(seed)
    axes = dict(chance.sample(sorted(AXES.items()), chance.randint(1, len(AXES))))
    by_hand = chance.random() < 0.4
    cells = [Cell(zip(axes, values, strict=True)) for values in product(*axes.values())]
    culprit = chance.choice(list(cells[-1].items()))
    observations = []
    for cell in chance.choices(cells, k=chance.randint(1, 2 * len(cells))):
        known = Cell(item for item in cell.items() if not by_hand or chance.random() < 0.7)
        if chance.random() < 0.2:
            observations.append(Observation(known, chance.choice(WITHOUT_EVIDENCE), reason="why"))
        elif culprit in cell.items() or chance.random() < 0.05:
            signature = chance.choice(["KeyError", "KeyError", "SIGSEGV"])
            observations.append(Observation(known, Outcome.FAIL, 1, 1, by_hand, signature))
        else:
            observations.append(Observation(known, Outcome.PASS, 1, 0, by_hand))
    if by_hand:
        return Evidence("random", axes, tuple(observations), command="explain")
    return Evidence("random", axes, tuple(observations), tuple(cells), matrix="random.yaml")


@pytest.mark.parametrize("seed", range(30))
def test_whoever_is_sent_the_json_gets_the_same_report(seed):
    report = analyse(random_evidence(seed))
    received = analyse(from_document(json.loads(render(report, "json"))))

    assert render(received, "md") == render(report, "md")
    if report.findings:
        assert parse(render(report, "md")).strong.get_text().endswith(report.findings[0].headline)


def test_one_command_confirms_a_tentative_finding_by_running_both_sides():
    observations = (
        Observation(Cell({"env.X": "a"}), Outcome.PASS, 1, 0),
        Observation(Cell({"env.X": "b"}), Outcome.FAIL, 1, 1, signature="KeyError"),
    )
    text = render(analyse(Evidence("bug", {"env.X": ("a", "b")}, observations, matrix="bug.yaml")), "md")
    assert "```sh\nrepromatrix run bug.yaml --only env.X=b --only env.X=a --repeat 5\n```" in text


def test_a_search_never_tried_more_cells_than_its_grid_has():
    observations = tuple(Observation(Cell({"env.X": value}), Outcome.PASS, 1, 0) for value in "abc")
    search = SearchSummary(stopped="exhausted", runs=3, grid_cells=2, grid_runs=2)
    evidence = Evidence("bug", {"env.X": tuple("abc")}, observations, command="bisect", search=search)
    assert "It tried 3 combinations." in render(analyse(evidence), "md")


def test_a_small_grid_shows_the_cells_that_its_finding_does_not_explain():
    axes = {"python": ("3.6", "3.7", "3.11"), "env.LANG": ("unset", "C", "UTF-8"), "env.UTF8": ("unset", "0")}
    observations = []
    for python, language, utf8 in product(*axes.values()):
        fails = language == "C" and (python == "3.6" or utf8 == "0")
        cell = Cell(zip(axes, (python, language, utf8), strict=True))
        observations.append(Observation(cell, Outcome.FAIL if fails else Outcome.PASS, 1, int(fails)))
    assert "mixed" not in render(analyse(Evidence("bug", axes, tuple(observations))), "md")


@pytest.mark.parametrize(("axes", "is_listed"), [("ABC", False), ("ABCD", True)])
def test_ties_are_listed_only_where_the_headline_cannot_state_them_all(axes, is_listed):
    observations = tuple(
        Observation(Cell((f"env.{axis}", value) for axis in axes), Outcome.of(9, failures), 9, failures)
        for value, failures in (("off", 0), ("on", 9))
    )
    assert ("These fit" in render(analyse(Evidence("bug", {}, observations)), "md")) == is_listed
