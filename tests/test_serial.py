import json
from pathlib import Path

import pytest

from runner.errors import InputError
from runner.model import Cell, Completion, Fleet, Host, Mount, Observation, Outcome, Site
from runner.store.serial import from_plain, to_plain


@pytest.mark.parametrize(
    "value",
    [
        Fleet((Host("a", "docker", "local", Site(mounts=(Mount("/a", "/b", False),)), tls=Path("certs")),)),
        Observation(Cell({"python": "3.10"}), Outcome.NO_HOST, metric=float("-inf"), libraries=("a", "b")),
    ],
)
def test_a_value_survives_strict_json(value):
    text = json.dumps(to_plain(value), allow_nan=False)
    assert from_plain(type(value), json.loads(text)) == value


def test_defaults_are_left_out_and_unknown_keys_ignored():
    assert to_plain(Completion(0, timed_out=True)) == {"exit_code": 0, "timed_out": True}
    assert from_plain(Completion, {"exit_code": 0, "added_later": 1}) == Completion(0)


@pytest.mark.parametrize(
    ("host", "complaint"),
    [
        ({"name": "a", "kind": "docker"}, r'hosts\[0\] has no "address"'),
        ({"name": "a", "kind": "pbs", "address": ""}, r"hosts\[0\].kind should be one of docker, native"),
        (
            {"name": "a", "kind": "docker", "address": "", "site": {"jobs": True}},
            "site.jobs should be a whole",
        ),
        (None, r"hosts\[0\] should be an object, not null"),
    ],
)
def test_a_wrong_shape_is_named_by_its_place(host, complaint):
    with pytest.raises(InputError, match=complaint):
        from_plain(Fleet, {"hosts": [host]})
