"""What a run finds out beyond its axes, from the index and from its environments."""

import json


def test_no_gap_is_claimed_between_consecutive_releases_even_without_the_index(project, index):
    index.publish("lib", "1.0", "2.3.8", "3.0.0", "3.5", "4.0")
    project.hosts({"here": {"native": "local"}}, index_url=index.url)
    check = "python -c \"import lib; assert lib.version != '3.0.0'\""
    project.matrix(check, {"pip.lib": ["2.3.8", "3.0.0", "4.0"]}, repeat=3)
    (finding,) = project.run()["findings"]
    assert [(gap["bad"], gap["good"]) for gap in finding["explanations"][0]["gaps"]] == [("3.0.0", "4.0")]
    index.wheels.clear()
    for stored in ("out", "out/results.json"):
        assert json.loads(project.call("report", stored, "--format", "json").stdout)["findings"] == [finding]
