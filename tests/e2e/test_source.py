"""Where a bisection says to read what changed. The index plays GitHub's part too."""

import json
import random

import pytest

from runner.index.changes import release_range, torch_range
from runner.index.client import Indexes
from runner.model import Sources
from tests.plan.torch_index import serving_index

COPIES, ON_MAIN = ("a" * 40, "b" * 40), ("1c" * 20, "2d" * 20)
DAYS = ("20240801", "20240802")
WEIGHT = 3 * 2**20


@pytest.fixture
def mirror(monkeypatch):
    with serving_index() as index:
        monkeypatch.setenv("GITHUB_API_URL", f"{index.address}/api")
        index.indexes = Indexes(
            Sources(index_url=index.site.index_url, torch_index_url=index.site.torch_index_url)
        )
        yield index


def add_nightlies(mirror):
    for day, copy, commit in zip(DAYS, COPIES, ON_MAIN, strict=True):
        version = f"2.5.0.dev{day}+cpu"
        files = {
            "torch/lib/weight": random.Random(0).randbytes(WEIGHT),
            "torch/version.py": f"__version__ = {version!r}\ncuda = None\ngit_version = {copy!r}\n",
        }
        mirror.add_build("torch", version, files=files, abi="py3-none")
        answer = {"message": f"2024-08-01 nightly release ({commit})"}
        mirror.files[f"/api/repos/pytorch/pytorch/git/commits/{copy}"] = json.dumps(answer).encode()
    return [mirror.address + path for path in mirror.files if path.endswith(".whl")]


def add_releases(mirror, url, tags=None):
    for version in ("1.0", "1.1"):
        metadata = f"Metadata-Version: 2.1\nName: lib\nVersion: {version}\nProject-URL: Source Code, {url}\n"
        mirror.add_package("lib", version)
        mirror.files[f"/files/lib-{version}-py3-none-any.whl.metadata"] = metadata.encode()
    if tags is not None:
        refs = [{"ref": f"refs/tags/{tag}"} for tag in tags]
        mirror.files["/api/repos/o/r/git/matching-refs/tags"] = json.dumps(refs).encode()


def test_nightlies_are_read_in_parts_and_name_commits_on_main(mirror):
    found = torch_range(*add_nightlies(mirror), mirror.indexes)
    assert (found.good, found.bad) == ON_MAIN
    assert found.url == f"https://github.com/pytorch/pytorch/compare/{'...'.join(ON_MAIN)}"
    assert 0 < mirror.bytes_in_ranges < WEIGHT / 10


def test_without_github_the_nightly_branch_is_not_called_main(mirror, monkeypatch):
    monkeypatch.delenv("GITHUB_API_URL")
    found = torch_range(*add_nightlies(mirror), mirror.indexes)
    assert (found.good, found.bad) == (None, None)
    assert "$GITHUB_API_URL is not set" in found.text
    assert found.url.endswith("...".join(COPIES))


@pytest.mark.parametrize(
    ("tags", "end"),
    [
        (["1.0", "1.1", "1.10"], "/compare/1.0...1.1"),
        (["v1.0.0", "v1.1.0", "v1.1.0rc1"], "/compare/v1.0.0...v1.1.0"),
        (["v1.0", "v1.1", "lib-v1.0", "lib-v1.1", "other-v1.1"], "/compare/lib-v1.0...lib-v1.1"),
        (["v1.0", "other-v1.1"], ""),
    ],
)
def test_a_link_between_releases_has_the_real_tags(mirror, tags, end):
    add_releases(mirror, "https://github.com/o/r.git", tags)
    assert release_range("lib", "1.0", "1.1", mirror.indexes).url == f"https://github.com/o/r{end}"


def test_unchecked_tags_are_offered_in_both_spellings_and_a_fix_reads_forwards(mirror):
    add_releases(mirror, "https://gitlab.com/o/r/")
    found = release_range("lib", "1.1", "1.0", mirror.indexes)
    start = "https://gitlab.com/o/r/-/compare"
    assert (found.good, found.url, found.other_url) == (None, f"{start}/1.0...1.1", f"{start}/v1.0...v1.1")


def test_no_repository_gives_no_link(mirror):
    add_releases(mirror, "https://github.com/sponsors/o")
    assert release_range("lib", "1.0", "1.1", mirror.indexes) is None


@pytest.mark.slow
def test_a_bisection_stores_the_range_and_looks_it_up_once(project, mirror, cache):
    add_nightlies(mirror)
    mirror.add_package("setuptools", "70.0")
    site = mirror.site
    project.hosts(
        {"here": {"native": "local"}}, index_url=site.index_url, torch_index_url=site.torch_index_url
    )
    check = f"python -c 'import torch; assert \"{DAYS[0]}\" in torch.__version__'"
    project.matrix(check, {"torch": ["2024-08-01", "2024-08-02"]})
    for folder in ("first", "out"):
        mirror.requests.clear()
        document = project.call("bisect", "bug.yaml", "--steady", "--out", folder, "--format", "json").stdout
        source = json.loads(document)["boundary"]["source"]
        assert (source["good"], source["bad"]) == ON_MAIN
    assert not [path for path in mirror.requests if path.startswith("/api")]
    assert f"<{source['url']}>" in project.call("report", "out/results.json").stdout
