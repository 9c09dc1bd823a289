"""Reading what runs give to be compared, and where two results first differ."""

import io
import json
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from runner.analysis.contents import agree, mismatch, read_content
from runner.execute.results import without_places
from runner.model import Compare

EXACT, LOOSE = Compare(), Compare(rtol=1e-3)


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def safetensors(**tensors):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, (kind, values) in tensors.items():
        span = [len(data), len(data) + values.nbytes]
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": span}
        data += values.tobytes()
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def archive(name, data):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as opened:
        opened.writestr(name, data)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(data, name):
        content, kept = read_content(data if isinstance(data, bytes) else data.encode(), name, str)
        (path := tmp_path / str(content.digest)).write_bytes(kept)
        return replace(content, file=path)

    return read


GRID = np.arange(6, dtype=np.float32).reshape(2, 3)
NUDGED = GRID + np.float32(1e-3) * (GRID == 5)
BF16_ONE, BF16_TWO = np.array([0x3F80], "<u2"), np.array([0x4000], "<u2")


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("a.txt", "loss é\n1\n", "\ufeffloss é\r\n1".encode("utf-16-le")),
        ("a.json", '{"a": 1, "b": [NaN]}', '{\n"b": [NaN],\n"a": 1}'),
        ("a.npy", saved(np.save, GRID), saved(np.save, np.asfortranarray(GRID).astype(">f4"))),
        ("a.npy", saved(np.save, [np.nan, 0.0]), saved(np.save, [-np.nan, -0.0])),
        ("a.npz", saved(np.savez, a=GRID, b=GRID), saved(np.savez_compressed, b=GRID, a=GRID)),
    ],
    ids=range(5),
)
def test_the_way_of_saving_makes_no_difference(read, name, first, second):
    assert read(first, name).digest == read(second, name).digest is not None


@pytest.mark.parametrize(
    ("name", "first", "second", "where", "is_close"),
    [
        ("a", "ok\nloss 1.0001ms", "ok\nloss 1.0002ms", 'line 2: "loss 1.0001ms" → "loss 1.0002ms"', True),
        ("a", "[ 1.0001  2.    ]", "[1. 2.]", 'line 1: "[ 1.0001  2.    ]" → "[1. 2.]"', True),
        ("a", "v 1.26.4000", "v 1.26.4001", 'line 1: "v 1.26.4000" → "v 1.26.4001"', False),
        ("a", "id 90000a", "id 90001a", 'line 1: "id 90000a" → "id 90001a"', False),
        ("a", "x 1.0", "x nan", 'line 1: "x 1.0" → "x nan"', False),
        ("a", "x", "x\ny", 'line 2: nothing → "y"', False),
        ("a.json", '{"a": [1, 2.0]}', '{"a": [1, 2.001]}', "a[1]: 2.0 → 2.001", True),
        ("a.json", '{"a": true}', '{"a": 1}', "a: true → 1", False),
        ("a.json", '{"a": null}', "{}", "a: null → nothing", False),
        (
            "a.npz",
            saved(np.savez, a=GRID, b=GRID),
            saved(np.savez, a=GRID, b=NUDGED),
            "b[1,2]: 5.0 → 5.001 (1 of 6 values differs, by at most 0.001)",
            True,
        ),
        (
            "a.npy",
            saved(np.save, GRID),
            saved(np.save, GRID.T),
            "the array: float32[2,3] → float32[3,2]",
            False,
        ),
        (
            "a.npy",
            saved(np.save, [1.0]),
            saved(np.save, [np.inf]),
            "[0]: 1.0 → inf (1 of 1 values differs)",
            False,
        ),
        (
            "a.safetensors",
            safetensors(w=("BF16", BF16_ONE)),
            safetensors(w=("BF16", BF16_TWO)),
            "w[0]: 1.0 → 2.0 (1 of 1 values differs, by at most 1)",
            False,
        ),
    ],
    ids=range(13),
)
def test_the_first_difference_and_what_a_tolerance_excuses(read, name, first, second, where, is_close):
    pair = read(first, name), read(second, name)
    assert str(mismatch(*pair, EXACT)) == where
    assert (agree(*pair, EXACT), agree(*pair, LOOSE)) == (False, is_close)


class Marks:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return type(self.path).touch, (self.path,)


def test_nothing_is_unpickled(read, tmp_path):
    marks = Marks(tmp_path / "unpickled")
    objects = np.array([marks], dtype=object)
    for data in (saved(np.save, objects), saved(np.savez, a=objects), pickle.dumps(marks)):
        assert "pickle" in read(data, "out").problem
    assert "torch.save" in read(archive("out/data.pkl", pickle.dumps(marks)), "out.pt").problem
    assert not marks.path.exists()


@pytest.mark.parametrize(
    ("name", "data", "problem"),
    [
        ("a.npy", saved(np.save, GRID)[:-4], "a.npy is damaged or incomplete"),
        ("a.safetensors", safetensors(w=("F32", GRID))[:-4], "a.safetensors is damaged or incomplete"),
        ("a.json", '{"a": ', "a.json is not JSON: Expecting value"),
    ],
    ids=range(3),
)
def test_a_damaged_file_is_named(read, name, data, problem):
    assert read(data, name).problem == problem


def test_our_own_places_are_alike_on_every_back_end():
    def printed(work, home, tmp, venv, python, host, random):
        text = f"{work}/a.py {home}/.cache {tmp}/tmp{random} {venv}/lib/python{python}/site-packages/x {host}"
        places = [f"work {work}", f"home {home}", f"tmp {tmp}", f"venv {venv}", f"host {host}"]
        return without_places(f"{text} <A at 0x7f00{random}> /data/repro /reprod", places)

    native = printed(
        "/tmp/r1/work", "/tmp/r1/home", "/tmp/r1/t", "/tmp/e/venv", 3.9, "workstation", "abcd1234"
    )
    assert native == printed("/repro", "/root", "/tmp", "/opt/venv", 3.12, "0123456789ab", "1234abcd")
    assert native.endswith("/data/repro /reprod")
