"""The matrix in a run's folder gives the run's cells and reproducer."""

import contextlib
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from runner.app.context import Options, RunContext
from runner.app.stored import context_of_run, keep_matrix, with_reproducer
from runner.axes.space import Space
from runner.errors import InputError
from runner.spec.matrix import load_matrix
from runner.store.folder import Store
from runner.store.resume import extra_digests, reproducer_digest

MATRIX = """
run: |
  python repro.py
  echo "done: $A"
files: [repro.py, ../common/*.txt]
packages: ~
env: {EMPTY: , WORD: null, HF_TOKEN: hf_abcdefghijklmnopqrstuvwxyzabcdefgh}
axes:
  python: [3.9, 3.10]
  env.A: ["", "a, b", "off"]
  extra: [none, six, {name: more, packages: [attrs], no_deps: true}]
exclude:
  - {python: 3.9, env.A: [off, ""]}
include:
  - {python: 3.12, extra: idna}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in {
        "bug/bug.yaml": MATRIX,
        "bug/repro.py": "print('swordfish')\n",
        "common/a.txt": "a",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def loaded(**options):
    return load_matrix(Path("bug/bug.yaml"), files_root=Path(), **options)


def store(matrix, out="out", resume=False):
    evidence = RunContext.of(matrix, None).evidence([], Options())
    with contextlib.closing(Store(Path(out), resume=resume)) as opened:
        shown = with_reproducer(evidence, matrix, ["swordfish"])
        opened.start(shown, reproducer_digest(matrix), extra_digests(matrix))
        keep_matrix(opened, matrix, matrix.files)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"only": ["python=3.10"], "repeat": 3},
        {"only": ["python=3.12"]},
        {"only": ["env.A=off", "extra=more"]},
        {"overrides": ["python=[3.9, 3.11]", "pip.six=1.16.0"], "only": ["A=a, b"]},
    ],
)
def test_it_gives_the_same_cells_after_the_originals_are_gone(folder, options):
    matrix = loaded(**options)
    digest = reproducer_digest(matrix)
    store(matrix)
    shutil.rmtree("bug")
    shutil.rmtree("common")
    again = load_matrix(Path("out/matrix.yaml"))
    assert set(Space(again).cells()) == set(Space(matrix).cells())
    assert (again.name, again.repeat, reproducer_digest(again)) == ("bug", matrix.repeat, digest)
    assert again.extras.items() <= matrix.extras.items()
    assert context_of_run(Path("out"))[0].matrix.files == again.files


def test_the_evidence_shows_the_sources_without_secrets(folder):
    store(loaded())
    evidence = context_of_run(Path("out"))[1]
    assert (evidence.files, evidence.files_not_shown) == ({"repro.py": "print('***')\n"}, 1)
    assert "python repro.py" in evidence.matrix_text
    assert "hf_abc" not in evidence.matrix_text


def test_a_users_own_matrix_yaml_is_left_alone_and_the_run_is_not_among_its_files(folder):
    text = "run: python repro.py\nfiles: [.]\naxes: {python: 3.11}\n"
    Path("bug/matrix.yaml").write_text(text)
    matrix = load_matrix(Path("bug/matrix.yaml"))
    for _ in range(2):
        store(matrix, "bug")
        assert load_matrix(Path("bug/matrix.yaml")).files == matrix.files
    assert Path("bug/matrix.yaml").read_text() == text
    assert context_of_run(Path("bug"))[0].matrix.path.name == "matrix-of-run.yaml"


def test_a_large_file_takes_no_room_and_an_edit_to_it_is_noticed(folder):
    with Path("common/large.txt").open("wb") as file:
        file.truncate(17 * 2**20)
    store(loaded())
    assert Path("out/matrix-files/common/large.txt").samefile("common/large.txt")
    Path("common/large.txt").write_text("edited")
    with pytest.raises(InputError, match="has changed since this run"):
        context_of_run(Path("out"))


def test_an_older_run_starts_from_its_original_matrix(folder):
    store(replace(loaded(), argument="bug/bug.yaml", flags=("--files-root", ".")))
    Path("out/matrix.yaml").unlink()
    assert context_of_run(Path("out"))[0].matrix.path == Path("bug/bug.yaml")
    Path("bug/bug.yaml").unlink()
    with pytest.raises(InputError, match=r"has no matrix\.yaml"):
        context_of_run(Path("out"))
