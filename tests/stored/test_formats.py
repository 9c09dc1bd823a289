"""Runs as released versions stored them. Never edit or regenerate one: add the next format beside it."""

import json
from pathlib import Path

import pytest

import runner

FORMAT_1 = Path(__file__).with_name("format-1")


@pytest.mark.parametrize("stored", [FORMAT_1, FORMAT_1 / "results.json"], ids=["folder", "results.json"])
def test_a_run_of_format_1_opens_whole(stored):
    then = json.loads((FORMAT_1 / "results.json").read_text())
    report = runner.explain(stored)
    now = json.loads(runner.render(report, "json"))
    facts = ("values", "outcome", "runs", "failures", "host", "metric", "resolved")
    assert [[cell[key] for key in facts] for cell in now["cells"]] == [
        [cell[key] for key in facts] for cell in then["cells"]
    ]
    for key in ("name", "axes", "hosts", "matrix", "flags", "repeat", "started", "version"):
        assert now[key] == then[key]
    assert sorted(each["packages"]["flask"] for each in now["environments"]) == ["2.2.2", "2.2.2", "3.0.0"]
    assert "url_quote" in now["findings"][0]["signature"]
    assert now["environments"] == then["environments"]
    assert now["outputs"] == then["outputs"]
