"""repromatrix beside the tools that people use today, two jobs each, in one run.

Run it with `make bench`, on a quiet machine. ARGS may name parts: native, docker, cells, start, torch.
The docker and torch parts start a private engine, which needs what the Docker tests need.
"""

import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

from tabulate import tabulate

from benchmarks.timing import our_run, seconds, write_matrix

Row = tuple[str, str, float | None, float]  # work, peer, the peer's seconds, ours

ROUNDS = 5
FLASK, WERKZEUG = ["2.1.3", "2.2.2", "2.3.3", "3.0.0"], ["2.2.3", "2.3.7", "3.0.0"]
PANDAS, NUMPY = ["1.5.3", "2.0.3", "2.2.2"], ["1.26.4", "2.0.0"]


def side_by_side(
    peer: Callable[[], float], ours: Callable[[], float], rounds: int = ROUNDS
) -> tuple[float, float]:
    """Medians, taken in turns so that a slow minute hits both."""
    peers, own = zip(*((peer(), ours()) for _ in range(rounds)), strict=True)
    return statistics.median(peers), statistics.median(own)


def native(folder: Path) -> Iterator[Row]:
    write_matrix(folder, "python -c 'import flask'", {"pip.flask": FLASK, "pip.werkzeug": WERKZEUG})
    pins = [f"f{number}: flask=={version}" for number, version in enumerate(FLASK)]
    pins += [f"w{number}: werkzeug=={version}" for number, version in enumerate(WERKZEUG)]
    (folder / "tox.ini").write_text(
        "[tox]\nenv_list = f{0,1,2,3}-w{0,1,2}\nno_package = true\n"
        "[testenv]\ncommands = python -c 'import flask'\ndeps =\n" + "".join(f"  {pin}\n" for pin in pins)
    )

    def tox() -> float:
        return seconds(
            "UV_CACHE_DIR=$PWD/tox-cache tox p -p 2 --colored no | grep -c '^  .*: OK' | grep -x 7", folder
        )

    def cold(run: Callable[[], float], *kept: str) -> float:
        for name in kept:
            shutil.rmtree(folder / name, ignore_errors=True)
        return run()

    def ours() -> float:
        return our_run(folder, passes=7)

    work, peer = "flask × werkzeug, 12 cells, native", "tox p with tox-uv"
    yield (
        f"{work}, cold",
        peer,
        *side_by_side(lambda: cold(tox, ".tox", "tox-cache"), lambda: cold(ours, "cache")),
    )
    yield f"{work}, warm", peer, *side_by_side(tox, ours)


def docker(folder: Path) -> Iterator[Row]:
    from tests.rigs.docker import running_engine

    with running_engine(["debian12"]) as engine:
        hosts = {"hosts": {"here": {"docker": engine.url}}, **engine.settings}
        write_matrix(folder, "python -c 'import pandas'", {"pip.pandas": PANDAS, "pip.numpy": NUMPY}, hosts)
        (folder / "pip").mkdir()
        shutil.copy(engine.settings["ca_bundle"], folder / "pip" / "ca.crt")
        (folder / "pip" / "Dockerfile").write_text(
            f"FROM {engine.images['debian12']}\nCOPY ca.crt /\nRUN python3 -m venv /env\nARG PINS\n"
            "RUN /env/bin/pip install --cert /ca.crt --no-cache-dir $PINS\n"
        )
        command = f"docker --host={engine.url}"
        builds = " && ".join(
            f"DOCKER_BUILDKIT=0 {command} build --network=host -t pip{number} pip "
            f"--build-arg 'PINS=pandas=={pandas} numpy=={numpy}'"
            for number, (pandas, numpy) in enumerate(product(PANDAS, NUMPY))
        )
        loop = f"seq 0 5 | xargs -P2 -I@ {command} run --rm pip@ /env/bin/python -c 'import pandas'"
        work = "pandas × numpy, 6 images"
        yield (
            f"{work}, cold",
            "pip images, one at a time (build only)",
            seconds(builds, folder),
            our_run(folder, 4),
        )
        warm = side_by_side(lambda: seconds(loop, folder, statuses=(123,)), lambda: our_run(folder, 4))
        yield f"{work}, warm", "docker run, two at a time", *warm


def cells(folder: Path) -> Iterator[Row]:
    for count in (1_000, 10_000):
        write_matrix(
            folder,
            "true",
            {"env.A": list(map(str, range(count // 100))), "env.B": list(map(str, range(100)))},
        )
        xargs = f"seq {count} | xargs -P2 -n1 bash -c true"
        timed = side_by_side(lambda: seconds(xargs, folder), lambda: our_run(folder, count), rounds=3)  # noqa: B023
        yield f"{count:,} trivial cells", "xargs -P2", *timed


def start(folder: Path) -> Iterator[Row]:
    versions = [f"1.{minor}" for minor in range(10)]
    write_matrix(folder, "true", {"pip.a": versions, "pip.b": versions, "env.C": versions, "env.D": versions})
    for work, command in (
        ("--help", "--help"),
        ("plan of 10,000 cells in 100 environments", "plan bug.yaml"),
    ):
        yield (
            work,
            "",
            None,
            statistics.median(seconds(f"repromatrix {command}", folder) for _ in range(ROUNDS)),
        )


def main() -> None:
    parts = {part.__name__: part for part in (native, docker, cells, start)}
    table = []
    names = sys.argv[1:] or [*parts, "torch"]
    for name in (name for name in names if name != "torch"):
        with tempfile.TemporaryDirectory() as folder:
            for work, peer, theirs, ours in parts[name](Path(folder)):
                table.append((work, peer, theirs, ours, theirs and ours / theirs))
    headers = ("work", "peer", "peer, s", "repromatrix, s", "ratio")
    if table:
        print(tabulate(table, headers, tablefmt="github", floatfmt=".2f"), end="\n\n", flush=True)
    if "torch" in names:
        from benchmarks import next_torch

        with tempfile.TemporaryDirectory() as folder:
            print(next_torch.table(Path(folder)))


if __name__ == "__main__":
    main()
