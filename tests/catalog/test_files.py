import pytest

from runner.catalog.cuda import toolkits
from runner.catalog.loader import section
from runner.catalog.numbers import dotted
from runner.catalog.systems import is_catalogued
from runner.catalog.torch import releases
from runner.errors import InputError


@pytest.fixture
def own_catalog(tmp_path, monkeypatch):
    monkeypatch.setenv("REPROMATRIX_CATALOG", str(tmp_path))
    return (tmp_path / "mine.yaml").write_text


def test_a_users_entry_adds_to_the_bundled_one(own_catalog):
    own_catalog("cuda:\n  11.8: {patch: 11.8.9}\n  14.10: {systems: ubuntu26.04}")
    entries = section("cuda", lambda _, entry: entry)
    assert (entries["11.8"]["patch"], entries["11.8"]["cudnn"]) == ("11.8.9", "cudnn8")
    assert "14.10" in entries


@pytest.mark.parametrize("text", ["gpus: {Z900: fast}", "gpu: {Z900: 9.0}", "gpus: [", "- gpus"])
def test_a_mistake_names_the_file(own_catalog, text):
    own_catalog(text)
    with pytest.raises(InputError, match=r"mine\.yaml"):
        section("gpus", lambda _, entry: dotted(entry))


def test_the_bundled_files_agree_with_each_other():
    assert all(release.default in release.cudas for release in releases().values())
    assert all(is_catalogued(os) for toolkit in toolkits().values() for os in toolkit.systems)
