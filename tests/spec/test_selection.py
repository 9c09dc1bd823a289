import pytest

GRID = """
    run: x
    axes:
      cuda: [11.7, 11.8, 12.1]
      torch: [2.0.1, 2023-11-01..2023-11-30]
      pip.Flask: [2.0..2.3, 3.0.0]
      env.DEVICES: [unset, "0,1"]
    exclude:
      - {cuda: cu117, flask: 2.2.2}
    include:
      - {cuda: [11.8.0, 12.4], torch: 2.0.1}
      - {cuda: 11.6}
"""


def test_entries_take_the_listed_spelling(matrix):
    loaded = matrix(GRID)
    assert loaded.exclude == ({"cuda": ("11.7",), "pip.Flask": ("2.2.2",)},)
    assert loaded.include[0]["cuda"] == ("11.8", "12.4")


def test_a_range_in_exclude_stands_for_the_listed_values_inside_it(matrix):
    loaded = matrix("run: x\naxes: {pip.a: [1.9, 1.10, 2.0, latest]}\nexclude: {pip.a: 1.10..3}")
    assert loaded.exclude == ({"pip.a": ("1.10", "2.0")},)


@pytest.mark.parametrize(
    ("arguments", "only"),
    [
        (["cuda=cu118"], {"cuda": ("11.8",)}),
        (["CUDA=11.7", "cuda=12.1"], {"cuda": ("11.7", "12.1")}),
        (["cuda=11.7,12.1"], {"cuda": ("11.7", "12.1")}),
        (["cuda=[11.7, 12.4]"], {"cuda": ("11.7", "12.4")}),
        (["flask=2.1.3", "DEVICES=0,1"], {"pip.Flask": ("2.1.3",), "env.DEVICES": ("0,1",)}),
        (["torch=20231115"], {"torch": ("20231115",)}),
    ],
)
def test_only(matrix, arguments, only):
    assert matrix(GRID, only=arguments).only == only


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("cuda", "AXIS=VALUE"),
        ("cuda=[]", "names no value"),
        ("cuda=10.2", "its values are 11.7, 11.8, 12.1, 12.4, 11.6"),
        ("flsk=3.0.0", 'did you mean "pip.Flask"'),
        ("flask=2.4", "has no value"),
        ("torch=2023-12-01", "has no value"),
        ("torch=2.1.0", "has no value"),
    ],
)
def test_mistakes_in_only(matrix, complaint, argument, words):
    message = complaint(matrix, GRID, only=[argument])
    assert message.startswith("--only: ")
    assert words in message


def test_a_label_that_two_axes_share_needs_its_prefix(matrix, complaint):
    assert "pip.a or env.a" in complaint(matrix, "run: x\naxes: {pip.a: 1, env.a: 1}", only=["a=1"])


@pytest.mark.parametrize(
    ("argument", "axis", "values"),
    [
        ("python=[3.10, 3.11]", "python", ("3.10", "3.11")),
        ("python=3.10,3.11", "python", ("3.10", "3.11")),
        ("flask=>=2,<3", "pip.Flask", (">=2,<3",)),
        ("pip.flask=[<2, >=2, !=2.1, '>1,<3']", "pip.Flask", ("<2", ">=2", "!=2.1", ">1,<3")),
        ("env.X=a, b: c", "env.X", ("a, b: c",)),
        ("env.X=", "env.X", ("",)),
        ("extra=[none, {name: t, packages: [a, b]}]", "extra", ("none", "t")),
    ],
)
def test_set_replaces_or_adds_an_axis(matrix, argument, axis, values):
    assert matrix(GRID, overrides=[argument]).axes[axis] == values


def test_include_brings_back_no_value_that_set_dropped(matrix):
    loaded = matrix(GRID, overrides=["cuda=[cu124, 12.6]"])
    assert loaded.axes["cuda"] == ("cu124", "12.6")
    assert loaded.include == ({"cuda": ("cu124",), "torch": ("2.0.1",)},)


def test_set_can_pick_among_the_files_extras(matrix):
    loaded = matrix("run: x\naxes: {extra: [b, {name: mine, packages: [a]}]}", overrides=["extra=mine"])
    assert {name: extra.packages for name, extra in loaded.extras.items()} == {"mine": ("a",)}


@pytest.mark.parametrize("argument", ["numpy=1", "python=[3.10", "python=[x]", "cuda=[11.8, cu118]", "=1"])
def test_mistakes_in_set_name_the_option_and_no_line(matrix, complaint, argument):
    assert complaint(matrix, GRID, overrides=[argument]).startswith("--set: ")
