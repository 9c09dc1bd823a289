import pytest

from runner.axes.space import Space
from runner.errors import HostFault, InputError
from runner.model import Site
from runner.plan.ranges import expand_ranges, has_nothing_between, versions_between
from tests.plan.planning import indexes_at


@pytest.fixture
def demo(index):
    for version in ("0.9", "1.0.0", "1.2", "1.10", "2.0rc1", "2.0", "2.1"):
        index.add_package("demo", version)
    index.add_package("demo", "1.1", yanked=True)
    return indexes_at(index.site)


def test_a_range_is_every_final_release_yanked_or_not_and_exclude_can_hold_one(plan, demo):
    text = "axes: {pip.demo: 1.0..2.0}\nexclude: [{pip.demo: 1.1..1.20}]"
    matrix = expand_ranges(plan(text).matrix, demo)
    assert matrix.axes["pip.demo"] == ("1.0.0", "1.1", "1.2", "1.10", "2.0")
    assert [cell["pip.demo"] for cell in Space(matrix).cells()] == ["1.0.0", "2.0"]


def test_a_range_from_a_pre_release_has_the_later_ones(plan, demo, index):
    index.add_package("demo", "2.0a1")
    matrix = expand_ranges(plan("axes: {pip.demo: 2.0a1..2.0}").matrix, demo)
    assert matrix.axes["pip.demo"] == ("2.0a1", "2.0rc1", "2.0")


def test_an_empty_range_is_a_mistake(plan, demo):
    with pytest.raises(InputError, match="no release"):
        expand_ranges(plan("axes: {pip.demo: 5.0..6.0}").matrix, demo)


def test_without_a_network_a_range_keeps_its_ends_and_says_so(plan):
    matrix = expand_ranges(plan("axes: {pip.demo: 1.0..2.0}").matrix, indexes_at(Site()))
    assert matrix.axes["pip.demo"] == ("1.0", "2.0")
    assert "Only the ends" in matrix.unchecked[0]
    with pytest.raises(HostFault):
        versions_between(matrix, "pip.demo", indexes_at(Site()))


def test_candidates_keep_the_users_spellings(plan, demo):
    matrix = plan("axes: {pip.demo: [latest, '1.0', none]}").matrix
    assert versions_between(matrix, "pip.demo", demo) == ("1.0", "1.1", "1.2", "1.10", "2.0", "2.1")


@pytest.mark.parametrize(
    ("axis", "values", "candidates"),
    [
        ("date", "2024-02-28, 2024-03-01", "2024-02-28 2024-02-29 2024-03-01"),
        ("python", "3.12, 3.9.18", "3.9.18 3.10 3.11 3.12"),
        ("python", "3.12.1, 3.12.3", "3.12.1 3.12.2 3.12.3"),
        ("cuda", "cu125, 12.9", "cu125 12.6 12.8 12.9"),
        ("torch", "1.13.1, 2.1.0", "1.13.1 2.0.0 2.0.1 2.1.0"),
        ("torch", "2.0, 2.2", "2.0.1 2.1.0 2.1.1 2.1.2 2.2.0 2.2.1 2.2.2"),
        ("torch", "20231130, 2023-12-02", "20231130 2023-12-01 2023-12-02"),
    ],
)
def test_candidates_that_need_no_index(plan, axis, values, candidates):
    matrix = plan(f"axes: {{{axis}: [{values}]}}").matrix
    assert versions_between(matrix, axis, indexes_at(Site())) == tuple(candidates.split())


def test_days_that_the_listing_skips_had_no_nightly(plan, index):
    for day in ("03", "05"):
        index.add_torch(f"2.2.0.dev202312{day}+cu121")
    matrix = plan("axes: {cuda: 12.1, torch: 2023-12-02..2023-12-05}").matrix
    expanded = expand_ranges(matrix, indexes_at(index.site))
    assert expanded.axes["torch"] == ("2023-12-02", "2023-12-03", "2023-12-05")
    assert "2023-12-04" in versions_between(expanded, "torch", indexes_at(index.site))


def test_only_an_index_that_lists_both_ends_shows_that_nothing_lies_between(plan, demo):
    matrix = plan("axes: {pip.demo: 1.0}").matrix
    assert has_nothing_between(matrix, "pip.demo", "1.10", "2.0.0", demo)
    assert not has_nothing_between(matrix, "pip.demo", "1.0", "1.2", demo)  # the yanked 1.1
    assert not has_nothing_between(matrix, "pip.demo", "2.1", "3.0", demo)
    assert not has_nothing_between(matrix, "pip.absent", "1.0", "2.0", demo)
    assert not has_nothing_between(matrix, "pip.demo", "1.10", "2.0", indexes_at(Site()))
