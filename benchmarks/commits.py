"""Bisecting commits: `python -m benchmarks.commits planted [CASES] | compiled | click CLONE [ROUNDS]`."""

import json
import math
import os
import random
import shlex
import shutil
import statistics
import sys
import tempfile
from itertools import pairwise, product
from pathlib import Path

from benchmarks.histories import SHAPES, Builds, bisected, plant
from benchmarks.timing import seconds, write_matrix
from runner.app.search import Goal

_TEST = "tests/test_defaults.py::test_shared_param_prefers_first_default"
_MODULES = 24
_SETUP = f"""from pathlib import Path
from setuptools import Extension, setup
assert not list(Path().glob("broken/*"))
setup(name="fast", version="1", ext_modules=[Extension(f"m{{n}}", [f"m{{n}}.c"]) for n in range({_MODULES})])
"""


def planted(folder: Path, cases: str = "200") -> None:
    print("shape    fires  right  builds  most beyond ⌈log2 n⌉")
    for shape, rate in product(SHAPES, (1.0, 0.5)):
        right, counts, beyond = 0, [], []
        for seed in range(int(cases)):
            rng = random.Random(f"{shape} {seed}")
            world = plant(folder / "project", shape, rng.choice([16, 40, 100, 250]), rng)
            builds = Builds(leaves_files=True)

            def fails(files: dict[str, str], _: object, rng: random.Random = rng, rate: float = rate) -> bool:
                return "bug" in files and rng.random() < rate

            right += world.is_right(
                bisected(world.repository, world.span, fails, builds, Goal(steady=rate == 1))
            )
            counts.append(len(builds.made))
            beyond.append(counts[-1] - math.ceil(math.log2(len(world.repository.shas) - 1)))
            shutil.rmtree(folder / "project")
        print(
            f"{shape:8} {rate:5.0%} {right / int(cases):6.1%} {statistics.mean(counts):7.1f} {max(beyond):3}"
        )


def _module(number: int, value: int) -> str:
    """A second or so of work for the compiler."""
    work = "".join(
        f"int f{at}(int *x, int n) {{ int s = {at}; while (n--) s += x[n] * x[n + {at}]; return s; }}\n"
        for at in range(250)
    )
    return (
        f"#include <Python.h>\n{work}"
        f'static PyModuleDef def = {{PyModuleDef_HEAD_INIT, "m{number}", "{value}"}};\n'
        f"PyMODINIT_FUNC PyInit_m{number}(void) {{ return PyModule_Create(&def); }}\n"
    )


def compiled(folder: Path) -> None:
    """A setuptools project of C extensions, in which every commit changes the first."""
    sources = {f"m{number}.c": _module(number, 0) for number in range(_MODULES)}
    world = plant(folder / "fast", "linear", 64, random.Random(0), {"setup.py": _SETUP, **sources})
    for number, changes in enumerate(world.repository.changes):
        changes["m0.c"] = _module(0, number * (-1 if number >= world.culprit else 1))
    world.repository.write()
    write_matrix(
        folder, "python -c 'import m0; assert int(m0.__doc__) >= 0'", {"commit": [world.span]}, repo="fast"
    )
    seconds("repromatrix bisect bug.yaml --steady --jobs 1 --out out", folder)
    _check(folder, world.repository.shas[world.culprit])
    records = map(json.loads, (folder / "out/records.jsonl").read_text().splitlines())
    runs = [each["observation"] for each in records if each["kind"] == "attempt"]
    ends = [
        (folder / "out/matrix.yaml").stat().st_mtime,
        *((folder / "out" / run["log"]).stat().st_mtime for run in runs),
    ]
    print(
        "seconds for each build and its run:",
        *(f"{end - start:.1f}" for start, end in pairwise(ends)),
    )


def click(folder: Path, clone: str, rounds: str = "5") -> None:
    """Both sides start with nothing built, and from the second round on with warm download caches."""
    seconds(f"git clone {shlex.quote(clone)} click && git -C click archive 8.3.1 tests | tar x", folder)
    (folder / "step.sh").write_text(f"pip install . || exit 125\ncd .. && python -m pytest {_TEST}\n")
    repo = {"path": "click", "keep": {"tests": "8.3.1"}, "install": "pip install ."}
    axes = {"commit": ["8.2.1..8.3.0"]}
    write_matrix(folder, f"python -m pytest click/{_TEST}", axes, repo=repo, packages="pytest")
    commands = {
        "git bisect run": "uv venv --clear venv && . venv/bin/activate && uv pip install pip pytest && "
        "cd click && git bisect start 8.3.0 8.2.1 && "
        "git bisect run bash ../step.sh | grep '^9caedb92.* first bad' && git bisect reset",
        "repromatrix": "rm -rf out cache/native/envs && repromatrix bisect bug.yaml --steady --out out",
    }
    for _ in range(int(rounds)):
        for name, command in commands.items():
            before = sum(os.times()[2:4])
            taken = seconds(command, folder)
            print(f"{name}: {taken:.1f} s, {sum(os.times()[2:4]) - before:.1f} s of processor time")
        _check(folder, "9caedb92")


def _check(folder: Path, sha: str) -> None:
    found = json.loads((folder / "out/results.json").read_text())["boundary"]
    if not (found["commit"] and found["commit"]["sha"].startswith(sha)):
        raise RuntimeError(f"found {found}, not {sha}, so the time means nothing")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"planted": planted, "compiled": compiled, "click": click}[sys.argv[1]](Path(scratch), *sys.argv[2:])
