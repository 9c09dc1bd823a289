from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from runner.axes.space import Space, matches
from runner.model import Cell, Matrix, Script

AXES = {"env.A": ("0", "1", "2"), "env.B": ("0", "1"), "env.C": ("0", "1")}
EVERY_CELL = [Cell(zip(AXES, values, strict=True)) for values in product("0123", repeat=3)]
entry = st.dictionaries(
    st.sampled_from(list(AXES)), st.lists(st.sampled_from("0123"), min_size=1, unique=True).map(tuple)
)


def space_of(axes, **fields):
    return Space(Matrix("bug", Script("true"), axes, **fields))


@given(st.lists(entry, max_size=3), st.lists(entry, max_size=3), entry)
def test_listing_counting_and_membership_follow_the_rules(exclude, include, only):
    def belongs(cell):
        in_grid = matches(AXES, cell) and not any(matches(each, cell) for each in exclude)
        return (in_grid or any(matches(AXES | each, cell) for each in include)) and matches(only, cell)

    space = space_of(AXES, exclude=tuple(exclude), include=tuple(include), only=only)
    expected = set(filter(belongs, EVERY_CELL))
    assert set(space.cells()) == {cell for cell in EVERY_CELL if cell in space} == expected
    assert space.size == len(list(space.cells())) == len(expected)


def test_a_huge_grid_is_counted_without_being_listed():
    axes = {f"env.V{number}": tuple("0123456789") for number in range(15)}
    assert space_of(axes, exclude=({"env.V0": ("0",), "env.V14": ("0", "1")},)).size == 98 * 10**13


def test_entries_match_in_any_spelling():
    space = space_of(
        {"cuda": ("11.7", "11.8")}, exclude=({"cuda": ("cu117",)},), include=({"cuda": ("cu118",)},)
    )
    assert list(space.cells()) == [{"cuda": "11.8"}]
