from functools import partial

import pytest

from tests.plan.planning import CLOSED, Plan
from tests.plan.torch_index import serving_index


@pytest.fixture(autouse=True)
def _no_pytorch_index(monkeypatch):
    monkeypatch.setattr("runner.index.client.PYTORCH_INDEX", f"{CLOSED}/whl")


@pytest.fixture
def index():
    with serving_index() as served:
        yield served


@pytest.fixture
def plan(tmp_path):
    return partial(Plan, tmp_path)
