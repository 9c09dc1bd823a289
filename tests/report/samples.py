"""Reports to render. Their findings are written out, so that these tests do not depend on the analysis."""

from itertools import product

from runner.model import (
    Cell,
    CellResult,
    Environment,
    Evidence,
    Explanation,
    Finding,
    Observation,
    Outcome,
    Report,
    Term,
)

TOKEN = "ghp_" + "a1B2" * 9
AWKWARD = "a|b `c` <img src=x onerror=alert(1)> @octocat #0 *d* __e__ [f](http://g) &amp; :smile: \\| ``` $x$"
AWKWARD_LOG = (
    "```\n</details><script>alert(1)</script>\n#0  0x00007f in main () at x.c:1\n@octocat | ````\n"
    f"\x1b[31mred\x1b[0m \x1b]0;title\x07 \x00 \udcff [bold]x[/bold] [/oops]\n::error::boom\n"
    f'File "/home/alice/work/repro.py"\nhttps://bob:hunter2@example.org/simple {TOKEN}\nValueError: the end'
)


def result(values, outcome="pass", runs=1, failures=None, **facts):
    outcome = Outcome(outcome)
    runs = runs if outcome.is_evidence else 0
    if failures is None:
        failures = {Outcome.FAIL: runs, Outcome.FLAKY: 1}.get(outcome, 0)
    if failures:
        facts.setdefault("signature", "ValueError: boom")
    seen = Observation(Cell(values), outcome, runs, failures, **facts)
    shared = (seen.signature, seen.reason, seen.host, seen.metric, seen.resolved)
    return CellResult(seen.cell, outcome, runs, failures, *shared, observations=(seen,))


def full_grid(axes, decide, **facts):
    """`decide` gives a cell's outcome, or a dict of `result`'s arguments."""
    results = []
    for values in product(*axes.values()):
        cell = dict(zip(axes, values, strict=True))
        decided = decide(cell)
        results.append(
            result(cell, **facts | (decided if isinstance(decided, dict) else {"outcome": decided}))
        )
    return results


def finding(results, *terms, signature="ValueError: boom", status="tracks", gaps=(), **fields):
    text = " and ".join(term.axis for term in terms)
    failing = tuple(result.cell for result in results if result.failures and result.signature == signature)
    fields = {
        "headline": f"Fails with some {text}.",
        "explanations": (Explanation(text, 0.99, (terms,), tuple(gaps)),) if terms else (),
        "failing": failing,
    } | fields
    return Finding(signature, status, **fields)


def report(results, *findings, warnings=(), **fields):
    axes = {}
    for each in results:
        for axis, value in each.cell.items():
            axes.setdefault(axis, {})[value] = None
    fields = {
        "name": "demo",
        "axes": {axis: tuple(values) for axis, values in axes.items()},
        "observations": tuple(seen for each in results for seen in each.observations),
        "cells": tuple(each.cell for each in results),
        "matrix": "demo.yaml",
    } | fields
    return Report(Evidence(**fields), tuple(results), findings, warnings)


def gpu_report():
    def decide(cell):
        if cell["cuda"] == "11.6":
            return {"outcome": "unsupported", "reason": "torch 2.0.0 has no CUDA 11.6 build"}
        packages = {"torch": f"2.0.0+cu{cell['cuda'].replace('.', '')}", "numpy": "1.24.4"}
        facts = {"environment": Environment(cell["cuda"], python="3.10.13", packages=packages), "host": "ci"}
        if cell["gpu"] == "A100":
            return facts | {"outcome": "pass", "log_tail": "all good"}
        return facts | {
            "outcome": "fail",
            "excerpt": "ValueError: boom",
            "log_tail": "step 1\nValueError: boom",
        }

    results = full_grid({"gpu": ["L4", "A100", "A10G"], "cuda": ["11.6", "11.7", "11.8"]}, decide, runs=3)
    headline = "Fails when GPU compute capability ≥ 8.6."
    return report(
        results, finding(results, Term("gpu.sm", min="8.6"), headline=headline, irrelevant=("cuda",))
    )


def awkward_report():
    def decide(cell):
        if cell["os"] == "debian11":
            return {"outcome": "unbuildable", "reason": AWKWARD, "excerpt": AWKWARD_LOG}
        if cell["env.MODE"] == "plain":
            return "pass"
        return {"outcome": "fail", "signature": AWKWARD, "excerpt": AWKWARD_LOG, "log_tail": AWKWARD_LOG}

    modes = ["plain", "a|b", "`x`", "<b>@me</b>", "=1+1", "/home/alice/data", f"x {TOKEN}"]
    results = full_grid({"env.MODE": modes, "os": ["debian11", "debian12"]}, decide)
    found = finding(
        results,
        Term("env.MODE", tuple(modes[1:])),
        signature=AWKWARD,
        headline=f"Fails when MODE is {AWKWARD}.",
        excerpt=AWKWARD_LOG,
    )
    return report(
        results, found, name="</title><script>alert(1)</script>", notes=("# one", "1. two", "> three")
    )


def large_report():
    """5,000 cells on five axes."""
    sizes = {"pip.a": 10, "pip.b": 10, "env.C": 5, "env.D": 5, "env.E": 2}
    axes = {axis: [f"{n}.0" for n in range(size)] for axis, size in sizes.items()}
    results = full_grid(axes, lambda c: "fail" if c["pip.a"] >= "6" and c["env.C"] == "1.0" else "pass")
    terms = Term("pip.a", min="6.0"), Term("env.C", ("1.0",))
    return report(results, finding(results, *terms, irrelevant=("pip.b", "env.D", "env.E")))
