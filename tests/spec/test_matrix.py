import json
from pathlib import Path

import pytest

from runner.model import Extra, Matrix, Metric, Script
from runner.paths import bundled
from runner.spec.matrix import EXAMPLES, find_matrix, is_bundled, load_matrix

HEAD = "run: x\naxes:\n  python: [3.10, 3.11]\n"


def with_value(axis, value):
    return json.dumps({"run": "x", "axes": {axis: [value]}})


def test_every_key(matrix, save, tmp_path):
    save("repro.py", "")
    loaded = matrix(r"""
        name: a bug
        run: {linux: python repro.py, windows: py repro.py}
        setup: |
          make
          make install
        expect: "CUDA error: .*"
        metric: {pattern: 'error (\S+)', min: -1, max: 1e-3}
        files: repro.py
        packages: [torchvision, "numpy>=1.24,<2"]
        apt: [gdb, g++]
        env: {A: 0123, B: off, EMPTY: }
        axes:
          gpu: [A100, RTX 4090]
          extra: [none, tensorrt, {name: apex, packages: apex, index: "https://example.org/s", no-deps: yes}]
        exclude: {gpu: A100, extra: [apex]}
        include: [{gpu: T4}]
        flavor: devel
        gpus: 2
        memory: 1.5 GiB
        shm: 64m
        network: none
        repeat: 3
        timeout: 1h30m
    """)
    assert loaded == Matrix(
        name="a bug",
        path=Path("bug.yaml"),
        run=Script("python repro.py", "py repro.py"),
        setup=Script("make\nmake install\n", "make\nmake install\n"),
        expect="CUDA error: .*",
        metric=Metric(r"error (\S+)", -1, 0.001),
        files={"repro.py": tmp_path / "repro.py"},
        packages=("torchvision", "numpy>=1.24,<2"),
        apt=("gdb", "g++"),
        env={"A": "0123", "B": "off", "EMPTY": ""},
        axes={"gpu": ("A100", "RTX 4090"), "extra": ("none", "tensorrt", "apex")},
        extras={
            "tensorrt": Extra("tensorrt", ("tensorrt",)),
            "apex": Extra("apex", ("apex",), "https://example.org/s", no_deps=True),
        },
        exclude=({"gpu": ("A100",), "extra": ("apex",)},),
        include=({"gpu": ("T4",)},),
        flavor="devel",
        gpus=2,
        memory=1536 * 2**20,
        shm=64 * 2**20,
        offline=True,
        repeat=3,
        is_repeat_given=True,
        timeout=5400,
    )


def test_scalars_are_text_as_typed(matrix):
    loaded = matrix(
        "run: true\naxes:\n  python: 3.10\n  env.X: [off, 0123, 1e3, null, ~, 1:30, '', 2020-01-01]"
    )
    assert (loaded.name, loaded.run.linux) == ("bug", "true")
    assert loaded.axes == {
        "python": ("3.10",),
        "env.X": ("off", "0123", "1e3", "null", "~", "1:30", "", "2020-01-01"),
    }


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        ("gpu", ["Tesla V100-SXM2-16GB", "sm_86", "3090", "any", "cpu"]),
        ("driver", ["535", "535.104.05", "v552.44"]),
        ("cuda", ["11.8", "cu118", "12.4.1", "cpu"]),
        ("os", ["ubuntu22.04", "Ubuntu 22.04", "windows"]),
        ("image", ["default", "localhost:5000/a/b_c:1.0-x", "python@sha256:" + "0" * 64]),
        ("python", ["3.10", "3.12.4", "3.13t", "3.14.0rc1"]),
        ("torch", ["2.0", "20231130", "2.1.0.dev20230417+cu117", "installed", "2023-11-01..2023-12-01"]),
        ("pip.x", ["1.0rc1", "<2", ">=1,!=1.5", "1.26.*", "1.0..2.0", "git+https://example.org/x@main"]),
        ("extra", ["a[b]>=1; python_version<'3.12'", "a @ https://example.org/a.whl", "git+https://h/r@v1"]),
        ("date", ["2022-03-28", "2022-03-28T18:00:00Z", "2022-01-01..2022-02-01"]),
        ("arg.REF", ["a b\n$(c) 'd' 😀"]),
    ],
)
def test_values_stay_as_typed(matrix, axis, values):
    for value in values:
        assert matrix(with_value(axis, value)).axes == {axis: (value,)}


@pytest.mark.parametrize(
    ("axis", "value", "cause"),
    [
        ("image", "debian\nRUN id", "image reference"),
        ("image", "--privileged", "image reference"),
        ("os", "debian12\nRUN id", "not a system"),
        ("gpu", "--wrap=id", "not a GPU"),
        ("host", "-oProxyCommand=id", "host's name"),
        ("python", "../bin/python", "Python version"),
        ("cuda", "11", "CUDA version"),
        ("torch", "2023-02-30", "no build of torch"),
        ("torch", "2.0..2023-01-01", "two versions or two days"),
        ("pip.x", "1.0 --pre", "not a version"),
        ("pip.x", "===1;x", "not a version"),
        ("pip.x", "2..1", 'write "1..2"'),
        ("pip.x", "1...2", "two dots"),
        ("date", "03/04/2022", "2022-03-04 or 2022-04-03"),
        ("flavor", "devl", 'did you mean "devel"'),
        ("shm", "64", "with a unit"),
        ("extra", "-r/etc/passwd", "an option"),
        ("extra", "a; os_name=='x --pre y'", "an option"),
        ("extra", "a\nb", "not a requirement"),
        ("extra", "a b", "one per item"),
        ("extra", "./mine", "local path"),
        ("extra", "mine.whl", "local path"),
        ("extra", "a @ file:///home/me/a", "local path"),
        ("extra", "a @ ../a", "local path"),
        ("extra", "a @ https://example.org/${TOKEN}", "special character"),
        ("extra", "git+ssh://example.org/a", "git+https://"),
        ("extra", "git+https://example.org/a@--upload-pack=x", "starts with a dash"),
        ("pip.../x", "1", "package's name"),
        ("env.A B", "1", "variable's name"),
        ("env.A", "\0", "NUL"),
    ],
)
def test_values_that_are_refused(matrix, complaint, axis, value, cause):
    assert cause in complaint(matrix, with_value(axis, value))


def test_a_password_in_a_url_is_refused_without_being_shown(matrix, complaint):
    for value in ("a @ https://me:hunter2@example.org/a.whl", "https://me:hunter2@example.org/a.whl"):
        message = complaint(matrix, with_value("extra", value))
        assert "credential" in message
        assert "hunter2" not in message


@pytest.mark.parametrize(
    ("tail", "line", "words"),
    [
        ("  cudaa: 11.8", 4, 'did you mean "cuda"'),
        ("  numpy: 1.0", 4, '"pip.numpy" for a package, or "env.numpy"'),
        ("  pip_numpy: 1.0", 4, 'did you mean "pip.numpy"'),
        ("  repeat: 3", 4, "not an axis"),
        ("packages: requirements.txt", 4, "is a file"),
        ("  cuda: []", 4, "cuda has no values"),
        ("  cuda:\n  - 11.8\n  - cu118", 6, 'as "11.8" on line 5 and again on line 6'),
        ("  pip.a_b: 1\n  pip.A-B: 2", 5, "duplicate axis"),
        ("  env.A: 1\n  arg.A: 2", 5, "duplicate axis"),
        ("  pip.a: [>=2]", 4, "quote a value"),
        ("  pip.a: !=2", 4, "as a tag"),
        ("  extra: {name: a}", 4, "installs nothing"),
        ("\tcuda: 11.8", 4, "not tabs"),
        ("name:\u00a0a\nrepeat: 2", 4, "no-break space"),
        ("timeuot: 1", 4, 'did you mean "timeout"'),
        ("cuda: 11.8", 4, "put it under axes"),
        ("mounts: [/:/host]", 4, "hosts file"),
        ("network: host", 4, 'only ask for "none"'),
        ("name: ../elsewhere", 4, "cannot name a folder"),
        ("repeat: 0", 4, "whole number"),
        ("timeout: soon", 4, "like 90s"),
        ("memory: 4096", 4, "too little"),
        ("expect: (", 4, "not a regular expression"),
        ("expect: Error: x", 4, 'holds ": "'),
        ("metric: {max: 1}", 4, "needs a pattern"),
        ("metric: {pattern: x, min: 2, max: 1}", 4, "swap them"),
        ("apt: [-oDebug=1]", 4, "system package"),
        ("setup: [a, b]", 4, "not a list"),
        ("shm: [1g, 2g]", 4, "put it under axes"),
        ("env: {A: [1, 2]}", 4, "env.A under axes"),
        ("exclude:\n- {pyton: 3.10}", 5, 'did you mean "python"'),
        ("exclude:\n- {python: 3.1}", 5, "its values are 3.10, 3.11"),
        ("exclude:\n- {}", 5, "every cell"),
        ("include:\n- {cuda: 11.8}", 5, 'no axis "cuda"'),
        ("include:\n- {python: three}", 5, "Python version"),
        ("---\nrun: y", 5, "second YAML document"),
    ],
)
def test_a_mistake_is_named_with_its_line(matrix, complaint, tail, line, words):
    message = complaint(matrix, HEAD + tail)
    assert message.startswith(f"bug.yaml:{line}: ")
    assert words in message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not a matrix"),
        ("- a", "not a matrix"),
        ("run: x", "axes is missing"),
        ("run: x\naxes: {}", "is empty"),
    ],
)
def test_files_that_are_no_matrix(matrix, complaint, text, words):
    assert words in complaint(matrix, text)


def test_repeat_from_the_command_line_wins(matrix):
    assert matrix(HEAD + "repeat: 3", repeat=7).repeat == 7


def test_finding_a_matrix(save, complaint):
    own = save("matrices/mine.yaml", HEAD)
    save("mine/repro.py", "")
    assert find_matrix("mine") == find_matrix("mine.yaml") == find_matrix(str(own)) == own
    assert 'did you mean "mine"' in complaint(find_matrix, "mien.yaml")
    assert not is_bundled(own)
    assert not is_bundled(bundled("matrices") / "from_a_stranger.yaml")
    assert not is_bundled(save(f"{EXAMPLES[0]}.yaml", HEAD))


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_is_shipped_and_loads(name, save):
    path = find_matrix(name)
    assert is_bundled(path)
    assert load_matrix(path).axes


def test_only_takes_a_home_path_as_a_report_prints_it(matrix):
    loaded = matrix("run: x\naxes: {env.LIB: [/opt/lib, /home/ann/lib]}", only=["LIB=~/lib"])
    assert loaded.only == {"env.LIB": ("/home/ann/lib",)}


def test_a_list_without_brackets_stays_one_value_and_gets_a_note(matrix):
    loaded = matrix("run: x\naxes:\n  env.THREADS: 1, 2, 4\n  env.ARCHS: '8.0, 8.6'\n")
    assert loaded.axes == {"env.THREADS": ("1, 2, 4",), "env.ARCHS": ("8.0, 8.6",)}
    assert ["Write [1, 2, 4]" in note for note in loaded.notes] == [True]
