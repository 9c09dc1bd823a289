"""Which errors are one failure, and what is said where one hides another."""

import pytest

from runner.analysis.analyse import analyse
from runner.report.formats import render
from tests.analysis.building import finding_of, grid_run, prose, texts

ABI, MISSING = (
    "ImportError: compiled against another ABI",
    "AttributeError: module 'dep' has no attribute 'a'",
)
AXES = {"env.LIB": "old new", "env.DEP": "oldest old current", "env.NP": "one two"}


def one_within_the_other(lib, dep, np):
    return lib == "new" and dep != "current" and (ABI if (dep, np) == ("oldest", "two") else MISSING)


def test_an_error_within_a_wider_one_is_stated_by_where_it_shows():
    wide, narrow = analyse(grid_run(AXES, one_within_the_other, 3)).findings
    assert (wide.signature, texts(wide)) == (MISSING, ["LIB = new and (DEP is oldest or old)"])
    assert (narrow.signature, texts(narrow)) == (ABI, ["LIB = new and DEP = oldest and NP = two"])
    assert (wide.status, narrow.status, wide.irrelevant) == ("tracks", "tracks", ())
    assert "may also occur in 3 more combinations" in prose(narrow)


def test_old_versions_that_fail_for_another_reason_add_no_term():
    axes = {"pip.lib": "1.0 2.0 3.0 4.0", "env.MODE": "a b"}
    evidence = grid_run(axes, lambda lib, mode: ABI if lib == "1.0" else mode == "a" and MISSING, 3)
    assert [texts(one) for one in analyse(evidence).findings] == [["MODE = a"], ["lib ≤ 1.0"]]


def test_errors_that_expect_pools_are_not_called_one():
    evidence = grid_run(AXES, one_within_the_other, 3, expect="Error")
    assert "counts 2 different errors alike" in prose(finding_of(evidence))
    assert f"`{MISSING}`, or `{ABI}`" in render(analyse(evidence), "md")


@pytest.mark.parametrize(
    ("first", "second", "lines", "findings"),
    [
        (MISSING, MISSING.replace("'a'", "'b'"), (1, 2), 2),
        ("ValueError: bad shape", "ValueError: bad dtype", (1, 1), 2),
        ("KeyError: 'a'", "ValueError: 'a'", (1, 1), 2),
        ("Aborted (SIGABRT)", "Segmentation fault (SIGSEGV)", (1, 1), 2),
        ("KeyError: 'a'", "KeyError: 'b'", (1, 1), 1),
        ("AssertionError: ['b', 'a']", "AssertionError: ['c']", (1, 1), 1),
        ("AssertionError: ['b', 'a']", "AssertionError: ['c']", (1, 2), 2),
    ],
)
def test_one_condition_is_not_enough_to_join_two_errors(first, second, lines, findings):
    def facts(cell):
        return {"excerpt": f'File "/{cell.key}/repro.py", line {lines[cell["env.NP"] == "two"]}, in f'}

    evidence = grid_run(
        AXES, lambda lib, _, np: lib == "new" and (first if np == "one" else second), 2, facts
    )
    assert len(analyse(evidence).findings) == findings
