"""A reproducer in place of a matrix file, and the words after either."""

import pytest

from runner import api
from runner.axes.space import Space
from runner.model import Compare
from runner.store.resume import reproducer_digest

BLOCK = """
    # /// script
    # requires-python = ">=3.12"
    # dependencies = [
    #   "requests<3",
    #   "numpy>=2",
    # ]
    # ///
    import numpy
"""


@pytest.fixture
def script(save):
    return lambda *words, text="import flask", name="repro.py": api.load(save(name, text), *words)


@pytest.mark.parametrize(
    ("word", "axis", "values"),
    [
        ("torch=2.0.1,2.1.0", "torch", ("2.0.1", "2.1.0")),
        ("CUDA=11.8", "cuda", ("11.8",)),
        ("werkzeug=2.2.3..3.0.6", "pip.werkzeug", ("2.2.3..3.0.6",)),
        ("PyYAML==6.0", "pip.PyYAML", ("6.0",)),
        ("numpy=>=1.24,<2", "pip.numpy", (">=1.24,<2",)),
        ("PYTHONPATH=unset,src", "env.PYTHONPATH", ("unset", "src")),
        ('DEVICES=["0,1", 0]', "env.DEVICES", ("0,1", "0")),
        ("extra=none,ray[a,b]>1,<2", "extra", ("none", "ray[a,b]>1,<2")),
        *(
            (f"{name}=1", f"pip.{name}", ("1",))
            for name in ("cython", "torchao", "tomlkit", "pip", "jaraco.text")
        ),
        ("pip.troch=1", "pip.troch", ("1",)),
    ],
)
def test_a_word_names_an_axis_a_variable_or_a_package(script, word, axis, values):
    assert script(word).axes == {axis: values}


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["troch=2.0.1"], 'did you mean "torch"? For the package, write "pip.troch"'),
        (["pytorch=2.0.1"], 'did you mean "torch"?'),
        (["python3=3.11"], 'did you mean "python"?'),
        (["timout=60"], 'did you mean "timeout"?'),
        (["evn.A=1"], 'did you mean "env.A"?'),
        (["python", "3.11"], "write python=VALUES"),
        (["numpy=1.26.4,", "2.0.0"], "without spaces"),
        (["numpy=1.26.4", "numpy=2.0.0"], "given twice"),
        (["repro.py"], "write files=repro.py"),
        (["numpy=new"], 'the command line: pip.numpy: "new" is not a version'),
    ],
)
def test_a_slip_is_refused(script, complaint, words, advice):
    assert advice in complaint(script, *words)


def test_a_word_sets_any_key_and_the_flags_make_the_same_matrix(script, save):
    save("data/a.bin", "1")
    words = [
        "einops",
        "packages=ray[a,b],six>1,<2",
        "expect=[A-Z]rror: a,b",
        "measure=time,memory",
        "files=data",
    ]
    matrix = script(*words, "compare={file: out.npy, rtol: 0.1}", "A=1,2", "timeout=5")
    assert matrix.packages == ("einops", "ray[a,b]", "six>1,<2")
    assert (matrix.expect, matrix.measure, matrix.timeout) == ("[A-Z]rror: a,b", ("time", "memory"), 5)
    assert (matrix.compare, set(matrix.files)) == (Compare("out.npy", 0.1), {"repro.py", "data/a.bin"})
    assert api.load("repro.py", set=matrix.flags[1::2]) == matrix


def test_words_after_a_file_find_its_axes(save):
    save("bug.yaml", "run: x\npackages: [six==1.0]\naxes: {arg.REF: [a], pip.timeout: 1, python: 3.11}")
    matrix = api.load("bug.yaml", "REF=b,c", "timeout=2", "flask=2.2.2", "six<2")
    assert matrix.axes == {
        "arg.REF": ("b", "c"),
        "pip.timeout": ("2",),
        "python": ("3.11",),
        "pip.flask": ("2.2.2",),
    }
    assert matrix.packages == ("six<2",)


def test_a_pep_723_block_gives_packages_and_python(script):
    matrix = script("numpy<2", text=BLOCK)
    assert (matrix.packages, matrix.requires_python) == (("requests<3", "numpy<2"), ">=3.12")
    assert (matrix.name, matrix.run.linux, Space(matrix).size) == ("repro", "python repro.py", 1)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (BLOCK.replace("# ///\n    import", "import"), "repro.py:1: this block has no end"),
        (BLOCK.replace('"numpy>=2"', "numpy"), "line 5"),
        (BLOCK.replace("numpy>=2", "-e /"), "holds an option"),
        (BLOCK + BLOCK, "a second"),
    ],
)
def test_a_damaged_block_is_named(script, complaint, text, advice):
    assert advice in complaint(script, text=text)


def test_the_files_that_it_imports_or_names_come_along_but_none_hides_a_package(script, save):
    for name in ("bugs/data.csv", "bugs/lib/__init__.py", "bugs/other.py", "bugs/flask/__init__.py", ".env"):
        save(name, "")
    save("bugs/helper.py", "from lib import x")
    matrix = script(
        "flask=2.2.2", name="bugs/repro.py", text="import flask, helper\nopen('data.csv'); '.env'"
    )
    assert set(matrix.files) == {
        f"bugs/{name}" for name in ("repro.py", "helper.py", "data.csv", "lib/__init__.py")
    }
    assert matrix.run.linux == "python bugs/repro.py"


def test_a_typed_path_starts_at_the_current_folder(save, tmp_path):
    save("data/a.bin", "1")
    matrix = api.load(tmp_path / save("bugs/repro.py", "1"), "files=data")
    assert set(matrix.files) == {"repro.py", "data/a.bin"}


def test_a_file_of_tests_is_given_to_pytest(script):
    matrix = script(name="test_bug.py", text="def test_it():\n    assert False\n")
    assert (matrix.run.linux, matrix.packages) == ("python -m pytest test_bug.py", ("pytest",))
    assert (
        script(name="test_bug.py", text="def test_it(): ...\ntest_it()\n").run.linux == "python test_bug.py"
    )


def test_a_shell_script_runs_as_it_is_and_an_edit_counts(script, complaint):
    first = reproducer_digest(script(name="a b.sh", text="true\n"))
    assert script(name="a b.sh", text="pip install six\n").run.linux.endswith("pip install.\nbash 'a b.sh'")
    assert reproducer_digest(script(name="a b.sh", text="false\n")) != first
    assert "line ends" in complaint(script, name="a.sh", text=b"true\r\n")
