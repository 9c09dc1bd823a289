"""How often `diagnose` names an operator with a planted fault, and how often it blames a sound one.

python -m benchmarks.operators PYTHON [--old PYTHON] [--models N], where each PYTHON has torch.
The peer is the usual way by hand: log each operator's norm, and take the first line that differs.
"""

import argparse
import json
import math
import subprocess
from collections import defaultdict
from pathlib import Path

from tabulate import tabulate

from runner.agent.instruments import operators as recorder
from runner.diagnosis.operators import compare
from runner.diagnosis.recording import Recording

MODELS = Path(__file__).with_name("torch_models.py")


def recorded(python, models, *worlds):
    """Each world's runs by seed, from two processes."""
    runs = defaultdict(lambda: defaultdict(list))
    for _ in range(2):
        command = [python, "-I", MODELS, recorder.__file__, str(models), *worlds]
        for line in subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines():
            run = json.loads(line)
            runs[run["world"]][run["seed"]].append(run)
    return runs


def blamed(good, bad):
    """The index of the operator that the report would blame, and what it would say of it."""
    sides = ([Recording({}, {("model", 1): run["records"]}) for run in runs] for runs in (good, bad))
    found = compare(*sides).operator
    return (found.index, found) if found and found.is_blamed else (None, found)


def first_other_norm(good, bad):
    for ours, theirs in zip(bad[0]["records"], good[0]["records"], strict=False):
        one, other = (next(filter(None, record[-1]), [0] * 5) for record in (ours, theirs))
        if ours[1] != theirs[1] or one[2] != other[2] or not math.isclose(one[4], other[4], rel_tol=1e-5):
            return ours[0]
    return None


def score(title, good, bad, verbose):
    """In a world with faults the right answer is the planted operator, and otherwise none."""
    is_faulty = "faulty" in bad[0][0]["world"]
    seeds = [seed for seed in bad if bad[seed][0]["planted"] or not is_faulty]
    ours = peer = 0
    for seed in seeds:
        planted = bad[seed][0]["planted"]
        truth, (index, found) = planted and planted["index"], blamed(good[seed], bad[seed])
        ours += index == truth
        peer += first_other_norm(good[seed], bad[seed]) == truth
        if verbose and index != truth:
            print(f"{title}, seed {seed}: planted {planted}, found {found}")
    return title, "named" if is_faulty else "no alarm", len(seeds), ours, peer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--old", help="a Python with another torch, for the passing cell")
    parser.add_argument("--models", type=int, default=120)
    parser.add_argument("--verbose", action="store_true", help="list the wrong answers")
    given = parser.parse_args()
    good = recorded(given.python, given.models, "clean", "noisy")
    bad = recorded(given.python, given.models, "clean", "faulty", "noisy", "noisy+faulty")
    pairs = [("one torch", good["clean"], ""), ("one torch, noisy sums", good["noisy"], "noisy")]
    if given.old:
        pairs.append(("two torch versions", recorded(given.old, given.models, "clean")["clean"], ""))
    rows = [
        score(title, passing, bad[world], given.verbose)
        for title, passing, noise in pairs
        for world in (f"{noise}+faulty".lstrip("+"), noise or "clean")
    ]
    print(tabulate(rows, ["cells", "right answer", "models", "diagnose", "first other norm"], "github"))


if __name__ == "__main__":
    main()
