"""Times 24 short GPU runs under `--share-gpu 8` against a bare serial loop of the same script.

It needs a GPU, and a `python` with torch: `python -m benchmarks.share_gpu`. For a container, give a hosts
file with one Docker host, and an image that has torch. The loop runs natively either way.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS, AT_ONCE, TARGET = 24, 8, 0.3
SCRIPT = """\
import torch

layers = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.Flatten(), torch.nn.Linear(16 * 30 * 30, 10))
loss = layers.cuda()(torch.randn(8, 3, 32, 32, device="cuda")).sum()
loss.backward()
assert loss.isfinite()
"""


def bare_loop(folder: Path, runs: int) -> float:
    started = time.monotonic()
    for _ in range(runs):
        subprocess.run(["python", "short.py"], cwd=folder, check=True)
    return time.monotonic() - started


def shared(folder: Path, hosts: Path | None, image: str | None) -> float:
    """The time of the whole command, with the environment's build, the GPU check and the report."""
    axes = {"torch": ["installed"], "gpu": ["any"], "env.N": list(range(RUNS))}
    matrix = {
        "run": "python short.py",
        "files": ["short.py"],
        "axes": axes | ({"image": [image]} if image else {}),
    }
    (folder / "short.yaml").write_text(json.dumps(matrix))
    command = [sys.executable, "-m", "runner", "run", folder / "short.yaml", f"--share-gpu={AT_ONCE}"]
    command += [
        f"--out={folder / 'out'}",
        "--format=json",
        f"--hosts={hosts}" if hosts else "--backend=native",
    ]
    started = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True)
    seconds = time.monotonic() - started
    cells = json.loads(done.stdout or "{}").get("cells", [])
    if [(cell["outcome"], cell["runs"]) for cell in cells] != [("pass", 1)] * RUNS:
        sys.exit(f"not every cell passed once:\n{done.stderr}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=Path)
    parser.add_argument("--image")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "short.py").write_text(SCRIPT)
        bare_loop(folder, 1)  # reads torch from the disk
        serial = bare_loop(folder, RUNS)
        print(f"bare serial loop: {serial:.1f} s", flush=True)
        for way, hosts in {"native": None, **({"container": given.hosts} if given.hosts else {})}.items():
            for state in ("first", "again"):
                seconds = shared(folder, hosts, given.image if hosts else None)
                print(
                    f"{way}, {state}: {seconds:.1f} s, {seconds / serial:.2f} x (target {TARGET})", flush=True
                )


if __name__ == "__main__":
    main()
