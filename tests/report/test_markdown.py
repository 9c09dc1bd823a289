"""The Markdown is right on GitHub, whatever the logs and values hold and however many there are."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.model import Change, Difference, Term
from runner.redact import scrub
from runner.report.formats import FORMATS, render
from tests.report import samples
from tests.report.rendered import grid_of, parse, rendered, text_outside_code
from tests.report.samples import AWKWARD, finding, full_grid, report, result

GITHUB_LIMIT = 65_536
OWN_TAGS = {"p", "strong", "code", "pre", "ul", "li", "details", "summary"} | {
    "table", "thead", "tbody", "tr", "th", "td",
}  # fmt: skip
LINKED_BY_GITHUB = re.compile(r"@\w|#\d|GH-\d|:\w+:|\$")


def is_shown_whole(text):
    return text.strip() and len(text) < 48 and scrub(text) == text


pieces = st.sampled_from(
    [
        *"|`*_~\\<>&#@$[]()!:;.,-+=/\"' a1é",
        "``",
        "<b>",
        "</details>",
        "<!--",
        "&lt;",
        "www.",
        "http://",
        "GH-",
        "1.",
    ]
)
awkward_texts = st.lists(pieces, min_size=1, max_size=8).map("".join).filter(is_shown_whole)


def squeezed(text):
    return " ".join(text.split())


def assert_inert(page):
    assert {tag.name for tag in page.find_all()} <= OWN_TAGS
    assert not LINKED_BY_GITHUB.search(text_outside_code(page))


def test_a_small_report_in_full():
    assert render(samples.gpu_report(), "md") == (
        """\
**Fails when GPU compute capability ≥ 8.6.**

| **gpu** ←      | cuda 11.6   | cuda 11.7           | cuda 11.8           |
|----------------|-------------|---------------------|---------------------|
| A100 (8.0)     | n/a         | ✅ pass (3 runs)     | ✅ pass (3 runs)     |
| **A10G (8.6)** | n/a         | ❌ **fail** (3 runs) | ❌ **fail** (3 runs) |
| **L4 (8.9)**   | n/a         | ❌ **fail** (3 runs) | ❌ **fail** (3 runs) |

← marks what matters.

`ValueError: boom`

These count neither as a pass nor as a failure:

- n/a (3 combinations): torch 2.0.0 has no CUDA 11.6 build

<details><summary>Next steps</summary>

To run one combination again:

```sh
repromatrix run demo.yaml --only gpu=L4 --only cuda=11.7
```

</details>

demo · 9 combinations: 2 pass, 4 fail, 3 n/a · repromatrix
"""
    )


def test_awkward_logs_and_values_stay_text():
    page = rendered(samples.awkward_report())

    assert_inert(page)
    assert page.p.get_text() == f"Fails when MODE is {AWKWARD}."
    assert [row.td.get_text() for row in page.tbody.find_all("tr")][:4] == [
        "plain",
        "a|b",
        "`x`",
        "<b>@me</b>",
    ]
    log = page.details.pre.get_text()
    assert "</details><script>alert(1)</script>\n#0  0x00007f in main" in log
    assert log.endswith("ValueError: the end\n")


@settings(max_examples=200, deadline=None, derandomize=True)
@given(awkward_texts)
def test_any_text_comes_out_as_it_went_in(text):
    results = [
        result({"env.V": text, "env.W": text}, "fail", signature=text),
        result({"env.V": "other", "env.W": "other"}, "skip", reason=f"{text} x"),
    ]
    found = finding(results, Term("env.V", (text,)), signature=text, headline=text)

    page = rendered(report(results, found, notes=(text,), matrix=None))

    assert_inert(page)
    assert squeezed(page.p.strong.get_text()) == squeezed(text)
    assert squeezed(page.td.get_text()) == squeezed(text)
    assert squeezed(page.find_all("th")[1].get_text()) == squeezed(f"W {text}")
    reason, note = (squeezed(item.get_text()) for item in page.find_all("li"))
    assert squeezed(text) in [squeezed(each.get_text()) for each in page.select("p > code")]
    # In these two, a pair of backticks stands for code.
    assert note.replace("`", "") == squeezed(text).replace("`", "")
    assert reason.replace("`", "").endswith(squeezed(f": {text} x").replace("`", ""))


def test_ordinary_text_is_not_escaped():
    note = "CUDA_LAUNCH_BLOCKING=1, numpy <2 and torch 2.0.1+cu118 (the [cuda] extra) > 2023-04-17 & `more`."
    assert f"- {note}\n" in render(report([result({"os": "debian12"})], notes=(note,)), "md")


def test_a_log_cannot_command_the_ci_job_that_prints_it():
    results = [result({"os": "x"}, "fail", excerpt="::stop-commands::x\n  ::error::y\nz ##[group]z")]
    text = render(report(results, finding(results, status="everywhere")), "md")
    assert "stop-commands" in text
    assert not re.search(r"^\s*::|##\[", text, re.MULTILINE)


@pytest.mark.parametrize("format", FORMATS)
def test_no_format_holds_a_home_path_or_a_credential(format):
    text = render(samples.awkward_report(), format)
    assert "~/data" in text
    assert not any(secret in text for secret in ("alice", "hunter2", samples.TOKEN))


def test_an_excerpt_drops_where_the_environment_lies():
    log = 'File "/cache/envs/9f6c/lib/python3.11/site-packages/flask/app.py", line 27\nFile "/repro/r.py"'
    page = rendered(report([result({"os": "x"}, "other", excerpt=log)]))
    assert page.details.pre.get_text() == 'File "…/site-packages/flask/app.py", line 27\nFile "/repro/r.py"\n'


def test_a_token_is_removed_before_its_line_is_cut():
    results = [result({"os": "x"}, "fail", excerpt="x" * 385 + " " + samples.TOKEN)]
    assert "ghp_" not in render(report(results, finding(results, status="everywhere")), "md")


def test_5000_cells_on_five_axes_read_at_a_glance():
    large = samples.large_report()
    rows = grid_of(large)

    assert len(render(large, "md")) < 3000
    assert len(rows) == 11
    assert rows[7][:3] == ["6.0", "✅ pass (100 runs)", "❌ fail (100 runs)"]


@pytest.mark.slow
def test_5000_different_errors_fit_and_keep_the_first_finding():
    def decide(cell):
        name = f"Error{cell['arg.A']}x{cell['arg.B']}: " + "é|" * 300
        if int(cell["arg.A"]) % 2:
            return {"outcome": "unbuildable", "reason": name, "excerpt": name}
        return {"outcome": "fail", "signature": name}

    results = full_grid({"arg.A": [str(n) for n in range(100)], "arg.B": [str(n) for n in range(50)]}, decide)
    changes = tuple(Change(f"package-{n}", "1" * 90, "2" * 90) for n in range(300))
    first = replace(
        finding(results, Term("arg.A", ("0",)), headline="The finding.", excerpt=("é" * 500 + "\n") * 500),
        difference=Difference(results[1].cell, results[0].cell, "many", changes),
    )
    findings = [
        replace(first, signature=each.signature, failing=(each.cell,)) for each in results if each.runs
    ]

    text = render(report(results, *findings), "md")
    page = parse(text)

    assert len(text.encode()) <= GITHUB_LIMIT
    assert page.p.strong.get_text() == "A: The finding."
    assert page.table
    assert "more, in results.json" in text
    assert text.count("<details") == len(page.find_all("details", recursive=False)) == 3
    assert_inert(page)


def test_a_command_too_long_for_a_comment_goes_before_the_finding_does():
    results = [result({"env.BLOB": "x" * 70_000}, "fail"), result({"env.BLOB": "y"})]
    text = render(report(results, finding(results, Term("env.BLOB"), headline="The finding.")), "md")

    assert len(text) <= GITHUB_LIMIT
    assert text.startswith("**The finding.**")
    assert parse(text).find_all("p")[-1].get_text().endswith("see results.json.")
