import io
from pathlib import Path

import pytest

from runner.analysis.analyse import analyse
from runner.errors import InputError
from runner.report.formats import render
from runner.spec.observations.outcomes import parse_measure, parse_runs, read_outcome
from runner.spec.observations.reader import load_observations

EXPECTED = [({"gpu": "A100", "python": "3.10"}, "pass", 1, 0), ({"gpu": "L4"}, "fail", 1, 1)]


def facts(evidence):
    return [(dict(row.cell), row.outcome.value, row.runs, row.failures) for row in evidence.observations]


@pytest.mark.parametrize(
    "text",
    [
        "- {gpu: A100, python: 3.10, outcome: pass}\n- {GPU: L4, python: null, Result: fail}",
        "# mine\nname: x\nrows:\n- gpu: A100\n  python: 3.10\n  outcome: works\n- gpu: L4\n  outcome: ❌",
        '{"observations": [{"gpu": "A100", "python": 3.10, "outcome": "ok"},'
        ' {"gpu": "L4", "outcome": "bad"}]}',
        '{"gpu": "A100", "python": 3.10, "outcome": "pass"}\n{"gpu": "L4", "outcome": "fail"}\n',
        '[["gpu", "python", "outcome"], ["A100", "3.10", "pass"], ["L4", "?", "fail"]]',
        "Seen:\n```yaml\n- {gpu: A100, python: 3.10, outcome: pass}\n- {gpu: L4, outcome: fail}\n```",
        "gpu, python, outcome\nA100, 3.10, PASSED\nL4, n/a, FAILED",
        "Result;;\nExported: today\n\ngpu;python;outcome;\n;;;\nA100;3,10;pass;\nL4;;fail;\nTotal;;;",
        ',gpu,python,Status\n0,A100,="3.10",pass\n1,L4,-,fail',
        "gpu\tpython\tWorks?\nA100\t3.10\tyes\nL4\t\tno",
        "gpu,python,crashes\nA100,3.10,no\nL4,,yes",
        "Update: ran `a | b`.\n\n|a|b|\n|-|-|\n|1|2|\n\n| gpu | python | outcome |\n|:-:|---|---|\n"
        "| **A100** | `3.10` | :white_check_mark: |\n"
        "| [L4](https://example.org) | | ❌ **fail** |\n\nSo x | y.",
        "> gpu | python | outcome\n> -- | -- | --\n> A100 | 3.10 | ✔️\n> L4 | ? | crash",
        "<!--\n|gpu|outcome|\n|-|-|\n|T4|pass|\n-->\n|gpu|python|outcome|\n|A100|3.10|ok|\n\n|L4||fails|",
    ],
)
def test_every_format_gives_the_same_rows(rows, text):
    evidence = rows("paste.txt", text)
    assert facts(evidence) == EXPECTED
    assert evidence.axes == {"gpu": ("A100", "L4"), "python": ("3.10",)}
    assert all(row.reported for row in evidence.observations)


@pytest.mark.parametrize("header", ["gpu | cuda 11.7 | cuda 11.8", r"gpu \ cuda | 11.7 | 11.8"])
def test_a_grid_with_an_axis_across_the_top(rows, header):
    assert facts(rows("a.md", f"{header}\n-|-|-\nL4 | ✅ | ❌ fail 3/3")) == [
        ({"gpu": "L4", "cuda": "11.7"}, "pass", 1, 0),
        ({"gpu": "L4", "cuda": "11.8"}, "fail", 3, 3),
    ]


@pytest.mark.parametrize(
    ("outcome", "texts"),
    [
        (
            "pass",
            ["works fine", "no crash", "can't repro", "failed to reproduce", "no longer fails", "3 passed"],
        ),
        (
            "fail",
            ["doesn't work", "no longer works", "segfault", "❌ error", "KeyError: 1", "1 failed, 3 passed"],
        ),
        ("flaky", ["intermittent", "fails sometimes", "⚠️ flaky"]),
        (
            "unbuildable",
            ["build failed", "❌ does not install", "fails to build", "fail (could not install)"],
        ),
        ("not-run", ["not tested", "?", "not-run", "pass (not tested)"]),
        ("skip", ["SKIPPED", "✅ (skipped)", "passed (all tests skipped)"]),
        ("pass", ["pass (3 skipped)"]),
        ("fail", ["fail (skips a batch)"]),
        ("error", ["error", "OOM"]),
    ],
)
def test_words_for_an_outcome(outcome, texts):
    assert {text: read_outcome(text).outcome.value for text in texts} == dict.fromkeys(texts, outcome)


@pytest.mark.parametrize(
    ("text", "failures"),
    [
        ("fails in 3 of 10 runs", 3),
        ("fail (3/10)", 3),
        ("7/10 passed", 3),
        ("0/10 passed", 10),
        ("pass 10/10", 0),
        ("✅ pass 0/10", 0),
    ],
)
def test_counts_in_the_outcome(text, failures):
    assert (read_outcome(text).runs, read_outcome(text).failures) == (10, failures)


@pytest.mark.parametrize("header", ["Result (passed)", "Tests passed", "Status (passed/total)"])
def test_a_header_can_say_that_counts_are_passes(rows, header):
    assert facts(rows("a.csv", f"lib,{header}\n1.0,10/10\n2.0,0/10")) == [
        ({"lib": "1.0"}, "pass", 10, 0),
        ({"lib": "2.0"}, "fail", 10, 10),
    ]


@pytest.mark.parametrize(
    "text", ["yes", "0", "works but crashes later", "✅ fail", "✅/❌", "11/10", "❌ 0/3", "hm"]
)
def test_an_unclear_outcome_is_never_guessed(text):
    with pytest.raises(InputError, match="cannot tell"):
        read_outcome(text)


def test_a_row_that_counts_passes_tells_how_to_read_the_others(rows):
    found = rows("a.csv", "gpu,result\nA,40/40 tests all clean\nB,37/40\nC,❌ 0/40\nD,fails 3/40")
    assert [fact[3] for fact in facts(found)] == [0, 3, 40, 3]


@pytest.mark.parametrize(
    "text",
    [
        "- cuda 11.8: works\n- cuda 12.1: segfault at start",
        "I tried two.\n\n[ **works** ] cuda 11.8\n[ **broken** ] cuda 12.1 - wrong numbers",
        "`cuda==11.8` ✅\n12.1 -> does not work",
        "Works:\n- cuda 11.8\n\nFails with:\n- cuda 12.1",
        "Works on cuda 11.8.\nCrashes on cuda 12.1.",
        "| cuda | Model works? |\n|-|-|\n| 11.8 | ✅ |\n| 12.1 | ❌ |",
        "| cuda | Does not hang |\n|-|-|\n| 11.8 | yes |\n| 12.1 | no |",
        "cuda,probe result\n11.8,pass\n12.1,fail",
        "cuda,behaviour\n11.8,fine\n12.1,wrong output",
        "| | mine | CI |\n|-|-|-|\n| cuda | 11.8 | 12.1 |\n| Result | ok | fail |",
    ],
)
def test_lists_and_other_shapes(rows, text):
    assert [fact[:2] for fact in facts(rows("a.md", text))] == [
        ({"cuda": "11.8"}, "pass"),
        ({"cuda": "12.1"}, "fail"),
    ]


def test_a_list_says_which_lines_it_left_out(rows):
    found = rows(
        "a.md", "lib 1.0, 1.1 on T4: ok\nbroken since 1.2\n1.3 works, 1.4 fails\nlib 2.0 + L4: fails"
    )
    assert [fact[0] for fact in facts(found)] == [
        {"lib": "1.0", "gpu": "T4"}, {"lib": "1.1", "gpu": "T4"}, {"lib": "2.0", "gpu": "L4"},
    ]  # fmt: skip
    assert found.notes == ("Not understood, and so left out: lines 2 and 3 of a.md.",)


def test_a_symptom_names_a_failure_unless_that_would_split_it(rows):
    beside_an_error = rows("a.csv", "lib,result\n1,KeyError: 'x'\n2,SEGFAULT in emit.py")
    assert "SIGSEGV" in beside_an_error.observations[1].signature
    assert not any(seen.signature for seen in rows("a.csv", "lib,result\n1,fail\n2,segfault").observations)


def test_no_impossible_row_is_suggested(rows):
    builds = rows("a.csv", "Build,SHA,result\nb1,1a2b3c4d5,ok\nb2,9f8e7d6c5,fail")
    assert list(builds.axes) == ["Build"]
    wheels = rows("a.csv", "GPU,CUDA,PyTorch,result\nA40,12.4,2.4.0+cu124,ok\nRTX 5090,12.8,2.9.1+cu128,fail")
    suggested = [tuple(cell.values()) for cell in analyse(wheels).findings[0].next]
    assert suggested == [("A40", "12.8", "2.9.1+cu128")]


def test_assumptions_are_stated(rows):
    notes = " ".join(rows("a.csv", "gpu,comment,outcome\nT4,a,3/10\nL4,b,error").notes)
    assert "k failures in n runs" in notes
    assert "broken host" in notes
    assert "--ignore comment" in notes


def test_counts_win_over_the_outcome(rows):
    evidence = rows("a.csv", "gpu,outcome,runs,failures\nA,pass,2.43M,7\nB,hm,5,0\nC,pass,4,\nD,skip,0,0")
    assert [row[1:] for row in facts(evidence)] == [
        ("flaky", 2430000, 7),
        ("pass", 5, 0),
        ("pass", 4, 0),
        ("skip", 0, 0),
    ]
    assert not any(row.reported for row in evidence.observations)


def test_errors_metrics_and_notes_are_no_axes(rows):
    evidence = rows(
        "a.md",
        r"""
        | CUDA | outcome | error | metric (largest error) | note | source |
        |---|---|---|---|---|---|
        | 11.7 | fail | `ValueError: a \| b` | 0.0195 | twice | Ann |
        | 11.8 | fail, with the error `NVMLError_LibRmVersionMismatch(18)` | | | | |
        | 12.1 | fail (see above) | | | | |
        | 12.4 | skip | | 0.01 | | |
        """,
    )
    named, host_fault, remarked, skipped = evidence.observations
    assert list(evidence.axes) == ["CUDA"]
    assert (named.signature, named.metric, named.note, named.source) == (
        "ValueError: a | b",
        0.0195,
        "twice",
        "Ann",
    )
    assert (host_fault.outcome.value, host_fault.runs) == ("error", 0)
    assert (remarked.outcome.value, remarked.signature, remarked.note) == ("fail", None, "see above")
    assert (skipped.runs, skipped.metric) == (0, 0.01)


def test_numbers():
    assert {parse_runs(text) for text in ("2430000", "2,430,000", "2.430.000", "2 430 000", "2.43e6")} == {
        2430000
    }
    assert {parse_measure(text, decimal_comma=False) for text in ("1,234.5", "1.234,5", "1234,5 ms")} == {
        1234.5
    }
    assert [parse_measure("1,234", decimal_comma=comma) for comma in (False, True)] == [1234, 1.234]


def test_several_files_share_their_columns(save, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"cuda,Who,result\n12.1,me,fail")))
    paths = [Path("-"), save("first.yaml", "- {CUDA: 11.8, env: {A: 1}, outcome: pass}")]
    evidence = load_observations(paths, ignore=["who"])
    assert (evidence.name, evidence.axes) == ("first", {"cuda": ("12.1", "11.8"), "env.A": ("1",)})


@pytest.mark.parametrize("form", ["csv", "json"])
def test_the_products_own_output_reads_back(rows, form):
    evidence = rows("a.csv", "env.X,outcome,runs,failures\n-O2,flaky,9,3\n=a;@b,pass,3,0\nc,no-host,0,0")
    assert facts(rows(f"again.{form}", render(analyse(evidence), form))) == facts(evidence)


@pytest.mark.parametrize(
    ("name", "text", "start"),
    [
        (
            "a.csv",
            "gpu,outcome\nT4,pass\nL4,fial",
            'a.csv:3: outcome: cannot tell what "fial" means; did you mean "fail"',
        ),
        ("a.csv", "gpu,runs,failures\nT4,1,3", "a.csv:2: 3 failures in 1 runs"),
        ("a.csv", "gpu,runs,failures\nT4,3,", "a.csv:2: this row needs an outcome"),
        ("a.csv", "gpu,runs,failures\nT4,-3,1", 'a.csv:2: runs: "-3" is not a count'),
        ("a.csv", "gpu,outcome\nT4,L4,pass", "a.csv:2: this row has 3 cells"),
        ("a.csv", 'gpu,outcome\n"T4,pass\nL4,fail', "a.csv:2: not valid CSV"),
        ("a.csv", "gpu,runs,failed\nT4,9,1", 'a.csv:1: beside runs, "failed" is unclear'),
        ("a.csv", "gpu,outcome", "a.csv:1: has no rows"),
        ("a.csv", "gpu,flash-attn\nT4,✅\nL4,❌", "a.csv:1: found no outcome"),
        ("a.csv", "gpu,outcome\nT4,55/55\nL4,50/55", 'a.csv:2: outcome: cannot tell whether "55/55" counts'),
        ("a.csv", "gpu,result\nT4,3/10", 'a.csv:2: result: cannot tell whether "3/10" counts'),
        ("a.txt", "It fails.", "a.txt: found no rows"),
        (
            "a.md",
            "\n|gpu|outcom|\n|-|-|\n|T4|ok|",
            "a.md:1: found no outcome among the columns gpu, outcom; rename",
        ),
        ("a.yaml", "- {gpu: T4, outcome: ok}\n- {gpu: L4}", "a.yaml:2: this row has no outcome"),
        ("a.yaml", "- {gpu: [T4, L4], outcome: ok}", "a.yaml:1: gpu is a list"),
        ("a.yaml", "- {outcome: ok}", "a.yaml:1: no column says where"),
        ("a.yaml", "run: x\naxes: {gpu: T4}", "a.yaml:1: this is a matrix"),
    ],
)
def test_a_mistake_is_named_with_its_line(rows, complaint, name, text, start):
    assert complaint(rows, name, text).startswith(start)


def test_ignoring_a_column_that_is_not_there(rows, complaint):
    assert 'did you mean "link"' in complaint(rows, "a.csv", "gpu,link,outcome\nT4,x,ok", ignore=["lnk"])


@pytest.mark.parametrize(
    "text",
    [
        "+------+--------+\n| gpu | python | result |\n+=====+====+\n| A100 | 3.10 | pass |\n+--+--+\n"
        "| L4 | | fail |\n+--+--+",
        "┏━━┳━━┓\n┃ gpu ← ┃ python ┃ result ┃\n┡━━╇━━┩\n│ A100 │ 3.10 │ pass │\n│ L4 │ │ fail │\n└──┴──┘",
        "I got:\n```\ngpu   python  result\n---   ---\nA100  3.10    pass\nL4    ?       fail\n```",
    ],
)
def test_tables_copied_from_a_terminal(rows, text):
    assert facts(rows("paste.txt", text)) == EXPECTED


def test_a_gap_in_aligned_columns_is_not_guessed(rows, complaint):
    assert "paste.txt:2: this row has 2 cells" in complaint(
        rows, "paste.txt", "gpu  cuda  result\nL4    fail"
    )


@pytest.mark.parametrize(
    ("header", "axis", "value"),
    [
        ("py3.9 | py3.10", "python", "3.9"),
        ("RTX 3090 | RTX 4090", "gpu", "RTX 3090"),
        ("Ubuntu 22.04 | Windows", "os", "Ubuntu 22.04"),
        ("cpu | cu118", "cuda", "cpu"),
    ],
)
def test_a_grid_whose_labels_tell_both_axes(rows, header, axis, value):
    evidence = rows(
        "a.md", f"| | {header} |\n|-|-|-|\n| torch 2.0 | ✅ | ❌ |\n| torch 2.1 | ✅ | not tested yet |"
    )
    assert facts(evidence)[0] == ({"torch": "2.0", axis: value}, "pass", 1, 0)
    assert [fact[1] for fact in facts(evidence)] == ["pass", "fail", "pass", "not-run"]


def test_a_grid_of_bare_values_is_asked_for_its_axis(rows, complaint):
    assert r"`gpu \ cuda`" in complaint(rows, "a.md", "gpu | 11.7 | 11.8\n-|-|-\nL4 | ✅ | ❌")


@pytest.mark.parametrize(
    "text",
    ["works, wrong result", "passes with NaN", "works on CPU only", "success: false", "failures: 0",
     "failed=0", "crash-free", "bug fixed", "fail -> pass"],
)  # fmt: skip
def test_an_outcome_that_its_remark_takes_back_is_refused(text):
    with pytest.raises(InputError, match="cannot tell"):
        read_outcome(text)


@pytest.mark.parametrize(
    ("text", "outcome"),
    [("no NaN", "pass"), ("✅ no NaN or hang", "pass"), ("exit 0", "pass"), ("errors out", "fail"),
     ("Illegal memory access", "fail"), ("core dumped", "fail"), ("n/a (no wheel)", "not-run")],
)  # fmt: skip
def test_symptoms_and_their_absence(text, outcome):
    assert read_outcome(text).outcome.value == outcome


@pytest.mark.parametrize("gap", ["NaN", "#REF!"])
def test_what_an_export_writes_for_a_missing_value_is_unknown(rows, gap):
    assert facts(rows("a.csv", f"gpu,cuda,outcome\nL4,{gap},pass")) == [({"gpu": "L4"}, "pass", 1, 0)]
