"""Files as editors, spreadsheets and browsers save them give the clean file's result, or name the cause."""

import codecs
import re
from pathlib import Path

import pytest

from runner.files import read_text
from runner.spec.hosts import load_fleet
from runner.spec.matrix import load_matrix
from runner.spec.observations.reader import load_observations

SAMPLES = {
    "bug.yaml": (load_matrix, "run: |\n  echo é\n  true\naxes:\n  python: [3.10, 3.11]\n"),
    "hosts.yaml": (load_fleet, "hosts:\n  a: {native: local, workdir: /home/zoë}\n"),
    "rows.csv": (lambda path: load_observations([path]), "who,outcome\nZoë,pass\nAl,fail\n"),
    "rows.md": (lambda path: load_observations([path]), "who | outcome\n--|--\nZoë | pass\n"),
    "rows.json": (lambda path: load_observations([path]), '[\n\t{"who":"Zoë","outcome":"pass"}\n]\n'),
}
WAYS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "in a code fence": lambda text: f"```\n{text}```\n".encode(),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", SAMPLES)
def test_encodings_and_line_ends(save, name, way):
    load, text = SAMPLES[name]
    clean = load(save(name, text))
    assert load(save(name, WAYS[way](text))) == clean


@pytest.mark.parametrize(
    ("value", "encoding"),
    [
        ("°C", "utf-8"),
        ("✅ ação ✅ 🚧 🚧 ✅", "utf-8"),
        ("режим ❌", "utf-16-be"),
        ("Größe – “ação” £5 m²", "cp1252"),
    ],
)
def test_short_and_unusual_text_is_read_exactly(tmp_path, value, encoding):
    (tmp_path / "a.csv").write_bytes(f"a,b\n{value}\n".encode(encoding))
    assert read_text(tmp_path / "a.csv") == f"a,b\n{value}\n"


def test_a_stray_byte_in_utf_8_is_refused_at_its_line(save, complaint):
    path = save("odd.txt", "run: echo Größe\n".encode() + b"# caf\xe9\n")
    for load, _ in SAMPLES.values():
        assert re.match(r"odd\.txt:2: .*save the file as UTF-8", complaint(load, path))


def test_letter_case(matrix):
    clean = matrix("run: x\naxes: {cuda: 11.8, pip.a: latest, extra: none, env.X: A}\nnetwork: none")
    assert matrix("Run: x\nAXES: {CUDA: 11.8, PIP.a: Latest, Extra: None, Env.X: A}\nNetwork: NONE") == clean


def test_anchors_and_merge_keys(matrix):
    loaded = matrix("""
        x-old: &old {python: &pythons [3.9, 3.10], cuda: 11.8}
        x-new: &new {cuda: 12.1, gpu: T4}
        run: x
        axes:
          gpu: A100
          <<: [*old, *new]
        exclude: [{python: *pythons}]
    """)
    assert loaded.axes == {"gpu": ("A100",), "python": ("3.9", "3.10"), "cuda": ("11.8",)}
    assert loaded.exclude == ({"python": ("3.9", "3.10")},)


@pytest.mark.parametrize(
    "day",
    ["2022/03/28", "2022-3-28", "28.03.2022", "28/03/2022", "3/28/22", "28-Mar-22", "Mon, March 28th, 2022"],
)
def test_spellings_of_a_day(matrix, rows, day):
    assert matrix(f"run: x\naxes: {{date: '{day}', torch: '{day}'}}").axes == {
        "date": ("2022-03-28",),
        "torch": ("2022-03-28",),
    }
    assert rows("a.csv", f'nightly,outcome\n"{day}",pass').axes == {"nightly": ("2022-03-28",)}


def test_a_clear_day_settles_its_neighbours(matrix, rows, complaint):
    assert matrix("run: x\naxes: {date: [28/03/2022, 01/04/2022]}").axes["date"][1] == "2022-04-01"
    assert rows("a.csv", "date,outcome\n01/04/2022,ok\n03/28/2022,ok").axes["date"][0] == "2022-01-04"
    assert complaint(rows, "a.csv", "date,outcome\n01/04/2022,ok").startswith(
        'a.csv:2: date: "01/04/2022" can be'
    )


@pytest.mark.parametrize("again", ["run", "RUN"])
def test_a_duplicate_key_names_both_lines(matrix, complaint, again):
    assert "on line 1 and again on line 3" in complaint(matrix, f"run: a\naxes: {{gpu: T4}}\n{again}: b")


def test_duplicates_in_the_other_files(fleet, rows, complaint):
    assert "line 2 and again on line 3" in complaint(
        fleet, "hosts:\n a: {native: local}\n a: {native: local}"
    )
    assert "line 1 and again on line 2" in complaint(
        rows, "a.json", '[{"gpu": 1,\n"gpu": 2, "outcome": "ok"}]'
    )
    assert "columns 1 and 3" in complaint(rows, "a.csv", "gpu,outcome,GPU\n1,ok,2")


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * 9)}]\n" for level in range(30)
)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(BOMB, "aliases expand past", id="aliases"),
        pytest.param("a: &a [*a]", "no finished anchor", id="circle"),
        pytest.param("[" * 100_000, "nested deeper", id="nesting"),
        pytest.param(b"#" * (17 * 2**20), "larger than the limit", id="size"),
        pytest.param("a: !!python/object/apply:os.getcwd []", "as a tag", id="tag"),
        pytest.param("a: \x07", "control character", id="control"),
        pytest.param(b"PK\x03\x04", "save it as CSV", id="xlsx"),
        pytest.param(bytes(range(256)), "UTF-8", id="binary"),
    ],
)
def test_what_every_reader_refuses(save, complaint, content, cause):
    path = save("odd.yaml", content)
    for load, _ in SAMPLES.values():
        assert cause in complaint(load, path)


def test_unreadable_paths(save, complaint):
    assert "no such file" in complaint(load_matrix, Path("missing.yaml"))
    assert "is a directory" in complaint(load_observations, [Path()])
